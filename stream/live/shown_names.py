"""Journals the names under which the cab lists the fields, so that `finalize` gives the same."""

import math
from typing import Any

from ..journal.statements import MAX_RANGES, ShownName
from ..journal.writer import JournalWriter
from .status import Status


class ShownNames:
    """Call `keep_up` now and then, in the journal's own thread."""

    def __init__(self, journal: JournalWriter, status: Status) -> None:
        self._journal, self._status = journal, status
        self._checked: dict[int, tuple[Any, ...]] = {}

    def keep_up(self) -> None:
        """A name is journaled when it changes, and again whenever its field has doubled."""
        fields = self._status.snapshot()["fields"]
        for field in fields:
            state = field["name"], math.frexp(field["area_ha"] or 0)[1], len(fields)
            if self._checked.get(field["id"]) != state:
                ranges = tuple(self._status.spans_of(field["id"])[-MAX_RANGES:])
                self._journal_if_new(field["name"], ranges)
                if ranges:  # Until then only the peers have cut in it.
                    self._checked[field["id"]] = state

    def _journal_if_new(self, name: str, ranges: tuple[tuple[int, int], ...]) -> None:
        stated = self._journal.stated
        runs = (run for first, end in ranges for run in stated.shown_names.runs(first, end))
        if any(shown != name for _, _, shown in runs):
            self._journal.state(ShownName(stated.next_number, name[:1000], ranges))
            self._journal.commit()
