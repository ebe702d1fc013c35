"""Drafts are the review's unsaved edits. Each is on disk from the moment that it is made.

A draft is a feature as in the edits file, with two more properties. `draft` says which field it
belongs to. `edit_id` stays with it when it is saved: a draft whose id is in the edits file counts
as saved, so a kill between the writing of the two files neither loses nor doubles it.
"""

import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from ...stream.disk import sync_folder
from ...stream.errors import InputError
from ..batch.field import BatchField
from ..edits.file import (
    EDITS,
    UNSAVED_EDITS,
    Edit,
    Feature,
    append_edits,
    parse_edits,
    read_collection,
    write_collection,
)
from ..outputs.staging import writing_to
from .editing import file_stamp

Kind = Literal["verdict", "settings", "rename", "crop", "width", "split", "join"]


class DraftNote(msgspec.Struct, omit_defaults=True):
    """What the `draft` property holds."""

    kind: Kind
    folder: str
    records: str
    """The digest of the field's records. Once that has changed, the field is looked for anew."""
    changes: dict[str, Any] = {}
    """The settings that the user changed, as `draft_settings.changed_settings` takes them."""
    anchors: Feature | None = None
    """Some of the records that a polygon was drawn for, as an edit that names them."""


class Draft(NamedTuple):
    id: str
    note: DraftNote
    edit: Edit

    @property
    def home(self) -> tuple[str, str]:
        """The subfolder and the records of its field."""
        return self.note.folder, self.note.records

    @property
    def field_name(self) -> str:
        return str(self.edit.feature["properties"].get("field"))

    def moved_to(self, field: BatchField, feature: Feature | None = None) -> "Draft":
        """Return it as a draft of that field. With a `feature`, it is a new draft of its kind."""
        folder, records = home_of(field)
        note = msgspec.structs.replace(self.note, folder=folder, records=records)
        own_id = secrets.token_hex(8) if feature else self.id
        return _draft(own_id, note, feature or self.edit.feature, field)


def home_of(field: BatchField) -> tuple[str, str]:
    return field.saved.folder.name, field.records_digest


def new_draft(kind: Kind, field: BatchField, feature: Feature, **noted: Any) -> Draft:
    return _draft(secrets.token_hex(8), DraftNote(kind, *home_of(field), **noted), feature, field)


def with_properties(feature: Feature, **properties: Any) -> Feature:
    return feature | {"properties": feature["properties"] | properties}


class DraftFile:
    """The drafts of a folder of maps, oldest first. The caller keeps other processes out."""

    def __init__(self, maps: Path) -> None:
        self._path, self._edits_path = maps / UNSAVED_EDITS, maps / EDITS
        self._read_from: tuple[bytes, Any] | None = None
        self.drafts: list[Draft] = []

    def read(self) -> None:
        """Take in what another process has written, and finish a save that a kill cut short."""
        if (contents := self._contents()) == self._read_from:
            return
        features = read_collection(self._path)["features"]
        edits = parse_edits(features, UNSAVED_EDITS)
        drafts = [_parsed(edit, number) for number, edit in enumerate(edits, 1)]
        saved = read_collection(self._edits_path)["features"] if drafts else []
        saved_ids = {str((each.get("properties") or {}).get("edit_id")) for each in saved}
        if any(draft.id in saved_ids for draft in drafts):
            self.write([draft for draft in drafts if draft.id not in saved_ids])
        else:
            self.drafts, self._read_from = drafts, contents

    def write(self, drafts: Sequence[Draft]) -> None:
        """When this returns, these drafts and no others outlast a kill or a power cut."""
        features = [
            with_properties(draft.edit.feature, draft=msgspec.to_builtins(draft.note))
            for draft in drafts
        ]
        with writing_to(self._path.parent):
            if features:
                write_collection(self._path, {"type": "FeatureCollection", "features": features})
            else:
                self._path.unlink(missing_ok=True)
                sync_folder(self._path.parent)
        self.drafts, self._read_from = list(drafts), self._contents()

    def save(self, edits: Sequence[Edit]) -> None:
        """Move the drafts that these edits were made from into the edits file."""
        append_edits(self._edits_path, [edit.feature for edit in edits])
        saved_ids = {edit.feature["properties"]["edit_id"] for edit in edits}
        self.write([draft for draft in self.drafts if draft.id not in saved_ids])

    def _contents(self) -> tuple[bytes, Any]:
        return self._path.read_bytes() if self._path.exists() else b"", file_stamp(self._edits_path)


def _draft(own_id: str, note: DraftNote, feature: Feature, field: BatchField) -> Draft:
    about = {"field": field.saved.name, "year": field.plan.year, "edit_id": own_id}
    return Draft(own_id, note, *parse_edits([with_properties(feature, **about)], UNSAVED_EDITS))


def _parsed(edit: Edit, number: int) -> Draft:
    properties = dict(edit.feature["properties"])
    try:
        note = msgspec.convert(properties.pop("draft", None), DraftNote)
        own_id = msgspec.convert(properties.get("edit_id"), str)
    except msgspec.ValidationError:
        raise InputError(
            f"{UNSAVED_EDITS}, feature {number}: it lacks the `draft` or `edit_id` that the review "
            f"gave it. Move it to {EDITS}, or delete it."
        ) from None
    return Draft(own_id, note, edit._replace(feature=edit.feature | {"properties": properties}))
