"""Shapely geometries, one or many, between WGS 84 degrees and a UTM zone's metres."""

from typing import Any

import shapely

from ...stream.geo import to_degrees, to_metres


def in_degrees(shapes_m: Any, epsg: int) -> Any:
    project: Any = to_degrees(epsg).transform
    return shapely.transform(shapes_m, project, interleaved=False)


def in_metres(shapes_deg: Any, epsg: int) -> Any:
    project: Any = to_metres(epsg).transform
    return shapely.transform(shapes_deg, project, interleaved=False)
