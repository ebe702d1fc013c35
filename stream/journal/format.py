"""What a journal's files and frames hold. Users keep journals for ever: only ever add to this."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from ..framing import Framing
from ..record import Record

VERSION = 1
"""It rises only for a change that an older release would misread. Readers skip unknown
kinds of frame, keys of the settings, and values at the end of a record."""
SUFFIX = ".ysj"
MARKER = b"\xc1J"
RECORD, SETTINGS, UNDECODED, STATEMENT = range(4)
SETTINGS_START = bytes([0x93, SETTINGS, VERSION])
"""How the payload of a plain settings frame begins, so that one can be found without parsing."""
STATEMENT_START = bytes([0x93, STATEMENT, VERSION])
_RECORD_END = 2 + len(Record._fields)
_USUAL_FIELDS = Record._fields.index("basis") + 1
_UNUSUAL_UNTOLD = (None,) * (len(Record._fields) - _USUAL_FIELDS)


class Entry(NamedTuple):
    """A record and its number, which counts the journal's records from 0 and never shifts."""

    number: int
    record: Record


class Settings(NamedTuple):
    """What is in force for the frames that follow. Every file of a journal opens with it."""

    source: str | None = None
    """The replayed file's name, made unique within the journal; `None` for live input."""
    mark: str | None = None
    """A hash by which that file is recognised under any name."""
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
    journal: str | None = None
    """A random id that all files of one journal share. A journal begun by 0.1.0 has none."""
    next_number: int | None = None
    """The number of the next record. It orders files that hold no record."""
    continued: bool | None = None
    """Set in the last frame of a full file: the journal goes on in another file."""
    source_records: int | None = None
    """Set when a replay reaches the end of its file: how many records the file had."""
    empty_share: float | None = None
    """YieldFlo's zero, which the next run starts from."""


class LocatedLine(bytes):
    """Undecoded input, with what a separate receiver told when it came. If the line is decoded
    later, that is its position."""

    fix: Record

    @classmethod
    def of(cls, line: bytes, fix: Record) -> "LocatedLine":
        located = cls(line)
        located.fix = fix
        return located


Frame = Entry | Settings | bytes


def journal_framing() -> Framing:
    return Framing(MARKER, max_payload_bytes=0xFFFF)


def is_journal_file(path: Path) -> bool:
    """Recognises a journal file by its first bytes, or by its suffix if those are damaged."""
    if not path.is_file():
        return False
    if path.suffix.lower() == SUFFIX and not path.name.startswith("._"):  # macOS metadata
        return True
    try:
        with path.open("rb") as file:
            head = file.read(7)
    except OSError:
        return False
    return head[:2] == MARKER and head[4:] == SETTINGS_START


def segment_paths(path: Path) -> list[Path]:
    """Lists a folder's journal files by name. A single journal file gives itself."""
    return sorted(filter(is_journal_file, path.iterdir() if path.is_dir() else [path]))


def is_journal(path: Path | str) -> bool:
    return bool(segment_paths(Path(path)))


def record_values(record: Record) -> tuple[Any, ...]:
    """Returns a record's values in order, without the untold ones at the end."""
    end = _USUAL_FIELDS if record[_USUAL_FIELDS:] == _UNUSUAL_UNTOLD else len(record)
    while record[end - 1] is None:
        end -= 1
    return record[:end]


def is_record(values: list[Any]) -> bool:
    return values[0] == RECORD and len(values) >= 5 and type(values[1]) is int


def to_entry(values: list[Any]) -> Entry:
    return Entry(values[1], Record(*values[2:_RECORD_END]))


def to_frame(values: list[Any], path: Path) -> Frame | None:
    """Reads a record, settings or undecoded input. Any other kind of frame gives `None`."""
    if is_record(values):
        return to_entry(values)
    match values:
        case [int(kind), int(version), *_] if kind == SETTINGS and version > VERSION:
            raise InputError(
                f"{path} is a journal of version {version}, and this release reads up to version "
                f"{VERSION}: upgrade yieldstream"
            )
        case [int(kind), _, dict(settings), *_] if kind == SETTINGS:
            return Settings(*(settings.get(name) for name in Settings._fields))
        case [int(kind), bytes(data), [_, _, _, *_] as fix, *_] if kind == UNDECODED:
            return LocatedLine.of(data, Record(*fix[: len(Record._fields)]))
        case [int(kind), bytes(data), *_] if kind == UNDECODED:
            return data
    return None
