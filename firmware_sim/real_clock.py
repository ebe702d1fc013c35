"""The order and timing of a machine's records in a real log, whose clock may be poor."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from ..stream.arrays import Flags, Floats, Indices
from ..stream.geo import steps_between_m
from ..stream.limits import USUAL_SPEED_M_S
from .interruptions import EMPTYING_S

TURN_S = 12.0
"""What a gap in a log without a clock is taken to last, besides the drive across it."""
_CLEARLY_STEADIER = 1.5
"""The logged times stand unless others make the speed this much steadier."""


def driven_order(lon: Floats, lat: Floats, time_s: Floats, sequence: Floats) -> Indices:
    """One machine's rows in the order driven: by time, by row counter, or as they stand.

    A counter can restart and a clock can be set back, and sorting would then interleave two
    stretches of work. So the order that gives the shortest steps wins.
    """
    orders = np.lexsort([sequence, time_s]), np.lexsort([time_s]), np.arange(len(lon))
    return min(orders, key=lambda rows: np.log1p(steps_between_m(lon[rows], lat[rows])).sum())


def logged_clock(time_s: Floats, steps_m: Floats) -> tuple[Floats, Flags]:
    """The records' times, and which steps between them are gaps in the logging.

    Times that are rounded, or out of step with the positions, make the speed seem to jitter. They
    are then spread anew over each unbroken run, whose ends keep their times.
    """
    elapsed_s = np.diff(time_s)
    # Where the clock was set back, the work goes on after a pause.
    elapsed_s = np.where(elapsed_s < -EMPTYING_S, EMPTYING_S, np.maximum(elapsed_s, 1e-3))
    time_s = time_s[0] + np.append(0, np.cumsum(elapsed_s))
    usual_s = np.median(elapsed_s[elapsed_s > 1e-3])
    gap = elapsed_s > 2.5 * usual_s
    ends = np.flatnonzero(np.append(True, gap) | np.append(gap, True))

    def spread(intervals_s: Floats) -> Floats:
        progress = np.append(0, np.cumsum(intervals_s))
        return np.interp(progress, progress[ends], time_s[ends])

    def jitter(times_s: Floats) -> float:
        speed_m_s = steps_m / np.maximum(np.diff(times_s), usual_s / 10)
        return float(np.abs(np.diff(speed_m_s))[~gap[1:] & ~gap[:-1]].sum())

    matched_s = _matched(np.where(gap, usual_s, elapsed_s), steps_m)
    best_s = min(spread(np.ones(len(gap))), spread(matched_s), key=jitter)
    return best_s if jitter(time_s) > _CLEARLY_STEADIER * jitter(best_s) else time_s, gap


def rebuilt_clock(interval_s: Floats, steps_m: Floats) -> tuple[Floats, Flags]:
    """Make a clock for a log without times. A step far faster than its neighbours is a gap."""
    interval_s = _matched(np.maximum(interval_s, 0.02), steps_m)
    speed_m_s = steps_m / interval_s
    gap = speed_m_s > 1.8 * ndimage.median_filter(speed_m_s, 9, mode="mirror") + 0.5
    elapsed_s = interval_s + gap * np.round(TURN_S + steps_m / USUAL_SPEED_M_S)
    return np.append(0, np.cumsum(elapsed_s)), gap


def _matched(interval_s: Floats, steps_m: Floats) -> Floats:
    """For each step, the nearby interval that fits its length best.

    Exports that correct the flow delay shift the positions against the other columns. That shows
    where a monitor varies its interval.
    """
    long_m, long_s = (ndimage.percentile_filter(each, 80, 15) for each in (steps_m, interval_s))
    nearby_s = sliding_window_view(np.pad(interval_s, 5, "edge"), 11)
    misfit_m = np.abs(nearby_s * (long_m / long_s)[:, None] - steps_m[:, None])
    return nearby_s[np.arange(len(steps_m)), misfit_m.argmin(axis=1)]
