"""Draw the polygon of a `field` edit around some records, and around no others.

It follows the cut ground closely, since a neighbour may be cut later right beside it. It also
takes in the uncut ground that the records enclose, and the user's boundary. Positions are rows of
x and y in metres.
"""

from typing import Any

import numpy as np
import shapely
from rasterio import Affine
from rasterio.features import shapes
from scipy import ndimage
from scipy.spatial import KDTree
from shapely.geometry import shape

from ...stream.arrays import Floats

_CELL_M = 2.0
_MOST_CELLS = 1_000_000
"""A larger field is outlined on coarser cells."""
_MARGIN_CELLS = 2.5
_BRIDGED_M = 30.0
"""Gaps of up to twice this width are inside the outline, as they are inside a field."""
_THINNED_M = 20.0
_SAME_GROUND_M = 3.0
"""Passes of two fields lie further apart than this, unless one was cut over the other."""


def outline(meant: Floats, others: Floats, boundary: Any = None) -> Any:
    """Return a polygon that holds the `meant` positions, and none of the `others` but ties."""
    ground = _cut_ground(meant)
    if boundary is not None:
        ground = ground.union(boundary)
    near = others[shapely.intersects_xy(ground.buffer(_CELL_M), *others.T)]
    return _polygons(ground.difference(_nearer_to(near, meant)) if len(near) else ground)


def share_on_same_ground(one: Floats, other: Floats) -> float:
    """Return the share of the smaller set of positions that lies among the other's."""
    fewer, more = sorted((one, other), key=len)
    if not len(fewer):
        return 0.0
    away_m = KDTree(more, balanced_tree=False).query(fewer, distance_upper_bound=_SAME_GROUND_M)[0]
    return float(np.isfinite(away_m).mean())


def _cut_ground(points: Floats) -> Any:
    """Grow the records on a raster until they merge, fill the holes, and shrink them back."""
    cell_m = max(_CELL_M, np.sqrt(np.ptp(points, axis=0).prod() / _MOST_CELLS))
    bridged = _BRIDGED_M / cell_m
    reach = bridged + _MARGIN_CELLS
    corner = points.min(axis=0) - (reach + 2) * cell_m
    column, row = ((points - corner) // cell_m).astype(int).T
    is_empty = np.ones((row.max() + int(reach) + 3, column.max() + int(reach) + 3), bool)
    is_empty[row, column] = False
    grown = ndimage.binary_fill_holes(
        np.less_equal(ndimage.distance_transform_edt(is_empty), reach)
    )
    inside = np.greater(ndimage.distance_transform_edt(grown), bridged)
    to_metres = Affine(cell_m, 0, corner[0], 0, cell_m, corner[1])
    pieces = shapes(inside.astype(np.uint8), inside, transform=to_metres)
    return shapely.union_all([shape(piece).simplify(cell_m) for piece, _ in pieces])


def _nearer_to(others: Floats, meant: Floats) -> Any:
    """Return the ground that is nearer to one of the `others` than to any `meant` position."""
    # Away from the others, a few meant positions are enough to hold their ground.
    is_near = np.isfinite(KDTree(others).query(meant, distance_upper_bound=2 * _THINNED_M)[0])
    is_near[np.unique(meant // _THINNED_M @ [1, 1j], return_index=True)[1]] = True
    sites, first = np.unique(
        np.vstack([meant[is_near], others]).round(3), axis=0, return_index=True
    )
    frame = shapely.box(*meant.min(axis=0) - 1000, *meant.max(axis=0) + 1000)
    cells = shapely.voronoi_polygons(shapely.multipoints(sites), extend_to=frame, ordered=True)
    theirs = shapely.get_parts(cells)[first >= is_near.sum()]
    return shapely.union_all(shapely.make_valid(theirs)).simplify(1e-4)


def _polygons(ground: Any) -> Any:
    parts = shapely.get_parts(ground)
    return shapely.union_all(parts[shapely.area(parts) > 0])
