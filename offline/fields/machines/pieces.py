"""Cut a recording into pieces, each driven by one machine."""

import numpy as np

from ....stream.arrays import Floats, Indices
from ....stream.fields.groups import numbered, rows_by
from ....stream.fields.survey import LONGEST_STEP_M
from ....stream.limits import EARLIEST_S, LATEST_S
from ..recordings import Readings

TIME_BIN_S = 10
"""Longer than any logging interval, so that a working machine leaves no bin empty."""
_MIN_RETURNS = 100
"""Jumps of the position give a few returns an hour. Two machines give one with every row."""
_LONG_STEP_M = 4.0
"""About two seconds of cutting, and no more than the distance between two combines."""
_ROWS_BACK = 8
"""How far back a machine's previous row is sought, among those of the others."""
_CLOCK_STEP_S = 60
"""A smaller step back is a rounded or corrected clock."""
_MIN_CONCURRENT_SHARE = 0.4
"""Some exports let one machine's loads overlap in time: up to 0.15 of the rows in real logs."""


def is_dated(time_s: Floats) -> bool:
    """Only clocks that know the date can be compared between machines."""
    return bool(((time_s >= EARLIEST_S) & (time_s < LATEST_S)).all())


def split_by_machine(readings: Readings, rows: Indices) -> list[Indices]:
    """The rows of a recording that names no machine. Nearly always, they are one piece."""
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
    starts = starts[readings.apart_m(rows[starts], rows[starts - 1]) > LONGEST_STEP_M]
    if not 0 < len(starts) < len(rows) / _MIN_RETURNS or not is_dated(time_s):
        return [rows]
    block = np.searchsorted(starts, np.arange(len(rows)), side="right")
    moment = numbered(time_s // TIME_BIN_S)
    blocks_at = np.bincount(np.unique(moment * len(rows) + block) // len(rows))
    concurrent = (blocks_at[moment] > 1).mean() > _MIN_CONCURRENT_SHARE
    return np.split(rows, starts) if concurrent else [rows]
