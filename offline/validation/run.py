"""`validate`: from yield logs, and imagery if there is any, to the study's tables and report."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ...stream.errors import InputError, YieldstreamError
from ...stream.read_options import ReadOptions
from ..cleaning.settings import CleanSettings
from ..field import Field
from ..fields import split_fields
from ..harvest import Harvest, SourceInfo, join_tables
from ..outputs import refuse_foreign, staged
from ..readers import find_sources, read_batches
from ..readers.reading import nothing_read
from ..readers.sources import Inputs
from . import ranking
from .dataset_run import Progress, run_dataset
from .dataset_study import Dataset, Tables
from .datasets import group_fields
from .field_study import study_field, why_too_small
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
    cleaning: CleanSettings | None = None,
    jobs: int | None = None,
    progress: Progress = lambda stage, done, total: None,
    **reading: Any,
) -> Validation:
    """Runs the study's eight analyses for every level, and writes the report and tables to `out`.

    The keywords are the command's options; `reading` takes the fields of `ReadOptions`.
    """
    out = Path(out)
    refuse_foreign(out, [REPORT])
    scenes = None if imagery is None else Imagery(imagery, bands, season, collection, cache)
    failures: list[str] = []
    fields = split_fields(_read(inputs, ReadOptions(**reading), failures), boundaries)
    small = {field.name: why for field in fields if (why := why_too_small(field))}
    notes = [f"{name}: {why}" for name, why in small.items()]
    fields = [field for field in fields if field.name not in small]
    groups = group_fields(fields, datasets or {})

    with staged(out, "validate") as stage:
        results: list[DatasetResult] = []
        for number, (name, members) in enumerate(groups.items(), 1):

            def step(stage: str, done: int, total: int, name: str = name) -> None:
                progress(f"{name}: {stage}", done, total)

            dataset = _study(name, members, cleaning or CleanSettings(), step, failures)
            if dataset.fields:
                threads = jobs or os.cpu_count() or 1
                results.append(run_dataset(dataset, number, scenes, stage, threads, step))
        if not results:
            raise InputError("\n".join(failures + notes))
        if scenes:
            unmodelled = [result for result in results if "models" not in result.tables]
            # Imagery that serves one dataset of several was no mistake.
            messages = failures if len(unmodelled) == len(results) else notes
            messages += [f"{result.name}: no models: {result.imagery}" for result in unmodelled]
        answer, tables = _gather(results)
        found = Validation(out / REPORT, answer, results, tables, failures, notes)
        write_results(found, stage)
    return found


def _read(inputs: Inputs, options: ReadOptions, failures: list[str]) -> Harvest:
    tables, infos = [], []
    for source in find_sources(inputs):
        infos.append(SourceInfo(source.name))
        try:
            tables += list(read_batches(source, options, infos[-1]))
        except InputError as error:
            failures.append(str(error))
    if not tables:
        raise InputError("\n".join(failures)) if failures else nothing_read(infos)
    return Harvest(join_tables(tables), infos)


def _study(
    name: str, fields: list[Field], settings: CleanSettings, progress: Progress, failures: list[str]
) -> Dataset:
    studied = []
    for done, field in enumerate(fields, 1):
        try:
            studied.append(study_field(field, settings))
        except YieldstreamError as error:
            failures.append(f"{field.name}: {error}")
        progress("Cleaning fields at every level", done, len(fields))
    return Dataset(name, studied)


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
