"""What a grower compares with the cab's display: moisture, dates, and why the totals differ."""

from itertools import compress
from typing import Any, TypedDict

import numpy as np

from ....stream.arrays import Flags, Floats
from ....stream.reasons import Reason
from ...cleaning.calibration.grain import counted_area_ha, levelling_gains
from ...model.cleaned import CleanedField
from ...model.dates import harvest_dates

_NO_CROP = (Reason.ZERO_YIELD, Reason.NO_YIELD, Reason.HEADER_UP)


class Totals(TypedDict):
    """Area and mass are `None` where the log does not tell its records' areas."""

    area_ha: float | None
    mass_kg: float | None
    mean_kg_ha: float


class Change(Totals):
    cause: str


class Reconciliation(TypedDict):
    monitor: Totals
    parts: list[Change]


class HarvestFacts(TypedDict):
    moisture_pct: float | None
    harvest_dates: list[str] | None
    reconciliation: Reconciliation | None


def harvest_facts(cleaned: CleanedField) -> HarvestFacts:
    """The entries of a field's summary that the report's first page shows."""
    kept = cleaned.reasons == Reason.KEPT
    days = harvest_dates(cleaned.field, kept)
    return {
        "moisture_pct": _mean_moisture_pct(cleaned, kept),
        "harvest_dates": days and [day.isoformat() for day in days],
        "reconciliation": reconcile(cleaned),
    }


def reconcile(cleaned: CleanedField) -> Reconciliation | None:
    """The monitor's area, mass and mean, and the parts that lead from them to the map's.

    A monitor adds up distance × width, and yield × that area, while the header is down. Its
    totals are rebuilt that way from the log, on the field's moisture basis. Each part is the
    change that one cause makes to the totals that the parts before it left, so the parts add up
    to the difference exactly, in all three figures.

    Where the log does not tell the area of its records, only the means are given.
    `None` for an empty map.
    """
    field, mass_kg = cleaned.field, cleaned.mass_kg
    counted = (cleaned.reasons != Reason.DUPLICATE) & (field.set_aside != Reason.DUPLICATE)
    counted &= field.numbers("header_down") != 0
    on_field = counted & (field.set_aside == Reason.KEPT)
    no_grain = (
        (cleaned.reasons != Reason.KEPT) & ~(cleaned.yield_kg_ha > 0) & ~(field.raw_kg_ha > 0)
    )
    in_crop = on_field & ~no_grain & ~np.isin(cleaned.reasons, _NO_CROP)
    if not mass_kg or not in_crop.any():
        return None
    area_ha, area_logged = counted_area_ha(field, in_crop, cleaned.area_ha)
    grain_kg = area_ha * np.where(np.isfinite(field.raw_kg_ha), field.raw_kg_ha, 0.0)

    gain = levelling_gains(cleaned)
    logged_kg = grain_kg[on_field].sum()
    unweighed_kg = mass_kg / cleaned.estimates.get("weighbridge_factor", 1)
    uncalibrated_kg = unweighed_kg / cleaned.estimates.get("loads_factor", 1)
    logged_ha = cleaned.area_ha - cleaned.estimates.get("filled_ha", 0)
    totals = {
        "monitor": (area_ha[counted].sum(), grain_kg[counted].sum()),
        "off_field": (area_ha[on_field].sum(), logged_kg),
        "no_crop": (area_ha[in_crop].sum(), logged_kg),
        "overlap": (logged_ha, logged_kg),
        "calibration": (logged_ha, (grain_kg / gain)[on_field].sum()),
        "readings": (logged_ha, uncalibrated_kg * logged_ha / cleaned.area_ha),
        "gaps": (cleaned.area_ha, uncalibrated_kg),
        "loads": (cleaned.area_ha, unweighed_kg),
        "weighbridge": (cleaned.area_ha, mass_kg),
    }
    area, mass = np.array(list(totals.values())).T
    running = np.column_stack([area, mass, mass / area])
    changes = np.diff(running, axis=0)
    matters = (np.abs(changes) > 1e-9 * np.abs(running[-1])).any(axis=1)

    def figures(row: Floats) -> Any:
        area_ha, mass_kg, mean_kg_ha = row.tolist()
        named = {"area_ha": area_ha, "mass_kg": mass_kg, "mean_kg_ha": mean_kg_ha}
        return named if area_logged else named | {"area_ha": None, "mass_kg": None}

    parts = compress(zip(list(totals)[1:], changes, strict=True), matters)
    return {
        "monitor": figures(running[0]),
        "parts": [{"cause": cause} | figures(change) for cause, change in parts],
    }


def _mean_moisture_pct(cleaned: CleanedField, kept: Flags) -> float | None:
    """Weighted by yield, as the grain mixes in the tank. A sensor that is off logs 0."""
    moisture_pct, yield_kg_ha = cleaned.field.numbers("moisture_pct"), cleaned.yield_kg_ha
    sensed = kept & (moisture_pct > 0) & (moisture_pct < 100) & (yield_kg_ha > 0)
    if not sensed.any():
        return None
    return round(float(np.average(moisture_pct[sensed], weights=yield_kg_ha[sensed])), 2)
