"""A field's extent on the 10 m grid, and its map."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...stream.arrays import Floats
from ...stream.grid import PIXEL_M, Grid
from .field import Field

MAX_FOOTPRINT_M = 150.0
"""A polygon longer than this is a field's outline or a fault, not a record's footprint."""


@dataclass(frozen=True)
class YieldMap:
    grid: Grid
    yield_kg_ha: Floats
    """The yield of each pixel, or NaN where there is none."""
    count: NDArray[np.int64]
    """Kept records in the pixel; 0 where it is empty or was filled."""
    standard_error_kg_ha: Floats
    """The standard error of each yield, or NaN where it cannot be estimated."""
    cut_share: Floats
    """The share of the pixel that was cut, from 0 to 1."""

    @classmethod
    def empty(cls, grid: Grid) -> "YieldMap":
        blank = np.full(grid.shape, np.nan)
        return cls(grid, blank, np.zeros(grid.shape, np.int64), blank, np.zeros(grid.shape))


def field_grid(field: Field) -> Grid:
    """The grid that all protocols' maps of a field share. Records set aside do not stretch it."""
    present = field.set_aside == 0
    if not present.any():
        return Grid(field.epsg, 0.0, 0.0, 1, 1)
    x_m, y_m = field.x_m[present], field.y_m[present]
    # A header reaches past the antenna's track.
    margin_m = max(PIXEL_M, np.nanmax(footprint_spans_m(field)[present], initial=0) / 2)
    west, south = x_m.min() - margin_m, y_m.min() - margin_m
    east, north = x_m.max() + margin_m, y_m.max() + margin_m
    return Grid.around(field.epsg, west, south, east, north)


def footprint_spans_m(field: Field) -> Floats:
    """The extent of each logged polygon. NaN for a point, and for a polygon too large to be one."""
    if field.footprints is None:
        return np.full(len(field.x_m), np.nan)
    span_m = field.footprints.span_m
    return np.where(span_m <= MAX_FOOTPRINT_M, span_m, np.nan)
