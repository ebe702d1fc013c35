"""Carries the driver's statements over when one journal is replayed into another."""

from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ..arrays import Indices
from ..record import Record
from .format import segment_paths
from .held import Numbered
from .pieces import find_journals, stored_statements
from .reader import JournalReader
from .statements import Labelling, MarkedLoad, ShownName, Stated, Timeline, resolve
from .writer import JournalWriter


class StatementCarrier:
    """Pass all the replayed items through `noted`, and then call `carry`."""

    def __init__(self, log: Path, writer: JournalWriter) -> None:
        self._writer, self._numbers = writer, array("q")
        journals = find_journals(segment_paths(log))
        self._journals = [(j, resolve(stored_statements(j.pieces))) for j in journals]
        if not any(stated.statements for _, stated in self._journals):
            self._journals = []

    def noted(self, items: Iterable[Numbered]) -> Iterable[Numbered]:
        """Passes one file's items on, and notes the number that each record gets."""
        return self._noting(items, self._writer.next_number) if self._journals else items

    def carry(self) -> None:
        """States for the new numbers whatever the new journal does not say yet."""
        new, reader = np.array(self._numbers, np.intp), JournalReader([])
        olds = [
            np.array([row[1] for b in reader.blocks(j.pieces) if isinstance(b, list) for row in b])
            for j, _ in self._journals
        ]
        # Lines that were decoded late follow their journal's records, and shift all later ones.
        sure = 1 if len(new) > sum(map(len, olds)) else len(olds)
        for (_, stated), old in zip(self._journals[:sure], olds, strict=False):
            self._carry(stated, old[: len(new)], new[: len(old)])
            new = new[len(old) :]
        self._writer.commit()

    def _noting(self, items: Iterable[Numbered], next_number: int) -> Iterator[Numbered]:
        for item, held_as in items:
            if isinstance(item, Record):
                self._numbers.append(next_number if held_as is None else held_as)
                next_number += held_as is None
            yield item, held_as

    def _carry(self, stated: Stated, old: Indices, new: Indices) -> None:
        writer = self._writer
        for first, end, labels in _renumbered(stated, old, new):
            if writer.stated.runs(first, end) != [(first, end, labels)]:
                key = writer.stated.next_number
                writer.state(Labelling(key, labels._asdict(), ((first, end),)))
        for first, end, name in _renumbered(stated.shown_names, old, new):
            if name and writer.stated.shown_names.runs(first, end) != [(first, end, name)]:
                writer.state(ShownName(writer.stated.next_number, name, ((first, end),)))
        for load in stated.loads:
            own = new[(old >= load.first) & (old < (load.end or 0))]
            if load.is_held(len(own)) and own[-1] - own[0] + 1 == len(own):
                self._carry_load(load._replace(first=int(own[0]), end=int(own[-1]) + 1))

    def _carry_load(self, load: MarkedLoad) -> None:
        stated = self._writer.stated
        earlier = next((each for each in stated.loads if each.first == load.first), None)
        tickets = [each.ticket for each in stated.loads]
        load = load._replace(
            key=earlier.key if earlier else stated.next_number,
            ticket=earlier.ticket if earlier else max(load.ticket, 1 + max(tickets, default=0)),
        )
        if load != earlier:
            self._writer.state(load)


def _renumbered(timeline: Timeline, old: Indices, new: Indices) -> Iterator[tuple]:
    """Yields each run of a timeline as its first and end in the new numbers, and its labels."""
    places = np.searchsorted(timeline.starts, old, side="right") - 1
    breaks = np.flatnonzero((np.diff(places) != 0) | (np.diff(new) != 1)) + 1
    for start, end in zip([0, *breaks], [*breaks, len(new)], strict=True):
        if start < end:
            yield int(new[start]), int(new[end - 1]) + 1, timeline.labels[places[start]]
