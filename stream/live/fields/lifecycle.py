"""A field's life cycle on the box. Only this module changes a field's state.

A field begins as GROWN: it has records that its map lacks. While it is being cut, it goes back and
forth between GROWN and DRAFTED. A *draft* corrects only the newest blocks, so that they show within
seconds. Now and then a *revision* corrects the whole field, learns its delays and gains, and
settles the verdicts of ground that is cut all around. Both may use a delay that is borrowed from
the machine's last field or guessed from the first passes.

When nothing has been cut for some seconds, the last pass may have been cut. The field is revised
with exact delays and is then RESTING. Its map is the final one, unless it uses a borrowed or
guessed delay, which would be needed again as soon as cutting goes on.

When the machines have left, or the session ends, the field is FINISHED by a *final pass*. That pass
takes no estimate from earlier work or from another field, so its result follows from the field's
records and from what the driver said. It does not depend on the pace of the records, on restarts,
or on which drafts were made. Every waiting verdict is settled.

No stage is the end. Records from a peer, a return to the field or a corrected statement make it
GROWN again. A place with too few readings to be a field is finished without a map.

An event that a stage's row does not list changes nothing.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from typing import Any

from .estimates import Estimates


class FieldStage(StrEnum):
    GROWN = auto()
    DRAFTED = auto()
    RESTING = auto()
    FINISHED = auto()


class FieldEvent(Enum):
    CUT = auto()
    """It has gained or lost readings of the crop."""
    DRIVEN = auto()
    """It has gained records that are no readings, as in a turn, or has to give verdicts again."""
    DRAFT_DUE = auto()
    REVISION_DUE = auto()
    PAUSED = auto()
    LEFT = auto()
    LEFT_AS_STRAY = auto()
    WEIGHED = auto()
    """One of its loads has been weighed, corrected or withdrawn."""
    CALIBRATED = auto()
    """The season's loads give its machines other gains."""


class Work(Enum):
    DRAFT = auto()
    REVISE = auto()
    REVISE_EXACTLY = auto()
    FINAL_PASS = auto()
    SETTLE_AS_STRAYS = auto()
    MEASURE_LOADS = auto()
    APPLY_CALIBRATION = auto()


TRANSITIONS: dict[FieldStage, dict[FieldEvent, tuple[Work | None, FieldStage]]] = {
    FieldStage.GROWN: {
        FieldEvent.CUT: (None, FieldStage.GROWN),
        FieldEvent.DRAFT_DUE: (Work.DRAFT, FieldStage.DRAFTED),
        FieldEvent.REVISION_DUE: (Work.REVISE, FieldStage.DRAFTED),
        FieldEvent.PAUSED: (Work.REVISE_EXACTLY, FieldStage.RESTING),
        FieldEvent.LEFT: (Work.FINAL_PASS, FieldStage.FINISHED),
        FieldEvent.LEFT_AS_STRAY: (Work.SETTLE_AS_STRAYS, FieldStage.FINISHED),
        FieldEvent.WEIGHED: (Work.REVISE, FieldStage.DRAFTED),
        FieldEvent.CALIBRATED: (Work.APPLY_CALIBRATION, FieldStage.GROWN),
    },
    FieldStage.DRAFTED: {
        FieldEvent.CUT: (None, FieldStage.GROWN),
        FieldEvent.DRIVEN: (None, FieldStage.GROWN),
        FieldEvent.REVISION_DUE: (Work.REVISE, FieldStage.DRAFTED),
        FieldEvent.PAUSED: (Work.REVISE_EXACTLY, FieldStage.RESTING),
        FieldEvent.LEFT: (Work.FINAL_PASS, FieldStage.FINISHED),
        FieldEvent.LEFT_AS_STRAY: (Work.SETTLE_AS_STRAYS, FieldStage.FINISHED),
        FieldEvent.WEIGHED: (Work.REVISE, FieldStage.DRAFTED),
        FieldEvent.CALIBRATED: (Work.APPLY_CALIBRATION, FieldStage.DRAFTED),
    },
    FieldStage.RESTING: {
        FieldEvent.CUT: (None, FieldStage.GROWN),
        FieldEvent.LEFT: (Work.FINAL_PASS, FieldStage.FINISHED),
        FieldEvent.LEFT_AS_STRAY: (Work.SETTLE_AS_STRAYS, FieldStage.FINISHED),
        FieldEvent.WEIGHED: (Work.REVISE_EXACTLY, FieldStage.RESTING),
        FieldEvent.CALIBRATED: (Work.APPLY_CALIBRATION, FieldStage.RESTING),
    },
    FieldStage.FINISHED: {
        FieldEvent.CUT: (None, FieldStage.GROWN),
        FieldEvent.DRIVEN: (None, FieldStage.RESTING),
        FieldEvent.WEIGHED: (Work.MEASURE_LOADS, FieldStage.FINISHED),
        FieldEvent.CALIBRATED: (Work.APPLY_CALIBRATION, FieldStage.FINISHED),
    },
}
"""For each stage and event: the work to do, and the stage that follows."""
_REVISIONS = Work.REVISE, Work.REVISE_EXACTLY, Work.FINAL_PASS


@dataclass(frozen=True)
class FieldState:
    stage: FieldStage = FieldStage.GROWN
    estimates: Estimates = field(default_factory=Estimates)
    revision: int = 0
    """Counts the times that its map was drawn."""
    revised_records: int = 0
    """How many records it had at its last revision."""
    cut_at: dict[str, int] = field(default_factory=dict)
    """The box's counts of readings, by journal, when the field was last cut by any machine."""

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"estimates": vars(self.estimates)}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "FieldState":
        estimates = Estimates.from_json(values["estimates"])
        return cls(**values | {"stage": FieldStage(values["stage"]), "estimates": estimates})


class Lifecycle:
    def __init__(
        self, states: dict[int, FieldState], do: Callable[[Work, int, Estimates], Estimates]
    ) -> None:
        """`do` does some work on the field with an id, and returns its new estimates."""
        self._states, self._do = states, do
        self.states: Mapping[int, FieldState] = states
        self.unsaved: set[int] = set()
        """The ids of the fields whose state has changed. The caller clears it."""

    def has_work(self, id: int, event: FieldEvent) -> bool:
        return event in TRANSITIONS[self._states[id].stage]

    def handle(
        self, id: int, event: FieldEvent, records: int, readings: Mapping[str, int]
    ) -> Work | None:
        """Returns the work that was done. `records` is the field's count, `readings` the box's."""
        state = self._states.setdefault(id, FieldState())
        if event not in TRANSITIONS[state.stage]:
            return None
        work, stage = TRANSITIONS[state.stage][event]
        self._states[id] = replace(
            state,
            stage=stage,
            estimates=self._do(work, id, state.estimates) if work else state.estimates,
            revision=state.revision + bool(work),
            revised_records=records if work in _REVISIONS else state.revised_records,
            cut_at=dict(readings) if event is FieldEvent.CUT else state.cut_at,
        )
        self.unsaved.add(id)
        return work

    def forget(self, id: int) -> None:
        self._states.pop(id, None)
        self.unsaved.discard(id)
