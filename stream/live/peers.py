"""The other boxes in the field. Their journals are copied to disk, and the map reads them there.

So a restart, a rebuilt map and a peer that comes back into range all take the same way, and
nothing that a peer does reaches the thread that reads the monitor.
"""

import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError, YieldstreamError
from ..framing import frame_end
from ..journal.copying.copies import CopyFolder
from ..journal.copying.fetch import Fetcher
from ..journal.copying.link import Link
from ..journal.copying.offer import ListedFile, copy_folders, listed_files
from ..journal.copying.protocol import PEERS_FOLDER, journal_key
from ..journal.format import Settings, is_record, journal_framing, to_entry, to_frame
from ..journal.pieces import Piece, describe_file, intact_end, stored_statements
from ..journal.statements import Stated, resolve
from ..record import Record

POLL_S = 2.0
"""A peer is asked for news this often, and twice as often while it is out of reach."""
RESERVE_BYTES = 500 << 20
"""The part of the disk that copies leave to the box's own journal."""
_READ_BYTES = 128 << 10
"""A read is larger than any frame, and holds about a thousand records."""
_PATIENCE_AT_STOP_S = 1.0


@dataclass
class _Contact:
    at_s: float | None = None
    trouble: str | None = None


class Peers:
    """Keeps copies of other boxes' journals up to date, with a thread for each box."""

    def __init__(self, urls: Iterable[str]) -> None:
        self._links = {link.url: link for link in map(Link, urls)}
        self._contacts = {url: _Contact() for url in self._links}

    def contacts(self) -> list[dict[str, Any]]:
        """Gives each peer's `url`, the `age_s` of its last whole copy, and any `trouble`."""
        return [
            {"url": url, "age_s": each.at_s and time.monotonic() - each.at_s}
            | {"trouble": each.trouble}
            for url, each in self._contacts.items()
        ]

    @contextmanager
    def copying(self, journal: Path, own: Settings) -> Iterator[None]:
        copies, stop = CopyFolder(journal / PEERS_FOLDER, RESERVE_BYTES), threading.Event()
        threads = [
            threading.Thread(
                target=self._follow, args=(Fetcher(link, copies), journal, own, stop), daemon=True
            )
            for link in self._links.values()
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            for link, thread in zip(self._links.values(), threads, strict=True):
                link.cut()
                thread.join(_PATIENCE_AT_STOP_S)

    def _follow(
        self, fetcher: Fetcher, journal: Path, own: Settings, stop: threading.Event
    ) -> None:
        contact, own_key = self._contacts[fetcher.link.url], journal_key(own)
        # Peers offer this box's files back to it, also those that it wrote under another name.
        own_ids = {file.offered.id for file in listed_files(journal, {}, is_copy=False)}
        while not stop.is_set():
            try:
                fetcher.catch_up(stop, lambda f: f.journal != own_key and f.id not in own_ids)
                contact.at_s, contact.trouble = time.monotonic(), None
            except YieldstreamError as error:
                contact.trouble = str(error)
            except OSError as error:
                contact.trouble = f"its journal cannot be saved here ({error.strerror})"
            stop.wait(POLL_S / 2 if contact.trouble else POLL_S)


class PeerRecords(NamedTuple):
    """Records of one source in another box's journal, by rising number."""

    key: str
    source: str | None
    numbers: Sequence[int]
    records: Sequence[Record]


@dataclass
class _Place:
    """How far a copy's file has been read."""

    end: int = 0
    """The end of its last intact frame, up to which its statements have been taken."""
    length: int = 0
    next_number: int = 0
    """The number after its last record."""
    offset: int = 0
    """Where reading goes on. No record before it is numbered `passed_number` or above."""
    passed_number: int = 0
    source: str | None = None


class PeerCopies:
    """Reads the copies in a box's journal folder as they grow. Use it from one thread."""

    def __init__(self, journal: Path, skipped_keys: Collection[str] = ()) -> None:
        self.stated: dict[str, Stated] = {}
        """What each journal's driver has said, by the journal's key. `news` keeps it up."""
        self._journal, self._skipped_keys = journal, skipped_keys
        self._listed: dict[str, ListedFile] = {}
        self._places: dict[tuple[Path, int], _Place] = {}

    def news(self, next_numbers: Mapping[str, int]) -> Iterator[PeerRecords]:
        """Gives each journal's records from its number in `next_numbers` on, or from 0.

        The caller may stop after any batch. A copy that cannot be read is passed over.
        """
        folders = [f for f in copy_folders(self._journal) if f.name not in self._skipped_keys]
        files = [file for f in folders for file in listed_files(f, self._listed, is_copy=True)]
        self._listed = {str(file.path): file for file in files}
        places = [(file, self._surveyed(file)) for file in files]
        wanted = dict(next_numbers)
        for file, place in places:
            key = file.offered.journal
            with suppress(OSError, InputError):
                for batch in _read_on(file, place, wanted.get(key, 0)):
                    wanted[key] = batch.numbers[-1] + 1
                    yield batch

    def _surveyed(self, file: ListedFile) -> _Place:
        """Notes what a file has gained, and takes in the statements there."""
        place, key = (
            self._places.setdefault((file.path, file.inode), _Place()),
            file.offered.journal,
        )
        if place.length != file.offered.length:
            with suppress(OSError, InputError):
                end = intact_end(file.path)
                stated = self.stated.setdefault(key, Stated())
                new = list(stored_statements([Piece(file.path, min(place.end, end), end)]))
                if new and (now := resolve([*stated.statements, *new])) != stated:
                    self.stated[key] = now
                place.next_number = describe_file(file.path).next_number
                place.end, place.length = end, file.offered.length
        return place


def _read_on(file: ListedFile, place: _Place, wanted: int) -> Iterator[PeerRecords]:
    if wanted >= place.next_number:
        return
    if wanted < place.passed_number:
        place.offset, place.passed_number, place.source = 0, 0, None
    while place.offset < place.end:
        data = Piece(file.path, place.offset, min(place.offset + _READ_BYTES, place.end)).read()
        batches: list[tuple[str | None, list[Any]]] = []
        at, source, passed_number = 0, place.source, place.passed_number
        for found in journal_framing().feed(data):
            at = at + len(found) if isinstance(found, bytes) else frame_end(data, at)
            if isinstance(found, bytes):
                continue
            if is_record(found):
                passed_number = max(passed_number, found[1] + 1)
                if found[1] >= wanted:
                    wanted = found[1] + 1
                    if not batches or batches[-1][0] != source:
                        batches.append((source, []))
                    batches[-1][1].append(to_entry(found))
            elif isinstance(settings := to_frame(found, file.path), Settings):
                source = settings.source
        place.offset += at or 1
        place.source, place.passed_number = source, passed_number
        for source, entries in batches:
            yield PeerRecords(file.offered.journal, source, *zip(*entries, strict=True))
        if not data:
            return
