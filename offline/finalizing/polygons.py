"""The polygons of `--boundaries` and `--edits`, stored as GeoJSON with the run that gave them."""

import json
from collections.abc import Sequence
from typing import Any

from ..edits.file import Edit, Feature, parse_edits
from ..fields.ground.boundaries import Boundaries
from .index import Run
from .store import Store
from .surveys import Outlines

_REDRAWN_SHARE = 0.5
"""A later boundary replaces an earlier one if it covers over this share of its area."""


def store_boundaries(store: Store, boundaries: Boundaries | None) -> str | None:
    if boundaries is None:
        return None
    features = [
        {"type": "Feature", "properties": {"name": name}, "geometry": polygon.__geo_interface__}
        for name, polygon in zip(boundaries.names, boundaries.polygons, strict=True)
    ]
    return _stored(store, "boundaries", features)


def store_edits(store: Store, edits: Sequence[Edit]) -> str | None:
    return _stored(store, "edits", [edit.feature for edit in edits]) if edits else None


def stored_edits(store: Store, name: str) -> list[Edit]:
    return parse_edits(json.loads(store.read(name))["features"], name)


def outlines_of(store: Store, runs: Sequence[Run]) -> Outlines:
    """The boundaries of all the runs. Where two runs outline one field, the later one holds."""
    files = [*dict.fromkeys(run.boundaries for run in reversed(runs) if run.boundaries)][::-1]
    if not files:
        return Outlines()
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
    return Outlines(Boundaries.of(polygons), " ".join(files))


def _stored(store: Store, title: str, features: list[Feature]) -> str:
    collection = {"type": "FeatureCollection", "features": features}
    return store.add(title, ".geojson", json.dumps(collection).encode())
