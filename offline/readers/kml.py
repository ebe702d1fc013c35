"""Reads the placemarks of a KML or KMZ file as layers. Links to other files are not followed."""

import re
import unicodedata
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from ...stream.errors import NoYieldError
from . import limits
from .layer import FileLayer, LayerRows
from .safe_xml import parse_xml

_Placemark = tuple[dict[str, str | None], Any]


def read_kml(path: Path) -> Iterator[FileLayer]:
    """Yield a layer of polygons, one of points and one of lines, where the file has them."""
    by_dimension: dict[int, list[_Placemark]] = {2: [], 0: [], 1: []}
    for document in _documents(path):
        for placemark in document.iterfind(".//{*}Placemark"):
            if (shape := _shape(placemark)) is not None:
                by_dimension[shapely.get_dimensions(shape)].append((_attributes(placemark), shape))
    if not any(by_dimension.values()):
        raise NoYieldError("it holds no polygons or points, only pictures or links")
    for placemarks in filter(None, by_dimension.values()):
        names = list(dict.fromkeys(name for attributes, _ in placemarks for name in attributes))
        yield FileLayer("KML", names, "EPSG:4326", partial(_features, placemarks))


def _documents(path: Path) -> Iterator[Element]:
    if not zipfile.is_zipfile(path):
        limits.refuse_above(path.stat().st_size, limits.MAX_XML_BYTES, "bytes")
        yield parse_xml(path.read_bytes(), "its KML")
        return
    with zipfile.ZipFile(path) as archive:
        limits.check_unpacked(limits.unpacked_bytes(archive), path.stat().st_size)
        members = [
            m for m in archive.filelist if re.search(r"(?i)(^|/)[^./][^/]*\.kml$", m.filename)
        ]
        limits.refuse_above(sum(m.file_size for m in members), limits.MAX_XML_BYTES, "bytes of KML")
        for member in members:
            yield parse_xml(archive.read(member), member.filename)


def _features(placemarks: list[_Placemark], names: list[str]) -> Iterator[LayerRows]:
    attributes = {name: [own.get(name) for own, _ in placemarks] for name in names}
    yield LayerRows(attributes, np.array([shape for _, shape in placemarks], object))


def _attributes(placemark: Element) -> dict[str, str | None]:
    texts = {tag: placemark.findtext(f"{{*}}{tag}") for tag in ("name", "description")}
    for data in placemark.iterfind("{*}ExtendedData/{*}Data"):
        texts[data.get("name", "")] = data.findtext("{*}value")
    for data in placemark.iterfind("{*}ExtendedData/{*}SchemaData/{*}SimpleData"):
        texts[data.get("name", "")] = data.text
    return {
        name: unicodedata.normalize("NFC", text.strip()) or None
        for name, text in texts.items()
        if text is not None
    }


def _shape(placemark: Element) -> Any:
    """Return the polygons if there are any, since a point beside them only anchors the label."""
    polygons = [
        shapely.Polygon(rings[0], rings[1:])
        for polygon in placemark.iterfind(".//{*}Polygon")
        if (rings := _paths(polygon, "outerBoundaryIs") + _paths(polygon, "innerBoundaryIs"))
    ]
    if polygons:
        return polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(polygons)
    if lines := _paths(placemark, "LineString"):
        return shapely.MultiLineString(lines)
    points = _paths(placemark, "Point")
    return shapely.Point(points[0][0]) if points else None


def _paths(parent: Element, tag: str) -> list[list[tuple[float, float]]]:
    """Return each list of coordinates below `tag`. People also type spaces after the commas."""
    texts = (each.text or "" for each in parent.iterfind(f".//{{*}}{tag}//{{*}}coordinates"))
    paths = (",".join(map(str.strip, text.split(","))).split() for text in texts)
    corners = ([corner.split(",") for corner in path] for path in paths if path)
    return [[(float(lon), float(lat)) for lon, lat, *_ in path] for path in corners]
