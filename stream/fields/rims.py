"""Where the user's polygons end: what lies just outside one is its rim, and no field of its own."""

import numpy as np

from ..arrays import Flags, Indices
from .areas import EDGE_CELLS, SMALL_FIELD_RECORDS
from .groups import total
from .lattice import FINE
from .survey import Patches


def rim_of(patches: Patches, inside: Flags, group: Indices) -> Indices:
    """For each patch on the rim of the ground `inside`, the nearest patch there. Else -1.

    A rim is a lap or a few turns. Ground that reaches further out is another field's, right up to
    the edge. Patches of different groups are never neighbours.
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
    found[outside] = np.where(FINE.nearest(own, own[beyond][is_field], EDGE_CELLS) < 0, nearest, -1)
    return found
