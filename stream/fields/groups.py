"""Statistics by group, on plain arrays. A group is a number from 0 for each row."""

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Indices


def numbered(*columns: NDArray[np.generic]) -> Indices:
    """Number the rows, from 0, in the order of their values. Equal rows share a number."""
    number = _ranks(columns[0])
    for place in map(_ranks, columns[1:]):
        if place.any():
            number = _ranks(number * (place.max() + 1) + place)
    return number


def _ranks(values: np.ndarray) -> Indices:
    if not len(values):
        return np.zeros(0, np.intp)
    if values.dtype.kind in "bi" and int(values.max()) - int(values.min()) < 4 * len(values):
        from_least = values.astype(np.intp) - int(values.min())
        return (np.cumsum(np.bincount(from_least) > 0) - 1)[from_least]
    # Neighbouring rows are mostly equal, so only the starts of runs are sorted.
    starts = np.append(True, values[1:] != values[:-1])
    return np.unique(values[starts], return_inverse=True)[1][np.cumsum(starts) - 1]


def first_rows(group: Indices) -> Indices:
    """The first row of each group, where no group is empty."""
    first = np.full(group.max(initial=-1) + 1, len(group))
    np.minimum.at(first, group, np.arange(len(group)))
    return first


def total(group: Indices, weights: NDArray[np.generic] | None = None) -> Floats:
    """For each row, the sum of its group."""
    sums = np.bincount(group, None if weights is None else weights.astype(float))
    return sums.astype(float)[group]


def greatest(group: Indices, values: Floats) -> Floats:
    """For each row, the greatest value of its group, and at least 0."""
    top = np.zeros(group.max(initial=0) + 1)
    np.maximum.at(top, group, values)
    return top[group]


def mean(group: Indices, values: NDArray[np.generic], weights: Floats | None = None) -> Floats:
    """For each row, the mean of its group."""
    weights = np.ones(len(group)) if weights is None else weights
    return total(group, values.astype(float) * weights) / total(group, weights)


def median(group: Indices, values: Floats, weights: Floats | None = None) -> Floats:
    """For each row, the lower median of its group, leaving out NaN."""
    weights = np.ones(len(group)) if weights is None else weights
    rows = np.flatnonzero(~np.isnan(values) & (weights > 0))
    rows = rows[np.lexsort((values[rows], group[rows]))]
    sums = np.bincount(group[rows], weights[rows], group.max(initial=0) + 1)
    middle = np.searchsorted(np.cumsum(weights[rows]), np.cumsum(sums) - sums / 2)
    return np.where(sums > 0, np.append(values[rows], np.nan)[middle], np.nan)[group]


def distinct(group: Indices, values: NDArray[np.generic]) -> Floats:
    """For each row, how many different values its group has."""
    return np.bincount(group[first_rows(numbered(values, group))]).astype(float)[group]


def rows_by(group: Indices) -> list[Indices]:
    """The rows of each group, from the lowest group up."""
    order = np.argsort(group, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(group[order])) + 1)


def connected(count: int, these: Indices, those: Indices) -> Indices:
    """Number `count` items by the group that the links from these to those join them into.

    Groups are numbered from 0, in the order of their first items.
    """
    root = np.arange(count)
    while (apart := root[these] != root[those]).any():
        these, those = root[these[apart]], root[those[apart]]
        np.minimum.at(root, np.maximum(these, those), np.minimum(these, those))
        while ((above := root[root]) != root).any():
            root = above
    return numbered(root)
