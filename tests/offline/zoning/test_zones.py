import json

import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import shapely
from yieldstream.offline import finalize
from yieldstream.offline.zoning.run import zones
from yieldstream.stream.errors import InputError

from tests.logs import log, passes, save
from tests.pages import phone_page

NAME = "<b>Hill</b>"


def harvest(year, east=0, name=NAME, kg_ha=5000):
    """Waves of good and poor ground, the same in each year."""
    table = passes(east=east, across=200, along=240, step=3, seed=year, kg_ha=kg_ha, field=name)
    table["yield_kg_ha"] *= 1 + 0.25 * np.sin(table.x / 22) * np.cos(table.y / 30)
    return log(table, start=f"{year}-07-18")


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    years = {"a": harvest(2022), "b": harvest(2023, kg_ha=9000), "c": harvest(2024, name="Hil")}
    return save(tmp_path_factory.mktemp("logs"), **years, d=harvest(2024, 900, "New"))


@pytest.fixture(scope="module")
def out(logs, tmp_path_factory, run):
    out = tmp_path_factory.mktemp("zones")
    done = run("zones", *logs, "--out", out, "--rates", "80,100,120.5")
    assert f"{NAME}, 3 years. The pattern repeats." in done.stdout
    assert "New has only one year, 2024." in done.stderr
    return out


def test_the_files_hold_the_pattern_and_a_prescription(out):
    (field,) = json.loads((out / "zones.json").read_text())["fields"]
    assert field["years"] == [2022, 2023, 2024]
    assert field["area_ha"] == pytest.approx(4.8, rel=0.06) and field["skill"] > 0.8
    with rasterio.open(out / field["folder"] / "expected.tif") as raster:
        expected, spread, years = raster.read()
    assert np.nanmean(expected) == pytest.approx(1) and np.nanmax(expected) > 1.15
    assert np.nanmedian(spread) < 0.04 and np.nanmax(years) == 3
    for file in ("zones.gpkg", "zones.shp"):
        about, table = pyogrio.read_arrow(out / field["folder"] / file)
        rows = table.to_pandas()
        assert about["crs"] == "EPSG:4326"
        assert shapely.is_valid(shapely.from_wkb(rows.iloc[:, -1])).all()
        assert dict(zip(rows["name"], rows["rate"], strict=True)) == {
            "low": 80,
            "middling": 100,
            "high": 120.5,
        }
        assert rows["area_ha"].sum() == pytest.approx(field["area_ha"], rel=0.02)
        np.testing.assert_allclose(rows["kg_ha_2023"], 9000 * rows["expected"], rtol=0.03)


def test_maps_of_separate_runs_give_the_same_and_are_left_whole(logs, out, tmp_path):
    for path in logs:
        finalize(path, tmp_path, format="parquet", report=False)
    before = {path: path.read_bytes() for path in tmp_path.rglob("[!.]*.*")}
    (field,) = zones(tmp_path, tmp_path)["fields"]
    (from_logs,) = json.loads((out / "zones.json").read_text())["fields"]
    assert field["skill"] == pytest.approx(from_logs["skill"], abs=1e-4)
    assert all(path.read_bytes() == data for path, data in before.items())


def test_a_prescription_goes_when_the_pattern_no_longer_repeats(logs, tmp_path):
    folder = tmp_path / "out" / zones(logs[:2], tmp_path / "out")["fields"][0]["folder"]
    assert (folder / "zones.shp").exists()
    reversed_year = harvest(2025).assign(yield_kg_ha=lambda table: 10_000 - table.yield_kg_ha)
    (field,) = zones([logs[0], *save(tmp_path, e=reversed_year)], tmp_path / "out")["fields"]
    assert field["zones"] == [] and "does not repeat" in field["verdict"]
    assert 'alt="The yield to expect"' not in (folder / "zones.html").read_text("utf-8")
    assert not [*folder.glob("zones.[gsd]*")] and (folder / "expected.tif").exists()


def test_a_year_cut_in_two_named_parts_counts_whole(logs, tmp_path):
    table = harvest(2023)
    parts = save(tmp_path, w=table[:1000].assign(field="West"), e=table[1000:].assign(field="East"))
    told = zones([logs[0], *parts], tmp_path / "zones", jobs=1)
    (field,) = told["fields"]
    assert [each["year"] for each in field["harvests"]] == [2022, 2023, 2023]
    assert told["warnings"] == []


def test_the_page_passes_on_the_warnings_of_its_maps(logs, tmp_path):
    corner = save(tmp_path, corner=harvest(2023)[:80])
    (field,) = zones([logs[0], *corner], tmp_path / "out", jobs=1)["fields"]
    assert "cannot tell" in field["verdict"]
    assert any("few records" in text for text in field["warnings"])
    assert "few records" in (tmp_path / "out/zones.html").read_text("utf-8")


def test_one_year_is_refused_with_the_reason(logs, tmp_path):
    undated = save(tmp_path, x=harvest(2020).drop(columns="time").assign(lon=lambda t: t.lon + 1))
    with pytest.raises(InputError, match=r"(?s)two years or more:(?=.*has no year).*only one year"):
        zones([logs[0], *undated], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_pages_fit_a_phone_and_show_names_as_text(browser, logs, out, tmp_path):
    with phone_page(browser) as page:
        page.goto((out / "report.html").as_uri())
        assert page.inner_text("h1") == f"Zones of {NAME}"
        assert page.locator("#years figure").count() == page.locator("#zones tbody tr").count() == 3
    zones([*logs, *save(tmp_path, e=harvest(2023, 900, "New"))], tmp_path / "two", units="us")
    with phone_page(browser) as page:
        page.goto((tmp_path / "two/zones.html").as_uri())
        page.click("a:text-is('New')")
        assert page.inner_text("h1") == "Zones of New" and "lb/ac" in page.inner_text("#years")


def test_dataframes_give_the_zones_that_their_files_give(tmp_path):
    years = {"a": harvest(2022), "b": harvest(2023)}
    from_files = zones(save(tmp_path, **years), tmp_path / "files")["fields"]
    assert zones(list(years.values()), tmp_path / "tables")["fields"] == from_files
    assert zones(pd.concat(years.values()), tmp_path / "table")["fields"] == from_files
