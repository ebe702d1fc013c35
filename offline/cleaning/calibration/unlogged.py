"""Passes that were cut but not logged. Their grain is on the ticket all the same.

Left unnoticed, they would make a sensor seem to read low, in every field of the season.
"""

from typing import NamedTuple

import numpy as np

from ....stream.arrays import Floats, Indices
from ....stream.corrections.windows import median_of
from ....stream.grid import PIXEL_HA, PIXEL_M
from ....stream.reasons import Reason
from ...model.cleaned import CleanedField
from .grain import RecordGrain

_LEAST_LEAP_M = 40.0
"""A shorter leap in a track is a turn, or a crossing of a grass strip."""
_WORKING_PACES = 0.2, 1.4
"""A leap's speed over the usual one, if it was cut. Stops, turns and curves lower it."""
_BREAK_S = 40.0, 1_800.0
"""A shorter break in a log holds a turn at most, and a longer one is a rest."""
_OPEN_SHARE = 0.15
"""A missing pass leaves at least this share of the pixels along the leap open."""
_ROUND_TRIP_OPEN_SHARE = 2 * _OPEN_SHARE
"""Two missing passes side by side leave twice as much open."""
_PROBES = np.linspace(0.1, 0.9, 16)


class UnloggedWork(NamedTuple):
    """The breaks in one machine's log during which it may have cut."""

    start_s: Floats
    end_s: Floats
    grain_kg: Floats
    """What it seems to have cut; 0 where the map does not show that it did."""
    possible_kg: Floats
    """What it could have cut in that time."""

    def masses_kg(self, start_s: float, end_s: float) -> tuple[float, float]:
        """The seeming and the possible grain of the breaks between two times."""
        overlap_s = np.minimum(self.end_s, end_s) - np.maximum(self.start_s, start_s)
        share = overlap_s.clip(0) / (self.end_s - self.start_s)
        return float(self.grain_kg @ share), float(self.possible_kg @ share)


def unlogged_work(cleaned: CleanedField, grain: RecordGrain, rows: Indices) -> UnloggedWork:
    """Find the breaks in the track that go with a gap between the map's passes.

    After one missing pass, the track has leapt along the gap at a working pace. After a pass out
    and a pass back, it resumes at the same end of the field, on the gap's other side.
    `rows` are the records with grain of one machine on one day.
    """
    # Imported here, so that only a run with loads pays for it.
    from ...mapping.gaps import gap_shares

    field, time_s = cleaned.field, cleaned.field.numbers("time_s")
    first_s, last_s = (end.reduce(time_s[rows]) for end in (np.fmin, np.fmax))
    machine = field.machines[0]
    on_track = (machine == machine[rows[0]]) & (field.set_aside == Reason.KEPT)
    track = np.flatnonzero(on_track & (time_s >= first_s) & (time_s <= last_s))
    track = track[np.argsort(time_s[track], kind="stable")]
    time_s, place_m = time_s[track], field.x_m[track] + 1j * field.y_m[track]
    steps_s, steps_m = np.diff(time_s), np.abs(np.diff(place_m))
    cutting = (grain.grain_kg[track[1:]] > 0) & (steps_m < _LEAST_LEAP_M)
    usual_m = steps_s * steps_m[cutting].sum() / max(median_of(steps_s, 1.0) * cutting.sum(), 1)
    is_working = (steps_m > _WORKING_PACES[0] * usual_m) & (steps_m < _WORKING_PACES[1] * usual_m)
    is_leap = is_working & (steps_m >= _LEAST_LEAP_M)
    is_break = (steps_s > _BREAK_S[0]) & (steps_s < _BREAK_S[1]) & (steps_m > PIXEL_M)
    breaks = np.flatnonzero(is_leap | is_break)
    if not len(breaks):
        return UnloggedWork(*np.zeros((4, 0)))
    open_share = gap_shares((cleaned.map.cut_share - cleaned.filled_share).clip(0)).ravel()
    along_m = place_m[breaks, None] + np.diff(place_m)[breaks, None] * _PROBES
    apart_s = steps_s[breaks, None] / 2 * _PROBES
    before_m = np.interp(time_s[breaks, None] - apart_s, time_s, place_m)
    after_m = np.interp(time_s[breaks + 1, None] + apart_s, time_s, place_m)
    open_along, open_between = (
        open_share[cleaned.map.grid.pixel_of(probes_m.real, probes_m.imag)].mean(axis=1)
        for probes_m in (along_m, (before_m + after_m) / 2)
    )
    is_across_gap = open_between > _ROUND_TRIP_OPEN_SHARE
    is_cut = is_leap[breaks] & ((open_along > _OPEN_SHARE) | is_across_gap)
    kg_per_m = grain.grain_kg[rows].sum() / max(steps_m[cutting].sum(), 1)
    grain_kg, possible_kg = (kg_per_m * each[breaks] for each in (steps_m, usual_m))
    # No more can have been cut than the map's gaps would hold.
    open_kg = open_share.sum() * PIXEL_HA * (cleaned.mean_kg_ha or 0)
    possible_kg *= min(open_kg / (possible_kg.sum() or 1), 1)
    # The length of a round trip is not known, so it goes by its time, with turns and stops.
    kg_per_s = grain.grain_kg[rows].sum() / max(steps_s[steps_s <= _BREAK_S[0]].sum(), 1)
    round_trip_kg = np.minimum(kg_per_s * steps_s[breaks], possible_kg) * is_across_gap
    grain_kg = np.where(is_leap[breaks], grain_kg * is_cut, round_trip_kg)
    return UnloggedWork(
        time_s[breaks], time_s[breaks + 1], grain_kg, np.fmax(possible_kg, grain_kg)
    )
