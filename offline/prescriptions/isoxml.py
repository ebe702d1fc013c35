"""Prescriptions as ISOXML (ISO 11783-10, version 3.3): a task with a type 2 grid for each field."""

import json
import math
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np
import shapely
from rasterio import Affine, features

from ...stream.geo import METRES_PER_DEGREE
from ..model.shapes import in_degrees
from .prescription import Prescription
from .units import RATE_DECIMALS, RateUnit

TASK_FILE = "TASKDATA.XML"
MOST_TASK_FILE_BYTES = 2_000_000
"""The Horsch ME terminal's manual asks for less than this."""
_NAME_LETTERS = 32
_DEGREE_DECIMALS = 9
_CELL_M = 5.0
"""Half a pixel of the map, so that a grid in degrees follows the zones' edges."""
_BOUNDARY_TOLERANCE_M = 0.25
_GRID_ZONE = 1
_USUAL_ZONES = {"H": (2, "Default"), "I": (3, "Position lost"), "J": (4, "Outside the field")}
"""The task's attribute, and the code and name of the treatment zone that it points at."""


def write_tasks(
    folder: Path,
    prescriptions: Sequence[Prescription],
    short_names: Sequence[str],
    product: str,
    unit: RateUnit,
) -> list[str]:
    """Write `TASKDATA.XML` and the grids. Gives the name of each field's task."""
    root = Element(
        "ISO11783_TaskData",
        VersionMajor="3",
        VersionMinor="3",
        ManagementSoftwareManufacturer="yieldstream",
        ManagementSoftwareVersion=metadata.version("yieldstream"),
        DataTransferOrigin="1",
    )
    # Some terminals list no task that lacks a customer and a farm.
    _add(root, "CTR", A="CTR1", B="yieldstream")
    _add(root, "FRM", A="FRM1", B="yieldstream", I="CTR1")
    _add(root, "PDT", A="PDT1", B=_printable(product)[:_NAME_LETTERS])
    scale = np.format_float_positional(1 / unit.counts, _DEGREE_DECIMALS, trim="-")
    _add(root, "VPN", A="VPN1", B=0, C=scale, D=RATE_DECIMALS, E=unit.name)
    tasks = []
    for number, (each, short) in enumerate(zip(prescriptions, short_names, strict=True), 1):
        field_name, task_name = (
            text if len(text) <= _NAME_LETTERS else short
            for text in map(_printable, (each.name, f"{each.name} {product}"))
        )
        area_m2 = round(sum(area.shape.area for area in each.areas))
        field = _add(root, "PFD", A=f"PFD{number}", C=field_name, D=area_m2, E="CTR1", F="FRM1")
        if each.boundary is not None:
            _add_boundary(field, each)
        codes = {attribute: code for attribute, (code, _) in _USUAL_ZONES.items()}
        owners = {"C": "CTR1", "D": "FRM1", "E": f"PFD{number}"}
        task = _add(root, "TSK", A=f"TSK{number}", B=task_name, **owners, G=1, **codes)
        usual = round(each.usual_rate * unit.counts)
        for code, name in ((_GRID_ZONE, "Grid"), *_USUAL_ZONES.values()):
            zone = _add(task, "TZN", A=code, B=name)
            _add(zone, "PDV", A=f"{unit.quantity.ddi:04X}", B=usual, C="PDT1", E="VPN1")
        _add_grid(task, folder / f"GRD{number:05}.bin", each, unit)
        tasks.append(task_name)
    indent(root, space="")
    ElementTree(root).write(folder / TASK_FILE, encoding="UTF-8", xml_declaration=True)
    return tasks


def _add_boundary(field: Element, prescription: Prescription) -> None:
    """In version 3, one polygon holds the rings of all the field's parts."""
    polygon = _add(field, "PLN", A=1)
    simple = prescription.boundary.simplify(_BOUNDARY_TOLERANCE_M)
    parts = shapely.get_parts(shapely.get_parts(in_degrees(simple, prescription.grid.epsg)))
    for part in parts[shapely.area(parts) > 0]:
        for number, ring in enumerate(shapely.get_rings(part)):
            line = _add(polygon, "LSG", A=2 if number else 1)
            for lon, lat in shapely.get_coordinates(ring).tolist():
                _add(line, "PNT", A=2, C=_degrees(lat), D=_degrees(lon))


def _add_grid(task: Element, path: Path, prescription: Prescription, unit: RateUnit) -> None:
    """Write the cells, in rows from south to north.

    Cells beyond the polygons get the usual rate. With a boundary they get 0 instead, unless they
    touch the field, so that its holes are left and its edge is not.
    """
    areas = prescription.areas
    shapes = in_degrees([area.shape for area in areas], prescription.grid.epsg)
    if np.ptp(shapely.total_bounds(shapes)[::2]) > 180:  # The field spans the date line.
        shapes = shapely.transform(shapes, lambda at: at + (at < 0) * [360, 0])
    west, south, east, north = shapely.total_bounds(shapes).tolist()
    height = round(_CELL_M / METRES_PER_DEGREE, _DEGREE_DECIMALS)
    width = round(height / math.cos(math.radians(south)), _DEGREE_DECIMALS)
    west, south = round(west - width, _DEGREE_DECIMALS), round(south - height, _DEGREE_DECIMALS)
    rows, columns = math.ceil((north - south) / height) + 1, math.ceil((east - west) / width) + 1
    beyond = prescription.usual_rate if prescription.boundary is None else 0
    cells = np.full((rows, columns), round(beyond * unit.counts), np.int32)
    # Shapely's own `__geo_interface__` would take longer than the rest of the writing.
    mappings = map(json.loads, shapely.to_geojson(shapes))
    burnt = [(m, round(area.rate * unit.counts)) for m, area in zip(mappings, areas, strict=True)]
    south_up = Affine(width, 0, west, 0, height, south)
    for is_edge in (True, False):
        features.rasterize(burnt, out=cells, transform=south_up, all_touched=is_edge)
    path.write_bytes(cells.astype("<i4").tobytes())
    place = dict(zip("ABCD", map(_degrees, (south, west, height, width)), strict=True))
    _add(task, "GRD", **place, E=columns, F=rows, G=path.stem, H=cells.nbytes, I=2, J=_GRID_ZONE)


def _add(parent: Element, tag: str, **attributes: Any) -> Element:
    return SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})


def _degrees(value: float) -> str:
    return f"{value:.{_DEGREE_DECIMALS}f}"


def _printable(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
