"""Our own records files and maps, read back exactly. No column or unit has to be guessed."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...stream.arrays import Reasons
from ...stream.errors import InputError
from ...stream.grid import Grid
from ...stream.inputs.columns.table import TEXT_FIELDS
from ...stream.reasons import Reason
from ..model.grid import YieldMap
from ..model.harvest import COLUMNS
from .records import CARRIED

_ALWAYS = ("source", "record", "lon", "lat", "raw_kg_ha", "yield_kg_ha", "reason", "field")
_NAMES = (*_ALWAYS, "time", "time_s", *CARRIED)
_TEXTS = ("source", "reason", "log", *TEXT_FIELDS)


def read_records(path: Path) -> pd.DataFrame:
    """A records file of any format, as the table that `records_table` gave."""
    read = {".csv": _read_csv, ".parquet": _read_parquet}.get(path.suffix, _read_with_gdal)
    try:
        arrow = read(path)
        table = pd.DataFrame(
            {name: _column(name, arrow[name]) for name in _NAMES if name in arrow.column_names},
            copy=False,
        )
    except (OSError, RuntimeError, pa.ArrowException) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if lacking := [name for name in _ALWAYS if name not in table]:
        raise InputError(f"{path} has lost its column {lacking[0]}")
    if path.suffix == ".csv":
        for name, texts in table.select_dtypes("category").items():
            escaped = texts.cat.categories.str.replace(r"^'(?=\s*[-=+@])", "", regex=True)
            table[name] = texts.cat.rename_categories(escaped)
    return table


def as_logged(table: pd.DataFrame) -> pd.DataFrame:
    """A records table as a harvest table: with the raw yield, and the time in seconds."""
    columns: dict[str, Any] = dict(table.items()) | {"yield_kg_ha": table["raw_kg_ha"]}
    if "time" in table:
        columns["time_s"] = (table["time"] - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1)
    names = (name for name in (*COLUMNS, *CARRIED) if name in columns)
    return pd.DataFrame({name: columns[name] for name in names}, copy=False)


def reasons_in(table: pd.DataFrame) -> Reasons:
    """Return each record's reason as a number. A word that the user typed counts as `by_hand`."""
    numbers, labels = {why.label: why for why in Reason}, table["reason"].cat
    by_code = [numbers.get(label, Reason.BY_HAND) for label in labels.categories]
    return np.array([*by_code, Reason.KEPT], np.int8)[labels.codes]


def read_map(path: Path) -> YieldMap:
    import rasterio
    import rasterio.errors

    try:
        with rasterio.open(path) as raster:
            bands = raster.read().astype(np.float64)
            grid = Grid(raster.crs.to_epsg(), raster.bounds.left, raster.bounds.top, *raster.shape)
    except rasterio.errors.RasterioError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    return YieldMap(grid, bands[0], bands[1].astype(np.int64), bands[2], np.nan_to_num(bands[3]))


def _column(name: str, column: pa.ChunkedArray) -> Any:
    if name in _TEXTS:
        texts = column.cast(pa.string()).dictionary_encode().to_pandas()
        return texts.cat.set_categories(sorted(set(texts.cat.categories) - {""}))
    if name == "time":
        return column.cast(pa.timestamp("ms", "UTC")).to_pandas()
    return column.cast(pa.int64() if name == "record" else pa.float64()).to_numpy()


def _read_csv(path: Path) -> pa.Table:
    from pyarrow import csv

    texts = csv.ConvertOptions(column_types=dict.fromkeys(_TEXTS, pa.string()))
    return csv.read_csv(path, None, csv.ParseOptions(newlines_in_values=True), texts)


def _read_parquet(path: Path) -> pa.Table:
    from pyarrow import parquet

    return parquet.ParquetFile(path).read(list(_NAMES))


def _read_with_gdal(path: Path) -> pa.Table:
    import pyogrio

    arrow = pyogrio.read_arrow(path, layer=path.stem, read_geometry=False)[1]
    in_full = {name[:10]: name for name in _NAMES}  # A shapefile cuts names to ten characters.
    return arrow.rename_columns([in_full.get(name, name) for name in arrow.column_names])
