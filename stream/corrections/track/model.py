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
"""A U-turn is recognised from the headings this far before and after a record."""
SCRAMBLED = 0.1
"""If this share of the steps are leaps, the records are not in the order driven."""


@dataclass(frozen=True)
class Track:
    """All machines' records, one machine after another, each in the order driven."""

    record: Indices
    """Each record's index in the log."""
    machine: Indices
    starts_run: Flags
    """Whether the record begins a run, which is a stretch logged without a pause."""
    jumped: Flags
    """Whether the position leapt off the track, and was replaced."""
    assumed_rate: Flags
    """Whether the logging rate had to be assumed, for want of a clock and a speed."""
    when_s: Floats
    """A time that orders the records, also between machines."""
    interval_s: Floats
    speed_m_s: Floats
    header_down: Flags
    points_m: Floats
    """The positions after jumps were mended and jitter was smoothed."""
    ahead: Floats
    """The unit vector in the direction of travel."""
    turn_deg_m: Floats
    time_s: Floats
    """The time driven. It rises through the whole track, with a gap between runs."""
    along_m: Floats
    """The distance driven. It rises through the whole track, with a gap between runs."""

    def __len__(self) -> int:
        return len(self.record)

    @cached_property
    def step_m(self) -> Floats:
        return self.speed_m_s * self.interval_s

    @property
    def place_m(self) -> Planar:
        """The positions as complex numbers, east + i north, so that a product is a rotation."""
        return self.points_m.view(complex)[:, 0]

    @property
    def heading(self) -> Planar:
        """The directions of travel as complex numbers."""
        return self.ahead.view(complex)[:, 0]

    @cached_property
    def followed(self) -> Flags:
        """Whether each record is part of a run long enough to give a heading and a speed."""
        first, last = stretch_ends(self.starts_run)
        return last - first >= 2

    @cached_property
    def in_order(self) -> bool:
        """Whether the records follow the way that was driven."""
        return bool(self.starts_run.mean() < SCRAMBLED)

    def passes(self, cutting: Flags, turning: Flags) -> Indices:
        """Number the passes. One ends where the machine leaves the crop, turns or stops logging.

        Records without a heading share pass 0.
        """
        starts = self.starts_run | changes(cutting) | changes(turning)
        return np.where(self.followed, np.cumsum(starts), 0)

    def turning_back(self, turning: Flags) -> Flags:
        """Which turning records are part of a U-turn into the next pass, rather than a corner."""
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
        """The grid of pixels that covers the track, with a margin."""
        (west, east), (south, north) = ((each.min(), each.max()) for each in self.points_m.T)
        return Grid.around(0, west - margin_m, south - margin_m, east + margin_m, north + margin_m)

    def pixels(self) -> tuple[Grid, Indices]:
        """The track's grid and each record's pixel, for comparing records that lie close."""
        grid = self.grid()
        return grid, grid.pixel_of(*self.points_m.T)

    def machine_medians(self, values: Floats, among: Flags, default: float = np.nan) -> Floats:
        """The median of each machine's chosen values, indexed by machine."""
        edges = np.searchsorted(self.machine, np.arange(self.machine[-1]), "right")
        parts = np.split(np.where(among, values, np.nan), edges)
        return np.array([median_of(part, default) for part in parts])

    def by_machine(self, values: Floats, among: Flags, default: float = np.nan) -> Floats:
        """For each record, the median of its machine's chosen values."""
        return self.machine_medians(values, among, default)[self.machine]
