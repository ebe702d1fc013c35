"""What `--by` splits a field by: a logged column, or polygons such as soil types."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from ...stream.errors import SettingsError
from ...stream.words import squeezed
from ..fields.ground.boundaries import Boundaries
from ..mapping.parts import Mapped, Part, adding_up, label_text, map_yields
from ..model.shapes import in_degrees
from ..readers.attributes import read_outlines
from .grid import cut_ground

LOGGED_COLUMNS = ("variety", "load", "machine", "source", "pass_number")
_NAMING_COLUMNS = (
    *("name", "label", "class", "zone", "soil", "soiltype", "muname", "musym"),
    *("owner", "landlord", "parcel"),
)
"""Attributes that label a polygon, the likeliest first. Two are those of the US soil survey."""
_ROUNDING_SHARE = 1e-6


class Overlay(NamedTuple):
    """Labelled polygons in degrees, the largest first."""

    column: str
    labels: np.ndarray
    polygons: np.ndarray
    tree: shapely.STRtree


def read_overlay(path: Path, column: str | None) -> Overlay:
    """Read polygons, labelled by the attribute `column` or else by the one that names them."""
    outlines = read_outlines(path, zones=True)
    names = list(dict.fromkeys(name for attributes, _ in outlines for name in attributes))
    values = {name: [attributes.get(name) for attributes, _ in outlines] for name in names}
    if column is None:
        chosen = _naming_column(values)
    elif not (chosen := next((n for n in names if n.lower() == column.lower()), None)):
        raise SettingsError(f"{path.name} has no column {column!r}: choose from {', '.join(names)}")
    own = values[chosen] if chosen else range(1, len(outlines) + 1)
    labels = np.array(["" if each is None else label_text(each) for each in own], object)
    polygons = np.array([shape for _, shape in outlines], object)
    # Ground under a polygon without a label belongs to the remainder.
    order = np.argsort(-shapely.area(polygons), kind="stable")
    order = order[labels[order] != ""]
    tree = shapely.STRtree(polygons[order])
    return Overlay(chosen or path.stem, labels[order], polygons[order], tree)


def parts_by_overlay(mapped: Mapped, overlay: Overlay) -> list[Part]:
    """Split the map's cut ground by the polygons. Where they overlap, the smaller one counts."""
    made, field = mapped.map, mapped.field
    pixels, cells_m = cut_ground(made)
    cells, yields = in_degrees(cells_m, made.grid.epsg), map_yields(made).ravel()[pixels]
    frame = shapely.box(*shapely.total_bounds(cells)) if len(cells) else shapely.Polygon()
    near = np.sort(overlay.tree.query(frame))
    clipped = shapely.intersection(shapely.make_valid(overlay.polygons[near]), frame)
    polygons = Boundaries(overlay.labels[near].tolist(), clipped)
    labels, label_of = np.unique(overlay.labels[near], return_inverse=True)
    area, mass = np.zeros((2, len(labels) + 1))
    cell_tree, cell_area = shapely.STRtree(cells), shapely.area(cells)
    for number in range(len(labels)):
        ground = polygons.ground_of(np.flatnonzero(label_of == number), None)
        shapely.prepare(ground)
        own = cell_tree.query(ground, "intersects")
        shared, crossed = cell_area[own], ~shapely.contains_properly(ground, cells[own])
        shared[crossed] = shapely.area(shapely.intersection(cells[own[crossed]], ground))
        area[number], mass[number] = shared.sum(), shared @ yields[own]
    if (rest := cell_area.sum() - area.sum()) > _ROUNDING_SHARE * cell_area.sum():
        area[-1], mass[-1] = rest, max(cell_area @ yields - mass.sum(), 0)
    holder = polygons.holding(field.numbers("lon"), field.numbers("lat"))
    return adding_up(mapped, labels.tolist(), np.append(label_of, len(labels))[holder], area, mass)


def _naming_column(values: dict[str, list[Any]]) -> str | None:
    """Prefer an attribute that differs between polygons, then a usual name, then text."""

    def rank(name: str) -> tuple[bool, int, bool]:
        own, known = values[name], (*_NAMING_COLUMNS, squeezed(name))
        is_text = any(isinstance(each, str) for each in own)
        return len(set(map(str, own))) == 1, known.index(squeezed(name)), not is_text

    filled = (name for name, own in values.items() if any(each not in (None, "") for each in own))
    return min(filled, key=rank, default=None)
