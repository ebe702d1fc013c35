"""Where records lie against a field's bounds: west, south, east and north of its first record."""

import numpy as np

from ...arrays import Flags
from ...fields.groups import connected, rows_by
from ...fields.survey import LEAP_M
from ...geo import offsets_m
from .field import BoxField
from .rows import Rows

_MAX_BOUNDS_M2 = 25e6
"""A square of 5 km bounds a map's memory. What is cut beyond it starts another field."""


def by_place(rows: Rows) -> list[Rows]:
    """Parts a stretch where its positions leap, as with bad fixes, and joins what lies together."""
    if not len(rows):
        return []
    east_m, north_m = offsets_m(rows["lon"], rows["lat"], rows["lon"][0], rows["lat"][0])
    place = east_m + 1j * north_m
    if np.abs(np.diff(place)).max(initial=0) < LEAP_M:
        return [rows]
    close = np.nonzero(np.abs(place - place[:, None]) < LEAP_M)
    return [rows[own] for own in rows_by(connected(len(rows), close[0], close[1]))]


def bounds_of(field: BoxField, rows: Rows) -> list[float]:
    east_m, north_m = offsets_m(rows["lon"], rows["lat"], field.lon, field.lat)
    return [float(value) for value in (east_m.min(), north_m.min(), east_m.max(), north_m.max())]


def within(field: BoxField, rows: Rows, margin_m: float) -> Flags:
    east_m, north_m = offsets_m(rows["lon"], rows["lat"], field.lon, field.lat)
    west, south, east, north = field.bounds_m
    beyond_m = np.max([west - east_m, south - north_m, east_m - east, north_m - north], axis=0)
    return beyond_m < margin_m


def shifted_bounds(field: BoxField, origin: BoxField) -> list[float]:
    """A field's bounds, measured from where another was begun."""
    shift_m = [*offsets_m(field.lon, field.lat, origin.lon, origin.lat)] * 2
    return np.add(field.bounds_m, shift_m).tolist()


def gap_m(one: list[float], other: list[float]) -> float:
    return max(max(one[at] - other[at + 2], other[at] - one[at + 2]) for at in (0, 1))


def fits_one_map(field: BoxField, bounds_m: list[float]) -> bool:
    west, south, east, north = union(field.bounds_m, bounds_m)
    return (east - west) * (north - south) <= _MAX_BOUNDS_M2


def union(one: list[float], other: list[float]) -> list[float]:
    return [*map(min, one[:2], other[:2]), *map(max, one[2:], other[2:])]
