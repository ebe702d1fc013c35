"""Overrule a header switch or a speed that would cost a harvest."""

from dataclasses import replace

import numpy as np

from ....stream.arrays import Indices
from ..groups import distinct, numbered, total
from .areas import EDGE_CELLS, YARD_CELLS, is_broad
from .cells import FINE
from .survey import Patches, State

_LEAST_CUTTING_SHARE = 0.1
"""With a working switch and speed, nearly all of a file's grain comes while cutting."""


def with_trusted_states(patches: Patches, file: Indices) -> Patches:
    """Grain that came with the header up or at road speed was cut all the same, if it is nearly
    all of its file's grain or covers a whole field."""
    cutting = patches.state == State.CUTTING
    wrong = total(file, patches.grain * cutting) < _LEAST_CUTTING_SHARE * total(file, patches.grain)
    if not (patches.state >= State.EMPTY).any():
        wrong[:] = True
    placed = patches.state != State.UNPLACED
    rows = np.flatnonzero(placed & ~wrong & ~cutting & (patches.grain > patches.records / 2))
    if len(rows) >= YARD_CELLS:
        keys = FINE.keys(
            np.nan_to_num(patches.lon), np.nan_to_num(patches.lat), numbered(patches.year)
        )
        # Grain still flows in the turns beside a field.
        rows = rows[FINE.nearest(keys[rows], keys[cutting], EDGE_CELLS) < 0]
        rows = rows[is_broad(patches[rows], keys[rows])]
        wrong[rows] = distinct(FINE.pieces(keys[rows], 1), keys[rows]) >= YARD_CELLS
    state = np.where(patches.grain > 0, State.CUTTING, State.EMPTY)
    return replace(patches, state=np.where(wrong & placed, state, patches.state))
