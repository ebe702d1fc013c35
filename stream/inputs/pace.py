"""Plays records in their own time, or a multiple of it."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ..errors import SettingsError
from ..record import Record

_LONGEST_PAUSE_S = 10.0
"""Longer pauses, such as the night between two days of a log, are shortened to this."""
_SLOWEST_RATE = 0.01
_Item = TypeVar("_Item")


def check_rate(rate: float) -> None:
    if not (rate == 0 or _SLOWEST_RATE <= rate < math.inf):
        raise SettingsError(f"the rate must be 0, or at least {_SLOWEST_RATE}, not {rate:g}")


def paced(
    items: Iterable[_Item], rate: float, record_of: Callable[[_Item], object] = lambda item: item
) -> Iterator[_Item]:
    """Yield the items at their own pace times `rate`. A rate of 0 never waits. Records without a
    time come one a second."""
    due_s, last_s = time.monotonic(), None
    for item in items:
        if rate and isinstance(record := record_of(item), Record):
            time_s = (last_s or 0) + 1 if record.time_s is None else record.time_s
            step_s = 0 if last_s is None else min(max(time_s - last_s, 0), _LONGEST_PAUSE_S)
            # Time spent waiting for a listener is not made up for in a burst.
            due_s, last_s = max(due_s + step_s / rate, time.monotonic() - 0.1), time_s
            time.sleep(max(due_s - time.monotonic(), 0))
        yield item
