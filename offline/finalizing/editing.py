"""Edit one saved field: see the outcome of edits before they are saved, and save them."""

import json
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...stream.arrays import Floats, Indices, Reasons
from ...stream.errors import InputError, SettingsError
from ...stream.reasons import Reason
from ..batch.field import BatchField
from ..batch.one_field import apply_edits, apply_weights
from ..batch.runner import Batch
from ..batch.workers import Workers
from ..cleaning.settings import CleanSettings
from ..edits.file import (
    EDITS,
    Edit,
    Feature,
    append_edits,
    parse_edits,
    records_feature,
    with_settings,
)
from ..edits.matching import FieldEdits, match_edits
from ..model.cleaned import CleanedField
from ..model.field import Field
from ..model.grid import YieldMap
from ..outputs.read_back import reasons_in
from ..outputs.saved import SavedField
from ..outputs.staging import is_intact, log_warning, writing_to
from ..outputs.units import METRIC
from .field_folder import FIELD_OWNER
from .index import INDEX
from .opening import updated_fields

VERDICT_ACTIONS = ("remove", "keep", "reset")
_ANCHOR_RECORDS = 100
"""A field's own settings are tied to this many of its records, which outlast its name."""
_CLEANINGS_HELD = 2
"""Holding the previous cleaning makes undoing a setting as quick as undoing any other edit."""
_SCRIPT_WAIT_S = 600
"""How long a script waits for a run to finish before it opens a field."""


class Outcome(NamedTuple):
    yield_kg_ha: Floats
    reasons: Reasons
    map: YieldMap
    summary: Mapping[str, Any]


def file_stamp(path: Path) -> tuple[int, ...]:
    """Return a value that changes whenever the file is written."""
    if not path.exists():
        return ()
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def field_feature(field: Field, action: str, rows: Indices, **properties: Any) -> Feature:
    """Make an edit of these rows, which names them by place and time."""
    logged = (field.numbers(name)[rows] for name in ("lon", "lat", "time_s"))
    about: dict[str, Any] = {"field": field.name, "year": field.year}
    if action == "settings":
        about["machines"] = field.machines[1]
    return records_feature(action, *logged, properties=about | properties)


def anchor_rows(rows: Indices) -> Indices:
    """Pick a few rows from all over these, by which to find their field again."""
    return np.unique(rows[np.linspace(0, len(rows) - 1, _ANCHOR_RECORDS).astype(int)])


def rows_on(field: Field) -> Indices:
    """Return the rows that can be edited: all but those set aside, as on the road."""
    return np.flatnonzero(field.set_aside == Reason.KEPT)


class OpenFolder:
    """The fields of a folder of maps. They are planned again only when its inputs change."""

    def __init__(self, maps: Path) -> None:
        self.maps = maps
        self.fields: dict[str, BatchField] = {}
        """The fields by the names of their subfolders."""
        self._stamps: tuple[Any, Any] | None = None

    @property
    def is_current(self) -> bool:
        return self._stamps == (file_stamp(self.maps / EDITS), file_stamp(self.maps / INDEX))

    def refresh(self, wait_s: float, opened: str | None = None) -> None:
        """Take in what other commands have changed. The files of `opened` are checked too."""
        is_sound = opened not in self.fields or is_intact(self.maps / str(opened), FIELD_OWNER)
        if not (self.is_current and is_sound):
            for warning in self._update([opened] if opened else [], wait_s, lambda: None):
                log_warning(warning)

    def save(self, field: str, write_edits: Callable[[], None], wait_s: float) -> list[str]:
        """Call `write_edits` under the folder's lock, and redo the results. Returns warnings.

        If this is cut short after the first step, the next command does the second.
        """
        return self._update([field], wait_s, write_edits)

    def _update(
        self, checked: Collection[str], wait_s: float, first: Callable[[], None]
    ) -> list[str]:
        edits_stamps = []

        def under_lock() -> None:
            with writing_to(self.maps):
                first()
            edits_stamps.append(file_stamp(self.maps / EDITS))

        with Workers() as workers:
            batch = Batch(workers)
            fields = updated_fields(self.maps, batch, checked, wait_s, under_lock)
        self._stamps = edits_stamps[0], file_stamp(self.maps / INDEX)
        self.fields = {field.saved.folder.name: field for field in fields}
        return [*batch.notices, *(failure["error"] for failure in batch.failed)]


class FieldPreview:
    """A saved field under further edits. It opens from its files, and is cleaned when edited."""

    def __init__(self, source: BatchField) -> None:
        self._cleaning_lock = threading.Lock()
        self._load(source)
        self._read_results(source)

    @property
    def saved(self) -> SavedField:
        return self.source.saved

    @property
    def settings(self) -> CleanSettings:
        return self.settings_under(self._shown)

    def settings_under(self, edits: Sequence[Edit]) -> CleanSettings:
        own = self._matched([edit for edit in edits if edit.action == "settings"])
        return with_settings(self.source.settings, own.settings)

    def follow(self, source: BatchField) -> None:
        """Start again from the field as it is now saved."""
        if source.records_digest != self.source.records_digest:
            self._load(source)
        if source is not self.source:
            self._read_results(source)

    def show(self, edits: Sequence[Edit]) -> None:
        """Make `outcome` that of these edits. If they are refused, it stays as it was."""
        edits = [edit for edit in edits if edit.action != "field"]
        digests = [edit.digest for edit in edits]
        if digests != [edit.digest for edit in self._shown]:
            self.outcome = self._redrawn(edits) if edits else self._saved_outcome
            self._shown = edits
            self._matches = {digest: self._matches[digest] for digest in digests}

    def passes(self, settings: CleanSettings | None = None) -> Indices:
        """Return each record's pass, or 0 for none. With `settings`, any thread may call this."""
        passes = self._cleaned(settings or self.settings).passes
        logged = np.nan_to_num(self.field.numbers("pass_number") + 1).astype(np.intp)
        return logged if passes is None else passes

    def _cleaned(self, settings: CleanSettings) -> CleanedField:
        """Return the field as its protocol judges it."""
        from ..cleaning.protocols import clean_field

        key = json.dumps(vars(settings), sort_keys=True)
        with self._cleaning_lock:
            judged = self._cleanings.pop(key, None)
            judged = judged or clean_field(self.field, settings, threads=Workers().jobs)
            self._cleanings = dict([*self._cleanings.items(), (key, judged)][-_CLEANINGS_HELD:])
        return judged

    def _load(self, source: BatchField) -> None:
        with self._cleaning_lock:
            (self.field,) = source.load()
            self._cleanings: dict[str, CleanedField] = {}

    def _read_results(self, source: BatchField) -> None:
        saved = source.saved
        records = saved.records()
        if len(records) != len(self.field.records):
            raise InputError(f"{saved.folder} was rewritten while it was being opened: try again")
        yield_kg_ha = records["yield_kg_ha"].to_numpy()
        self._saved_outcome = Outcome(yield_kg_ha, reasons_in(records), saved.map(), saved.summary)
        self._saved_edits = match_edits(self.field, source.edits)
        self._shown: Sequence[Edit] = []
        self._matches: dict[str, FieldEdits] = {}
        self.source, self.outcome = source, self._saved_outcome

    def _matched(self, edits: Sequence[Edit]) -> FieldEdits:
        """Match as a rerun will, so that the preview shows what the edits file will mean."""
        matched = list(self._saved_edits.edits)
        for edit in edits:
            found = self._matches.get(edit.digest) or match_edits(self.field, [edit])
            self._matches[edit.digest] = found
            matched += found.edits
        return FieldEdits(matched, self._saved_edits.warnings)

    def _redrawn(self, edits: Sequence[Edit]) -> Outcome:
        settings = self.settings_under(edits)
        edited = apply_edits(self._cleaned(settings), settings, self._matched(edits))
        (finished,) = apply_weights([edited], self.source.totals, self.source.calibration)
        made, summary = finished.cleaned, finished.summary(self.saved.folder.name, METRIC)
        return Outcome(made.yield_kg_ha, made.reasons, made.map, summary)


_open_folder = lru_cache(maxsize=1)(OpenFolder)
"""A script that goes through the fields of a folder plans the folder once."""


class EditingSession(FieldPreview):
    """`outcome` is the field under the edits made so far. Nothing is written before `save`."""

    def __init__(self, saved: SavedField) -> None:
        self._folder = _open_folder(saved.folder.parent.resolve())
        self._folder.refresh(_SCRIPT_WAIT_S, saved.folder.name)
        self._done: list[Edit] = []
        self._undone: list[Edit] = []
        super().__init__(self._own(saved))

    def overrule(self, action: str, rows: Indices) -> None:
        """`remove` or `keep` these rows of the field's records, or `reset` them to the protocol."""
        if action not in VERDICT_ACTIONS:
            raise SettingsError(f"unknown edit {action!r}: choose from remove, keep, reset")
        if len(rows := np.intersect1d(rows, rows_on(self.field)).astype(np.intp)):
            self._add(field_feature(self.field, action, rows))

    def change_settings(self, settings: Mapping[str, Any]) -> None:
        """`settings` are fields of `CleanSettings`, for this field alone."""
        with_settings(self.settings, settings)
        anchors = anchor_rows(rows_on(self.field))
        self._add(field_feature(self.field, "settings", anchors, settings=dict(settings)))

    def undo(self) -> None:
        if self._done:
            self._undone.append(self._done.pop())
            self.show(self._done)

    def redo(self) -> None:
        if self._undone:
            self._done.append(self._undone.pop())
            self.show(self._done)

    def save(self) -> list[str]:
        """Add the edits to the edits file, and then rewrite the field's files. Returns warnings."""

        def write_edits() -> None:
            if self._done:
                append_edits(self._folder.maps / EDITS, [edit.feature for edit in self._done])
            self._done, self._undone = [], []

        warnings = self._folder.save(self.saved.folder.name, write_edits, wait_s=0)
        self.follow(self._own(self.saved))
        return warnings

    def _own(self, saved: SavedField) -> BatchField:
        if source := self._folder.fields.get(saved.folder.name):
            return source
        raise InputError(f"{saved.folder} is no longer a field of its folder of maps")

    def _add(self, feature: Feature) -> None:
        edits = [*self._done, *parse_edits([feature])]
        self.show(edits)
        self._done, self._undone = edits, []
