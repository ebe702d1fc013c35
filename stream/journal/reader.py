"""Reads every intact frame of a journal, also while it is being written."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..record import Record
from .format import Entry, Frame, Settings, journal_framing, segment_paths, to_frame

_CHUNK_BYTES = 1 << 15


class JournalReader:
    """Iterates over `Entry`, `Settings` and undecoded `bytes`, in the order written.

    Damage is skipped and counted: `damaged` stretches of `damaged_bytes` in all.
    """

    def __init__(self, journal: Path | str | Iterable[Path]) -> None:
        """`journal` is its folder, or some of its files."""
        if isinstance(journal, Path | str):
            self.segments = segment_paths(Path(journal))
            if not self.segments:
                raise InputError(f"{journal} is not a journal: it holds no .ysj file")
        else:
            self.segments = list(journal)
        self.damaged = 0
        self.damaged_bytes = 0

    def __iter__(self) -> Iterator[Frame]:
        self.damaged = self.damaged_bytes = 0
        for path in self.segments:
            in_damage = False
            for found in _scan(path):
                if isinstance(found, bytes):
                    self.damaged += not in_damage
                    self.damaged_bytes += len(found)
                elif (frame := to_frame(found, path)) is not None:
                    yield frame
                in_damage = isinstance(found, bytes)

    def entries(self) -> Iterator[Entry]:
        return (frame for frame in self if isinstance(frame, Entry))

    def records(self) -> Iterator[Record]:
        return (entry.record for entry in self.entries())


def segment_settings(path: Path) -> Settings | None:
    """What one file of a journal opens with; `None` where that is damaged."""
    first = next(iter(JournalReader([path])), None)
    return first if isinstance(first, Settings) else None


def _scan(path: Path) -> Iterator[list[Any] | bytes]:
    framing = journal_framing()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield from framing.feed(chunk)
    yield from framing.flush()
