"""Running statistics along a track, in windows of time or distance, and robust summaries."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Flags, Floats, Indices, batches
from ..threads import in_threads

MAD_TO_SD = 1.4826
"""The ratio of a normal distribution's standard deviation to its median absolute deviation."""
MAX_MEDIAN_VALUES = 48
"""A longer window is sampled evenly, so that a dense log costs no more per record."""
_CHUNK_VALUES = 1 << 16
"""Windows are sorted in batches that fit the processor's cache."""
_STRETCH_RECORDS = 1 << 15
"""A long track is worked in stretches, which fit the cache and can run side by side."""


def window(coordinate: Floats, among: Floats, reach: float | Floats) -> tuple[Indices, Indices]:
    """For each coordinate, the slice of the rising array `among` that lies within reach."""
    return (
        np.searchsorted(among, coordinate - reach, "left"),
        np.searchsorted(among, coordinate + reach, "right"),
    )


def slice_means(values: Floats, first: Indices, end: Indices) -> Floats:
    """The mean of each `values[first:end]`; NaN for an empty slice."""
    total = np.concatenate([[0.0], np.cumsum(values)])
    return np.where(end > first, (total[end] - total[first]) / np.maximum(end - first, 1), np.nan)


def slice_medians(values: Floats, first: Indices, end: Indices) -> Floats:
    """The median of each `values[first:end]`; NaN for an empty slice."""
    medians, count = np.full(len(first), np.nan), end - first
    if 0 < count.max(initial=0) <= MAX_MEDIAN_VALUES:
        return np.where(count > 0, _strided_medians(values, first, count, 1), np.nan)
    stride = (count - 1) // MAX_MEDIAN_VALUES + 1
    # Strides are powers of two, so that there are few of them.
    power = np.where(count > 0, np.frexp(stride - 1)[1], -1)
    for step in 1 << np.flatnonzero(np.bincount(power + 1)[1:]):
        rows = np.flatnonzero((stride <= step) & (2 * stride > step))
        sampled = (count[rows] - 1) // step + 1
        medians[rows] = _strided_medians(values, first[rows], sampled, int(step))
    return medians


def _strided_medians(values: Floats, first: Indices, count: Indices, step: int) -> Floats:
    """The medians of windows that take every `step`th value, found by sorting padded rows."""
    longest = int(count.max())
    padded = np.concatenate([values, np.zeros(longest * step)])
    padding = np.where(np.arange(longest) < np.arange(longest + 1)[:, None], -np.inf, np.inf)
    windows = sliding_window_view(padded, longest * step)[:, ::step]
    medians = np.empty(len(first))
    for part in batches(len(first), _CHUNK_VALUES // longest + 1):
        own = count[part]
        width = max(own.max(), 1)
        rows = windows[:, :width][first[part]]
        np.maximum(rows, padding[:, :width].take(own, axis=0), out=rows).sort(axis=1)
        starts = np.arange(0, rows.size, width)
        medians[part] = rows.take(starts + (own - 1 >> 1)) + rows.take(starts + (own >> 1))
    return medians / 2


def running_mean(
    coordinate: Floats, values: Floats, reach: float, among: Flags, ahead: float = 0.0
) -> Floats:
    """The mean of the chosen values within reach of a point `ahead` of each record, or NaN."""
    return _in_windows(slice_means, coordinate + ahead, coordinate[among], values[among], reach)


def running_median(
    coordinate: Floats,
    values: Floats,
    reach: float,
    among: Flags,
    ahead: float = 0.0,
    at: Flags | slice = slice(None),
) -> Floats:
    """The median of the chosen values within reach of a point `ahead` of each record, or NaN.

    Unlike the mean, it keeps a step sharp and ignores a spike. It is costly, so it can be asked for
    `at` some records only. The others get NaN.
    """
    among, medians = among & np.isfinite(values), np.full(len(values), np.nan)
    centres = coordinate[at] + ahead
    medians[at] = _in_windows(slice_medians, centres, coordinate[among], values[among], reach)
    return medians


def _in_windows(
    statistic: Callable[[Floats, Indices, Indices], Floats],
    centres: Floats,
    coordinate: Floats,
    values: Floats,
    reach: float,
) -> Floats:
    """A statistic of the values within reach of each centre, worked out a stretch at a time."""
    result = np.empty(len(centres))

    def fill(part: slice) -> None:
        ends = np.array([centres[part].min(), centres[part].max()])
        (first, _), (_, end) = window(ends, coordinate, reach)
        slices = window(centres[part], coordinate[first:end], reach)
        result[part] = statistic(values[first:end], *slices)

    in_threads(fill, batches(len(centres), _STRETCH_RECORDS))
    return result


def near(coordinate: Floats, events: Flags, reach: float) -> Flags:
    """Whether one of the events lies within reach of each record."""
    first, end = window(coordinate[events], coordinate, reach)
    opened, closed = (np.bincount(each, minlength=len(events) + 1) for each in (first, end))
    return np.cumsum(opened - closed)[:-1] > 0


def stretch_ends(starts: Flags) -> tuple[Indices, Indices]:
    """For each record, the first and last record of its stretch, given where stretches start."""
    first = np.flatnonzero(starts)
    number = np.cumsum(starts) - 1
    return first[number], np.append(first[1:] - 1, len(starts) - 1)[number]


def changes(values: np.ndarray) -> Flags:
    """True for the first record, and wherever a value differs from the one before."""
    return np.concatenate([[True], values[1:] != values[:-1]])


def median_of(values: Floats, default: float = np.nan) -> float:
    """The median of the finite values, or `default` if there are none."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return default
    # `np.median` selects both middle values, and that takes several times as long as one.
    half = len(finite) // 2
    finite.partition(half)
    return float(finite[half] + finite[: half + len(finite) % 2].max()) / 2


def spread_of(deviations: Floats, default: float = np.nan) -> float:
    """A robust standard deviation about 0, estimated from the median absolute value."""
    return MAD_TO_SD * median_of(np.abs(deviations), default / MAD_TO_SD)


def normal_density(deviations: Floats, sd: float | Floats) -> Floats:
    """The density of a normal distribution about 0."""
    return np.exp(-0.5 * (deviations / sd) ** 2) / (sd * np.sqrt(2 * np.pi))
