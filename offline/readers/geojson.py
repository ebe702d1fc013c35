"""Reads GeoJSON as a layer, a few thousand features at a time.

GDAL is not used: it is slower, and would fetch a CRS that is given as a link.
"""

import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
import shapely

from ...stream.errors import NoYieldError
from . import limits
from .layer import BATCH_ROWS, FileLayer, LayerRows

_FIRST_PIECE_BYTES, _PIECE_BYTES = 4 << 20, 256 << 10
"""The first piece shows the properties' names. Later ones fit in the processor's cache."""
_FIRST_FEATURE = re.compile(rb'("features"\s*:\s*\[)\s*\{\s*("\w+")')
_CRS_NAME = re.compile(rb'"crs"\s*:\s*\{[^}]*?"name"\s*:\s*"([^"]*)"')
_END_BYTES = 4096


def read_geojson(path: Path) -> Iterator[FileLayer]:
    with path.open("rb") as file:
        documents = _documents(file)
        first = next(documents)
        if not (isinstance(first, dict) and first.keys() & {"features", "geometry", "coordinates"}):
            raise NoYieldError("it is JSON, but not GeoJSON")
        crs = str((first.get("crs") or {}).get("properties", {}).get("name", "")) or _last_crs(path)
        rows = (feature.get("properties") or {} for feature in _features(first))
        names = list(dict.fromkeys(chain.from_iterable(rows)))
        documents = chain([first], documents)
        del first
        batches = partial(_batches, documents)
        # A code, not a PROJ string, which could name files.
        yield FileLayer("GeoJSON", names, crs if crs and "=" not in crs else None, batches)


def _documents(file: BinaryIO) -> Iterator[Any]:
    """Yield the file as smaller documents, each with the same opening and some of the features."""
    text = file.read(_FIRST_PIECE_BYTES)
    start = _FIRST_FEATURE.search(text)
    while more := file.read(max(_PIECE_BYTES, len(text) // 2)):
        limits.refuse_above(len(text), limits.MAX_DOCUMENT_BYTES, "bytes or more in one feature")
        # A cut anywhere but between two features leaves brackets open, and is tried again later.
        cut = start and re.search(rb"\}\s*(,)\s*\{\s*" + start[2], more)
        if start and cut:
            try:
                yield _parsed(text + more[: cut.start(1)] + b"]}")
                text, more = text[: start.end(1)], more[cut.end(1) :]
            except ValueError:
                pass
        text += more
    yield _parsed(text)


def _parsed(text: bytes) -> Any:
    try:
        return msgspec.json.decode(text)
    except ValueError:  # Python's slower parser also takes NaN, a byte-order mark and UTF-16.
        return json.loads(text)


def _last_crs(path: Path) -> str:
    """Return the CRS that some programs write after the features."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _END_BYTES, 0))
        found = _CRS_NAME.search(file.read())
    return found[1].decode(errors="replace") if found else ""


def _features(document: dict[str, Any]) -> list[dict[str, Any]]:
    return document.get(
        "features", [document if "geometry" in document else {"geometry": document}]
    )


def _batches(documents: Iterator[dict[str, Any]], wanted: list[str]) -> Iterator[LayerRows]:
    attributes, shapes = {name: [] for name in wanted}, []
    for features in map(_features, documents):
        if sum(map(len, shapes)) >= BATCH_ROWS:
            yield LayerRows(attributes, np.concatenate(shapes))
            attributes, shapes = {name: [] for name in wanted}, []
        rows = [feature.get("properties") or {} for feature in features]
        for name, values in attributes.items():
            values += [row.get(name) for row in rows]
        shapes.append(_shapes([feature.get("geometry") for feature in features]))
    yield LayerRows(attributes, np.concatenate(shapes))


def _shapes(geometries: list[dict[str, Any] | None]) -> Any:
    """Build the shapes, all at once where they are alike, as a log's points or rectangles are."""
    kinds = {geometry["type"] if geometry else None for geometry in geometries}
    if kinds in ({"Point"}, {"Polygon"}):
        try:
            xy: Any = np.array(
                [geometry and geometry["coordinates"] for geometry in geometries], float
            )
        except ValueError:
            xy = np.empty(0)
        if xy.ndim == 2 and xy.shape[1] > 1:
            return shapely.points(xy[:, :2])
        if xy.ndim == 4 and xy.shape[1] == 1:
            return shapely.polygons(xy[:, 0, :, :2])
    return shapely.from_geojson(
        np.array([msgspec.json.encode(g) if g else None for g in geometries], object)
    )
