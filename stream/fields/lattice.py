"""Square cells that cover the whole Earth, so that sorting records needs no map projection.

Rows are bands of latitude, each cut into as many cells as fit. A cell's key is one integer:
column, row and, in the high bits, a group. Cells of different groups are never neighbours.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ..arrays import Flags, Floats, Indices
from ..geo import METRES_PER_DEGREE
from .groups import connected, first_rows, numbered

Keys = NDArray[np.int64]
_EQUATOR_M = 360 * METRES_PER_DEGREE


class Lattice:
    def __init__(self, size_m: float) -> None:
        self.size_m = size_m
        self._row_shift = int(_EQUATOR_M / size_m).bit_length()
        self._group_shift = 2 * self._row_shift - 1

    def keys(self, lon: Floats, lat: Floats, group: Indices | int = 0) -> Keys:
        """The cell of each position, which must be a number."""
        row, column = self._rows_and_columns(lon, lat, 0)
        return self.grouped(row << self._row_shift | column, group)

    def keys_and_spots(self, lon: Floats, lat: Floats) -> tuple[Keys, Indices]:
        """The cell of each position, and which of its 8 by 8 spots the position is in."""
        row, column = self._rows_and_columns(lon, lat, 3)
        return row >> 3 << self._row_shift | column >> 3, (row & 7) << 3 | column & 7

    def grouped(self, keys: Keys, group: Indices | int) -> Keys:
        """The keys of no group, moved into these groups."""
        return np.int64(group) << self._group_shift | keys

    def middles(self, keys: Keys) -> tuple[Floats, Floats]:
        """The longitude and latitude of each cell's middle."""
        row, turn = self._places(keys)
        return turn * 360 - 180, (row.astype(float) + 0.5) * (self.size_m / METRES_PER_DEGREE) - 90

    def neighbours(self, keys: Keys, reach: int) -> Keys:
        """For each key, a row with the cells up to `reach` steps away, its own among them."""
        east = np.arange(-reach, reach + 1)
        return np.hstack(
            [
                start[:, None] | (column[:, None] + east) % columns[:, None]
                for _, start, column, columns in self._rows_around(keys, reach)
            ]
        )

    def around(self, keys: Keys, cells: Keys, reach: int) -> Iterator[tuple[int, Indices]]:
        """For each step of up to `reach` cells: its squared length, and where it takes each key.

        That is a place in the sorted, distinct `cells`, or -1.
        """
        ends = np.append(cells, -1)
        for north, start, column, columns in self._rows_around(keys, reach):
            wraps = np.flatnonzero((column < reach) | (column + reach >= columns))
            reached = start + column - reach
            place = np.searchsorted(cells, reached)
            for east in range(-reach, reach + 1):
                if len(wraps):
                    reached[wraps] = start[wraps] | (column[wraps] + east) % columns[wraps]
                    place[wraps] = np.searchsorted(cells, reached[wraps])
                found = ends[place] == reached
                yield east**2 + north**2, np.where(found, place, -1)
                # The next cell to the east is next in `cells` too, which spares a search.
                place += found
                reached += 1

    def nearest(self, keys: Keys, targets: Keys, reach: int) -> Indices:
        """For each key, the place of the nearest target within `reach` cells, or -1."""
        first = first_rows(numbered(targets))
        cells = targets[first]
        found = np.where(among(keys, cells), np.searchsorted(cells, keys), -1)
        if len(rest := np.flatnonzero(found < 0)) and len(cells):
            best = np.full(len(rest), np.inf)
            for length, place in self.around(keys[rest], cells, reach):
                nearer = (place >= 0) & (length < best)
                best[nearer], found[rest[nearer]] = length, place[nearer]
        return np.append(first, -1)[found]

    def pieces(self, keys: Keys, reach: int) -> Indices:
        """Number the keys, from 0, by the piece that steps of up to `reach` cells connect."""
        cell = numbered(keys)
        cells = keys[first_rows(cell)]
        piece = np.arange(len(cells))
        # The nearest steps join nearly all, which leaves few links for the longer ones to hold.
        for steps in sorted({1, reach}):
            if not piece.any():
                break
            links = [np.zeros((2, 0), np.intp)]
            for _, place in self.around(cells, cells, steps):
                apart = (place >= 0) & (piece[place] < piece)
                links.append(np.stack([piece[apart], piece[place[apart]]]))
            piece = connected(piece.max() + 1, *np.hstack(links))[piece]
        return piece[cell]

    def _rows_and_columns(self, lon: Floats, lat: Floats, bits: int) -> tuple[Keys, Keys]:
        """Each position's row and column, with this many bits for the place within the cell."""
        row = ((lat + 90) * (METRES_PER_DEGREE / self.size_m * 2**bits)).astype(np.int64)
        columns = self._columns(row >> bits) << bits
        column = ((lon + 180) / 360 * columns).astype(np.int64)
        return row, np.where(column < columns, column, 0)

    def _rows_around(self, keys: Keys, reach: int) -> Iterator[tuple[int, Keys, Keys, Keys]]:
        """For each step north: that row's first key, the column abeam, and its count of columns."""
        row, turn = self._places(keys)
        group = keys >> self._group_shift
        for north in range(-reach, reach + 1):
            reached = (row + north).clip(0)
            columns = self._columns(reached)
            start = self.grouped(reached << self._row_shift, group)
            yield north, start, (turn * columns).astype(np.int64), columns

    def _places(self, keys: Keys) -> tuple[Keys, Floats]:
        """Each cell's row, and how far round the Earth its middle lies, from 0 to 1."""
        row = (keys & (1 << self._group_shift) - 1) >> self._row_shift
        return row, ((keys & (1 << self._row_shift) - 1) + 0.5) / self._columns(row)

    def _columns(self, row: Keys) -> Keys:
        if len(row) > 1000 and np.ptp(row) < len(row) // 2:  # One cosine serves a whole row.
            return self._columns(np.arange(row.min(), row.max() + 1))[row - row.min()]
        lat = np.radians((row + 0.5) * (self.size_m / METRES_PER_DEGREE) - 90)
        return (np.cos(lat) * (_EQUATOR_M / self.size_m)).astype(np.int64).clip(1)


FINE = Lattice(20.0)
"""A field's ground is told in cells wider than any header, so that a harvest leaves none empty."""
COARSE = Lattice(100.0)
"""Neighbouring cells of this size bridge a lane, a stream or a gap in a track."""


def among(keys: Keys, cells: Keys) -> Flags:
    """Which keys are in the sorted `cells`. For a few keys, this is much faster than `np.isin`."""
    if not len(cells):
        return np.zeros(keys.shape, bool)
    return cells.take(np.searchsorted(cells, keys), mode="clip") == keys


def sorted_cells(keys: Keys) -> Keys:
    """The distinct keys in order. The hash table of `np.unique` takes several times as long."""
    ordered = np.sort(keys, axis=None)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]


def fill_from_nearest(
    values: Indices, lon: Floats, lat: Floats, group: Indices | int = 0
) -> Indices:
    """Replace each -1 by the nearest other value of its group, at any distance.

    The search goes through ever coarser cells, so "nearest" is good to about half the distance.
    """
    groups, known = np.broadcast_to(group, len(values)), values >= 0
    least, most = np.full((2, groups.max(initial=0) + 1), [[values.max(initial=0)], [-1]])
    np.minimum.at(least, groups[known], values[known])
    np.maximum.at(most, groups[known], values[known])
    # Most groups have only one value, which needs no search.
    filled = np.where(known, values, np.where(least == most, most, -1)[groups])
    size_m = FINE.size_m
    while (missing := np.flatnonzero((filled < 0) & (most[groups] >= 0))).size:
        lattice, rows = Lattice(size_m), np.flatnonzero(known & np.isin(groups, groups[missing]))
        keys, targets = (lattice.keys(lon[own], lat[own], groups[own]) for own in (missing, rows))
        filled[missing] = np.append(values[rows], -1)[lattice.nearest(keys, targets, 4)]
        size_m *= 3
    return filled
