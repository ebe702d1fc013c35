"""Appends to a journal so that a kill loses nothing, and a power cut at most a second."""

import os
import threading
from io import FileIO
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from ..errors import OutputError
from ..record import Record
from .format import (
    RECORD,
    SETTINGS,
    SUFFIX,
    UNDECODED,
    VERSION,
    Settings,
    journal_framing,
    record_values,
    segment_paths,
)
from .reader import JournalReader

SYNC_INTERVAL_S = 0.5
SEGMENT_BYTES = 2 << 20
"""Small, so that a restart finds its place by reading one file."""
BACKLOG_BYTES = 16 << 20
"""Held in memory while the disk takes nothing: over a day at one record a second."""
_UNDECODED_FRAME_BYTES = 1 << 15


class JournalWriter:
    """The one writer of a journal. `add` frames, then `commit` them before they are judged.

    Each run starts a file of its own, so nothing is ever written after a torn tail. A disk that
    fails raises nothing until `close`: `trouble` says so, and the frames wait for a later commit.
    """

    def __init__(self, folder: Path | str, settings: Settings | None = None) -> None:
        self.folder = Path(folder)
        self.settings = settings or Settings()
        self.trouble: str | None = None
        self.lost = 0
        """Records that found the backlog full. Their numbers stay unused."""
        self._lock = _lock_folder(self.folder)
        try:
            self.earlier_segments = segment_paths(self.folder)
            self.next_number = _next_number(self.earlier_segments)
        except BaseException:
            self._lock.release()
            raise
        self._segment_number = int(self.earlier_segments[-1].stem) if self.earlier_segments else 0
        self._framing = journal_framing()
        self._backlog = bytearray()
        self._file: FileIO | None = None
        self._unsynced = False
        self._syncing = threading.Lock()
        self._closing = threading.Event()
        # A sync can take a second on an SD card, and the input must not wait for it.
        self._syncer = threading.Thread(target=self._keep_synced, daemon=True)
        self._syncer.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add(self, record: Record) -> int:
        """Returns the record's number."""
        number = self.next_number
        if len(self._backlog) < BACKLOG_BYTES:
            self._backlog += self._framing.pack([RECORD, number, *record_values(record)])
        else:
            self.lost += 1
        self.next_number += 1
        return number

    def add_undecoded(self, data: bytes) -> None:
        for start in range(0, len(data), _UNDECODED_FRAME_BYTES):
            # Noise must not take the records' room.
            if len(self._backlog) < BACKLOG_BYTES // 2:
                part = data[start : start + _UNDECODED_FRAME_BYTES]
                self._backlog += self._framing.pack([UNDECODED, part])

    def change(self, **settings: Any) -> None:
        before, self.settings = self.settings, self.settings._replace(**settings)
        if self._file and self.settings != before:
            self._backlog += self._settings_frame()

    def commit(self) -> None:
        """Hands what was added to the operating system."""
        if not self._backlog:
            return
        try:
            file = self._file or self._start_segment()
            while self._backlog:
                del self._backlog[: file.write(self._backlog)]
                self._unsynced = True
            self.trouble = None
            if file.tell() >= SEGMENT_BYTES:
                self._end_segment()
        except OSError as error:
            self.trouble = error.strerror

    def close(self) -> None:
        self.commit()
        self._closing.set()
        self._syncer.join()
        self._end_segment()
        self._lock.release()
        if self.trouble:
            raise OutputError(f"the journal {self.folder} lacks its last records: {self.trouble}")

    def _settings_frame(self) -> bytes:
        return self._framing.pack([SETTINGS, VERSION, self.settings._asdict()])

    def _start_segment(self) -> FileIO:
        self._file = file = FileIO(self.folder / f"{self._segment_number + 1:06d}{SUFFIX}", "x")
        self._segment_number += 1
        self._backlog[:0] = self._settings_frame()
        _sync_folder(self.folder)
        return file

    def _end_segment(self) -> None:
        self._sync()
        with self._syncing:
            if self._file:
                self._file.close()
                self._file = None

    def _keep_synced(self) -> None:
        while not self._closing.wait(SYNC_INTERVAL_S):
            self._sync()

    def _sync(self) -> None:
        with self._syncing:
            if self._file and self._unsynced:
                self._unsynced = False
                try:
                    os.fsync(self._file.fileno())
                except OSError as error:
                    self.trouble = error.strerror


def _lock_folder(folder: Path) -> FileLock:
    lock = FileLock(folder / ".lock", timeout=0, thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _sync_folder(folder.parent)
        lock.acquire()
    except Timeout:
        raise OutputError(f"another yieldstream is writing the journal {folder}") from None
    except OSError as error:
        cause = "it is a file, not a folder" if folder.is_file() else error.strerror
        raise OutputError(f"cannot keep a journal in {folder}: {cause}") from None
    return lock


def _next_number(segments: list[Path]) -> int:
    for path in reversed(segments):
        last = max((entry.number for entry in JournalReader([path]).entries()), default=None)
        if last is not None:
            return last + 1
    return 0


def _sync_folder(folder: Path) -> None:
    """A new file outlives a power cut only once its folder is synced. Windows cannot do that."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
