"""Logged polygons are held packed, to save memory."""

import numpy as np
import pytest
import shapely
from yieldstream.offline import finalize
from yieldstream.offline.model.polygons import LoggedPolygons

from tests.logs import log, passes
from tests.yield_files import write_shapes


@pytest.fixture(params=["shp", "gpkg"])
def polygons(request, tmp_path):
    table = log(passes(across=64, along=100))
    lon, lat = table.pop("lon"), table.pop("lat")
    boxes = np.array(shapely.box(lon - 4.8e-5, lat - 9e-6, lon + 4.8e-5, lat + 9e-6))
    boxes[7] = None
    table = table.rename(columns={"yield_kg_ha": "yld_kg_ha"})
    return write_shapes(tmp_path / f"log.{request.param}", boxes, table, kind="Polygon")


def test_auto_never_makes_all_polygons(polygons, tmp_path, monkeypatch):
    monkeypatch.delattr(LoggedPolygons, "shapes")
    summary = finalize(polygons, tmp_path / "maps")
    assert (summary["failed"], summary["fields"][0]["records"]) == ([], 400)
