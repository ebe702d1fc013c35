"""Join the drives that one machine drove, such as a file for each load or each day.

Drives are joined where one continues another, the closest first, unless something shows that
they are two machines. Joining matters most for small drives: each is too short to give its own
flow delay and gain. Two large drives without times are as likely a file for each combine, and lose
little by staying apart, so they need more evidence.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....stream.arrays import Floats, Indices
from ....stream.fields.lattice import Lattice, among
from ....stream.limits import SURELY_ROAD_M_S
from ..recordings import Readings
from .drives import TIME_BIN_S, Drive, is_dated

_NEAR_M = 100.0
"""A turn, or a drive to the trailer and back, takes a machine this far from where it stopped."""
_LOAD_SHARE = 0.22
"""Few fields see more than four machines, so a smaller share of a field is a load."""
_MIN_TRACK_M = 2_000.0
"""Less track says too little about a machine's header, logging rate and share of the ground."""
_CLOCK_SLIP_S = 900
"""Exports that count a load's times from its start let loads overlap by up to this."""
_CELLS = Lattice(40.0)
"""A cell is wide enough for a pass of each of three machines that take turns."""
_WAIT_M_S = 0.5
"""In ranking the joins, a pause counts as the distance that is covered in it at this speed."""
_SUCCESSORS = 4
"""How many drives are tried as the next of each. The bound keeps the joins few."""
_MIN_SERIES_FILES = 3
"""Fewer files whose names differ only in their digits may do so by chance."""


@dataclass
class _Machine:
    drives: list[int]
    name: str
    unnamed_files: set[str]
    """Its files without dates. Drives of one such file were split because they ran at once."""
    moments: set[int]
    cells: set[int]
    records: int
    track_m: float
    width_m: float
    interval_s: float

    def take(self, other: "_Machine") -> None:
        self.drives += other.drives
        self.name = self.name or other.name
        self.unnamed_files |= other.unnamed_files
        self.moments |= other.moments
        self.cells |= other.cells
        self.records += other.records
        self.track_m += other.track_m
        self.width_m = float(np.fmax(self.width_m, other.width_m))

    def differs_from(self, other: "_Machine", seamless: bool) -> bool:
        if self.name and other.name:
            return self.name != other.name
        shorter = min(len(self.moments), len(other.moments))
        # Where one drive ends and the next begins, they may share a bin.
        together = len(self.moments & other.moments) - 2
        if together > min(shorter / 3, _CLOCK_SLIP_S / TIME_BIN_S):
            return True
        if self.unnamed_files & other.unnamed_files:
            return True
        if seamless or min(self.track_m, other.track_m) < _MIN_TRACK_M:
            return False
        shared = np.array(sorted(self.cells & other.cells), np.int64)
        sides = _CELLS.neighbours(shared, 1)[:, 1::2]  # south, west, east and north
        inner = among(sides, shared).all(axis=1).sum()
        return (
            inner > 0.2 * min(len(self.cells), len(other.cells))  # they take turns, pass by pass
            or abs(np.log(self.width_m / other.width_m)) > 0.1  # another header
            or abs(np.log(self.interval_s / other.interval_s)) > 0.5  # another monitor
        )


class _Join(NamedTuple):
    cost_m: float
    before: int
    after: int
    seamless: bool
    """The second starts within a step or so of where the first ends."""
    likely: bool


def join_drives(
    drives: list[Drive],
    same: list[tuple[int, int]],
    readings: Readings,
    width_m: Floats,
    date: Indices,
) -> list[list[int]]:
    """Each machine's drives, in the order driven. `same` are pairs known to be of one machine."""
    machine = [_machine(n, drive, readings, width_m) for n, drive in enumerate(drives)]
    load_records = _LOAD_SHARE * sum(len(drive.rows) for drive in drives)
    dated = [bool(each.moments) for each in machine]
    successor: dict[int, int] = {}
    followers: set[int] = set()

    def merge(one: int, other: int) -> None:
        larger, smaller = sorted((machine[one], machine[other]), key=lambda each: -each.records)
        if larger is not smaller:
            larger.take(smaller)
            for number in smaller.drives:
                machine[number] = larger

    for join in sorted(_joins(drives, readings, dated, date, load_records)):
        first, second = machine[join.before], machine[join.after]
        ends_free = join.before not in successor and join.after not in followers
        seamless = join.seamless and ends_free
        if first is second or first.differs_from(second, seamless):
            continue
        small = min(first.records, second.records) < load_records / 2
        one_named = bool(first.name) != bool(second.name)
        if seamless or (not one_named and (join.likely or small)):
            merge(join.before, join.after)
            if ends_free:
                successor[join.before] = join.after
                followers.add(join.after)
    named: dict[str, int] = {}
    for number, drive in enumerate(drives):
        if drive.recording.machine:
            merge(named.setdefault(drive.recording.machine, number), number)
    for pair in same:
        merge(*pair)

    in_order = []
    for own in {id(each): sorted(each.drives) for each in machine}.values():
        if all(dated[number] for number in own):
            in_order.append(sorted(own, key=lambda n: readings.time_s[drives[n].rows[0]]))
        else:
            in_order.append(
                [n for head in own if head not in followers for n in _chain(head, successor)]
            )
    return in_order


def _chain(drive: int | None, successor: dict[int, int]) -> Iterator[int]:
    while drive is not None:
        yield drive
        drive = successor.get(drive)


def _machine(number: int, drive: Drive, readings: Readings, width_m: Floats) -> _Machine:
    rows, (file, name) = drive.rows, drive.recording
    time_s, widths_m = readings.time_s[rows], width_m[rows]
    dated, widths_m = is_dated(time_s), widths_m[widths_m > 0]
    # Stamps may be coarser than the logging, so the interval is taken over ten rows.
    intervals_s = np.diff(time_s[::10]) / 10
    intervals_s = intervals_s[intervals_s > 0]
    # A jump of the position, or a misplaced row, claims no ground.
    steps_m = readings.steps_m(rows)
    driven = rows[1:-1][np.maximum(steps_m[1:], steps_m[:-1]) < _CELLS.size_m]
    return _Machine(
        drives=[number],
        name=name,
        unnamed_files=set() if dated or name else {file},
        moments=set(np.unique(time_s // TIME_BIN_S).tolist()) if dated else set(),
        cells=set(readings.cells(_CELLS, driven).tolist()),
        records=len(rows),
        track_m=float(steps_m.clip(max=_CELLS.size_m).sum()),
        width_m=float(np.quantile(widths_m, 0.9)) if len(widths_m) else np.nan,
        interval_s=float(np.median(intervals_s)) if len(intervals_s) else np.nan,
    )


def _joins(
    drives: list[Drive], readings: Readings, dated: list[bool], date: Indices, load_records: float
) -> Iterator[_Join]:
    """For each drive, the few that could best continue it."""
    firsts = np.array([drive.rows[0] for drive in drives])
    start_s = np.where(dated, readings.time_s[firsts], np.nan)
    is_load = np.array([len(drive.rows) < load_records for drive in drives])
    series = _series([drive.recording.file for drive in drives])
    for before, (_, rows) in enumerate(drives):
        apart_m = readings.apart_m(firsts, rows[-1:])
        pause_s = np.abs(start_s - (readings.time_s[rows[-1]] if dated[before] else np.nan))
        impossible = (start_s < start_s[before]) | (
            apart_m > SURELY_ROAD_M_S * pause_s + _NEAR_M / 2
        )
        impossible[before] = True
        # A step, with room for the receiver's noise, is less than the width of a header.
        steps_m = readings.steps_m(rows[-6:])
        step_m = min(float(np.quantile(steps_m, 0.75)), _CELLS.size_m) if len(steps_m) else 0.0
        seamless = apart_m < 1.5 * step_m + 3
        # A machine that stood still to unload goes on from the very spot, however late.
        wait_m = np.where(seamless, 0.01, 1) * _WAIT_M_S * np.nan_to_num(pause_s)
        cost_m = np.where(impossible, np.inf, apart_m + wait_m)
        # Combines that share a field work at the same time, so timed drives need only not overlap.
        timed = ~np.isnan(pause_s)
        in_series = (series >= 0) & (series[before] >= 0)
        same_series = in_series & (series == series[before])
        other_series = in_series & ~same_series
        goes_on = (apart_m < _NEAR_M) & (same_series | (date[firsts] != date[rows[-1]]))
        # A new load is often begun on moving to another part of the field.
        likely = timed | goes_on | ((is_load | is_load[before]) & ~other_series)
        cost_m[other_series & ~likely & ~seamless] = np.inf
        best = np.argsort(cost_m, kind="stable")[:_SUCCESSORS]
        for after in best[np.isfinite(cost_m[best])].tolist():
            cost = float(cost_m[after])
            yield _Join(cost, before, after, bool(seamless[after]), bool(likely[after]))


def _series(files: list[str]) -> Indices:
    """Number the files by their series, such as `red 1.csv`, `red 2.csv`... -1 for none."""
    stems = [re.sub(r"\d+", "", file).casefold() for file in files]
    _, series, sizes = np.unique(stems, return_inverse=True, return_counts=True)
    return np.where(sizes[series] >= _MIN_SERIES_FILES, series, -1)
