"""Finds which records of a replayed file the journal holds already."""

import hashlib
import pickle
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import count, islice

from ..errors import OutputError
from ..record import Record
from .format import Settings, to_entry
from .pieces import Journal, Piece, find_journals
from .reader import JournalReader

Item = Record | bytes
Numbered = tuple[Item, int | None]
"""An item, with its number in the journal if it is there already."""
_NOT_A_RECORD = -1
_SPOOL_ITEMS = 2000


def file_mark(first: Record) -> str:
    """Identifies a file by its first position and time, which renaming or growing leave alone."""
    return hashlib.sha256(repr((first.lon, first.lat, first.time_s)).encode()).hexdigest()[:16]


class Held:
    """Matches the records of a replayed file with those that the journal holds.

    Earlier replays of a file may be whole, cut short or damaged, and the file may since have
    grown. So each record is looked up, in a table on disk that keeps memory flat.

    Another export of the same harvest, with other values, is another source. It is journaled in
    whole, and `finalize` picks one of the two as it would between the files.
    """

    def __init__(self, journal: Journal) -> None:
        paths = dict.fromkeys(piece.path for piece in journal.pieces)
        self._pieces = [piece for found in find_journals(paths) for piece in found.pieces]
        self._names = {piece.settings.source for piece in self._pieces if piece.settings}

    def is_only(self, source: str) -> bool:
        """Whether the journal held nothing but this source."""
        return all(piece.settings and piece.settings.source == source for piece in self._pieces)

    def match(self, settings: Settings, items: Iterable[Item]) -> tuple[str, Iterable[Numbered]]:
        """Returns the file's name in this journal, and its items with any numbers they have."""
        copies: dict[str | None, list[Piece]] = {}
        for piece in self._pieces:
            if piece.settings and piece.settings.mark == settings.mark:
                if piece.settings.options != settings.options:
                    raise OutputError(
                        f"the journal {piece.path.parent} holds {piece.settings.source} already, "
                        f"read with other options ({piece.settings.options or 'none'}): "
                        "replay into a new journal"
                    )
                copies.setdefault(piece.settings.source, []).append(piece)
        # Where the settings are damaged, the records may be this file's.
        unknown = [piece for piece in self._pieces if piece.settings is None]
        if copies:
            items = _Spool(items)
            for source, pieces in copies.items():
                if source and _is_same_file(pieces, items):
                    return source, _looked_up(unknown + pieces, items)
        names = (f"{settings.source} ({n})" if n > 1 else str(settings.source) for n in count(1))
        source = next(name for name in names if name not in self._names)
        self._names.add(source)
        return source, _looked_up(unknown, items) if unknown else ((item, None) for item in items)


class _Spool:
    """Items kept in a temporary file, so that they can be read more than once."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the last reference)
        self._batches, items = 0, iter(items)
        while batch := list(islice(items, _SPOOL_ITEMS)):
            pickle.dump(batch, self._file)
            self._batches += 1

    def __iter__(self) -> Iterator[Item]:
        self._file.seek(0)
        for _ in range(self._batches):
            yield from pickle.load(self._file)

    def __del__(self) -> None:
        self._file.close()


def _is_same_file(pieces: list[Piece], items: Iterable[Item]) -> bool:
    """Whether the file or its earlier replay holds all the records of the other."""
    with closing(_index(pieces)) as table:
        new = sum(_take(table, item) is None for item in items if isinstance(item, Record))
        return not (new and table.execute("SELECT 1 FROM held WHERE number >= 0").fetchone())


def _looked_up(pieces: list[Piece], items: Iterable[Item]) -> Iterator[Numbered]:
    with closing(_index(pieces)) as table:
        for item in items:
            yield item, _take(table, item)


def _take(table: sqlite3.Connection, item: Item) -> int | None:
    """Removes one equal item from the table, and returns its number."""
    query = "SELECT rowid, number FROM held WHERE key = ? ORDER BY rowid LIMIT 1"
    found = table.execute(query, (_key(item),)).fetchone()
    if found is None:
        return None
    table.execute("DELETE FROM held WHERE rowid = ?", found[:1])
    return found[1]


def _index(pieces: list[Piece]) -> sqlite3.Connection:
    table = sqlite3.connect("")
    table.execute("CREATE TABLE held (key BLOB, number INTEGER)")
    for block in JournalReader([]).blocks(pieces):
        if isinstance(block, list):
            rows = [(_key(record), number) for number, record in map(to_entry, block)]
            table.executemany("INSERT INTO held VALUES (?, ?)", rows)
        elif isinstance(block, bytes):
            table.execute("INSERT INTO held VALUES (?, ?)", (_key(block), _NOT_A_RECORD))
    table.execute("CREATE INDEX by_key ON held (key)")
    return table


def _key(item: Item) -> bytes:
    """Hashes position, yield and time only: a line's rest may have been cut off when first read."""
    if isinstance(item, Record):
        item = repr([None if value is None else float(value) for value in item[:4]]).encode()
    return hashlib.blake2b(item, digest_size=12).digest()
