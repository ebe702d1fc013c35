"""The start and the end of every command that works on finished fields."""

from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from ..offline.batch.startup import tune_process
from .progress import show_progress

if TYPE_CHECKING:
    from ..offline.batch.workers import Progress


@contextmanager
def running() -> Iterator["Progress"]:
    """Tune the process and show progress. Import the command's work inside, after the tuning."""
    tune_process()
    with show_progress() as progress:
        yield progress


def finish(paths: Iterable[Path], failed: Sized) -> None:
    """Print what to open, and exit with status 1 if anything failed."""
    for path in paths:
        print(path)
    if len(failed):
        raise typer.Exit(1)
