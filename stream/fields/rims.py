"""Where the user's polygons end: what lies just outside one is its rim, and no field of its own."""

import numpy as np

from ..arrays import Flags, Indices
from .areas import EDGE_CELLS, SMALL_FIELD_RECORDS
from .groups import distinct, median, numbered, total
from .lattice import FINE
from .survey import Patches

_DEEPEST_RIM_M = 13.0
"""One pass of a wide header is less deep than this, and two of a usual one are deeper."""
_CORNER_CELLS = 6
"""A corner that a polygon cuts off is still its rim, up to this size: a quarter of a hectare."""


def rim_of(patches: Patches, inside: Flags, group: Indices) -> Indices:
    """For each patch on the rim of the ground `inside`, the nearest patch there. Else -1.

    A rim is one lap or a few turns. Ground that is deeper, or reaches further out, is another
    field's, right up to the edge. Patches of different groups are never neighbours.
    """
    found, outside = np.full(len(patches), -1), np.flatnonzero(~inside)
    if not (inside.any() and len(outside)):
        return found
    keys = patches.keys(group)
    own, targets = keys[outside], keys[inside]
    nearest = np.append(np.flatnonzero(inside), -1)[FINE.nearest(own, targets, EDGE_CELLS)]
    beyond = np.flatnonzero((FINE.nearest(own, targets, 1) < 0) & (patches.grain[outside] > 0))
    piece = FINE.pieces(own[beyond], 1)
    is_field = total(piece, patches.grain[outside][beyond]) >= 3 * SMALL_FIELD_RECORDS
    is_field |= total(piece, nearest[beyond] < 0) > 0
    rim = np.where(FINE.nearest(own, own[beyond][is_field], EDGE_CELLS) < 0, nearest, -1)

    near = np.flatnonzero((rim >= 0) & (patches.grain[outside] > 0))
    piece = FINE.pieces(own[near], 1)
    # The grain of a piece, over that of as many whole cells as it touches, is its depth in cells.
    in_a_cell = median(group, total(numbered(keys), patches.grain), patches.grain)[outside][near]
    edge_cells = distinct(piece, keys[rim[near]])
    grain = total(piece, patches.grain[outside][near])
    is_deep = (FINE.size_m * grain / (edge_cells * in_a_cell) > _DEEPEST_RIM_M) & (edge_cells > 2)
    small_field = total(group, patches.grain * inside)[outside][near] / 4
    rim[near[is_deep & (grain > np.minimum(_CORNER_CELLS * in_a_cell, small_field))]] = -1
    found[outside] = rim
    return found
