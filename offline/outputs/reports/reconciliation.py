"""What a grower compares with the cab's display: moisture, dates, and why the totals differ."""

from itertools import compress
from typing import Any, TypedDict

import numpy as np

from ....stream.arrays import Flags, Floats
from ....stream.corrections.windows import changes, median_of, stretch_ends
from ....stream.grid import PIXEL_HA
from ....stream.reasons import Reason
from ...cleaning.calibration.grain import (
    counted_area_ha,
    intervals_s,
    levelling_gains,
    record_grain,
)
from ...model.cleaned import CleanedField
from ...model.dates import harvest_dates

_NO_CROP = (Reason.ZERO_YIELD, Reason.NO_YIELD, Reason.HEADER_UP)
_AT_PASS_ENDS = (*_NO_CROP, Reason.PASS_START, Reason.PASS_END, Reason.FLOW_NOT_LOGGED, Reason.TURN)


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

    logged_kg, levelled_kg = (
        grain_kg[on_field].sum(),
        grain_kg / levelling_gains(cleaned) * on_field,
    )
    # The corrections are compared with the log before any weight scaled them.
    unweighed_kg = mass_kg / cleaned.estimates.get("weighbridge_factor", 1)
    unscaled = unweighed_kg / cleaned.estimates.get("loads_factor", 1) / mass_kg
    logged_ha = cleaned.area_ha - float(np.sum(cleaned.filled_share)) * PIXEL_HA
    crop_ha = area_ha[in_crop].sum()
    totals = {
        "monitor": (area_ha[counted].sum(), grain_kg[counted].sum()),
        "off_field": (area_ha[on_field].sum(), logged_kg),
        "no_crop": (crop_ha, logged_kg),
        "overlap" if logged_ha <= crop_ha else "uncounted": (logged_ha, logged_kg),
        "calibration": (logged_ha, running_kg := levelled_kg.sum()),
    }
    for cause, change_kg in _corrections_kg(cleaned, levelled_kg, unscaled).items():
        totals[cause] = logged_ha, (running_kg := running_kg + change_kg)
    totals |= {
        "readings": (logged_ha, (mass_kg - cleaned.filled_kg) * unscaled),
        "gaps": (cleaned.area_ha, mass_kg * unscaled),
        "loads": (cleaned.area_ha, unweighed_kg),
        "weighbridge": (cleaned.area_ha, mass_kg),
    }
    area, mass = np.array(list(totals.values())).T
    running = np.column_stack([area, mass, mass / area])
    steps = np.diff(running, axis=0)
    matters = (np.abs(steps) > 1e-9 * np.abs(running[-1])).any(axis=1)

    def figures(row: Floats) -> Any:
        area_ha, mass_kg, mean_kg_ha = row.tolist()
        named = {"area_ha": area_ha, "mass_kg": mass_kg, "mean_kg_ha": mean_kg_ha}
        return named if area_logged else named | {"area_ha": None, "mass_kg": None}

    parts = compress(zip(list(totals)[1:], steps, strict=True), matters)
    return {
        "monitor": figures(running[0]),
        "parts": [{"cause": cause} | figures(change) for cause, change in parts],
    }


def _corrections_kg(cleaned: CleanedField, logged_kg: Floats, unscaled: float) -> dict[str, float]:
    """The changes in mass whose cause shows in the records, under a protocol that follows passes.

    `logged_kg` is each record's grain by the monitor, after levelling.
    """
    if cleaned.passes is None or cleaned.cut_m2 is None:
        return {}
    grain = record_grain(cleaned)
    own_kg = grain.grain_kg * unscaled / grain.stretch
    change_kg = own_kg - logged_kg
    at_ends = np.isin(cleaned.reasons, _AT_PASS_ENDS) | _within_delay_of_an_end(cleaned)
    return {
        "pass_ends": change_kg[at_ends].sum(),
        "removed": change_kg[~at_ends & (cleaned.reasons != Reason.KEPT)].sum(),
        "track": own_kg.sum() * (grain.stretch - 1),
    }


def _within_delay_of_an_end(cleaned: CleanedField) -> Flags:
    """The records whose reading the flow delay moves into their pass, or out of it."""
    assert cleaned.passes is not None
    field = cleaned.field
    order, (machine, names) = field.order, field.machines
    delay_s = np.abs([cleaned.delay_s.get(name, 0) for name in names])[machine[order]]
    first, last = stretch_ends(changes(cleaned.passes[order]))
    place, near = np.arange(len(order)), np.zeros(len(order), bool)
    if delay_s.any():
        from_end_s = np.minimum(place - first, last - place) * median_of(intervals_s(field), 1.0)
        near[order] = from_end_s < delay_s
    return near


def _mean_moisture_pct(cleaned: CleanedField, kept: Flags) -> float | None:
    """The mean weighted by yield, as the grain mixes in the tank. A sensor that is off logs 0."""
    moisture_pct, yield_kg_ha = cleaned.field.numbers("moisture_pct"), cleaned.yield_kg_ha
    sensed = kept & (moisture_pct > 0) & (moisture_pct < 100) & (yield_kg_ha > 0)
    if not sensed.any():
        return None
    return round(float(np.average(moisture_pct[sensed], weights=yield_kg_ha[sensed])), 2)
