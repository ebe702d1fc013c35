"""The 10 m grid whose pixel edges are Sentinel-2's, and the area that polygons share with it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .arrays import Flags, Floats, Indices, batches, ranges
from .errors import LimitError

PIXEL_M = 10.0
PIXEL_HA = PIXEL_M**2 / 10_000
MAX_PIXELS = 25_000_000
"""The largest grid is a square of 50 km."""
_SLIVER_M2 = 1e-6
"""A smaller overlap is rounding error."""
_CHUNK_POLYGONS = 2_048
"""Polygons are clipped this many at a time, so that the arrays fit the processor's cache."""


@dataclass(frozen=True)
class Grid:
    """North-up pixels in a UTM zone, with edges on multiples of 10 m."""

    epsg: int
    west_m: float
    north_m: float
    rows: int
    columns: int

    @classmethod
    def around(cls, epsg: int, west: float, south: float, east: float, north: float) -> "Grid":
        """The smallest grid that holds these bounds, given in metres."""
        first_column, top_row = math.floor(west / PIXEL_M), math.ceil(north / PIXEL_M)
        columns = math.floor(east / PIXEL_M) - first_column + 1
        rows = top_row - math.ceil(south / PIXEL_M) + 1
        if rows * columns > MAX_PIXELS:
            raise LimitError(
                f"the field spans {(east - west) / 1000:.0f} by {(north - south) / 1000:.0f} km, "
                f"past the limit of {MAX_PIXELS:,} pixels: check its CRS and its boundary"
            )
        return cls(epsg, first_column * PIXEL_M, top_row * PIXEL_M, rows, columns)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def size(self) -> int:
        return self.rows * self.columns

    @property
    def transform(self) -> tuple[float, float, float, float, float, float]:
        """The arguments of rasterio's `Affine`."""
        return PIXEL_M, 0.0, self.west_m, 0.0, -PIXEL_M, self.north_m

    def pixel_of(self, x_m: Floats, y_m: Floats) -> Indices:
        """Return the flat index of each position's pixel, which includes its west and north
        edges."""
        column = np.floor((x_m - self.west_m) / PIXEL_M).astype(np.intp)
        row = np.floor((self.north_m - y_m) / PIXEL_M).astype(np.intp)
        return row.clip(0, self.rows - 1) * self.columns + column.clip(0, self.columns - 1)

    def centres_m(self, pixels: Indices) -> tuple[Floats, Floats]:
        row, column = np.divmod(pixels, self.columns)
        return self.west_m + (column + 0.5) * PIXEL_M, self.north_m - (row + 0.5) * PIXEL_M

    def mask_of(self, pixels: Indices) -> Flags:
        """A raster that is true in these pixels."""
        return (np.bincount(pixels, minlength=self.size) > 0).reshape(self.shape)

    def shared_areas(self, edges_m: Floats, first_edge: Indices) -> tuple[Indices, Indices, Floats]:
        """Return the polygon, the pixel and the area in m² of each overlap between the two.

        `edges_m` has the rows x0, y0, x1 and y1. Polygon n has the columns from `first_edge[n]` to
        `first_edge[n + 1]`, with its holes running against its outline.
        """
        origin_m, size_m = np.array([[self.west_m, self.north_m] * 2, [PIXEL_M, -PIXEL_M] * 2])
        polygons = np.flatnonzero(np.diff(first_edge))
        found = [(polygons[:0], polygons[:0], np.zeros(0))]
        for part in batches(len(polygons), _CHUNK_POLYGONS):
            own = polygons[part]
            edges = edges_m[:, first_edge[own[0]] : first_edge[own[-1] + 1]] - origin_m[:, None]
            edges /= size_m[:, None]
            polygon, pixel, share = self._clip(edges, first_edge[own] - first_edge[own[0]])
            real = np.flatnonzero(share * PIXEL_M**2 > _SLIVER_M2)
            found.append((own[polygon[real]], pixel[real], share[real] * PIXEL_M**2))
        polygon, pixel, area_m2 = map(np.concatenate, zip(*found, strict=True))
        return polygon, pixel, area_m2

    def _clip(self, edges: Floats, first: Indices) -> tuple[Indices, Indices, Floats]:
        """Each polygon against each pixel of its bounding box, in units of pixels."""
        count, corners = np.diff(first, append=edges.shape[1]), np.floor(edges[:2]).astype(np.intp)
        left, top = np.minimum.reduceat(corners, first, axis=1).clip(0)
        right, bottom = np.maximum.reduceat(corners, first, axis=1) + 1
        columns = (np.minimum(right, self.columns) - left).clip(0)
        rows = (np.minimum(bottom, self.rows) - top).clip(0)
        polygon, place = ranges(np.zeros_like(first), rows * columns)
        row, column = np.divmod(place, columns[polygon])
        row, column = row + top[polygon], column + left[polygon]
        pair, edge = ranges(first[polygon], count[polygon])
        west = np.repeat(column.astype(np.float64), count[polygon])
        x0, x1 = edges[0].take(edge) - west, edges[2].take(edge) - west
        spans = np.flatnonzero(x0.clip(0, 1) != x1.clip(0, 1))
        pair, edge = pair[spans], edge[spans]
        north = row.astype(np.float64)[pair]
        y0, y1 = edges[1].take(edge) - north, edges[3].take(edge) - north
        share = np.bincount(pair, _area_under(x0[spans], y0, x1[spans], y1), len(polygon))
        return polygon, row * self.columns + column, np.abs(share)


def _area_under(x0: Floats, y0: Floats, x1: Floats, y1: Floats) -> Floats:
    """The signed part of the unit square under each edge. Around a polygon these add up to the
    area that it shares with the square (Green's theorem)."""
    start, end, slope = x0.clip(0, 1), x1.clip(0, 1), (y1 - y0) / (x1 - x0)
    first, second = y0 + slope * (start - x0), y0 + slope * (end - x0)
    low, high = np.minimum(first, second), np.maximum(first, second)
    inner_low, inner_high = low.clip(0, 1), high.clip(0, 1)
    inside = (inner_high - inner_low) * (inner_high + inner_low) / 2
    sloping = (inside + (high - inner_high)) / np.maximum(high - low, 1e-300)
    return (end - start) * np.where(inner_low == inner_high, inner_low, sloping)


def grown(mask: Flags) -> Flags:
    """The pixels of a mask and the eight around each. The box has no scipy to dilate with."""
    return np.logical_or.reduce(shifted_copies(mask, False))


def shifted_copies(raster: np.ndarray, beyond_edge: float) -> np.ndarray:
    """Nine rasters, which give each pixel's own value and those of the eight around it."""
    padded = np.pad(raster, 1, constant_values=beyond_edge)
    return sliding_window_view(padded, raster.shape).reshape(9, *raster.shape)


def closed(mask: Flags) -> Flags:
    """A mask with its gaps of one pixel filled. Wider ones are waterways and islands."""
    filled = mask.copy()
    filled[1:-1] |= mask[:-2] & mask[2:]
    filled[:, 1:-1] |= mask[:, :-2] & mask[:, 2:]
    return filled
