"""`validate`: from yield logs, and imagery if there is any, to the study's tables and report."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ...stream.errors import InputError
from ...stream.inputs.read_options import ReadOptions
from ..batch.field import BatchField
from ..batch.keywords import split_settings
from ..batch.runner import Batch
from ..batch.workers import Progress
from ..cleaning.settings import CleanSettings
from ..finalizing.opening import open_batch
from ..outputs.reports.links import link_from_season
from ..outputs.staging import refuse_foreign, staged
from ..readers.sources import Inputs
from . import ranking
from .dataset_run import run_dataset
from .dataset_study import Dataset, Tables
from .datasets import group_fields
from .field_study import FieldStudy, study_field, why_too_small
from .imagery.source import Imagery
from .report import REPORT, write_results
from .result import Answer, DatasetResult, Validation

ALL_DATASETS = "(all)"


def validate(
    inputs: Inputs,
    out: Path | str,
    *,
    imagery: Path | str | None = None,
    bands: Sequence[str] | str = (),
    season: str | None = None,
    collection: str | None = None,
    cache: Path | str | None = None,
    datasets: Mapping[str, str] | None = None,
    boundaries: Path | str | None = None,
    jobs: int | None = None,
    progress: Progress = lambda stage, done, total: None,
    **settings: Any,
) -> Validation:
    """Run the study's eight analyses for every level, and write the report and tables to `out`.

    `settings` are the fields of `CleanSettings` and of `ReadOptions`. A bad file or field does not
    stop the rest: it is listed under `failures`. If no field can be studied, this raises.
    """
    out = Path(out)
    reading, cleaning = split_settings(settings, ReadOptions, CleanSettings)
    refuse_foreign(out, [REPORT])
    scenes = None if imagery is None else Imagery(imagery, bands, season, collection, cache)
    with (
        open_batch(inputs, reading, boundaries=boundaries, jobs=jobs, progress=progress) as batch,
        staged(out, "validate") as stage,
    ):
        groups = group_fields([field.plan for field in batch.fields], datasets or {})
        results, notes = [], batch.warnings
        for name, places in groups.items():
            prefix = f"{name}: " if len(groups) > 1 else ""
            studied, too_small = _study(batch, places, cleaning, prefix)
            notes += too_small
            if studied:
                dataset, number = Dataset(name, studied), len(results) + 1
                step = partial(_prefixed, progress, prefix)
                results.append(
                    run_dataset(dataset, number, scenes, stage, batch.workers.jobs, step)
                )
        failures = [failure["error"] for failure in batch.failed]
        if not results:
            raise InputError("\n".join(failures + notes))
        if scenes:
            without = [result for result in results if "models" not in result.tables]
            # Imagery that serves one dataset of several was no mistake.
            messages = failures if len(without) == len(results) else notes
            messages += [f"no models for {result.name}: {result.imagery}" for result in without]
            notes += [note for result in results for note in result.notes]
        answer, tables = _gather(results)
        found = Validation(out / REPORT, answer, results, tables, failures, notes)
        write_results(found, stage)
    link_from_season(out)
    return found


def _study(
    batch: Batch, places: list[int], cleaning: CleanSettings, prefix: str
) -> tuple[list[FieldStudy], list[str]]:
    """The studies of these fields, and a note for each that is too small for one."""
    done = batch.run(
        f"{prefix}Cleaning fields at every level",
        partial(_study_parts, cleaning),
        [batch.fields[place] for place in places],
    )
    parts = [part for _, own in done for part in own]
    notes = [part for part in parts if isinstance(part, str)]
    return [part for part in parts if isinstance(part, FieldStudy)], notes


def _study_parts(
    cleaning: CleanSettings, field: BatchField, threads: int
) -> list[FieldStudy | str]:
    return [why_too_small(part) or study_field(part, cleaning, threads) for part in field.load()]


def _prefixed(progress: Progress, prefix: str, stage: str, done: int, total: int) -> None:
    progress(prefix + stage, done, total)


def _gather(results: list[DatasetResult]) -> tuple[Answer, Tables]:
    """The answer for all fields, and each kind of table with a `dataset` column."""
    parts: dict[str, dict[str, pd.DataFrame]] = {}
    for result in results:
        for kind, table in result.tables.items():
            parts.setdefault(kind, {})[result.name] = table
    answer = results[0].answer
    if len(results) > 1:
        fields = [result.tables["fields"]["field"].nunique() for result in results]
        answer = Answer(ranking.rank(ranking.combined(list(parts["ranking"].values()), fields)))
        parts["ranking"][ALL_DATASETS] = answer.ranking
    return answer, {
        kind: pd.concat(tables, names=["dataset"]).reset_index(level=0).reset_index(drop=True)
        for kind, tables in parts.items()
    }
