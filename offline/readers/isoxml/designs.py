"""Reads what ISOXML holds besides yields: field outlines, prescriptions and as-applied logs."""

from collections import Counter
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd
import shapely

from ....stream.errors import InputError
from ....stream.inputs.columns.cells import label
from ....stream.inputs.devices import Devices
from ....stream.inputs.process_data import APPLIED_RATES, DDIS
from .. import limits
from .taskdata import TaskData, integer
from .timelog import TimeLog

ShapeTable = tuple[pd.DataFrame, Any]
_Row = tuple[dict[str, Any], Any]

_OUTER_RING, _HOLE, _FIELD_BOUNDARY = "1", "2", "1"
_SETPOINT_SCALES = {ddi - 1: DDIS[ddi][1] for ddi in APPLIED_RATES}
_SETPOINT_SCALES |= dict.fromkeys((432, 436, 440, 444), 0.01)  # N, ammonium, P and K in mg/m².
"""The size of one count in kg/ha, L/ha or seeds/ha, by the DDI of a prescribed rate."""


def partfields(data: TaskData) -> Iterator[ShapeTable]:
    """Yield the boundary of each field, with its name and its farm's."""
    rows = []
    for field in data.root.iterfind("PFD"):
        drawn = field.findall(f"PLN[@A='{_FIELD_BOUNDARY}']") or field.findall("PLN")[:1]
        name = label(field.get("C", "")) or label(field.get("B", ""))
        rows.append(({"field": name, "farm": data.attribute(field.get("F"), "B")}, _area(drawn)))
    yield from _table(rows)


def treatment_zones(data: TaskData) -> Iterator[ShapeTable]:
    """Yield each task's prescription: its drawn zones, or its grid with equal cells merged."""
    for task in data.root.iterfind("TSK"):
        zones = {integer(zone.get("A")): zone for zone in task.iterfind("TZN")}
        if (grid := task.find("GRD")) is not None:
            yield from _table(_grid_patches(data, grid, zones))
        else:
            drawn = ((zone, _area(zone.findall("PLN"))) for zone in zones.values())
            yield from _table([(_zone_columns(data, zone), area) for zone, area in drawn])


def logged_points(data: TaskData) -> Iterator[ShapeTable]:
    """Yield the rows of the TimeLogs as points, with their variety and the rates applied."""
    for task in data.tasks():
        for log in (TimeLog(data, name) for name in task.timelogs):
            devices = Devices(data.parents)
            for channel, values in log.extremes.items():
                devices.note(channel, max(values))
            rates = [(DDIS[n][0], d) for n in APPLIED_RATES for d in devices.reporters(DDIS[n][0])]
            for rows in log.batches() if log.has_position and (rates or task.varieties) else ():
                columns: dict[str, Any] = {
                    name: np.broadcast_to(devices.value(*rate, rows.values), len(rows.terminal_s))
                    for name, rate in zip(_rate_names([None] * len(rates)), rates, strict=True)
                }
                if task.varieties:
                    columns["variety"] = task.variety_at(rows.terminal_s).values()
                lon, lat = rows.fields["lon"], rows.fields["lat"]
                placed = np.isfinite(lon)
                yield pd.DataFrame(columns)[placed], shapely.points(lon[placed], lat[placed])


def _table(rows: list[_Row]) -> Iterator[ShapeTable]:
    if rows := [(columns, shape) for columns, shape in rows if shape is not None]:
        table = pd.DataFrame([columns for columns, _ in rows]).dropna(axis="columns", how="all")
        yield table, np.array([shape for _, shape in rows], object)


def _area(polygons: list[Element]) -> Any:
    """Return the ground inside `PLN` elements. Version 3 puts several outer rings in one."""
    parts = []
    for polygon in polygons:
        outer, holes = (
            shapely.union_all([_ring(line) for line in polygon.iterfind(f"LSG[@A='{kind}']")])
            for kind in (_OUTER_RING, _HOLE)
        )
        parts.append(outer.difference(holes))
    whole = shapely.union_all(parts)
    return whole if whole.area > 0 else None


def _ring(line: Element) -> Any:
    corners = np.array([_numbers(point, "DC") for point in line.iterfind("PNT")])
    if len(corners) < 3:
        return None
    return shapely.make_valid(shapely.Polygon(corners), method="structure", keep_collapsed=False)


def _numbers(element: Element, attributes: str) -> list[float]:
    try:
        values = [float(element.get(name, "").replace(",", ".")) for name in attributes]
    except ValueError:
        values = [np.nan]
    if not np.isfinite(values).all():
        raise InputError(f"it is damaged: a {element.tag} element lacks a number")
    return values


def _rate_names(products: list[str | None]) -> list[str]:
    if len(products) == 1:
        return ["rate"]
    counts = Counter(products)
    return [
        f"{product} rate" if product and counts[product] == 1 else f"rate {number}"
        for number, product in enumerate(products, 1)
    ]


def _zone_columns(data: TaskData, zone: Element, counts: list[int] | None = None) -> dict[str, Any]:
    """Return a zone's name and rates. `counts` are a grid cell's values, in place of the zone's."""
    values = zone.findall("PDV")
    names = _rate_names([data.attribute(value.get("C"), "B") for value in values])
    stated = counts or [integer(value.get("B")) or 0 for value in values]
    rates = {
        name: round(count * _SETPOINT_SCALES.get(integer(value.get("A"), 16) or 0, 1.0), 6)
        for name, value, count in zip(names, values, stated, strict=True)
    }
    return {"name": None if counts else label(zone.get("B", "")), **rates}


def _grid_patches(data: TaskData, grid: Element, zones: dict[int | None, Element]) -> list[_Row]:
    """A type 1 grid holds a zone's code in each cell, and a type 2 grid the rates themselves."""
    from rasterio import Affine, features

    south, west, height, width, *size = _numbers(grid, "ABCDEF")
    (columns, rows), file = map(int, size), data.file(f"{grid.get('G')}.bin")
    limits.refuse_above(file.stat().st_size, limits.MAX_XML_BYTES, f"bytes in {file.name}")
    template = zones.get(integer(grid.get("J"))) if grid.get("I") == "2" else None
    if template is None and grid.get("I") == "2":
        raise InputError("it is damaged: its grid names no treatment zone")
    kind, depth = ("u1", 1) if template is None else ("<i4", len(template.findall("PDV")))
    cells = np.fromfile(file, kind)
    if min(rows, columns, depth) < 1 or len(cells) != rows * columns * depth:
        raise InputError(f"{file.name} is damaged: it does not hold {columns} by {rows} cells")
    distinct, codes = np.unique(cells.reshape(-1, depth), axis=0, return_inverse=True)
    if template is None:
        found = [
            _zone_columns(data, zones[n]) if n in zones else None for (n,) in distinct.tolist()
        ]
    else:
        found = [_zone_columns(data, template, counts) for counts in distinct.tolist()]
    patches = features.shapes(
        codes.reshape(rows, columns).astype(np.int32),
        transform=Affine(width, 0, west, 0, height, south),
    )
    return [
        (own, shapely.geometry.shape(patch)) for patch, code in patches if (own := found[int(code)])
    ]
