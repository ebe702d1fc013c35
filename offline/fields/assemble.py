"""Put a planned field's records on the ground."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...stream.arrays import Flags, Floats, Reasons
from ...stream.fields.lattice import FINE
from ...stream.fields.recut import MOST_LAYERS
from ...stream.geo import to_metres, utm_epsg
from ...stream.limits import is_plausible_width
from ...stream.reasons import Reason
from ..model.field import Field
from ..model.harvest import numbers
from ..model.polygons import LoggedPolygons, packed
from ..model.shapes import in_metres
from .basis import by_basis, on_one_basis
from .copies.duplicates import find_copies
from .ground.plan import FieldPlan
from .machines.assignment import with_machines
from .recordings import by_recording

_LEAST_RETURN_SHARE = 0.25
"""Warn of a double harvest if cells are revisited after this share of the log. Two give a half."""


def assemble(
    plan: FieldPlan, records: pd.DataFrame, set_aside: Reasons, standard_moisture_pct: float | None
) -> list[Field]:
    """One field, or one for each moisture basis where they cannot be converted."""
    lon, lat = numbers(records, "lon"), numbers(records, "lat")
    on = set_aside == Reason.KEPT
    # A median that is one of the values stays on the field even across the 180th meridian.
    epsg = utm_epsg(*(np.quantile(values[on], 0.5, method="lower") for values in (lon, lat)))
    x_m, y_m = to_metres(epsg).transform(lon, lat)
    lost = (set_aside == Reason.NO_POSITION) | ~np.isfinite(x_m)
    x_m[lost] = y_m[lost] = np.nan
    on &= ~lost
    recordings, readings = by_recording(records, x_m, y_m)
    twin, records, about_copies = find_copies(records, recordings, readings, on, plan.redated)
    records, about_rows = with_machines(records, recordings, readings, on & (twin < 0), twin)
    set_aside = np.where(twin >= 0, np.int8(Reason.DUPLICATE), set_aside)

    counted = (set_aside == Reason.KEPT) & (numbers(records, "yield_kg_ha") > 0)
    warnings = (
        *plan.warnings,
        *about_copies,
        *about_rows,
        *_cut_twice_warnings(records, x_m, y_m, counted),
    )
    records = on_one_basis(records, counted, plan.crop, standard_moisture_pct)
    fields: list[Field] = []
    for basis, rows in by_basis(records, counted).items():
        own = _without_unused(records if rows.all() else records[rows])
        fields.append(
            Field(
                name=f"{plan.name} ({basis})" if fields else plan.name,
                records=own,
                epsg=epsg,
                x_m=x_m[rows],
                y_m=y_m[rows],
                set_aside=set_aside[rows].astype(np.int8),
                crop=plan.crop,
                year=plan.year,
                basis=basis,
                footprints=LoggedPolygons.of(own, epsg),
                boundary=None if plan.boundary is None else in_metres(plan.boundary, epsg),
                warnings=warnings,
                ground=plan.ground or plan.name,
                part_of=plan.name if fields else None,
            )
        )
    return fields


def _cut_twice_warnings(
    records: pd.DataFrame, x_m: Floats, y_m: Floats, counted: Flags
) -> Iterator[str]:
    """Warn if there is far more swath than ground, as when two harvests were not told apart."""
    width_m, steps_m = numbers(records, "width_m")[1:], np.hypot(np.diff(x_m), np.diff(y_m))
    # Standing still adds the receiver's noise to the track, and a leap adds no cut.
    cutting = counted[1:] & is_plausible_width(width_m) & (steps_m > 0.2) & (steps_m < width_m)
    if "header_down" in records:
        cutting &= numbers(records, "header_down")[1:] != 0
    lon, lat = numbers(records, "lon")[counted], numbers(records, "lat")[counted]
    cell, cells = pd.factorize(FINE.keys(lon, lat))
    layers = (width_m * steps_m)[cutting].sum() / max(len(cells), 1) / FINE.size_m**2
    if layers <= MOST_LAYERS:
        return
    # A width that is logged too large gives as much swath, but the log never returns to a place.
    row = pd.Series(np.arange(len(cell))).groupby(cell)
    if (row.max() - row.min()).median() > _LEAST_RETURN_SHARE * len(cell):
        yield (
            f"The passes cover the ground {layers:.1f} times, so the map is not that of one "
            "harvest. If the files are of several years, put the year in their names. If they are "
            "cuts of forage, add a column `cut`. Otherwise check the header's width."
        )


def _without_unused(records: pd.DataFrame) -> pd.DataFrame:
    """Drop the columns and texts that only other fields use."""
    columns = {}
    for name, column in records.items():
        if name in ("lon", "lat", "yield_kg_ha") or not pd.isna(column.array).all():
            columns[name] = values = column.array
            if isinstance(values, pd.Categorical) and not _uses_all_texts(values):
                columns[name] = values.remove_unused_categories()
    if "footprint" in columns:
        columns["footprint"] = packed(columns["footprint"])
    return pd.DataFrame(columns, copy=False)


def _uses_all_texts(texts: pd.Categorical) -> bool:
    used = np.bincount(texts.codes.astype(np.intp) + 1, minlength=len(texts.categories) + 1)
    return bool(used[1:].all())
