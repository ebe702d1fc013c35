"""The stream's flags for a journal's records, to compare with the final ones after harvest."""

from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..flags.filter import FilterSettings, StreamFilter
from ..flags.verdict import Verdict
from ..journal import JournalReader, Settings
from ..journal.format import to_entry
from ..journal.pieces import Piece, find_journals
from ..journal.stored_flags import REASONS, stored


class StreamFlags(NamedTuple):
    """`Reason` numbers, indexed by record number. NaN where that verdict was never given."""

    live: Floats
    settled: Floats


def journal_flags(journal: Path | str) -> StreamFlags:
    """Reads the flags as they were given. A folder's journals are numbered one after another."""
    found = [np.zeros((2, 0))]
    for each in find_journals(JournalReader(journal).segments):
        found.append(np.full((2, each.next_number), np.nan))
        stages = dict(zip(StreamFlags._fields, found[-1], strict=True))
        old = [p for p in each.pieces if p.settings and p.settings.next_number is None]
        for verdict in _judged_again(old):
            stages[verdict.stage][verdict.record] = REASONS[verdict.flag or ""]
        for stage, numbers, reason in stored(each.pieces):
            stages[stage][numbers[numbers < each.next_number]] = reason
    return StreamFlags(*np.hstack(found))


def _judged_again(pieces: list[Piece]) -> Iterator[Verdict]:
    """0.1.0 stored no flags, but its rule gives the same ones whenever it is run."""
    judge, in_force = StreamFilter(), None
    for block in JournalReader([]).blocks(pieces):
        if isinstance(block, list):
            for number, record in map(to_entry, block):
                yield from judge.push(record, number)
        elif isinstance(block, Settings) and (block.source, block.filter) != in_force:
            yield from judge.flush()
            known = {field.name for field in fields(FilterSettings)}
            given = {name: value for name, value in (block.filter or {}).items() if name in known}
            judge, in_force = StreamFilter(FilterSettings(**given)), (block.source, block.filter)
    yield from judge.flush()
