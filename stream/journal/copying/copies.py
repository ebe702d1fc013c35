"""A folder of copies: a folder for each journal, with files that are named by their ids."""

import os
import shutil
import threading
from pathlib import Path

from ...disk import sync_folder
from ...errors import OutputError
from ..format import SUFFIX
from ..pieces import intact_end
from .protocol import OfferedFile, hex_digest

_TAIL_BYTES = 8
"""A copy is compared with its original by this many last bytes, which hold a frame's CRC."""


class CopyFolder:
    """Holds the copies. Several threads may fetch into it, even one file from two boxes."""

    def __init__(self, folder: Path, reserve_bytes: int = 0) -> None:
        """Leaves `reserve_bytes` of the disk free."""
        self._folder, self._reserve_bytes = folder, reserve_bytes
        self._lock = threading.Lock()
        self._whole: set[Path] = set()
        """The files that are known not to end in a part of a frame."""

    def length(self, file: OfferedFile) -> int:
        try:
            return os.stat(f"{self._folder}/{file.journal}/{file.id}{SUFFIX}").st_size  # noqa: PTH116
        except FileNotFoundError:
            return 0

    def tail(self, file: OfferedFile) -> tuple[int, bytes]:
        """Gives the copy's length and last bytes, after cutting off any torn frame."""
        path = self._path(file)
        with self._lock:
            if not path.exists():
                return 0, b""
            if path not in self._whole:
                os.truncate(path, intact_end(path))
                self._whole.add(path)
            with path.open("rb") as copy:
                copy.seek(max(self.length(file) - _TAIL_BYTES, 0))
                return self.length(file), copy.read()

    def append(self, file: OfferedFile, start: int, data: bytes) -> bool:
        """Appends and syncs the bytes, unless the copy does not end at `start`. Tells which."""
        path = self._path(file)
        with self._lock:
            if self.length(file) != start:
                return False
            path.parent.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(path.parent).free - len(data) < self._reserve_bytes:
                raise OutputError("the disk has no room for copies")
            self._whole.discard(path)
            with path.open("ab") as copy:
                copy.write(data)
                copy.flush()
                os.fsync(copy.fileno())
            self._whole.add(path)
            if not start:
                for folder in (path.parent, self._folder, self._folder.parent):
                    sync_folder(folder)
        return True

    def set_aside(self, file: OfferedFile) -> None:
        """Keeps a copy that its original no longer continues, under an id of its own."""
        path = self._path(file)
        with self._lock:
            path.replace(path.with_stem(hex_digest(path.read_bytes())))

    def _path(self, file: OfferedFile) -> Path:
        return self._folder / file.journal / f"{file.id}{SUFFIX}"
