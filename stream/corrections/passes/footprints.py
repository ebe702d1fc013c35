"""The ground that each record cut, and its area in each pixel."""

from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Indices, Planar, batches
from ...grid import PIXEL_M, Grid, shifted_copies
from ...threads import in_threads
from ..track.model import Track
from .strips import corners_m

_UNIT_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
LEAST_SHARE = 0.08
"""A pixel is mapped only if this share of it was cut. Less comes from position error alone."""
SPREADING_ROUNDS = 4
"""Surplus ground spreads this many pixels at most, since its gaps lie within a few passes."""
_CHUNK_RECORDS = 6_000
"""Footprints are clipped this many at a time, to bound the memory that their corners take."""


class Footprints(NamedTuple):
    """Each record's footprint: a strip of ground from the position before it to its own."""

    swath_m: Floats
    """How much of the header was in the crop; 0 where nothing was harvested."""
    left_m: Floats
    """How far the middle of the swath lay to the left of the antenna."""
    ahead_s: Floats
    """How far ahead of its position the ground lies, in seconds of travel."""

    @classmethod
    def within(
        cls, full_width_m: Floats, swath_m: Floats, uncut_centre_m: Floats, ahead_s: Floats
    ) -> "Footprints":
        """Place each swath within its header, as near to the uncut ground's middle as it fits."""
        free_m = np.maximum(full_width_m - swath_m, 0) / 2
        return cls(swath_m, np.clip(uncut_centre_m, -free_m, free_m), ahead_s)

    def corners_m(self, track: Track, records: Indices) -> Floats:
        """The corners, shaped (records, 4, 2). A record without a heading gets a square."""
        left_m, swath_m = self.left_m[records], self.swath_m[records]
        quads_m = corners_m(track, records, records, left_m - swath_m / 2, left_m + swath_m / 2)
        ahead_m = self.ahead_s[records] * track.speed_m_s[records]
        quads_m.view(complex)[..., 0] += (track.heading[records] * ahead_m)[:, None]
        lone = ~track.followed[records]
        side_m = np.sqrt(swath_m * track.step_m[records])[lone, None, None]
        quads_m[lone] = track.points_m[records[lone], None] + side_m * _UNIT_SQUARE
        return quads_m


class Coverage(NamedTuple):
    """The footprints on a grid. The last three arrays have an entry per footprint and pixel."""

    middles_m: Floats
    """The middle of each record's footprint."""
    record: Indices
    pixel: Indices
    area_m2: Floats
    """The area that the footprint of `record` shares with `pixel`."""


def cover(track: Track, footprints: Footprints, grid: Grid) -> Coverage:
    """The area that each record's footprint shares with each pixel."""

    def cover_part(part: slice) -> tuple[np.ndarray, ...]:
        records = np.arange(part.start, part.stop)
        quads_m = footprints.corners_m(track, records)
        corners: Planar = quads_m.view(complex)[..., 0]
        middles_m = (corners @ np.full((4, 1), 0.25)).view(np.float64)
        cutting = np.flatnonzero(footprints.swath_m[part] > 0)
        start = corners.take(cutting, axis=0)
        end = start.take([1, 2, 3, 0], axis=1)
        edges_m = np.array([start.real, start.imag, end.real, end.imag]).reshape(4, -1)
        quad, pixel, area_m2 = grid.shared_areas(edges_m, 4 * np.arange(len(cutting) + 1))
        return middles_m, records[cutting][quad].astype(np.int32), pixel.astype(np.int32), area_m2

    parts = in_threads(cover_part, batches(len(track), _CHUNK_RECORDS))
    return Coverage(*map(np.concatenate, zip(*parts, strict=True)))


def cut_shares(coverage: Coverage, grid: Grid) -> Floats:
    """The share of each pixel that was cut, from 0 to 1, as a raster.

    Position error piles footprints on each other in one place and leaves a sliver in the next. So
    ground above a full pixel moves to the nearby pixels that are mostly cut, but not quite. That
    closes the slivers, and adds no ground: a strip that nobody cut stays open.
    """
    share = (
        np.bincount(coverage.pixel, coverage.area_m2, grid.size).reshape(grid.shape) / PIXEL_M**2
    )
    for _ in range(SPREADING_ROUNDS):
        surplus = np.maximum(share - 1, 0)
        # Full pixels take a little too, and so pass it on toward a sliver further away.
        room = np.where(share > 0.4, np.maximum(1 - share, 0) + 0.01, 0)
        offered = surplus / np.maximum(shifted_copies(room, 0).sum(axis=0), 1e-9)
        share += room * shifted_copies(offered, 0).sum(axis=0) - surplus
    return np.where(share < LEAST_SHARE, 0.0, np.minimum(share, 1.0))
