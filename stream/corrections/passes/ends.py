"""The ends of a pass: the machine fills with grain on entering the crop, and drains on leaving."""

from typing import NamedTuple

import numpy as np

from ...arrays import Flags, Floats, Indices
from ...grid import shifted_copies
from ...reasons import Reason
from ..removal import Removed
from ..settings import CorrectionSettings, Threshold, Thresholds
from ..track.model import Track
from ..windows import (
    changes,
    median_of,
    running_mean,
    running_median,
    slice_medians,
    stretch_ends,
    window,
)
from .abeam import Abeam
from .zeros import EMPTY

SETTLED = 0.96
"""The usual pass counts as filled once it reaches this share of its yield further in."""
LONGEST_S = 15.0
"""The longest usual filling time that is looked for, which is about the longest flow delay."""
MIN_PASSES = 6
"""The fewest passes from which a usual filling time is learnt."""
RAMP, RISEN = 0.88, 0.93
"""Below `RAMP` times the expected yield a pass is still filling, however late. Above `RISEN` it is
full, however soon. The gap between the two keeps noise from deciding."""
LONGEST_RAMP_M = 45.0
"""The longest distance over which a machine fills, even when it enters the crop at a slant."""
SURGE = 1.35
"""A pass that starts this many times above everything around it does not show its own ground."""
OUT_OF_CROP = 0.4
"""A removed end with less than this share of the yield further in lay mostly outside the crop."""
IN_CROP = 0.25
"""A pass goes on while at least this share of the logged width is cutting."""
OWN_M, FURTHER_M, FURTHER_REACH_M = 3.0, 14.0, 10.0
"""A record's yield is averaged within `OWN_M`. It is compared with the median within
`FURTHER_REACH_M` of a point `FURTHER_M` further into the pass, past most of the filling."""


class PassEnds(NamedTuple):
    """The records removed at the ends of the passes, and the times that were used."""

    removed: Removed
    outside_crop: Flags
    """Marks removed records with so little grain that the header was outside the crop."""
    thresholds: Thresholds


def trim_pass_ends(
    track: Track,
    abeam: Abeam,
    yield_kg_ha: Floats,
    typical_kg_ha: float,
    in_crop: Flags,
    kept: Flags,
    settings: CorrectionSettings,
) -> PassEnds:
    """Remove each pass's filling and emptying: the log's usual time, or more if it still rises."""
    first, last = stretch_ends(changes(in_crop) | track.starts_run)
    usable = in_crop & kept
    own_kg_ha = running_mean(track.along_m, yield_kg_ha, OWN_M, usable)
    # Where another pass runs on through the same low yield, the crop is poor there.
    mid_pass_m = np.minimum(
        track.along_m - track.along_m[first], track.along_m[last] - track.along_m
    )
    beside_kg_ha = _lowest_nearby_kg_ha(track, yield_kg_ha, usable & (mid_pass_m > LONGEST_RAMP_M))
    failed = own_kg_ha < EMPTY * typical_kg_ha
    removed, thresholds, outside_crop = {}, {}, np.zeros(len(track), bool)
    for end, inwards, setting, reason in (
        (first, 1, "pass_start_s", Reason.PASS_START),
        (last, -1, "pass_end_s", Reason.PASS_END),
    ):
        from_end_s = np.abs(track.time_s - track.time_s[end])
        usual_s = _usual_margin_s(track, yield_kg_ha, usable, end, from_end_s)
        thresholds[setting] = margin = Threshold.choose(getattr(settings, setting), usual_s)
        from_end_m = np.abs(track.along_m - track.along_m[end])
        may_go = (from_end_m < LONGEST_RAMP_M) | (from_end_s < margin.value) | ~usable
        further_kg_ha = running_median(
            track.along_m, yield_kg_ha, FURTHER_REACH_M, usable, FURTHER_M * inwards, may_go
        )
        expected_kg_ha = np.fmin(further_kg_ha, beside_kg_ha)
        at_end = np.arange(len(track)) == end
        rising = (own_kg_ha < RAMP * expected_kg_ha) & (from_end_m < LONGEST_RAMP_M)
        full = from_end_s >= margin.value
        if margin.origin != "setting":
            full = full & ~rising | (own_kg_ha >= RISEN * expected_kg_ha) & ~at_end
            if inwards > 0:
                full &= ~_surging(track, abeam, own_kg_ha, typical_kg_ha, usable, from_end_m)
        settled = np.cumsum(usable & (full | failed))
        if inwards > 0:
            trimmed = settled == np.concatenate([[0], settled])[first]
        else:
            trimmed = np.concatenate([[0], settled[:-1]]) == settled[last]
        trimmed &= in_crop & track.followed
        removed[reason] = trimmed
        outside_crop |= trimmed & (yield_kg_ha < OUT_OF_CROP * further_kg_ha)
    # Between two passes, the header cuts only where the grain is still up to that of the passes.
    between = np.flatnonzero(~in_crop & (yield_kg_ha < OUT_OF_CROP * typical_kg_ha))
    nearby_kg_ha = slice_medians(
        yield_kg_ha[usable], *window(track.along_m[between], track.along_m[usable], LONGEST_RAMP_M)
    )
    outside_crop[between] = (yield_kg_ha[between] < OUT_OF_CROP * nearby_kg_ha) & ~kept[between]
    return PassEnds(removed, outside_crop, thresholds)


def _surging(
    track: Track,
    abeam: Abeam,
    own_kg_ha: Floats,
    typical_kg_ha: float,
    usable: Flags,
    from_start_m: Floats,
) -> Flags:
    """The first records of a pass that lie far above the field, their own pass and those beside.

    A monitor that starts logging late, or after a stop, gives them grain that was cut before.
    """
    high = (from_start_m < LONGEST_RAMP_M) & (own_kg_ha > SURGE * typical_kg_ha)
    further_kg_ha = running_median(
        track.along_m, own_kg_ha, LONGEST_RAMP_M / 2, usable, LONGEST_RAMP_M, high
    )
    right, left = abeam.beside(own_kg_ha).T
    return high & ~(own_kg_ha <= SURGE * np.fmax(np.fmax(right, left), further_kg_ha))


def _lowest_nearby_kg_ha(track: Track, yield_kg_ha: Floats, among: Flags) -> Floats:
    """The lowest mean of the chosen records in each record's pixel and the eight around it."""
    grid, pixel = track.pixels()
    step_m = np.where(among, track.step_m, 0.0)
    driven_m = np.bincount(pixel, step_m, grid.size)
    total = np.bincount(pixel, np.where(among, step_m * yield_kg_ha, 0.0), grid.size)
    means = (total / np.where(driven_m > 4, driven_m, np.nan)).reshape(grid.shape)
    return np.fmin.reduce(shifted_copies(means, np.nan)).ravel()[pixel] / SETTLED


def _usual_margin_s(
    track: Track, yield_kg_ha: Floats, usable: Flags, end: Indices, from_end_s: Floats
) -> float:
    """How long after its end the median pass reaches the yield that it has further in."""
    further = usable & (from_end_s >= LONGEST_S) & (from_end_s < 2 * LONGEST_S)
    count = np.bincount(end[further], minlength=len(end))
    total_kg_ha = np.bincount(end[further], yield_kg_ha[further], len(end))
    if np.count_nonzero(total_kg_ha) < MIN_PASSES:
        return 0.0
    close = usable & (from_end_s < LONGEST_S) & (total_kg_ha[end] > 0)
    relative = yield_kg_ha[close] * count[end[close]] / total_kg_ha[end[close]]
    bin_s = max(1.0, median_of(track.interval_s))
    bins = (from_end_s[close] / bin_s + 0.25).astype(np.intp)
    profile = np.array([median_of(relative[bins == at]) for at in range(int(LONGEST_S / bin_s))])
    # The field's edge may truly yield less: the ramp is over when the rise is.
    plateau = min(median_of(profile[len(profile) // 2 :], 1.0), 1.0)
    reached = np.flatnonzero(profile >= SETTLED * plateau)
    if len(reached) == 0 or np.isnan(profile[: reached[0]]).all():
        return 0.0
    return (reached[0] - 0.25) * bin_s
