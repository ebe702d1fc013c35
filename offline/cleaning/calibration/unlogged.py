"""Passes that were cut but not logged. Their grain is on the ticket all the same.

Left unnoticed, they would make a sensor seem to read low, in every field of the season.
"""

from typing import NamedTuple

import numpy as np

from ....stream.arrays import Floats, Indices
from ....stream.corrections.windows import median_of
from ....stream.reasons import Reason
from ...model.cleaned import CleanedField
from .grain import RecordGrain

_LEAST_LEAP_M = 40.0
"""A shorter leap in a track is a turn, or a crossing of a grass strip."""
_WORKING_PACES = 0.2, 1.4
"""A leap's speed over the usual one, if it was cut. Stops, turns and curves lower it."""
_OPEN_SHARE = 0.15
"""A missing pass leaves at least this share of the pixels along the leap open."""
_PROBES = np.linspace(0.1, 0.9, 16)


class UnloggedWork(NamedTuple):
    """The breaks in one machine's log during which it seems to have cut, with their grain."""

    start_s: Floats
    end_s: Floats
    grain_kg: Floats

    def mass_kg(self, start_s: float, end_s: float) -> float:
        overlap_s = np.minimum(self.end_s, end_s) - np.maximum(self.start_s, start_s)
        return float(self.grain_kg @ (overlap_s.clip(0) / (self.end_s - self.start_s)))


def unlogged_work(cleaned: CleanedField, grain: RecordGrain, rows: Indices) -> UnloggedWork:
    """Find where the track leaps, at a working pace, along a gap between the map's passes.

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
    leaps = np.flatnonzero(is_working & (steps_m >= _LEAST_LEAP_M))
    if len(leaps):
        along_m = place_m[leaps, None] + np.diff(place_m)[leaps, None] * _PROBES
        open_share = gap_shares((cleaned.map.cut_share - cleaned.filled_share).clip(0)).ravel()
        pixels = cleaned.map.grid.pixel_of(along_m.real, along_m.imag)
        leaps = leaps[open_share[pixels].mean(axis=1) > _OPEN_SHARE]
    kg_per_m = grain.grain_kg[rows].sum() / max(steps_m[cutting].sum(), 1)
    return UnloggedWork(time_s[leaps], time_s[leaps + 1], steps_m[leaps] * kg_per_m)
