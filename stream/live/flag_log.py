"""Gathers a session's verdicts, counts them, and stores them in the journal now and then."""

import time
from collections import deque

import numpy as np

from ..arrays import Indices, Reasons
from ..flags.verdict import Verdict
from ..journal.stored_flags import REASONS, packed
from ..journal.writer import JournalWriter
from ..reasons import Reason

_STORE_VERDICTS, _STORE_EVERY_S = 5_000, 30.0


class FlagLog:
    def __init__(self, journal: JournalWriter) -> None:
        self.settled_counts: dict[str, int] = {}
        """Counts the settled flags that have been stored, by name."""
        self._journal = journal
        self._verdicts: list[Verdict] = []
        self._settled: deque[tuple[Indices, Reasons]] = deque()
        self._store_at_s = time.monotonic() + _STORE_EVERY_S

    def add(self, verdicts: list[Verdict]) -> None:
        self._verdicts += verdicts

    def add_settled(self, numbers: Indices, reasons: Reasons) -> None:
        """Any thread may call this."""
        if len(numbers):
            self._settled.append((numbers, reasons))

    def store_if_due(self) -> None:
        is_due = len(self._verdicts) >= _STORE_VERDICTS or time.monotonic() >= self._store_at_s
        if is_due or self._settled:
            self.store()

    def store(self) -> None:
        for stage in ("live", "settled"):
            if own := [verdict for verdict in self._verdicts if verdict.stage == stage]:
                numbers = np.array([verdict.record for verdict in own], np.intp)
                reasons = np.array([REASONS[verdict.flag or ""] for verdict in own], np.int8)
                self._store(stage, numbers, reasons)
        while self._settled:
            self._store("settled", *self._settled.popleft())
        self._verdicts, self._store_at_s = [], time.monotonic() + _STORE_EVERY_S

    def _store(self, stage: str, numbers: Indices, reasons: Reasons) -> None:
        for flags in packed(stage, numbers, reasons):
            self._journal.add_flags(flags)
        for reason, count in enumerate(np.bincount(reasons).tolist() if stage == "settled" else ()):
            if reason and count:
                label = Reason(reason).label
                self.settled_counts[label] = self.settled_counts.get(label, 0) + count
