"""The rolling buffer: the ground cut recently, in square cells, and a window that moves over it.

A cell keeps its records. A machine's window is one sketch, which takes in the yields of the cells
that enter its disc, and gives up those of the cells that leave.
"""

import math
from array import array
from collections import OrderedDict
from collections.abc import Callable, Iterator
from functools import lru_cache
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from ..limits import USUAL_WIDTH_M, is_plausible_width
from .discs import QUARTILES
from .sketch import Sketch, bucket_of

MAX_RECORDS = 120_000
MAX_CELLS = 12_000
MAX_CELL_RECORDS = 1024
"""Only a machine that stands still with grain flowing fills a cell."""
_MAX_WINDOWS = 8
_CELLS_PER_RADIUS = 3
_KEY_STRIDE = 1 << 32
_NOWHERE = -(_KEY_STRIDE**3)
_MAX_STEP_M = 20.0
"""A longer step is a jump or a gap in the log, and cuts no more ground than this."""
_FILLED_SHARE = 0.97
"""A disc is filled when this share of its area is cut. The rest allows for error in the steps."""
_AWAY_M = 2000.0
"""How far the machines drive, without coming near a cell, before it may count as finished."""
_CUT_M2 = attrgetter("cut_m2")

Readings = NDArray[np.float64]
"""Each row is a record: east, north, yield, number."""


class Cell:
    __slots__ = ("buckets", "cut_m2", "key", "rows", "settled")

    def __init__(self, key: int) -> None:
        self.key = key
        self.rows = array("d")
        self.buckets: list[int] = []
        """Each yield's bucket in a sketch. A short list takes a third of a sketch's memory."""
        self.cut_m2 = 0.0
        self.settled = 0
        """How many of its records, from the first, have had their last verdict."""

    @property
    def is_settled(self) -> bool:
        return self.settled == len(self.buckets)


class Window:
    """The cells whose middles lie within the radius of the middle of a machine's cell."""

    def __init__(self) -> None:
        self.centre = _NOWHERE
        self.sketch = Sketch()
        self.position_m = (math.inf, math.inf)
        self._spread = 0.0, 0.0
        self._read_at = (self.centre, 0)

    def median_and_iqr(self) -> tuple[float, float]:
        """Reads the sketch again only if the window has moved, or changed by over a fiftieth."""
        centre, count = self._read_at
        if centre != self.centre or abs(self.sketch.count - count) * 50 > count:
            lower, median, upper = self.sketch.quantiles(*QUARTILES) or (0.0, 0.0, 0.0)
            self._spread, self._read_at = (median, upper - lower), (self.centre, self.sketch.count)
        return self._spread


class RollingBuffer:
    """Memory is capped by the limits above, whatever the length, rate or route of the stream."""

    def __init__(self, radius_m: float, keeps_rows: bool) -> None:
        """`keeps_rows` stores the records themselves, which are needed only to settle them."""
        self._keeps_rows = keeps_rows
        self._cell_m = radius_m / _CELLS_PER_RADIUS
        # Every cell that has a point within the radius of some point of the middle one.
        self._reach = _offsets(
            lambda east, north: (
                math.hypot(max(abs(east) - 1, 0), max(abs(north) - 1, 0)) < _CELLS_PER_RADIUS
            )
        )
        self._cells: OrderedDict[int, Cell] = OrderedDict()  # least recently near a machine first
        self._left_at_m: OrderedDict[int, float] = OrderedDict()  # of cells yet to be checked
        self._finished: OrderedDict[int, None] = OrderedDict()
        self._windows: dict[str | None, Window] = {}
        self._records = 0
        self._driven_m = 0.0
        self._width_m = USUAL_WIDTH_M
        self._latest = Cell(0)
        self._check_at_m = _AWAY_M
        self.has_work = False
        """Whether `cells_to_settle` has anything to look at after the last `add`."""

    def add(
        self,
        layer: int,
        row: tuple[float, float, float, float],
        machine: str | None,
        width_m: float | None,
    ) -> Window:
        """Takes a record, and returns the window around it. Layers never see each other."""
        east_m, north_m, yield_kg_ha, _ = row
        column, line = int(east_m // self._cell_m), int(north_m // self._cell_m)
        key = (layer * _KEY_STRIDE + column) * _KEY_STRIDE + line
        window = self._windows.get(machine) or self._new_window(machine)
        if key != window.centre:
            self._move(window, key)
        cell = self._cells.get(key)
        if cell is None:
            cell = self._cells[key] = Cell(key)
        position_m = east_m, north_m
        step_m = math.dist(window.position_m, position_m)
        step_m, window.position_m = step_m if step_m < _MAX_STEP_M else _MAX_STEP_M, position_m
        self._driven_m += step_m
        self._records += 1
        self._latest = cell
        if self._keeps_rows:
            cell.rows.extend(row)
        if width_m and width_m != self._width_m and is_plausible_width(width_m):
            self._width_m = width_m
        cell.cut_m2 += step_m * self._width_m
        cell.buckets.append(bucket := bucket_of(yield_kg_ha))
        for other in self._windows.values():
            if other is window or key - other.centre in _DISC:
                other.sketch.add_to_bucket(bucket)
        self.has_work = (
            (self._keeps_rows and self._driven_m >= self._check_at_m)
            or len(cell.buckets) >= MAX_CELL_RECORDS
            or self._is_full()
        )
        return window

    def cells_to_settle(self) -> Iterator[Cell]:
        """Yields the cells whose discs are filled, or about to lose a cell. Call it after `add`."""
        while self._left_at_m and (self._keeps_rows or self._lacks_finished_cells()):
            key = next(iter(self._left_at_m))
            if self._driven_m - self._left_at_m[key] < _AWAY_M:
                self._check_at_m = self._left_at_m[key] + _AWAY_M
                break
            del self._left_at_m[key]
            if self._is_filled(key):
                self._finished[key] = None
                yield self._cells[key]
                if self._keeps_rows:
                    break  # one a record, so that no live verdict waits long
        if len(self._latest.buckets) >= MAX_CELL_RECORDS:
            yield self._latest
            self._evict(self._latest.key)
        while self._is_full():
            key = self._least_needed()
            yield from self._around(key)
            self._evict(key)

    def all_cells(self) -> list[Cell]:
        return list(self._cells.values())

    def rows_around(self, cell: Cell) -> Readings:
        """Returns the records of the cells around one, which include all its neighbours."""
        joined = b"".join([near.rows for near in self._around(cell.key)])
        return np.frombuffer(joined).reshape(-1, 4)

    def _is_full(self) -> bool:
        return self._records > MAX_RECORDS or len(self._cells) > MAX_CELLS

    def _lacks_finished_cells(self) -> bool:
        """With no records to settle, finished cells serve only to choose what to evict. Looking
        for them that late checks each cell once, and not after every pass."""
        return self._is_full() and len(self._finished) <= len(self._cells) // 3

    def _around(self, key: int) -> list[Cell]:
        return list(filter(None, map(self._cells.get, map(key.__add__, self._reach))))

    def _is_filled(self, key: int) -> bool:
        """Whether all the ground within reach of a cell is cut. A pass counts only in the cells
        under its centre line, so the area expected is that of the whole passes that fit."""
        side_m = math.sqrt(len(self._reach)) * self._cell_m
        across_m = side_m // self._width_m * self._width_m
        return sum(map(_CUT_M2, self._around(key))) >= _FILLED_SHARE * across_m * side_m

    def _new_window(self, machine: str | None) -> Window:
        if len(self._windows) == _MAX_WINDOWS:
            del self._windows[next(iter(self._windows))]
        return self._windows.setdefault(machine, Window())

    def _move(self, window: Window, centre: int) -> None:
        cells, left_at_m = self._cells, self._left_at_m
        for offset, enters in _disc_changes(centre - window.centre):
            if (cell := cells.get(key := centre + offset)) is None:
                continue
            cells.move_to_end(key)
            left_at_m.pop(key, None)
            if enters:
                window.sketch.add_buckets(cell.buckets)
            else:
                window.sketch.remove_buckets(cell.buckets)
                left_at_m[key] = self._driven_m
        window.centre = centre

    def _least_needed(self) -> int:
        """The finished middle of a field goes before its headland, which is cut first but gets
        its last neighbours late."""
        while len(self._finished) > len(self._cells) // 4:
            key, _ = self._finished.popitem(last=False)
            if all(cell.is_settled for cell in self._around(key)):
                return key
        return next(iter(self._cells))

    def _evict(self, key: int) -> None:
        cell = self._cells.pop(key)
        self._records -= len(cell.buckets)
        self._left_at_m.pop(key, None)
        self._finished.pop(key, None)
        for window in self._windows.values():
            if key - window.centre in _DISC:
                window.sketch.remove_buckets(cell.buckets)


def _offsets(wanted: Callable[[int, int], bool]) -> list[int]:
    span = range(-_CELLS_PER_RADIUS - 1, _CELLS_PER_RADIUS + 2)
    return [east * _KEY_STRIDE + north for east in span for north in span if wanted(east, north)]


_DISC = frozenset(_offsets(lambda east, north: math.hypot(east, north) <= _CELLS_PER_RADIUS))


@lru_cache(maxsize=64)
def _disc_changes(step: int) -> list[tuple[int, bool]]:
    """Lists the cells that enter (True) or leave a moved disc, as offsets from its middle."""
    changed = _DISC ^ {offset - step for offset in _DISC}
    return [(offset, offset in _DISC) for offset in sorted(changed)]
