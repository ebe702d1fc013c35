import json

import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import shapely
from pyproj import Transformer
from yieldstream.offline import clean, finalize, read
from yieldstream.stream.errors import InputError, OutputError, SettingsError

from tests import reference
from tests.logs import log, passes, save, track

LEVEL = "G1.0L2.5"


def records_of(path):
    if path.suffix == ".csv":
        table = pd.read_csv(path, dtype={"reason": str})
    elif path.suffix == ".parquet":
        table = pd.read_parquet(path)
    else:
        table = pyogrio.read_arrow(path)[1].to_pandas()
    return table.fillna({"reason": ""})


def files(folder):
    """When each result was written."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    paths = (
        path for path in paths if path.parent.name not in ("stored-logs", ".yieldstream-cache")
    )
    return {path.relative_to(folder).as_posix(): path.stat().st_mtime_ns for path in paths}


@pytest.fixture
def farm(tmp_path):
    north = log(passes(north=1000, field="North", crop="wheat"))
    south = log(passes(field="South", crop="barley", kg_ha=3000), start="2024-07-20")
    return save(tmp_path / "logs", north=north, south=south)


def test_a_real_log_and_its_journal_finalize_alike_and_as_published(shared, run, tmp_path):
    sample = shared / "data/agleader-soy/sample1.txt"
    run("replay", sample, "--journal", tmp_path / "j")
    tables, maps = [], []
    for source in (sample, tmp_path / "j"):
        out = tmp_path / f"from {source.stem}"
        (field,) = finalize(source, out, LEVEL, report=False)["fields"]
        assert field["records"] == 21_917 == field["kept"] + sum(field["removed"].values())
        tables.append(records_of(out / field["folder"] / "records.gpkg").drop(columns="source"))
        with rasterio.open(out / field["folder"] / "yield.tif") as raster:
            maps.append(raster.read())
    table = tables[0]
    pd.testing.assert_frame_equal(table, tables[1][table.columns])
    np.testing.assert_array_equal(*maps)
    assert table.record.tolist() == list(range(21_917))
    assert table.raw_kg_ha[table.raw_kg_ha > 0].median() == pytest.approx(3802, abs=1)
    x_m, y_m = Transformer.from_crs(4326, 32615, always_xy=True).transform(table.lon, table.lat)
    kept = reference.level(LEVEL, x_m, y_m, table.raw_kg_ha.to_numpy(), ceiling_kg_ha=12_000)
    np.testing.assert_array_equal(table.reason == "", kept)


def test_the_map_is_on_the_sentinel_grid_and_strays_do_not_stretch_it(tmp_path):
    table = log(passes(), track([9000], [0]))
    table.loc[7, ["lon", "lat"]] = 0, 0
    summary = finalize(save(tmp_path, one=table), tmp_path / "out", "raw", report=False)
    assert summary == json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["fields"][0]["removed"] == {"no_position": 1, "stray": 1}
    with rasterio.open(tmp_path / "out/one/yield.tif") as raster:
        assert raster.crs.to_epsg() == 32630
        assert raster.res == (10, 10)
        assert raster.bounds.left % 10 == raster.bounds.top % 10 == 0
        assert max(raster.shape) < 25
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert raster.tags()["basis"] == "as logged"
        mean, count, error, _ = raster.read()
        on = table.drop(index=[7, len(table) - 1])
        points = Transformer.from_crs(4326, 32630, always_xy=True).transform(on.lon, on.lat)
        pixels = on.groupby(list(rasterio.transform.rowcol(raster.transform, *points)))
    expected = pixels["yield_kg_ha"].agg(["mean", "count", "sem"])
    at = tuple(np.array(expected.index.tolist()).T)
    np.testing.assert_allclose(np.column_stack([mean[at], count[at], error[at]]), expected, 1e-5)
    assert count.sum() == len(on)


@pytest.mark.parametrize("format", ["gpkg", "csv", "shp", "parquet"])
def test_records_say_their_crs_and_basis_and_read_back(tmp_path, format):
    told = {"crop": "corn", "basis": "dry", "machine": "Röt", "header_down": 1, "width_m": 8}
    table = log(passes(field="North", standard_moisture_pct=15, **told))
    table.loc[3, ["lon", "lat"]] = np.nan
    source = save(tmp_path, one=table)
    finalize(source, tmp_path / "out", LEVEL, format=format, units="us", report=False)
    path = tmp_path / f"out/north/records.{format}"
    written = records_of(path)
    assert written.reason[3] == "no_position"
    assert set(written.basis) == {"dry"}
    np.testing.assert_allclose(written.raw_bu_ac, table.yield_kg_ha / 62.76766, rtol=1e-6)
    if format == "csv":
        assert set(written.crs) == {"EPSG:4326"}
    elif format == "parquet":
        assert shapely.from_wkb(written.geometry[0]).coords[0] == (table.lon[0], table.lat[0])
    else:
        about = pyogrio.read_info(path, force_total_bounds=True)
        assert about["crs"] == "EPSG:4326"
        assert about["total_bounds"][0] == table.lon.min()
    before, after = (read(each).records.drop(columns="source") for each in (source, path))
    pd.testing.assert_frame_equal(after[before.columns], before)


def test_hostile_field_names_stay_text(tmp_path):
    names = ["../x", "=1+1", "<b>", "CON", "summary.json", "x", "字" * 100, "a\\b:c"]
    legs = [passes(east=1000 * place, along=60, field=name) for place, name in enumerate(names)]
    out = tmp_path / "deep/out"
    summary = finalize(save(tmp_path, day=log(*legs)), out, "PP", format="csv", jobs=1)
    assert sorted(field["name"] for field in summary["fields"]) == sorted(names)
    assert [path.name for path in out.parent.iterdir()] == ["out"]
    folders = {field["name"]: out / field["folder"] for field in summary["fields"]}
    assert set(folders.values()) == {path.parent for path in out.rglob("yield.tif")}
    assert len(set(folders.values())) == len(names)
    assert set(records_of(folders["=1+1"] / "records.csv").field) == {"'=1+1"}
    assert "&lt;b&gt;" in (out / "report.html").read_text(encoding="utf-8")


def test_a_rerun_redoes_only_what_changed_and_removes_only_its_own(farm, tmp_path):
    out = tmp_path / "out"
    finalize(farm, out, LEVEL)
    (out / "south/notes.txt").write_text("mine")

    def redone(inputs, **settings):
        before = files(out)
        finalize(inputs, out, LEVEL, **settings)
        return {
            name[:5] for name, at in files(out).items() if "/" in name and before.get(name) != at
        }

    assert redone(farm) == set()
    pd.read_csv(farm[1])[:-50].to_csv(farm[1], index=False)
    assert redone(farm) == {"south"}
    (out / "north/yield.tif").write_bytes(b"damaged")
    assert redone(farm) == {"north"}
    assert redone(farm, weighed={"south": (7000, None)}) == {"south"}
    assert redone(farm, min_yield_kg_ha=600) == {"north", "south"}
    finalize(farm[:1], out, LEVEL, format="csv", report=False, prune=True)
    visible = {name for name in files(out) if not name.split("/")[-1].startswith(".")}
    assert {name for name in visible if "/kept-1/" not in name} == {
        *("summary.json", "north/records.csv", "north/yield.tif", "south/notes.txt")
    }


def test_an_interrupted_run_leaves_whole_fields_and_resumes(farm, tmp_path):
    def interrupt(stage, done, total):
        if (stage, done) == ("Fields done", 1):
            raise KeyboardInterrupt

    out = tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        finalize(farm, out, LEVEL, progress=interrupt)
    first = files(out)
    assert {name.split("/")[0] for name in first} == {"north"}
    assert len(finalize(farm, out, LEVEL)["fields"]) == 2
    assert first.items() <= files(out).items()


def test_the_users_files_are_never_replaced(farm, tmp_path):
    out = tmp_path / "out"
    (out / "north").mkdir(parents=True)
    for name in ("north/yield.tif", "report.html"):
        (out / name).write_text("mine")
    before = files(out)
    with pytest.raises(OutputError, match=r"report\.html is in the way"):
        finalize(farm, out, LEVEL)
    assert files(out) == before
    assert finalize(farm, out, LEVEL, report=False)["fields"][0]["folder"] == "north-2"
    assert before.items() <= files(out).items()


def test_results_inside_the_input_folder_are_not_read_again(farm):
    logs = farm[0].parent
    for out in (logs / "maps", logs):
        first, second = (finalize(logs, out, LEVEL)["fields"] for _ in range(2))
        assert first == second
        assert [field["records"] for field in second] == [1500, 1500]


def test_a_second_run_into_the_same_folder_is_refused(farm, tmp_path):
    def second_run(*_):
        with pytest.raises(OutputError, match="another yieldstream"):
            finalize(farm, tmp_path / "out", LEVEL)

    assert not finalize(farm, tmp_path / "out", LEVEL, progress=second_run)["failed"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b"", "empty"),
        (bytes(range(256)) * 20, "binary"),
        (b"lon,lat,yield_kg_ha\n0,0,5000\n", "position"),
    ],
)
def test_with_nothing_to_read_nothing_is_written(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.csv").write_bytes(content)
    with pytest.raises(InputError, match=rf"(?s)bad\.csv.*{cause}"):
        finalize(tmp_path / "bad.csv", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_bad_file_or_field_stops_nothing_else_and_costs_no_earlier_map(farm, run, tmp_path):
    out = tmp_path / "out"
    finalize(farm, out, "PP", report=False)
    farm[1].write_bytes(b"")
    third = save(tmp_path / "logs", west=log(passes(east=-900, field="West")))
    finalize([*farm, *third], out, "PP", report=False)
    (out / "west/records.csv").write_text("mine")
    done = run("finalize", *farm, *third, "--out", out, "--format", "csv", status=1)
    summary = json.loads((out / "summary.json").read_text())
    assert [field["name"] for field in summary["fields"]] == ["North", "South", "West"]
    assert [each.get("source") or each["field"] for each in summary["failed"]] == [
        "south.csv",
        "West",
    ]
    assert "south.csv: it is empty" in done.stderr
    assert done.stdout.startswith("North: kept")
    assert (out / "south/yield.tif").exists()


@pytest.mark.parametrize("protocol", ["auto", LEVEL])
def test_one_record_is_a_field(tmp_path, protocol):
    summary = finalize(save(tmp_path, one=log(track([0], [0]))), tmp_path / "out", protocol)
    assert (summary["failed"], summary["fields"][0]["kept"]) == ([], 1)


def test_a_field_with_nothing_kept_is_a_failure(tmp_path):
    summary = finalize(save(tmp_path, one=log(passes(kg_ha=0))), tmp_path / "out", LEVEL)
    assert summary["fields"][0]["mean_kg_ha"] is None
    assert [failure["field"] for failure in summary["failed"]] == ["one"]
    assert "No record was kept" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "text",
    [
        "field,mass_kg,moisture_pct\nNorth,12500,14.5\n",
        "Weighbridge 2024\n\nField;Mass (kg);Moisture %\n north ;12.500;14,5\n;;\n",
        'moisture_pct,field,mass_kg\n14,North,"6,250"\n15,NORTH,6250\n',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_weighbridge_totals_as_people_save_them(farm, tmp_path, text, encoding):
    (tmp_path / "w.csv").write_text(text, encoding=encoding)
    north, south = clean(read(farm), LEVEL, weighed=tmp_path / "w.csv").attrs["fields"]
    assert north["weighed"] == {"mass_kg": 12_500, "moisture_pct": 14.5}
    assert north["mass_kg"] == pytest.approx(12_500)
    assert south["weighed"] is None


def test_weighbridge_mistakes_are_named(farm, tmp_path):
    path = tmp_path / "w.csv"
    for rows, cause in (
        ("North,heavy,14", "heavy is no number"),
        ("North,-5,", "above 0"),
        ("", "no field"),
    ):
        path.write_text(f"field,mass_kg,moisture_pct\n{rows}\n")
        with pytest.raises(InputError, match=cause):
            finalize(farm, tmp_path / "out", LEVEL, weighed=path)
    path.write_text("field,mass_kg\nNort,9000\n")
    (failure,) = finalize(farm, tmp_path / "out", LEVEL, weighed=path, report=False)["failed"]
    assert "Nort. These fields were left unscaled: North, South" in failure["error"]


def test_every_weighbridge_row_that_matches_no_field_is_named(farm, tmp_path):
    totals = {"North": (8000,), "Norht": (4000,), "South": (7000,), "Marsh": (9000,)}
    summary = finalize(farm, tmp_path / "out", "PP", weighed=totals, report=False)
    (failure,) = summary["failed"]
    assert "Norht, Marsh. These fields were left unscaled: North." in failure["error"]
    assert [bool(field["weighed"]) for field in summary["fields"]] == [False, True]
    with pytest.raises(InputError, match="Norht"):
        clean(farm, "PP", weighed=totals)
    del totals["Norht"]
    summary = finalize(farm, tmp_path / "out", "PP", weighed=totals, report=False)
    assert not summary["failed"]
    assert summary["warnings"] == ["these weighbridge rows match no field: Marsh."]
    again = finalize(farm, tmp_path / "out", "PP", report=False)
    assert ([field["mass_kg"] for field in again["fields"]], again["warnings"]) == (
        pytest.approx([8000, 7000]),
        [],
    )


def test_one_total_is_divided_between_two_moisture_bases(tmp_path):
    dry = log(passes(across=80, field="Home", basis="dry", standard_moisture_pct=14))
    logs = save(tmp_path, a=dry, b=log(passes(east=80, across=40, field="Home"), start=None))
    totals = {"Home": (15_000, None)}
    cleaned = clean(logs, "PP", weighed=totals).attrs["fields"]
    written = finalize(logs, tmp_path / "out", "PP", weighed=totals, report=False)["fields"]
    for fields in (cleaned, written):
        assert [field["mass_kg"] for field in fields] == pytest.approx([10_000, 5000], rel=0.05)
        assert sum(field["mass_kg"] for field in fields) == pytest.approx(15_000)
        assert len({field["estimates"]["weighbridge_factor"] for field in fields}) == 1
        assert "total is divided" in fields[1]["warnings"][-1]


def test_clean_gives_what_finalize_writes(farm, tmp_path):
    table = clean(read(farm[::-1]))
    assert list(table.source.unique()) == ["south.csv", "north.csv"]
    summary = finalize(farm, tmp_path / "out", format="parquet", report=False)
    for field in summary["fields"]:
        written = records_of(tmp_path / "out" / field["folder"] / "records.parquet")
        own = table[table.field == field["name"]].reset_index(drop=True)
        pd.testing.assert_frame_equal(own, written.drop(columns="geometry"))
    with pytest.raises(SettingsError, match="unknown setting 'radius'"):
        clean(read(farm), radius=3)


def test_isoxml_masses_agree_with_the_task_totals_or_say_why_not(shared, tmp_path):
    summary = finalize(shared / "data/isoxml-claas", tmp_path, LEVEL)
    (entry,) = summary["task_totals"]
    assert entry["task_mass_kg"] == 258_271
    assert entry["map_mass_kg"] == summary["fields"][0]["mass_kg"]
    assert (entry["why"] is None) == (abs(entry["map_mass_kg"] / 258_271 - 1) <= 0.05)
    assert "258.3" in (tmp_path / "report.html").read_text(encoding="utf-8")
