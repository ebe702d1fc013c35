"""Runs numpy and compiled loops, which release the interpreter's lock, side by side.

A caller grants threads with `allowing`, and the kernels below it use them without passing a count
on. Work is split in the same way whatever the count, so results never depend on it.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")
Other = TypeVar("Other")

_ALLOWED = ContextVar("threads", default=1)


@contextmanager
def allowing(threads: int) -> Iterator[None]:
    """Let the code within use this many threads. The threads that it starts get one each."""
    token = _ALLOWED.set(threads)
    try:
        yield
    finally:
        _ALLOWED.reset(token)


def in_threads(
    work: Callable[[Part], Result], parts: Sequence[Part], threads: int | None = None
) -> list[Result]:
    """The result of `work` on each part, in order. No thread is started for a single part."""
    threads = min(threads or _ALLOWED.get(), len(parts))
    if threads <= 1:
        return [work(part) for part in parts]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, parts))


def side_by_side(
    first: Callable[[], Result], second: Callable[[], Other], threads: int | None = None
) -> tuple[Result, Other]:
    """The results of two independent jobs, which run at once if a second thread is allowed."""
    if (threads or _ALLOWED.get()) <= 1:
        return first(), second()
    with ThreadPoolExecutor(1) as pool:
        later = pool.submit(second)
        return first(), later.result()
