"""The kept records as a shapefile, under short names that state their units."""

from pathlib import Path

import numpy as np
import pandas as pd

from ..outputs.records import iso_times, write_points
from ..outputs.summary import Summary
from ..outputs.units import Units


def yield_column(units: Units) -> str:
    """The name of the yield's column: `yield_kgha`, `yield_buac` or `yield_lbac`."""
    return f"yield_{units.yields.name.replace('/', '')}"


def write_kept_points(path: Path, kept: pd.DataFrame, summary: Summary, units: Units) -> None:
    speed, length = units.speed, units.length
    columns = {yield_column(units): units.yields(kept["yield_kg_ha"]).round(2)}
    for name, source, size in (
        ("moisture", "moisture_pct", 1),
        (f"speed_{speed.name.replace('/', '')}", "speed_m_s", speed.size),
        (f"width_{length.name}", "width_m", length.size),
        (f"elev_{length.name}", "elevation_m", length.size),
        ("heading", "heading_deg", 1),
        ("protein", "protein_pct", 1),
    ):
        if source in kept:
            columns[name] = (kept[source] / size).round(2)
    if "time" in kept:
        columns["time"] = iso_times(kept["time"])
    columns |= {name: kept[name] for name in ("machine", "variety", "load") if name in kept}
    for name, key in (("field", "name"), ("crop", "crop"), ("year", "year"), ("basis", "basis")):
        if summary[key]:
            codes = np.zeros(len(kept), np.int8)
            columns[name] = pd.Categorical.from_codes(codes, [str(summary[key])])
    write_points(path, pd.DataFrame(columns), kept["lon"].to_numpy(), kept["lat"].to_numpy())
