"""A spatial index for the points near many line segments at once, in numpy alone."""

from typing import Any

import numpy as np

from ...arrays import Floats, Indices, Planar, ranges
from ...threads import in_threads

_BAND_M, _CELL_M = 8.0, 1.0
"""The size of the index's cells. Narrower bands need more look-ups, and wider ones return more
unwanted points."""
_MAX_CELLS, _CELLS_PER_POINT = 2_000_000, 16
"""The most cells in one table. Larger or sparser ground gets longer cells."""
_MAX_IN_BAND = 400
"""The most points taken from one band, which bounds the work where a machine shunted."""


class LineIndex:
    """Finds the points near line segments. Points are complex numbers, east + i north.

    There are two tables, one in bands of northing and one in bands of easting. A segment uses the
    one whose bands it crosses more squarely, and takes a run of cells from each band.
    """

    def __init__(self, points: Planar, chosen: Indices) -> None:
        self._origin = complex(points.real.min(), points.imag.min())
        east_m, north_m = (points[chosen] - self._origin).real, (points[chosen] - self._origin).imag
        self._size_m = np.array([np.ptp(points.real), np.ptp(points.imag)]) + _BAND_M
        cells = min(_CELLS_PER_POINT * len(points), _MAX_CELLS)
        self._cell_m = max(_CELL_M, self._size_m.prod() / _BAND_M / cells)
        self._cells = (self._size_m / self._cell_m).astype(np.intp) + 1
        self._bands = (self._size_m[::-1] / _BAND_M).astype(np.intp) + 1
        self._start = np.array([0, self._cells[0] * self._bands[0]])

        def sort(table: int) -> tuple[Indices, Indices]:
            """One table's points in the order of their cells, and the count in each cell."""
            along_m, across_m = (north_m, east_m) if table else (east_m, north_m)
            cell = (across_m / _BAND_M).astype(np.intp) * self._cells[table]
            cell += (along_m / self._cell_m).astype(np.intp)
            count = np.bincount(cell, minlength=self._cells[table] * self._bands[table])
            return chosen[np.argsort(cell, kind="stable")], count

        ordered, counts = zip(*in_threads(sort, [0, 1]), strict=True)
        self._points = np.concatenate(ordered)
        self._first: Any = np.cumsum(np.concatenate([[0], *counts]), dtype=np.int32)

    def near_lines(
        self, centre: Planar, ahead: Planar, reach_m: Floats, depth_m: Floats
    ) -> tuple[Indices, Indices]:
        """Pair each line with the points near it, and maybe some more.

        A line passes through `centre`, at right angles to `ahead`. A point is near within `reach_m`
        along the line, and within `depth_m` ahead of it or behind.
        """
        table = (np.abs(ahead.imag) > np.abs(ahead.real)).astype(np.intp)
        place = centre - self._origin
        along_m, across_m = np.where(table, (place.imag, place.real), (place.real, place.imag))
        along, across = np.where(table, (ahead.imag, ahead.real), (ahead.real, ahead.imag))
        extent_m = reach_m * np.abs(along) + depth_m * np.abs(across)
        low = ((across_m - extent_m) / _BAND_M).clip(0).astype(np.intp)
        high = np.minimum((across_m + extent_m) / _BAND_M + 1, self._bands[table]).astype(np.intp)
        line, band = ranges(low, (high - low).clip(0))

        slope, table = -across / along, table[line]
        middle_m = (along_m - slope * across_m)[line] + slope[line] * (band + 0.5) * _BAND_M
        half_m = (np.abs(slope) * _BAND_M / 2 + depth_m / np.abs(along))[line]
        cells = self._cells[table]
        row = self._start[table] + band * cells
        first, end = (
            self._first.take(row + np.minimum(edge_m.clip(0) / self._cell_m, cells).astype(np.intp))
            for edge_m in (middle_m - half_m, middle_m + half_m + self._cell_m)
        )
        run, at = ranges(first, np.minimum(end - first, _MAX_IN_BAND))
        return line.take(run), self._points.take(at)
