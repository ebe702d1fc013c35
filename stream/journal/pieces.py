"""Sorts journal files into journals, in order, by their contents alone.

Users rename, repeat and concatenate these files, and pour several boxes' files into one folder.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..framing import HEAD_BYTES, frame_end
from .format import (
    MARKER,
    SETTINGS_START,
    STATEMENT_START,
    Entry,
    Settings,
    is_record,
    journal_framing,
    segment_paths,
    to_entry,
    to_frame,
)
from .statements import Statement, to_statement

_CHUNK_BYTES = 1 << 17
_PEEK_BYTES = 1 << 10


@dataclass(frozen=True)
class Piece:
    """A stretch of one file, written by one journal from one source. Usually the whole file."""

    path: Path
    start: int
    end: int
    settings: Settings | None = field(default=None, compare=False)
    """The settings that it opens with, or `None` if they are damaged."""
    first: Entry | None = field(default=None, compare=False)
    last: Entry | None = field(default=None, compare=False)
    next_number: int = 0
    """The number of the record that follows it."""

    @property
    def first_number(self) -> int:
        return self.first.number if self.first else self.next_number

    def read(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.start)
            return file.read(self.end - self.start)

    def chunks(self, size: int = _CHUNK_BYTES) -> Iterator[list[list[Any] | bytes]]:
        """Yields the values of its intact frames, and the damaged bytes between them."""
        framing = journal_framing()
        with self.path.open("rb") as file:
            file.seek(self.start)
            for at in range(self.start, self.end, size):
                yield framing.feed(file.read(min(size, self.end - at)))
        yield framing.flush()

    def frames(self, size: int = _CHUNK_BYTES) -> Iterator[list[Any]]:
        return (found for chunk in self.chunks(size) for found in chunk if type(found) is list)


@dataclass
class Journal:
    """The pieces of one journal in the order written. Copies of a piece overlap."""

    pieces: list[Piece] = field(default_factory=list)
    settings: Settings | None = None
    """The settings of its latest piece."""
    next_number: int = 0
    last: Entry | None = None

    def append(self, piece: Piece) -> None:
        self.pieces.append(piece)
        self.settings = piece.settings or self.settings
        if piece.next_number >= self.next_number:
            self.next_number, self.last = piece.next_number, piece.last or self.last


def find_journals(paths: Iterable[Path], quick: bool = False) -> list[Journal]:
    """Sorts files into journals.

    `quick` reads only the two ends of each file, and so takes every file for one piece.
    """
    pieces: list[Piece] = []
    for path in paths if quick else _without_copies(list(paths)):
        pieces += _pieces_of(path, quick, pieces[-1].next_number if pieces else 0)
    journals: list[Journal] = []
    # Of two copies the longer comes first, so that the shorter has nothing to add.
    for piece in sorted(pieces, key=_order):
        cost, best = min(
            ((_join_cost(journal, piece), place) for place, journal in enumerate(journals)),
            default=((math.inf,), 0),
        )
        if cost[0] == math.inf:
            best = len(journals)
            journals.append(Journal())
        journals[best].append(piece)
    _record_hashes.cache_clear()
    return journals


def own_journal(folder: Path, box: str | None, id: str | None = None) -> Journal:
    """Picks the folder's journal with this id, or else this box's, or else the last written."""

    def rank(journal: Journal) -> tuple[bool, bool, float]:
        settings = journal.settings or Settings()
        written_s = max(piece.path.stat().st_mtime for piece in journal.pieces)
        return bool(id) and settings.journal == id, settings.box == box, written_s

    return max(find_journals(segment_paths(folder), quick=True), key=rank, default=Journal())


def describe_file(path: Path) -> Piece:
    """Describes a whole file as one piece, by reading its two ends."""
    return _described(Piece(path, 0, path.stat().st_size))


def intact_end(path: Path) -> int:
    """Finds the offset at which a file's last intact frame ends."""
    framing, size = journal_framing(), path.stat().st_size
    for start in (max(size - _CHUNK_BYTES, 0), 0):
        data = Piece(path, start, size).read()
        at = len(data)
        while (at := data.rfind(MARKER, 0, at)) >= 0:
            if framing.frame_at(data, at):
                return start + frame_end(data, at)
    return 0


def stored_statements(pieces: Iterable[Piece]) -> Iterator[Statement]:
    """Yields the statements in some pieces of one journal, without parsing the records."""
    for piece in pieces:
        with suppress(OSError):  # A bad sector in an old file must not keep the box from starting.
            for _, values in frames_starting(piece, STATEMENT_START):
                if isinstance(values[2], dict) and (statement := to_statement(values[2])):
                    yield statement


def frames_starting(piece: Piece, payload_start: bytes) -> Iterator[tuple[int, list[Any]]]:
    """Yields the offset and values of each intact frame whose payload begins with these bytes."""
    framing, data, at = journal_framing(), piece.read(), HEAD_BYTES - 1
    while (at := data.find(payload_start, at + 1)) >= 0:
        if values := framing.frame_at(data, at - HEAD_BYTES):
            yield piece.start + at - HEAD_BYTES, values


def _without_copies(paths: list[Path]) -> list[Path]:
    """Leaves out each file that another begins with, byte for byte: that spares parsing it."""
    by_opening: dict[bytes, list[Path]] = {}
    for path in dict.fromkeys(paths):
        with path.open("rb") as file:
            by_opening.setdefault(file.read(_PEEK_BYTES), []).append(path)
    copies: set[Path] = set()
    for alike in (alike for alike in by_opening.values() if len(alike) > 1):
        longest = max(alike, key=lambda path: path.stat().st_size)
        whole = longest.read_bytes()
        copies |= {
            path for path in alike if path != longest and whole.startswith(path.read_bytes())
        }
    return [path for path in paths if path not in copies]


def _order(piece: Piece) -> tuple[int, bool, int, float]:
    time_s = (piece.first.record.time_s if piece.first else None) or 0
    return piece.first_number, piece.first is not None, -piece.next_number, time_s


def _join_cost(journal: Journal, piece: Piece) -> tuple[float, ...]:
    """Scores how badly a piece fits a journal. The cost is infinite if it cannot belong there.

    Without an id, as from 0.1.0, the signs are the box's name, the numbers and the time.
    """
    own, other = piece.settings, journal.settings
    gap = abs(piece.first_number - journal.next_number)
    other_box = bool(own and other and own.box != other.box)
    if own and other and (own.journal != other.journal or (other_box and not own.journal and gap)):
        return (math.inf,)
    overlapped = [
        earlier
        for earlier in (journal.pieces if piece.first_number < journal.next_number else ())
        if piece.first and earlier.first and earlier.next_number > piece.first_number
    ]
    if overlapped:
        return (-1,) if all(_agree(piece, earlier) for earlier in overlapped) else (math.inf,)
    times_s = [entry.record.time_s or 0 for entry in (piece.first, journal.last) if entry]
    return other_box, gap, max(times_s, default=0) - min(times_s, default=0)


def _agree(piece: Piece, other: Piece) -> bool:
    """Whether the two hold the same records under the numbers that they share."""
    if piece.first_number == other.first_number and repr(piece.first) != repr(other.first):
        return False
    others = _record_hashes(other)
    return all(others.get(number, own) == own for number, own in _record_hashes(piece).items())


@lru_cache(maxsize=2)
def _record_hashes(piece: Piece) -> dict[int, int]:
    pack = journal_framing().pack
    return {values[1]: hash(pack(values)) for values in piece.frames() if is_record(values)}


def _pieces_of(path: Path, quick: bool, next_number: int) -> list[Piece]:
    """Splits a file where its settings change.

    A file of 0.1.0 that holds no record is placed at `next_number`, after the file named before it.
    """
    size = path.stat().st_size
    found = () if quick else frames_starting(Piece(path, 0, size), SETTINGS_START)
    starts = sorted({0, *(offset for offset, _ in found)})
    pieces: list[Piece] = []
    for start, end in zip(starts, [*starts[1:], size], strict=True):
        piece = _described(Piece(path, start, end, next_number=next_number))
        next_number = piece.next_number
        if pieces and _continues(before := pieces[-1], piece):
            pieces[-1] = replace(
                piece,
                start=before.start,
                settings=before.settings or piece.settings,
                first=before.first or piece.first,
                last=piece.last or before.last,
            )
        else:
            pieces.append(piece)
    return pieces


def _continues(before: Piece, piece: Piece) -> bool:
    """Whether to join two pieces: frames without a record stay with the records next to them."""
    if before.last and (piece.first or piece.next_number != before.next_number):
        return False
    return not (before.settings and piece.settings) or all(
        getattr(before.settings, name) == getattr(piece.settings, name)
        for name in ("journal", "box", "source")
    )


def _described(piece: Piece) -> Piece:
    """Fills in a piece's settings and its first and last records, by reading its two ends."""
    settings = first = None
    for values in piece.frames(_PEEK_BYTES):
        frame = to_frame(values, piece.path)
        if isinstance(frame, Entry):
            first = frame
            break
        if settings is None and isinstance(frame, Settings):
            settings = frame
    if first is None:
        told = settings.next_number if settings else None
        return replace(
            piece, settings=settings, next_number=piece.next_number if told is None else told
        )
    tail_bytes, last = _PEEK_BYTES, None
    while last is None:
        tail = list(replace(piece, start=max(piece.end - tail_bytes, piece.start)).frames())
        last = next(filter(is_record, reversed(tail)), None)
        later = (to_frame(values, piece.path) for values in tail)
        settings = settings or next((frame for frame in later if isinstance(frame, Settings)), None)
        tail_bytes *= 4
    return replace(
        piece, settings=settings, first=first, last=to_entry(last), next_number=last[1] + 1
    )
