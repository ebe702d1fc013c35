"""A field's map as a GeoTIFF with `finalize`'s bands, written without GDAL."""

import io
from collections.abc import Mapping
from html import escape
from xml.etree import ElementTree

import numpy as np

from ...grid import PIXEL_M
from .drawing import BoxMap

# Tag and key numbers of OGC GeoTIFF 1.1, and GDAL's two tags.
_PIXEL_SCALE, _TIE_POINT, _GEO_KEYS, _GDAL_METADATA, _GDAL_NODATA = (
    33550,
    33922,
    34735,
    42112,
    42113,
)
_MODEL_TYPE, _RASTER_TYPE, _PROJECTED_CRS = 1024, 1025, 3072
_PROJECTED = _PIXEL_IS_AREA = 1


def geotiff(drawn: BoxMap, tags: Mapping[str, object]) -> bytes:
    """Encodes a map. The box does not estimate a standard error, so that band is empty."""
    import tifffile

    grid = drawn.grid
    bands = {
        "yield_kg_ha": drawn.yield_kg_ha,
        "kept_records": drawn.kept,
        "standard_error_kg_ha": np.full(grid.shape, np.nan, np.float32),
        "cut_share": drawn.cut_share,
    }
    metadata = ElementTree.Element("GDALMetadata")
    for name, value in tags.items():
        if value is not None:
            # GDAL unescapes an item's text once more after it has parsed the XML.
            text = escape("".join(filter(str.isprintable, str(value))), quote=False)
            ElementTree.SubElement(metadata, "Item", name=name).text = text
    for sample, name in enumerate(bands):
        about = {"name": "DESCRIPTION", "sample": str(sample), "role": "description"}
        ElementTree.SubElement(metadata, "Item", about).text = name
    keys = {_MODEL_TYPE: _PROJECTED, _RASTER_TYPE: _PIXEL_IS_AREA, _PROJECTED_CRS: grid.epsg}
    directory = [
        1,
        1,
        0,
        len(keys),
        *(n for key, value in keys.items() for n in (key, 0, 1, value)),
    ]
    file = io.BytesIO()
    tifffile.imwrite(
        file,
        np.stack(list(bands.values())),
        photometric="minisblack",
        planarconfig="separate",
        compression="zlib",
        metadata=None,
        software="yieldstream",
        maxworkers=1,
        extratags=[
            (_PIXEL_SCALE, "d", 3, (PIXEL_M, PIXEL_M, 0.0), True),
            (_TIE_POINT, "d", 6, (0.0, 0.0, 0.0, grid.west_m, grid.north_m, 0.0), True),
            (_GEO_KEYS, "H", len(directory), directory, True),
            (_GDAL_METADATA, "s", 0, ElementTree.tostring(metadata), True),
            (_GDAL_NODATA, "s", 0, "nan", True),
        ],
    )
    return file.getvalue()


def field_geotiff(drawn: BoxMap, entry: Mapping[str, object]) -> bytes:
    """Encodes a field's map, tagged from its `entry` among a status snapshot's `fields`."""
    tags = {name: entry[name] for name in ("crop", "year", "basis")}
    return geotiff(drawn, {"field": entry["name"], **tags, "protocol": "box"})
