"""Runs numpy and compiled loops, which release the interpreter's lock, side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")
Other = TypeVar("Other")


def in_threads(work: Callable[[Part], Result], parts: Sequence[Part], threads: int) -> list[Result]:
    """The result of `work` on each part, in order. No thread is started for a single part."""
    if min(threads, len(parts)) <= 1:
        return [work(part) for part in parts]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, parts))


def side_by_side(
    first: Callable[[], Result], second: Callable[[], Other], threads: int
) -> tuple[Result, Other]:
    """The results of two independent jobs, which run at once if `threads` allows."""
    if threads <= 1:
        return first(), second()
    with ThreadPoolExecutor(1) as pool:
        later = pool.submit(second)
        return first(), later.result()
