"""Writes verdicts from a thread of its own, so that their reader cannot hold up the input."""

import errno
import os
import re
import sys
import threading
import time
from io import FileIO
from pathlib import Path

STDOUT = "-"
_BACKLOG_BYTES = 4 << 20
_WRITE_BYTES = 1 << 16
_RETRY_S = 0.5
_TURN_S = 2.0
_FIRST_LINE = b'{"record": 0, "stage": "'
_LINE_START = re.compile(rb'{"record": \d+, "stage": "')


class VerdictOutlet:
    """`patience_s` is how long a write waits for a reader that has fallen behind, before its
    lines are dropped and counted. `None` waits for ever.

    It raises nothing. `trouble` says why the target cannot be written, which is tried again.
    """

    def __init__(self, target: Path | str, afresh: bool, patience_s: float | None) -> None:
        self.patience_s = patience_s
        self.dropped = 0
        self.trouble: str | None = None
        self._path, self._afresh = Path(target), afresh
        self._backlog = bytearray()
        self._changed = threading.Condition()
        self._closed = self._is_slow = False
        self._file: FileIO | None = None
        try:
            # Opening a named pipe waits for its reader, so that is left to the thread.
            self._file = None if self._path.is_fifo() else self._open()
        except OSError as error:
            self.trouble = error.strerror
        self._thread = threading.Thread(target=self._keep_writing, daemon=True)
        self._thread.start()

    def write(self, lines: str) -> None:
        with self._changed:
            if self._wait_until_below(_BACKLOG_BYTES):
                self._backlog += lines.encode()
                self._changed.notify_all()
            else:
                self.dropped += lines.count("\n")

    def write_in_turn(self, lines: str) -> None:
        """Writes bulk from another thread. It first lets the backlog drain, so that the lines of
        `write` never queue behind much, unless the reader is slow."""
        with self._changed:
            if not (self.trouble or (self._is_slow and self._backlog)):
                self._is_slow = not self._changed.wait_for(lambda: not self._backlog, _TURN_S)
        self.write(lines)

    def close(self) -> None:
        with self._changed:
            if not self._wait_until_below(1):
                self.dropped += self._backlog.count(b"\n")
            elif self._file:
                self._file.close()
            self._closed = True
            self._changed.notify_all()

    def _wait_until_below(self, limit_bytes: int) -> bool:
        while len(self._backlog) >= limit_bytes:
            if self.trouble:
                return False
            if not self._changed.wait(self.patience_s):
                self.patience_s = 0
                return False
        return True

    def _open(self) -> FileIO:
        if str(self._path) == STDOUT:
            return FileIO(sys.stdout.fileno(), "w", closefd=False)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if self._path.is_file():
            if not _holds_verdicts(self._path):
                raise OSError(errno.EEXIST, "it holds something else, and is left as it is")
            if not self._afresh:
                _drop_torn_line(self._path)
        return FileIO(self._path, "w" if self._afresh else "a")

    def _keep_writing(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._backlog or self._closed)
                if self._closed:
                    return
                # Whole lines, so that a kill leaves none torn.
                data = self._backlog[: self._backlog.rfind(b"\n", 0, _WRITE_BYTES) + 1]
            try:
                self._file = self._file or self._open()
                written, trouble = self._file.write(data) or 0, None
            except OSError as error:
                written, trouble = 0, error.strerror
            with self._changed:
                del self._backlog[:written]
                self.trouble = trouble
                self._changed.notify_all()
            if not written:
                time.sleep(_RETRY_S)


def _holds_verdicts(path: Path) -> bool:
    """Whether a file begins with a verdict, or with what a power cut leaves of one."""
    with path.open("rb") as file:
        head = file.read(64).rstrip(b"\0")
    return _FIRST_LINE.startswith(head) or bool(_LINE_START.match(head))


def _drop_torn_line(path: Path) -> None:
    """Cuts off the half line or the zeros that a power cut can leave at the end."""
    with path.open("r+b") as file:
        start = file.seek(max(file.seek(0, os.SEEK_END) - _BACKLOG_BYTES, 0))
        file.truncate(start + file.read().rfind(b"\n") + 1)
