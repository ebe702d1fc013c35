"""Points sorted into square cells, for compiled loops that look at what lies nearby."""

from typing import NamedTuple

import numpy as np

from ...stream.arrays import Floats, Indices
from ..compiled import compiled

MAX_CELLS_A_SIDE = 2_000


class Buckets(NamedTuple):
    """An index of points by square cell."""

    order: Indices
    """The points' numbers, cell by cell along each row of cells."""
    first: Indices
    """Where each cell starts in `order`."""
    west_m: float
    south_m: float
    cell_m: float
    columns: int
    rows: int


def into_buckets(points_m: Floats, cell_m: float) -> Buckets:
    """Index the points in cells of about `cell_m`. A very wide field gets larger cells."""
    corner_m = points_m.min(axis=0)
    cell_m = max(cell_m, float((points_m - corner_m).max()) / MAX_CELLS_A_SIDE)
    column, row = ((points_m - corner_m) / cell_m).astype(np.intp).T
    columns, rows = int(column.max()) + 1, int(row.max()) + 1
    cell = row * columns + column
    first = np.concatenate([[0], np.cumsum(np.bincount(cell, minlength=rows * columns))])
    west_m, south_m = corner_m.tolist()
    return Buckets(np.argsort(cell, kind="stable"), first, west_m, south_m, cell_m, columns, rows)


@compiled
def gather(buckets: Buckets, x_m: float, y_m: float, reach_m: float, found: Indices) -> int:
    """Fill `found` with the points of the cells within reach of a place, and return their count."""
    east, north = (x_m - buckets.west_m) / buckets.cell_m, (y_m - buckets.south_m) / buckets.cell_m
    reach = reach_m / buckets.cell_m
    first_column = min(max(int(east - reach), 0), buckets.columns)
    end_column = min(max(int(east + reach) + 1, 0), buckets.columns)
    count = 0
    for row in range(max(int(north - reach), 0), min(int(north + reach) + 1, buckets.rows)):
        start = row * buckets.columns
        for at in range(buckets.first[start + first_column], buckets.first[start + end_column]):
            found[count] = buckets.order[at]
            count += 1
    return count
