"""A folder of maps while one command has it: take in a run, plan the fields, commit."""

import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from ...stream.errors import OutputError
from ..batch.field import BatchField
from ..batch.runner import Batch
from ..edits.file import EDITS, Edit, read_edits
from ..model.bounds import overlapping
from ..outputs.staging import writing_to
from ..outputs.task_totals import counted_tasks
from ..readers.weighbridge import Weights
from .field_folder import FieldTask
from .index import INDEX, LOGS, Run, encoded, read_index, write_index
from .migration import migrate
from .names import with_lasting_names
from .options import Options, combined
from .planning import PlannedField, plan_folder
from .polygons import stored_edits
from .store import LogStore
from .surveys import fingerprint
from .tickets import enter_tickets, loads_of
from .totals import TotalsMatcher
from .weighing import with_weights

_CLOCK_MARGIN_S = 2 * 86_400
"""A field's records were logged within this time of the middles of its patches."""


class NewWeights(NamedTuple):
    file: str
    """The name of the file, or empty for weights that were given in Python."""
    weights: Weights


@contextmanager
def locked(maps: Path, wait_s: float = 0) -> Iterator[LogStore]:
    """Keep other commands out, with an empty work folder. A failed run leaves no new folder."""
    is_new, store = not maps.exists(), LogStore(maps)
    lock = FileLock(store.work.with_suffix(".lock"), timeout=wait_s)
    with writing_to(maps):
        maps.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise OutputError(f"another yieldstream is writing to {maps}") from None
    try:
        with writing_to(maps):
            shutil.rmtree(store.work, ignore_errors=True)
            store.work.mkdir(exist_ok=True)
            store.cache.mkdir(exist_ok=True)
        yield store
    except BaseException:
        if not (maps / INDEX).exists():
            shutil.rmtree(store.cache, ignore_errors=True)
        raise
    finally:
        shutil.rmtree(store.work, ignore_errors=True)
        lock.release()
        # Another command may be waiting on the lock's file, so that goes only with a failed start.
        with suppress(OSError):
            if not (maps / INDEX).exists():
                store.work.with_suffix(".lock").unlink(missing_ok=True)
            if is_new:
                maps.rmdir()


class MapsFolder:
    """The index is changed in memory, and nothing on disk is changed before `commit`."""

    def __init__(self, store: LogStore, batch: Batch) -> None:
        self.store, self.batch, self.path = store, batch, store.maps
        self.index = read_index(self.path)
        self.edits = read_edits(self.path / EDITS)
        self._stored_files = self.index.files()
        self._cached_files: set[str] = set()
        batch.notices += migrate(store, self.index)
        self.tasks: list[FieldTask] = []
        """One for each field, once it is planned."""
        self.latest: set[str] = set()
        """The folders of the fields that the latest run's logs have a part in."""
        self.drawn: list[list[Edit]] = []
        """The `--edits` of each run."""
        self.field_edit_records: dict[str, int] = {}

    def plan(self, weights: NewWeights | None = None, has_new_logs: bool = False) -> None:
        """Work out every field's task from the index and the edits."""
        store, index, batch = self.store, self.index, self.batch
        files = {run.edits: stored_edits(store, run.edits) for run in index.runs if run.edits}
        self.drawn = [files.get(run.edits or "", []) for run in index.runs]
        drawn = [edit for edits in files.values() for edit in edits]
        planned = plan_folder(store, index, [*drawn, *self.edits], batch)
        self.field_edit_records = dict(planned.edited_records)
        ours = {given.folder.casefold() for given in index.names}
        foreign = [name for name in os.listdir(self.path) if name.casefold() not in ours]  # noqa: PTH208
        fields, folders, index.names = with_lasting_names(
            planned.fields, index.names, [LOGS, *foreign]
        )

        run_of = {log.name: number for number, run in enumerate(index.runs) for log in run.logs}
        runs = [sorted({run_of[name] for name in field.mapped_sources}) for field in fields]
        latest = [n for n, own in enumerate(runs) if own[-1] == len(index.runs) - 1]
        self.latest = {folders[n] for n in latest}
        own = latest if has_new_logs else []
        units = self.units()
        options = [
            self._options(field, [index.runs[n] for n in numbers], place in own, units)
            for place, (field, numbers) in enumerate(zip(fields, runs, strict=True))
        ]
        edit_bounds = np.reshape([edit.bounds for edit in self.edits], (-1, 4))
        unweighed = [
            BatchField(
                field.plan,
                field.record_count,
                {part.source for part in field.records.parts},
                partial(field.records.load, field.plan, chosen.reading.standard_moisture_pct),
                field.bounds,
                _records_digest(field, chosen),
                chosen.cleaning,
                self._edits_of(field, numbers, edit_bounds),
            )
            for field, numbers, chosen in zip(fields, runs, options, strict=True)
        ]
        inputs = [
            fingerprint(field.records_digest, vars(field.settings), [e.digest for e in field.edits])
            for field in unweighed
        ]

        years = list(dict.fromkeys(fields[n].plan.year for n in own))
        weighed = self._weigh(fields, unweighed, inputs, weights, own, years)
        counted = {log.name: counted_tasks(log.name, log.info) for log in index.logs}
        self._cached_files |= planned.survey_keys
        self.tasks = []
        for field, folder, chosen, made_from in zip(weighed, folders, options, inputs, strict=True):
            tasks = [task for source in sorted(field.sources) for task in counted[source]]
            said = folder, chosen.as_json(), field.totals, field.calibration, tasks
            self.tasks.append(
                FieldTask(store, field, folder, chosen, tasks, fingerprint(made_from, *said))
            )

    def commit(self) -> None:
        """Make the index true, in one step. Then drop the files that it no longer needs."""
        path, data = self.path / INDEX, encoded(self.index)
        with writing_to(self.path):
            self.store.keep(self.index.files())
            if not (path.exists() and path.read_bytes() == data):
                write_index(self.path, data)
            for name in self._stored_files - self.index.files():
                (self.path / LOGS / name).unlink(missing_ok=True)
            for cached in self.store.cache.iterdir():
                if cached.name not in self._cached_files:
                    cached.unlink()

    def units(self) -> str:
        """All pages of a folder are in one system of units: the one that was asked for last."""
        given = (
            run.options["units"] for run in reversed(self.index.runs) if "units" in run.options
        )
        return next(given, "metric")

    def _options(
        self, field: PlannedField, runs: Sequence[Run], is_own: bool, units: str
    ) -> Options:
        given, overruled = combined([run.options | {"units": units} for run in runs])
        if "width_m" in given and _has_stated_width(field):
            del given["width_m"]
            overruled.append("the width of a `field` edit overrules --width-m")
        if is_own and len(runs) > 1:
            earlier = [log.name for run in runs[:-1] for log in run.logs]
            count = len(field.mapped_sources.intersection(earlier))
            overruled.insert(0, f"this run's logs join {count} earlier one{'s' * (count > 1)}")
        if is_own:
            self.batch.notices += [f"{field.plan.name}: {text}." for text in overruled]
        return Options.of(given)

    def _edits_of(
        self, field: PlannedField, runs: list[int], edit_bounds: np.ndarray
    ) -> list[Edit]:
        """Those of its runs' `--edits` and of the edits file that may mean one of its records."""
        drawn = list({edit.digest: edit for n in runs for edit in self.drawn[n]}.values())
        near = [drawn[n] for n in overlapping(field.bounds, [edit.bounds for edit in drawn])]
        near += [self.edits[n] for n in overlapping(field.bounds, edit_bounds)]
        return [edit for edit in near if edit.action != "field" and _may_be_in_time(edit, field)]

    def _weigh(
        self,
        fields: Sequence[PlannedField],
        unweighed: Sequence[BatchField],
        inputs: Sequence[str],
        weights: NewWeights | None,
        own: Collection[int],
        years: Sequence[int | None],
    ) -> list[BatchField]:
        index, batch = self.index, self.batch
        new, corrected = (
            enter_tickets(index, *weights, years, {f.plan.year for f in fields})
            if weights
            else (None, [])
        )
        matcher = TotalsMatcher(index, fields, batch)
        totals = matcher.match(new, own)
        still = {total.field for tickets in index.weighed for total in tickets.totals}
        batch.notices += [
            f"{total.field} is no longer scaled, since {new and new.file} now has no total for it."
            for total in corrected
            if total.field and total.field not in still
        ]
        parts = [field._replace(totals=matcher.of_parts(n)) for n, field in enumerate(unweighed)]
        weighed, cached = with_weights(self.store, parts, inputs, totals, loads_of(index), batch)
        self._cached_files |= cached
        return weighed


def _records_digest(field: PlannedField, options: Options) -> str:
    plan = field.plan
    about = plan.name, plan.ground, plan.crop, plan.year, plan.warnings, sorted(plan.redated)
    boundary = None if plan.boundary is None else plan.boundary.wkb_hex
    return fingerprint(
        field.records.digest(), about, boundary, options.reading.standard_moisture_pct
    )


def _may_be_in_time(edit: Edit, field: PlannedField) -> bool:
    """So that an edit of one year does not redo the ground's other years."""
    if not (edit.year and field.plan.year) or edit.year == field.plan.year:
        return True
    if edit.time_s is None:
        return False
    return bool((np.abs(field.time_s - np.median(edit.time_s)) < _CLOCK_MARGIN_S).any())


def _has_stated_width(field: PlannedField) -> bool:
    edits = [edit for edit in field.records.edits if "width_m" in edit.stated]
    if not edits:
        return False
    import shapely

    return any(shapely.intersects_xy(e.shape, field.lon, field.lat).mean() > 0.5 for e in edits)
