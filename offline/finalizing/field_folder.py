"""The task for one field: clean it, and put its folder in place in one step."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ...stream.folders import slug
from ...stream.threads import side_by_side
from ..batch.field import BatchField
from ..batch.one_field import FinishedField
from ..cleaning.settings import CleanSettings
from ..memory import release_memory
from ..outputs.records import records_table, write_map, write_records
from ..outputs.staging import FIELD_STATE, Tell, is_intact, staged_whole
from ..outputs.task_totals import Task, tasks_in
from ..outputs.units import units_for
from .options import Options, only_set
from .store import LogStore
from .surveys import version

FIELD_OWNER = "finalize field"
"""The command that a field's files are listed under in its manifest."""


class WrittenField(msgspec.Struct):
    """What a field's hidden file holds: what it was made from, and its share of the top page."""

    fingerprint: str
    summary: Any
    """The field's `FieldSummary`."""
    thumbnail: str | None
    edited_records: dict[str, int]
    """How many records each edit found, by its digest."""
    tasks: list[tuple[str, int]]
    """The monitor's tasks that harvested it."""
    folders: list[str]
    """The field's folders: one for each of its moisture bases."""


class FieldTask(NamedTuple):
    store: LogStore
    field: BatchField
    folder: str
    options: Options
    counted: Sequence[Task]
    """The monitor's own totals, for the sources of this field."""
    fingerprint: str
    """A hash of all that the field's files depend on."""


def current_states(task: FieldTask, read_through: bool) -> list[WrittenField] | None:
    """Return the state of each of the field's folders, or `None` if the field must be redone.

    With `read_through`, its files are also read, and one that was altered counts against it.
    """
    first = read_state(task.store.maps / task.folder)
    if first is None or first.fingerprint != task.fingerprint:
        return None
    folders = [task.store.maps / name for name in first.folders]
    states = [first, *map(read_state, folders[1:])]
    current = [state for state in states if state and state.fingerprint == task.fingerprint]
    intact = all(is_intact(folder, FIELD_OWNER, read_through) for folder in folders)
    return current if intact and len(current) == len(states) else None


def read_state(folder: Path) -> WrittenField | None:
    try:
        return msgspec.json.decode((folder / FIELD_STATE).read_bytes(), type=WrittenField)
    except (OSError, msgspec.DecodeError):
        return None


def write_field(task: FieldTask, threads: int) -> tuple[list[WrittenField], list[str]]:
    """Returns the state of each of its folders, and notices of results that were moved aside."""
    parts = task.field.finished(task.field.load(), CleanSettings(), threads)
    # What a redraw would need is most of a large field's memory, and is let go before writing.
    parts = [each._replace(cleaned=replace(each.cleaned, redraw=None)) for each in parts]
    release_memory(task.field.records)
    others = (f"{task.folder}.{slug(part.cleaned.field.basis)}" for part in parts[1:])
    folders, notices = [task.folder, *others], []
    states = [
        _write_part(task, part, folder, folders, notices.append, threads)
        for part, folder in zip(parts, folders, strict=True)
    ]
    return states, notices


def _write_part(
    task: FieldTask, part: FinishedField, folder: str, folders: list[str], tell: Tell, threads: int
) -> WrittenField:
    cleaned, output = part.cleaned, task.options.output
    units = units_for(output.units, cleaned.field.crop)

    def write_map_and_report(stage: Path) -> WrittenField:
        write_map(stage / "yield.tif", cleaned)
        summary = part.summary(folder, units)
        summary["settings"] = only_set(task.options.as_json())
        thumbnail = None
        if output.report:
            from ..outputs.reports.field import write_field_report

            settings = task.options._replace(cleaning=part.settings).as_json()
            thumbnail = write_field_report(stage, cleaned, summary, settings, version())
        tasks = tasks_in(cleaned.field, task.counted)
        edited = part.edits.record_counts
        return WrittenField(task.fingerprint, summary, thumbnail, edited, tasks, folders)

    with staged_whole(task.store.maps / folder, FIELD_OWNER, task.store.work, tell) as stage:
        path, table = stage / f"records.{output.format}", records_table(cleaned, units)
        jobs = partial(write_map_and_report, stage), partial(write_records, path, table, threads)
        state, _ = side_by_side(*jobs, threads)
        (stage / FIELD_STATE).write_bytes(msgspec.json.encode(state))
    return state
