"""Cut recordings into drives: runs of records that are each of one machine."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ....stream.arrays import Floats, Indices
from ....stream.fields.groups import numbered, rows_by
from ....stream.fields.survey import LONGEST_STEP_M
from ....stream.limits import EARLIEST_S, LATEST_S
from ..recordings import Readings, Recording

TIME_BIN_S = 10
"""Time is counted in bins longer than any logging interval, so work leaves no bin empty."""
_MIN_RETURNS = 100
"""So many leaps back to the track show several machines. Position jumps give a few an hour."""
_LONG_STEP_M = 4.0
"""A longer step may be to another combine. It is about two seconds of cutting."""
_ROWS_BACK = 8
"""How far back a machine's previous row is sought, among those of the others."""
_JUDGED_ROWS = 50_000
"""So many rows to each side of a cut are looked at, which keeps the work linear in the files."""
_CLOCK_STEP_S = 60
"""A smaller step back is a rounded or corrected clock."""
_MIN_CONCURRENT_SHARE = 0.4
"""Some exports let one machine's loads overlap in time: up to 0.15 of the rows in real logs."""


class Drive(NamedTuple):
    recording: Recording
    rows: Indices
    """Its rows, in the order driven."""


def is_dated(time_s: Floats) -> bool:
    """Whether a clock knows the date. Only then can it be compared with another machine's."""
    return bool(((time_s >= EARLIEST_S) & (time_s < LATEST_S)).all())


def rejoined(recordings: list[Drive], readings: Readings) -> list[Drive]:
    """Put a log that names no machine together again, where it was cut into files.

    Its machines are then told apart as if it had come whole. The result has its first file's name.
    """
    unnamed = [each for each in recordings if not each.recording.machine]
    if len(unnamed) < 2:
        return recordings
    time_s = readings.time_s
    unnamed.sort(key=lambda each: _natural_order(each.recording.file))
    dated = [each for each in unnamed if is_dated(time_s[each.rows])]
    undated = [each for each in unnamed if not is_dated(time_s[each.rows])]

    def is_later_and_mixed(before: Indices, after: Indices) -> bool:
        is_later = bool(time_s[after[0]] >= time_s[before[-1]])
        return is_later and (_alternate(readings, after) or _alternate(readings, before))

    def is_next_and_mixed(before: Indices, after: Indices) -> bool:
        if _adjoin(readings, before, after):
            return _alternate(readings, np.append(before, after))
        return _alternate(readings, after) and _alternate(readings, before)

    dated = _chained(_unbroken(dated, readings), is_later_and_mixed)
    named = [each for each in recordings if each.recording.machine]
    return named + dated + _chained(undated, is_next_and_mixed)


def _unbroken(dated: list[Drive], readings: Readings) -> list[Drive]:
    """Join the files where both clock and track go on. The logs come in the order begun."""
    dated = sorted(dated, key=lambda each: readings.time_s[each.rows[0]])
    start_s, end_s = (readings.time_s[[each.rows[at] for each in dated]] for at in (0, -1))
    logs = [[each] for each in dated]
    log_of = list(range(len(dated)))
    for before, end in enumerate(end_s):
        for after in np.flatnonzero((start_s >= end) & (start_s <= end + TIME_BIN_S)).tolist():
            is_free = log_of[after] == after != log_of[before]
            if is_free and _adjoin(readings, dated[before].rows, dated[after].rows):
                logs[log_of[before]] += logs[after]
                log_of = [log_of[before] if each == after else each for each in log_of]
                break
    return [
        Drive(logs[head][0].recording, np.concatenate([each.rows for each in logs[head]]))
        for head in sorted(set(log_of))
    ]


def _adjoin(readings: Readings, before: Indices, after: Indices) -> bool:
    """Whether the track of any machine goes on from the end of `before` into `after`."""
    last, first = before[-_ROWS_BACK:], after[:_ROWS_BACK]
    return bool(readings.apart_m(last[:, None], first).min() <= LONGEST_STEP_M)


def _chained(drives: list[Drive], continues: Callable[[Indices, Indices], bool]) -> list[Drive]:
    """Append each drive to the one before it, if it `continues` that."""
    logs = drives[:1]
    for drive in drives[1:]:
        if continues(logs[-1].rows[-_JUDGED_ROWS:], drive.rows[:_JUDGED_ROWS]):
            logs[-1] = Drive(logs[-1].recording, np.append(logs[-1].rows, drive.rows))
        else:
            logs.append(drive)
    return logs


def _natural_order(file: str) -> str:
    """A key that sorts `day 2` before `day 10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), file)


def split_by_machine(readings: Readings, rows: Indices) -> list[Indices]:
    """Split the rows of a recording that names no machine. Nearly always, they are all of one."""
    if _alternate(readings, rows):
        # Only such a file pays for importing scipy and the compiler.
        from .interleaved import follow_machines

        machine = follow_machines(readings.x_m[rows], readings.y_m[rows], readings.time_s[rows])
        if machine.any():
            return [rows[own] for own in rows_by(machine)]
    return _concurrent_blocks(readings, rows)


def _alternate(readings: Readings, rows: Indices) -> bool:
    """Whether many rows leap back to where the track was a few rows before."""
    steps_m = readings.steps_m(rows)
    leap = np.flatnonzero(steps_m[_ROWS_BACK:] > _LONG_STEP_M) + _ROWS_BACK
    returns = np.zeros(len(leap), bool)
    for back in range(1, _ROWS_BACK):
        returns |= readings.apart_m(rows[leap + 1], rows[leap - back]) < steps_m[leap] / 2
    if returns.sum() < _MIN_RETURNS:
        return False
    # So do the passes in a file sorted by position, but there one axis never goes back.
    moves_m = (np.diff(axis[rows]) for axis in (readings.x_m, readings.y_m))
    return all(min((each > 1).mean(), (each < -1).mean()) > 0.001 for each in moves_m)


def _concurrent_blocks(readings: Readings, rows: Indices) -> list[Indices]:
    """One machine's log after another's, for the same hours, shows as a clock that steps back.

    Where the track goes on unbroken, the clock was only set.
    """
    time_s = readings.time_s[rows]
    starts = np.flatnonzero(np.diff(time_s) < -_CLOCK_STEP_S) + 1
    if len(starts):
        steps_m = readings.steps_m(rows)
        starts = starts[steps_m[starts - 1] > min(2 * np.median(steps_m), LONGEST_STEP_M)]
    if not 0 < len(starts) < len(rows) / _MIN_RETURNS or not is_dated(time_s):
        return [rows]
    block = np.searchsorted(starts, np.arange(len(rows)), side="right")
    moment = numbered(time_s // TIME_BIN_S)
    blocks_at = np.bincount(np.unique(moment * len(rows) + block) // len(rows))
    concurrent = (blocks_at[moment] > 1).mean() > _MIN_CONCURRENT_SHARE
    return np.split(rows, starts) if concurrent else [rows]
