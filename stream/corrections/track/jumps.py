"""Positions that leave the track for a moment and come back."""

import numpy as np

from ...arrays import Flags, Floats
from ..windows import running_median

SLACK_M = 3.0
"""A receiver without corrections can wander this far from one fix to the next."""
MAX_JUMP_S = 30.0
"""The longest jump. Reflections and lost corrections last seconds, so a longer one may be real."""
MAX_LEAPS = 6
"""The most leaps that one jump may consist of, which bounds the search."""


def steps_m(points_m: Floats) -> Floats:
    """The distance of each point from the one before; 0 for the first."""
    return np.hypot(*np.diff(points_m, axis=0, prepend=points_m[:1]).T)


def expected_steps_m(step_m: Floats, interval_s: Floats, logged_m: Floats) -> Floats:
    """How far the machine went before each record, by its odometer or by the steps nearby."""
    count, every = np.arange(float(len(step_m))), np.ones(len(step_m), bool)
    nearby_m_s = running_median(count, step_m / interval_s, 5, every)
    # Some monitors write each position a record late.
    logged_m = np.fmax(logged_m, np.roll(logged_m, 1))
    return np.fmax(logged_m, nearby_m_s * interval_s)


def too_far(step_m: Floats, expected_m: Floats) -> Flags:
    """Whether each step is longer than any acceleration within one record could explain."""
    return step_m > 1.5 * expected_m + SLACK_M


def find_jumps(points_m: Floats, expected_m: Floats, interval_s: Floats, gap: Flags) -> Flags:
    """The records between a leap away and a leap back to where the machine should be."""
    step_m = steps_m(points_m)
    leaps = np.flatnonzero(too_far(step_m, expected_m) & ~gap)
    travelled_m, time_s, run = np.cumsum(expected_m), np.cumsum(interval_s), np.cumsum(gap)
    jumped = np.zeros(len(points_m), bool)
    done = 0
    for number, away in enumerate(leaps):
        if away <= done:
            continue
        for back in leaps[number + 1 : number + 1 + MAX_LEAPS]:
            if time_s[back] - time_s[away] > MAX_JUMP_S or run[back] != run[away]:
                break
            # The machine must be back on its course, and the leaps cancel or the positions scatter.
            course_m = points_m[back] - points_m[away - 1]
            direct_m, driven_m = np.hypot(*course_m), travelled_m[back] - travelled_m[away - 1]
            on_course = 0.5 * driven_m - SLACK_M < direct_m < 1.3 * driven_m + SLACK_M
            leaps_m = course_m - (points_m[back - 1] - points_m[away])
            cancel = np.hypot(*leaps_m) < expected_m[away] + expected_m[back] + 0.4 * step_m[away]
            scattered = back - away <= 2 * np.searchsorted(leaps[number:], back)
            astray_m = points_m[away] - points_m[away - 1] - course_m / (back - away + 1)
            if on_course and (cancel or scattered) and np.hypot(*astray_m) > SLACK_M:
                jumped[away:back], done = True, back
                break
    return jumped
