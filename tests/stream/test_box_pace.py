"""A finished field's map follows from its records, and not from how or when they came."""

import json
import random
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import rasterio
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.monitor import Monitor
from yieldstream.firmware_sim.scenario import Machine, Scenario
from yieldstream.stream import Status, replay
from yieldstream.stream.live.fields import work
from yieldstream.stream.live.fields.store import FILE_NAME
from yieldstream.stream.live.ordering import in_order_driven

from tests.cab_kit import offered, write_journal
from tests.fleet_kit import cut_together, fetch
from tests.stream_kit import Box, passes, read_verdicts

MACHINES = Machine("green", gain=1.2, delay_s=11), Machine("red", delay_s=8)


@pytest.fixture(scope="module", autouse=True)
def small_pieces():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(work, "PIECE", work.PIECE._replace(least=1200, most=2400))
        yield


@pytest.fixture(scope="module")
def harvest():
    return simulate(Scenario(hectares=5, machines=MACHINES))


@pytest.fixture(scope="module")
def at_once(harvest, tmp_path_factory):
    with Box(folder := tmp_path_factory.mktemp("at_once")) as box:
        box.take(harvest.records())
        box.stop()
    return box.fields[0], only_map(folder)


def summary(folder):
    return json.loads((folder / "maps/summary.json").read_text())["fields"]


def only_map(folder):
    [field] = summary(folder)
    with rasterio.open(folder / "maps" / field["folder"] / "yield.tif") as raster:
        return raster.read()


def test_the_machines_of_a_field_in_pieces_get_their_own_delays_and_gains(harvest, at_once):
    field, _ = at_once
    assert field["delay_s"] == pytest.approx({"green": 11, "red": 8}, abs=1.5)
    assert field["gain"]["green"] / field["gain"]["red"] == pytest.approx(1.2, abs=0.03)
    assert field["area_ha"] == pytest.approx(harvest.truth.area_ha, rel=0.03)


def test_drafts_pauses_and_a_kill_leave_no_trace_in_the_finished_map(harvest, at_once, tmp_path):
    records = list(harvest.records())
    with Box(tmp_path) as box:
        box.cut_in_time(records[:1500], turn_s=300)
        assert box.field["state"] == "cutting"
        box.wait(9)
        assert box.field["state"] == "resting"
    with Box(tmp_path) as box:
        box.cut_in_time(records[1500:], turn_s=400)
        box.stop()
    assert box.field["state"] == "finished"
    np.testing.assert_array_equal(only_map(tmp_path), at_once[1])


def test_two_boxes_with_a_broken_link_end_with_the_map_of_all_records(harvest, at_once, tmp_path):
    def is_linked(turn, *_):
        return turn % 2

    boxes = cut_together(harvest.records(), tmp_path, is_linked, turn_s=600)
    for name, box in boxes.items():
        np.testing.assert_array_equal(only_map(tmp_path / name), at_once[1])
        verdicts = read_verdicts(tmp_path / name / "verdicts")
        settled = sorted(each["record"] for each in verdicts if each["stage"] == "settled")
        assert settled == list(range(box.journal.next_number))


def test_a_peer_counts_once_over_restarts_and_a_lost_cache_and_shows_where_it_is(tmp_path):
    lanes = list(passes(666))
    write_journal(tmp_path / "peer", [r._replace(machine="red") for r in lanes[333:]])
    with Box(tmp_path, records_a_tick=400) as box, offered(tmp_path / "peer") as url:
        box.cut(lanes[:333])
        alone_ha = box.field["area_ha"]
        fetch(url, box)
        box.wait(3)
        assert box.field["area_ha"] == pytest.approx(2 * alone_ha, rel=0.03)
        machines = box.status.snapshot()["machines"]
        assert [(m["name"], m["is_own"], round(m["heading_deg"])) for m in machines] == [
            ("combine", True, 0),
            ("red", False, 180),
        ]
        assert machines[1]["east_m"] - machines[0]["east_m"] == pytest.approx(27, abs=5)
        assert box.status.spans_of(box.field["id"]) == [(0, 333)]
        box.stop()
    for is_cache_lost in (False, True):
        if is_cache_lost:
            (tmp_path / "j" / FILE_NAME).unlink()
        with Box(tmp_path) as again:
            again.stop()
        assert again.field["mass_kg"] == box.field["mass_kg"]
        assert again.status.snapshot()["counts"]["journal_records"] == 333


def test_two_boxes_that_give_their_machines_one_name_are_two_machines(tmp_path):
    own, other = list(passes(333)), list(passes(333, lon=-4.7 + 27 / 83_155))
    write_journal(tmp_path / "peer", other)
    with Box(tmp_path, records_a_tick=400) as box, offered(tmp_path / "peer") as url:
        fetch(url, box)
        box.cut(own)
        assert sorted(box.field["gain"]) == ["combine", "combine 2"]


def test_a_peers_other_field_neither_ends_nor_replaces_the_field_under_way(tmp_path):
    write_journal(tmp_path / "peer", passes(1200, lat=41.7, machine="red", field="Far"))
    with Box(tmp_path, records_a_tick=400) as box, offered(tmp_path / "peer") as url:
        box.cut(passes(222))
        fetch(url, box)
        box.wait(1)
        assert (box.field["name"], box.field["state"], len(box.fields)) == ("North", "cutting", 2)


@pytest.mark.parametrize("has_spare", [True, False])
def test_a_journal_folder_that_is_moved_while_the_box_is_off_costs_no_map(tmp_path, has_spare):
    records = list(passes(777))
    with Box(tmp_path, records_a_tick=700) as box:
        box.cut(records[:666])
        before_ha = box.field["area_ha"]
    shutil.move(tmp_path / "j", tmp_path / "office")
    if not has_spare:
        (tmp_path / "maps" / FILE_NAME).unlink()
    with Box(tmp_path, records_a_tick=700) as box:
        # Without the spare, the new map begins where the old one did, and so seems to be its heir.
        box.cut(records[666:] if has_spare else records[:111])
        box.stop()
    areas = [field["area_ha"] / before_ha for field in summary(tmp_path)]
    assert areas == pytest.approx([7 / 6] if has_spare else [1, 1 / 6], abs=0.03)


@pytest.mark.parametrize("key", ["time_s", "sequence"])
def test_records_that_an_export_has_sorted_otherwise_come_in_the_order_driven(key):
    driven = [r._replace(sequence=n) for n, r in enumerate(passes(9000))]
    driven = [r._replace(**{"sequence" if key == "time_s" else "time_s": None}) for r in driven]
    lots = random.Random(0).choices(range(2), k=len(driven))
    sweeps = [r for lot in (0, 1) for r, own in zip(driven, lots, strict=True) if own == lot]
    for logged in (driven, driven[::-1], sweeps):
        assert list(in_order_driven(logged, merges_machines=False)) == driven


def test_a_clock_that_steps_back_reorders_nothing():
    driven = [r._replace(time_s=r.time_s - 300 * (n > 400)) for n, r in enumerate(passes(800))]
    assert list(in_order_driven([b"noise", *driven], merges_machines=False)) == [b"noise", *driven]


def test_a_paced_replay_plays_machines_side_by_side():
    green, red = list(passes(50, machine="green")), list(passes(50, lat=42, machine="red"))
    played = list(in_order_driven(green + red, merges_machines=True))
    assert (played[::2], played[1::2]) == (green, red)


def test_a_name_with_markup_reaches_the_geotiff_whole_and_the_map_outlasts_the_replay(tmp_path):
    Monitor("frames").capture(passes(222, field="Smith & Søn <2> &amp;"), tmp_path / "log")
    replay(tmp_path / "log", tmp_path / "j", maps=tmp_path / "maps", status=(status := Status()))
    with rasterio.open(next(tmp_path.glob("maps/*/yield.tif"))) as raster:
        assert raster.tags()["field"] == "Smith & Søn <2> &amp;"
        drawn = status.field_map(status.snapshot()["field"]["id"])
        np.testing.assert_array_equal(drawn.yield_kg_ha, raster.read(1))


def test_the_cache_of_an_earlier_release_is_rebuilt(tmp_path):
    write_journal(tmp_path / "j", passes(222), box=None)
    with closing(sqlite3.connect(tmp_path / "j" / FILE_NAME)) as earlier:
        earlier.executescript("""
            CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT);
            CREATE TABLE blocks (id INTEGER PRIMARY KEY, field INTEGER, source TEXT);
            INSERT INTO state VALUES ('next_number', '222');
        """)
    with Box(tmp_path) as box:
        box.stop()
    assert box.field["area_ha"] == pytest.approx(222 * 1.8 * 9 / 1e4, rel=0.03)
