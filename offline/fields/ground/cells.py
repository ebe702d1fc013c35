"""Square cells that cover the whole Earth, so that a season needs no map projection.

Rows are bands of latitude, each cut into as many cells as fit. A cell's key is one integer:
column, row and, in the high bits, a group. Cells of different groups are never neighbours.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ....stream.arrays import Floats, Indices
from ....stream.geo import METRES_PER_DEGREE
from ..groups import connected

Keys = NDArray[np.int64]

_ROW_SHIFT, _GROUP_SHIFT = 21, 41
_COLUMN_MASK, _ROW_MASK = (1 << _ROW_SHIFT) - 1, (1 << _GROUP_SHIFT - _ROW_SHIFT) - 1


@dataclass(frozen=True)
class WorldGrid:
    size_m: float

    def keys(self, lon: Floats, lat: Floats, group: Indices | int = 0) -> Keys:
        row = ((lat + 90) * (METRES_PER_DEGREE / self.size_m)).astype(np.int64)
        columns = self._columns(row)
        column = ((lon + 180) / 360 * columns).astype(np.int64) % columns
        return np.int64(group) << _GROUP_SHIFT | row << _ROW_SHIFT | column

    def around(self, keys: Keys, cells: Keys, reach: int) -> Iterator[Indices]:
        """For each step of up to `reach` cells, shortest first, where it takes each of `keys`.

        That is a place in the sorted `cells`, or -1.
        """
        row, group = keys >> _ROW_SHIFT & _ROW_MASK, keys >> _GROUP_SHIFT << _GROUP_SHIFT
        turn = ((keys & _COLUMN_MASK) + 0.5) / self._columns(row)
        span = range(-reach, reach + 1)
        rows = {north: (row + north).clip(0) for north in span}
        columns = {north: self._columns(rows[north]) for north in span}
        ends = np.append(cells, -1)
        for _, east, north in sorted((e * e + n * n, e, n) for e in span for n in span):
            column = ((turn * columns[north]).astype(np.int64) + east) % columns[north]
            reached = group | rows[north] << _ROW_SHIFT | column
            place = np.searchsorted(cells, reached)
            yield np.where(ends[place] == reached, place, -1)

    def nearest(self, keys: Keys, targets: Keys, reach: int) -> Indices:
        """For each key, the place of the nearest target within `reach` cells, or -1."""
        cells, first = np.unique(targets, return_index=True)
        found = next(self.around(keys, cells, 0))
        rest = np.flatnonzero(found < 0)
        for place in self.around(keys[rest], cells, reach):
            found[rest] = np.where(found[rest] < 0, place, found[rest])
        return np.append(first, -1)[found]

    def pieces(self, keys: Keys, reach: int) -> Indices:
        """Number the keys, from 0, by the piece that steps of up to `reach` cells connect."""
        cells, first, cell = np.unique(keys, return_index=True, return_inverse=True)
        # One field's track never leaves the cells that came before it. That spares scipy's import.
        follows = first == 0
        for place in self.around(cells, cells, reach):
            follows |= (place >= 0) & (first[place] < first)
            if follows.all():
                return np.zeros_like(cell)
        piece = np.arange(len(cells))
        # The nearest steps join nearly all, which leaves few links for the longer ones to hold.
        for steps in sorted({1, reach}):
            links = [np.zeros((2, 0), np.intp)]
            for place in self.around(cells, cells, steps):
                apart = (place >= 0) & (piece[place] < piece)
                links.append(np.stack([piece[apart], piece[place[apart]]]))
            piece = connected(piece.max() + 1, *np.hstack(links))[piece]
        return piece[cell]

    def _columns(self, row: Keys) -> Keys:
        lat = np.radians((row + 0.5) * (self.size_m / METRES_PER_DEGREE) - 90)
        return (np.cos(lat) * (360 * METRES_PER_DEGREE / self.size_m)).astype(np.int64).clip(1)


FINE = WorldGrid(20.0)
"""Wider than any header, so that a harvested field leaves no cell empty."""
COARSE = WorldGrid(100.0)
"""Neighbouring cells of this size bridge a lane, a stream or a gap in a track."""


def fill_from_nearest(
    values: Indices, lon: Floats, lat: Floats, group: Indices | int = 0
) -> Indices:
    """Each -1 replaced by the nearest other value of its group, at any distance."""
    missing = values < 0
    if not missing.any() or missing.all():
        return values
    if np.ptp(values[~missing]) == 0 and np.ptp(group) == 0:
        return np.full_like(values, values.max())
    from scipy.spatial import KDTree

    east, north = np.radians(lon), np.radians(lat)
    on_globe = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
    # A fourth axis keeps the groups further apart than the unit globe is wide.
    points = np.column_stack([*on_globe, np.broadcast_to(group, len(values)) * 4.0])
    place = KDTree(points[~missing]).query(points[missing], distance_upper_bound=3)[1]
    result = values.copy()
    result[missing] = np.append(values[~missing], -1)[place]
    return result
