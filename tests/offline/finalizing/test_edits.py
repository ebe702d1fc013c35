"""Edits are the user's data: every rerun applies them, and nothing overwrites them."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from pyproj import Transformer
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Scenario
from yieldstream.offline import clean, finalize, read
from yieldstream.offline.finalizing.editing import EditingSession
from yieldstream.offline.outputs.saved import saved_fields
from yieldstream.stream.errors import InputError, OutputError, SettingsError
from yieldstream.stream.reasons import Reason

from tests.logs import log, passes, save

OPTIONS = {"format": "parquet", "report": False}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    simulate(Scenario(seed=2, hectares=3)).write_csv(folder / "north.csv")
    finalize(folder / "north.csv", folder / "maps", **OPTIONS)
    return folder


@pytest.fixture
def farm(made, tmp_path):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    return tmp_path


def records(farm):
    return pd.read_parquet(farm / "maps/north/records.parquet")


def opened(farm):
    return EditingSession(saved_fields(farm / "maps")[0])


def a_pass(session):
    numbers = session.passes()
    return np.flatnonzero(numbers == np.bincount(numbers[session.outcome.reasons == 0]).argmax())


def middle(table):
    (west, east), (south, north) = (table[axis].quantile([0.3, 0.6]) for axis in ("lon", "lat"))
    return shapely.box(west + 1e-10, south + 1e-10, east + 1e-10, north + 1e-10)


def feature(shape, **properties):
    return {"type": "Feature", "properties": properties, "geometry": shape.__geo_interface__}


def write_edits(path, *features, **others):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features, **others}))


def test_saved_edits_outlast_a_renamed_and_re_exported_log(farm):
    session = opened(farm)
    before, rows = session.outcome, a_pass(session)
    session.change_settings({"delay_s": {"": 9}})
    turns = np.flatnonzero(session.outcome.reasons == Reason.PASS_START)[:30]
    undisturbed = session.outcome
    session.overrule("remove", rows)
    assert session.outcome.summary["area_ha"] == pytest.approx(undisturbed.summary["area_ha"])
    assert np.array_equal(
        *(np.isnan(each.map.yield_kg_ha) for each in (session.outcome, undisturbed))
    )
    session.overrule("keep", turns)
    assert records(farm).reason.eq("").sum() == before.summary["kept"]
    session.save()
    saved, text = records(farm), (farm / "maps/edits.geojson").read_bytes()
    assert saved.reason[turns].eq("").all() and saved.reason[np.setdiff1d(rows, turns)].ne("").all()
    (told,) = json.loads((farm / "maps/summary.json").read_text())["fields"]
    assert (told["removed"]["by_hand"], told["edits"]["kept"]) == (
        told["edits"]["removed"],
        len(turns),
    )

    (rerun,) = finalize(farm / "north.csv", farm / "maps", **OPTIONS)["fields"]
    pd.testing.assert_frame_equal(records(farm), saved)
    assert rerun == told
    again = pd.read_csv(farm / "north.csv").round({"lon": 6, "lat": 6}).assign(field="Hill")
    (rerun,) = finalize(save(farm, other=again[5:]), farm / "maps", **OPTIONS)["fields"]
    assert list(rerun["delay_s"].values()) == [9]
    assert rerun["removed"]["by_hand"] == pytest.approx(told["removed"]["by_hand"], abs=5)
    assert (farm / "maps/edits.geojson").read_bytes() == text


def test_undo_redo_and_reset(farm):
    session = opened(farm)
    masses, rows = [session.outcome.summary["mass_kg"]], a_pass(session)
    session.overrule("remove", rows)
    masses.append(session.outcome.summary["mass_kg"])
    session.change_settings({"gain": {session.field.machines[1][0]: 1.25}})
    assert session.outcome.summary["mass_kg"] == pytest.approx(masses[1] / 1.25, rel=0.01)
    with pytest.raises(SettingsError, match="delay"):
        session.change_settings({"delay_s": {"": 999}})
    for step, mass_kg in (
        (session.undo, masses[1]),
        (session.undo, masses[0]),
        (session.redo, masses[1]),
    ):
        step()
        assert session.outcome.summary["mass_kg"] == mass_kg
    session.overrule("reset", rows)
    assert session.outcome.summary["mass_kg"] == masses[0] != masses[1]
    session.redo()
    assert session.outcome.summary["mass_kg"] == masses[0]


@pytest.mark.parametrize("renames_before_the_kill", (0, 1, 3, 5, 7))
def test_a_save_that_is_cut_short_loses_no_earlier_edit(farm, monkeypatch, renames_before_the_kill):
    table, path = records(farm), farm / "maps/edits.geojson"
    own = feature(middle(table), action="remove", note="flooded") | {"id": 7}
    write_edits(path, own, name="my layer")
    session, replace, renames = opened(farm), os.replace, []
    session.overrule("remove", a_pass(session))

    def dying(*paths):
        if len(renames) == renames_before_the_kill:
            raise KeyboardInterrupt
        renames.append(replace(*paths))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", dying)
        session.save()
    held = json.loads(path.read_text())
    assert (held["name"], held["features"][0]) == ("my layer", json.loads(json.dumps(own)))
    assert len(held["features"]) == 1 + (renames_before_the_kill > 0)
    summary = finalize(farm / "north.csv", farm / "maps", **OPTIONS)
    assert not summary["warnings"] and not list(farm.rglob("kept-*"))
    assert (
        records(farm).reason[shapely.contains_xy(middle(table), table.lon, table.lat)].ne("").all()
    )


def test_a_save_during_a_run_is_refused_and_can_be_repeated(farm):
    session = opened(farm)
    session.overrule("remove", a_pass(session))

    def try_to_save(*_):
        with pytest.raises(OutputError, match="another yieldstream"):
            session.save()

    finalize(farm / "north.csv", farm / "maps", progress=try_to_save, max_turn_deg_m=9, **OPTIONS)
    session.save()
    assert session.saved.summary["settings"]["max_turn_deg_m"] == 9
    assert records(farm).reason.eq("by_hand").any()


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson"])
def test_polygons_from_a_gis_in_any_crs(farm, suffix):
    before, path = records(farm), farm / f"drawn.{suffix}"
    project = Transformer.from_crs(4326, 3857, always_xy=True).transform
    shape = shapely.transform(middle(before), project, interleaved=False)
    wkb, actions = np.array([shape.wkb], object), [np.array([" Remove"], object)]
    pyogrio.raw.write(path, wkb, actions, ["ACTION"], geometry_type="Polygon", crs="EPSG:3857")
    finalize(farm / "north.csv", farm / "maps", edits=path, **OPTIONS)
    inside = shapely.contains_xy(middle(before), before.lon, before.lat)
    expected = before.reason.mask(inside & before.reason.eq(""), "by_hand")
    assert records(farm).reason.tolist() == expected.tolist()
    assert not (farm / "maps/edits.geojson").exists()
    assert (
        (opened(farm).outcome.reasons == Reason.BY_HAND).sum() == expected.eq("by_hand").sum() > 50
    )


def test_a_drawn_polygon_that_holds_no_record_is_named(farm):
    shapes = middle(records(farm)), shapely.box(1, 1, 2, 2)
    write_edits(path := farm / "drawn.json", *(feature(each, action="remove") for each in shapes))
    for _ in range(2):
        (warning,) = finalize(farm / "north.csv", farm / "maps", edits=path, **OPTIONS)["warnings"]
        assert "match no record: 2." in warning
    assert clean(farm / "north.csv", edits=path).attrs["warnings"] == [warning]


def test_an_earlier_field_takes_new_edits_without_its_log(farm):
    shape = middle(records(farm))
    write_edits(farm / "maps/edits.geojson", feature(shape, action="remove", year=1999))
    west = save(farm, west=log(passes(east=-9000, across=40, along=60, field="West")))
    assert finalize(west, farm / "maps", **OPTIONS)["fields"][0]["edits"] is None
    write_edits(farm / "maps/edits.geojson", feature(shape, action="remove"))
    assert finalize(west, farm / "maps", **OPTIONS)["fields"][0]["removed"]["by_hand"] > 50
    (farm / "maps/edits.geojson").unlink()
    assert "by_hand" not in finalize(west, farm / "maps", **OPTIONS)["fields"][0]["removed"]


def test_records_without_times_are_found_by_position_alone(tmp_path):
    finalize(
        save(tmp_path, a=log(passes(field="North"), start=None)), tmp_path / "maps", "PP", **OPTIONS
    )
    session = opened(tmp_path)
    session.overrule("remove", np.arange(100, 200))
    session.save()
    for north_m, count in ((0, 100), (0.5, 0)):
        logs = save(tmp_path, b=log(passes(north=north_m, field="North"), start=None))
        (field,) = finalize(logs, tmp_path / "maps", "PP", prune=True, **OPTIONS)["fields"]
        assert field["removed"].get("by_hand", 0) == count
    assert "was not applied" in field["warnings"][-1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"features": [', "cannot read the edits"),
        ([feature(shapely.box(1, 1, 2, 2), action="delete")], "feature 1: its `action`"),
        ([feature(shapely.box(4e5, 4e6, 5e5, 5e6), action="keep")], "not WGS 84"),
        ([feature(shapely.LineString([(1, 1), (2, 2)]), action="keep")], "must be a polygon"),
        ([feature(shapely.Point(1, 1), action="settings", settings={"a": 1})], "unknown setting"),
    ],
)
def test_a_damaged_edits_file_stops_the_run_and_is_left_alone(farm, content, cause):
    text = content if isinstance(content, str) else json.dumps({"features": content})
    (farm / "maps/edits.geojson").write_text(text)
    with pytest.raises(InputError, match=cause):
        finalize(farm / "north.csv", farm / "maps", **OPTIONS)
    assert (farm / "maps/edits.geojson").read_text() == text


def test_a_field_of_version_0_1_0_can_be_edited(tmp_path):
    shutil.copytree(Path(__file__).with_name("maps-0.1.0"), tmp_path / "maps")
    session = opened(tmp_path)
    session.overrule("remove", np.arange(30))
    session.save()
    north, south = json.loads((tmp_path / "maps/summary.json").read_text())["fields"]
    assert (north["settings"]["protocol"], south["kept"]) == ("G1.5", 146)
    assert pd.read_csv(tmp_path / "maps/north/records.csv").reason[:30].notna().all()


def test_an_edited_table_goes_back_in(farm):
    table = clean(farm / "north.csv")
    (first,) = table.attrs["fields"]
    rows = table.index[table.reason == ""][200:260]
    table.loc[rows, "reason"] = "by_hand"
    assert clean(table).query("reason == 'by_hand'").index.tolist() == rows.tolist()
    (field,) = finalize(table, farm / "out", **OPTIONS)["fields"]
    assert (field["name"], field["kept"]) == ("North", first["kept"] - 60)
    logged = read(farm / "north.csv").records
    (halved,) = clean(logged.eval("yield_kg_ha = yield_kg_ha / 2")).attrs["fields"]
    assert halved["mass_kg"] == pytest.approx(first["mass_kg"] / 2, rel=0.01)


@pytest.mark.parametrize(("wrong", "said"), [(3, "match no record: 1."), (1, "only 2 of its 3")])
def test_an_edit_whose_times_match_no_record_is_named(farm, wrong, said):
    rows = records(farm).query("reason == ''")[100:103]
    time_s = [moment.timestamp() + 3600 * (n < wrong) for n, moment in enumerate(rows["time"])]
    edit = feature(shapely.multipoints(rows[["lon", "lat"]]), action="remove", time_s=time_s)
    (farm / "maps/edits.geojson").write_text(json.dumps(edit))
    (warning,) = finalize(farm / "north.csv", farm / "maps", **OPTIONS)["warnings"]
    assert "edits.geojson" in warning and said in warning


def test_polygons_beside_another_layer_outlast_the_next_days_log(tmp_path):
    first, second = (log(passes(east=40 * n, across=40), start=f"2024-07-1{n}") for n in (0, 1))
    drawn, wkb = tmp_path / "farm.gpkg", np.array([middle(first).wkb], object)
    for layer, column, text in (("fields", "name", "North"), ("edits", "Action", "Remove")):
        about = {"layer": layer, "crs": "EPSG:4326", "geometry_type": "Polygon"}
        pyogrio.raw.write(drawn, wkb, [np.array([text], object)], [column], **about)
    options = OPTIONS | {"out": tmp_path / "maps", "protocol": "raw"}
    (before,) = finalize(save(tmp_path, mon=first), edits=drawn, **options)["fields"]
    (after,) = finalize(save(tmp_path, tue=second), **options)["fields"]
    assert after["records"] == 1000
    assert after["edits"]["removed"] == before["edits"]["removed"] > 0


def test_a_gain_outlasts_the_file_that_its_machine_was_named_after(tmp_path):
    table, maps = log(passes(across=40, field="North")), tmp_path / "maps"
    finalize(save(tmp_path, monitor=table), maps, **OPTIONS)
    session = opened(tmp_path)
    session.change_settings({"gain": {"monitor.csv": 1.1}, "delay_s": {"red": 1, "green": 2}})
    session.save()
    (field,) = finalize(save(tmp_path, renamed=table), maps, prune=True, **OPTIONS)["fields"]
    assert field["gain"] == {"renamed.csv": 1.1}
    assert any("name a machine 'red'" in warning for warning in field["warnings"])
    (field,) = finalize(tmp_path / "renamed.csv", maps, "PP", **OPTIONS)["fields"]
    assert any("gain has no effect" in warning for warning in field["warnings"])
