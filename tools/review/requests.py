"""The page's requests, each turned into a call of an editing session."""

import json
import secrets
import threading
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import numpy as np

from ...offline.finalizing.editing import EditingSession
from ...offline.finalizing.opening import open_batch, require_maps
from ...offline.outputs.saved import SavedField, saved_fields
from ...offline.outputs.staging import log_warning
from ...stream.errors import InputError
from . import answers


class _Open(NamedTuple):
    session: EditingSession
    lock: threading.Lock
    """Each field has its own, so that another can open while this one is being cleaned."""


class Review:
    """The fields that are open. One with unsaved edits stays open while others are looked at."""

    def __init__(self, maps: Path) -> None:
        self._maps, self._only = require_maps(maps)
        with open_batch(maps):
            pass  # Its results are now up to date.
        self._fields: dict[str, _Open] = {}

    def answer(self, url: str, body: bytes) -> bytes:
        parts = urlsplit(url)
        request, query = parts.path.strip("/"), dict(parse_qsl(parts.query))
        if request == "fields":
            return answers.field_list(self._saved())
        if request == "open":
            return self._open(query.get("folder", ""))
        field = self._fields.get(query.get("session", ""))
        if field is None:
            raise InputError("this field was closed, most likely in another tab: reload the page")
        with field.lock:
            if request == "passes":
                return answers.packed({}, passes=field.session.passes().astype(np.int32))
            if request == "saved-map":
                return answers.saved_map(field.session)
            return self._change(field.session, request, body)

    def close(self) -> None:
        """Wait for a save that is under way, and name the edits that were never saved."""
        for session, lock in self._edited().values():
            with lock:
                if session.can_undo:
                    log_warning(f"the last edits of {session.saved.name} were not saved")

    def _saved(self) -> list[SavedField]:
        return [each for each in saved_fields(self._maps) if self._only in (None, each.folder.name)]

    def _edited(self) -> dict[str, _Open]:
        return {key: field for key, field in self._fields.items() if field.session.can_save}

    def _open(self, folder: str) -> bytes:
        saved = next((s for s in self._saved() if s.folder.name == folder), None)
        if saved is None:
            raise InputError("this field is no longer in the folder: reload the page")
        fields = self._edited()
        for key, (session, lock) in fields.items():
            if session.saved.folder == saved.folder and session.can_undo:
                with lock:
                    return answers.opened(session, key)
        session, key = EditingSession(saved), secrets.token_hex(8)
        self._fields = fields | {key: _Open(session, threading.Lock())}
        return answers.opened(session, key)

    def _change(self, session: EditingSession, request: str, body: bytes) -> bytes:
        field, warnings = session.field, []
        if request == "save":
            warnings = session.save()
        elif request == "undo":
            session.undo()
        elif request == "redo":
            session.redo()
        elif request == "settings":
            session.change_settings(json.loads(body))
        else:
            session.overrule(request, np.frombuffer(body, "<u4").astype(np.intp))
        if session.field is not field:
            # `finalize` has rewritten the field meanwhile, so the page's rows are out of date.
            return answers.packed({"reopen": True, "notes": warnings})
        return answers.changed(session, warnings)
