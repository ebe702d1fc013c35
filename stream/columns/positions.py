"""From a source's coordinates to degrees, by one rule for tables, shapes and boundaries."""

from collections.abc import Callable

import numpy as np

from ..errors import AmbiguousInputError, SettingsError
from .table import Floats

ToDegrees = Callable[[Floats, Floats], tuple[Floats, Floats]]
_MAX_STEP_DEG = 0.05
"""Neighbouring rows further apart than this are metres on a local grid, not degrees."""


def on_earth(lon: Floats, lat: Floats) -> np.ndarray:
    return (np.abs(lon) <= 180) & (np.abs(lat) <= 90)


def as_they_are(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    return x, y


def _swapped(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    return y, x


def _transformer(crs: str) -> ToDegrees | None:
    from pyproj import CRS, Transformer
    from pyproj.exceptions import ProjError

    try:
        source = CRS.from_user_input(crs)
        if source.equals("EPSG:4326", ignore_axis_order=True):
            return as_they_are
        return Transformer.from_crs(source, 4326, always_xy=True).transform
    except ProjError:
        return None


def find_degrees(
    x: Floats, y: Floats, own_crs: str | None, option_crs: str | None, named_degrees: bool = False
) -> tuple[ToDegrees, str]:
    """How to turn these coordinates into WGS 84 longitude and latitude, and that in words.

    The source's own CRS holds unless the numbers cannot be in it. Then come degrees, where the
    numbers look like them, and then the user's CRS.
    """
    told = np.isfinite(x) & np.isfinite(y) & ((x != 0) | (y != 0))
    x, y = x[told][:20_000], y[told][:20_000]

    def fits(convert: ToDegrees) -> bool:
        return not len(x) or on_earth(*convert(x, y)).mean() >= 0.5

    steps = np.hypot(np.diff(x), np.diff(y))
    close = named_degrees or len(x) < 2 or np.median(steps) < _MAX_STEP_DEG
    own = _transformer(own_crs) if own_crs else None
    option = _transformer(option_crs) if option_crs else None
    if option_crs and option is None:
        raise SettingsError(f"unknown CRS {option_crs!r}: give one such as EPSG:32630")
    # Metres in a projection are never this small and this close: the .prj is not this file's.
    degrees_for_sure = len(x) > 10 and close and fits(as_they_are)
    if own and fits(own) and not (degrees_for_sure and np.abs(own(x, y)[1] - y).min() > 1):
        return own, str(own_crs).split('"')[1] if '"' in str(own_crs) else str(own_crs)
    if close and fits(as_they_are):
        return as_they_are, "degrees"
    if close and fits(_swapped):
        return _swapped, "degrees, latitude first"
    if option and fits(option):
        return option, str(option_crs)
    raise AmbiguousInputError(_crs_question(float(np.median(x)), float(np.median(y)), option_crs))


def _crs_question(x: float, y: float, option_crs: str | None) -> str:
    where = f"its coordinates (about {x:.0f}, {y:.0f})"
    if option_crs:
        return f"{where} cannot be in {option_crs}: check --crs"
    question = f"{where} are not degrees and it does not say their CRS: pass --crs EPSG:CODE"
    if 100_000 < x < 900_000 and 0 < y < 10_000_000:
        north, south = y / 111_000, (10_000_000 - y) / 111_000
        question += (
            f". They look like UTM: EPSG:326zz in zone zz north (latitude about {north:.0f}° N), "
            f"or EPSG:327zz south (about {south:.0f}° S)"
        )
    return question
