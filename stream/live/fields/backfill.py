"""Reads back from the journal the records that the cache lacks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...arrays import Flags
from ...flags.screening import screen
from ...journal import JournalReader, Settings
from ...journal.format import to_entry
from ...journal.pieces import find_journals, own_journal
from ...journal.stored_flags import stored
from .rows import Judged


def backfill(
    folder: Path, writing: Settings, first: int, end: int
) -> Iterator[tuple[Judged, Flags]]:
    """Yields the records numbered from `first` to before `end`, and which have been settled."""
    journal = own_journal(folder, writing.box, writing.journal)
    paths = dict.fromkeys(piece.path for piece in journal.pieces if piece.next_number > first)
    found = find_journals(paths)
    pieces = [
        p
        for each in found
        for p in each.pieces
        if (p.settings or writing).journal == writing.journal
    ]
    settled = np.zeros(end - first, bool)
    for stage, numbers, _ in stored(pieces):
        if stage == "settled":
            settled[numbers[(numbers >= first) & (numbers < end)] - first] = True
    settings = Settings()
    for block in JournalReader([]).blocks(pieces):
        if isinstance(block, Settings):
            settings = block
        elif isinstance(block, list):
            entries = [to_entry(row) for row in block if first <= row[1] < end]
            if entries:
                numbers, records = zip(*entries, strict=True)
                # 0.1.0 stored no verdicts, and gave them all by the plain rule.
                given = settled[np.array(numbers) - first] | (settings.next_number is None)
                yield Judged(settings.source, numbers, records, list(map(screen, records))), given
