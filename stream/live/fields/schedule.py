"""Decides when the fields are drafted, revised and saved. No finished map depends on it."""

from typing import Protocol

from .field import BoxField
from .lifecycle import FieldEvent, FieldState
from .mapper import Mapper

SAVE_EVERY_S = 15.0
IDLE_S = 8.0
"""A field has paused when nothing was cut in it for this long."""
_DRAFT_LOAD, _LONGEST_DRAFT_PAUSE_S = 0.01, 3.0
"""The share of a core that drafts may take, unless that would leave the map this far behind."""
_GROWTH, _LEAST_STEP, _MOST_STEP = 0.25, 200, 10_000
"""A field is revised when it has grown by this share, within these numbers of records. Revising
a small field redoes all of it, and growth by a share keeps the total work linear."""
_FIRST_PASSES_RECORDS = 4_000
"""Up to here, a delay that is not yet known is looked for at every least step."""


class ScheduleClock(Protocol):
    """The `time` module is one. Tests and benchmarks give one that their records advance."""

    def monotonic(self) -> float: ...
    def thread_time(self) -> float: ...


class Schedule:
    def __init__(self, clock: ScheduleClock) -> None:
        self._clock = clock
        self._draft_at_s = self._save_at_s = 0.0
        self._peer_at_s = -IDLE_S
        self._cut_at_s: dict[int, float] = {}

    def do_what_is_due(self, mapper: Mapper, is_hurried: bool) -> None:
        """`is_hurried`: more records are waiting, so only the fields that were left get work."""
        now_s = self._clock.monotonic()
        self._cut_at_s = {
            field.id: now_s if field.id in mapper.cut else self._cut_at_s.get(field.id, now_s)
            for field in mapper.open_fields()
        }
        mapper.cut.clear()
        for id, cut_at_s in self._cut_at_s.items():
            if (field := mapper.tracker.fields.get(id)) is None:
                continue
            revision = mapper.states[id].revision
            if mapper.was_left(field):
                mapper.handle(id, FieldEvent.LEFT)
            elif not is_hurried and now_s - cut_at_s > IDLE_S:
                mapper.handle(id, FieldEvent.PAUSED)
                if id not in mapper.states or mapper.states[id].revision != revision:
                    self._save_at_s = 0.0
            elif not is_hurried and _has_grown(field, mapper.states[id]):
                mapper.handle(id, FieldEvent.REVISION_DUE)
        if not is_hurried:
            mapper.weigh()
            if now_s >= self._draft_at_s:
                self._draft(mapper)

    def see_peer(self) -> None:
        """The first records after a peer's silence are drawn and saved at once."""
        if (now_s := self._clock.monotonic()) - self._peer_at_s > IDLE_S:
            self._draft_at_s = self._save_at_s = 0.0
        self._peer_at_s = now_s

    @property
    def is_save_due(self) -> bool:
        return self._clock.monotonic() >= self._save_at_s

    def saved(self) -> None:
        self._save_at_s = self._clock.monotonic() + SAVE_EVERY_S

    def _draft(self, mapper: Mapper) -> None:
        started_s = self._clock.thread_time()
        for field in mapper.open_fields():
            mapper.handle(field.id, FieldEvent.DRAFT_DUE)
        pause_s = (self._clock.thread_time() - started_s) / _DRAFT_LOAD
        self._draft_at_s = self._clock.monotonic() + min(pause_s, _LONGEST_DRAFT_PAUSE_S)


def _has_grown(field: BoxField, state: FieldState) -> bool:
    step = min(max(_GROWTH * state.revised_records, _LEAST_STEP), _MOST_STEP)
    origins = {delay.origin for delay in state.estimates.delays.values()}
    if origins <= {"first passes"} and field.records < _FIRST_PASSES_RECORDS:
        step = _LEAST_STEP
    return abs(field.records - state.revised_records) >= step
