"""The map as polygons: a square for each pixel, cut back to the share of it that was harvested."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from ...stream.arrays import Floats, Indices
from ...stream.errors import InputError
from ...stream.grid import PIXEL_HA, PIXEL_M
from ..batch.field import FieldMap
from ..model.grid import YieldMap
from ..model.shapes import in_degrees
from ..outputs.records import write_layer
from ..outputs.units import Units
from .points import yield_column

_LEAST_SHARE = 1e-4
"""A hundredth of a square metre: a smaller sliver is no valid polygon once it is in degrees."""


def write_grid(path: Path, field: FieldMap, units: Units) -> None:
    made = field.map
    pixels, shapes_m = cut_ground(made)
    is_mapped = np.isfinite(made.yield_kg_ha.ravel()[pixels])
    pixels, shapes = pixels[is_mapped], in_degrees(shapes_m[is_mapped], made.grid.epsg)
    if not len(pixels):
        raise InputError("its map is empty, so there is nothing to export")
    yield_kg_ha, share = made.yield_kg_ha.ravel()[pixels], made.cut_share.ravel()[pixels]
    area_ha = share * PIXEL_HA
    labels = {"field": field.name, "crop": field.crop, "year": field.year, "basis": field.basis}
    columns = {
        yield_column(units): units.yields(yield_kg_ha).round(2),
        "std_error": units.yields(made.standard_error_kg_ha.ravel()[pixels]).round(2),
        f"area_{units.area.name}": units.area(area_ha).round(8),
        **{name: [str(text)] * len(pixels) for name, text in labels.items() if text},
        "geometry": shapely.to_wkb(shapes),
    }
    table = pa.table({name: pa.array(own, from_pandas=True) for name, own in columns.items()})
    write_layer(path, table, "Polygon")


def cut_ground(made: YieldMap) -> tuple[Indices, Any]:
    """The cut pixels, and each one's cut part as a polygon in metres with that area.

    The field's edge crosses a partly cut pixel as one straight line, at right angles to the
    gradient of the share over the 3 x 3 pixels around it. This is the piecewise linear
    reconstruction of the volume-of-fluid method.
    """
    from scipy.ndimage import sobel

    pixels = np.flatnonzero(made.cut_share > _LEAST_SHARE)
    x_m, y_m = made.grid.centres_m(pixels)
    half_m = PIXEL_M / 2
    shapes: Any = shapely.box(x_m - half_m, y_m - half_m, x_m + half_m, y_m + half_m)
    share = np.nan_to_num(made.cut_share)
    partly = share.ravel()[pixels] < 1 - _LEAST_SHARE
    south, east = (sobel(share, axis, mode="constant").ravel()[pixels[partly]] for axis in (0, 1))
    angle = np.arctan2(-south, east)
    inward = np.column_stack([np.cos(angle), np.sin(angle)])
    along = inward[:, ::-1] * [1, -1]
    offset = _edge_offset(inward, share.ravel()[pixels[partly]])
    on_edge = np.column_stack([x_m, y_m])[partly] + inward * offset[:, None] * PIXEL_M
    corners = [along, along + 2 * inward, 2 * inward - along, -along]
    cut_side = shapely.polygons(np.stack([on_edge + PIXEL_M * each for each in corners], axis=1))
    shapes[partly] = shapely.intersection(shapes[partly], cut_side)
    return pixels, shapes


def _edge_offset(inward: Floats, share: Floats) -> Floats:
    """The offset along `inward` from a unit square's centre of a line with `share` beyond it.

    With a <= b the normal's absolute components, the area within a depth d of the corner is
    d^2 / (2ab) while it is a triangle (d <= a), and then (d - a/2) / b, up to a half.
    """
    a, b = np.sort(np.abs(inward), axis=1).T
    smaller = np.minimum(share, 1 - share)
    depth = np.where(smaller < a / (2 * b), np.sqrt(2 * a * b * smaller), b * smaller + a / 2)
    return np.where(share < 0.5, 1, -1) * ((a + b) / 2 - depth)
