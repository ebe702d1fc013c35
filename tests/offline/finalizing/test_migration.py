"""The folders of maps here were written by releases 0.1.0 and 0.2.0, from made-up logs."""

import json
import shutil
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from yieldstream.offline import export
from yieldstream.offline.outputs.saved import saved_fields

from tests.logs import log, passes, save
from tests.offline.finalizing.support import SMALL, delete_hidden, finalize, kill_before_rename

SAME = "folder", "crop", "year", "records", "kept", "removed", "weighed"


def released(version, tmp_path):
    maps = shutil.copytree(Path(__file__).with_name(f"maps-{version}"), tmp_path / "maps")
    return maps, json.loads((maps / "summary.json").read_text())["fields"]


def assert_whole(maps, before):
    now = {saved.folder.name: saved.summary for saved in saved_fields(maps)}
    for old in before:
        new = now[old["folder"]]
        assert [new[key] for key in SAME] == [old[key] for key in SAME]
        assert new["mass_kg"] == pytest.approx(old["mass_kg"], rel=1e-3)
        # Version 0.2.0 gave two years of one ground the same name.
        assert new["name"] in (old["name"], f"{old['name']} {old['year']}")


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_a_released_folder_opens_whole_and_no_longer_needs_its_results(version, tmp_path):
    maps, before = released(version, tmp_path)
    assert len(export(maps, tmp_path / "out", "grid", jobs=1)["files"]) == len(before)
    assert_whole(maps, before)
    for old in before:
        shutil.rmtree(maps / old["folder"])
    delete_hidden(maps)
    west = save(tmp_path, west=log(passes(east=-900, field="West", **SMALL)))
    summary = finalize(west, maps, "PP", min_yield_kg_ha=4900)
    assert (len(summary["fields"]), summary["warnings"]) == (len(before) + 1, [])
    assert_whole(maps, before)


@pytest.mark.parametrize("renames", [3, 8, 13, 17])
def test_a_migration_that_is_killed_is_finished_by_the_next_command(tmp_path, renames):
    maps, before = released("0.2.0", tmp_path)
    command = partial(export, maps, tmp_path / "out", "grid", jobs=1)
    assert kill_before_rename(renames, maps, command)
    command()
    assert_whole(maps, before)


def test_a_released_folder_without_its_hidden_files_keeps_its_edits_and_weights(tmp_path):
    maps, before = released("0.2.0", tmp_path)
    delete_hidden(maps)
    export(maps, tmp_path / "out", "grid", jobs=1)
    assert_whole(maps, [old for old in before if old["name"] == "North"])
    assert len(saved_fields(maps)) == len(before)


@pytest.mark.parametrize(("version", "file"), [("0.1.0", "north"), ("0.2.0", "day")])
def test_a_migrated_log_can_be_given_again_and_grow(version, file, tmp_path):
    maps, before = released(version, tmp_path)
    north = passes(north=1000, field="North", crop="wheat", across=48, along=60)
    south = passes(seed=1, field="South", crop="wheat", **SMALL)
    table = (
        log(north)
        if version == "0.1.0"
        else pd.concat([log(north[:150], south), log(north[150:], start="2024-07-19")])
    )
    summary = finalize(save(tmp_path, **{file: table}), maps)
    records = {field["folder"]: field["records"] for field in summary["fields"]}
    assert records == {old["folder"]: old["records"] for old in before} | {"north": 180}


def test_a_field_that_has_lost_its_records_is_left_as_it_is(tmp_path):
    maps, _ = released("0.2.0", tmp_path)
    (maps / "hill/records.parquet").unlink()
    drawn = (maps / "hill/yield.tif").read_bytes()
    for _ in range(2):
        summary = finalize([], maps)
        assert "Hill is left as it is" in summary["warnings"][0]
        assert (maps / "hill/yield.tif").read_bytes() == drawn
