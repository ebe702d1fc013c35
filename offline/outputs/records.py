"""A cleaned field as files: its records as points in degrees, and its map as a GeoTIFF."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...stream.arrays import Floats
from ...stream.errors import OutputError
from ...stream.grid import Grid
from ...stream.limits import EARLIEST_S, LATEST_S
from ...stream.reasons import Reason
from ..model.cleaned import CleanedField
from . import gdal_writer
from .units import METRIC, Units

CRS = "EPSG:4326"
FORMATS = ("gpkg", "csv", "shp", "parquet")
CARRIED = (
    *("date", "basis", "standard_moisture_pct", "machine", "crop"),
    *("moisture_pct", "flow_kg_s", "speed_m_s", "width_m", "header_down"),
    *("interval_s", "distance_m", "pass_number", "sequence", "fix_quality"),
    *(
        "elevation_m",
        "heading_deg",
        "cut",
        "variety",
        "load",
        "protein_pct",
        "utc_offset_s",
        "log",
        "driven",
    ),
)
"""With these columns, the records can be read back and cleaned again."""
_ROWS_AT_ONCE = 100_000
_INDEXED_ROWS = 20_000
"""A GIS scans fewer points at once, and a spatial index takes a quarter of the time to write."""
_ROWS_FOR_A_CORE = 200_000
"""Fewer rows are written in less time than another process takes to start."""
_DBASE_NUMBER_BYTES, _DBASE_TEXT_BYTES, _DBASE_FILE_BYTES = 24, 254, 2**31 - 1
_EXAMPLE_TIME = "2024-07-18T08:00:01.000Z"
_POINT_WKB = np.dtype([("order", "u1"), ("type", "<u4"), ("x", "<f8"), ("y", "<f8")])


def records_table(cleaned: CleanedField, units: Units = METRIC) -> pd.DataFrame:
    """Return every record of a field, with its reason."""
    field, records = cleaned.field, cleaned.field.records
    table: dict[str, Any] = {name: records[name] for name in ("source", "record", "lon", "lat")}
    table["raw_kg_ha"], table["yield_kg_ha"] = field.raw_kg_ha, cleaned.yield_kg_ha
    table["reason"] = pd.Categorical.from_codes(cleaned.reasons, [r.label for r in Reason])
    table["field"] = pd.Categorical.from_codes(np.zeros(len(records), np.int8), [field.name])
    if units != METRIC:
        unit = units.yields.name.replace("/", "_")
        table[f"raw_{unit}"] = units.yields(field.raw_kg_ha)
        table[f"yield_{unit}"] = units.yields(cleaned.yield_kg_ha)
    time_s = field.numbers("time_s")
    dated = (time_s >= EARLIEST_S) & (time_s < LATEST_S)
    if dated.any() and (dated | np.isnan(time_s)).all():
        table["time"] = pd.to_datetime((time_s * 1000).round().astype("datetime64[ms]"), utc=True)
    elif "time_s" in records:
        table["time_s"] = time_s
    return pd.DataFrame(table | {n: records[n] for n in CARRIED if n in records}, copy=False)


def write_records(path: Path, table: pd.DataFrame, threads: int = 1) -> None:
    """Write in the format that the path's suffix names.

    With several `threads`, a large table is written on another core, and the caller's other
    threads can work meanwhile.
    """
    if path.suffix in (".csv", ".parquet"):
        (_write_csv if path.suffix == ".csv" else _write_parquet)(path, table)
    else:
        table = _with_text_times(table) if path.suffix == ".shp" else table
        write_points(path, table, *_places(table), threads > 1 and len(table) > _ROWS_FOR_A_CORE)


def write_map(path: Path, cleaned: CleanedField) -> None:
    field, made = cleaned.field, cleaned.map
    bands = {
        "yield_kg_ha": made.yield_kg_ha,
        "kept_records": made.count,
        "standard_error_kg_ha": made.standard_error_kg_ha,
        "cut_share": made.cut_share,
    }
    tags = {"field": field.name, "crop": field.crop, "year": field.year, "basis": field.basis}
    write_raster(path, made.grid, bands, tags | {"protocol": cleaned.protocol})


def write_raster(
    path: Path, grid: Grid, bands: Mapping[str, Any], tags: Mapping[str, object]
) -> None:
    """Write a cloud-optimised GeoTIFF with NaN for no value. `bands` are named by their keys."""
    import rasterio

    profile = {
        "driver": "COG",
        "height": grid.rows,
        "width": grid.columns,
        "count": len(bands),
        "dtype": "float32",
        "nodata": np.nan,
        "crs": rasterio.CRS.from_epsg(grid.epsg),
        "transform": rasterio.Affine(*grid.transform),
        "compress": "deflate",
        # A tile is compressed whole, however little of it a field fills.
        "blocksize": 128,
        "overview_resampling": "average",
    }
    # GDAL only logs a failed write. Python raises, so a full disk cannot pass unseen.
    with rasterio.MemoryFile() as memory, np.errstate(over="ignore"):
        with memory.open(**profile) as raster:
            raster.write(np.stack(list(bands.values())).astype(np.float32))
            raster.descriptions = tuple(bands)
            raster.update_tags(**{key: value for key, value in tags.items() if value is not None})
        path.write_bytes(memory.read())


def spreadsheet_text(text: str) -> str:
    """Return the text in a form that a spreadsheet will not take for a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def iso_times(times: pd.Series) -> pd.Series:
    """Return the times as text, such as 2024-07-18T08:00:01.000Z."""
    import pyarrow.compute as pc

    plain = pa.array(times).cast(pa.timestamp("ms")).cast(pa.string())
    text = pc.binary_replace_slice(pc.binary_replace_slice(plain, 10, 11, "T"), 23, 23, "Z")
    return pd.Series(pd.arrays.ArrowExtensionArray(text), times.index)


def _write_csv(path: Path, table: pd.DataFrame) -> None:
    from pyarrow import csv

    texts = table.select_dtypes("category").items()
    table = table.assign(**{n: text.map(spreadsheet_text, na_action="ignore") for n, text in texts})
    with path.open("wb") as file:
        for number, rows in enumerate(_parts(table)):
            arrow = _arrow(_with_text_times(table[rows]).assign(crs=CRS))
            csv.write_csv(arrow, file, csv.WriteOptions(include_header=number == 0))


def _write_parquet(path: Path, table: pd.DataFrame) -> None:
    from pyarrow import parquet

    # GeoParquet's default CRS is WGS 84 in degrees; naming it takes the full PROJJSON.
    from pyproj import CRS as ProjCRS

    column = {"encoding": "WKB", "geometry_types": ["Point"], "crs": ProjCRS(CRS).to_json_dict()}
    geo = {"version": "1.0.0", "primary_column": "geometry", "columns": {"geometry": column}}
    batches, texts = _point_batches(table, *_places(table)), list(table.select_dtypes("category"))
    schema = batches.schema.with_metadata({"geo": json.dumps(geo)})
    with path.open("wb") as file, parquet.ParquetWriter(file, schema, use_dictionary=texts) as out:
        for batch in batches:
            out.write_batch(batch)


def write_points(
    path: Path, table: pd.DataFrame, lon: Floats, lat: Floats, on_own_core: bool = False
) -> None:
    """Write a GeoPackage or a shapefile. A row whose position is NaN gets no point."""
    if path.suffix != ".shp":
        is_indexed = len(table) > _INDEXED_ROWS
        rows = _point_batches(table, lon, lat)
        write_layer(path, rows, "Point", on_own_core, SPATIAL_INDEX=is_indexed)
        return
    batches = _point_batches(table, lon, lat)
    schema = _dbase_schema(batches.schema, table)
    renamed = (pa.record_batch(batch.columns, schema=schema) for batch in batches)
    rows = pa.RecordBatchReader.from_batches(schema, renamed)
    # The date of the last change is fixed, so that equal records give equal files.
    write_layer(
        path, rows, "Point", on_own_core, ENCODING="UTF-8", DBF_DATE_LAST_UPDATE="1995-01-01"
    )


def _dbase_schema(schema: pa.Schema, table: pd.DataFrame) -> pa.Schema:
    """Cut the names to ten characters, and make each text only as wide as its longest value."""
    fields, row_bytes = [], 0
    for field in schema:
        width = _DBASE_NUMBER_BYTES
        if pa.types.is_string(field.type) or pa.types.is_large_string(field.type):
            column = table[field.name]
            texts = [_EXAMPLE_TIME] if field.name == "time" else column.dropna().unique()
            width = min(max([1, *(len(text.encode()) for text in texts)]), _DBASE_TEXT_BYTES)
            field = field.with_metadata({"GDAL:OGR:width": str(width)})
        fields.append(field.with_name(field.name[:10]))
        row_bytes += width
    if row_bytes * len(table) > _DBASE_FILE_BYTES:
        raise OutputError(f"{len(table):,} records are too many for a shapefile: choose gpkg")
    return pa.schema(fields)


def write_layer(
    path: Path,
    rows: pa.Table | pa.RecordBatchReader,
    geometry_type: str,
    on_own_core: bool = False,
    **options: Any,
) -> None:
    """Write through GDAL, with its driver's `options`. `geometry` holds WKB in degrees."""
    options |= {"geometry_type": geometry_type, "crs": CRS}
    write = _write_in_process_of_its_own if on_own_core else gdal_writer.write_rows
    if complaint := write(rows, path, options):
        raise OutputError(f"cannot write {path.name}: {complaint}")


def _write_in_process_of_its_own(
    rows: pa.RecordBatchReader, path: Path, options: dict[str, Any]
) -> str | None:
    command = [sys.executable, "-P", gdal_writer.__file__, path, json.dumps(options)]
    with (
        tempfile.TemporaryFile() as complaints,
        subprocess.Popen(command, stdin=subprocess.PIPE, stderr=complaints) as child,
    ):
        assert child.stdin
        with suppress(OSError), child.stdin, pa.ipc.new_stream(child.stdin, rows.schema) as stream:
            for batch in rows:  # If the pipe breaks, the writer's own complaint says why.
                stream.write_batch(batch)
        if not child.wait():
            return None
        complaints.seek(0)
        lines = complaints.read().decode(errors="replace").splitlines()
    return lines[-1] if lines else "its writer was stopped"


def _parts(table: pd.DataFrame) -> Iterator[slice]:
    """A part at a time is converted and written, so that writing takes little memory."""
    return (slice(at, at + _ROWS_AT_ONCE) for at in range(0, max(len(table), 1), _ROWS_AT_ONCE))


def _arrow(table: pd.DataFrame) -> pa.RecordBatch:
    columns = {name: pa.array(column, from_pandas=True) for name, column in table.items()}
    return pa.record_batch(
        {
            name: column.cast(pa.string()) if pa.types.is_dictionary(column.type) else column
            for name, column in columns.items()
        }
    )


def _with_text_times(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(time=iso_times(table["time"])) if "time" in table else table


def _places(table: pd.DataFrame) -> tuple[Floats, Floats]:
    """A record with no position keeps its row, but must not stretch the layer's extent."""
    lon = table["lon"].where(table["reason"] != Reason.NO_POSITION.label)
    return lon.to_numpy(), table["lat"].to_numpy()


def _point_batches(table: pd.DataFrame, lon: Floats, lat: Floats) -> pa.RecordBatchReader:
    batches = (_with_points(table[rows], lon[rows], lat[rows]) for rows in _parts(table))
    first = next(batches)
    return pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))


def _with_points(table: pd.DataFrame, lon: Floats, lat: Floats) -> pa.RecordBatch:
    # Shapely gives the same bytes by way of an object for each point, at over ten times the cost.
    points = np.ones(len(table), _POINT_WKB)
    points["x"], points["y"] = lon, lat
    valid = np.packbits(np.isfinite(lon + lat), bitorder="little")
    buffers = [pa.py_buffer(valid), pa.py_buffer(points.view(np.uint8))]
    wkb = pa.Array.from_buffers(pa.binary(_POINT_WKB.itemsize), len(table), buffers)
    return _arrow(table).append_column("geometry", wkb.cast(pa.binary()))
