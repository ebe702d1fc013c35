"""The polygons of `--boundaries` and `--edits`, stored as GeoJSON with the run that gave them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ..edits.file import Edit, Feature, parse_edits
from ..fields.ground.boundaries import Boundaries
from .store import LogStore
from .surveys import Outlines

EVERY_YEAR = -1
_REDRAWN_SHARE = 0.5
"""A later boundary replaces an earlier one if it covers over this share of its area."""


def store_boundaries(store: LogStore, boundaries: Boundaries | None) -> str | None:
    if boundaries is None:
        return None
    features = [
        {"type": "Feature", "properties": {"name": name}, "geometry": polygon.__geo_interface__}
        for name, polygon in zip(boundaries.names, boundaries.polygons, strict=True)
    ]
    return _stored(store, "boundaries", features)


def store_edits(store: LogStore, edits: Sequence[Edit]) -> str | None:
    return _stored(store, "edits", [edit.feature for edit in edits]) if edits else None


def stored_edits(store: LogStore, name: str) -> list[Edit]:
    return parse_edits(json.loads(store.read(name))["features"], name)


def added_boundaries(store: LogStore, earlier: str | None, later: str | None) -> str | None:
    """Store two files of boundaries as one, and return its name."""
    if not (earlier and later):
        return earlier or later
    return store_boundaries(store, Boundaries.of(_joined(store, [earlier, later])))


def added_edits(store: LogStore, earlier: str | None, later: str | None) -> str | None:
    """Store two files of edits as one, and return its name."""
    if not (earlier and later):
        return earlier or later
    old, new = stored_edits(store, earlier), stored_edits(store, later)
    again = {edit.digest for edit in new}
    return store_edits(store, [*(edit for edit in old if edit.digest not in again), *new])


def outlines_of(store: LogStore, files_by_year: Mapping[int, Sequence[str]]) -> Outlines:
    """Each year's boundaries, from the stored files of the runs that had logs of it."""
    joined = {files: _joined(store, files) for files in map(tuple, files_by_year.values())}
    by_year = {year: joined[tuple(files)] for year, files in files_by_year.items()}
    boundaries = (
        Boundaries.of(by_year[EVERY_YEAR]) if EVERY_YEAR in by_year else Boundaries.by_year(by_year)
    )
    return Outlines(boundaries, repr(sorted(files_by_year.items())))


def _joined(store: LogStore, files: Sequence[str]) -> dict[str, Any]:
    """The polygons by name. Where two files outline one field, the later one holds."""
    import shapely.geometry

    polygons: dict[str, Any] = {}
    for name in files:
        later = {
            feature["properties"]["name"]: shapely.geometry.shape(feature["geometry"])
            for feature in json.loads(store.read(name))["features"]
        }
        covered = shapely.union_all(list(later.values())) if polygons else None
        polygons = {
            name: polygon
            for name, polygon in polygons.items()
            if polygon.intersection(covered).area <= _REDRAWN_SHARE * polygon.area
        }
        for name, polygon in later.items():
            polygons[name] = polygon.union(polygons[name]) if name in polygons else polygon
    return polygons


def _stored(store: LogStore, title: str, features: list[Feature]) -> str:
    collection = {"type": "FeatureCollection", "features": features}
    return store.add(title, ".geojson", json.dumps(collection).encode())
