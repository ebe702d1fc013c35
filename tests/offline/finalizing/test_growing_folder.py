"""A folder of maps is used again and again through a season, and nothing in it may be lost."""

import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from yieldstream.offline import export
from yieldstream.offline import finalize as finalize_with_defaults

from tests.logs import START, log, passes, save

SMALL = {"across": 40, "along": 60}


def finalize(inputs, out, **options):
    return finalize_with_defaults(inputs, out, "G1.5", **{"report": False} | options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def listed(summary):
    """Each field's records by its folder, with copies counted once."""
    return {f["folder"]: f["records"] - f["removed"].get("duplicate", 0) for f in summary["fields"]}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "maps"


@pytest.fixture
def north():
    return log(passes(north=1000, field="North", crop="wheat"))


@pytest.fixture
def west(tmp_path):
    return save(tmp_path, west=log(passes(east=-900, field="West", **SMALL)))


def test_the_folder_grows_and_a_copy_is_never_touched(north, west, out, tmp_path, run):
    finalize(save(tmp_path, north=north), out, report=True)
    shutil.copytree(out / "north", out / "north-backup")
    before = contents(out / "north")
    summary = finalize(west, out, report=True, format="csv")
    assert listed(summary) == {"north": 1500, "west": 150}
    assert (summary["earlier_fields"], summary["warnings"]) == (["north"], [])
    assert [source["name"] for source in summary["sources"]] == ["north.csv", "west.csv"]
    assert "north/report.html" in (out / "report.html").read_text(encoding="utf-8")
    assert contents(out / "north") == before
    done = run("finalize", *west, "--out", out, "--prune", "--protocol", "PP", "--no-report")
    assert "Removed the earlier North (north/)" in done.stderr
    assert not (out / "north").exists()
    assert contents(out / "north-backup") == before


def test_a_field_goes_when_another_holds_its_records(north, out, tmp_path):
    finalize(save(tmp_path, early=north[:700]), out)
    summary = finalize(save(tmp_path, whole=north.assign(field="Hill")), out)
    assert listed(summary) == {"hill": 1500}
    assert "Removed the earlier North" in summary["warnings"][-1]
    assert not (out / "north").exists()


def test_another_year_or_place_under_one_name_gets_its_own_folder(north, out, tmp_path):
    finalize(save(tmp_path, day=north), out)
    next_year = log(passes(north=1000, seed=1, field="North", crop="wheat"), start="2025-07-18")
    assert listed(finalize(save(tmp_path, day=next_year), out)).keys() == {"north", "north-2025"}
    renamed = log(passes(north=1000, seed=2, field="Top", crop="oats"), start="2026-07-18")
    shutil.copytree(out, copy := tmp_path / "copy")
    fields = finalize(save(tmp_path, day=renamed), copy)["fields"]
    assert [field["ground"] for field in fields] == ["North"] * 3
    far = save(tmp_path, day=log(passes(east=900, north=1000, field="North", crop="wheat")))
    for _ in range(2):
        summary = finalize(far, out)
        assert listed(summary) == {"north": 1500, "north-2025": 1500, "north-2": 1500}
        assert not summary["warnings"]


def test_another_year_is_never_taken_for_a_copy(out, tmp_path):
    for year in (2024, 2025):
        summary = finalize(
            save(tmp_path, day=log(passes(seed=year, **SMALL), start=f"{year}-07-18")), out
        )
    assert [field["year"] for field in summary["fields"]] == [2024, 2025]


@pytest.mark.parametrize(
    ("files", "columns", "days"),
    [
        (("mon", "tue", "wed"), {"field": "North"}, ("2024-07-18", "2024-07-19", "2024-07-26")),
        (("mon", "tue", "wed"), {}, ("2024-12-30", "2024-12-31", "2025-01-02")),
        (("log", "log", "log"), {}, (None, None, None)),
    ],
)
def test_days_of_one_field_in_several_runs_are_one_field(out, tmp_path, files, columns, days):
    logs = []
    for n, (file, day) in enumerate(zip(files, days, strict=True)):
        part = passes(east=40 * n, across=40 + 8 * (n == 2), along=100, seed=n, **columns)
        logs += save(tmp_path / str(n), **{file: log(part, start=day and f"{day}T08:00:00Z")})
        summary = finalize_with_defaults(logs[-1], out, report=False)
    assert "join 2 earlier ones" in summary["warnings"][0]
    (whole,) = finalize_with_defaults(logs, tmp_path / "whole", report=False)["fields"]
    for again in (summary, finalize_with_defaults(logs[0], out, report=False)):
        (field,) = again["fields"]
        assert len(field["sources"]) == 3
        for key in ("records", "kept", "area_ha", "mass_kg"):
            assert field[key] == pytest.approx(whole[key], rel=1e-4)
        assert field["name"] == whole["name"] or files[0] == "log"


@pytest.mark.parametrize(
    ("first", "second", "start"),
    [
        ({"field": "North"}, {"field": "West", "east": 120}, START),
        ({"crop": "wheat"}, {"crop": "oats", "east": 120}, START),
    ],
)
def test_a_neighbour_is_not_joined(out, tmp_path, first, second, start):
    (folder,) = listed(finalize(save(tmp_path, a=log(passes(**first), start=start)), out))
    before = contents(out / folder)
    summary = finalize(save(tmp_path, b=log(passes(**second), start=start)), out)
    assert ([*listed(summary).values()], summary["warnings"]) == ([1500, 1500], [])
    assert contents(out / folder) == before


@pytest.mark.parametrize(
    ("year", "rows", "scaled"),
    [(2024, ["North"], True), (2023, ["North"], False), (2024, ["North", "Norht"], False)],
)
def test_a_late_weighbridge_total_reaches_an_earlier_field(west, out, tmp_path, year, rows, scaled):
    table = log(passes(field="North", **SMALL), start=f"{year}-07-18")
    (before,) = finalize(save(tmp_path, north=table), out)["fields"]
    summary = finalize(west, out, weighed=dict.fromkeys(["West", *rows], 1100))
    assert summary["fields"][0]["mass_kg"] == pytest.approx(1100 if scaled else before["mass_kg"])
    assert ("North" in str([summary["warnings"], summary["failed"]])) != scaled


def test_exports_among_the_logs_are_not_read_as_logs(west, tmp_path):
    finalize(tmp_path, tmp_path)
    export(tmp_path, tmp_path / "for-sms", "grid")
    assert [source["name"] for source in finalize(tmp_path, tmp_path)["sources"]] == ["west.csv"]


def test_a_total_stays_with_its_ground_when_the_log_is_renamed(out, tmp_path):
    table = log(passes(**SMALL))
    finalize(save(tmp_path, north=table), out, weighed={"north": 1200})
    (field,) = finalize(save(tmp_path, home=table), out)["fields"]
    assert (field["name"], field["mass_kg"]) == ("home", pytest.approx(1200))


def test_another_export_of_a_log_counts_once(north, out, tmp_path):
    finalize(save(tmp_path, monitor=north), out)
    again = north.round({"lon": 6, "lat": 6}).assign(yield_kg_ha=north.yield_kg_ha * 1.1 // 1)
    assert listed(finalize(save(tmp_path, office=again.drop(columns="time")), out)) == {
        "north": 1500
    }


@pytest.mark.parametrize("mended", [{"yield_unit": "t/ha"}, {"crs": "EPSG:32631"}])
def test_a_rerun_with_a_mended_unit_or_crs_replaces_its_field(out, tmp_path, mended):
    table = passes(east=400_000, north=4_600_000, kg_ha=50, field="North")
    logs = save(tmp_path, day=table.rename(columns={"yield_kg_ha": "yield"}).eval("y = y + 0.5"))
    options = {"yield_unit": "dt/ha", "crs": "EPSG:32630"}
    finalize(logs, out, **options)
    assert listed(finalize(logs, out, **options | mended)) == {"north": 1500}


@pytest.mark.parametrize("second_name", ["later", "first"])
def test_overlapping_logs_in_two_runs_make_the_whole_field(north, out, tmp_path, second_name):
    (whole,) = finalize(save(tmp_path, whole=north), tmp_path / "whole")["fields"]
    finalize(save(tmp_path, first=north[:1000]), out)
    second = save(tmp_path, **{second_name: north[600:]})
    for _ in range(2):
        summary = finalize(second, out)
        (field,) = summary["fields"]
        assert (listed(summary), field["area_ha"]) == ({"north": 1500}, whole["area_ha"])
        assert field["mass_kg"] == pytest.approx(whole["mass_kg"])
    assert listed(finalize(second, out, prune=True)) == {"north": 900}


def test_a_trimmed_log_replaces_the_field_and_the_old_records_are_kept(north, out, tmp_path):
    finalize(save(tmp_path, north=north), out, format="csv")
    summary = finalize(save(tmp_path, north=north[:-50]), out, format="csv")
    assert listed(summary) == {"north": 1450}
    assert "50 records" in summary["warnings"][0]
    assert len(pd.read_csv(out / "north/kept-1/records.csv")) == 1500


@pytest.mark.parametrize("pruned", [False, True])
def test_a_result_that_the_user_changed_is_kept(north, west, out, tmp_path, pruned):
    logs = save(tmp_path, north=north)
    finalize(logs, out)
    with closing(sqlite3.connect(out / "north/records.gpkg")) as database:
        database.execute("create table soil (ph real)")
    changed = (out / "north/records.gpkg").read_bytes()
    (out / "summary.json").write_text("{}")
    summary = finalize(west if pruned else logs, out, prune=pruned)
    assert "records.gpkg changed after" in summary["warnings"][0]
    assert contents(out / "north/kept-1") == {"records.gpkg": changed}
    assert contents(out / "kept-1") == {"summary.json": b"{}"}
    assert (out / "north/records.gpkg").exists() != pruned


def test_a_changed_shapefile_is_kept_with_all_its_parts(west, out):
    finalize(west, out, format="shp")
    with (out / "west/records.dbf").open("ab") as table:
        table.write(b" ")
    finalize(west, out)
    assert {"records.shp", "records.shx", "records.dbf"} <= contents(out / "west/kept-1").keys()
