"""What a journal already holds of a file that is replayed into it."""

import hashlib
import sqlite3
from itertools import count
from pathlib import Path

from ..errors import OutputError
from ..record import Record
from .format import Entry, Settings
from .reader import JournalReader, segment_settings

_NOT_A_RECORD = -1


def file_mark(first: Record) -> str:
    """A file is known by where and when it starts, which renaming or growing does not change."""
    return hashlib.sha256(repr((first.lon, first.lat, first.time_s)).encode()).hexdigest()[:16]


class Held:
    """Earlier replays of a file may be whole, cut short or damaged, and the file may since have
    grown or been edited. So each record is looked up, in a table on disk that keeps memory flat.
    """

    def __init__(self, segments: list[Path], settings: Settings) -> None:
        earlier = {path: segment_settings(path) for path in segments}
        same = [found for found in earlier.values() if found and found.mark == settings.mark]
        if same and same[0].options != settings.options:
            raise OutputError(
                f"the journal {segments[0].parent} holds {same[0].source} already, read with "
                f"other options ({same[0].options or 'none'}): replay into a new journal"
            )
        taken = {found.source for found in earlier.values() if found}
        names = (f"{settings.source} ({n})" if n > 1 else settings.source for n in count(1))
        self.source = same[0].source if same else next(n for n in names if n not in taken)
        """The file's name in this journal."""
        self.alone = len(same) == len(segments)
        """Whether the journal holds nothing but this file."""
        # Where the settings are damaged, the records may be this file's.
        candidates = [path for path, found in earlier.items() if found is None or found in same]
        self._table = _index(candidates) if candidates else None

    def take(self, item: Record | bytes) -> int | None:
        """The number of an equal item in the journal, each given once; `None` if there is none."""
        if self._table is None:
            return None
        query = "SELECT rowid, number FROM held WHERE key = ? ORDER BY rowid LIMIT 1"
        found = self._table.execute(query, (_key(item),)).fetchone()
        if found is None:
            return None
        self._table.execute("DELETE FROM held WHERE rowid = ?", found[:1])
        return found[1]

    def close(self) -> None:
        if self._table is not None:
            self._table.close()


def _index(segments: list[Path]) -> sqlite3.Connection:
    table = sqlite3.connect("")
    table.execute("CREATE TABLE held (key BLOB, number INTEGER)")
    rows = (
        (_key(frame.record), frame.number)
        if isinstance(frame, Entry)
        else (_key(frame), _NOT_A_RECORD)
        for frame in JournalReader(segments)
        if not isinstance(frame, Settings)
    )
    table.executemany("INSERT INTO held VALUES (?, ?)", rows)
    table.execute("CREATE INDEX by_key ON held (key)")
    return table


def _key(item: Record | bytes) -> bytes:
    """Position, yield and time: the rest of a line may have been cut off when it was first read."""
    if isinstance(item, Record):
        item = repr([None if value is None else float(value) for value in item[:4]]).encode()
    return hashlib.blake2b(item, digest_size=12).digest()
