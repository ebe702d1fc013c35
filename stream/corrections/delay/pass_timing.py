"""The flow delay as the ends of the passes show it.

Grain begins to flow one delay after the header enters the crop, and stops one delay after it left.
A header that is lowered early makes the first lag longer, and one that is lifted late makes the
second shorter, so the delay is about their mean. This is rougher than comparing adjoining passes,
but it works where they all run the same way.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Flags, Floats, Indices
from ..track.model import Track
from ..windows import changes, stretch_ends
from .fit import SHIFTS_S

MIN_PASSES = 4
"""The fewest passes that show a machine's usual lag."""
MIN_PASS_S = 2 * SHIFTS_S[-1]
"""The shortest pass that is used. A shorter one cannot show both ends under the longest delay."""
LEAST_DELAY_S = 5.0
"""The shortest delay that the ends can show. Without any, a machine needs this to fill halfway."""
STEADY_S = 2.5
"""The lags count as a delay only if half of them lie within this of their median."""


class PassTiming(NamedTuple):
    """What the ends of the passes show of each machine; NaN where they show nothing."""

    onset_s: Floats
    """How long grain usually takes to flow once the header is down."""
    delay_s: Floats


def time_pass_ends(track: Track, flow_kg_s: Floats, machines: int) -> PassTiming:
    """Measure how long the grain takes to start and to stop at the ends of the passes."""
    usual_kg_s = track.by_machine(flow_kg_s, track.header_down & (flow_kg_s > 0))
    flowing = flow_kg_s > usual_kg_s / 2
    boundaries = track.starts_run | changes(track.header_down)
    first = np.flatnonzero(boundaries & track.header_down)
    last = stretch_ends(boundaries)[1][first]
    start_lag_s = _until_s(track, first, flowing) + track.interval_s[first] / 2
    end_lag_s = _end_lags_s(track, last, flowing, flow_kg_s <= usual_kg_s / 2)
    long = track.time_s[last] - track.time_s[first] > MIN_PASS_S

    timing = PassTiming(*np.full((2, machines), np.nan))
    for machine in range(machines):
        own = (track.machine[first] == machine) & (start_lag_s < SHIFTS_S[-1])
        if own.sum() >= MIN_PASSES:
            # The quicker half: a header that was lowered early only makes the lag longer.
            lags_s = np.sort(start_lag_s[own])
            timing.onset_s[machine] = lags_s[len(lags_s) // 8 : len(lags_s) // 2 + 1].mean()
        own &= long
        # Where logging stops with grain still flowing, the start alone has to tell.
        lags_s = (start_lag_s + np.where(np.isnan(end_lag_s), start_lag_s, end_lag_s))[own] / 2
        if len(lags_s) >= MIN_PASSES:
            delay_s = np.median(lags_s)
            if delay_s >= LEAST_DELAY_S and np.median(np.abs(lags_s - delay_s)) <= STEADY_S:
                timing.delay_s[machine] = delay_s
    return timing


def _until_s(track: Track, records: Indices, events: Flags) -> Floats:
    """The time from each record to the next event, which may be the record itself."""
    events_s = np.append(track.time_s[events], np.inf)
    return events_s[np.searchsorted(events_s, track.time_s[records])] - track.time_s[records]


def _end_lags_s(track: Track, last: Indices, flowing: Flags, idle: Flags) -> Floats:
    """How long grain flowed on after each pass: negative if it stopped before, NaN if unseen."""
    flowing_s = np.append(-np.inf, track.time_s[flowing])
    before_s = flowing_s[np.searchsorted(flowing_s, track.time_s[last], "right") - 1]
    after_s = _until_s(track, last, idle) - track.interval_s[last] / 2
    after_s[after_s > SHIFTS_S[-1]] = np.nan
    return np.where(flowing[last], after_s, np.maximum(before_s - track.time_s[last], -MIN_PASS_S))
