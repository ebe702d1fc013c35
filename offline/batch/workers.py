"""Run independent tasks here, in processes or on a cluster. One that fails stops no other."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from functools import cache, partial
from itertools import islice
from multiprocessing import Pipe
from typing import Any, NamedTuple, Self

from loky import cpu_count, get_reusable_executor

from ...stream.errors import InputError, SettingsError, YieldstreamError
from .startup import start_worker

Progress = Callable[[str, int, int], None]
"""Takes a stage's name, how many of its parts are done, and how many there are."""

CONNECT_S = 10
_IDLE_S = 120
_WORKER_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": "33554432", "MALLOC_TRIM_THRESHOLD_": "67108864"}
"""See mallopt(3). Without it, fresh pages for every array take a tenth of a season's time."""


class Failure(NamedTuple):
    cause: str


_LOST = Failure("the worker on it died again and again, most likely for want of memory")


class Workers:
    def __init__(self, jobs: int | None = None, scheduler: str | None = None) -> None:
        if jobs is not None and jobs < 1:
            raise SettingsError(f"jobs must be 1 or more, not {jobs}")
        # Unlike the system's count, this one keeps to a container's quota.
        self.jobs = jobs or cpu_count()
        self._scheduler = scheduler
        self._client: Any = None
        self._pool: Any = None

    def __enter__(self) -> Self:
        self._client = _connect(self._scheduler) if self._scheduler else None
        return self

    def __exit__(self, *_: object) -> None:
        if self._client:
            self._client.close()
        if self._pool:
            self._pool.shutdown(kill_workers=True)

    def results(
        self,
        stage: str,
        action: Callable[..., Any],
        tasks: Sequence[Any],
        large: bool,
        progress: Progress,
    ) -> list[Any]:
        """Each task's result or `Failure`. The action is told how many `threads` it may use.

        Processes take a second to start, so they are only started for `large` work.
        """
        if self._client:
            finishing = self._on_cluster(partial(_guarded, action, 1), tasks)
        elif self.jobs > 1 and len(tasks) > 1 and (large or self._pool):
            threads = max(1, self.jobs // len(tasks))
            finishing = self._in_processes(partial(_guarded, action, threads), tasks)
        else:
            finishing = enumerate(map(partial(_guarded, action, self.jobs), tasks))
        results = {}
        progress(stage, 0, len(tasks))
        for place, result in finishing:
            results[place] = result
            progress(stage, len(results), len(tasks))
        return [results[place] for place in range(len(tasks))]

    def _in_processes(
        self, action: Callable[[Any], Any], tasks: Sequence[Any]
    ) -> Iterator[tuple[int, Any]]:
        waiting = iter(range(len(tasks)))
        running: dict[Future[Any], int] = {}
        suspects: list[int] = []
        while True:
            for place in islice(waiting, 2 * self.jobs - len(running)):
                running[self._submit(action, tasks[place])] = place
            if not running:
                break
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                place = running.pop(future)
                if isinstance(future.exception(), BrokenProcessPool):
                    suspects.append(place)
                else:
                    yield place, future.result()
        # A death takes all running tasks with it. One at a time shows which was the cause.
        for place in suspects:
            future = self._submit(action, tasks[place])
            lost = isinstance(future.exception(), BrokenProcessPool)
            yield place, _LOST if lost else future.result()

    def _submit(self, action: Callable[[Any], Any], task: Any) -> Future[Any]:
        # The library replaces a pool that has broken.
        self._pool = get_reusable_executor(
            self.jobs,
            timeout=_IDLE_S,
            initializer=start_worker,
            initargs=(_lifeline()[0].recv,),
            env=_WORKER_ENVIRONMENT,
        )
        try:
            return self._pool.submit(action, task)
        except BrokenProcessPool as error:
            broken: Future[Any] = Future()
            broken.set_exception(error)
            return broken

    def _on_cluster(
        self, action: Callable[[Any], Any], tasks: Sequence[Any]
    ) -> Iterator[tuple[int, Any]]:
        from distributed import KilledWorker, as_completed

        futures = [self._client.submit(action, task, pure=False) for task in tasks]
        places = {future.key: place for place, future in enumerate(futures)}
        finished = as_completed(futures, loop=self._client.loop)
        # A result that is let go is not worked out again when its worker dies.
        del futures
        for future in finished:
            try:
                yield places[future.key], future.result()
            except KilledWorker:
                yield places[future.key], _LOST
            except Exception as error:
                yield places[future.key], Failure(f"the cluster could not run it: {error}")


@cache
def _lifeline() -> tuple[Any, Any]:
    """A pipe whose writing end closes when this process ends, however it does."""
    return Pipe(duplex=False)


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise SettingsError("--scheduler needs dask: pip install distributed") from None
    try:
        client = Client(scheduler, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no scheduler answers at {scheduler}: {error}") from None
    if not client.nthreads():
        logging.getLogger(__name__).warning("%s has no workers yet: waiting for one", scheduler)
    return client


def _guarded(action: Callable[..., Any], threads: int, task: Any) -> Any:
    try:
        return action(task, threads=threads)
    except (YieldstreamError, OSError) as error:
        return Failure(str(error))
    except MemoryError:
        return Failure("there is not enough memory for it")
    except Exception as error:
        logging.getLogger(__name__).debug("a task failed", exc_info=True)
        return Failure(f"a fault in yieldstream stopped it: {error!r}")
