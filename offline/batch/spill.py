"""Read each source once, spill its records to disk, and plan the fields from small surveys.

So memory follows the largest field, however the season is spread over files.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ...stream.arrays import Indices, Reasons
from ...stream.errors import OutputError
from ...stream.inputs.read_options import ReadOptions
from ..fields.assemble import assemble
from ..fields.ground.boundaries import Boundaries
from ..fields.ground.plan import FieldPlan, plan_fields
from ..fields.ground.survey import Survey, merged, survey
from ..fields.groups import rows_by
from ..model.field import Field
from ..model.harvest import SourceInfo, join_tables, numbers
from ..outputs.staging import writing_to
from ..readers import Source, read_batches

STREAM_FLAGS = ("live_flag", "settled_flag")
"""Columns of `Reason` numbers, which a journal's records carry when they are asked for."""
_HASHED = ("lon", "lat", "time_s", "yield_kg_ha")


class Chunk(NamedTuple):
    """One file of spilled records. Its survey sorts them into patches of ground."""

    path: Path
    survey: Survey
    digests: NDArray[np.uint64]
    """For each patch, the sum of its records' hashes."""


class _Part(NamedTuple):
    """The patches of one chunk that belong to a field."""

    path: Path
    patches: Indices
    set_aside: Reasons


class SpilledField(NamedTuple):
    plan: FieldPlan
    parts: list[_Part]
    sources: set[str]
    records: int
    bounds: tuple[float, float, float, float]
    """West, south, east and north in degrees, to about 20 m, without the records set aside."""
    digest: int
    """Equal for two fields that have the same records, in any order and from any files."""
    standard_moisture_pct: float | None

    def load(self) -> list[Field]:
        return assemble(self.plan, *self.table(), self.standard_moisture_pct)

    def table(self) -> tuple[pd.DataFrame, Reasons]:
        """Its records as a harvest table, and why each is set aside."""
        tables, set_aside = [], []
        for part in self.parts:
            _check_reach(part.path)
            with pa.memory_map(str(part.path)) as file:
                chunk = pa.ipc.open_file(file).read_all()
                patch = chunk["patch"].to_numpy()
                rows = np.flatnonzero(np.isin(patch, part.patches))
                set_aside.append(part.set_aside[np.searchsorted(part.patches, patch[rows])])
                own = chunk if len(rows) == len(patch) else chunk.take(rows)
                tables.append(own.drop_columns("patch").to_pandas(use_threads=False))
        flags = {
            name: np.concatenate([numbers(table, name) for table in tables])
            for name in STREAM_FLAGS
            if any(name in table for table in tables)
        }
        return join_tables(tables).assign(**flags), np.concatenate(set_aside)


class SpillTask(NamedTuple):
    source: Source
    options: ReadOptions
    boundaries: Boundaries | None
    stem: Path
    stream_flags: bool


def spill_source(task: SpillTask, threads: int) -> tuple[SourceInfo, list[Chunk]]:
    _check_reach(task.stem.parent)
    info, chunks, flags = SourceInfo(task.source.name), [], {}
    for records in read_batches(task.source, task.options, info):
        if records.empty:
            continue
        if task.stream_flags:
            flags = flags or _stream_flags(task.source)
            records = records.assign(
                **{n: f.reindex(records["record"]).to_numpy() for n, f in flags.items()}
            )
        chunks.append(spill(records, task.stem.with_suffix(f".{len(chunks)}"), task.boundaries))
    return info, chunks


def spill(records: pd.DataFrame, path: Path, boundaries: Boundaries | None) -> Chunk:
    surveyed, patch = survey(records, boundaries)
    chunk = pa.table({name: pa.array(column.array) for name, column in records.items()})
    chunk = chunk.append_column("patch", pa.array(patch.astype(np.int32)))
    with writing_to(path.parent), pa.ipc.new_file(str(path), chunk.schema) as file:
        file.write_table(chunk)
    hashed = pd.DataFrame({name: records[name].array for name in _HASHED if name in records})
    digests = np.zeros(len(surveyed.patches), np.uint64)
    np.add.at(digests, patch, pd.util.hash_pandas_object(hashed, index=False).to_numpy())
    return Chunk(path, surveyed, digests)


def plan_spilled(
    chunks: list[Chunk], boundaries: Boundaries | None, options: ReadOptions
) -> list[SpilledField]:
    whole = merged([chunk.survey for chunk in chunks])
    plan, patches = plan_fields(whole, boundaries, options.year), whole.patches
    sizes = [len(chunk.digests) for chunk in chunks]
    chunk_of, starts = np.repeat(np.arange(len(chunks)), sizes), np.cumsum([0, *sizes])
    digests = np.concatenate([chunk.digests for chunk in chunks])
    fields = []
    for planned, own in zip(plan.fields, rows_by(plan.field), strict=True):
        parts = []
        for rows in (own[places] for places in rows_by(chunk_of[own])):
            number = chunk_of[rows[0]]
            parts.append(_Part(chunks[number].path, rows - starts[number], plan.set_aside[rows]))
        on = patches[own[plan.set_aside[own] == 0]]
        fields.append(
            SpilledField(
                plan=planned,
                parts=parts,
                sources={whole.labels[label].source for label in np.unique(patches.label[own])},
                records=int(patches.records[own].sum()),
                bounds=(on.lon.min(), on.lat.min(), on.lon.max(), on.lat.max()),
                digest=int(digests[own].sum()),
                standard_moisture_pct=options.standard_moisture_pct,
            )
        )
    return fields


def _stream_flags(journal: Source) -> dict[str, pd.Series]:
    from ...stream.live.audit import journal_flags

    with journal.on_disk() as path:
        return dict(zip(STREAM_FLAGS, map(pd.Series, journal_flags(path)), strict=True))


def _check_reach(path: Path) -> None:
    if not path.exists():
        raise OutputError(
            f"a worker cannot see {path}: all machines of a cluster need the inputs "
            "and the results' folder at the same paths"
        )
