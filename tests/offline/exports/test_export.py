import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from pyproj import Geod
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Scenario
from yieldstream.offline import export, finalize, read
from yieldstream.offline.exports.grid import cut_ground
from yieldstream.offline.model.grid import YieldMap
from yieldstream.stream.errors import InputError, SettingsError
from yieldstream.stream.grid import Grid

from tests.logs import log, passes, save

WHEAT_BU_AC, ACRE_HA = 67.2511, 0.40468564
"""A bushel of wheat an acre in kg/ha, and an acre in hectares."""


def finalized(logs, out, **options):
    (field,) = finalize(logs, out, format="parquet", report=False, **options)["fields"]
    return field, pd.read_parquet(out / field["folder"] / "records.parquet").query("reason == ''")


@pytest.fixture(scope="module")
def north(tmp_path_factory):
    folder = tmp_path_factory.mktemp("north")
    simulate(Scenario(seed=4, hectares=3)).write_csv(folder / "north.csv")
    return folder / "maps", *finalized(folder / "north.csv", folder / "maps")


def layer(path):
    about, table = pyogrio.read_arrow(path)
    assert about["crs"] == "EPSG:4326"
    table = table.to_pandas()
    return table, shapely.from_wkb(table.pop("wkb_geometry"))


@pytest.mark.parametrize(
    ("units", "column", "kg_ha"), [("metric", "yield_kgha", 1), ("us", "yield_buac", WHEAT_BU_AC)]
)
def test_points_are_the_kept_records_and_read_back(north, tmp_path, units, column, kg_ha):
    maps, _, kept = north
    (path,) = export(maps, tmp_path, "points", units=units)["files"]
    table, points = layer(path)
    np.testing.assert_allclose(table[column], kept.yield_kg_ha / kg_ha, atol=0.006)
    np.testing.assert_array_equal(shapely.get_coordinates(points), kept[["lon", "lat"]])
    again = read(path).records
    for name in ("yield_kg_ha", "speed_m_s", "width_m", "moisture_pct"):
        np.testing.assert_allclose(again[name], kept[name], rtol=1e-3, atol=0.01)


@pytest.mark.parametrize("units", ["metric", "us"])
def test_the_grid_adds_up_to_the_mass_by_its_columns_and_by_its_shapes(north, tmp_path, units):
    maps, field, _ = north
    table, shapes = layer(*export(maps, tmp_path, "grid", units=units)["files"])
    yield_kg_ha = table.yield_kgha if units == "metric" else table.yield_buac * WHEAT_BU_AC
    area_ha = table.area_ha if units == "metric" else table.area_ac * ACRE_HA
    assert yield_kg_ha @ area_ha == pytest.approx(field["mass_kg"], rel=0.002)
    earth = Geod(ellps="WGS84")
    measured_ha = [abs(earth.geometry_area_perimeter(shape)[0]) / 10_000 for shape in shapes]
    np.testing.assert_allclose(measured_ha, area_ha, rtol=0.002, atol=2e-6)
    assert shapely.is_valid(shapes).all()


def test_edge_pixels_are_cut_on_the_side_that_was_not_harvested():
    grid, pixels = Grid(32630, 0, 200, 20, 20), np.arange(400)
    truth = shapely.affinity.rotate(shapely.box(40, 55, 160, 145), 25)
    x_m, y_m = grid.centres_m(pixels)
    squares = shapely.box(x_m - 5, y_m - 5, x_m + 5, y_m + 5)
    share = shapely.area(shapely.intersection(squares, truth)).reshape(20, 20) / 100
    shapes = cut_ground(YieldMap(grid, share, share, share, share))[1]
    assert shapely.union_all(shapes).symmetric_difference(truth).area < 0.01 * truth.area


@pytest.mark.parametrize(
    ("columns", "standard_pct"),
    [
        ({"crop": "corn", "basis": "dry", "moisture_pct": 21.3, "width_m": 8}, 15.5),
        ({"crop": "soybean", "basis": "dry", "moisture_pct": 9.6, "speed_m_s": 2}, 13),
        ({"crop": "wheat", "basis": "wet", "moisture_pct": 18, "elevation_m": 812}, 13.5),
        ({"basis": "dry", "moisture_pct": 22}, 15.5),
        ({"field": 'Smith, "the" hill'}, 13),
    ],
)
@pytest.mark.parametrize("start", ["2024-07-18", None])
def test_agleader_text_reads_back_in_both_kinds_of_importer(tmp_path, columns, standard_pct, start):
    logs = save(tmp_path, day=log(passes(across=40, **columns), start=start))
    _, kept = finalized(logs, tmp_path / "maps", protocol="G1.5")
    (path,) = export(tmp_path / "maps", tmp_path / "out", "agleader")["files"]
    np.testing.assert_allclose(read(path).records.yield_kg_ha, kept.yield_kg_ha, rtol=1e-4)
    if "crop" not in columns:
        as_corn = read(path, crop="corn").records
        np.testing.assert_allclose(as_corn.yield_kg_ha, kept.yield_kg_ha, rtol=1e-4)
    cells = np.loadtxt(path, delimiter=",", usecols=range(10))
    flow, interval, distance, swath, moisture = cells[:, [2, 4, 5, 6, 7]].T
    wet_kg_ha = flow * interval * 6_272_640 / (distance * swath) * 1.120851
    swelling = np.where(moisture > 0, (100 - moisture) / (100 - standard_pct), 1)
    for factor in (swelling, swelling.clip(max=1)):
        np.testing.assert_allclose(wet_kg_ha * factor, kept.yield_kg_ha, rtol=1e-4)
    assert np.median(swath) == pytest.approx(8 / 0.0254, rel=0.25)
    assert (moisture == 21.3).all() == (columns.get("crop") == "corn")


def test_agleader_text_of_a_fast_log_has_whole_seconds_and_the_same_area(tmp_path):
    table = log(passes(across=24, step=0.4, crop="corn", width_m=8, distance_m=0.4), start=None)
    table["time"] = pd.Timestamp("2024-10-01", tz="UTC") + pd.to_timedelta(table.index * 200, "ms")
    table["variety"], table["load"] = "P1197, AM", "=L7"
    _, kept = finalized(save(tmp_path, day=table), tmp_path / "maps", protocol="raw")
    (path,) = export(tmp_path / "maps", tmp_path / "out", "agleader")["files"]
    cells = pd.read_csv(path, header=None)
    assert all(cells[column].dtype == np.int64 for column in (3, 4, 5, 6, 9))
    assert cells[5] @ cells[6] * 0.0254**2 == pytest.approx(len(kept) * 8 * 0.4, rel=1e-4)
    assert (set(cells[12]), set(cells[14])) == ({"'=L7"}, {"P1197 AM"})
    np.testing.assert_allclose(read(path).records.yield_kg_ha, kept.yield_kg_ha, rtol=1e-4)


def test_the_folders_north_and_north_2024_get_a_file_each(tmp_path):
    one, other = passes(across=24, field="north"), passes(900, across=24, field="north-2024")
    finalize(save(tmp_path, a=log(one), b=log(other)), tmp_path / "maps", report=False)
    assert {path.name for path in (tmp_path / "maps").glob("n*")} == {"north", "north-2024"}
    files = export(tmp_path / "maps", tmp_path / "out", "points")["files"]
    assert {layer(path)[0].field[0] for path in files} == {"north", "north-2024"}


def test_exports_gather_in_one_folder_and_follow_the_edits(north, tmp_path, run):
    maps, field, kept = north
    shutil.copytree(maps, maps := tmp_path / "maps")
    east = shapely.box(kept.lon.median() + 1e-10, 0.1, 100, 80).__geo_interface__
    edit = {"type": "Feature", "properties": {"action": "remove"}, "geometry": east}
    (maps / "edits.geojson").write_text(json.dumps(edit))
    export(maps / "north", tmp_path / "out", "agleader")
    done = run("export", maps, "--as", "points", "--out", tmp_path / "out")
    assert len(layer(done.stdout.strip())[0]) == pytest.approx(field["kept"] / 2, abs=3)
    assert len(list(tmp_path.glob("out/*-agleader.txt"))) == 1


def test_a_folder_of_version_0_1_0_is_exported(tmp_path):
    old = Path(__file__).parents[1] / "finalizing/maps-0.1.0"
    shutil.copytree(old, old := tmp_path / "maps")
    fields = json.loads((old / "summary.json").read_text())["fields"]
    for path, field in zip(export(old, tmp_path, "grid")["files"], fields, strict=True):
        table = layer(path)[0]
        assert table.yield_kgha @ table.area_ha == pytest.approx(field["mass_kg"], rel=0.01)


def test_mistakes_are_named(north, tmp_path):
    with pytest.raises(InputError, match="not a folder of maps"):
        export(tmp_path, tmp_path / "out")
    with pytest.raises(SettingsError, match="points, grid, agleader"):
        export(north[0], tmp_path / "out", "kml")
    assert not (tmp_path / "out").exists()
