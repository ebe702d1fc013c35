"""Plain means on the grid, as the published protocols make their maps."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...stream.arrays import Flags, Floats, Indices
from ...stream.grid import PIXEL_HA, PIXEL_M, Grid, closed
from ...stream.limits import MAX_WIDTH_M
from ...stream.reasons import Reason
from ..model.field import Field
from ..model.grid import YieldMap, field_grid, footprint_spans_m

HEADER_REACH_M = MAX_WIDTH_M / 4
"""How far a header reaches to one side of the antenna at most: half of the widest one made."""


@dataclass(frozen=True)
class Shares:
    """The records' weights in the pixels, with an entry for each pixel that one touches."""

    grid: Grid
    record: Indices
    pixel: Indices
    weight: Floats

    def total(self, per_pair: Floats) -> Floats:
        """Sum a value over each pixel's entries."""
        return np.bincount(self.pixel, per_pair, self.grid.size).astype(np.float64)

    def mean_map(self, yield_kg_ha: Floats, kept: Flags, cut_share: Floats) -> YieldMap:
        """Map the weighted mean of the kept records. A pixel without any stays empty."""
        used = kept[self.record]
        weight = np.where(used, self.weight, 0.0)
        value = np.where(used, yield_kg_ha[self.record], 0.0)
        count = np.bincount(self.pixel[used], minlength=self.grid.size)
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            total = self.total(weight)
            mean = self.total(weight * value) / total
            variance = self.total(weight * (value - mean[self.pixel]) ** 2) / total
            effective_count = total**2 / self.total(weight**2)
            error = np.where(count > 1, np.sqrt(variance / (effective_count - 1)), np.nan)
        rasters: list[Any] = [
            each.reshape(self.grid.shape) for each in (mean, count, error, cut_share)
        ]
        return YieldMap(self.grid, *rasters)


def logged_shares(field: Field) -> Shares:
    """Grid the records as the study does: a point counts once, and a polygon by its shared area."""
    grid = field_grid(field)
    present = np.flatnonzero(field.set_aside == 0)
    if field.footprints is None:
        pixel = grid.pixel_of(field.x_m[present], field.y_m[present])
        return Shares(grid, present, pixel, np.ones(len(present)))

    polygons = np.where(
        np.isnan(footprint_spans_m(field)), np.array(None), field.footprints.shapes()
    )
    shape, shape_pixel, area_m2 = polygon_shares(polygons[present], grid)
    # A point among polygons, or a polygon with no area, weighs as much as a usual polygon.
    points = np.delete(present, shape)
    usual_m2 = area_m2.sum() / (len(present) - len(points)) if len(shape) else 1.0
    return Shares(
        grid,
        np.concatenate([present[shape], points]),
        np.concatenate([shape_pixel, grid.pixel_of(field.x_m[points], field.y_m[points])]),
        np.concatenate([area_m2, np.full(len(points), usual_m2)]),
    )


def polygon_shares(polygons: np.ndarray, grid: Grid) -> tuple[Indices, Indices, Floats]:
    """For each overlap of a shapely polygon and a pixel: which polygon, which pixel, its m²."""
    import shapely

    parts, polygon_of_part = shapely.get_parts(polygons, return_index=True)
    rings, part_of_ring = shapely.get_rings(shapely.orient_polygons(parts), return_index=True)
    corners, ring = shapely.get_coordinates(rings, return_index=True)
    joined = ring[1:] == ring[:-1]
    edges = np.vstack([corners[:-1].T, corners[1:].T])[:, joined]
    owner = polygon_of_part[part_of_ring[ring[1:][joined]]]
    return grid.shared_areas(edges, np.searchsorted(owner, np.arange(len(polygons) + 1)))


def harvested_ground(
    field: Field, shares: Shares, also: Flags | bool = False
) -> tuple[Floats, float]:
    """The share of each pixel on which grain flowed, narrow gaps closed, and the hectares.

    `also` marks further records that count as cut, such as those of a failed crop.
    """
    cutting = (field.raw_kg_ha > 0) & (field.numbers("header_down") != 0) | also
    covered = shares.total(shares.weight * cutting[shares.record]).reshape(shares.grid.shape)
    if field.footprints is None:
        cut_share = closed(covered > 0).astype(np.float64)
    else:
        cut_share = np.minimum(covered / PIXEL_M**2, 1)
    if field.boundary is not None:
        cut_share = np.minimum(cut_share, share_inside(field.boundary, shares.grid))
    return cut_share, float(cut_share.sum() * PIXEL_HA)


def reaching_in(field: Field) -> Flags:
    """The records outside the boundary whose header may have cut ground inside it."""
    outside = field.set_aside == Reason.OUTSIDE_BOUNDARY
    if field.boundary is not None and outside.any():
        import shapely

        reach = shapely.buffer(np.array(field.boundary), HEADER_REACH_M)
        outside[outside] = shapely.contains_xy(reach, field.x_m[outside], field.y_m[outside])
        return outside
    return np.zeros_like(outside)


def share_inside(boundary: object, grid: Grid) -> Floats:
    """The share of each pixel that lies inside a shapely polygon, in the grid's metres."""
    import shapely

    # Cut into rows of pixels first, so that the work follows the pixels and not the vertices too.
    south_m: Any = grid.north_m - PIXEL_M * np.arange(1, grid.rows + 1)
    rows = shapely.box(
        grid.west_m, south_m, grid.west_m + PIXEL_M * grid.columns, south_m + PIXEL_M
    )
    parts = shapely.get_parts(shapely.intersection(rows, np.array(boundary)))
    _, pixel, area_m2 = polygon_shares(parts[shapely.area(parts) > 0], grid)
    return np.minimum(np.bincount(pixel, area_m2, grid.size) / PIXEL_M**2, 1).reshape(grid.shape)
