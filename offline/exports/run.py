"""From a folder of maps to a file for each field, or one table of all. See docs/export.md."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...stream.arrays import Flags
from ...stream.errors import InputError, SettingsError
from ..batch.field import BatchField
from ..batch.workers import Progress
from ..cleaning.settings import CleanSettings
from ..finalizing.opening import open_batch, require_maps
from ..mapping.parts import Mapped, Part, parts_by_column
from ..model.choices import one_of
from ..model.harvest import numbers
from ..outputs.saved import SavedField
from ..outputs.staging import log_warning, staged
from ..outputs.units import SYSTEMS, units_for
from .agleader import write_agleader
from .grid import write_grid
from .points import write_kept_points
from .splitting import LOGGED_COLUMNS, Overlay, parts_by_overlay, read_overlay
from .table import TABLE, whole_field, write_table

FILE_ENDINGS = {"points": "-points.shp", "grid": "-grid.shp", "agleader": "-agleader.txt"}


def export(
    maps: Path | str,
    out: Path | str,
    kind: str = "points",
    *,
    by: Path | str | None = None,
    by_column: str | None = None,
    units: str = "metric",
    jobs: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Write each field of `maps`, with its edits, as `points`, `grid`, `agleader` or `table`.

    `by` splits a table's fields by a logged column, or by a file of polygons whose attribute
    `by_column` labels them. Returns the `files` written, and under `failed` the fields that could
    not be.
    """
    out, kind = Path(out), one_of((*FILE_ENDINGS, "table"), kind, "kind of export")
    units = one_of(SYSTEMS, units, "units")
    if by and kind != "table":
        raise SettingsError("--by goes with --as table")
    split = _read_split(by, by_column)
    require_maps(Path(maps))
    # Sending a county's soil map to each worker would cost more than it saves.
    jobs = 1 if isinstance(split, Overlay) else jobs
    with (
        open_batch(maps, jobs=jobs, progress=progress) as batch,
        staged(out, "export", keep_earlier=True) as stage,
    ):
        if kind == "table":
            done = batch.run("Fields added up", partial(_field_parts, split))
            heading = split.column if isinstance(split, Overlay) else split
            write_table(stage / TABLE, [(f.saved.summary, own) for f, own in done], heading, units)
            if split and all(part.label is None for _, parts in done for part in parts):
                log_warning(f"No field has ground with a {heading}, so each is one remainder.")
            names = [TABLE]
        else:
            done = batch.run("Fields exported", partial(_export_field, kind, units, stage))
            names = [name for _, name in done]
    for failure in batch.failed:
        log_warning(failure["error"])
    return {"files": [out / name for name in names], "failed": batch.failed}


def _read_split(by: Path | str | None, column: str | None) -> str | Overlay | None:
    is_logged = isinstance(by, str) and by.lower() in LOGGED_COLUMNS
    if by and not is_logged:
        if not Path(by).exists():
            raise SettingsError(
                f"--by takes a file of polygons or one of {', '.join(LOGGED_COLUMNS)}, and "
                f"{str(by)!r} is neither"
            )
        return read_overlay(Path(by), column)
    if column:
        raise SettingsError("--by-column goes with --by FILE")
    return str(by).lower() if by else None


def _field_parts(split: str | Overlay | None, field: BatchField, threads: int) -> list[Part]:
    saved, summary = field.saved, field.saved.summary
    if split is None:
        return [whole_field(summary)]
    records, (logged,) = saved.records(), field.load()
    yield_kg_ha, totals = numbers(records, "yield_kg_ha"), (summary["area_ha"], summary["mass_kg"])
    mapped = Mapped(logged, yield_kg_ha, _kept(records), saved.map(), *totals)
    if isinstance(split, Overlay):
        return parts_by_overlay(mapped, split)
    return parts_by_column(mapped, split)


def _export_field(kind: str, system: str, stage: Path, field: BatchField, threads: int) -> str:
    saved = field.saved
    path, units = stage / (_stem(saved) + FILE_ENDINGS[kind]), units_for(system, field.plan.crop)
    if kind == "grid":
        (made,) = field.maps(CleanSettings(), threads)
        write_grid(path, made, units)
        return path.name
    records = saved.records()
    if not (kept := _kept(records)).any():
        raise InputError("no record was kept, so there is nothing to export")
    if kind == "points":
        write_kept_points(path, records[kept], saved.summary, units)
    else:
        write_agleader(path, records, kept, saved.summary)
    return path.name


def _stem(saved: SavedField) -> str:
    """The folder's name with the year, so that another season's export replaces nothing."""
    name, year = saved.folder.name, str(saved.summary["year"] or "")
    if year in name:
        return name
    # Beside a folder `north-2024`, `north` takes two hyphens, which no folder's name has.
    return f"{name}{'--' if saved.folder.with_name(f'{name}-{year}').exists() else '-'}{year}"


def _kept(records: pd.DataFrame) -> Flags:
    return np.asarray(records["reason"].isna() | (records["reason"] == ""))
