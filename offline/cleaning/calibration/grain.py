"""Each record's ground, grain and flow: what weights are compared with, and factors applied to."""

from typing import NamedTuple

import numpy as np

from ....stream.arrays import Flags, Floats, Indices
from ....stream.geo import steps_between_m
from ....stream.limits import DAY_S, SURELY_ROAD_M_S, is_plausible_width
from ....stream.reasons import Reason
from ...model.cleaned import CleanedField
from ...model.dates import days_since_1970
from ...model.field import Field

_LONGEST_INTERVAL_S = 10.0
"""Monitors log at least every 5 s. A longer wait between two records is a gap in the log."""
_LEAST_LOGGED_SHARE = 0.9
"""The log tells its records' areas if at least this share of them have one."""


class RecordGrain(NamedTuple):
    """Arrays with a value for each record of a cleaned field."""

    grain_kg: Floats
    """The corrected mass of its ground. These add up to the mass of the map's logged ground."""
    flow_kg_s: Floats
    """What its sensor read, without the noise and before levelling; NaN where it is not known."""
    levelling: Floats
    """What levelling divided its yield by."""
    pixel: Indices
    """Its place on the map. It means nothing for a record that cut no ground."""
    stretch: float
    """The map's mass over the records' sum of yield × ground. `grain_kg` is scaled by it."""


def record_grain(cleaned: CleanedField) -> RecordGrain:
    """A removed record has the map's yield, since its grain went into the tank all the same."""
    field, grid = cleaned.field, cleaned.map.grid
    on = (field.set_aside == Reason.KEPT) & (cleaned.reasons != Reason.DUPLICATE)
    if (cut_m2 := cleaned.cut_m2) is None:
        cutting = on & (field.raw_kg_ha > 0) & (field.numbers("header_down") != 0)
        cut_m2 = counted_area_ha(field, cutting, cleaned.area_ha)[0] * cutting * 10_000
    cut_ha = np.where(on, cut_m2, 0.0) / 10_000
    pixel = np.zeros(len(on), np.intp)
    pixel[on] = grid.pixel_of(field.x_m[on], field.y_m[on])
    mean_kg_ha = cleaned.mean_kg_ha or 0.0
    mapped_kg_ha = np.nan_to_num(cleaned.map.yield_kg_ha.ravel()[pixel], nan=mean_kg_ha)
    kept = (cleaned.reasons == Reason.KEPT) & np.isfinite(cleaned.yield_kg_ha)
    grain_kg = cut_ha * np.where(kept, cleaned.yield_kg_ha, mapped_kg_ha)
    stretch = ((cleaned.mass_kg or 0) - cleaned.filled_kg) / (grain_kg.sum() or 1)
    levelling = levelling_gains(cleaned)
    with np.errstate(divide="ignore", invalid="ignore"):
        flow_kg_s = cut_ha * mapped_kg_ha * levelling / intervals_s(field)
    flow_kg_s[~np.isfinite(flow_kg_s) | (flow_kg_s <= 0)] = np.nan
    return RecordGrain(grain_kg * stretch, flow_kg_s, levelling, pixel, stretch)


def levelling_gains(cleaned: CleanedField) -> Floats:
    """What levelling divided each record's yield by, under any protocol."""
    if cleaned.record_gain is not None:
        return cleaned.record_gain
    machine, names = cleaned.field.machines
    return np.array([cleaned.gain.get(name, 1.0) for name in names])[machine]


def moments_s(field: Field) -> Floats:
    """Each record's time, or the noon of its date if it has only that, or else NaN."""
    time_s = field.numbers("time_s")
    if "date" not in field.records:
        return time_s
    dates = field.records["date"].cat
    days = np.append(days_since_1970(dates.categories), np.nan)[dates.codes]
    return np.where(np.isnan(time_s), (days + 0.5) * DAY_S, time_s)


def counted_area_ha(field: Field, in_crop: Flags, map_ha: float) -> tuple[Floats, bool]:
    """The ground that the monitor counted for each record, and whether the log tells it.

    If not, the map's area is shared among the records, by their distances or else equally.
    """
    width_m, distance_m = field.numbers("width_m"), _distances_m(field)
    # A monitor that narrows its width to nothing counts no ground.
    area_m2 = distance_m * np.where(is_plausible_width(width_m) | (width_m == 0), width_m, np.nan)
    if field.footprints is not None:
        area_m2 = _first_known(area_m2, field.footprints.area_m2)

    def is_logged(values: Floats) -> bool:
        told = values[in_crop] >= 0
        return bool(values[in_crop][told].any() and told.mean() >= _LEAST_LOGGED_SHARE)

    if is_logged(area_m2):
        return np.fmax(area_m2, 0) / 10_000, True
    weights = np.fmax(distance_m, 0) if is_logged(distance_m) else np.ones(len(in_crop))
    return weights * map_ha / (weights[in_crop].sum() or 1), False


def intervals_s(field: Field) -> Floats:
    """The time since the record before, as logged or else by the clock."""
    order, clock_s = field.order, np.full(len(field.x_m), np.nan)
    clock_s[order[1:]] = np.diff(field.numbers("time_s")[order])
    # Across a gap in the log, or from one machine to the next, the usual interval counts.
    follows = (clock_s >= 0) & (clock_s <= _LONGEST_INTERVAL_S)
    clock_s[~follows] = clock_s[follows].mean() if follows.any() else np.nan
    return _first_known(field.numbers("interval_s"), clock_s)


def _distances_m(field: Field) -> Floats:
    """The travel since the record before: as logged, or from the speed, or from the positions."""
    logged_m = field.numbers("distance_m")
    if np.isfinite(logged_m).all():
        return logged_m
    order, moved_m, interval_s = field.order, np.full(len(logged_m), np.nan), intervals_s(field)
    moved_m[order[1:]] = steps_between_m(field.numbers("lon")[order], field.numbers("lat")[order])
    moved_m[moved_m > SURELY_ROAD_M_S * interval_s] = 0.0
    moved_m[np.isnan(interval_s)] = np.nan
    return _first_known(logged_m, field.numbers("speed_m_s") * interval_s, moved_m)


def _first_known(*choices: Floats) -> Floats:
    values = choices[0]
    for choice in choices[1:]:
        values = np.where(np.isfinite(values), values, choice)
    return values
