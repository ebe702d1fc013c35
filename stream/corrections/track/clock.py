"""The time between a machine's records."""

from typing import NamedTuple

import numpy as np

from ...arrays import Flags, Floats, Indices
from ...limits import USUAL_SPEED_M_S
from ..log import Log
from ..windows import median_of, running_mean

YEAR_2001_S = 978_307_200
"""An earlier time is a monitor's own count of seconds, or a clock that was reset."""
MAX_INTERVAL_S = 30.0
"""The slowest logging interval. Time stamps further apart are rounded, or are only dates."""
MAX_TICK_S = 60.0
"""The coarsest rounding of a clock that still tells the logging rate: whole minutes."""


class Clock(NamedTuple):
    """The timing of one machine's records."""

    interval_s: Floats
    """The time since the record before."""
    gap: Flags
    """Whether logging had paused before this record."""
    when_s: Floats
    """A time that orders the records, also between machines if their clocks know the date."""
    assumed: bool
    """Whether a steady rate was assumed, because the log has no time and no speed."""


def read_clock(log: Log, records: Indices, step_m: Floats) -> Clock:
    """Time the records by the logged interval, or else the time stamps, the speed or the steps."""
    time_s, logged_s = log["time_s"][records], log["interval_s"][records]
    stamped_s = np.diff(time_s, prepend=np.nan)
    tick_s = _tick_s(stamped_s)
    stamped = np.isfinite(tick_s)
    gap, assumed = np.zeros(len(records), bool), False
    logged = (logged_s > 0) & (logged_s <= MAX_INTERVAL_S)
    if logged.mean() > 0.5:
        interval_s = np.where(logged, logged_s, np.median(logged_s[logged]))
        if stamped:
            # A rounded clock stands still for some records, and then jumps by a whole tick.
            rounding_s = tick_s if np.mean(stamped_s == 0) > 0.3 else 0.0
            late_s = np.maximum(interval_s + np.maximum(interval_s, 2), 1.1 * rounding_s)
            gap = (stamped_s < 0) | (stamped_s > late_s)
    elif stamped:
        usual_s = tick_s
        gap = (stamped_s < 0) | (stamped_s > usual_s + max(1.5 * usual_s, 3))
        interval_s = _unrounded(stamped_s, step_m, ~gap & (stamped_s >= 0), usual_s)
    else:
        speed_m_s = median_of(log["speed_m_s"][records], 0.0)
        assumed = not speed_m_s > 0
        usual_s = median_of(step_m, 0.0) / (USUAL_SPEED_M_S if assumed else speed_m_s)
        if assumed and usual_s > 0.5:
            usual_s = max(round(usual_s - 0.25), 1)
        interval_s = np.full(len(records), min(max(usual_s, 0.02), MAX_INTERVAL_S))
    elapsed_s = np.where(stamped_s >= 0, stamped_s, interval_s) if stamped else interval_s
    when_s = np.nan_to_num(time_s[0]) + np.cumsum(elapsed_s)
    # A clock that knows the date is believed when it steps back: the file holds days out of order.
    return Clock(interval_s, gap, time_s if (time_s > YEAR_2001_S).all() else when_s, assumed)


def _tick_s(stamped_s: Floats) -> float:
    """The usual step of the time stamps, or NaN if they cannot time the records.

    A clock that stands still for most records must tick steadily, and at least once a minute.
    """
    tick_s, ticking = median_of(stamped_s[stamped_s > 0]), np.mean(stamped_s > 0)
    usable = tick_s <= MAX_TICK_S and 0.02 <= ticking * tick_s <= MAX_INTERVAL_S
    return tick_s if usable and (stamped_s > 0).sum() >= min(5, len(stamped_s) - 1) else np.nan


def _unrounded(stamped_s: Floats, step_m: Floats, known: Flags, usual_s: float) -> Floats:
    """The intervals, evened out if the time stamps were merely rounded.

    Stamps rounded to the second, or to a spreadsheet's 0.864 s, make a steady log look uneven. The
    steps on the ground tell the two apart: they stay even where only the stamps vary.
    """
    as_stamped_s = np.maximum(np.where(known, stamped_s, usual_s), 1e-3)
    odd = known & (np.abs(stamped_s - usual_s) > 0.2 * usual_s)
    if not odd.any():
        return as_stamped_s
    count = np.arange(len(stamped_s), dtype=np.float64)
    # The window spans many ticks, so that one more or less changes little.
    reach = max(25, 10 / float(np.mean(stamped_s > 0)))
    even_s = np.nan_to_num(running_mean(count, stamped_s, reach, known), nan=usual_s)
    even_s = np.maximum(even_s, 1e-3)
    nearby_m_s = running_mean(count, step_m, 25, known) / even_s

    def misfit_m(interval_s: Floats) -> float:
        return median_of(np.abs(step_m - nearby_m_s * interval_s)[odd], 0.0)

    if usual_s > 2 and np.mean(stamped_s == 0) > 0.3:
        return even_s
    return even_s if misfit_m(even_s) < misfit_m(as_stamped_s) else as_stamped_s
