"""The edits file: GeoJSON with one feature for each edit, applied in order. See docs/review.md."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...stream.arrays import Floats
from ...stream.disk import replace_file, sync_folder
from ...stream.errors import InputError, SettingsError
from ...stream.geo import has_position
from ..cleaning.settings import CleanSettings

EDITS = "edits.geojson"
"""The name of the edits file, at the top of a folder of maps."""
UNSAVED_EDITS = "unsaved-edits.geojson"
"""The review keeps its edits here until they are saved. No other command applies them."""
ACTIONS = ("remove", "keep", "reset", "settings", "field")
_DRAWN_ACTIONS = "remove, keep or field"
_DECIMALS = 8
"""Degrees are written to about a millimetre."""
_LONGEST_NAME = 200

Feature = dict[str, Any]


class Edit(NamedTuple):
    action: str
    shape: Any
    """Its geometry in degrees. A polygon means the records inside, and a point the record there."""
    bounds: tuple[float, float, float, float]
    time_s: Floats | None
    """The time at which each point's record was logged."""
    year: int | None
    """Limits the edit to one year's harvest."""
    settings: dict[str, Any]
    stated: dict[str, Any]
    """The `name`, `crop` or `width_m` that a `field` edit gives the records inside its polygon."""
    feature: Feature
    digest: str


def read_edits(path: Path) -> list[Edit]:
    """Read a folder's own edits file, which need not exist."""
    return parse_edits(read_collection(path)["features"], path.name)


def read_drawn_edits(path: Path, crs: str | None = None) -> list[Edit]:
    """Read the file of `--edits`: polygons in any vector format and CRS, or another edits file."""
    import shapely.geometry

    from ..readers.attributes import read_outlines

    if path.suffix.lower() in (".geojson", ".json") and path.is_file():
        collection = read_collection(path)
        if _in_degrees(collection):
            return parse_edits(collection["features"], path.name)
    outlines = read_outlines(path, crs)
    # A GeoPackage may hold other layers too, such as the fields' boundaries.
    with_action = [each for each in outlines if "action" in {n.strip().lower() for n in each[0]}]
    if not with_action:
        raise InputError(f"{path.name}: its polygons need a text column `action`: {_DRAWN_ACTIONS}")
    features = [
        {
            "type": "Feature",
            "properties": {
                n: str(v) for n, v in attributes.items() if str(v) not in ("None", "nan")
            },
            "geometry": shapely.geometry.mapping(shape),
        }
        for attributes, shape in with_action
    ]
    return parse_edits(features, path.name)


def parse_edits(features: Sequence[Feature], file_name: str = EDITS) -> list[Edit]:
    edits = []
    for number, feature in enumerate(features, 1):
        try:
            edits.append(_parse(feature))
        except (ValueError, TypeError, KeyError, AttributeError, SettingsError) as error:
            raise InputError(f"{file_name}, feature {number}: {error}") from None
    return edits


def records_feature(
    action: str, lon: Floats, lat: Floats, time_s: Floats, properties: Mapping[str, Any]
) -> Feature:
    """Make an edit that names single records, by where and when they were logged."""
    times = {"time_s": time_s.round(3).tolist()} if np.isfinite(time_s).all() else {}
    points = np.column_stack([lon, lat]).round(_DECIMALS).tolist()
    return {
        "type": "Feature",
        "properties": {"action": action, **properties, **times},
        "geometry": {"type": "MultiPoint", "coordinates": points},
    }


def append_edits(path: Path, features: Sequence[Feature]) -> None:
    """Add to the file, keeping all that it holds. A kill or a power cut leaves it whole."""
    collection = read_collection(path)
    write_collection(path, collection | {"features": [*collection["features"], *features]})


def write_collection(path: Path, collection: Mapping[str, Any]) -> None:
    """Replace a GeoJSON file in one durable step, with one line for each feature."""
    lines = [json.dumps(each, ensure_ascii=False) for each in collection["features"]]
    rest = json.dumps({k: v for k, v in collection.items() if k != "features"}, ensure_ascii=False)
    text = rest[:-1] + ', "features": [\n' + ",\n".join(lines) + "\n]}\n"
    path = path.resolve()  # The user may have linked it to a file that is backed up.
    replace_file(path, text.encode())
    sync_folder(path.parent)


def with_settings(base: CleanSettings, own: Mapping[str, Any]) -> CleanSettings:
    """`base` overruled by a field's own settings. A null goes back to estimating the value."""
    known, defaults = {each.name for each in dataclasses.fields(base)}, CleanSettings()
    if unknown := sorted(set(own) - known):
        raise SettingsError(f"unknown setting {unknown[0]!r}")
    values = {name: getattr(defaults, name) if v is None else v for name, v in own.items()}
    return dataclasses.replace(
        base, **{name: tuple(v) if isinstance(v, list) else v for name, v in values.items()}
    )


def read_collection(path: Path) -> dict[str, Any]:
    """Return a GeoJSON file as a FeatureCollection, which is empty if the file does not exist."""
    if not path.exists():
        return {"type": "FeatureCollection", "features": []}
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read the edits in {path}: {error}") from None
    if isinstance(found, dict) and found.get("type") == "Feature":
        return {"type": "FeatureCollection", "features": [found]}
    if not isinstance(found, dict) or not isinstance(found.get("features"), list):
        raise InputError(f"{path} is not a GeoJSON FeatureCollection")
    return {"type": "FeatureCollection"} | found


def _in_degrees(collection: Mapping[str, Any]) -> bool:
    """Whether a collection is in degrees. QGIS names other systems in the former `crs` member."""
    named = json.dumps(collection.get("crs") or "CRS84")
    return "CRS84" in named or ":4326" in named


def _parse(feature: Feature) -> Edit:
    import shapely

    given = (feature.get("properties") or {}).items()
    properties = {name.strip().lower(): value for name, value in given if value not in (None, "")}
    action = str(properties.get("action", "")).strip().lower()
    if action not in ACTIONS:
        found = f"not {action!r}" if action else "but it is empty"
        raise ValueError(f"its `action` must be {_DRAWN_ACTIONS}, {found}")
    shape = shapely.from_geojson(json.dumps(feature.get("geometry")), on_invalid="ignore")
    if shape is None or shape.is_empty or shapely.get_dimensions(shape) == 1:
        raise ValueError("it must be a polygon, or the points of logged records")
    if not has_position(*shapely.get_coordinates(shape).T).all():
        raise ValueError("its coordinates are not WGS 84 degrees, and the file names no other CRS")
    time_s = None
    if shapely.get_dimensions(shape) == 2:
        shape = shapely.make_valid(shape)
    elif "time_s" in properties:
        time_s = np.array(properties["time_s"], dtype=float, ndmin=1)
        if time_s.shape != (shapely.get_num_coordinates(shape),) or not np.isfinite(time_s).all():
            raise ValueError("`time_s` must hold one time for each point")
    settings = properties.get("settings", {}) if action == "settings" else {}
    settings = json.loads(settings) if isinstance(settings, str) else settings
    with_settings(CleanSettings(), settings)
    stated = checked_statement(properties) if action == "field" else {}
    if stated and shapely.get_dimensions(shape) != 2:
        raise ValueError("a `field` edit must be a polygon")
    year = int(float(properties["year"])) if "year" in properties else None
    digest = hashlib.sha256(json.dumps(feature, sort_keys=True).encode()).hexdigest()
    return Edit(action, shape, shape.bounds, time_s, year, settings, stated, feature, digest)


def checked_statement(properties: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `name`, `crop` and `width_m` of a `field` edit. Raises if one is not valid."""
    stated: dict[str, Any] = {
        key: text for key in ("name", "crop") if (text := str(properties.get(key, "")).strip())
    }
    if any(len(text) > _LONGEST_NAME for text in stated.values()):
        raise ValueError(f"a name or a crop may have at most {_LONGEST_NAME} characters")
    if "width_m" in properties:
        try:
            width_m = float(str(properties["width_m"]).replace(",", "."))
        except ValueError:
            raise ValueError(f"its `width_m`, {properties['width_m']!r}, is not a number") from None
        stated["width_m"] = CleanSettings(width_m=width_m).width_m
    if not stated:
        raise ValueError("a `field` edit needs a `name`, a `crop` or a `width_m`")
    return stated
