"""A journal's folder: its lock and its new files. The user may move or delete either."""

import errno
import os
from contextlib import suppress
from io import FileIO
from pathlib import Path

from filelock import FileLock, Timeout

from ..disk import sync_folder
from ..errors import OutputError
from .format import SUFFIX, segment_paths

LAST_NAME = ".last-file"
"""This file holds the last file's number, so that no name returns after files are moved off."""


class JournalFolder:
    """Holds the lock that keeps other writers out."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = FileLock(path / ".lock", timeout=0, thread_local=False)
        self._locked: os.stat_result | None = None
        self._file_number = 0
        try:
            self._claim()
        except OSError as error:
            if error.errno == errno.EBUSY:
                raise OutputError(f"another yieldstream is writing the journal {path}") from None
            cause = "it is a file, not a folder" if path.is_file() else error.strerror
            raise OutputError(f"cannot keep a journal in {path}: {cause}") from None

    def create_file(self) -> FileIO:
        """Creates the next file, open for writing and reading."""
        self._claim()
        names = [path.stem for path in self._path.glob(f"*{SUFFIX}")]
        with suppress(OSError, ValueError):
            names.append((self._path / LAST_NAME).read_text())
        number = 1 + max([self._file_number, *(int(name) for name in names if name.isdecimal())])
        file = FileIO(self._path / _file_name(number), "x+")
        self._file_number = number
        with suppress(OSError):
            (self._path / LAST_NAME).write_text(str(number))
            sync_folder(self._path)
        return file

    def release(self) -> None:
        self._lock.release()

    def _claim(self) -> None:
        """Makes the folder and locks it, unless the lock that is held is still there."""
        with suppress(FileNotFoundError):
            if self._locked and os.path.samestat(self._locked, Path(self._lock.lock_file).stat()):
                return
        self._locked = None
        self._lock.release()
        self._path.mkdir(parents=True, exist_ok=True)
        sync_folder(self._path.parent)
        try:
            self._lock.acquire()
        except Timeout:
            raise OSError(errno.EBUSY, "another yieldstream is writing the journal") from None
        self._locked = Path(self._lock.lock_file).stat()


def lost_last_file(folder: Path) -> str | None:
    """The name of the last file that was begun in the folder, if it is surely gone.

    The frames cannot tell: a run that ends, cleanly or not, does not know that another will follow.
    """
    try:
        number = int((folder / LAST_NAME).read_text())
        names = [path.name for path in segment_paths(folder)]
    except (OSError, ValueError):
        return None
    # A file under another name may be the last one.
    stems = [name.removesuffix(SUFFIX) for name in names]
    is_lost = all(stem.isdecimal() and len(stem) == 6 and int(stem) < number for stem in stems)
    return _file_name(number) if is_lost else None


def _file_name(number: int) -> str:
    return f"{number:06d}{SUFFIX}"


def is_in_place(file: FileIO) -> bool:
    """Whether an open file is still found under the name that it was opened by."""
    try:
        return os.path.samestat(os.fstat(file.fileno()), os.stat(file.name))  # noqa: PTH116
    except (FileNotFoundError, NotADirectoryError):
        return False
