"""Degrees to metres and back. Distances are always taken in a UTM zone."""

from functools import lru_cache

from pyproj import Transformer

WGS84_EPSG = 4326


def utm_epsg(lon: float, lat: float) -> int:
    """The EPSG code of the WGS 84 UTM zone that holds a position."""
    zone = int((lon + 180) // 6) % 60 + 1
    return (32600 if lat >= 0 else 32700) + zone


@lru_cache(maxsize=16)
def to_metres(epsg: int) -> Transformer:
    """Transforms (lon, lat) to (east, north). A position that fails comes back infinite."""
    return Transformer.from_crs(WGS84_EPSG, epsg, always_xy=True)


@lru_cache(maxsize=16)
def to_degrees(epsg: int) -> Transformer:
    """Transforms (east, north) to (lon, lat)."""
    return Transformer.from_crs(epsg, WGS84_EPSG, always_xy=True)
