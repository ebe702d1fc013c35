"""Interpreter and library settings that save a third of a small field's time."""

import atexit
import gc
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress


def tune_process() -> None:
    """Apply the settings, before numpy is imported. Only the command line and workers do so."""
    # The libraries make a million lasting objects as they load, and the collector would go
    # through them again and again, and once more on the way out.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # The cores are shared out by field and by record; linear algebra's threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator holds on to what it frees: a quarter of a large field's peak memory.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def start_worker(wait_for_parent: Callable[[], object]) -> None:
    """A worker leaves Ctrl-C to its parent, and ends if the parent is killed.

    `wait_for_parent` reads a pipe that only the parent holds open, and never writes to.
    """

    def watch() -> None:
        with suppress(EOFError, OSError):
            wait_for_parent()
        os._exit(1)

    tune_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
