"""Where the user's polygons end: what lies just outside one is its rim, and no field of its own."""

import numpy as np

from ..arrays import Flags, Indices
from .groups import distinct, median, numbered, total
from .lattice import FINE
from .survey import Patches, State

_DEEPEST_RIM_M = 13.0
"""One pass of a wide header is less deep than this, and two of a usual one are deeper."""
_REACH_CELLS = 5
"""The tip of a corner lies this close to the ground that it belongs to, inside or outside."""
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
    grain = (patches.grain * (patches.state == State.CUTTING))[outside]
    nearest = np.append(np.flatnonzero(inside), -1)[FINE.nearest(own, targets, _REACH_CELLS)]
    in_a_cell = median(group, total(numbered(keys), patches.grain), patches.grain)[outside]
    in_a_corner = np.minimum(
        _CORNER_CELLS * in_a_cell, total(group, patches.grain * inside)[outside] / 4
    )

    beyond = np.flatnonzero((FINE.nearest(own, targets, 1) < 0) & (grain > 0))
    piece = FINE.pieces(own[beyond], 1)
    is_field = total(piece, grain[beyond]) > in_a_corner[beyond] / 2
    is_field |= total(piece, nearest[beyond] < 0) > 0
    rim = np.where(FINE.nearest(own, own[beyond][is_field], _REACH_CELLS) < 0, nearest, -1)

    near = np.flatnonzero((rim >= 0) & (grain > 0))
    piece = FINE.pieces(own[near], 1)
    in_piece = total(piece, grain[near])
    # The grain of a piece, over that of as many whole cells as it touches, is its depth in cells.
    depth_m = FINE.size_m * in_piece / (distinct(piece, keys[rim[near]]) * in_a_cell[near])
    rim[near[(depth_m > _DEEPEST_RIM_M) & (in_piece > in_a_corner[near])]] = -1
    found[outside] = rim
    return found
