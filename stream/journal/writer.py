"""Appends to a journal so that a kill loses nothing, and a power cut at most a second."""

import os
import secrets
import threading
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import Any, Self

from ..errors import OutputError
from ..record import Record
from .folder import JournalFolder, is_in_place
from .format import (
    RECORD,
    SETTINGS,
    STATEMENT,
    UNDECODED,
    VERSION,
    LocatedLine,
    Settings,
    journal_framing,
    record_values,
)
from .pieces import own_journal, stored_statements
from .statements import Claim, Statement, resolve, statement_values, still_in_force

SYNC_INTERVAL_S = 0.5
SEGMENT_BYTES = 2 << 20
"""Files stay small, so that one that is deleted while open can be written again from memory."""
BACKLOG_BYTES = 16 << 20
"""This much waits in memory while the disk is full: over a day at one record a second."""
_UNDECODED_FRAME_BYTES = 1 << 15


class JournalWriter:
    """The one writer of a journal. `add` frames, then `commit` them before they are judged.

    Each run starts a file of its own, so nothing is ever written after a torn tail. A disk that
    fails raises nothing until `close`: `trouble` says so, and the frames wait for a later commit.
    If the file or its folder is moved or deleted, the next commit starts a new one in its place.
    """

    def __init__(self, folder: Path | str, settings: Settings | None = None) -> None:
        settings = settings or Settings()
        self.folder = Path(folder).absolute()
        self.trouble: str | None = None
        self.lost = 0
        """Counts the records that found the backlog full. Their numbers stay unused."""
        self._files = JournalFolder(self.folder)
        try:
            self.earlier = own_journal(self.folder, settings.box)
            """The part of this journal that earlier runs wrote."""
            self.stated = resolve(stored_statements(self.earlier.pieces))
            """What the driver has said so far. It is replaced whole, so any thread may read it."""
        except BaseException:
            self._files.release()
            raise
        self.next_number = self.earlier.next_number
        journal = None if self.next_number else secrets.token_hex(8)
        journal = self.earlier.settings.journal if self.earlier.settings else journal
        self.settings = settings._replace(journal=journal)
        self._framing = journal_framing()
        self._backlog = bytearray()
        self._opening: list[Any] | None = self._settings_now()
        """The settings frame for a new file; `None` if the backlog begins with one."""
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
        """Adds a record, and returns its number."""
        number = self.next_number
        if len(self._backlog) < BACKLOG_BYTES:
            self._backlog += self._framing.pack([RECORD, number, *record_values(record)])
        else:
            self.lost += 1
        self.next_number += 1
        return number

    def add_undecoded(self, data: bytes) -> None:
        fix = [record_values(data.fix)] if isinstance(data, LocatedLine) else []
        for start in range(0, len(data), _UNDECODED_FRAME_BYTES):
            self._add_if_room([UNDECODED, data[start : start + _UNDECODED_FRAME_BYTES], *fix])

    def add_flags(self, flags: dict[str, Any]) -> None:
        """Stores some of the stream's verdicts, as `stored_flags.packed` gives them."""
        self._add_if_room([*self._settings_now(), flags])

    def state(self, claim: Claim) -> None:
        """Adds a statement. A new claim's key is `stated.next_number`."""
        statement = Statement(self.stated.next_number, claim)
        self._backlog += self._statement_frame(statement)
        self.stated = resolve([*self.stated.statements, statement])

    def change(self, **settings: Any) -> None:
        before, self.settings = self.settings, self.settings._replace(**settings)
        if self.settings == before:
            return
        if self._file or self._backlog:
            self._backlog += self._framing.pack(self._settings_now())
        else:
            self._opening = self._settings_now()

    def commit(self) -> None:
        """Hands what was added to the operating system."""
        try:
            if self._file and not is_in_place(self._file):
                self._leave_moved_file(self._file)
            if self._backlog:
                self._write_backlog()
        except OSError as error:
            self.trouble = error.strerror

    def sync(self) -> None:
        """Waits until what was committed is on the disk. Any thread may call it."""
        with self._syncing:
            if self._file and self._unsynced:
                self._unsynced = False
                try:
                    os.fsync(self._file.fileno())
                except OSError as error:
                    self.trouble = error.strerror

    def close(self) -> None:
        self.commit()
        self._closing.set()
        self._syncer.join()
        self._close_file()
        self._files.release()
        if self.trouble:
            raise OutputError(f"the journal {self.folder} lacks its last records: {self.trouble}")

    def _add_if_room(self, values: list[Any]) -> None:
        """Adds a frame that is no record, unless records may need its room in the backlog."""
        if len(self._backlog) < BACKLOG_BYTES // 2:
            self._backlog += self._framing.pack(values)

    def _settings_now(self) -> list[Any]:
        settings = self.settings._replace(next_number=self.next_number)._asdict()
        return [SETTINGS, VERSION, {k: v for k, v in settings.items() if v is not None}]

    def _statement_frame(self, statement: Statement) -> bytes:
        return self._framing.pack([STATEMENT, VERSION, statement_values(statement)])

    def _repeated_statements(self) -> bytes:
        return b"".join(map(self._statement_frame, still_in_force(self.stated)))

    def _write_backlog(self) -> None:
        file = self._file
        # After a failed write the backlog may begin in the middle of a frame.
        if file is None or (file.tell() >= SEGMENT_BYTES and not self.trouble):
            file = self._start_file()
        while self._backlog:
            del self._backlog[: file.write(self._backlog)]
            self._unsynced = True
        self.trouble, self._opening = None, self._settings_now()

    def _start_file(self) -> FileIO:
        file = self._files.create_file()
        if self._opening:
            self._backlog[:0] = self._framing.pack(self._opening) + self._repeated_statements()
            if self._file:
                closing = [*self._opening[:2], self._opening[2] | {"continued": True}]
                with suppress(OSError):
                    self._file.write(self._framing.pack(closing))
                    self._unsynced = True
        self._close_file()
        self._file = file
        return file

    def _leave_moved_file(self, file: FileIO) -> None:
        """Closes a file that was moved or deleted, and writes again what may have been lost.

        A move to another disk copies, then deletes. What was written in between is only in the
        open file, so all of that is written again. Readers count a repeated record once."""
        if self.trouble or not os.fstat(file.fileno()).st_nlink:
            file.seek(0)
            self._backlog[:0] = file.readall()
            self._opening = None
        self._close_file()
        # Even with no record to write, a file must tell the next run which journal this is.
        self._backlog += self._framing.pack(self._settings_now())

    def _close_file(self) -> None:
        self.sync()
        with self._syncing:
            if self._file:
                self._file.close()
                self._file = None

    def _keep_synced(self) -> None:
        while not self._closing.wait(SYNC_INTERVAL_S):
            self.sync()
