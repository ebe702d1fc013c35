"""One moisture basis to a field: convert what can be converted, and keep the rest apart."""

from typing import get_args

import numpy as np
import pandas as pd

from ...stream.arrays import Flags
from ...stream.crops import find_crop
from ...stream.record import MoistureBasis
from ..model.harvest import numbers
from .columns import texts


def on_one_basis(
    records: pd.DataFrame, counted: Flags, crop_name: str | None, wanted_pct: float | None
) -> pd.DataFrame:
    """Convert the yields to one moisture where possible: the user's, or that of most dry yields."""
    dry, wet = ((records["basis"] == basis).to_numpy() for basis in ("dry", "wet"))
    standard_pct = np.where(dry, numbers(records, "standard_moisture_pct"), np.nan)
    crop = find_crop(crop_name)
    trade_pct = crop.standard_moisture_pct if crop else None
    if wanted_pct is not None:
        target_pct = wanted_pct
        standard_pct[dry & np.isnan(standard_pct)] = trade_pct
    elif (dry & counted).any():
        target_pct = next(iter(pd.Series(standard_pct[counted]).mode()), trade_pct)
    else:
        return records
    if target_pct is None:
        return records
    moisture_pct = pd.Series(numbers(records, "moisture_pct"))
    moisture_pct = moisture_pct.where((moisture_pct > 0) & (moisture_pct < 100))
    from_pct = np.where(wet, moisture_pct.fillna(moisture_pct[counted].median()), standard_pct)
    changed = np.isfinite(from_pct)
    factor = np.where(changed, (100 - from_pct) / (100 - target_pct), 1.0)
    basis = records["basis"].cat.set_categories(get_args(MoistureBasis))
    return records.assign(
        yield_kg_ha=records["yield_kg_ha"] * factor,
        basis=basis.mask(changed, "dry"),
        standard_moisture_pct=np.where(changed, target_pct, standard_pct),
    )


def by_basis(records: pd.DataFrame, counted: Flags) -> dict[str, Flags]:
    """The records of each basis that is left, the commonest first, under its name in words."""
    names, basis = texts(records, "basis")
    counts = np.bincount(basis[counted], minlength=len(names))
    used = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist() or [basis[0]]
    present = [names[number] for number in used]
    rows = {names[number]: basis == number for number in used}
    rows[present[0]] = ~np.isin(basis, used[1:])
    standard_pct = numbers(records, "standard_moisture_pct")
    words = {}
    for name in present:
        stated = standard_pct[rows[name] & counted]
        if name == "dry" and len(stated) and np.isfinite(stated).all():
            words[f"dry at {stated[0]:g}% moisture"] = rows[name]
        else:
            words[name.replace("-", " ")] = rows[name]
    return words
