"""What a benchmark module's `measure()` yields, and the tools that they share."""

import sys
import time
from pathlib import Path
from typing import NamedTuple

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
COMMAND = str(Path(sys.executable).with_name("yieldstream"))


class Figure(NamedTuple):
    name: str
    measured: str
    target: str = ""
    met: bool | None = None


def seconds(action, repeats=1):
    """The shortest of several timings: the one least disturbed by other processes."""
    timings = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        timings.append(time.perf_counter() - start)
    return min(timings)
