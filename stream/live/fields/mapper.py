"""Takes in records and statements, and does the work that the fields' life cycles ask for.

It reads no clock: `Schedule` says when work is due.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from ...arrays import Flags
from ...flags.filter import FilterSettings
from ...journal.statements import (
    ShownName,
    Stated,
    resolve,
    statement_values,
    to_statement,
)
from ...reasons import Reason
from .calibrating import BoxCalibration, WeighedLoads, calibrate, measure_loads
from .delays import guessed_delays, own_delays, steadied
from .drawing import BoxMap
from .estimates import Delay, Estimates
from .field import BoxField
from .holdings import Holdings
from .lifecycle import FieldEvent, FieldStage, FieldState, Lifecycle, Work
from .restating import as_stated, changed_spans, has_labels
from .rows import Judged, Rows, Stretch, is_cutting, join, stretches
from .settling import FilledGround, Settled
from .store import NO_FIELD, FieldStore
from .tracker import Tracker
from .work import PIECE, FieldWork, draw_field

_LEFT_READINGS = 1000
"""A field was left once this many readings were cut elsewhere."""
_TIDYING = FieldEvent.REVISION_DUE, FieldEvent.PAUSED, FieldEvent.LEFT
_BLOCKS_OF_NO_FIELD = 2_000
"""So many are kept: a long day at five records a second."""


class Mapper:
    def __init__(
        self,
        store: FieldStore,
        journal: str,
        rule: FilterSettings,
        corrects: bool,
        emit: Callable[[Settled], None],
        threads: int,
    ) -> None:
        """`journal` is the key of the box's own. Only its records get verdicts."""
        self.store, self.journal = store, journal
        self._rule, self._corrects, self._emit, self._threads = rule, corrects, emit, threads
        state, saved = store.state(), store.fields()
        self.next_numbers = Counter[str](state.get("next_numbers", {}))
        """By journal, the number of the first record that it has not had."""
        self._readings = Counter[str](state.get("readings", {}))
        self._stated = {
            key: resolve(filter(None, map(to_statement, statements)))
            for key, statements in state.get("statements", {}).items()
        }
        self._heard: dict[str, Stated] = {}
        self._are_statements_saved = True
        self._life = Lifecycle(
            {id: FieldState.from_json(s) for id, (_, s) in saved.items()}, self._do
        )
        self.states = self._life.states
        held = Holdings(store, self._stated, self._report, self._is_open)
        fields = {id: BoxField(**field) for id, (field, _) in saved.items()}
        self.tracker = Tracker(fields, held)
        self.cut: set[int] = set()
        """The ids of the fields that have been cut since the caller last cleared it."""
        self.is_changed = True
        """Something that is listed of the fields may have changed. The caller resets it."""
        self._spans: dict[int, list[tuple[int, int]]] = {}
        self._outside: list[Rows] = []
        self._last_map: tuple[int, Estimates, BoxMap | None] | None = None
        # A load that no field has measured yet counts as new.
        measured = {part[:2] for state in self.states.values() for part in state.estimates.loads}
        self._loads: WeighedLoads = {
            key: load for key, load in self._weighed_loads().items() if key in measured
        }
        self.calibration = self._calibrated()
        self._spread_calibration()

    def add(self, journal: str, judged: Judged, settled: Flags | bool = False) -> None:
        """`settled` marks records that have had their settled verdict in an earlier run."""
        stated = self._stated.get(journal, Stated())
        settled = settled | (journal != self.journal or not self._corrects)
        for logged in stretches(journal, judged, settled):
            self.store.enter(logged)
            for stretch in as_stated(logged, stated) if has_labels(stated) else [logged]:
                self._readings[journal] += int(np.count_nonzero(is_cutting(stretch.rows)))
                self._place(stretch)
        self.next_numbers[journal] = judged.numbers[-1] + 1

    def hear(self, journal: str, stated: Stated) -> None:
        """Applies a journal's statements, also to the records that it has had."""
        if self._heard.get(journal) is stated:
            return
        self._heard[journal], before = stated, self._stated.get(journal, Stated())
        # The journal's earlier files, with their statements, may have been moved off the box.
        said = (each for each in stated.statements if not isinstance(each.claim, ShownName))
        if (now := resolve([*before.statements, *said])) != before:
            self._stated[journal], self._are_statements_saved = now, False
            self._place_again(journal, changed_spans(before, now, self.next_numbers[journal]))

    def settle_again(self, judged: Judged) -> None:
        """Makes records wait for a verdict again, because a replay has given them once more."""
        if not self._corrects:
            return
        rows = join([stretch.rows for stretch in stretches(self.journal, judged)])
        in_fields, end = np.zeros(len(rows), bool), max(judged.numbers) + 1
        for block in self.store.blocks_between(self.journal, min(judged.numbers), end):
            if block.field != NO_FIELD:
                own = self.store.rows([block])
                own["settled"][np.isin(own["number"], rows["number"])] = False
                in_fields |= np.isin(rows["number"], own["number"])
                self.store.put_rows(block, own)
                self.handle(block.field, FieldEvent.DRIVEN)
        self._outside.append(rows[~in_fields])

    def go_back_to(self, next_number: int) -> None:
        """The journal ends sooner than the cache, so those numbers will name other records."""
        end = self.next_numbers[self.journal]
        for block in self.store.blocks_between(self.journal, next_number, end):
            rows = self.store.rows([block])
            lost = rows["number"] >= next_number
            rows["settled"][lost], rows["number"][lost] = True, -1
            self.store.replace_rows(block, rows)
        self.next_numbers[self.journal] = next_number

    def release(self, journal: str) -> None:
        """Gives up the verdicts that a journal's records wait for, since it has been moved away."""
        for block in self.store.blocks_between(journal, 0, self.next_numbers[journal]):
            if block.waiting:
                rows = self.store.rows([block])
                rows["settled"] = True
                self.store.put_rows(block, rows)

    def open_fields(self) -> list[BoxField]:
        """The fields that are not finished, the smallest first."""
        fields = (field for field in self.tracker.fields.values() if self._is_open(field.id))
        return sorted(fields, key=lambda field: field.readings)

    def handle(self, id: int, event: FieldEvent) -> None:
        """Passes an event to a field's life cycle, unless the field is gone or is no field yet."""
        if event in _TIDYING and self._has_work(id, event):
            self.tracker.tidy(self.tracker.fields[id], is_left=event is FieldEvent.LEFT)
            self.is_changed = True
        if (field := self.tracker.fields.get(id)) is None:
            return
        if event not in (FieldEvent.CUT, FieldEvent.DRIVEN) and not self._is_mapped(field):
            if event is not FieldEvent.LEFT:
                return
            event = FieldEvent.LEFT_AS_STRAY
        if self._life.handle(id, event, field.records, self._readings):
            self.is_changed = True
            self._spread_calibration()
        if event in (FieldEvent.LEFT, FieldEvent.LEFT_AS_STRAY):
            self.tracker.forget_old(field)
            self.save()

    def was_left(self, field: BoxField) -> bool:
        """The box's own machine must have moved on, if it has cut here: it may only be waiting."""
        since = self._readings - Counter(self.states[field.id].cut_at)
        return (since[self.journal] if self.spans(field.id) else since.total()) > _LEFT_READINGS

    def weigh(self) -> None:
        """Measures the loads whose weight or records have come since the last call."""
        before, self._loads = self._loads, self._weighed_loads()
        if before == self._loads:
            return
        blocks = (
            block
            for (journal, key), load in self._loads.items()
            if before.get((journal, key)) != load
            for block in self.store.blocks_between(journal, load.first, load.end or 0)
        )
        for id in {block.field for block in blocks}:
            self.handle(id, FieldEvent.WEIGHED)
        self.calibration, self.is_changed = self._calibrated(), True
        self._spread_calibration()

    def close(self) -> None:
        """Finishes every field, and settles every record."""
        self.weigh()
        while fields := self.open_fields():
            self.handle(fields[0].id, FieldEvent.LEFT)
        self.save()

    def save(self) -> None:
        """Gives out the verdicts of records in no field, and makes all work last."""
        if self._outside:
            rows, self._outside = join(self._outside), []
            self._emit(Settled.of(rows[~rows["settled"]]))
            self.store.trim(NO_FIELD, _BLOCKS_OF_NO_FIELD)
        state: dict[str, object] = {"next_numbers": self.next_numbers, "readings": self._readings}
        if not self._are_statements_saved:
            state["statements"] = {
                journal: list(map(statement_values, stated.statements))
                for journal, stated in self._stated.items()
            }
        fields, ids = self.tracker.fields, self._life.unsaved | self.tracker.changed
        changed = {id: (vars(fields[id]), self.states[id].as_json()) for id in ids & fields.keys()}
        self.store.commit(state, changed)
        self._are_statements_saved = True
        self._life.unsaved.clear()
        self.tracker.changed.clear()

    def spans(self, id: int) -> list[tuple[int, int]]:
        """The runs of the box's own records in a field: each one's first number, and its end."""
        if id not in self._spans:
            self._spans[id] = self.store.spans(id, self.journal)
        return self._spans[id]

    def map_of(self, id: int) -> BoxMap | None:
        """Other threads may call this."""
        if (state := self.states.get(id)) is None:
            return None
        if (last := self._last_map) and last[0] == id and last[1] is state.estimates:
            return last[2]
        return draw_field(self.store, id, state.estimates)

    def _place(self, stretch: Stretch) -> None:
        for rows in self.tracker.add(stretch):
            self._outside.append(rows.copy())
            if len(rows := rows[~np.isin(rows["live"], [Reason.NO_POSITION, Reason.ROAD])]):
                rows["settled"] = True
                self.store.append(NO_FIELD, Stretch(stretch.label, rows))

    def _place_again(self, journal: str, spans: Iterable[tuple[int, int]]) -> None:
        """Takes apart the fields that hold these records, and sorts all their rows anew."""
        touched = {b.id: b for span in spans for b in self.store.blocks_between(journal, *span)}
        blocks = [block for block in touched.values() if block.field == NO_FIELD]
        for id in {block.field for block in touched.values()} - {NO_FIELD}:
            self.store.reassign(id, -id)
            self.tracker.remove(self.tracker.fields[id])
            blocks += self.store.blocks(-id)
        for block in sorted(blocks, key=lambda b: (self.store.tracks[b.track].journal, b.first)):
            rows = self.store.rows([block])
            self.store.replace_rows(block, rows[:0])
            for logged in self.store.as_logged(block, rows):
                for stretch in as_stated(logged, self._stated.get(logged.label.journal, Stated())):
                    self._place(stretch)

    def _report(self, id: int, event: FieldEvent | None) -> None:
        self._spans.pop(id, None)
        self.is_changed = True
        if event is None:
            self._life.forget(id)
            return
        self.handle(id, event)
        if event is FieldEvent.CUT:
            self.cut.add(id)

    def _is_open(self, id: int) -> bool:
        return id in self.states and self.states[id].stage is not FieldStage.FINISHED

    def _has_work(self, id: int, event: FieldEvent) -> bool:
        return id in self.states and self._life.has_work(id, event)

    def _is_mapped(self, field: BoxField) -> bool:
        """A few records by themselves are strays, unless they are all there is."""
        if field.is_listed:
            return True
        return field.readings > 0 and not any(f.is_listed for f in self.tracker.fields.values())

    def _do(self, work: Work, id: int, before: Estimates) -> Estimates:
        field = self.tracker.fields[id]
        passes = FieldWork(self.store, field, self._stated, self._corrects, self._threads)
        match work:
            case Work.DRAFT if before.epsg in (0, passes.layout.epsg):
                estimates = passes.draft(before, self._borrowed_delays(field))
                return self._drawn(id, estimates, is_calibration_due=not before.days)
            case Work.SETTLE_AS_STRAYS:
                self._settle_as_strays(id)
                return Estimates()
            case Work.MEASURE_LOADS:
                return self._drawn(id, self._with_loads(passes, before), is_calibration_due=True)
            case Work.APPLY_CALIBRATION:
                return self._drawn(id, before, is_calibration_due=False)
            case _:
                return self._revise(passes, work, before)

    def _revise(self, passes: FieldWork, work: Work, before: Estimates) -> Estimates:
        field, evidence = passes.field, passes.delay_evidence()
        delays = own_delays(evidence)
        if work is not Work.FINAL_PASS:
            drafts = guessed_delays(evidence) | self._borrowed_delays(field)
            delays = {machine: drafts[machine] for machine in evidence.keys() & drafts} | delays
        if work is Work.REVISE:
            delays = steadied(delays, before.delays)
        estimates = self._with_loads(passes, passes.revise(before, dict(sorted(delays.items()))))
        estimates, filled = self._drawn(field.id, estimates, is_calibration_due=True), None
        if work is not Work.FINAL_PASS:
            drawn = self._last_map and self._last_map[2]
            if not (drawn and _has_firm_delays(field, estimates)):
                return estimates
            filled = FilledGround(drawn, self._rule.radius_m)
        for verdicts in passes.settle(estimates, self._rule, filled):
            self._emit(verdicts)
            self.save()
        return estimates

    def _settle_as_strays(self, id: int) -> None:
        self.store.clear_pixels(id)
        for block in self.store.blocks(id):
            rows = self.store.rows([block])
            rows["reason"] = np.where(is_cutting(rows), Reason.STRAY, rows["live"])
            self._outside.append(rows.copy())
            rows["settled"] = True
            self.store.put_rows(block, rows)

    def _borrowed_delays(self, field: BoxField) -> dict[str, Delay]:
        """Each machine's delay in the last other field of this crop that showed one."""
        others = (f for f in self.tracker.fields.values() if f is not field and f.id in self.states)
        return {
            machine: Delay(delay.seconds, "last field")
            for other in sorted(others, key=lambda other: other.visited)
            for machine, delay in self.states[other.id].estimates.delays.items()
            if other.crop == field.crop and delay.origin == "this field"
        }

    def _with_loads(self, passes: FieldWork, estimates: Estimates) -> Estimates:
        uncalibrated = replace(estimates, calibrations=[], loads=[])
        levelled = draw_field(self.store, passes.field.id, uncalibrated) if self._loads else None
        parts = measure_loads(passes, uncalibrated, levelled, self._loads) if levelled else ()
        return replace(uncalibrated, loads=list(parts))

    def _drawn(self, id: int, estimates: Estimates, is_calibration_due: bool) -> Estimates:
        """Draws the map under the season's calibration, and adds its totals to the estimates."""
        if is_calibration_due:
            self.calibration = self._calibrated({id: estimates})
        estimates = replace(estimates, calibrations=self.calibration.gains.get(id, []))
        drawn = draw_field(self.store, id, estimates)
        estimates = replace(estimates, totals=drawn.totals if drawn else {})
        self._last_map = id, estimates, drawn
        return estimates

    def _weighed_loads(self) -> WeighedLoads:
        return {
            (journal, load.key): load
            for journal, stated in self._stated.items()
            for load in stated.loads
            if load.is_weighed and load.end is not None and load.end <= self.next_numbers[journal]
        }

    def _calibrated(self, newer: dict[int, Estimates] | None = None) -> BoxCalibration:
        estimates = {id: state.estimates for id, state in self.states.items()} | (newer or {})
        crops = {id: field.crop for id, field in self.tracker.fields.items() if self._loads}
        return calibrate(
            {id: (crops[id], estimates[id]) for id in crops.keys() & estimates}, self._loads
        )

    def _spread_calibration(self) -> None:
        for id, state in list(self.states.items()):
            if state.estimates.calibrations != self.calibration.gains.get(id, []):
                records = self.tracker.fields[id].records
                self._life.handle(id, FieldEvent.CALIBRATED, records, self._readings)


def _has_firm_delays(field: BoxField, estimates: Estimates) -> bool:
    """No verdict is settled on a guess. A large field that shows no delay is unlikely to later."""
    origins = [getattr(estimates.delays.get(day.machine), "origin", None) for day in estimates.days]
    return "first passes" not in origins and (all(origins) or field.records > PIECE.most)
