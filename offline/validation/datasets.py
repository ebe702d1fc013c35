"""Fields grouped as in the study: by location, year and crop."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ...stream.errors import SettingsError
from ..fields.ground.plan import FieldPlan

LOCATION_KM = 30
"""Fields linked by steps no longer than this share a location, and its weather."""
_EARTH_RADIUS_KM = 6371


def group_fields(fields: Sequence[FieldPlan], chosen: Mapping[str, str]) -> dict[str, list[int]]:
    """Return the indices of each dataset's fields.

    `chosen` maps a field's name, or a pattern such as `north*`, to the user's own dataset.
    """
    for pattern in chosen:
        if not any(_matches(field, pattern) for field in fields):
            names = ", ".join(field.name for field in fields[:20])
            raise SettingsError(f"--dataset: no field is named {pattern!r}; there are: {names}")
    datasets: dict[str, list[int]] = defaultdict(list)
    seasons: dict[tuple[str | None, int | None], list[int]] = defaultdict(list)
    for place, field in enumerate(fields):
        name = next((name for pattern, name in chosen.items() if _matches(field, pattern)), None)
        (datasets[name] if name else seasons[field.crop, field.year]).append(place)

    for (crop, year), places in seasons.items():
        degrees = [(fields[place].lon, fields[place].lat) for place in places]
        first_of: dict[int, FieldPlan] = {}
        for place, location in zip(places, _locations(*np.radians(degrees).T), strict=True):
            where = _position(first_of.setdefault(location, fields[place]))
            datasets[" ".join(str(part) for part in (crop, year, where) if part)].append(place)
    return dict(datasets)


def _matches(field: FieldPlan, pattern: str) -> bool:
    name, pattern = field.name.casefold(), pattern.casefold()
    return name == pattern or fnmatchcase(name, pattern)


def _position(field: FieldPlan) -> str:
    lon, lat = field.lon, field.lat
    return f"{abs(lat):.1f}{'S' if lat < 0 else 'N'} {abs(lon):.1f}{'W' if lon < 0 else 'E'}"


def _locations(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    on_sphere = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    tree = KDTree(_EARTH_RADIUS_KM * on_sphere)
    links = tree.query_pairs(LOCATION_KM, output_type="ndarray")
    graph = coo_array((np.ones(len(links)), links.T), shape=(len(lon), len(lon)))
    return connected_components(graph, directed=False)[1]
