"""Seams: the lines along which two passes adjoin, and the step in yield across each.

One missing pass may lie between the two: it would else hide the only line where two sensors meet.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Indices
from ..track.model import Track
from ..windows import running_mean
from .abeam import Abeam

SMOOTHING_M = 8.0
"""Yields are first averaged this far along a pass, since neighbours are not exactly abeam."""
LEAST_YIELD = 0.2
"""Yields under this share of the typical yield are not compared: their ratios are mostly noise."""
MIN_SEAM_M = 30.0
"""The shortest seam that is used. A shorter one is a corner or a pass's end."""
DEPTH = 3
"""The field's slope at a seam is taken from this many further seams to each side."""
CLIP = 0.12
"""A seam's step is the mean of its records' steps, each clipped to this far from their median."""
MAX_RECORDS = 100_000
"""A larger log is sampled evenly, since more records add no precision that matters."""
MAX_SLOPE = 0.15
"""A larger step beside the seam is a treated strip's edge, and not the field's own slope."""


class Seams(NamedTuple):
    """The seams of a field. Each array has a row per seam."""

    sensors: Indices
    """The sensors of the two passes, in two columns, with the lower number first."""
    passes: Indices
    """The numbers of the two passes, in the same order."""
    step: Floats
    """The usual ln(yield of the first pass / yield of the second)."""
    slopes: Floats
    """The steps on the seams further out, with a column per depth. Each is the mean of the two
    sides, where a step counts as 0 if it is unknown or lies between two sensors."""
    edges: Floats
    """The step on the next seam to each side if it is too large for a slope, and otherwise 0."""
    length_m: Floats


def measure_seams(
    track: Track,
    abeam: Abeam,
    passes: Indices,
    relative_yield: Floats,
    sensor: Indices | None = None,
    treatment: Floats | None = None,
) -> Seams:
    """Find the seams, and measure the step in yield across each.

    `relative_yield` is over the typical yield, and NaN for a removed record. Records that are known
    to have different treatments are not compared.
    """
    kept = np.isfinite(relative_yield)
    smooth = running_mean(track.along_m, relative_yield, SMOOTHING_M, kept)
    log_yield = np.log(np.where(kept & (smooth > LEAST_YIELD), smooth, np.nan))
    steps = log_yield[:, None] - abeam.beside(log_yield)
    if treatment is not None:
        steps[np.abs(abeam.beside(treatment) - treatment[:, None]) > 0] = np.nan
    sensor = np.zeros(len(track), np.intp) if sensor is None else sensor
    own_steps = np.where(abeam.beside(sensor) == sensor[:, None], steps, np.nan)

    # Each seam is seen from both of its passes: take it once.
    rank = sensor * (passes.max() + 1) + passes
    stride = len(track) // MAX_RECORDS + 1
    record, side = np.nonzero((np.isfinite(steps) & (rank[:, None] < abeam.beside(rank)))[::stride])
    record *= stride
    other = abeam.neighbour[record, side]
    pairs = rank[record] * (rank.max() + 1.0) + rank[other]
    _, first, seam = np.unique(pairs, return_index=True, return_inverse=True)

    def cross(rows: Indices, sides: Indices) -> tuple[Indices, Indices]:
        """The neighbours on these sides, and their own sides that face onward."""
        beyond = abeam.neighbour[rows, sides]
        same_way = (track.heading[rows] * track.heading[beyond].conj()).real > 0
        return beyond, np.where(same_way, sides, 1 - sides)

    slopes, edges = np.zeros((len(first), DEPTH)), []
    for sign, (rows, sides) in ((1, cross(record, side)), (-1, (record, 1 - side))):
        unbroken = np.ones(len(first), bool)
        for depth in range(DEPTH):
            values = np.where(rows < 0, np.nan, own_steps[rows, sides])
            beyond = sign * _usual(seam, values, len(first))
            if depth == 0:
                edges.append(np.where(np.abs(beyond) >= MAX_SLOPE, beyond, 0.0))
            unbroken &= np.abs(beyond) < MAX_SLOPE
            slopes[:, depth] += np.where(unbroken, beyond / 2, 0.0)
            onward, sides = cross(rows, sides)
            rows = np.where(rows < 0, -1, onward)
    seams = Seams(
        np.column_stack([sensor[record[first]], sensor[other[first]]]),
        np.column_stack([passes[record[first]], passes[other[first]]]),
        _usual(seam, steps[record, side], len(first)),
        slopes,
        np.column_stack(edges),
        stride * np.bincount(seam, track.step_m[record]).astype(np.float64),
    )
    return Seams._make(column[seams.length_m >= MIN_SEAM_M] for column in seams)


def _usual(group: Indices, values: Floats, groups: int) -> Floats:
    """The clipped mean of each group's log ratios; NaN where few of them are known."""
    finite = np.isfinite(values)
    count = np.bincount(group[finite], minlength=groups)
    # No log ratio of yields reaches ±32, so one sort orders by group and then by value.
    ordered = np.append(np.sort(64.0 * group[finite] + values[finite]), np.nan)
    start = np.cumsum(count) - count
    middle = (ordered[start + (count - 1) // 2] + ordered[start + count // 2]) / 2
    median = middle - 64.0 * np.arange(groups)
    clipped = np.clip(values - median[group], -CLIP, CLIP)
    mean = median + np.bincount(group[finite], clipped[finite], groups) / count.clip(1)
    return np.where(count > np.bincount(group, minlength=groups) / 4, mean, np.nan)
