"""Reads shapes with all their attributes: boundaries, edits, trial designs and as-applied logs."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from ...stream.errors import InputError, NoYieldError
from ...stream.inputs.columns.cells import is_blank, number
from ...stream.inputs.columns.names import match_names
from ...stream.inputs.columns.positions import find_degrees
from ...stream.inputs.columns.resolver import Context, Resolver, missing
from ...stream.inputs.columns.sample import usual_decimal
from ...stream.inputs.columns.table import Texts
from ...stream.inputs.read_options import ReadOptions
from ...stream.inputs.text import naming
from ...stream.inputs.text.row_parser import parse_cells
from .arrow_columns import as_array, raw_column
from .layers import read_layers, shapes_in_degrees
from .sheets import WKT_SHAPE, read_sheets
from .sources import Input, readable_sources
from .tables import flattened

ShapeTable = tuple[pd.DataFrame, Any]
"""A table, and each row's geometry in degrees, or `None` where a row has none."""

_POSITIONS = ("lon", "lat", "x", "y", "point")
_MAX_TITLE_ROWS = 50
_CORNERS = re.compile(r"\d\.\d+ -?\d+\.\d+, ?-?\d+\.\d+ -?\d")
_CONTROLS = ("none", "nil")
_NO_NUMBER_IN_LINES = re.compile(rf"\n(0\d+|{'|'.join(_CONTROLS)})\n")
"""Matches cells that only look like numbers or blanks: a code such as 007, or a trial's control."""


def read_attributes(given: Input, options: ReadOptions | None = None) -> ShapeTable:
    """Return all columns of a DataFrame, file, zip or folder, and each row's geometry in degrees.

    Lines, such as guidance lines, are passed over unless there is nothing else. ISOXML gives its
    treatment zones, or else its logged points, or else its fields.
    """
    found = list(_tables(given, options or ReadOptions(), fields_first=False))
    if not found:
        name = "table" if isinstance(given, pd.DataFrame) else Path(given).name
        raise InputError(f"{name}: it holds no table with positions")
    kept = [(table, shapes, shapely.get_dimensions(shapes) != 1) for table, shapes in found]
    found = [(table[rows], shapes[rows]) for table, shapes, rows in kept if rows.any()] or found
    tables, shapes = zip(*found, strict=True)
    return pd.concat(tables, ignore_index=True), np.concatenate(shapes)


def read_outlines(
    path: Path, crs: str | None = None, *, zones: bool = False
) -> list[tuple[dict[str, Any], Any]]:
    """Return the polygons of a file, zip or folder in degrees, each with its attributes.

    Where ISOXML holds both, its fields are taken, or with `zones` its treatment zones.
    """
    outlines = []
    for table, shapes in _tables(path, ReadOptions(crs=crs), not zones, points=False):
        rows = np.flatnonzero(shapely.get_dimensions(shapes) == 2)
        values = table.iloc[rows].astype(object)
        cells = values.where(values.notna(), None).to_numpy()
        outlines += [
            (dict(zip(table, own, strict=True)), shape)
            for own, shape in zip(cells, shapes[rows], strict=True)
        ]
    if not outlines:
        raise InputError(f"{path.name}: it holds no polygons")
    return outlines


def _tables(
    given: Input, options: ReadOptions, fields_first: bool, points: bool = True
) -> Iterator[ShapeTable]:
    """Without `points`, tables of coordinates and ISOXML's logs are passed over."""
    chosen = {key: name for key, name in options.columns.items() if key in _POSITIONS}
    options = replace(options, columns=chosen, yield_column=None)
    if isinstance(given, pd.DataFrame):
        table = flattened(given)
        with naming("table"):
            yield from _placed(table.loc[:, ~table.columns.duplicated()], options, points)
        return
    for source in readable_sources(Path(given), ("shapes", "text", "sheets", "isoxml")):
        with source.on_disk() as file:
            sheets = read_sheets(file) if source.reader in ("text", "sheets") else []
            with naming(source.name):
                try:
                    if source.reader == "isoxml":
                        yield from _isoxml_tables(file, fields_first, points)
                    elif source.reader == "shapes":
                        yield from _layer_tables(file, options, points)
                except NoYieldError:  # Other JSON or XML may lie beside the shapes.
                    if source.given:
                        raise
                for rows in sheets:
                    yield from _sheet_table(rows, options, points)


def _isoxml_tables(path: Path, fields_first: bool, points: bool) -> list[ShapeTable]:
    from .isoxml.designs import logged_points, partfields, treatment_zones
    from .isoxml.taskdata import TaskData

    data = TaskData(path)
    kinds = [treatment_zones, logged_points] if points else [treatment_zones]
    kinds = [partfields, *kinds] if fields_first else [*kinds, partfields]
    return next(filter(None, (list(kind(data)) for kind in kinds)), [])


def _layer_tables(path: Path, options: ReadOptions, points: bool) -> Iterator[ShapeTable]:
    for layer in read_layers(path):
        for attributes, shapes in layer.batches(layer.names):
            columns = {name: as_array(values).to_pandas() for name, values in attributes.items()}
            if shapes is None:
                yield from _placed(pd.DataFrame(columns), options, points)
            else:
                table = pd.DataFrame(columns, index=range(len(shapes)))
                yield table, _to_degrees(shapes, layer.crs, options.crs)


def _to_degrees(shapes: Any, own_crs: str | None, option_crs: str | None) -> Any:
    x, y = shapely.get_coordinates(shapes).T
    if not np.isfinite([x, y]).all():
        raise InputError("it is damaged: a corner's coordinate is no number")
    is_drawn = shapely.get_dimensions(shapes).max(initial=0) > 0  # Its corners may lie far apart.
    to_degrees = find_degrees(x, y, own_crs, option_crs, likely_degrees=is_drawn)[0]
    return shapes_in_degrees(shapely.force_2d(shapes), to_degrees)


def _sheet_table(rows: list[list[str]], options: ReadOptions, points: bool) -> Iterator[ShapeTable]:
    """Yield the table below any titles. A column that holds only numbers becomes numbers."""
    rows = [row if "".join(row).isascii() else list(map(_tidy, row)) for row in rows]
    top = rows[:_MAX_TITLE_ROWS]
    first = next((at for at, row in enumerate(top) if any(map(_looks_like_wkt, row))), None)
    if first is None:
        headers = (at + 1 for at, row in enumerate(top) if points and _has_position(row, options))
        first = next(headers, None)
    if first is None:
        return
    names = rows[first - 1] if first else [f"column {at + 1}" for at in range(len(rows[0]))]
    # A row of names on top gives every column its place, however short the rows are.
    columns = [cells[1:] for cells in zip_longest(names, *rows[first:], fillvalue="")][: len(names)]
    # The commas in a shape's text are no decimal marks, and a column's own marks count first.
    decimal = usual_decimal(cells for cells in columns if not any(map(WKT_SHAPE.match, cells[:50])))
    table = {
        name: _typed(cells, usual_decimal([cells], decimal))
        for name, cells in zip(names, columns, strict=True)
        if name or any(cells)
    }
    yield from _placed(pd.DataFrame(table), options, points)


def _tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", " ".join(cell.split()))


def _looks_like_wkt(cell: str) -> bool:
    """A damaged shape counts too, so that its row is neither taken for the header nor lost."""
    return bool(WKT_SHAPE.match(cell) or _CORNERS.search(cell[:200]))


def _typed(cells: Sequence[str], decimal: str) -> Any:
    if not _NO_NUMBER_IN_LINES.search("\n".join(["", *cells, ""]).lower()):
        with suppress(ValueError):
            return parse_cells(cells, partial(number, decimal=decimal))
    named = Texts.of(cells).map(
        lambda cell: None if is_blank(cell) and cell.lower() not in _CONTROLS else cell
    )
    return named.values()


def _placed(table: pd.DataFrame, options: ReadOptions, points: bool) -> Iterator[ShapeTable]:
    """Yield a plain table with the shapes that its well-known text or coordinates give."""
    for name, column in table.items():
        if any(WKT_SHAPE.match(str(cell)[:40]) for cell in column[:_MAX_TITLE_ROWS]):
            yield table.drop(columns=name), _from_wkt(column, options.crs)
            return
    if points and len(table) and _has_position(list(table), options):
        matches = match_names(list(table), options)
        resolver = Resolver(matches, lambda at: raw_column(table.iloc[:, at]), options, Context())
        lon, lat = resolver.settle_position()
        shapes: Any = shapely.points(lon, lat)
        shapes[np.isnan(lon + lat)] = None
        yield table, shapes


def _from_wkt(column: pd.Series, option_crs: str | None) -> Any:
    """PostGIS puts the CRS before each shape, as in `SRID=32630;POLYGON (...)`."""
    texts = ["" if pd.isna(cell) else str(cell) for cell in column]
    crs = next((f"EPSG:{m[1]}" for m in map(WKT_SHAPE.match, texts) if m and m[1]), None)
    shapes = shapely.from_wkt([text.rpartition(";")[2] or None for text in texts], on_invalid="fix")
    for text, shape in zip(texts, shapes, strict=True):
        if shape is None and text.strip():
            raise InputError(f"a shape in {column.name!r} is damaged or cut short: {text[:60]!r}")
    return _to_degrees(shapes, crs, option_crs)


def _has_position(names: list[str], options: ReadOptions) -> bool:
    try:
        return not missing({**match_names(names, options), "yield": None}, Context())
    except InputError:  # It lacks a column that the user named.
        return False
