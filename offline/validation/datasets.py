"""Fields grouped as in the study: by location, year and crop."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ...stream.errors import SettingsError
from ...stream.utm import to_degrees
from ..field import Field

LOCATION_KM = 30
"""Fields linked by steps no longer than this share a location, and its weather."""
_EARTH_RADIUS_KM = 6371


def group_fields(fields: Sequence[Field], chosen: Mapping[str, str]) -> dict[str, list[Field]]:
    """`chosen` maps a field's name, or a pattern such as `north*`, to the user's own dataset."""
    datasets: dict[str, list[Field]] = defaultdict(list)
    seasons: dict[tuple[str | None, int | None], list[Field]] = defaultdict(list)
    for pattern in chosen:
        if not any(_matches(field, pattern) for field in fields):
            names = ", ".join(field.name for field in fields[:20])
            raise SettingsError(f"--dataset: no field is named {pattern!r}; there are: {names}")
    for field in fields:
        name = next((name for pattern, name in chosen.items() if _matches(field, pattern)), None)
        (datasets[name] if name else seasons[field.crop, field.year]).append(field)

    for (crop, year), members in seasons.items():
        degrees = np.array([centre_degrees(field) for field in members])
        location = _locations(*np.radians(degrees).T)
        for number in range(location.max() + 1):
            here = np.flatnonzero(location == number)
            lon, lat = degrees[here[0]]
            place = f"{abs(lat):.1f}{'NS'[int(lat < 0)]} {abs(lon):.1f}{'EW'[int(lon < 0)]}"
            name = " ".join(str(part) for part in (crop, year, place) if part)
            datasets[name] += [members[index] for index in here]
    return dict(datasets)


def centre_degrees(field: Field) -> tuple[float, float]:
    present = field.set_aside == 0
    return to_degrees(field.epsg).transform(field.x_m[present].mean(), field.y_m[present].mean())


def _matches(field: Field, pattern: str) -> bool:
    name, pattern = field.name.casefold(), pattern.casefold()
    return name == pattern or fnmatchcase(name, pattern)


def _locations(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    on_sphere = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    tree = KDTree(_EARTH_RADIUS_KM * on_sphere)
    links = tree.query_pairs(LOCATION_KM, output_type="ndarray")
    graph = coo_array((np.ones(len(links)), links.T), shape=(len(lon), len(lon)))
    return connected_components(graph, directed=False)[1]
