"""Exact quartiles of the values within a radius of each record: the hot loop of the local rule.

Values are sorted once. Dealing the records out, in that order, to every ground tile that they
can reach leaves each tile with a sorted list of candidates, so no disc is ever sorted. A tile's
own records are then taken in small groups. Most candidates are inside all of a group's discs
or outside them all; only the ring between needs distances, which vectorise across the group.
That gives each disc's count per block of the list, and a quartile is found by walking one block.

A level of the study only narrows the range of values, which is a slice of the same list, so all
levels share one pass.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ...stream.arrays import Flags, Floats, Indices
from ...stream.threads import in_threads
from ..compiled import compiled

GROUP = 32
"""This many records are handled together, which fills a few vector registers."""
MAX_TILES = 4_000_000
"""The most tiles. A very wide field gets larger ones, to bound the memory."""
RECORDS_PER_THREAD = 4_000
"""The fewest records for which starting a thread saves time."""


def disc_quartiles(
    x_m: Floats,
    y_m: Floats,
    values: Floats,
    radius_m: float,
    limits: Sequence[tuple[float, float]] | None = None,
    threads: int = 1,
    at: Flags | None = None,
) -> Floats:
    """Lower quartile, median and upper quartile per record, equal to `numpy.percentile`'s.

    A disc holds the record itself and all others at `radius_m` or less. The result's shape is
    (3, records). With `limits`, a list of inclusive value ranges, it is (limits, 3, records): only
    values in a range count, and a record outside it gets NaN. So does a record that is not among
    those that the quartiles are asked `at`, if that is given.
    """
    ranges = np.array([(-np.inf, np.inf)] if limits is None else limits, dtype=np.float64)
    quartiles = np.full((len(values), len(ranges), 3), np.nan)
    asked = np.ones(len(values), bool) if at is None else at
    if asked.any():
        _fill(x_m, y_m, values, asked, float(radius_m), ranges, threads, quartiles)
    by_range = quartiles.transpose(1, 2, 0)
    return by_range[0] if limits is None else by_range


def _fill(
    x_m: Floats,
    y_m: Floats,
    values: Floats,
    asked: Flags,
    radius_m: float,
    ranges: Floats,
    threads: int,
    quartiles: Floats,
) -> None:
    by_value = np.argsort(values)
    points = np.column_stack([x_m, y_m, values]).astype(np.float64).take(by_value, axis=0)
    east, north = points[:, 0] - x_m.min(), points[:, 1] - y_m.min()
    # A hair over the radius, so that rounding cannot put a neighbour two tiles away.
    tile_m = max(radius_m * 1.000001, max(east.max(), north.max()) / math.sqrt(MAX_TILES), 1.0)
    east, north = east / tile_m, north / tile_m
    columns, rows = int(east.max()) + 1, int(north.max()) + 1
    tile = north.astype(np.intp) * columns + east.astype(np.intp)
    population = np.bincount(tile, minlength=rows * columns)
    members = np.flatnonzero(asked[by_value])
    wanted = np.bincount(tile[members], minlength=rows * columns)
    members = members[
        _in_compact_order(tile[members], east[members] % 1, north[members] % 1, wanted)
    ]
    first_member = np.concatenate([[0], np.cumsum(wanted)])

    def work(row_range: tuple[int, int]) -> None:
        first_row, end_row = row_range
        first, candidates = _deal(east, north, population, wanted, columns, first_row, end_row)
        own = first_member[first_row * columns : end_row * columns + 1]
        _tiles(points, by_value, members, own, candidates, first, radius_m**2, ranges, quartiles)

    parts = max(1, min(threads, len(members) // RECORDS_PER_THREAD))
    shares = np.linspace(0, len(members), parts + 1)[:-1]
    edges = [*np.searchsorted(first_member[::columns], shares).tolist(), rows]
    in_threads(work, list(pairwise(edges)), parts)


def _in_compact_order(tile: Indices, east: Floats, north: Floats, population: Indices) -> Indices:
    """Records tile by tile, snaking through bands, so that each run of `GROUP` lies close."""
    bands = np.ceil(np.sqrt(population / GROUP))[tile]
    band = (north * bands).astype(np.intp)
    along = np.where(band & 1, 1 - east, east)
    return np.argsort(2 * tile + (band + along) / bands)


@compiled
def _deal(
    east: Floats,
    north: Floats,
    population: Indices,
    wanted: Indices,
    columns: int,
    first_row: int,
    end_row: int,
) -> tuple[Indices, np.ndarray]:
    """For each wanted tile of some rows, the records in it and the eight around it, in order."""
    first = np.zeros((end_row - first_row) * columns + 1, np.intp)
    rows = len(population) // columns
    for tile in range(len(first) - 1):
        row, column = first_row + tile // columns, tile % columns
        first[tile + 1] = first[tile]
        if wanted[row * columns + column]:
            for near_row in range(max(row - 1, 0), min(row + 2, rows)):
                for near_column in range(max(column - 1, 0), min(column + 2, columns)):
                    first[tile + 1] += population[near_row * columns + near_column]
    candidates = np.empty(first[-1], np.uint32)
    cursor = first.copy()
    for record in range(len(east)):
        row, column = int(north[record]), int(east[record])
        for near_row in range(max(row - 1, first_row), min(row + 2, end_row)):
            for near_column in range(max(column - 1, 0), min(column + 2, columns)):
                if wanted[near_row * columns + near_column]:
                    tile = (near_row - first_row) * columns + near_column
                    candidates[cursor[tile]] = record
                    cursor[tile] += 1
    return first, candidates


@compiled
def _tiles(
    points: Floats,
    by_value: Indices,
    members: Indices,
    first_member: Indices,
    candidates: np.ndarray,
    first_candidate: Indices,
    radius_m2: float,
    ranges: Floats,
    quartiles: Floats,
) -> None:
    group_x, group_y = np.empty(GROUP), np.empty(GROUP)
    cuts = np.empty((len(ranges), 2), np.intp)
    for tile in range(len(first_member) - 1):
        own = members[first_member[tile] : first_member[tile + 1]]
        if len(own) == 0:
            continue
        listed = candidates[first_candidate[tile] : first_candidate[tile + 1]]
        x, y, value = np.empty(len(listed)), np.empty(len(listed)), np.empty(len(listed))
        for at, record in enumerate(listed):
            x[at], y[at], value[at] = points[record, 0], points[record, 1], points[record, 2]
        for which in range(len(ranges)):
            below = up_to = 0
            for at in range(len(value)):
                below += value[at] < ranges[which, 0]
                up_to += value[at] <= ranges[which, 1]
            cuts[which, 0], cuts[which, 1] = below, up_to
        block = 8 + int(0.5 * math.sqrt(len(listed)))
        before = np.empty((len(listed) // block + 2, GROUP), np.int64)
        for start in range(0, len(own), GROUP):
            group = own[start : start + GROUP]
            for lane in range(GROUP):
                record = group[min(lane, len(group) - 1)]
                group_x[lane], group_y[lane] = points[record, 0], points[record, 1]
            _count_blocks(x, y, group_x, group_y, radius_m2, block, before)
            for lane, record in enumerate(group):
                disc = (group_x[lane], group_y[lane], radius_m2, lane, block)
                for which in range(len(ranges)):
                    if ranges[which, 0] <= points[record, 2] <= ranges[which, 1]:
                        low = _count_before(x, y, before, disc, cuts[which, 0])
                        last = _count_before(x, y, before, disc, cuts[which, 1]) - low - 1
                        for quarter in range(3):
                            rank = low + last * (quarter + 1) / 4
                            found = _value_at(x, y, value, before, disc, rank)
                            quartiles[by_value[record], which, quarter] = found


@compiled
def _count_blocks(
    x: Floats,
    y: Floats,
    group_x: Floats,
    group_y: Floats,
    radius_m2: float,
    block: int,
    before: np.ndarray,
) -> None:
    """Set `before[b, lane]` to the number of candidates in a lane's disc ahead of block b."""
    west, east, south, north = group_x[0], group_x[0], group_y[0], group_y[0]
    for lane in range(GROUP):
        west, east = min(west, group_x[lane]), max(east, group_x[lane])
        south, north = min(south, group_y[lane]), max(north, group_y[lane])
        before[0, lane] = 0
    in_ring = np.empty(len(x), np.uint8)
    in_all = np.empty(len(x), np.uint8)
    for at in range(len(x)):
        near_x, far_x = max(west - x[at], x[at] - east, 0.0), max(x[at] - west, east - x[at])
        near_y, far_y = max(south - y[at], y[at] - north, 0.0), max(y[at] - south, north - y[at])
        sure = far_x * far_x + far_y * far_y <= radius_m2
        in_all[at] = sure
        in_ring[at] = (near_x * near_x + near_y * near_y <= radius_m2) ^ sure
    ring = np.empty(block + 1, np.uint64)
    for index in range(len(before) - 1):
        sure_count, ring_count = 0, np.uint64(0)
        for at in range(np.uint64(index * block), np.uint64(min((index + 1) * block, len(x)))):
            sure_count += np.int64(in_all[at])
            ring[ring_count] = at
            ring_count += in_ring[at]
        for lane in range(GROUP):
            before[index + 1, lane] = before[index, lane] + sure_count
        for entry in range(ring_count):
            ring_x, ring_y = x[ring[entry]], y[ring[entry]]
            for lane in range(len(group_x)):
                dx, dy = ring_x - group_x[lane], ring_y - group_y[lane]
                before[index + 1, lane] += dx * dx + dy * dy <= radius_m2


Disc = tuple[float, float, float, int, int]
"""A disc's centre and squared radius, its lane in the group, and the length of a block."""


@compiled
def _holds(disc: Disc, x_m: float, y_m: float) -> bool:
    dx, dy = x_m - disc[0], y_m - disc[1]
    return dx * dx + dy * dy <= disc[2]


@compiled
def _count_before(x: Floats, y: Floats, before: np.ndarray, disc: Disc, end: int) -> int:
    lane, block = disc[3], disc[4]
    if end == len(x):
        return before[len(before) - 1, lane]
    count = before[end // block, lane]
    for at in range(np.uint64(end - end % block), np.uint64(end)):
        count += _holds(disc, x[at], y[at])
    return count


@compiled
def _value_at(
    x: Floats, y: Floats, value: Floats, before: np.ndarray, disc: Disc, rank: float
) -> float:
    """The disc's value at a fractional rank, interpolated to the last bit as numpy does."""
    lane, block = disc[3], disc[4]
    whole = int(rank)
    index, span = 0, len(before)
    while span > 1:
        half = span // 2
        index += half * (before[np.uint64(index + half), np.uint64(lane)] <= whole)
        span -= half
    seen, at = before[index, lane], index * block
    while seen <= whole:
        seen += _holds(disc, x[np.uint64(at)], y[np.uint64(at)])
        at += 1
    lower, fraction = value[at - 1], rank - whole
    if fraction == 0:
        return lower
    while not _holds(disc, x[np.uint64(at)], y[np.uint64(at)]):
        at += 1
    step = value[at] - lower
    return lower + step * fraction if fraction < 0.5 else value[at] - step * (1 - fraction)
