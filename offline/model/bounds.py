"""Bounding boxes in degrees."""

import math
from collections.abc import Sequence

import numpy as np

from ...stream.arrays import Floats
from ...stream.geo import METRES_PER_DEGREE, has_position

Bounds = tuple[float, float, float, float]
"""West, south, east and north."""

_MARGIN_M = 50.0
"""How far a field's records may lie outside the bounds of its survey."""


def bounds_of(lon: Floats, lat: Floats) -> Bounds | None:
    """Return the bounds of the usable positions, or `None` if there are none."""
    placed = has_position(lon, lat)
    if not placed.any():
        return None
    lon, lat = lon[placed], lat[placed]
    return float(lon.min()), float(lat.min()), float(lon.max()), float(lat.max())


def meet(one: Bounds | None, other: Bounds | None) -> bool:
    """Whether two boxes overlap, or nearly do."""
    if not (one and other):
        return False
    west, south, east, north = widened(one, _MARGIN_M)
    return other[0] <= east and other[2] >= west and other[1] <= north and other[3] >= south


def widened(bounds: Bounds, margin_m: float) -> Bounds:
    west, south, east, north = bounds
    tall = margin_m / METRES_PER_DEGREE
    wide = tall / math.cos(math.radians(north))
    return west - wide, south - tall, east + wide, north + tall


def overlapping(bounds: Bounds, others: Sequence[Bounds] | Floats) -> list[int]:
    """The indices of the `others` that overlap `bounds`, or nearly do."""
    own = widened(bounds, _MARGIN_M)
    west, south, east, north = np.reshape(others, (-1, 4)).T
    meets = (west <= own[2]) & (east >= own[0]) & (south <= own[3]) & (north >= own[1])
    return np.flatnonzero(meets).tolist()
