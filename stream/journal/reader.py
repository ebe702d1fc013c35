"""Reads every intact frame of a journal, also while it is being written."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..record import Record
from .format import Entry, Frame, Settings, is_record, segment_paths, to_entry, to_frame
from .pieces import Piece, find_journals

Rows = list[list[Any]]
"""Consecutive record frames as stored: the frame's kind, the number, then the record's values."""
Block = Rows | Settings | bytes


class JournalReader:
    """Iterates over `Entry`, `Settings` and undecoded `bytes`, in the order written.

    The files may have any names. A record that several of them hold comes once. Several
    `journals` in one folder come one after the other, each with its own numbers.
    Damage is skipped and counted: `damaged` stretches of `damaged_bytes` in all.
    """

    def __init__(self, journal: Path | str | Iterable[Path]) -> None:
        """Opens a journal by its folder, or by some of its files."""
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
        for journal in find_journals(self.segments):
            for block in self.blocks(journal.pieces):
                if isinstance(block, list):
                    yield from map(to_entry, block)
                else:
                    yield block

    def entries(self) -> Iterator[Entry]:
        return (frame for frame in self if isinstance(frame, Entry))

    def records(self) -> Iterator[Record]:
        return (entry.record for entry in self.entries())

    def blocks(self, pieces: list[Piece]) -> Iterator[Block]:
        """Yields the frames of one journal's pieces, with the records in bulk."""
        given: set[int] = set()
        """Record numbers, kept only while a later piece may repeat them."""
        lines: set[bytes] = set()
        reached = 0
        for piece, following in zip(pieces, [*pieces[1:], None], strict=False):
            is_copy = piece.first_number < reached
            reached = max(reached, piece.next_number)
            is_copied = following is not None and following.first_number < reached
            if piece.first and not is_copy:
                given.clear()
            earlier_lines, lines = lines, set(lines) if is_copy or not piece.first else set()
            for block in self._blocks_of(piece):
                if isinstance(block, list) and (is_copy or is_copied):
                    block = [row for row in block if row[1] not in given]
                    given.update(row[1] for row in block)
                elif isinstance(block, bytes):
                    lines.add(block)
                    if block in earlier_lines and (is_copy or not piece.first):
                        continue
                if block:
                    yield block

    def _blocks_of(self, piece: Piece) -> Iterator[Block]:
        in_damage = False
        if piece.settings:
            yield piece.settings
        in_force = piece.settings
        for chunk in piece.chunks():
            rows: Rows = []
            for found in chunk:
                if isinstance(found, bytes):
                    self.damaged += not in_damage
                    self.damaged_bytes += len(found)
                    in_damage = True
                    continue
                in_damage = False
                if is_record(found):
                    rows.append(found)
                    continue
                frame = to_frame(found, piece.path)
                if isinstance(frame, Settings):
                    # Frames that carry the stream's flags repeat the settings.
                    if in_force and frame._replace(next_number=in_force.next_number) == in_force:
                        continue
                    in_force = frame
                if isinstance(frame, Settings | bytes):
                    yield from (rows, frame)
                    rows = []
            yield rows
