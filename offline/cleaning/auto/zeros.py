"""Records without grain: mostly the machine was out of the crop, but a crop can also fail."""

import numpy as np

from ....stream.reasons import Reason
from ...field import Flags
from ...grid import Grid, grown
from .windows import changes, near, stretch_ends
from .work import Work

EMPTY = 0.06
"""Of the typical yield."""
OVERRUN_M = 35.0
"""No driver runs on this far past the crop with the header down."""


def without_grain(work: Work) -> Flags:
    """A lone reading of zero within the crop is a fault, and does not count."""
    level_kg_ha = work.level_kg_ha(4.0, work.track.speed_m_s > 0.1)
    unknown = np.isnan(work.yield_kg_ha)
    return (level_kg_ha < EMPTY * work.typical_kg_ha) & ~unknown


def failed_crop(work: Work, empty: Flags, fresh: Flags, grid: Grid) -> Flags:
    """The empty records cut at working speed, on uncut ground, beside others like them."""
    track = work.track
    unsteady = np.isin(work.reasons, [Reason.NEAR_STOP, Reason.SPEED_CHANGE, Reason.POSITION_JUMP])
    working = (work.kept | unsteady) & fresh
    candidate = empty & working
    first, last = stretch_ends(changes(candidate) | track.starts_run)
    in_crop = working & ~empty
    after = np.minimum(last + 1, len(track) - 1)
    enclosed = in_crop[first - 1] & ~track.starts_run[first]
    enclosed &= in_crop[after] & ~track.starts_run[after]
    long = track.along_m[last] - track.along_m[first] > OVERRUN_M
    sure = candidate & work.kept & (enclosed | long)
    poor_beside = work.beside(near(track.along_m, sure, 5.0).astype(float)) == 1
    sure &= poor_beside.any(axis=1)

    # A patch's rim is cut by passes that cross too little of it to be sure by themselves.
    pixel = grid.pixel_of(*track.points_m.T)
    failed = np.zeros(grid.size, bool)
    failed[pixel[sure]] = True
    return candidate & grown(failed.reshape(grid.shape)).ravel()[pixel]
