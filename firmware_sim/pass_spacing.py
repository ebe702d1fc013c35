"""Takes a real receiver's drift out of a logged route.

Drivers keep the header full, so the small gaps and overlaps between a log's passes are mostly
position error. The true track is the logged one, shifted sideways towards the usual spacing.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from ..stream.arrays import Flags, Floats

TOLERANCE = 1 / 3
"""Passes further than this share of a header from the usual spacing truly lie so: a part-width
pass, or a strip left uncut."""
_ROUNDS = 60
_SMOOTHING_M = 4.0
"""Each round smooths the shift over this, so that it changes as slowly as a receiver's error."""
_KEPT = 0.99
"""Each round keeps this share of the shift, so that no block of passes wanders off."""


def evenly_spaced(path_m: Floats, cutting: Flags, width_m: float) -> Floats:
    """Shift a path towards evenly spaced passes.

    `path_m` holds east and north of each record, machine by machine in the order driven.
    """
    place = path_m[:, 0] + 1j * path_m[:, 1]
    steps = np.diff(place)
    ahead, behind = np.append(steps, steps[-1]), np.append(steps[0], steps)
    # The shorter step never leads across a gap in the log.
    heading = np.exp(1j * np.angle(np.where(np.abs(ahead) < np.abs(behind), ahead, behind)))
    step_m = float(np.median(np.abs(ahead[cutting])))
    sides = np.array([1j * heading, -1j * heading])

    rows = np.flatnonzero(cutting)
    wanted = place + sides * width_m
    _, nearest = cKDTree(path_m[rows]).query(np.stack([wanted.real, wanted.imag], axis=-1))
    beside = rows[nearest]
    offset_m = (place[beside] - place) / sides
    adjoins = cutting & (np.abs((heading[beside] / heading).real) > 0.95)
    adjoins &= np.abs(offset_m.imag) < max(step_m, 2.0)
    adjoins &= np.abs(offset_m.real - width_m) < 0.5 * width_m
    if not adjoins.any():
        return path_m
    spacing_m = np.median(offset_m.real[adjoins])
    adjoins &= np.abs(offset_m.real - spacing_m) < TOLERANCE * width_m

    shift = np.zeros_like(place)
    for _ in range(_ROUNDS):
        too_far_m = (offset_m + (shift[beside] - shift) / sides).real - spacing_m
        pull = (adjoins * too_far_m * sides).sum(axis=0) / 3
        shift = _KEPT * ndimage.gaussian_filter1d(shift + pull, _SMOOTHING_M / max(step_m, 0.1))
    return path_m + np.column_stack([shift.real, shift.imag])
