"""Bring the results of a folder of maps up to date with its plan."""

import json
from collections.abc import Collection
from pathlib import Path

from ...stream.disk import replace_file
from ..batch.runner import FIELD_COST_RECORDS
from ..outputs.records import FORMATS
from ..outputs.saved import SUMMARY
from ..outputs.staging import (
    FIELD_STATE,
    MANIFEST,
    claim,
    finish_replacing,
    listed_checksums,
    read_json,
    withdraw,
    writing_to,
)
from .field_folder import FIELD_OWNER, WrittenField, current_states, read_state, write_field
from .folder import MapsFolder
from .index import LOGS

TOP_OWNER = "finalize"
"""The command that the summary and the top page are listed under in the manifest."""
_CHECKSUMS = f"{LOGS}/checksums.json"
"""A copy of the hidden manifests, which a backup or a file sync may leave out."""
_FIELD_RESULTS = {"yield.tif", "report.html", *(f"records.{end}" for end in FORMATS)} | {
    f"records.{end}" for end in ("shx", "dbf", "prj", "cpg")
}
_REPORT_COST = 4
"""A small field takes this many times as long with its report."""


def repair(folder: MapsFolder) -> None:
    """Finish what a kill cut short, and claim the results whose hidden manifest is lost."""
    maps, registered = folder.path, {given.folder for given in folder.index.names}
    if not registered:
        return
    with writing_to(maps):
        finish_replacing(maps, FIELD_OWNER)
        known = read_json(maps / _CHECKSUMS)
        for name in sorted({".", *registered, *known}):
            own = maps / Path(name).name
            if own.is_dir() and not read_json(own / MANIFEST) and not own.is_symlink():
                results = {SUMMARY, "report.html"} if name == "." else _FIELD_RESULTS
                listed = known.get(name, {})
                present = {n: listed.get(n, []) for n in results if (own / n).exists()}
                claim(own, TOP_OWNER if name == "." else FIELD_OWNER, present)


def update_fields(folder: MapsFolder, checked: Collection[str]) -> dict[str, list[WrittenField]]:
    """Redo each field whose inputs have changed, and remove those that are gone.

    The files of the `checked` folders are also read, to find any that were altered. Returns the
    states by folder, without the fields that failed.
    """
    batch, states, stale = folder.batch, {}, []
    for task in folder.tasks:
        if current := current_states(task, task.folder in checked):
            states[task.folder] = current
        else:
            stale.append(task)
    if stale:
        cost = FIELD_COST_RECORDS * (_REPORT_COST if stale[0].options.output.report else 1)
        done = batch.run_tasks("Fields done", write_field, [t.field for t in stale], stale, cost)
        for place, (written, notices) in done.items():
            states[stale[place].folder] = written
            batch.notices += notices
    # Until the fields that take their records are written, the old results are all there is.
    if len(states) == len(folder.tasks):
        _remove_gone(folder, {name for own in states.values() for name in own[0].folders})
    return states


def earlier_states(folder: MapsFolder, made: Collection[str]) -> list[WrittenField]:
    """The results that a field which failed still has from before."""
    found = (read_state(folder.path / t.folder) for t in folder.tasks if t.folder not in made)
    return [state for state in found if state]


def note_checksums(maps: Path, folders: Collection[str]) -> None:
    listed = {name: listed_checksums(maps / name, FIELD_OWNER) for name in folders}
    listed["."] = listed_checksums(maps, TOP_OWNER)
    data, path = json.dumps(listed, sort_keys=True).encode(), maps / _CHECKSUMS
    with writing_to(maps):
        if not (path.exists() and path.read_bytes() == data):
            replace_file(path, data)


def _remove_gone(folder: MapsFolder, in_use: Collection[str]) -> None:
    names = {given.folder: given.name for given in folder.index.names}
    for path in sorted(folder.path.glob("*/")):
        whole = path.name.partition(".")[0]
        if whole not in names or path.name in in_use or path.is_symlink():
            continue
        # A user's copy such as `north.bak` looks like the part `north.wet`, but says `north`.
        is_part = read_json(path / FIELD_STATE).get("summary", {}).get("folder") == path.name
        if (path.name == whole or is_part) and listed_checksums(path, FIELD_OWNER):
            withdraw(path, FIELD_OWNER, folder.batch.notices.append)
            folder.batch.notices.append(
                f"Removed the earlier {names[whole]} ({path.name}/): "
                "it was renamed, joined to another field, or taken out with its logs."
            )
