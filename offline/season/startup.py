"""Settings for a process of our own, which save a third of a small field's time."""

import atexit
import gc
import os
import signal
import threading
import time


def tune_process() -> None:
    """Call before numpy is imported. A program that uses us as a library is left as it is."""
    # The libraries make a million lasting objects as they load, and the collector would go
    # through them again and again, and once more on the way out.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # The cores are shared out by field and by record; linear algebra's threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def start_worker() -> None:
    """A worker leaves Ctrl-C to its parent, and ends if the parent is killed."""

    parent_pid = os.getppid()

    def watch() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.2)
        os._exit(1)

    tune_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
