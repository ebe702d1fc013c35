"""Shapely geometries, one or many, between WGS 84 degrees and a UTM zone's metres."""

from typing import Any

from ...stream.geo import to_degrees, to_metres


def in_degrees(shapes_m: Any, epsg: int) -> Any:
    return _projected(shapes_m, to_degrees(epsg).transform)


def in_metres(shapes_deg: Any, epsg: int) -> Any:
    return _projected(shapes_deg, to_metres(epsg).transform)


def _projected(shapes: Any, project: Any) -> Any:
    import shapely  # Reading a log of points must not load it.

    return shapely.transform(shapes, project, interleaved=False)
