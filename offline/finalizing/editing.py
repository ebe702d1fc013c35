"""Editing one saved field: overrule verdicts, change settings, undo, redo and save."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...stream.arrays import Floats, Indices, Reasons
from ...stream.errors import InputError, SettingsError
from ...stream.reasons import Reason
from ..batch.field import BatchField
from ..batch.one_field import FinishedField, apply_edits, apply_weights
from ..batch.runner import Batch
from ..batch.workers import Workers
from ..cleaning.settings import CleanSettings
from ..edits.file import EDITS, append_edits, parse_edits, records_feature, with_settings
from ..edits.matching import FieldEdits, match_edits
from ..model.cleaned import CleanedField
from ..model.grid import YieldMap
from ..outputs.read_back import reasons_in
from ..outputs.saved import SavedField
from ..outputs.staging import writing_to
from ..outputs.units import METRIC
from .opening import updated_fields

_ANCHOR_RECORDS = 25
"""A field's own settings are tied to this many of its records, which outlast its name."""
_CLEANINGS_HELD = 2
"""So that undoing a change of settings is as quick as undoing any other edit."""


class Outcome(NamedTuple):
    yield_kg_ha: Floats
    reasons: Reasons
    map: YieldMap
    summary: Mapping[str, Any]


class EditingSession:
    """`outcome` is the field under the edits made so far. Nothing is written before `save`."""

    def __init__(self, saved: SavedField) -> None:
        self.saved, name = saved, saved.folder.name
        with Workers() as workers:
            fields = updated_fields(saved.folder.parent.resolve(), Batch(workers), [name])
        self._start(self._own(fields))
        self._load()

    @property
    def can_undo(self) -> bool:
        return bool(self._done)

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    @property
    def can_save(self) -> bool:
        return bool(self._done)

    @property
    def settings(self) -> CleanSettings:
        return with_settings(self._source.settings, self._edits().settings)

    def passes(self) -> Indices:
        """Each record's pass under the present settings, or else as logged. 0 is none."""
        passes = self._judged().passes
        logged = np.nan_to_num(self.field.numbers("pass_number") + 1).astype(np.intp)
        return logged if passes is None else passes

    def overrule(self, action: str, rows: Indices) -> None:
        """`remove` or `keep` these rows of the field's records, or `reset` them to the protocol."""
        if action not in ("remove", "keep", "reset"):
            raise SettingsError(f"unknown edit {action!r}: choose from remove, keep, reset")
        self._add(action, np.intersect1d(rows, self._on_field), {})

    def change_settings(self, settings: Mapping[str, Any]) -> None:
        """`settings` are fields of `CleanSettings`, for this field alone."""
        spread = np.linspace(0, len(self._on_field) - 1, _ANCHOR_RECORDS).astype(int)
        self._add("settings", np.unique(self._on_field[spread]), {"settings": dict(settings)})

    def undo(self) -> None:
        if self._done:
            self._undone.append(self._done.pop())
            self._redraw()

    def redo(self) -> None:
        if self._undone:
            self._done.append(self._undone.pop())
            self._redraw()

    def save(self) -> list[str]:
        """Add the edits to the edits file, and then rewrite the field's files. Gives warnings.

        If this is cut short after the first step, the next command does the second.
        """
        maps = self.saved.folder.parent

        def append() -> None:
            if features := [edit.feature for step in self._done for edit, _ in step.edits]:
                with writing_to(maps):
                    append_edits(maps / EDITS, features)
            self._saved_edits, self._done, self._undone = self._edits(), [], []

        with Workers() as workers:
            batch = Batch(workers)
            fields = updated_fields(maps, batch, [self.saved.folder.name], 0, append)
        before = self._source
        self._start(self._own(fields))
        if self._source.records_digest != before.records_digest:
            self._load()
        else:
            self._saved_edits = match_edits(self.field, self._source.edits)
            self._redraw()
        return [*batch.notices, *(failure["error"] for failure in batch.failed)]

    def _own(self, fields: list[BatchField]) -> BatchField:
        for field in fields:
            if field.saved.folder.name == self.saved.folder.name:
                return field
        raise InputError(f"{self.saved.folder} is no longer a field of its folder: review again")

    def _start(self, source: BatchField) -> None:
        self._source, self.saved = source, source.saved
        self._done: list[FieldEdits] = []
        self._undone: list[FieldEdits] = []

    def _load(self) -> None:
        """A field opens from its results, and is cleaned again only when it is first edited."""
        (self.field,), saved = self._source.load(), self.saved
        records = saved.records()
        yield_kg_ha = records["yield_kg_ha"].to_numpy()
        self.outcome = Outcome(yield_kg_ha, reasons_in(records), saved.map(), saved.summary)
        self._on_field = np.flatnonzero(self.field.set_aside == Reason.KEPT)
        self._cleanings: dict[str, CleanedField] = {}
        self._saved_edits = match_edits(self.field, self._source.edits)

    def _add(self, action: str, rows: Indices, properties: dict[str, Any]) -> None:
        if not len(rows):
            return
        field = self.field
        logged = (field.numbers(name)[rows] for name in ("lon", "lat", "time_s"))
        about = {"field": field.name, "year": field.year}
        feature = records_feature(action, *logged, properties=about | properties)
        with_settings(self.settings, properties.get("settings", {}))
        # Matched as a rerun will match it, so that the page shows what the file will mean.
        self._done.append(match_edits(field, parse_edits([feature])))
        try:
            self._redraw()
        except BaseException:
            self._done.pop()
            raise
        self._undone.clear()

    def _edits(self) -> FieldEdits:
        edits = [edit for step in (self._saved_edits, *self._done) for edit in step.edits]
        return FieldEdits(edits, self._saved_edits.warnings)

    def _judged(self) -> CleanedField:
        from ..cleaning.protocols import clean_field

        key = json.dumps(vars(self.settings), sort_keys=True)
        judged = self._cleanings.pop(key, None)
        judged = judged or clean_field(self.field, self.settings, threads=Workers().jobs)
        self._cleanings = dict([*self._cleanings.items(), (key, judged)][-_CLEANINGS_HELD:])
        return judged

    def _redraw(self) -> FinishedField:
        edited = apply_edits(self._judged(), self.settings, self._edits())
        (finished,) = apply_weights([edited], self._source.totals, self._source.calibration)
        made, summary = finished.cleaned, finished.summary(self.saved.folder.name, METRIC)
        self.outcome = Outcome(made.yield_kg_ha, made.reasons, made.map, summary)
        return finished
