"""Sort all the logs of a folder into fields, from their surveys alone.

A field's records are loaded only by the worker that cleans it. So memory follows the largest
field, however the season is spread over files.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...stream.arrays import Floats, Indices, Reasons
from ...stream.errors import InputError
from ...stream.fields.groups import rows_by
from ...stream.fields.survey import Survey, merged
from ..batch.runner import Batch
from ..batch.workers import Failure
from ..edits.fields import NO_YEAR, with_field_edits
from ..edits.file import Edit
from ..fields.assemble import assemble
from ..fields.ground.boundaries import Boundaries
from ..fields.ground.plan import FieldPlan, Plan, plan_fields
from ..model.bounds import Bounds, meet
from ..model.field import Field
from ..model.harvest import join_tables, numbers
from .index import Index
from .polygons import EVERY_YEAR, outlines_of
from .store import LogStore
from .surveys import Outlines, Surveyed, SurveyTask, patch_of_record, read_survey, write_survey

STREAM_FLAGS = ("live_flag", "settled_flag")
"""Columns of `Reason` numbers, which a journal's records carry for the report."""
_WORTH_PROCESSES_FILES = 100


class FilePart(NamedTuple):
    """The patches of one stored file that are listed under a field."""

    file: str
    source: str
    survey_key: str
    patches: Indices
    set_aside: Reasons


class FieldRecords(NamedTuple):
    """Where a field's records are stored, and the `field` edits to apply to them."""

    store: LogStore
    parts: list[FilePart]
    edits: list[Edit]
    bushel_kg: Mapping[str, float | None]

    def load(self, plan: FieldPlan, standard_moisture_pct: float | None) -> list[Field]:
        self.store.require_reach()
        tables, set_aside = [], []
        for part in self.parts:
            patch = patch_of_record(self.store, part.survey_key)
            rows = np.isin(patch, part.patches)
            set_aside.append(part.set_aside[np.searchsorted(part.patches, patch[rows])])
            tables.append(self.store.records(part.file, part.source, rows))
        flags = {
            name: np.concatenate([numbers(table, name) for table in tables])
            for name in STREAM_FLAGS
            if any(name in table for table in tables)
        }
        records = join_tables(tables).assign(**flags)
        del tables
        records, _ = with_field_edits(records, self.edits, plan.year or NO_YEAR, self.bushel_kg)
        return assemble(plan, records, np.concatenate(set_aside), standard_moisture_pct)

    def digest(self) -> str:
        """Return a hash that changes whenever `load` would start from other records."""
        digest = hashlib.sha256(repr(self.bushel_kg).encode())
        for part in self.parts:
            digest.update(f"{part.file} {part.source} {part.survey_key}".encode())
            digest.update(part.patches.astype(np.int64).tobytes() + part.set_aside.tobytes())
        return digest.hexdigest()


class PlannedField(NamedTuple):
    plan: FieldPlan
    records: FieldRecords
    record_count: int
    mapped_sources: set[str]
    """The logs that have records on the field, and not only on the road near it."""
    lon: Floats
    lat: Floats
    time_s: Floats
    """The middles of its patches, without those that are set aside."""
    days: list[int]
    """The days since 1970 on which it was cut, by the logs' own clocks."""

    @property
    def bounds(self) -> Bounds:
        return self.lon.min(), self.lat.min(), self.lon.max(), self.lat.max()


class FolderPlan(NamedTuple):
    fields: list[PlannedField]
    edited_records: Mapping[str, int]
    """How many records each `field` edit found, by its digest."""
    survey_keys: set[str]


def plan_folder(store: LogStore, index: Index, edits: Sequence[Edit], batch: Batch) -> FolderPlan:
    """The result depends on the set of logs, and not on the order in which they were given."""
    logs = sorted(index.logs, key=lambda log: natural_order(log.name))
    if not logs:
        return FolderPlan([], {}, set())
    edits = [edit for edit in edits if edit.action == "field"]
    tasks = [
        SurveyTask(
            store, file.name, log.name, edits=[e for e in edits if meet(file.bounds, e.bounds)]
        )
        for log in logs
        for file in log.files
    ]
    tasks, plain_keys = _with_years_and_outlines(tasks, index, batch)
    keys, surveyed = [task.key for task in tasks], surveys_of(tasks, batch)
    whole = merged([each.survey for each in surveyed])
    plan, patches = _plan(whole, tasks[0].outlines.boundaries, index), whole.patches

    bushel_kg = {log.name: log.info.assumed_bushel_kg for log in logs}
    sizes = [len(each.survey.patches) for each in surveyed]
    file_of, starts = np.repeat(np.arange(len(tasks)), sizes), np.cumsum([0, *sizes])
    fields = []
    for planned, own in zip(plan.fields, rows_by(plan.field), strict=True):
        parts, found = [], set()
        for rows in (own[places] for places in rows_by(file_of[own])):
            n = file_of[rows[0]]
            about = tasks[n].file, tasks[n].source, keys[n]
            parts.append(FilePart(*about, rows - starts[n], plan.set_aside[rows]))
            found |= surveyed[n].edited_records.keys()
        on = own[plan.set_aside[own] == 0]
        own_edits = [edit for edit in edits if edit.digest in found]
        bushels = {part.source: bushel_kg[part.source] for part in parts}
        fields.append(
            PlannedField(
                planned,
                FieldRecords(store, parts, own_edits, bushels),
                int(patches.records[own].sum()),
                {tasks[n].source for n in np.unique(file_of[on])},
                patches.lon[on],
                patches.lat[on],
                patches.time_s[on],
                [int(day) for day in np.unique(patches.day[on]) if not np.isnan(day)],
            )
        )
    edited = sum((Counter(each.edited_records) for each in surveyed), Counter[str]())
    return FolderPlan(fields, edited, {*keys, *plain_keys})


def _plan(whole: Survey, boundaries: Boundaries | None, index: Index) -> Plan:
    years = {file: year for log in index.logs for file, year in log.years.items()}
    bounded = {log.name for run in index.runs if run.boundaries for log in run.logs}
    runs = {log.name: number for number, run in enumerate(index.runs) for log in run.logs}
    return plan_fields(whole, boundaries, years, bounded, runs)


def _with_years_and_outlines(
    tasks: list[SurveyTask], index: Index, batch: Batch
) -> tuple[list[SurveyTask], list[str]]:
    """Complete the tasks. Also returns the keys of any plain surveys that this took.

    An edit may be for one year, and boundaries are for the years of the logs that they came with.
    Only a plan can tell a record's harvest year, so those files are first planned without them.
    """
    store, files = tasks[0].store, {run.boundaries for run in index.runs}
    dated = [n for n, task in enumerate(tasks) if len(files) > 1 or any(e.year for e in task.edits)]
    plain = [tasks[n].plain for n in dated]
    years_of = defaultdict(set)
    if plain:
        surveys = [each.survey for each in surveys_of(plain, batch)]
        plan = _plan(merged(surveys), None, index)
        years = np.array([field.year or NO_YEAR for field in plan.fields])[plan.field]
        ends = np.cumsum([len(each.patches) for each in surveys])
        for n, own in zip(dated, np.split(years, ends[:-1]), strict=True):
            tasks[n] = tasks[n]._replace(harvest_years=own)
            years_of[tasks[n].source].update(np.unique(own).tolist())
    by_year = defaultdict(list)
    for run in (run for run in index.runs if run.boundaries):
        own = {year for log in run.logs for year in years_of[log.name]}
        for year in own if len(files) > 1 else [EVERY_YEAR]:
            by_year[year] = [
                *(name for name in by_year[year] if name != run.boundaries),
                run.boundaries,
            ]
    outlines = outlines_of(store, by_year) if by_year else Outlines()
    return [task._replace(outlines=outlines) for task in tasks], [task.key for task in plain]


def surveys_of(tasks: Sequence[SurveyTask], batch: Batch) -> list[Surveyed]:
    """Take them from the cache, and make those that it lacks."""
    cached = [read_survey(task) for task in tasks]
    if lacking := [task for task, found in zip(tasks, cached, strict=True) if found is None]:
        stage, large = "Surveying stored logs", len(lacking) > _WORTH_PROCESSES_FILES
        for result in batch.workers.results(stage, write_survey, lacking, large, batch.progress):
            if isinstance(result, Failure):
                raise InputError(result.cause)
    made = [found or read_survey(task) for task, found in zip(tasks, cached, strict=True)]
    if not all(made):
        raise InputError(f"{tasks[0].store.cache} was changed during the run: run it again")
    return [found for found in made if found]


def natural_order(name: str) -> tuple[list[str], str]:
    """A key that sorts `day 2` before `day 10`."""
    parts = re.split(r"(\d+)", name.casefold())
    return [part.zfill(20) if part.isdigit() else part for part in parts], name
