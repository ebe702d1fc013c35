"""Gives a long replay's live verdicts on the second core.

The live rule is plain Python, so a thread would gain nothing. `multiprocessing` would either fork
the session's threads, or run the caller's script a second time.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..errors import OutputError
from ..flags.filter import StreamFilter
from ..flags.verdict import Verdict
from ..record import Record

_ENDED = "the process that judges the records has ended. Replay the log again to add the rest"


class JudgeProcess:
    """Goes on from a filter's state. `receive` each batch's verdicts before you `send` the next."""

    def __init__(self, judge: StreamFilter) -> None:
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the session, which ends this in its turn.
        )
        self._write(judge)

    def send(self, records: Sequence[Record], numbers: Sequence[int]) -> None:
        self._write((list(map(tuple, records)), numbers))  # Plain tuples pickle much faster.

    def receive(self) -> list[Verdict]:
        try:
            return list(map(Verdict._make, pickle.load(self._process.stdout)))
        except (EOFError, pickle.UnpicklingError):
            raise OutputError(_ENDED) from None

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:
            pass

    def _write(self, value: object) -> None:
        try:
            pickle.dump(value, self._process.stdin)
            self._process.stdin.flush()
        except OSError:
            raise OutputError(_ENDED) from None


def _serve() -> None:
    source, sink = sys.stdin.buffer, sys.stdout.buffer
    gc.disable()  # Records and cells hold no cycles.
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):  # The session was killed.
        judge: StreamFilter = pickle.load(source)
        while True:
            records, numbers = pickle.load(source)
            verdicts = judge.push_live(list(map(Record._make, records)), numbers)
            pickle.dump(list(map(tuple, verdicts)), sink)
            sink.flush()


if __name__ == "__main__":
    _serve()
