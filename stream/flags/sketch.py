"""A quantile sketch that values can enter and leave."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate

RELATIVE_ERROR = 0.0025
_GROWTH = (1 + RELATIVE_ERROR) / (1 - RELATIVE_ERROR)
_BUCKETS_PER_LOG = 1 / math.log(_GROWTH)
# Thousands of sketches hold the same few bucket numbers: one object for each saves 5 MB.
_shared = lru_cache(maxsize=4096)(int)


def bucket_of(value: float) -> int:
    return _shared(math.ceil(math.log(value) * _BUCKETS_PER_LOG))


class Sketch:
    """Counts positive values in buckets whose edges grow by a fixed ratio.

    This is DDSketch (Masson, Rim and Lee, 2019) with counts that may also fall. Every quantile is
    within `RELATIVE_ERROR` of `numpy.quantile` of the values held, whatever came and went before:
    counts are exact, and each value is within that error of its bucket's.

    >>> sketch = Sketch([3900, 4000, 4100, 4350, 9000])
    >>> [round(value) for value in sketch.quantiles(0.25, 0.5, 0.75)]  # exact: 4000, 4100, 4350
    [3994, 4095, 4348]
    """

    __slots__ = ("_counts", "count")

    def __init__(self, values: Iterable[float] = ()) -> None:
        self.count = 0
        self._counts: dict[int, int] = {}
        for value in values:
            self.add(value)

    def add(self, value: float) -> None:
        self.add_to_bucket(bucket_of(value))

    def add_to_bucket(self, bucket: int) -> None:
        self._counts[bucket] = self._counts.get(bucket, 0) + 1
        self.count += 1

    def add_buckets(self, buckets: Sequence[int]) -> None:
        counts = self._counts
        for bucket in buckets:
            counts[bucket] = counts.get(bucket, 0) + 1
        self.count += len(buckets)

    def remove_buckets(self, buckets: Sequence[int]) -> None:
        counts = self._counts
        for bucket in buckets:
            if left := counts[bucket] - 1:
                counts[bucket] = left
            else:
                del counts[bucket]
        self.count -= len(buckets)

    def quantiles(self, *shares: float) -> list[float] | None:
        """Interpolates quantiles as numpy does. Returns `None` while it holds no value."""
        if not self.count:
            return None
        buckets = sorted(self._counts)
        ranks = list(accumulate(map(self._counts.__getitem__, buckets)))
        found = []
        for share in shares:
            rank = share * (self.count - 1)
            at = bisect_right(ranks, rank)
            value = _GROWTH ** buckets[at]
            if (into_next := rank + 1 - ranks[at]) > 0:
                value += into_next * (_GROWTH ** buckets[at + 1] - value)
            found.append(value * (1 - RELATIVE_ERROR))
        return found
