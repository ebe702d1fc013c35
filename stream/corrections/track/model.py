"""The machines' tracks: where each was, how fast it went and which way it pointed.

A record stands for the strip between the position before it and its own.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Flags, Floats, Indices, Planar
from ...grid import PIXEL_M, Grid
from ..windows import changes, median_of, stretch_ends

U_TURN_M = 20.0
"""A turn into the next pass is over within this distance, to either side of any part of it."""
SCRAMBLED = 0.1
"""When this share of the steps are leaps, the records are not in the order driven."""


@dataclass(frozen=True)
class Track:
    """All machines' records, one machine after another, each in the order driven."""

    record: Indices
    """The record's place in the log."""
    machine: Indices
    starts_run: Flags
    """A run is logged without a pause."""
    jumped: Flags
    assumed_rate: Flags
    when_s: Floats
    """Tells which of two records was cut first."""
    interval_s: Floats
    speed_m_s: Floats
    header_down: Flags
    points_m: Floats
    """Smoothed, with jumps mended."""
    ahead: Floats
    """The unit vector of travel."""
    turn_deg_m: Floats
    time_s: Floats
    along_m: Floats
    """Like `time_s`, it rises through the whole track, with a gap between runs."""

    def __len__(self) -> int:
        return len(self.record)

    @cached_property
    def step_m(self) -> Floats:
        return self.speed_m_s * self.interval_s

    @property
    def place_m(self) -> Planar:
        """`points_m` as complex numbers, east + i north, which makes rotations products."""
        return self.points_m.view(complex)[:, 0]

    @property
    def heading(self) -> Planar:
        """`ahead` as complex numbers."""
        return self.ahead.view(complex)[:, 0]

    @cached_property
    def followed(self) -> Flags:
        """The record is part of a run long enough to give a heading and a speed."""
        first, last = stretch_ends(self.starts_run)
        return last - first >= 2

    @cached_property
    def in_order(self) -> bool:
        return bool(self.starts_run.mean() < SCRAMBLED)

    def passes(self, cutting: Flags, turning: Flags) -> Indices:
        """Number the passes. One ends where the machine leaves the crop, turns or stops logging.

        Records without a heading share pass 0.
        """
        starts = self.starts_run | changes(cutting) | changes(turning)
        return np.where(self.followed, np.cumsum(starts), 0)

    def turning_back(self, turning: Flags) -> Flags:
        """The turning records that are part of a turn into the next pass, and no mere corner."""
        first, last = stretch_ends(self.starts_run)
        rows = np.flatnonzero(turning)
        before, after = (
            np.searchsorted(self.along_m, self.along_m[rows] + side * U_TURN_M).clip(
                first[rows], last[rows]
            )
            for side in (-1, 1)
        )
        back = np.zeros(len(self), bool)
        back[rows] = (self.heading[before] * self.heading[after].conj()).real < -0.5
        return back

    def grid(self, margin_m: float = PIXEL_M) -> Grid:
        """Pixels that cover the track."""
        (west, east), (south, north) = ((each.min(), each.max()) for each in self.points_m.T)
        return Grid.around(0, west - margin_m, south - margin_m, east + margin_m, north + margin_m)

    def pixels(self) -> tuple[Grid, Indices]:
        """That grid and each record's pixel, for comparing records that lie close together."""
        grid = self.grid()
        return grid, grid.pixel_of(*self.points_m.T)

    def machine_medians(self, values: Floats, among: Flags, default: float = np.nan) -> Floats:
        """By machine number, the median of its chosen values."""
        edges = np.searchsorted(self.machine, np.arange(self.machine[-1]), "right")
        parts = np.split(np.where(among, values, np.nan), edges)
        return np.array([median_of(part, default) for part in parts])

    def by_machine(self, values: Floats, among: Flags, default: float = np.nan) -> Floats:
        """For each record, its machine's median of the chosen values."""
        return self.machine_medians(values, among, default)[self.machine]
