"""A folder of maps under review: the one truth about each field's drafts, for all its tabs."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from ...stream.arrays import Indices
from ...stream.errors import OutputError
from ..batch.field import BatchField
from ..edits.file import UNSAVED_EDITS, Edit, parse_edits
from ..edits.matching import for_machines, match_edits
from ..model.bounds import overlapping
from ..model.field import Field
from ..outputs.staging import writing_to
from .draft_settings import changed_settings
from .drafts import Draft, DraftFile, home_of, new_draft, with_properties
from .editing import FieldPreview, OpenFolder, anchor_rows, field_feature, rows_on

_PREVIEWS_HELD = 3
_START_WAIT_S, _WAIT_S = 600, 10
"""How long to wait for a run that is writing to the folder: at the start, and for a request."""

Home = tuple[str, str]


class DraftedFolder:
    """All its methods but `current` are to be called within `current`."""

    def __init__(self, maps: Path) -> None:
        self._folder, self._file = OpenFolder(maps), DraftFile(maps)
        self._thread_lock = threading.Lock()
        self._process_lock = FileLock(maps / f".{UNSAVED_EDITS}.lock")
        self._previews: dict[Home, FieldPreview] = {}
        self._undone: dict[Home, list[list[Draft]]] = defaultdict(list)
        self._searched: tuple[Any, set[str]] = None, set()
        """The fields that were last searched, and the ids of the drafts that none of them holds."""
        self._folder.refresh(_START_WAIT_S)

    @contextmanager
    def current(self, opened: str | None = None) -> Iterator[None]:
        """Keep other threads and review processes out, and take in what has changed on disk."""
        with self._thread_lock:
            with writing_to(self._folder.maps):
                self._process_lock.acquire()
            try:
                self._folder.refresh(_WAIT_S, opened)
                self._file.read()
                self._find_homes()
                yield
            finally:
                self._process_lock.release()

    def wait_until_idle(self) -> None:
        with self._thread_lock:
            pass

    @property
    def fields(self) -> Mapping[str, BatchField]:
        return self._folder.fields

    @property
    def drafts(self) -> Sequence[Draft]:
        return self._file.drafts

    def drafts_of(self, field: BatchField) -> list[Draft]:
        return [draft for draft in self.drafts if draft.home == home_of(field)]

    def homeless(self) -> list[Draft]:
        """Return the drafts whose records are in no field. They wait for their log to return."""
        homes = set(map(home_of, self.fields.values()))
        return [draft for draft in self.drafts if draft.home not in homes]

    def to_redo(self, field: BatchField) -> list[Draft]:
        undone = self._undone[home_of(field)]
        return undone[-1] if undone else []

    def preview(self, field: BatchField, more: Sequence[Draft] = ()) -> FieldPreview:
        """Return the field under its drafts, and under `more` that are being tried."""
        preview = self._previews.pop(home_of(field), None) or FieldPreview(field)
        held = [*self._previews.items(), (home_of(field), preview)]
        self._previews = dict(held[-_PREVIEWS_HELD:])
        preview.follow(field)
        preview.show(_as_edits(preview, [*self.drafts_of(field), *more]))
        return preview

    def settings_drafts(self, field: BatchField, changes: Mapping[str, Any]) -> list[Draft]:
        """Return a draft of these changes, or none if the settings are like that already."""
        preview = self.preview(field)
        values = changed_settings(preview.settings, changes, preview.field.machines[1])
        rows = anchor_rows(rows_on(preview.field))
        feature = field_feature(preview.field, "settings", rows, settings=values)
        draft = new_draft("settings", field, feature, changes=dict(changes))
        edits = _as_edits(preview, [*self.drafts_of(field), draft])
        return [draft] if preview.settings_under(edits) != preview.settings else []

    def add(self, field: BatchField, drafts: Sequence[Draft]) -> None:
        self._append(field, drafts)
        self._undone[home_of(field)].clear()

    def take_back(self, drafts: Sequence[Draft]) -> None:
        """Undo or discard drafts of one field. `redo` brings them back."""
        ids = {draft.id for draft in drafts}
        self._file.write([draft for draft in self.drafts if draft.id not in ids])
        self._undone[drafts[0].home].append(list(drafts))

    def redo(self, field: BatchField) -> None:
        self._append(field, self.to_redo(field))
        self._undone[home_of(field)].pop()

    def save(self, field: BatchField) -> list[str]:
        """Move the field's drafts into the edits file, and redo the results. Returns warnings."""
        edits = _as_edits(self.preview(field), self.drafts_of(field))

        def write_edits() -> None:
            if not self._folder.is_current:
                raise OutputError("another command has just changed the folder: save again")
            self._file.save(edits)
            self._undone[home_of(field)].clear()

        warnings = self._folder.save(field.saved.folder.name, write_edits, _WAIT_S)
        self._find_homes()
        return warnings

    def holders(
        self, edit: Edit, loaded: dict[Home, Field] | None = None
    ) -> list[tuple[BatchField, Field, Indices]]:
        """Find the fields that have the edit's records, and the rows. The most come first."""
        fields, found, loaded = list(self.fields.values()), [], {} if loaded is None else loaded
        for source in (fields[n] for n in overlapping(edit.bounds, [f.bounds for f in fields])):
            if (home := home_of(source)) not in loaded:
                (loaded[home],) = source.load()
            matched = match_edits(loaded[home], [edit]).edits
            found += [(source, loaded[home], rows) for _, rows in matched]
        return sorted(found, key=lambda each: -len(each[2]))

    def _append(self, field: BatchField, drafts: Sequence[Draft]) -> None:
        """A draft is written only once it is known that the field can be shown under it."""
        self.preview(field, drafts)
        self._file.write([*self.drafts, *drafts])

    def _find_homes(self) -> None:
        """Move drafts to the fields that now have their records, if theirs has changed."""
        searched, lost = self._searched
        lost, loaded = lost if searched is self.fields else set(), {}
        moved = {d.id: self._moved(d, loaded) for d in self.homeless() if d.id not in lost}
        if any(moved.values()):
            self._file.write([new for old in self.drafts for new in moved.get(old.id) or [old]])
        self._searched = self.fields, {draft.id for draft in self.homeless()}

    def _moved(self, draft: Draft, loaded: dict[Home, Field]) -> list[Draft]:
        """A draft whose records now lie in several fields becomes one draft in each."""
        if anchors := draft.note.anchors:
            found = self.holders(parse_edits([anchors], UNSAVED_EDITS)[0], loaded)[:1]
        else:
            found = self.holders(draft.edit, loaded)
        if len(found) == 1:
            return [draft.moved_to(found[0][0])]
        given = draft.edit.feature["properties"]
        settings = {name: given[name] for name in ("settings", "machines") if name in given}
        return [
            draft.moved_to(source, field_feature(field, draft.edit.action, rows, **settings))
            for source, field, rows in found
        ]


def _as_edits(preview: FieldPreview, drafts: Sequence[Draft]) -> list[Edit]:
    """Lay each change of settings over the present ones, which others may have saved since."""
    edits: list[Edit] = []
    machines = preview.field.machines[1]
    for draft in drafts:
        edit = draft.edit
        if changes := for_machines(draft.note.changes, edit, preview.field):
            before = preview.settings_under(edits)
            values = changed_settings(before, changes, machines)
            if values != edit.settings:
                fitted = with_properties(edit.feature, settings=values, machines=machines)
                (edit,) = parse_edits([fitted])
        edits.append(edit)
    return edits
