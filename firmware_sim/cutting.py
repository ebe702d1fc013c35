"""Cutting the crop: each piece of ground gives its grain once, to the first header over it."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import shapely
from numba import njit
from numpy.typing import NDArray

from ..stream.arrays import Flags, Floats
from .crop import StandingCrop
from .drive import TrueDrive

MAX_CELLS = 120_000_000
CELL_M = 0.2
CELL_ANGLE_RAD = 0.4
"""The cells lie askew to the passes, so that their edges do not bias a pass's width."""
_TO_CELLS = np.array(
    [
        [math.cos(CELL_ANGLE_RAD), -math.sin(CELL_ANGLE_RAD)],
        [math.sin(CELL_ANGLE_RAD), math.cos(CELL_ANGLE_RAD)],
    ]
)
SAMPLES_ACROSS = 8
OUTSIDE, STANDING, CUT, CUT_UNLOGGED = range(4)
"""The states of a cell."""


class Intake(NamedTuple):
    """What one machine cuts in each time step."""

    grain_kg: Floats
    area_m2: Floats


class Stubble:
    """Which of the field is still standing, on fine cells."""

    def __init__(self, crop: StandingCrop) -> None:
        from rasterio.features import rasterize

        self._crop = crop
        outline = shapely.get_coordinates(crop.boundary) @ _TO_CELLS
        self._corner_m = outline.min(axis=0) - 1
        span_m = outline.max(axis=0) + 1 - self._corner_m
        self._cell_m = max(CELL_M, math.sqrt(span_m.prod() / MAX_CELLS))
        columns, rows = (span_m / self._cell_m).astype(int) + 1
        in_cells = shapely.Polygon((outline - self._corner_m) / self._cell_m)
        self._states = rasterize([(in_cells, STANDING)], (rows, columns), dtype="uint8")

    def states(self, points_m: Floats) -> NDArray[np.uint8]:
        """The state of the cell under each point. The points must lie inside the boundary."""
        column, row = self._cells(points_m).astype(int).T
        return self._states[row, column]

    def cut(self, drives: list[TrueDrive]) -> list[Intake]:
        """Drives all machines at once, in the order of their clocks."""
        lefts = [np.column_stack([-np.sin(d.heading_rad), np.cos(d.heading_rad)]) for d in drives]
        ends = [
            np.hstack([self._cells(d.points_m + side * left * d.width_m / 2) for side in (-1, 1)])
            for d, left in zip(drives, lefts, strict=True)
        ]
        now, before = np.vstack(ends), np.vstack([np.vstack([e[:1], e[:-1]]) for e in ends])
        down = np.concatenate([d.cutting for d in drives])
        logged = np.concatenate([d.logged for d in drives])
        order = np.argsort(np.concatenate([d.time_s for d in drives]), kind="stable")
        cells = np.zeros((len(now), SAMPLES_ACROSS))
        _sweep(self._states, before, now, order[down[order]], logged, cells)

        by_drive = np.split(cells, np.cumsum([len(d.time_s) for d in drives])[:-1])
        return [self._intake(*each) for each in zip(drives, lefts, by_drive, strict=True)]

    def _intake(self, drive: TrueDrive, left: Floats, cells: Floats) -> Intake:
        grain_kg = np.zeros(len(cells))
        for part in range(SAMPLES_ACROSS):
            offset_m = left * drive.width_m * ((part + 0.5) / SAMPLES_ACROSS - 0.5)
            grain_kg += cells[:, part] * self._crop.yield_kg_ha(*(drive.points_m + offset_m).T)
        return Intake(grain_kg * (self._cell_m**2 / 10_000), cells.sum(axis=1) * self._cell_m**2)

    def _cells(self, points_m: Floats) -> Floats:
        return (points_m @ _TO_CELLS - self._corner_m) / self._cell_m


@njit(error_model="numpy")
def _sweep(
    states: NDArray[np.uint8],
    before: Floats,
    now: Floats,
    steps: np.ndarray,
    logged: Flags,
    cells: Floats,
) -> None:
    """Clear the cells between each step's two header lines; count them by part of the header."""
    for step in steps:
        ax, ay, bx, by = before[step, 0], before[step, 1], before[step, 2], before[step, 3]
        dx, dy, cx, cy = now[step, 0], now[step, 1], now[step, 2], now[step, 3]
        outline = ((ax, ay, bx, by), (bx, by, cx, cy), (cx, cy, dx, dy), (dx, dy, ax, ay))
        length2 = (cx - dx) ** 2 + (cy - dy) ** 2
        first_row = max(math.ceil(min(ay, by, cy, dy) - 0.5), 0)
        for row in range(first_row, min(math.ceil(max(ay, by, cy, dy) - 0.5), states.shape[0])):
            y, west, east = row + 0.5, 1e9, -1e9
            for x0, y0, x1, y1 in outline:
                if (y0 <= y) != (y1 <= y):
                    x = x0 + (x1 - x0) * (y - y0) / (y1 - y0)
                    west, east = min(west, x), max(east, x)
            end = min(math.ceil(east - 0.5), states.shape[1])
            for column in range(max(math.ceil(west - 0.5), 0), end):
                if states[row, column] == STANDING:
                    states[row, column] = CUT if logged[step] else CUT_UNLOGGED
                    across = ((column + 0.5 - dx) * (cx - dx) + (y - dy) * (cy - dy)) / length2
                    cells[step, min(max(int(across * SAMPLES_ACROSS), 0), SAMPLES_ACROSS - 1)] += 1


with suppress(RuntimeError):  # No folder can be written, so each run compiles anew.
    _sweep.enable_caching()
