"""What lay to either side of each record's header: the adjoining passes, and ground already cut."""

from typing import NamedTuple

import numpy as np

from ...arrays import Flags, Floats, Indices
from ..windows import changes
from .strips import REACH_HEADERS, CrossedLines, Crossings

MIN_SPACING = 0.3
"""The least distance to an adjoining pass, in headers. A closer one is the same pass again."""
MAX_GAP = 0.45
"""The widest gap that position error leaves, in headers. A wider one is standing crop."""


class Abeam(NamedTuple):
    """What lay beside each record of the track. Two columns hold the right side, then the left."""

    neighbour: Indices
    """The record straight to the side on the adjoining pass, or -1."""
    spacing_m: Floats
    """The distance to that pass, or NaN."""
    uncut_m: Floats
    """How much of the full header met uncut ground."""
    uncut_centre_m: Floats
    """How far the middle of that uncut part lay to the left of the antenna."""
    gap_m: Floats
    """Uncut ground left between the header and earlier strips; NaN where none adjoins."""

    def beside(self, values: np.ndarray) -> Floats:
        """Look up a per-record value on the adjoining passes; NaN where there is none."""
        return np.append(values, np.nan).take(self.neighbour)


def look_abeam(
    crossings: Crossings,
    cutting: Flags,
    full_width_m: Floats,
    when_s: Floats,
    before: tuple[Flags, Abeam] | None = None,
) -> Abeam:
    """Find each record's adjoining passes, and how much of its header met uncut ground.

    Only the strips of `cutting` records count, and `when_s` tells which of two was cut first. If
    `before` holds an earlier `cutting` and its result, only the lines that cross a change are read
    again.
    """
    middle = crossings.middle
    header_m, when_s, counts = full_width_m[middle], when_s[middle], cutting[middle]
    if before:
        changed, by_strip = counts != before[0][middle], (a.take(middle, axis=0) for a in before[1])
    else:
        spacing_m, gap_m = np.full((2, len(middle), 2), np.nan, np.float32)
        neighbour, centre_m = np.full((len(middle), 2), -1, np.int32), np.zeros_like(gap_m[:, 0])
        changed, by_strip = None, (neighbour, spacing_m, header_m.copy(), centre_m, gap_m)
    neighbour, spacing_m, uncut_m, centre_m, gap_m = by_strip

    def to_read(batch: CrossedLines) -> Flags:
        lines = np.full(len(batch.strips), changed is None)
        if changed is not None:
            lines[batch.line[changed.take(batch.other)]] = True
        return lines

    def read(batch: CrossedLines) -> None:
        own, other, own_m = batch.strips, batch.other, header_m[batch.strips]
        counted = counts[other]
        adjoining, spacing_m[own] = _adjoining(batch, counted & batch.parallel, own_m)
        neighbour[own] = np.where(adjoining < 0, -1, middle[adjoining])
        theirs_s, ours_s = when_s[other], when_s[own][batch.line]
        earlier = (theirs_s < ours_s) | (theirs_s == ours_s) & (other < own[batch.line])
        uncut_m[own], centre_m[own], gap_m[own] = _uncut(batch, counted & earlier, own_m / 2)

    crossings.visit(to_read, read)
    by_strip = neighbour, spacing_m, uncut_m, centre_m, gap_m
    return Abeam._make(each.take(crossings.strip, axis=0) for each in by_strip)


def uncut_width_m(
    crossings: Crossings, asked: Flags, cutting: Flags, full_width_m: Floats
) -> Floats:
    """How much of the `asked` records' headers no `cutting` record covered, before or after."""
    middle = crossings.middle
    asked, cutting, uncut_m = asked[middle], cutting[middle], full_width_m[middle]

    def read(batch: CrossedLines) -> None:
        uncut_m[batch.strips] = _uncut(batch, cutting[batch.other], uncut_m[batch.strips] / 2)[0]

    crossings.visit(lambda batch: asked[batch.strips], read)
    return uncut_m[crossings.strip]


def _adjoining(batch: CrossedLines, among: Flags, header_m: Floats) -> tuple[Indices, Floats]:
    """Per line and side, the nearest of the chosen strips and its distance."""
    offset_m = batch.offset_m
    distance_m, own_m = np.abs(offset_m), header_m[batch.line]
    among = among & (distance_m > MIN_SPACING * own_m) & (distance_m < REACH_HEADERS * own_m)
    chosen = np.flatnonzero(among)
    slot, distance_m = (2 * batch.line + (offset_m > 0))[chosen], distance_m[chosen]
    neighbour, spacing_m = (
        np.full(2 * len(header_m), -1),
        np.full(2 * len(header_m), np.inf, distance_m.dtype),
    )
    np.minimum.at(spacing_m, slot, distance_m)
    nearest = np.flatnonzero(distance_m == spacing_m[slot])
    neighbour[slot[nearest]] = batch.other[chosen[nearest]]
    spacing_m[neighbour < 0] = np.nan
    return neighbour.reshape(-1, 2), spacing_m.reshape(-1, 2)


def _uncut(batch: CrossedLines, cut: Flags, half_m: Floats) -> tuple[Floats, Floats, Floats]:
    """Measure what the `cut` strips leave standing on each header's line.

    Returns the uncut width, the middle of that part, and the gaps beyond the header's two ends.
    """
    reach_m = (1 + 2 * MAX_GAP) * half_m[batch.line]
    near = np.flatnonzero(cut & (batch.right_m < reach_m) & (batch.left_m > -reach_m))
    line, right_m, left_m = batch.line[near], batch.right_m[near], batch.left_m[near]
    count, far_m = len(half_m), 2.0**10
    # Each line gets a last interval far to its left, so every uncut space ends at an interval.
    line = np.concatenate([line, np.arange(count)])
    right_m, left_m = (np.append(ends_m, np.full(count, far_m / 4)) for ends_m in (right_m, left_m))
    order = np.argsort(line * far_m + right_m, kind="stable")
    line, to_m = line[order], right_m[order]
    cut_up_to_m = np.maximum.accumulate(line * far_m + left_m[order]) - line * far_m
    from_m = np.where(changes(line), -far_m / 4, np.roll(cut_up_to_m, 1))

    start_m, end_m = np.maximum(from_m, -half_m[line]), np.minimum(to_m, half_m[line])
    space = np.flatnonzero(end_m > start_m + 1e-4)
    line, start_m, end_m = line[space], start_m[space], end_m[space]
    uncut_m = np.bincount(line, end_m - start_m, count).astype(np.float64)
    moment_m2 = np.bincount(line, (end_m**2 - start_m**2) / 2, count)
    beyond_m = start_m - from_m[space], to_m[space] - end_m
    gap_m = np.column_stack([np.bincount(line, side_m, count) for side_m in beyond_m])
    gap_m = np.where(gap_m < 2 * MAX_GAP * half_m[:, None], gap_m, np.nan)
    return uncut_m, moment_m2 / np.maximum(uncut_m, 1e-300), gap_m
