"""Exact quartiles of the yields within a radius of each record, in numpy alone."""

import numpy as np

from ..arrays import Floats

QUARTILES = (0.25, 0.5, 0.75)
_SHARES = np.array(QUARTILES)
_ROUNDING_M2 = 1e-3
"""This slack keeps a point at exactly the radius inside, despite single precision."""
_MAX_NEIGHBOURS = 8192
"""A denser disc is sampled evenly, so that a record's cost is bounded."""
_MAX_PAIRS = 1 << 17
_TILE_ROWS = 1 << 24


def disc_quartiles(centres: Floats, around: Floats, radius_m: float) -> Floats:
    """Returns the count and the quartiles of the points within the radius of each centre.

    Both arrays have a row per point, which begins with east and north in metres, and the yield.
    Every centre is compared with every point, so the centres should lie close together.
    """
    around = around[:: len(around) // _MAX_NEIGHBOURS + 1]
    # Offsets from a nearby point are small enough for single precision, which is twice as fast.
    order, origin_m = around[:, 2].argsort(), centres[0, :2]
    east_m, north_m = (around[:, axis].take(order) - origin_m[axis] for axis in (0, 1))
    terms = np.array([east_m, north_m, (radius_m**2 - east_m**2 - north_m**2) / 2], np.float32)
    values, step = around[:, 2].take(order), _MAX_PAIRS // len(around)
    parts = [
        _sorted_discs(centres[at : at + step, :2] - origin_m, terms, values)
        for at in range(0, len(centres), step)
    ]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def tiled_quartiles(centres: Floats, points: Floats, radius_m: float) -> Floats:
    """Runs `disc_quartiles` tile by tile, for centres that lie anywhere among the points."""

    def tile_of(places: Floats) -> Floats:
        return places[:, 0] // radius_m * _TILE_ROWS + places[:, 1] // radius_m

    order = np.argsort(tiles := tile_of(points))
    points, tiles = points.take(order, axis=0), tiles[order]
    order = np.argsort(own_tiles := tile_of(centres))
    used, starts = np.unique(own_tiles[order], return_index=True)
    columns = used[:, None] + np.array([-1, 0, 1]) * _TILE_ROWS
    first, end = np.searchsorted(tiles, columns - 1), np.searchsorted(tiles, columns + 1, "right")
    found = np.empty((len(centres), 4))
    for own, firsts, ends in zip(
        np.split(order, starts[1:]), first.tolist(), end.tolist(), strict=False
    ):
        around = np.concatenate([points[at:to] for at, to in zip(firsts, ends, strict=True)])
        found[own] = disc_quartiles(centres[own], around, radius_m)
    return found


def _sorted_discs(centres_m: Floats, terms: np.ndarray, values: Floats) -> Floats:
    """The points are in order of their `values`, so a quartile is found by counting.

    A point p is within r of a centre c if c·p + (r² − p²) / 2 ≥ c² / 2: one product of matrices.
    """
    own = np.ones((len(centres_m), 3), np.float32)
    own[:, :2] = centres_m
    least = (centres_m**2 @ [[0.5], [0.5]] - _ROUNDING_M2).astype(np.float32)
    (pairs,) = (own @ terms >= least).ravel().nonzero()
    starts = np.arange(0, (len(own) + 1) * len(values), len(values))
    bounds = pairs.searchsorted(starts)
    found = np.empty((len(own), 4))
    found[:, 0] = bounds[1:] - bounds[:-1]
    rank = bounds[:-1, None] + (found[:, :1] - 1) * _SHARES
    ends = np.array([np.floor(rank), np.ceil(rank)])
    points = pairs.take(ends.astype(np.intp), mode="clip") - starts[:-1, None]
    below, above = values.take(points, mode="clip")
    found[:, 1:] = below + (above - below) * (rank - ends[0])
    return found
