"""A cleaned field as files: its records as points in degrees, and its map as a GeoTIFF."""

import json
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...stream.arrays import Flags
from ...stream.errors import OutputError
from ...stream.grid import Grid
from ...stream.limits import EARLIEST_S, LATEST_S
from ...stream.reasons import Reason
from ..model.cleaned import CleanedField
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
"""With these, the records can be read back and cleaned again."""
_ROWS_AT_ONCE = 100_000
_INDEXED_ROWS = 20_000
"""A GIS scans fewer points at once, and a spatial index takes a quarter of the time to write."""
_DRIVERS = {".gpkg": "GPKG", ".shp": "ESRI Shapefile"}
_POINT_WKB = np.dtype([("order", "u1"), ("type", "<u4"), ("x", "<f8"), ("y", "<f8")])


def records_table(cleaned: CleanedField, units: Units = METRIC) -> pd.DataFrame:
    """Every record of a field, with its reason."""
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


def write_records(path: Path, table: pd.DataFrame) -> None:
    """In the format that the path's suffix names."""
    writers = {".csv": _write_csv, ".parquet": _write_parquet, ".shp": _write_shapefile}
    writers.get(path.suffix, _write_geopackage)(path, table)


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
    """A cloud-optimised GeoTIFF with NaN for no value. `bands` are named by their keys."""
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
    """Text that a spreadsheet will not take for a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def iso_times(times: pd.Series) -> pd.Series:
    """As text such as 2024-07-18T08:00:01.000Z."""
    import pyarrow.compute as pc

    plain = pa.array(times).cast(pa.timestamp("ms")).cast(pa.string())
    text = pc.binary_replace_slice(pc.binary_replace_slice(plain, 10, 11, "T"), 23, 23, "Z")
    return pd.Series(pd.arrays.ArrowExtensionArray(text), times.index)


def _write_csv(path: Path, table: pd.DataFrame) -> None:
    from pyarrow import csv

    texts = table.select_dtypes("category").items()
    table = table.assign(**{n: text.map(spreadsheet_text, na_action="ignore") for n, text in texts})
    with path.open("wb") as file:
        for number, part in enumerate(_parts(table)):
            arrow = _arrow(_with_text_times(part).assign(crs=CRS))
            csv.write_csv(arrow, file, csv.WriteOptions(include_header=number == 0))


def _write_parquet(path: Path, table: pd.DataFrame) -> None:
    from pyarrow import parquet

    # GeoParquet's default CRS is WGS 84 in degrees; naming it takes the full PROJJSON.
    from pyproj import CRS as ProjCRS

    column = {"encoding": "WKB", "geometry_types": ["Point"], "crs": ProjCRS(CRS).to_json_dict()}
    geo = {"version": "1.0.0", "primary_column": "geometry", "columns": {"geometry": column}}
    batches, texts = _point_batches(table), list(table.select_dtypes("category"))
    schema = batches.schema.with_metadata({"geo": json.dumps(geo)})
    with path.open("wb") as file, parquet.ParquetWriter(file, schema, use_dictionary=texts) as out:
        for batch in batches:
            out.write_batch(batch)


def _write_shapefile(path: Path, table: pd.DataFrame) -> None:
    from .shapefile import write_points

    lon = table["lon"].where(_is_placed(table)).to_numpy()
    write_points(path, _with_text_times(table), lon, table["lat"].to_numpy())


def _write_geopackage(path: Path, table: pd.DataFrame) -> None:
    write_layer(path, _point_batches(table), "Point", SPATIAL_INDEX=len(table) > _INDEXED_ROWS)


def write_layer(
    path: Path, rows: pa.Table | pa.RecordBatchReader, geometry_type: str, **options: Any
) -> None:
    """Through GDAL, with its driver's `options`. The column `geometry` holds WKB in degrees."""
    import pyogrio
    import pyogrio.errors

    try:
        pyogrio.write_arrow(
            rows,
            path,
            driver=_DRIVERS[path.suffix],
            geometry_name="geometry",
            geometry_type=geometry_type,
            crs=CRS,
            **options,
        )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OutputError(f"cannot write {path.name}: {error}") from None


def _parts(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """A part at a time is converted and written, so that writing takes little memory."""
    return (table[start : start + _ROWS_AT_ONCE] for start in range(0, len(table), _ROWS_AT_ONCE))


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


def _is_placed(table: pd.DataFrame) -> Flags:
    """A record with no position keeps its row, but must not stretch the layer's extent."""
    return (table["reason"] != Reason.NO_POSITION.label).to_numpy()


def _point_batches(table: pd.DataFrame) -> pa.RecordBatchReader:
    batches = map(_with_points, _parts(table))
    first = next(batches)
    return pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))


def _with_points(table: pd.DataFrame) -> pa.RecordBatch:
    # Shapely gives the same bytes by way of an object for each point, at over ten times the cost.
    points = np.ones(len(table), _POINT_WKB)
    points["x"], points["y"] = table["lon"], table["lat"]
    placed = np.packbits(_is_placed(table), bitorder="little")
    buffers = [pa.py_buffer(placed), pa.py_buffer(points.view(np.uint8))]
    wkb = pa.Array.from_buffers(pa.binary(_POINT_WKB.itemsize), len(table), buffers)
    return _arrow(table).append_column("geometry", wkb.cast(pa.binary()))
