"""Carries out the page's requests on a folder under review.

A tab is only a view. Each request names its field and the `Revision` that the tab shows. Rows are
used only if the field's records are still those. Undo, Redo, Discard and Save also need the tab to
have seen the drafts that they act on. Every answer brings the tab up to date.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

import msgspec
import numpy as np

from ...offline.batch.field import BatchField
from ...offline.edits.file import UNSAVED_EDITS, Edit, parse_edits
from ...offline.finalizing.draft_fields import FieldDrafter
from ...offline.finalizing.draft_folder import DraftedFolder
from ...offline.finalizing.drafts import home_of, new_draft
from ...offline.finalizing.editing import VERDICT_ACTIONS, anchor_rows, field_feature, rows_on
from ...offline.finalizing.opening import require_maps
from ...offline.finalizing.surveys import fingerprint
from ...offline.outputs.staging import log_warning
from ...stream.arrays import Indices
from ...stream.errors import InputError
from . import answers, wording

_NEED_SEEN_DRAFTS = ("undo", "redo", "discard", "save")


class Revision(NamedTuple):
    """Digests of a field's records, of all that is saved about it, and of its drafts."""

    records: str
    saved: str
    drafts: str
    redo: str


class _Form(msgspec.Struct, forbid_unknown_fields=True):
    """The values that the user has changed in the page's forms."""

    settings: dict[str, Any] = {}
    name: str | None = None
    crop: str | None = None
    width_m: Annotated[float, msgspec.Meta(gt=0)] | None = None
    join: str | None = None


class _Reply(msgspec.Struct):
    field: BatchField
    """The field that the tab is to show."""
    notes: list[str] = []
    refused: bool = False
    """The request was not carried out, since the tab was out of date."""
    unseen: bool = False
    """The tab learns of drafts that it had not seen, so it must drop what it has queued."""


class Review:
    def __init__(self, maps: Path) -> None:
        maps, only = require_maps(maps)
        self._only = {only} if only else None
        """The subfolders to list, if the review is of one field."""
        self._folder = DraftedFolder(maps)
        self._anchors: dict[tuple[str, str], Edit] = {}
        """Some records of each field that was opened, by which to follow it when it changes."""
        with self._folder.current():
            self._shown()

    def answer(self, url: str, body: bytes) -> bytes:
        parts = urlsplit(url)
        request, query = parts.path.strip("/"), dict(parse_qsl(parts.query))
        name = query.get("folder", "")
        seen = Revision(*(query.get(key, "") for key in Revision._fields))
        with self._folder.current(name if request == "open" else None):
            source = self._folder.fields.get(name)
            if request == "open":
                return self._packed(self._open(name), "")
            if source is None or source.records_digest != seen.records:
                return self._packed(self._catch_up(name, seen, request), "")
            preview = self._folder.preview(source)
            if request == "saved-map":
                return answers.saved_map(preview)
            if request != "passes":
                return self._packed(self._act(source, seen, request, query, body), seen.records)
            settings = preview.settings
        # Cleaning a large field takes seconds, in which another field can be opened.
        return answers.packed({}, passes=preview.passes(settings).astype(np.int32))

    def close(self) -> None:
        """Wait for a request that is under way, and name the fields with unsaved edits."""
        self._folder.wait_until_idle()
        names = {draft.field_name for draft in self._folder.drafts}
        if names:
            log_warning(
                f"The unsaved edits of {', '.join(sorted(names))} are kept in {UNSAVED_EDITS}. "
                "No map has them until you review again and save."
            )

    def _shown(self) -> list[str]:
        fields = self._folder.fields
        if not fields:
            raise InputError("the folder holds no field")
        chosen = self._only and self._only | {draft.note.folder for draft in self._folder.drafts}
        return [name for name in fields if name in (chosen or ())] or list(fields)

    def _open(self, name: str) -> _Reply:
        """Without a field of that name, open the first with unsaved edits, or else the worst."""
        fields = answers.field_list(self._folder, self._shown())["fields"]
        first = min(fields, key=lambda each: (each["folder"] != name, not each["unsaved"]))
        is_gone = name not in ("", first["folder"])
        notes = ["That field is no longer in the folder."] if is_gone else []
        return _Reply(self._folder.fields[first["folder"]], notes, refused=is_gone)

    def _catch_up(self, name: str, seen: Revision, request: str) -> _Reply:
        successors = self._successors((name, seen.records))
        reply = _Reply(successors[0]) if successors else self._open(name)
        reply.refused = True
        reply.notes = [
            "This field was changed by another tab or by finalize. "
            f"This is {reply.field.saved.name} as it is now."
            + ("" if request == "refresh" else " Your last action was not applied.")
        ]
        return reply

    def _successors(self, home: tuple[str, str], parts: Sequence[Edit] = ()) -> list[BatchField]:
        """Find the fields that have an earlier one's records, the largest share first.

        `parts` name more of its records, so that a small part that was split off is found too.
        """
        anchors, loaded = [self._anchors[home]] if home in self._anchors else [], {}
        found = {
            each.saved.folder.name: each
            for edit in (*anchors, *parts)
            for each, _, _ in self._folder.holders(edit, loaded)
        }
        if self._only:
            self._only |= found.keys()
        return list(found.values())

    def _revision(self, source: BatchField) -> Revision:
        said = [edit.digest for edit in source.edits], vars(source.settings), source.totals
        drafts, redo = self._folder.drafts_of(source), self._folder.to_redo(source)
        ids = (fingerprint([each.id for each in own]) if own else "" for own in (drafts, redo))
        return Revision(source.records_digest, fingerprint(*said), *ids)

    def _packed(self, reply: _Reply, seen_records: str) -> bytes:
        source = reply.field
        preview, drafts = self._folder.preview(source), self._folder.drafts_of(source)
        head, columns = answers.outcome(preview, drafts, self._folder.fields.values())
        if source.records_digest != seen_records:
            anchors = field_feature(preview.field, "reset", anchor_rows(rows_on(preview.field)))
            (self._anchors[home_of(source)],) = parse_edits([anchors])
            about, records = answers.records(preview)
            head, columns = head | about, columns | records
        head |= answers.field_list(self._folder, self._shown())
        head |= {"revision": self._revision(source)._asdict(), "notes": reply.notes}
        return answers.packed(head | {"refused": reply.refused, "unseen": reply.unseen}, **columns)

    def _act(
        self, source: BatchField, seen: Revision, request: str, query: dict[str, str], body: bytes
    ) -> _Reply:
        now, reply = self._revision(source), _Reply(source)
        reply.unseen = now.drafts not in (seen.drafts, "")
        if (now.saved, now.drafts) != (seen.saved, seen.drafts):
            reply.notes.append(
                "This field's edits were changed elsewhere. This tab now shows them."
            )
        is_stale = now.drafts != seen.drafts or (request == "redo" and now.redo != seen.redo)
        if request in _NEED_SEEN_DRAFTS and is_stale:
            reply.refused = True
            reply.notes.append(f"{request.capitalize()} did nothing, as this tab was out of date.")
        elif request in VERDICT_ACTIONS:
            reply.notes += self._overrule(source, request, _rows(body))
        elif request == "apply":
            reply.notes += self._apply(source, body)
        elif request == "split":
            draft = self._drafter(source).split(_rows(body), query.get("name", ""))
            self._folder.add(source, [draft])
            reply.notes.append("The field is split when you save.")
        elif request in ("undo", "redo", "discard"):
            reply.notes.append(self._go_back(source, request))
        elif request == "save":
            self._save(reply)
        elif request == "discard-homeless":
            ids = body.decode(errors="replace").split()
            for draft in (draft for draft in self._folder.homeless() if draft.id in ids):
                self._folder.take_back([draft])
        elif request != "refresh":
            raise InputError(f"unknown request {request!r}")
        return reply

    def _overrule(self, source: BatchField, action: str, rows: Indices) -> list[str]:
        preview = self._folder.preview(source)
        if not len(rows := np.intersect1d(rows, rows_on(preview.field))):
            return ["Nothing changed: no record of the field is selected."]
        before = preview.outcome
        draft = new_draft("verdict", source, field_feature(preview.field, action, rows))
        after = self._folder.preview(source, [draft]).outcome
        if np.array_equal(before.reasons, after.reasons):
            return [wording.no_effect_in_words(action, len(rows))]
        self._folder.add(source, [draft])
        return wording.effect_in_words(before, after)

    def _drafter(self, source: BatchField) -> FieldDrafter:
        return FieldDrafter(self._folder.preview(source), self._folder.fields, self._folder.drafts)

    def _apply(self, source: BatchField, body: bytes) -> list[str]:
        """Draft all the form's changes, or none of them."""
        try:
            form = msgspec.json.decode(body, type=_Form)
        except msgspec.DecodeError as error:
            raise InputError(f"the form is not valid: {error}") from None
        drafter, preview = self._drafter(source), self._folder.preview(source)
        stated = [] if form.name is None else [drafter.rename(form.name)]
        stated += [] if form.crop is None else [drafter.correct_crop(form.crop)]
        stated += [] if form.width_m is None else [drafter.correct_width(form.width_m)]
        stated += [] if form.join is None else [drafter.join(form.join)]
        if form.width_m and preview.settings.width_m:
            # The setting would overrule the corrected width.
            form.settings["width_m"] = None
        before, settings = preview.outcome, self._folder.settings_drafts(source, form.settings)
        if not (stated or settings):
            return ["Nothing changed: the field has these values already."]
        self._folder.add(source, [*settings, *stated])
        notes = wording.effect_in_words(before, preview.outcome) if settings else []
        return [*notes, "The field itself changes when you save."] if stated else notes

    def _go_back(self, source: BatchField, request: str) -> str:
        own = self._folder.drafts_of(source)
        drafts = {"undo": own[-1:], "discard": own, "redo": self._folder.to_redo(source)}[request]
        if not drafts:
            saved = "" if request == "redo" else " To take back a saved edit, use Reset."
            return f"There is nothing to {request}.{saved}"
        if request == "redo":
            self._folder.redo(source)
        else:
            self._folder.take_back(drafts)
        if request == "discard":
            return f"Discarded {wording.counted(len(drafts), 'edit')}. Redo takes that back."
        units = wording.units_of(source.saved)
        edits = "; ".join(wording.draft_in_words(draft, units) for draft in drafts)
        return f"{'Redone' if request == 'redo' else 'Undone'}: {edits}."

    def _save(self, reply: _Reply) -> None:
        source, folder = reply.field, self._folder
        if not (drafts := folder.drafts_of(source)):
            reply.notes.append("There is nothing to save in this field.")
            return
        name, notices = source.saved.folder.name, folder.save(source)
        unsaved = ", ".join(sorted({draft.field_name for draft in folder.drafts}))
        partly = f"Saved {source.saved.name} only. Not yet saved: {unsaved}."
        reply.notes.append(partly if unsaved else "Saved. Every rerun applies these edits.")
        if (same := folder.fields.get(name)) and home_of(same) == home_of(source):
            reply.field = same
        else:
            parts = parse_edits([draft.note.anchors for draft in drafts if draft.note.anchors])
            results = self._successors(home_of(source), parts)
            reply.field = results[0] if results else self._open(name).field
            names = " and ".join(each.saved.name for each in results)
            reply.notes += [f"Its records are now in {names}."] if results else []
        reply.notes += notices


def _rows(body: bytes) -> Indices:
    if len(body) % 4:
        raise InputError("the selection is not a list of rows")
    return np.frombuffer(body, "<u4").astype(np.intp)
