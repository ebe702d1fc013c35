"""The order in which one machine drove its records."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product

import numpy as np

from ...arrays import Floats, Indices
from ..log import Log
from ..windows import median_of, near, slice_medians

_LEAP_M = 25.0
"""A step longer than this is a leap: no harvester cuts so far between two records."""
_LENGTH_MARGIN = 0.02
"""Two orders whose tracks differ in length by less than this share are as good as each other."""
_MIN_MISPLACED = 10
"""The fewest rows off the track that count as misplaced. Fewer are jumps of the position."""
_MOST_LEAPS = 0.3
"""With a larger share of leaps, the rows are shuffled and there is no track to restore."""
_MEDIAN_ROWS = 15
"""A running median this wide follows the track where up to half of the rows are off it."""


def with_track_restored(log: Log, records: Indices) -> tuple[Log, Indices]:
    """The log with the true times of any misplaced rows, and one machine's records as driven.

    A column `driven`, which sorting into fields adds, has the last word.
    """
    if "driven" in log.columns:
        return log, records[np.argsort(log["driven"][records], kind="stable")]
    logged = shortest_order(log.x_m, log.y_m, (log["time_s"], log["sequence"]), records)
    order = restore_misplaced(log.x_m, log.y_m, logged)
    if order is logged:
        return log, order
    time_s = log["time_s"].copy()
    time_s[order] = time_s[logged]
    return replace(log, columns={**log.columns, "time_s": time_s}), order


def shortest_order(x_m: Floats, y_m: Floats, keys: Iterable[Floats], rows: Indices) -> Indices:
    """The rows as they are, or sorted by one of the keys where that makes the track shorter.

    Clocks step back and row counters start again, so neither is believed by itself.
    """

    def length_m(order: Indices) -> float:
        steps_m = np.hypot(np.diff(x_m[order]), np.diff(y_m[order]))
        return float(np.minimum(steps_m, 2 * _LEAP_M).sum())

    for column in keys:
        key = column[rows]
        steps = np.diff(key)
        if np.isfinite(key).all() and (steps < 0).any():
            by_key = rows[np.argsort(key, kind="stable")]
            # Rows that are shuffled or newest first are sorted even where that is no shorter.
            margin = (
                _LENGTH_MARGIN if (steps < 0).sum() > (steps > 0).sum() / 2 else -_LENGTH_MARGIN
            )
            if length_m(by_key) < length_m(rows) * (1 + margin):
                rows = by_key
    return rows


def restore_misplaced(x_m: Floats, y_m: Floats, rows: Indices) -> Indices:
    """Move each row that lies off the track into a hole in the track that it fits.

    A faulty table join gives some records the time, and so the place in the file, of others.
    Each such record leaves a hole where it belongs. A true jump of the position fits no hole.
    Where nothing is moved, `rows` itself is returned.
    """
    steps_m = np.hypot(np.diff(x_m[rows]), np.diff(y_m[rows]))
    leaps = steps_m > _LEAP_M
    if (leaps[1:] & leaps[:-1]).sum() < _MIN_MISPLACED or leaps.mean() > _MOST_LEAPS:
        return rows
    step_m, place_m = median_of(steps_m), x_m[rows] + 1j * y_m[rows]
    # A row can be far from the median of those around only if a step among them is long.
    is_off = near(np.arange(float(len(rows))), np.append(steps_m > 2 * step_m, False), _MEDIAN_ROWS)
    east_m, north_m = (
        _running_median(each, np.flatnonzero(is_off)) for each in (place_m.real, place_m.imag)
    )
    is_off[is_off] = np.abs(place_m[is_off] - east_m - 1j * north_m) > _MEDIAN_ROWS / 2 * step_m
    off, on = np.flatnonzero(is_off), np.flatnonzero(~is_off)
    if not (step_m and len(off) and len(on)):
        return rows
    holes, moved = _pairs_within(np.interp(off, on, place_m[on]), place_m[off], step_m / 2)
    # A row that fits a hole right beside it is of a second machine, whose rows alternate with ours.
    far = np.abs(off[holes] - off[moved]) > _MEDIAN_ROWS
    holes, moved = holes[far], moved[far]
    if len(moved) < max(_MIN_MISPLACED, len(off) / 4):
        return rows
    restored = rows.copy()
    restored[off[holes]] = rows[off[moved]]
    restored[np.delete(off, holes)] = rows[np.delete(off, moved)]
    return restored


def _running_median(values: Floats, rows: Indices) -> Floats:
    padded = np.pad(values, _MEDIAN_ROWS // 2, "reflect")
    return slice_medians(padded, rows, rows + _MEDIAN_ROWS)


def _pairs_within(
    these_m: np.ndarray, those_m: np.ndarray, reach_m: float
) -> tuple[Indices, Indices]:
    """Pair positions (east + i north) one to one. Any two within reach share a cell of one of four
    staggered grids."""
    partner = np.full(len(these_m), -1)
    for east, north in product((0, 0.5), repeat=2):
        these = np.flatnonzero(partner < 0)
        those = np.setdiff1d(np.arange(len(those_m)), partner)
        scaled = these_m[these] / (2 * reach_m), those_m[those] / (2 * reach_m)
        cells = [np.floor(each.real + east) + 1j * np.floor(each.imag + north) for each in scaled]
        _, own, other = np.intersect1d(cells[0], cells[1], return_indices=True)
        near = np.abs(these_m[these[own]] - those_m[those[other]]) < reach_m
        partner[these[own[near]]] = those[other[near]]
    return np.flatnonzero(partner >= 0), partner[partner >= 0]
