"""Opens files of shapes as layers.

GDAL picks its driver by a file's content, and some drivers follow paths and URLs that they find
there. So it only gets files that begin as a shapefile or a GeoPackage does.
"""

import gc
import json
import os
import shutil
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from shapely.errors import ShapelyError

from ...stream.errors import InputError
from ...stream.inputs.columns.positions import ToDegrees, as_they_are
from ...stream.inputs.text.lines import encoding_of
from . import limits
from .layer import BATCH_ROWS, FileLayer, LayerRows

_OUTLINE_ROWS = 2000
_DAMAGE = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RuntimeError,
    OSError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_layers(path: Path) -> Iterator[FileLayer]:
    suffix = path.suffix.lower()
    if not path.stat().st_size:
        raise InputError("it is empty")
    if suffix.endswith("json"):
        from .geojson import read_geojson

        kind, layers = "GeoJSON", read_geojson(path)
    elif suffix in (".kml", ".kmz"):
        from .kml import read_kml

        kind, layers = "KML file", read_kml(path)
    elif suffix.endswith("parquet"):
        kind, layers = "Parquet file", _parquet(path)
    else:
        kind = _gdal_format(path)
        layers = _through_gdal(path, kind)
    for layer in _guarded(layers, kind):
        yield layer._replace(batches=lambda names, of=layer.batches: _guarded(of(names), kind))


def _guarded(items: Iterator[Any], kind: str) -> Iterator[Any]:
    """Turn whatever a library raises on a damaged file into one message."""
    while True:
        try:
            with warnings.catch_warnings(action="ignore"), _collector_paused():
                item = next(items, None)
        except (*_DAMAGE, ShapelyError, pa.ArrowException) as error:
            raise InputError(f"not a valid {kind}: it is damaged or cut short ({error})") from None
        if item is None:
            return
        yield item


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A batch is many small objects with no cycles. Looking for some would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def shapes_in_degrees(shapes: Any, to_degrees: ToDegrees) -> Any:
    if to_degrees is as_they_are:
        return shapes
    return shapely.transform(shapes, lambda xy: np.column_stack(to_degrees(xy[:, 0], xy[:, 1])))


def beside(path: Path, ending: str) -> Path | None:
    """Return the file of the same stem with this ending, in any letter case."""
    name = (path.stem + ending).lower()
    return next((other for other in path.parent.iterdir() if other.name.lower() == name), None)


@contextmanager
def _plainly_named(path: Path) -> Iterator[Path]:
    """Yield the file, or a copy where pyogrio would take its path for a way into an archive."""
    from pyogrio.util import vsi_path

    if vsi_path(str(path)) == str(path) and str(path).isprintable():
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="yieldstream-") as folder:
        for ending in (path.suffix.lower(), ".dbf", ".shx", ".prj", ".cpg"):
            if part := beside(path, ending):
                shutil.copyfile(part, Path(folder, "layer" + ending))
        yield Path(folder, "layer" + path.suffix.lower())


def _gdal_format(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(100)
    if head.startswith(b"\0\0\x27\x0a"):
        for ending in (".dbf", ".shx"):
            if beside(path, ending) is None:
                raise InputError(
                    f"its {ending} file is missing: a shapefile needs it beside the .shp"
                )
        if path.stat().st_size < 2 * int.from_bytes(head[24:28]):
            raise InputError("it is cut short: the .shp is smaller than its header says")
        return "shapefile"
    if head.startswith(b"SQLite format 3\0") and head[68:70] == b"GP":
        return "GeoPackage"
    raise InputError("it does not begin as a shapefile or a GeoPackage does: it is damaged")


def _through_gdal(path: Path, kind: str) -> Iterator[FileLayer]:
    import pyogrio

    # Each of GDAL's threads would read a batch ahead, and keep that memory to the end of the run.
    os.environ.setdefault("OGR_GPKG_NUM_THREADS", "1")
    encoding = "UTF-8" if kind == "shapefile" and _is_unmarked_utf8(path) else None
    with _plainly_named(path) as plain:
        for layer, _ in pyogrio.list_layers(plain):
            about = pyogrio.read_info(plain, layer, encoding)
            limits.refuse_above(about["features"], limits.MAX_TABLE_RECORDS, "records")
            # Arrow takes text for UTF-8 unless it is told otherwise.
            other = None if about["encoding"] == "UTF-8" else about["encoding"]
            batches = partial(_gdal_batches, plain, layer, encoding or other, about["features"])
            yield FileLayer(kind, list(about["fields"]), about["crs"], batches)


def _gdal_batches(
    path: Path, layer: str, encoding: str | None, rows: int, names: list[str]
) -> Iterator[LayerRows]:
    from pyogrio import raw

    how = {"encoding": encoding, "columns": names, "datetime_as_string": True}
    if rows <= _OUTLINE_ROWS:  # Only this call turns the curves that an outline may have to lines.
        meta, _, wkb, arrays = raw.read(path, layer, max_features=_OUTLINE_ROWS, **how)
        rows -= rows if wkb is None else len(wkb)
        yield LayerRows(dict(zip(meta["fields"], arrays, strict=True)), _shapes(wkb))
    else:
        with raw.open_arrow(path, layer, batch_size=BATCH_ROWS, use_pyarrow=True, **how) as opened:
            meta, stream = opened
            for batch in stream:
                rows -= batch.num_rows
                shapes = meta["geometry_type"] and batch[meta["geometry_name"] or "wkb_geometry"]
                yield LayerRows({name: batch[name] for name in names}, _shapes(shapes))
    if rows > 0:
        raise ValueError(f"{rows:,} records are missing")


def _is_unmarked_utf8(path: Path) -> bool:
    """Whether a shapefile is UTF-8 with no .cpg file, which GDAL would take for Latin-1."""
    table = beside(path, ".dbf")
    if table is None or beside(path, ".cpg"):
        return False
    with table.open("rb") as file:
        head = file.read(12)
        file.seek(int.from_bytes(head[8:10], "little"))
        rows = file.read(int.from_bytes(head[10:12], "little") * 200)
    return not rows.isascii() and encoding_of(rows) == "utf_8"


def _shapes(values: Any) -> Any:
    """Return shapely geometries from well-known binary or from GeoArrow's points."""
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    if isinstance(values, pa.StructArray):
        return shapely.points(*(axis.to_numpy(False) for axis in values.flatten()[:2]))
    values = values.to_numpy(False) if isinstance(values, pa.Array) else values
    return None if values is None else shapely.from_wkb(values, on_invalid="fix")


def _parquet(path: Path) -> Iterator[FileLayer]:
    from pyarrow import parquet

    with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        about = file.metadata
        limits.refuse_above(about.num_rows, limits.MAX_TABLE_RECORDS, "records")
        groups = (about.row_group(group) for group in range(about.num_row_groups))
        limits.check_unpacked(sum(group.total_byte_size for group in groups), path.stat().st_size)
        geo = json.loads((about.metadata or {}).get(b"geo", "{}"))
        primary = geo.get("primary_column")
        crs = primary and geo["columns"][primary].get("crs")

        def batches(names: list[str]) -> Iterator[LayerRows]:
            columns = [*names, *filter(None, [primary])]
            for batch in file.iter_batches(BATCH_ROWS, columns=columns, use_threads=False):
                yield LayerRows(
                    {name: batch[name] for name in names}, primary and _shapes(batch[primary])
                )

        yield FileLayer(
            "GeoParquet" if primary else "Parquet",
            [name for name in file.schema_arrow.names if name != primary],
            json.dumps(crs) if isinstance(crs, dict) else crs,
            batches,
        )
