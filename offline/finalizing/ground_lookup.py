"""Which of today's fields lie on a piece of ground that was marked in an earlier run."""

from collections.abc import Sequence

import numpy as np

from ...stream.arrays import Floats
from ...stream.fields.lattice import FINE
from .index import Points
from .planning import PlannedField

LEAST_SHARE = 0.2
"""A field is on the ground if it holds this share of the points. Neighbours share fewer cells."""


def marking_points(lon: Floats, lat: Floats, most: int = 25) -> Points:
    """Points from all over a field, whose positions are given in the order driven."""
    rows = np.linspace(0, len(lon) - 1, min(most, len(lon))).astype(int)
    return list(zip(lon[rows].round(7).tolist(), lat[rows].round(7).tolist(), strict=True))


def fields_on(
    grounds: Sequence[Points], fields: Sequence[PlannedField]
) -> list[dict[int, set[int]]]:
    """Find the fields on each ground: a field's index, with the ground's points that it holds."""
    found: list[dict[int, set[int]]] = [{} for _ in grounds]
    if not any(grounds):
        return found
    owners = [(ground, n) for ground, points in enumerate(grounds) for n in range(len(points))]
    cell = FINE.keys(*np.array([point for points in grounds for point in points]).T)
    order = np.argsort(cell)
    cell = cell[order]
    for number, field in enumerate(fields):
        own = np.unique(FINE.keys(field.lon, field.lat))
        near = slice(cell.searchsorted(own[0]), cell.searchsorted(own[-1], "right"))
        for row in order[near][own[own.searchsorted(cell[near])] == cell[near]].tolist():
            ground, point = owners[row]
            found[ground].setdefault(number, set()).add(point)
    return found
