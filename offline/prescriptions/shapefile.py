"""A prescription as a polygon shapefile with one column, `RATE`."""

import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from ..model.shapes import in_degrees
from ..outputs.records import write_layer
from .prescription import Prescription
from .terminals import Terminal
from .units import RATE_DECIMALS

_RATE_DIGITS = 12


def write_shapefile(stem: Path, prescription: Prescription, terminal: Terminal) -> str:
    """Write a plain polygon a row, or a row for each rate if that is too many. Gives the file."""
    rows = [
        (area.rate, piece)
        for area in prescription.areas
        for part in shapely.get_parts(area.shape)
        for piece in ([part] if terminal.takes_holes else _without_holes(part))
    ]
    if len(rows) > terminal.most_polygons:
        rows = [
            (rate, shapely.union_all([piece for own, piece in rows if own == rate]))
            for rate in sorted({rate for rate, _ in rows})
        ]
    rates, shapes_m = zip(*rows, strict=True)
    shapes = shapely.to_wkb(in_degrees(np.array(shapes_m), prescription.grid.epsg))
    # GDAL takes a numeric column's width and decimals from a decimal type.
    column = pa.array([f"{rate:.{RATE_DECIMALS}f}" for rate in rates])
    column = column.cast(pa.decimal128(_RATE_DIGITS, RATE_DECIMALS))
    table = pa.table({"RATE": column, "geometry": shapes})
    if terminal.format == "shapefile":
        write_layer(stem.with_suffix(".shp"), table, "Polygon")
        return f"{stem.name}.shp"
    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(stem.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        write_layer(Path(folder, f"{stem.name}.shp"), table, "Polygon")
        for name in (stem.name + ending for ending in (".shp", ".shx", ".dbf", ".prj")):
            archive.write(Path(folder, name), name)
    return f"{stem.name}.zip"


def _without_holes(polygon: Any) -> list[Any]:
    """Cut a polygon from north to south through each of its holes."""
    if not polygon.interiors:
        return [polygon]
    west, south, east, north = polygon.buffer(1).bounds
    middle = polygon.interiors[0].centroid.x
    halves = polygon.intersection(shapely.box([west, middle], south, [middle, east], north))
    parts = shapely.get_parts(halves)
    return [piece for part in parts[shapely.area(parts) > 0] for piece in _without_holes(part)]
