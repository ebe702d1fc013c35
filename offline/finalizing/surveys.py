"""Each stored file's survey, cached, so that planning a folder need not read its records."""

import hashlib
import json
import os
import zlib
from collections.abc import Sequence
from dataclasses import fields
from functools import cache
from importlib import metadata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ...stream.arrays import Indices
from ...stream.fields.survey import Label, Patches, Survey
from ..edits.fields import NO_YEAR, with_field_edits
from ..edits.file import Edit
from ..fields.ground.boundaries import Boundaries
from ..fields.ground.survey import survey
from ..outputs.staging import writing_to
from .store import LogStore

_COLUMNS = [*Label._fields, *(each.name for each in fields(Patches))]


class Outlines(NamedTuple):
    """The user's boundaries, with a digest of them."""

    boundaries: Boundaries | None = None
    digest: str = ""


class Surveyed(NamedTuple):
    survey: Survey
    edited_records: dict[str, int]
    """How many records each `field` edit found, by its digest."""


class SurveyTask(NamedTuple):
    """All that the survey of one stored file depends on."""

    store: LogStore
    file: str
    source: str
    outlines: Outlines = Outlines()
    edits: Sequence[Edit] = ()
    """The `field` edits that may concern the file."""
    harvest_years: Indices | None = None
    """Where polygons are of one year: the year of each patch of the file's `plain` survey."""

    @property
    def plain(self) -> "SurveyTask":
        """The survey of the file without any of the user's polygons."""
        return SurveyTask(self.store, self.file, self.source)

    @property
    def key(self) -> str:
        """The name of the survey's file in the cache."""
        years = None if self.harvest_years is None else zlib.crc32(self.harvest_years.tobytes())
        edits = [edit.digest for edit in self.edits]
        return fingerprint(self.file, self.outlines.digest, edits, years, _COLUMNS) + ".survey"


def write_survey(task: SurveyTask, threads: int, records: pd.DataFrame | None = None) -> None:
    """Pass the file's `records` if they are at hand."""
    logged: Any = task.store.records(task.file, task.source) if records is None else records
    years = np.full(len(logged), NO_YEAR)
    if task.harvest_years is not None:
        years = task.harvest_years[patch_of_record(task.store, task.plain.key)]
    edited, found = with_field_edits(logged, task.edits, years)
    surveyed, patch = survey(edited, task.outlines.boundaries, years)
    arrays = vars(surveyed.patches) | {"patch_of_record": patch.astype(np.int32)}
    table = pa.table(
        {name: pa.ListArray.from_arrays([0, len(own)], own) for name, own in arrays.items()},
        metadata={"about": json.dumps([surveyed.labels, found])},
    )
    draft = task.store.work / os.urandom(8).hex()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with writing_to(task.store.maps):
        with pa.ipc.new_file(str(draft), table.schema, options=options) as file:
            file.write_table(table)
        draft.replace(task.store.cache / task.key)


def read_survey(task: SurveyTask) -> Surveyed | None:
    """Read a survey from the cache, under its log's present name. A missing one gives `None`."""
    try:
        arrays, about = _cached(task.store, task.key)
    except (OSError, pa.ArrowException):
        return None
    del arrays["patch_of_record"]
    labels, found = json.loads(about)
    renamed = [
        own._replace(source=task.source, file=task.source if own.file == own.source else own.file)
        for own in map(Label._make, labels)
    ]
    return Surveyed(Survey(renamed, Patches(**arrays)), found)


def patch_of_record(store: LogStore, key: str) -> Indices:
    return _cached(store, key)[0]["patch_of_record"]


def _cached(store: LogStore, key: str) -> tuple[dict[str, Any], bytes]:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    batch = pa.ipc.open_file((store.cache / key).read_bytes(), options=options).get_batch(0)
    columns = zip(batch.schema.names, batch.columns, strict=True)
    arrays = {name: column.values.to_numpy(zero_copy_only=False) for name, column in columns}
    return arrays, batch.schema.metadata[b"about"]


def fingerprint(*inputs: object) -> str:
    """A hash of JSON values and of yieldstream's version."""
    text = json.dumps([version(), *inputs], sort_keys=True, default=dict)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@cache
def version() -> str:
    return metadata.version("yieldstream")
