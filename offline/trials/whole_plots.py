"""Find the plots on which each factor was applied, where a design cuts them into smaller cells.

Strips of one factor that cross bands of another are drawn as a grid of cells, and so are the
subplots of a split-plot design. The cells of one strip share its ground and were not randomised
separately, so together they are one replicate.
"""

import numpy as np

from ...stream.arrays import Indices
from ...stream.fields.groups import connected, first_rows, numbered
from .assignment import TrialRecords

_LEAST_JOINED = 0.8
"""A value is held on purpose if this share of its runs have several cells. Chance gives a half
with two values, and less with more."""
_MOST_BEND = np.radians(30)
"""A sharper bend between two records ends a pass."""


def whole_plots(records: TrialRecords, layer: int, cell: Indices, values: Indices) -> Indices:
    """Number each record's whole plot, in a column for each column of `values`.

    `cell` numbers the layer's plots from 0. Neighbouring cells with one value are joined, along the
    design's rows and columns or else the passes, only if the factor is held that way throughout.
    The cells of a checkerboard thus stay apart, though some have the same value as a neighbour.
    """
    grid_m = records.place_m * records.axis / records.design_axes[layer]
    bends = np.abs(np.angle(np.diff(grid_m[1:]) * np.diff(grid_m[:-1]).conj())) > _MOST_BEND
    passes = np.cumsum(np.append([False, False], bends))[: len(cell)]
    in_rows = _neighbours(cell, grid_m.imag // (records.width_m / 2), grid_m.real)
    in_columns = _neighbours(cell, grid_m.real // (records.width_m / 2), grid_m.imag)
    in_passes = _neighbours(cell, passes, np.arange(len(cell)))
    wholes = []
    for value in values[first_rows(cell)].T:
        links = np.hstack([_held(value, in_rows), _held(value, in_columns)])
        # Strips that follow the contours lie in no rows.
        links = links if links.size else _held(value, in_passes)
        wholes.append(connected(len(value), *links)[cell])
    return np.column_stack(wholes)


def _held(value: Indices, pairs: Indices) -> Indices:
    """Return the pairs of cells with the same value, or none if chance could have paired them."""
    alike = pairs[:, value[pairs[0]] == value[pairs[1]]]
    # A few pairs come from passes that strayed, and say nothing of the design.
    if 2 * len(np.unique(pairs)) < len(value):
        return alike[:, :0]
    run = connected(len(value), *alike)
    is_joined = np.bincount(run)[np.unique(run[pairs])] > 1
    return alike if is_joined.mean() >= _LEAST_JOINED else alike[:, :0]


def _neighbours(cell: Indices, line: np.ndarray, position: np.ndarray) -> Indices:
    """Pair the cells that follow each other on more of these lines than any other cell does.

    A line runs on through a gap in the log, so a missing cell does not cut a strip in two.
    """
    order = np.lexsort((position, line))
    cell, line = cell[order], line[order]
    is_step = (np.diff(cell) != 0) & (np.diff(line) == 0)
    # A line on the edge between two cells crosses it many times, but has only one vote.
    votes = np.unique(np.array([cell[:-1], cell[1:], line[1:]], np.intp)[:, is_step], axis=1)
    pairs, counts = np.unique(votes[:2], axis=1, return_counts=True)
    pairs = pairs[:, np.argsort(-counts, kind="stable")]
    best_next, best_previous = (first_rows(numbered(side)) for side in pairs)
    return pairs[:, np.intersect1d(best_next, best_previous)]
