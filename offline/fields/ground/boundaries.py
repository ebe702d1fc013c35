"""The user's own field polygons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ....stream.arrays import Floats, Indices
from ....stream.inputs.columns.cells import label
from ....stream.inputs.columns.names import match_name
from ....stream.words import squeezed

_OTHER_NAMES = ("name", "nombre", "nome", "nom", "label", "id")
"""Columns that name a polygon, where none is called a field."""


@dataclass(frozen=True)
class Boundaries:
    names: list[str]
    polygons: NDArray[np.object_]
    """The polygons are in degrees, the largest first."""
    years: Sequence[frozenset[int]] = ()
    """The harvest years that each polygon holds for, with 0 for no year. By default, all."""

    @classmethod
    def of(cls, polygons: Mapping[str, Any]) -> Self:
        """Make boundaries from a polygon in degrees for each name."""
        names = sorted(polygons, key=lambda name: (-polygons[name].area, name))
        return cls(names, np.array([polygons[name] for name in names], dtype=object))

    @classmethod
    def by_year(cls, polygons: Mapping[int, Mapping[str, Any]]) -> Self:
        """Make boundaries from each year's polygons by name. Equal ones are kept once."""
        years: dict[tuple[str, Any], set[int]] = {}
        for year, named in sorted(polygons.items()):
            for outline in named.items():
                years.setdefault(outline, set()).add(year)
        outlines = sorted(years, key=lambda outline: (-outline[1].area, outline[0]))
        shapes = np.array([polygon for _, polygon in outlines], dtype=object)
        return cls([name for name, _ in outlines], shapes, [frozenset(years[o]) for o in outlines])

    def holding(self, lon: Floats, lat: Floats, year: Indices | None = None) -> Indices:
        """For each position, the smallest polygon of its harvest year that holds it, or -1."""
        import shapely

        found = np.full(len(lon), -1)
        order = np.argsort(lon)
        bounds = shapely.bounds(self.polygons)
        firsts = np.searchsorted(lon[order], bounds[:, 0])
        lasts = np.searchsorted(lon[order], bounds[:, 2], side="right")
        for number in np.flatnonzero(lasts > firsts).tolist():
            near = order[firsts[number] : lasts[number]]
            near = near[(lat[near] >= bounds[number, 1]) & (lat[near] <= bounds[number, 3])]
            if self.years and year is not None:
                near = near[np.isin(year[near], list(self.years[number]))]
            found[near[shapely.intersects_xy(self.polygons[number], lon[near], lat[near])]] = number
        return found

    def ground_of(self, numbers: Indices, year: int | None) -> Any:
        """These polygons as one, without that year's smaller ones, which take their records."""
        import shapely

        applies = np.array([(year or 0) in each for each in self.years] or [True] * len(self.names))
        parts = []
        for number in sorted(set(numbers.tolist())):
            polygon: Any = self.polygons[number]
            smaller = self.polygons[number + 1 :][applies[number + 1 :]]
            taken = shapely.union_all(smaller[shapely.intersects(polygon, smaller)])
            parts.append(polygon.difference(taken))
        return shapely.union_all(parts)


def read_boundaries(path: Path | str, crs: str | None = None) -> Boundaries:
    """Read polygons from any vector file or zip. Those that share a name are one field."""
    import shapely

    from ...readers.attributes import read_outlines

    outlines, stem = read_outlines(Path(path), crs), Path(path).stem
    parts: dict[str, list[Any]] = {}
    for number, (attributes, shape) in enumerate(outlines, 1):
        name = _name(attributes) or (stem if len(outlines) == 1 else f"{stem} {number}")
        parts.setdefault(name, []).append(shapely.make_valid(shape))
    return Boundaries.of({name: shapely.union_all(shapes) for name, shapes in parts.items()})


def _name(attributes: dict[str, Any]) -> str | None:
    columns = [key for key in attributes if getattr(match_name(key), "quantity", "") == "field"]
    columns += [key for name in _OTHER_NAMES for key in attributes if squeezed(key) == name]
    values = (attributes[key] for key in columns if attributes[key] is not None)
    names = (label(f"{value:.15g}" if isinstance(value, float) else str(value)) for value in values)
    return next(filter(None, names), None)
