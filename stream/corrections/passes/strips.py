"""The strips of ground that the headers passed over, and where each header's line crosses them.

The line of a header, extended to both sides, crosses the adjoining passes and any pass that it
overlaps. The crossings are found once; `abeam.py` reads them. A *strip* is the
ground under one record's header, or under a few short records' together.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Flags, Floats, Indices, Planar, batches
from ...grid import shifted_copies
from ...threads import in_threads, side_by_side
from ..track.model import Track
from ..windows import changes
from .line_index import LineIndex

MIN_STRIP_M = 2.0
"""A dense log's records are joined into strips this long, so the work follows the ground."""
PARALLEL_COSINE = 0.9
"""Passes within 26° of each other count as parallel, which allows for curves."""
REACH_HEADERS = 2.3
"""A header's line extends this many headers to each side, to reach across one missing pass."""
_LEAST_LENGTH_M = 0.05
"""The shortest strip that cuts anything. A shorter one is a standing machine's jitter."""
_BATCH_LINES = 3_000
"""Lines are drawn this many at a time, so that the working arrays fit the processor's cache."""


class CrossedLines(NamedTuple):
    """A batch of header lines, with an entry for each strip that crosses one of them.

    These are the largest arrays that a field holds in memory, so they have 32 bits.
    """

    strips: Indices
    """The strip that each line belongs to."""
    line: Indices
    """For each crossing, the index of its line in `strips`."""
    other: Indices
    """For each crossing, the strip that is crossed."""
    right_m: Floats
    left_m: Floats
    """Where the line enters and leaves the other strip, in metres to the left of the antenna."""
    parallel: Flags

    @property
    def offset_m(self) -> Floats:
        return (self.right_m + self.left_m) / 2

    def of_lines(self, chosen: Flags) -> "CrossedLines":
        """Keep only the chosen lines and their crossings."""
        if chosen.all():
            return self
        entries = np.flatnonzero(chosen.take(self.line))
        line = (np.cumsum(chosen) - 1).take(self.line[entries])
        return CrossedLines._make(
            (self.strips[chosen], line, *(each[entries] for each in self[2:]))
        )

    @classmethod
    def joined(cls, parts: Sequence["CrossedLines"]) -> "CrossedLines":
        """Join batches into one, with full-size indices that numpy need not convert at each use."""
        starts = np.cumsum([0, *(len(part.strips) for part in parts)])
        parts = [
            part._replace(line=part.line + start, other=part.other.astype(np.intp))
            for part, start in zip(parts, starts[:-1, None], strict=True)
        ]
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))


class Crossings(NamedTuple):
    """All the crossings of a field."""

    strip: Indices
    """The strip that each record of the track belongs to."""
    middle: Indices
    """The record in the middle of each strip."""
    batches: list[CrossedLines]

    def visit(
        self, chosen: Callable[[CrossedLines], Flags], work: Callable[[CrossedLines], None]
    ) -> None:
        """Run `work` on the lines chosen from each batch, regrouped into batches of the usual size.

        Batches run side by side, so `work` may write only to the entries of its own lines.
        """
        groups, count = [], _BATCH_LINES
        for batch in self.batches:
            if count >= _BATCH_LINES:
                groups, count = [*groups, []], 0
            lines = chosen(batch)
            groups[-1].append((batch, lines))
            count += np.count_nonzero(lines)

        def run(group: list[tuple[CrossedLines, Flags]]) -> None:
            work(CrossedLines.joined([batch.of_lines(lines) for batch, lines in group]))

        in_threads(run, groups)


def corners_m(
    track: Track, first: Indices, last: Indices, right_m: Floats, left_m: Floats
) -> Floats:
    """Quadrilaterals from before the first records to the last, between two lateral offsets.

    The result's shape is (quadrilaterals, 4 corners, x and y).
    """
    place, ahead = track.place_m, track.heading
    begins = track.starts_run[first]
    before = np.where(begins, first, first - 1)
    back = place[before] - begins * ahead[first] * track.step_m[first]
    # Strips meet edge to edge, unless the track doubles back.
    straight = (ahead[before] * ahead[first].conj()).real > PARALLEL_COSINE
    back_left, front_left = 1j * ahead[np.where(straight, before, first)], 1j * ahead[last]
    corners = np.empty((len(first), 4), complex)
    corners[:, 0], corners[:, 3] = back + back_left * right_m, back + back_left * left_m
    corners[:, 1] = place[last] + front_left * right_m
    corners[:, 2] = place[last] + front_left * left_m
    return corners.view(np.float64).reshape(-1, 4, 2)


def find_crossings(
    track: Track,
    width_m: Floats,
    full_width_m: Floats,
    cutting: Flags,
    max_lines: int | None = None,
) -> Crossings:
    """Where the header lines of the cutting records cross each other's strips.

    With `max_lines`, only an even sample of the lines is drawn.
    """
    starts = track.starts_run | changes(cutting) | changes(track.along_m // (0.999 * MIN_STRIP_M))
    first = np.flatnonzero(starts | (track.step_m > 0.6 * MIN_STRIP_M))
    last = np.append(first[1:], len(track)) - 1
    middle = (first + last) // 2
    length_m = track.along_m[last] - track.along_m[first] + track.step_m[first]
    crossings = Crossings(np.repeat(np.arange(len(first)), last - first + 1), middle, [])
    others = np.flatnonzero(cutting[first] & (length_m > _LEAST_LENGTH_M))
    if len(others) == 0:
        return crossings

    half_m, corners = width_m[middle] / 2, np.empty((4, len(first)), complex)

    def place_corners(own: slice) -> None:
        quads_m = corners_m(track, first[own], last[own], -half_m[own], half_m[own])
        corners[:, own] = quads_m.view(complex)[..., 0].T

    in_threads(place_corners, batches(len(first), 5 * _BATCH_LINES))
    centre, ahead = corners.mean(axis=0), track.heading[middle]
    along_m, header_m = track.along_m[middle], full_width_m[middle]
    long_m, wide_m, header_at_most_m = (
        np.percentile(each[others], 98) for each in (length_m, half_m, header_m)
    )
    within_m = (REACH_HEADERS + 0.6) * header_at_most_m + long_m
    index, sine_at_most = side_by_side(
        lambda: LineIndex(centre, others),
        lambda: _largest_sines(centre, ahead, others, within_m),
    )

    lines = np.flatnonzero(cutting[first])
    lines = lines[:: len(lines) // max_lines + 1 if max_lines else 1]

    def cross(part: slice) -> CrossedLines:
        own = lines[part]
        own_centre, to_line = centre[own], ahead[own].conj()
        reach_m = REACH_HEADERS * header_m[own] + long_m / 2
        depth_m = _depth_m(long_m, wide_m, sine_at_most[own])
        line, other = index.near_lines(own_centre, ahead[own], reach_m, depth_m)
        # Most of these are far from the line, so the cheapest test comes first.
        away = centre.take(other)
        away -= own_centre.take(line)
        away *= to_line.take(line)
        close = np.flatnonzero(np.abs(away.real) <= depth_m.take(line))
        line, other, away = line.take(close), other.take(close), away.take(close)
        turned = ahead.take(other) * to_line.take(line)
        close = np.abs(away.real) <= _depth_m(length_m[other], half_m[other], np.abs(turned.imag))
        close &= (
            np.abs(along_m[other] - along_m[own][line]) >= (header_m[own] + length_m[own])[line]
        )
        close = np.flatnonzero(close & (np.abs(away.imag) < reach_m[line]))
        line, other = line[close], other[close]
        quads = corners.take(other, axis=1)
        quads -= own_centre[line]
        quads *= to_line[line]
        right_m, left_m = _crossing_m(quads)
        hit = np.flatnonzero(right_m <= left_m)
        numbers = (each[hit].astype(np.int32) for each in (line, other))
        ends_m = right_m[hit], left_m[hit]
        parallel = np.abs(turned.real[close[hit]]) > PARALLEL_COSINE
        return CrossedLines._make((own, *numbers, *ends_m, parallel))

    return crossings._replace(batches=in_threads(cross, batches(len(lines), _BATCH_LINES)))


def _depth_m(length_m: Any, half_width_m: Any, sine: Floats) -> Floats:
    """How far ahead of a line a strip's centre can lie, with a margin for its uneven shape."""
    return 0.6 * length_m + 1.2 * half_width_m * sine + 0.5


def _largest_sines(centre: Planar, ahead: Planar, others: Indices, reach_m: float) -> Floats:
    """For each strip, a bound on the sine of its angle to any of the `others` within reach.

    Among parallel passes it is small, and only a thin band about the line has to be searched.
    """
    cell_m = max(reach_m, np.ptp(centre.real) / 1_000, np.ptp(centre.imag) / 1_000)
    row, column = (
        ((each - each.min()) / cell_m).astype(np.intp) for each in (centre.imag, centre.real)
    )
    shape = row.max() + 1, column.max() + 1
    # Squaring doubles the angles, so opposite headings are alike, and |a² − b²| = 2 |sine|.
    cell, axis, squares = row * shape[1] + column, ahead**2, np.zeros(len(centre))
    for part in (axis.real, axis.imag):
        furthest = np.zeros(len(centre))
        for values in (part, -part):
            highest = np.full(shape, -1.0)
            np.maximum.at(highest.ravel(), cell[others], values[others])
            furthest = np.maximum(
                furthest, shifted_copies(highest, -1).max(axis=0).ravel()[cell] - values
            )
        squares += furthest**2
    return np.minimum(np.sqrt(squares) / 2, 1)


def _crossing_m(corners: Planar) -> tuple[Floats, Floats]:
    """Where the imaginary axis enters and leaves each quadrilateral; NaN if it misses.

    `corners` is (4, quadrilaterals), with the real part ahead of the header.
    """
    ring = [0, 1, 2, 3, 0]
    forth, side = corners.real.astype(np.float32)[ring], corners.imag.astype(np.float32)[ring]
    behind = forth <= 0
    with np.errstate(all="ignore"):  # 0 / 0 gives the NaN of an edge that does not cross.
        crosses = behind[:-1] != behind[1:]
        share = forth[:-1] * crosses / ((forth[:-1] - forth[1:]) * crosses)
    at_m = side[:-1] + (side[1:] - side[:-1]) * share
    return np.fmin.reduce(at_m), np.fmax.reduce(at_m)
