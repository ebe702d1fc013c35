"""What a journal's files and frames hold. Users keep journals for ever: only ever add to this."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from ..framing import Framing
from ..record import Record

VERSION = 1
"""Raised only by a change that an older release would misread. It skips what it does not know:
kinds of frame, keys of the settings, and values at the end of a record."""
SUFFIX = ".ysj"
RECORD, SETTINGS, UNDECODED = range(3)
_RECORD_END = 2 + len(Record._fields)


class Entry(NamedTuple):
    """A record and its number, which counts the journal's records from 0 and never shifts."""

    number: int
    record: Record


class Settings(NamedTuple):
    """What is in force for the frames that follow. Every file of a journal opens with it."""

    source: str | None = None
    """The replayed file's name, made unique within the journal; `None` for live input."""
    mark: str | None = None
    """Recognises that file under any name."""
    box: str | None = None
    """The computer that wrote the journal."""
    filter: dict[str, Any] | None = None
    """The fields of `FilterSettings`."""
    options: dict[str, Any] | None = None
    """How the input was read."""
    header: Sequence[str] | None = None
    """The column names that a live monitor last sent."""
    settled: bool | None = None
    """Set in the last frame of a clean stop: every record before it has been settled."""


Frame = Entry | Settings | bytes


def journal_framing() -> Framing:
    return Framing(b"\xc1J", max_payload_bytes=0xFFFF)


def segment_paths(path: Path) -> list[Path]:
    """A journal's files, oldest first. One of them alone is a journal too."""
    if not path.is_dir():
        return [path] if path.suffix.lower() == SUFFIX else []
    found = (p for p in path.iterdir() if p.suffix.lower() == SUFFIX and p.stem.isdecimal())
    return sorted(found, key=lambda segment: int(segment.stem))


def is_journal(path: Path | str) -> bool:
    return bool(segment_paths(Path(path)))


def record_values(record: Record) -> list[Any]:
    """The fields in order, up to the last that says anything."""
    values = list(record)
    while values[-1] is None:
        values.pop()
    return values


def to_frame(values: list[Any], path: Path) -> Frame | None:
    """`None` for a frame of a kind that this release does not know."""
    match values:
        case [int(kind), int(number), _, _, _, *_] if kind == RECORD:
            return Entry(number, Record(*values[2:_RECORD_END]))
        case [int(kind), int(version), *_] if kind == SETTINGS and version > VERSION:
            raise InputError(
                f"{path} is a journal of version {version}, and this release reads up to version "
                f"{VERSION}: upgrade yieldstream"
            )
        case [int(kind), _, dict(settings), *_] if kind == SETTINGS:
            return Settings(*(settings.get(name) for name in Settings._fields))
        case [int(kind), bytes(data), *_] if kind == UNDECODED:
            return data
    return None
