"""The batch runner: inputs in, one task for each field, and the failures gathered."""

import dataclasses
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from ...stream.errors import InputError, SettingsError
from ...stream.inputs.read_options import ReadOptions
from ..edits.file import EDITS, read_edits
from ..fields.ground.boundaries import Boundaries, read_boundaries
from ..model.harvest import SourceInfo
from ..outputs.saved import SavedField, saved_fields
from ..outputs.staging import is_kept
from ..readers import Source, find_sources
from ..readers.journal_gaps import warn_of_gaps
from ..readers.reading import nothing_read
from ..readers.sources import Inputs
from .field import BatchField
from .spill import Chunk, SpillTask, plan_spilled, spill, spill_source
from .workers import Failure, Progress, Workers

Result = TypeVar("Result")

# Starting processes takes about a second. Below these amounts of work, one process is faster.
_WORTH_PROCESSES_BYTES = 60_000_000
_WORTH_PROCESSES_RECORDS = 250_000
FIELD_COST_RECORDS = 4_000
"""The time that a field takes however small it is, as a number of records."""


class Batch:
    """`work` is an empty folder for the spilled records, which all workers can reach."""

    def __init__(
        self,
        workers: Workers,
        work: Path,
        reading: ReadOptions,
        boundaries: Boundaries | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.workers = workers
        self.progress: Progress = progress or (lambda stage, done, total: None)
        self.fields: list[BatchField] = []
        self.sources: list[SourceInfo] = []
        self.failed: list[dict[str, str]] = []
        """Each has `source` or `field`, and an `error` that names it and the cause."""
        self._work, self.reading, self._boundaries = work, reading, boundaries
        self.chunks: list[Chunk] = []
        self._tables = count()

    @property
    def warnings(self) -> list[str]:
        return [warning for source in self.sources for warning in source_warnings(source)]

    def read(self, sources: Sequence[Source], stream_flags: bool = False) -> None:
        tasks = [
            SpillTask(
                source,
                self.reading,
                self._boundaries,
                self._work / str(number),
                stream_flags and source.is_journal,
            )
            for number, source in enumerate(sources)
        ]
        large = sum(source.size_bytes for source in sources) > _WORTH_PROCESSES_BYTES
        results = self.workers.results("Reading files", spill_source, tasks, large, self.progress)
        for source, result in zip(sources, results, strict=True):
            if isinstance(result, Failure):
                named = "" if result.cause.startswith(source.name) else f"{source.name}: "
                self.failed.append({"source": source.name, "error": named + result.cause})
            else:
                self.sources.append(result[0])
                self.chunks += result[1]
        warn_of_gaps(self.sources)

    def spill(self, records: pd.DataFrame) -> Chunk:
        """Write a harvest table to the work folder. To have it planned, add it to `chunks`."""
        return spill(records, self._work / f"table.{next(self._tables)}", self._boundaries)

    def plan(self) -> None:
        """Sort all that was read into fields."""
        if self.chunks:
            spilled = plan_spilled(self.chunks, self._boundaries, self.reading)
            self.fields = [BatchField.of_spilled(field) for field in spilled]

    def require_fields(self) -> None:
        if not self.fields:
            errors = [failure["error"] for failure in self.failed]
            raise InputError("\n".join(errors)) if errors else nothing_read(self.sources)

    def run(
        self,
        stage: str,
        action: Callable[..., Result],
        fields: Sequence[BatchField] | None = None,
        field_cost_records: int = FIELD_COST_RECORDS,
    ) -> list[tuple[BatchField, Result]]:
        """Call `action(field, threads=N)` for each field. Those that fail go to `failed`."""
        fields = self.fields if fields is None else fields
        results = self.run_tasks(stage, action, fields, fields, field_cost_records)
        return [(fields[place], result) for place, result in results.items()]

    def run_tasks(
        self,
        stage: str,
        action: Callable[..., Result],
        fields: Sequence[BatchField],
        tasks: Sequence[Any],
        field_cost_records: int = FIELD_COST_RECORDS,
    ) -> dict[int, Result]:
        """As `run`, for an action that takes each field's own task. The keys are the places."""
        # The largest first, so that no core is left alone with one at the end.
        order = sorted(range(len(fields)), key=lambda place: -fields[place].records)
        rest = sum(fields[place].records + field_cost_records for place in order[1:])
        ordered, large = [tasks[place] for place in order], rest > _WORTH_PROCESSES_RECORDS
        results = self.workers.results(stage, action, ordered, large, self.progress)
        done = {}
        for place, result in sorted(zip(order, results, strict=True), key=lambda pair: pair[0]):
            if isinstance(result, Failure):
                name, sources = fields[place].plan.name, ", ".join(sorted(fields[place].sources))
                error = f"field {name} (from {sources}): {result.cause}"
                self.failed.append({"field": name, "error": error})
            else:
                done[place] = result
        return done


@contextmanager
def open_batch(
    inputs: Inputs,
    reading: ReadOptions | None = None,
    *,
    boundaries: Path | str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Iterator[Batch]:
    """The fields of any mix of logs and folders of maps. Raises if there is not one."""
    reading = reading or ReadOptions()
    polygons = read_boundaries(boundaries, reading.crs) if boundaries else None
    logs, saved = [], {}
    for each in listed(inputs):
        if isinstance(each, pd.DataFrame) or not (fields := fields_of_maps(Path(each))):
            logs.append(each)
        else:
            saved |= {field.saved.folder: field for field in fields}
    workers = Workers(jobs, scheduler)
    with workers, tempfile.TemporaryDirectory(prefix="yieldstream-") as work:
        batch = Batch(workers, Path(work), reading, polygons, progress)
        if logs:
            batch.read(find_logs(logs))
            batch.plan()
        batch.fields += saved.values()
        batch.require_fields()
        yield batch


def listed(inputs: Any) -> list[Any]:
    """Paths and tables, whether one was given or many."""
    return [inputs] if isinstance(inputs, str | os.PathLike | pd.DataFrame) else list(inputs)


def fields_of_maps(path: Path) -> list[BatchField]:
    """The fields of a folder of maps, or the one of a field's folder. Empty for other paths."""
    saved = _saved_in(path)
    edits = read_edits(saved[0].folder.parent / EDITS) if saved else []
    return [BatchField.of_saved(each, edits) for each in saved]


def require_maps(path: Path) -> list[SavedField]:
    """For the commands that take no logs."""
    if saved := _saved_in(path):
        return saved
    raise InputError(
        f"{path} is no folder of maps: give the --out folder of `yieldstream finalize`"
    )


def _saved_in(path: Path) -> list[SavedField]:
    path = path.resolve()
    return saved_fields(path.parent, path.name) or saved_fields(path)


def find_logs(inputs: Inputs) -> list[Source]:
    """The sources in the inputs, without the edits and old versions that lie among results."""
    return [
        source
        for source in find_sources(inputs)
        if source.given or not (is_kept(source.path) or source.path.name == EDITS)
    ]


def source_warnings(source: SourceInfo) -> list[str]:
    damage = (
        [f"{source.damaged:,} damaged lines or frames were no record."] if source.damaged else []
    )
    return [f"{source.name}: {text}" for text in (*source.warnings, *damage)]


def split_settings(settings: Mapping[str, Any], *kinds: Any) -> list[Any]:
    """One of each dataclass, from the keywords that are its fields."""
    names = [[field.name for field in dataclasses.fields(kind)] for kind in kinds]
    known = [name for own in names for name in own]
    if unknown := [name for name in settings if name not in known]:
        raise SettingsError(f"unknown setting {unknown[0]!r}: choose from {', '.join(known)}")
    return [
        kind(**{name: settings[name] for name in own if name in settings})
        for kind, own in zip(kinds, names, strict=True)
    ]
