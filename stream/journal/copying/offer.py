"""The box's side of a copy: lists the files of its journal and of its copies, and reads them."""

import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ..format import Settings, is_journal_file
from ..pieces import describe_file
from .protocol import (
    CHUNK_BYTES,
    FILE_ID,
    JOURNAL_KEY,
    PEERS_FOLDER,
    OfferedFile,
    hex_digest,
    journal_key,
)


class ListedFile(NamedTuple):
    path: Path
    inode: int
    first_number: int
    offered: OfferedFile


class JournalOffer:
    """Offers the journal in a folder. A file is opened only when it is new or has grown."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._listed: dict[str, ListedFile] = {}

    def files(self) -> list[OfferedFile]:
        """Lists the box's own files and then its copies, each journal's in the order written."""
        with self._lock:
            files = listed_files(self._folder, self._listed, is_copy=False)
            # Closed files and copies have been synced by their writers.
            for file in {file.offered.journal: file for file in files}.values():
                if self._listed.get(str(file.path)) != file:
                    _sync(file.path)
            for folder in copy_folders(self._folder):
                files += listed_files(folder, self._listed, is_copy=True)
            self._listed = {str(file.path): file for file in files}
        return [file.offered for file in files]

    def read(self, journal: str, id: str, start: int) -> bytes | None:
        """Reads up to a chunk of a file as it was last listed. An unknown file gives `None`."""
        for path, inode, _, offered in self._listed.values():
            if offered[:2] == (journal, id) and 0 <= start <= offered.length:
                with suppress(OSError), path.open("rb") as file:
                    if os.fstat(file.fileno()).st_ino == inode:
                        file.seek(start)
                        return file.read(min(CHUNK_BYTES, offered.length - start))
        return None


def copy_folders(journal: Path) -> list[Path]:
    """Lists the folders of the copies that a box holds."""
    entries = _entries(journal / PEERS_FOLDER)
    return [Path(entry.path) for entry in entries if JOURNAL_KEY.fullmatch(entry.name)]


def listed_files(folder: Path, known: dict[str, ListedFile], is_copy: bool) -> list[ListedFile]:
    """Lists a folder's journal files in the order written. `known` are the last list's, by path."""
    files: list[ListedFile] = []
    for entry in _entries(folder):
        with suppress(OSError, InputError):  # It was just moved away, or is of a later version.
            length, file = entry.stat().st_size, known.get(entry.path)
            if not file or file.inode != entry.inode() or length < file.offered.length:
                file = _identify(entry, is_copy, files[-1] if files else None)
            if file and length != file.offered.length:
                file = file._replace(offered=file.offered._replace(length=length))
            files += [file] if file else []
    return sorted(files, key=lambda file: (file.offered.journal, file.first_number))


def _identify(
    entry: os.DirEntry[str], is_copy: bool, before: ListedFile | None
) -> ListedFile | None:
    """Gives a file an id from its name and its opening, which growing does not change."""
    path = Path(entry.path)
    if not is_journal_file(path) or (is_copy and not FILE_ID.fullmatch(path.stem)):
        return None
    piece = describe_file(path)
    if not (piece.settings or piece.first):
        return None
    if is_copy:
        key, id = path.parent.name, path.stem
    else:
        settings = piece.settings or Settings()
        key = before.offered.journal if before and not piece.settings else journal_key(settings)
        # The files of 0.1.0 all open alike.
        opening = piece.first if settings.next_number is None else settings.next_number
        id = hex_digest(repr((key, path.name, opening)).encode())
    return ListedFile(path, entry.inode(), piece.first_number, OfferedFile(key, id, 0))


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        yield from sorted(entries, key=lambda entry: entry.name)


def _sync(path: Path) -> None:
    """Syncs a file before it is offered, except on Windows, where a reader cannot.

    After a power cut the box gives the numbers of unsynced records to new ones, so no copy may
    hold such records.
    """
    with suppress(OSError), path.open("rb") as file:
        os.fsync(file.fileno())
