"""What breaks a harvest's log: the nights, and passes that nobody logged."""

import math
from dataclasses import replace

import numpy as np

from ..stream.arrays import Floats
from .drive import TrueDrive
from .scenario import Scenario

DAY_S = 86_400
NIGHT_S = 6 * 3_600
"""A pause this long, of all machines, ends a day's work."""
EMPTYING_S = 90.0
"""By this time a machine has run empty, so the rest of a pause need not be simulated."""


def nights_s(drives: list[TrueDrive]) -> Floats:
    """The time of the middle of each night."""
    time_s = np.sort(
        np.concatenate([each.at(each.time_s, each.readings.to_step) for each in drives])
    )
    evening = np.flatnonzero(np.diff(time_s) > NIGHT_S)
    return (time_s[evening] + time_s[evening + 1]) / 2


def spread_over_days(drives: list[TrueDrive], scenario: Scenario) -> list[TrueDrive]:
    """Inserts nights, evenly through the work, until the harvest takes `scenario.days`."""
    missing = scenario.days - 1 - len(nights_s(drives))
    if missing <= 0:
        return drives
    working_s = np.concatenate([drive.time_s[drive.in_pass] for drive in drives])
    bounds_s = np.quantile(working_s, np.linspace(0, 1, missing + 2))
    # The latest night first, so that the earlier times still hold.
    for morning_s, evening_s in zip(bounds_s[-3::-1], bounds_s[-2:0:-1], strict=True):
        night_s = round(max(DAY_S - (evening_s - morning_s), 1.5 * NIGHT_S))
        drives = [_rest(drive, evening_s, night_s, scenario.step_s) for drive in drives]
    return drives


def _rest(drive: TrueDrive, evening_s: float, night_s: float, step_s: float) -> TrueDrive:
    """The machine finishes its pass, stands with the monitor off, and goes on in the morning."""
    if evening_s <= drive.time_s[0]:
        return replace(drive, time_s=drive.time_s + night_s)
    readings = drive.readings
    is_late = drive.at(drive.time_s, readings.to_step) >= evening_s
    if not is_late.any():
        return drive
    may_stop = is_late & (drive.at(drive.in_pass, readings.to_step + 1) < 1)
    # A route that goes round and round has no pass to finish.
    last = np.argmax(may_stop if may_stop[:-1].any() else is_late)
    step, standing = math.ceil(readings.to_step[last]), round(EMPTYING_S / step_s)
    steps = np.insert(np.arange(len(drive.time_s)), step, np.full(standing, step))
    shift = standing * (np.arange(len(may_stop)) > last)
    return replace(
        drive,
        time_s=drive.time_s[steps] + night_s * (np.arange(len(steps)) > step + standing // 2),
        points_m=drive.points_m[steps],
        heading_rad=drive.heading_rad[steps],
        travelled_m=drive.travelled_m[steps],
        cutting=drive.cutting[steps],
        in_pass=drive.in_pass[steps],
        logged=drive.logged[steps],
        readings=readings._replace(
            from_step=readings.from_step + shift, to_step=readings.to_step + shift
        ),
    )


def omit_passes(
    drives: list[TrueDrive], scenario: Scenario, rng: np.random.Generator
) -> list[TrueDrive]:
    """Marks random passes, each with the turn that follows it, as missing from the log."""
    omitted = []
    for drive in drives:
        number = np.cumsum(np.diff(drive.in_pass.astype(int), prepend=0) == 1)
        count = min(math.ceil(number[-1] * scenario.unlogged_pct / 100), max(number[-1] - 1, 0))
        missing = rng.permutation(number[-1])[:count] + 1
        omitted.append(replace(drive, logged=~np.isin(number, missing)))
    return omitted
