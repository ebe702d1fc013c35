"""Positions on the ground: which are usable, how far apart they are, and their UTM zone."""

from functools import lru_cache
from typing import Any

import numpy as np
from pyproj import Transformer

from .arrays import Floats

WGS84_EPSG = 4326
METRES_PER_DEGREE = 111_195.0
"""The length of a degree of latitude, on a sphere of the Earth's mean radius."""


def has_position(lon: Any, lat: Any) -> Any:
    """Whether positions are usable. Receivers without a fix send 0, 0, and UTM ends near the
    poles."""
    return (abs(lon) <= 180) & (abs(lat) <= 85) & ((lon != 0) | (lat != 0))


def offsets_m(lon: Any, lat: Any, from_lon: Any, from_lat: Any) -> tuple[Any, Any]:
    """Metres east and north, for numbers or arrays. Good over a few kilometres."""
    east = ((lon - from_lon + 180) % 360 - 180) * np.cos(np.radians(from_lat))
    return east * METRES_PER_DEGREE, (lat - from_lat) * METRES_PER_DEGREE


def steps_between_m(lon: Floats, lat: Floats) -> Floats:
    """The distance from each position to the next: one value fewer than there are positions."""
    return np.hypot(*offsets_m(lon[1:], lat[1:], lon[:-1], lat[:-1]))


def utm_epsg(lon: float, lat: float) -> int:
    """The EPSG code of the WGS 84 UTM zone in which Sentinel-2 serves a position.

    Its tiles follow MGRS, whose zones are widened over western Norway and Svalbard.
    """
    zone = int((lon + 180) // 6) % 60 + 1
    if 56 <= lat < 64 and 3 <= lon < 6:
        zone = 32
    elif lat >= 72 and 0 <= lon < 42:
        zone = 31 + 2 * int((lon + 3) // 12)
    return (32600 if lat >= 0 else 32700) + zone


@lru_cache(maxsize=16)
def to_metres(epsg: int) -> Transformer:
    """Transforms (lon, lat) to (east, north). A position that fails comes back infinite."""
    return Transformer.from_crs(WGS84_EPSG, epsg, always_xy=True)


@lru_cache(maxsize=16)
def to_degrees(epsg: int) -> Transformer:
    """Transforms (east, north) to (lon, lat)."""
    return Transformer.from_crs(epsg, WGS84_EPSG, always_xy=True)
