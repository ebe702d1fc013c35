"""Names for the kinds of array that are passed around, and a few helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
Reasons = NDArray[np.int8]
"""One `Reason` number per record; 0 is kept."""
Planar = Any
"""Places or directions as complex numbers, east + i north. numpy's stubs lose that type at the
first product, so it is left unchecked."""


def ranges(first: Indices, count: Indices) -> tuple[Indices, Indices]:
    """The integers of many ranges, end to end: for each, its range's number and its value.

    >>> ranges(np.array([10, 20]), np.array([2, 1]))
    (array([0, 0, 1]), array([10, 11, 20]))
    """
    values = np.repeat(first - np.cumsum(count) + count, count)
    values += np.arange(len(values))
    return np.repeat(np.arange(len(first)), count), values


def batches(count: int, size: int) -> list[slice]:
    """Slices that cover `count` items. Working in batches bounds memory, and fits the cache."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def compact(values: Floats) -> Floats:
    """Return the values, as a read-only view that takes no memory if they are all equal."""
    is_constant = len(values) and (values == values[0]).all()
    return np.broadcast_to(values[0], len(values)) if is_constant else values
