"""Records without grain. Mostly the machine was out of the crop, but a crop can also fail.

A failed crop belongs in the map as zeros. Zeros from turns and cut ground do not.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Flags, Floats, Indices, Reasons
from ...grid import grown
from ...reasons import Reason
from ..removal import Removed
from ..track.model import Track
from ..track.motion import MOVING_M_S
from ..windows import changes, near, running_median, stretch_ends
from .abeam import Abeam, uncut_width_m
from .strips import Crossings
from .widths import Widths

EMPTY = 0.06
"""A machine is empty below this share of the typical yield, which vibration alone can give."""
DROPOUT_M = 4.0
"""A median over this reach tells a sensor's brief dropout from ground without grain."""
OVERRUN_M = (14.0, 35.0)
"""A machine may run past the crop with its header down. An empty stretch up to the first length is
always taken for such an overrun, and one beyond the second never. Between them, the driver's habit
decides."""
STRAIGHT_COSINE = 0.95
"""A stretch is straight if its heading changes by under 18°, the angle with this cosine."""
LONG_PASS_M, MIN_PASSES = 40.0, 10
"""The usual overrun is learnt from passes this long, if there are more than `MIN_PASSES`."""
SAME_PATCH_M = 5.0
"""Empty records on adjoining passes belong to one patch if they lie within this of abeam."""


class Zeros(NamedTuple):
    """The verdict on the records without grain."""

    cutting: Flags
    """Whether each record's header was in the crop, which may be a failed one."""
    removed: Removed


def judge_zeros(
    track: Track,
    crossings: Crossings,
    abeam: Abeam,
    widths: Widths,
    yield_kg_ha: Floats,
    typical_kg_ha: float,
    reasons: Reasons,
) -> Zeros:
    """Keep the zeros of a failed crop, remove the others, and so learn where the header cut."""
    # A lone reading of zero within the crop is a sensor fault, and does not count as empty.
    may_be = near(track.along_m, yield_kg_ha < EMPTY * typical_kg_ha, DROPOUT_M)
    usual_kg_ha = running_median(
        track.along_m, yield_kg_ha, DROPOUT_M, track.speed_m_s > MOVING_M_S, at=may_be
    )
    empty, kept = usual_kg_ha < EMPTY * typical_kg_ha, reasons == 0
    # Ground whose flow was not logged is taken to be like the last that was, in the same run.
    known = np.isfinite(yield_kg_ha)
    empty = (empty & known)[
        np.maximum.accumulate(np.arange(len(track)) * (known | track.starts_run))
    ]
    if not (empty & kept).any():
        failed = np.zeros(len(track), bool)
    elif track.in_order:
        # Whatever the clocks say, ground that gave grain to another pass did not fail.
        grain = track.header_down & ~empty
        barren_m = np.where(grain, np.inf, uncut_width_m(crossings, ~grain, grain, widths.full_m))
        uncut = np.minimum(abeam.uncut_m, barren_m) > widths.logged_m / 2
        unsteady = np.isin(reasons, [Reason.NEAR_STOP, Reason.SPEED_CHANGE, Reason.POSITION_JUMP])
        failed = _failed_crop(track, abeam, empty, (kept | unsteady) & uncut, kept)
    else:
        failed = _failed_crop_without_track(track, empty, kept)
    cutting = track.header_down & (reasons != Reason.ROAD) & (failed | ~empty)
    return Zeros(cutting, {Reason.ZERO_YIELD: ~failed & (empty | (yield_kg_ha <= 0))})


def _failed_crop(track: Track, abeam: Abeam, empty: Flags, working: Flags, steady: Flags) -> Flags:
    """The empty records that cut a failed crop.

    `working` marks records on uncut ground with the header down, and `steady` those that no step
    has removed. A failed patch shows as empty stretches on adjoining passes, each of which lies
    between crop, is longer than an overrun, or has crop all around it.
    """
    candidate, in_crop = empty & working, working & ~empty
    first, last = stretch_ends(changes(candidate) | track.starts_run)
    after = np.minimum(last + 1, len(track) - 1)
    from_crop = in_crop[first - 1] & ~track.starts_run[first]
    into_crop = in_crop[after] & ~track.starts_run[after]
    length_m = np.where(candidate, track.along_m[last] - track.along_m[first], 0.0)
    long = length_m > np.clip(2 * _usual_overrun_m(track, in_crop, length_m), *OVERRUN_M)
    # A wide turn with the header left down is long too.
    straight = (track.heading[first] * track.heading[last].conj()).real > STRAIGHT_COSINE
    long &= (from_crop | into_crop) & straight
    grid, pixel = track.pixels()
    enclosed = _enclosed(grid.mask_of(pixel[in_crop])).ravel()[pixel]
    sure = candidate & steady & (from_crop & into_crop | long | enclosed)
    sure &= (abeam.beside(near(track.along_m, sure, SAME_PATCH_M)) == 1).any(axis=1)
    # A patch's rim is cut by passes that cross too little of it to be sure by themselves.
    return candidate & grown(grid.mask_of(pixel[sure])).ravel()[pixel]


def _failed_crop_without_track(track: Track, empty: Flags, kept: Flags) -> Flags:
    """With no track to follow, only bare ground that has crop all around it has surely failed."""
    grid, pixel = track.pixels()
    return empty & kept & grown(_enclosed(grid.mask_of(pixel[kept & ~empty]))).ravel()[pixel]


def _usual_overrun_m(track: Track, in_crop: Flags, empty_m: Floats) -> float:
    """How far beyond the crop nine in ten of this log's passes run on over uncut ground."""
    first, last = stretch_ends(changes(in_crop) | track.starts_run)
    long = in_crop & (track.along_m[last] - track.along_m[first] > LONG_PASS_M)
    starts: Indices = np.flatnonzero(long & changes(first))
    beyond = np.concatenate([starts - 1, np.minimum(last[starts] + 1, len(track) - 1)])
    return float(np.percentile(empty_m[beyond], 90)) if len(starts) > MIN_PASSES else np.inf


def _enclosed(crop: Flags) -> Flags:
    """The pixels of openings at least three wide, with crop to the north, south, east and west."""
    within = ~crop
    for axis in (0, 1):
        before = np.cumsum(crop, axis)
        within &= (before > 0) & (before < crop.sum(axis, keepdims=True))
    return within & grown(~grown(crop))
