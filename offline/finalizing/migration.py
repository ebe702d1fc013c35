"""Take in the fields that the index does not know: those of versions 0.1.0 and 0.2.0.

Those versions kept no logs, but a field's records file holds every record as it was logged. It
is stored as a log, once, with the options, boundary, edits and weighed total that the field had.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ...stream.errors import InputError
from ...stream.geo import has_position
from ...stream.reasons import Reason
from ..cleaning.weighed import Total
from ..edits.file import parse_edits
from ..fields.ground.boundaries import Boundaries
from ..model.harvest import COLUMNS, SourceInfo
from ..model.shapes import in_degrees
from ..outputs.read_back import as_logged, reasons_in
from ..outputs.saved import SUMMARY, SavedField, saved_fields
from ..outputs.staging import FIELD_STATE, read_json
from .ground_lookup import marking_points
from .index import GivenName, Index, KeptTotal, Points, Run, StoredLog, Tickets
from .intake import unused_name
from .options import Options, given_options
from .polygons import store_boundaries, store_edits
from .store import LogStore

_EXTRAS = ".field.arrow"
"""Version 0.2.0 kept here the columns that its records file lacks."""
_OFF_FIELD = (Reason.NO_POSITION, Reason.STRAY, Reason.ROAD, Reason.OUTSIDE_BOUNDARY)


class _OldField(NamedTuple):
    saved: SavedField
    state: dict[str, Any]


def unknown_fields(maps: Path, index: Index) -> list[_OldField]:
    """A field's folder that was copied or renamed is the user's, and is not among them."""
    known = {given.folder for given in index.names}
    folders = [path for path in sorted(maps.glob("*/")) if path.name.partition(".")[0] not in known]
    listed = {saved.folder: saved.summary for saved in saved_fields(maps)} if folders else {}
    found = []
    for folder in (folder for folder in folders if not folder.is_symlink()):
        state = read_json(folder / FIELD_STATE)
        summary = listed.get(folder, {}) | state.get("summary", {})
        if summary.get("folder") == folder.name:
            found.append(_OldField(SavedField(folder, summary), state))
    return found


def migrate(store: LogStore, index: Index) -> list[str]:
    """Enter the unknown fields in the index. Returns a notice for each that cannot be read."""
    old_fields, notices = unknown_fields(store.maps, index), []
    top = read_json(store.maps / SUMMARY) if old_fields else {}
    infos = {source["name"]: source for source in top.get("sources", ())}
    rows_held: dict[str, set[int]] = {}
    runs: dict[str, Run] = {}
    outlines = defaultdict(dict)
    for saved, state in old_fields:
        try:
            table = saved.records()
        except InputError as error:
            notices.append(f"{error}, so {saved.name} is left as it is: give its log again.")
            continue
        records, reasons = _as_read(saved, state, table), reasons_in(table)
        on = ~np.isin(reasons, _OFF_FIELD) & has_position(records["lon"], records["lat"])
        places = records[["lon", "lat"]].to_numpy()[on]
        # Version 0.1.0 stated the settings once, for the whole run.
        options = _given(saved.summary.get("settings") or top.get("settings", {}))
        drawn = store_edits(store, parse_edits(state.get("drawn_edits", ())))
        outline = _outline(saved, state, places, (reasons == Reason.OUTSIDE_BOUNDARY).any())
        # Fields that were made alike share a run. Boundaries are those of one year.
        key = repr((options, drawn, outline is not None and saved.summary["year"]))
        if key not in runs:
            runs[key] = Run([], options, None, drawn)
            index.runs.append(runs[key])
        run = runs[key]
        if outline is not None:
            outlines[key][saved.summary.get("ground") or saved.name] = outline
        names = []
        for source, own in records.groupby("source", observed=True):
            log = _log_for(index, run, str(source), set(own["record"]), rows_held, infos)
            log.files.append(store.add_records(str(source), own))
            log.info.records = len(rows_held[log.name])
            if options.get("year") and saved.summary["year"] == options["year"]:
                files = own["log"].dropna().unique() if "log" in own else ()
                log.years |= dict.fromkeys([log.name, *files], options["year"])
            names.append(log.name)
        _enter_names(index, saved, marking_points(*places.T), names)
    for key, polygons in outlines.items():
        runs[key].boundaries = store_boundaries(store, Boundaries.of(polygons))
    return notices


def _as_read(saved: SavedField, state: dict[str, Any], table: pd.DataFrame) -> pd.DataFrame:
    records = as_logged(table).assign(**dict(_extras(saved.folder, state, table)))
    if "machine" in records:
        # Machines that the log did not name were called after their files, and that was a guess.
        files = {*records["source"], *records.get("log", ())}
        names = records["machine"].cat.categories
        guessed = [name for name in names if re.sub(r":\d+$", "", name) in files]
        records["machine"] = records["machine"].cat.remove_categories(guessed)
    told = [name for name in COLUMNS if name in records and records[name].notna().any()]
    return records[list(dict.fromkeys([*told, "lon", "lat", "yield_kg_ha"]))]


def _extras(folder: Path, state: dict[str, Any], table: pd.DataFrame) -> Iterator[tuple[str, Any]]:
    """There are none in version 0.1.0, and none of use if the user has deleted or sorted rows."""
    order = [len(table), int(table["record"].to_numpy(np.int64) @ np.arange(len(table)))]
    if state.get("row_order") == order and (folder / _EXTRAS).exists():
        try:
            yield from pa.ipc.open_file((folder / _EXTRAS).read_bytes()).read_pandas().items()
        except pa.ArrowException:
            return


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    """The summary listed every setting. Those at their defaults were not given."""
    defaults = Options.of({}).as_json()
    return given_options({n: v for n, v in settings.items() if v != defaults.get(n, v)})


def _log_for(
    index: Index,
    run: Run,
    source: str,
    rows: set[int],
    rows_held: dict[str, set[int]],
    infos: dict[str, dict[str, Any]],
) -> StoredLog:
    """The fields of one file share no row numbers. Two files of one name do."""
    for log in run.logs:
        if (
            log.info.name == source
            and log.name in rows_held
            and rows.isdisjoint(rows_held[log.name])
        ):
            rows_held[log.name] |= rows
            return log
    known = {each.name for each in fields(SourceInfo)} - {"name"}
    described = {key: value for key, value in infos.get(source, {}).items() if key in known}
    name = unused_name(source, {log.name for log in index.logs})
    run.logs.append(StoredLog(name, SourceInfo(source, **described), []))
    rows_held[name] = rows
    return run.logs[-1]


def _outline(saved: SavedField, state: dict[str, Any], places: np.ndarray, is_cut: bool) -> Any:
    """The field's boundary in degrees. Where none was stored, its records tell where it lay."""
    if not (state.get("boundary") or is_cut):
        return None
    import shapely

    if state.get("boundary"):
        epsg = int(saved.summary["crs"].removeprefix("EPSG:"))
        return in_degrees(shapely.from_wkb(state["boundary"]), epsg)
    return shapely.buffer(shapely.concave_hull(shapely.multipoints(places), 0.1), 1e-6)


def _enter_names(index: Index, saved: SavedField, points: Points, sources: list[str]) -> None:
    summary, year = saved.summary, saved.summary["year"]
    if "." not in saved.folder.name:  # Otherwise it is the part of a field on another basis.
        ground = summary.get("ground") or saved.name
        index.names.append(
            GivenName(saved.name, saved.folder.name, ground, year, points, min(sources))
        )
    if weighed := summary["weighed"]:
        row = Total(saved.name, weighed["mass_kg"], "kg", weighed["moisture_pct"]).as_json()
        total = KeptTotal(row, [year], saved.name, points, summary["crop"], [], sources)
        index.weighed.append(Tickets(f"the total of {saved.folder.name}", [total]))
