"""The review's drafts on disk, and the outlines of its `field` edits."""

import shutil
from itertools import count

import numpy as np
import pytest
import shapely
from yieldstream.offline import finalize
from yieldstream.offline.finalizing import editing
from yieldstream.offline.finalizing.draft_fields import FieldDrafter
from yieldstream.offline.finalizing.draft_folder import DraftedFolder
from yieldstream.offline.finalizing.draft_outlines import outline
from yieldstream.offline.finalizing.drafts import new_draft
from yieldstream.offline.outputs.saved import saved_fields
from yieldstream.stream.errors import InputError, SettingsError

from tests.logs import log, passes, save
from tests.offline.finalizing.support import kill_before_rename
from tests.review_kit import OPTIONS, features, make_farm, numbered_field, removed_rows, results


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return make_farm(tmp_path_factory.mktemp("made"))


@pytest.fixture
def maps(made, tmp_path):
    return shutil.copytree(made, tmp_path / "maps")


def remove(folder, name, rows):
    with folder.current():
        source = folder.fields[name]
        feature = editing.field_feature(folder.preview(source).field, "remove", np.array(rows))
        folder.add(source, [new_draft("verdict", source, feature)])


def state(folder, name, method, *arguments):
    with folder.current():
        source = folder.fields[name]
        drafter = FieldDrafter(folder.preview(source), folder.fields, folder.drafts)
        folder.add(source, [getattr(drafter, method)(*arguments)])


def set_gain(folder, name, **gain):
    with folder.current():
        source = folder.fields[name]
        folder.add(source, folder.settings_drafts(source, {"gain": gain}))


def save_field(folder, name):
    with folder.current():
        folder.save(folder.fields[name])


def test_a_kill_at_any_point_of_a_save_neither_loses_nor_doubles_a_draft(maps, tmp_path):
    folder, outcomes = DraftedFolder(maps), []
    remove(folder, "north", range(10))
    remove(folder, "south", range(5))
    for number in count():
        copy = shutil.copytree(maps, tmp_path / str(number))
        killed = DraftedFolder(copy)
        if not kill_before_rename(number, copy, lambda own=killed: save_field(own, "north")):
            break
        with DraftedFolder(copy).current():
            saved, unsaved = features(copy, "edits"), features(copy, "unsaved-edits")
        assert [each["properties"]["field"] for each in (*saved, *unsaved)] == ["North", "South"]
        assert removed_rows(copy, "north") == set(range(10 * len(saved)))
        outcomes.append(len(saved))
    assert outcomes[:3] == [0, 1, 1]


def test_two_reviews_and_a_script_keep_each_others_work(maps):
    one, two = DraftedFolder(maps), DraftedFolder(maps)
    set_gain(one, "north", red=1.1)
    remove(two, "south", range(5))
    remove(one, "middle", range(7))
    before = sorted(maps.iterdir()), features(maps, "unsaved-edits")
    session = editing.EditingSession(saved_fields(maps)[1])
    session.change_settings({"gain": {"green": 0.9}})
    assert (sorted(maps.iterdir()), features(maps, "unsaved-edits")) == before
    session.save()
    for folder, name in ((two, "north"), (one, "south"), (two, "middle")):
        save_field(folder, name)
    assert results(maps)["North"]["gain"] == {"red": 1.1, "green": 0.9}
    assert [len(removed_rows(maps, name)) for name in ("south", "middle")] == [5, 7]


def test_opening_fields_plans_the_folder_once(maps, monkeypatch):
    plans, update = [], editing.updated_fields
    monkeypatch.setattr(editing, "updated_fields", lambda *given: plans.append(1) or update(*given))
    assert [editing.EditingSession(each).field.name for each in saved_fields(maps)] == [
        *results(maps)
    ]
    assert len(plans) == 1


@pytest.mark.parametrize("timed", [True, False])
def test_drafts_follow_their_records_into_both_parts_of_a_split(tmp_path, timed):
    table, maps = numbered_field(0, "North"), tmp_path / "maps"
    table = table if timed else table.drop(columns="time")
    finalize(save(tmp_path, north=table), maps, skip="field,local,motion,ends", **OPTIONS)
    folder = DraftedFolder(maps)
    set_gain(folder, "north", red=1.1)
    remove(folder, "north", range(140, 170))
    aside = (maps / "unsaved-edits.geojson").rename(tmp_path / "aside")
    state(folder, "north", "split", np.arange(150, 300), "East")
    save_field(folder, "north")
    aside.rename(maps / "unsaved-edits.geojson")

    save_field(folder, "east")
    assert (removed_rows(maps, "north"), removed_rows(maps, "east")) == (set(), {*range(150, 170)})
    save_field(folder, "north")
    assert removed_rows(maps, "north") == {*range(140, 150)}
    made = results(maps)
    assert (made["North"]["gain"], made["East"]["gain"]) == ({"red": 1.1}, {"green": 1})
    assert not [text for each in made.values() for text in each["warnings"] if "machine" in text]


def test_a_saved_edit_without_times_outlasts_a_split(tmp_path):
    table, maps = numbered_field(0, "North").drop(columns="time"), tmp_path / "maps"
    finalize(save(tmp_path, north=table), maps, "raw", **OPTIONS)
    folder = DraftedFolder(maps)
    remove(folder, "north", range(140, 170))
    state(folder, "north", "split", np.arange(150, 300), "East")
    state(folder, "north", "rename", "West")
    save_field(folder, "north")
    assert removed_rows(maps, "west") == {*range(140, 150)}
    assert removed_rows(maps, "east") == {*range(150, 170)}


def test_a_renamed_field_takes_in_its_uncut_middle_but_no_later_neighbour(tmp_path):
    whole, maps = passes(across=240, along=240, field="Home"), tmp_path / "maps"
    is_middle = whole.x.between(40, 200) & whole.y.between(40, 200)
    finalize(save(tmp_path, mon=log(whole[~is_middle])), maps, "raw", **OPTIONS)
    folder = DraftedFolder(maps)
    state(folder, "home", "rename", "Hill")
    save_field(folder, "home")
    later = log(whole[is_middle], passes(east=240, field="Next"), start="2024-07-19")
    finalize(save(tmp_path, tue=later), maps, "raw", **OPTIONS)
    counts = {name: each["records"] for name, each in results(maps).items()}
    assert counts == {"Hill": len(whole), "Next": 1500}


def test_two_crops_on_one_ground_cannot_be_outlined_apart(tmp_path):
    cuts = {"barley": "2024-06-10", "soybeans": "2024-10-20"}
    logs = {crop: log(passes(across=40, crop=crop), start=day) for crop, day in cuts.items()}
    first, _ = finalize(save(tmp_path, **logs), tmp_path / "maps", "raw", **OPTIONS)["fields"]
    with pytest.raises(SettingsError, match="same ground in the same year"):
        state(DraftedFolder(tmp_path / "maps"), first["folder"], "rename", "Hill")


@pytest.mark.parametrize("seed", range(6))
def test_an_outline_holds_the_meant_positions_and_no_others(seed):
    random = np.random.default_rng(seed)
    points = passes(across=300, along=300, step=3)[["x", "y"]].to_numpy()
    points = points + random.normal([5e5, 46e5], 0.5, points.shape)
    lasso = shapely.make_valid(shapely.Polygon(points[random.choice(len(points), 7)] + 0.1))
    is_meant = shapely.intersects_xy(lasso, *points.T) ^ bool(seed % 2)
    drawn = outline(points[is_meant], points[~is_meant])
    assert np.array_equal(shapely.intersects_xy(drawn, *points.T), is_meant)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(("\n]}", ""), "cannot read the edits"), (('"draft"', '"other"'), "feature 1: it lacks")],
)
def test_a_damaged_file_of_drafts_is_named_and_left_alone(maps, damage, cause):
    remove(DraftedFolder(maps), "north", range(10))
    path = maps / "unsaved-edits.geojson"
    path.write_text(text := path.read_text().replace(*damage))
    with pytest.raises(InputError, match=cause):
        remove(DraftedFolder(maps), "south", range(10))
    assert path.read_text() == text
