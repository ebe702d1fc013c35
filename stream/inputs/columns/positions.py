"""Converts a source's coordinates to degrees, by one rule for tables, shapes and boundaries."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from pyproj import Transformer
from pyproj.exceptions import ProjError

from ...arrays import Floats
from ...errors import AmbiguousInputError, SettingsError
from .units import AUSTRALIA, NORTH_AMERICA

ToDegrees = Callable[[Floats, Floats], tuple[Floats, Floats]]
_MAX_STEP_DEG = 0.05
"""Neighbouring rows further apart than this are metres on a local grid, not degrees."""


def on_earth(lon: Floats, lat: Floats) -> np.ndarray:
    return (np.abs(lon) <= 180) & (np.abs(lat) <= 90)


def region_of(lon: Floats, lat: Floats) -> str | None:
    """Return the part of the world, where that tells how dates and units are written."""
    if np.mean((lon < -52) & (lat > 24)) > 0.5:
        return NORTH_AMERICA
    return AUSTRALIA if np.mean((lon > 112) & (lon < 155) & (lat < -10)) > 0.5 else None


def as_they_are(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    return x, y


@lru_cache(maxsize=16)
def _transformer(crs: str) -> ToDegrees | None:
    if crs == "EPSG:4326":
        return as_they_are
    try:
        return Transformer.from_crs(crs, 4326, always_xy=True).transform
    except ProjError:
        return None


def find_degrees(
    x: Floats, y: Floats, own_crs: str | None, option_crs: str | None, likely_degrees: bool = False
) -> tuple[ToDegrees, str]:
    """Return the conversion of these coordinates to WGS 84 degrees, and the name of their system.

    The source's own CRS holds, or else the user's, unless the numbers cannot be in it. Failing
    both, they are degrees if they look like them: small numbers that lie close together, or with
    `likely_degrees` any that lie on Earth.
    """
    told = np.isfinite(x) & np.isfinite(y) & ((x != 0) | (y != 0))
    x, y = x[told][:20_000], y[told][:20_000]

    def fits(convert: ToDegrees) -> bool:
        return not len(x) or on_earth(*convert(x, y)).mean() >= 0.5

    def swapped(x: Floats, y: Floats) -> tuple[Floats, Floats]:
        return y, x

    def moves_far(convert: ToDegrees) -> bool:
        return np.median(np.hypot(*np.subtract(convert(x, y), (x, y)))) > 3

    steps = np.hypot(np.diff(x), np.diff(y))
    close = likely_degrees or len(x) < 2 or np.median(steps) < _MAX_STEP_DEG
    looks_like_degrees = close and len(x) and (fits(as_they_are) or fits(swapped))
    if option_crs and _transformer(option_crs) is None:
        raise SettingsError(f"unknown CRS {option_crs!r}: give one such as EPSG:32630")
    for crs in (own_crs, option_crs):
        convert = _transformer(crs) if crs else None
        # Metres in a projection are never this small and this close together.
        if convert and fits(convert) and not (looks_like_degrees and moves_far(convert)):
            return convert, str(crs).split('"')[1] if str(crs).endswith("]") else str(crs)
    if close and fits(as_they_are):
        return as_they_are, "degrees"
    if close and fits(swapped):
        return swapped, "degrees, latitude first"
    raise AmbiguousInputError(_crs_question(float(np.median(x)), float(np.median(y)), option_crs))


def agrees_with(crs: str, to_degrees: ToDegrees, x: Floats, y: Floats) -> bool:
    """Whether `crs` would put these coordinates within about ten metres of where they are read."""
    convert = _transformer(crs)
    with np.errstate(invalid="ignore"):
        apart = convert and np.subtract(convert(x[:100], y[:100]), to_degrees(x[:100], y[:100]))
    return apart is not None and not (np.abs(apart) > 1e-4).any()


def _crs_question(x: float, y: float, option_crs: str | None) -> str:
    where = f"its coordinates (about {x:.0f}, {y:.0f})"
    if option_crs:
        return f"{where} cannot be in {option_crs}: check --crs"
    question = f"{where} are not degrees, and it names no CRS that fits them: pass --crs EPSG:CODE"
    if 100_000 < x < 900_000 and 0 < y < 10_000_000:
        question += f". They look like UTM: EPSG:326zz in zone zz at about {y / 111_000:.0f}° N"
        question += f", or EPSG:327zz at about {(10_000_000 - y) / 111_000:.0f}° S"
    return question
