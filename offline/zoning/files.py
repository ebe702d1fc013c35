"""A ground's results as files for a GIS and a spreader's terminal."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from ..model.shapes import in_degrees
from ..outputs.records import write_layer, write_raster
from .ground import ZonedGround
from .pattern import spread


def write_expected(path: Path, ground: ZonedGround) -> None:
    bands = {
        "expected_relative_yield": ground.expected,
        "spread_over_years": spread(ground.years),
        "years_cut": (ground.years.weight > 0).sum(axis=0),
    }
    rasters = {name: ground.stack.raster(values) for name, values in bands.items()}
    tags = {"field": ground.name, "years": " ".join(map(str, ground.years.year))}
    write_raster(path, ground.stack.grid, rasters, tags)


def write_zones(path: Path, ground: ZonedGround) -> None:
    """Write a multipolygon for each zone, in WGS 84. Column names fit a shapefile's 10 letters."""
    zones = ground.zones
    columns = {
        "zone": pa.array([zone.number for zone in zones], pa.int32()),
        "name": [zone.name for zone in zones],
        "area_ha": [round(zone.area_ha, 3) for zone in zones],
        "expected": [round(zone.expected, 3) for zone in zones],
    }
    if zones[0].rate is not None:
        columns["rate"] = [zone.rate for zone in zones]
    for label in ground.labels:
        yields = np.array([zone.yield_kg_ha[label] for zone in zones], float).round()
        columns["kg_ha_"[: 10 - len(label)] + label] = pa.array(yields, from_pandas=True)
    shapes = in_degrees([zone.outline for zone in zones], ground.stack.grid.epsg)
    write_layer(path, pa.table(columns | {"geometry": shapely.to_wkb(shapes)}), "MultiPolygon")
