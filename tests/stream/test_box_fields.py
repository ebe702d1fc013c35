"""Which records the box takes for one field, and what it remembers of them."""

import json
import math
import shutil
from itertools import cycle

import pytest
from yieldstream.firmware_sim.monitor import Monitor
from yieldstream.stream import Record, Status, replay
from yieldstream.stream.live.fields.store import FILE_NAME

from tests.stream_kit import START_S, Box, journaled, passes, read_verdicts

LANE = 111
LANE_HA = LANE * 1.8 * 9 / 1e4
LANE_DEG = 9 / 83_155
YEAR_S = 365 * 86_400


def lanes(first, count, start_s=0, **told):
    """Of one large field, numbered from the west."""
    records = passes(count * LANE, lon=-4.7 + first * LANE_DEG, seed=first, **told)
    return [record._replace(time_s=record.time_s + start_s + first * LANE) for record in records]


def undated(records):
    return [record._replace(time_s=record.time_s - START_S) for record in records]


def in_lanes(fields):
    return {field["name"]: round(field["area_ha"] / LANE_HA) for field in fields}


BAD_FIXES = [record._replace(lat=41.7) for record in lanes(6, 1)[:10]]
NEXT_YEAR = list(passes(6 * LANE, seed=1))
HARVESTS = {
    "ten bad fixes": (lanes(0, 6) + BAD_FIXES + lanes(6, 4), {"North": 10}),
    "a blank name": (
        lanes(0, 4) + lanes(4, 2, field="") + lanes(6, 4, field="none"),
        {"North": 10},
    ),
    "a name that is changed at once": (
        lanes(0, 1, field="South")[:9] + lanes(0, 3)[9:],
        {"North": 3},
    ),
    "absurd values": (
        [
            record._replace(**{name: value}) if place % 50 == 7 else record
            for place, (record, name, value) in enumerate(
                zip(lanes(0, 6), cycle(Record._fields[:7]), cycle([math.inf, 1e300, math.nan]))
            )
        ],
        {"North": 6},
    ),
    "a name that is set late": (lanes(0, 2, field=None) + lanes(2, 4), {"North": 6}),
    "a visit to another field": (
        lanes(0, 4) + lanes(4, 10, lat=41.62, field="South") + lanes(4, 4, start_s=2000),
        {"North": 8, "South": 10},
    ),
    "a name that is left over": (
        lanes(0, 4) + lanes(4, 6, lat=41.62),
        {"North 1": 4, "North 2": 6},
    ),
    "a new land, by name": (lanes(0, 4) + lanes(14, 2), {"North": 6}),
    "a land too far for its name": (lanes(0, 4) + lanes(47, 2), {"North 1": 4, "North 2": 2}),
    "a new land, once they meet": (
        lanes(0, 2, field=None) + lanes(14, 2, field=None) + lanes(2, 12, 2000, field=None),
        {"Field": 16},
    ),
    "the next field": (lanes(0, 8) + lanes(8, 8, field="East"), {"North": 8, "East": 8}),
    "the next crop": (
        lanes(0, 4) + lanes(4, 6, crop="barley"),
        {"North wheat": 4, "North barley": 6},
    ),
    "names of loads": (
        [r for n in range(0, 8, 2) for r in lanes(n, 2, field=f"Load {n % 4}")],
        {"Load 0": 8},
    ),
    "a week of rain": (lanes(0, 4) + lanes(4, 4, 7 * 86_400), {"North": 8}),
    "a clock that was reset": (lanes(0, 4) + lanes(4, 4, 946_684_800 - START_S), {"North": 8}),
    "next year": (lanes(0, 8) + lanes(0, 4, YEAR_S), {"North 2024": 8, "North 2025": 4}),
    "next year, with no dates": (
        undated([*lanes(0, 8), *(r._replace(time_s=r.time_s + 5000) for r in NEXT_YEAR)]),
        {"North 1": 8, "North 2": 6},
    ),
}


@pytest.mark.parametrize("case", HARVESTS)
def test_fields_follow_the_ground_and_the_season(tmp_path, case):
    records, expected = HARVESTS[case]
    with Box(tmp_path, records_a_tick=100) as box:
        box.cut(records)
        box.stop()
        found = in_lanes(box.fields)
    if case == "names of loads":
        found, expected = [*found.values()], [*expected.values()]
    assert found == expected
    settled = [v["record"] for v in read_verdicts(tmp_path / "verdicts") if v["stage"] == "settled"]
    assert sorted(settled) == list(range(len(records)))


def test_last_years_harvest_is_not_of_this_season_and_only_its_map_outlasts_the_next(tmp_path):
    with Box(tmp_path, records_a_tick=200) as box:
        box.cut(HARVESTS["next year"][0])
        assert [(field["year"], field["in_season"]) for field in box.fields] == [
            (2024, False),
            (2025, True),
        ]
        box.cut(lanes(0, 10, 2 * YEAR_S))
        box.stop()
        assert [field["year"] for field in box.fields] == [2025, 2026]
    summary = json.loads((tmp_path / "maps/summary.json").read_text())
    assert [field["year"] for field in summary["fields"]] == [2024, 2025, 2026]


@pytest.mark.parametrize("cache", ["kept", "deleted", "damaged", "moved with the folder"])
def test_kills_change_no_total_and_no_record_settles_twice(tmp_path, cache):
    records = HARVESTS["a visit to another field"][0]
    with Box(tmp_path / "whole", records_a_tick=200) as box:
        box.cut(records)
        box.stop()
        whole = box.fields
    for start in range(0, len(records), 700):
        with Box(tmp_path, records_a_tick=7) as box:
            box.cut(records[start : start + 7])
            if cache == "moved with the folder":
                shutil.move(tmp_path / "j", tmp_path / f"away-{start}")
                box.wait(1)
        with Box(tmp_path, records_a_tick=231) as box:
            box.cut(records[start + 7 : start + 700])
            if start + 700 >= len(records):
                box.stop()
                found = box.fields
        if cache == "deleted":
            (tmp_path / "j" / FILE_NAME).unlink()
        elif cache == "damaged":
            (tmp_path / "j" / FILE_NAME).write_bytes(b"junk" * 5000)
    for name in ("area_ha", "mass_kg"):
        assert [f[name] for f in found] == pytest.approx([f[name] for f in whole], rel=0.005)
    settled = [v["record"] for v in read_verdicts(tmp_path / "verdicts") if v["stage"] == "settled"]
    assert sorted(settled) == list(range(len(records)))


@pytest.mark.parametrize("lost", ["the last second", "every file"])
def test_the_fields_go_on_when_the_journal_lacks_what_the_cache_has(tmp_path, lost):
    with Box(tmp_path, records_a_tick=4 * LANE) as box:
        box.cut(lanes(0, 4))
    [path] = (tmp_path / "j").glob("*.ysj")
    path.unlink() if lost == "every file" else path.write_bytes(path.read_bytes()[:-2000])
    first = len(journaled(tmp_path / "j"))
    later, status = lanes(4, 2), Status()
    Monitor().rehearse(later, tmp_path / "j", status=status, verdicts=tmp_path / "verdicts")
    assert in_lanes(status.snapshot()["fields"]) == {"North": 6}
    settled = [v for v in read_verdicts(tmp_path / "verdicts") if v["stage"] == "settled"]
    settled.sort(key=lambda verdict: verdict["record"])
    assert [v["yield_kg_ha"] for v in settled[first:]] == [record.yield_kg_ha for record in later]


def test_a_log_that_is_replayed_again_or_exported_again_counts_once(tmp_path):
    records = lanes(0, 6)
    again = [r._replace(lon=round(r.lon, 5), yield_kg_ha=r.yield_kg_ha * 1.1) for r in records]
    for name, log in [("a", records), ("a", records), ("b", again)]:
        Monitor().capture(log, tmp_path / f"{name}.csv")
        replay(tmp_path / f"{name}.csv", tmp_path / "j", status=(status := Status()))
        [field] = status.snapshot()["fields"]
        assert field["mass_kg"] == pytest.approx(6 * LANE_HA * 5000, rel=0.02)


def test_a_dry_log_is_dry_though_it_begins_before_the_moisture_does(tmp_path):
    records = lanes(0, 2, basis="dry")
    with Box(tmp_path) as box:
        box.cut([records[0]._replace(basis="wet")])
        box.cut(records[1:])
        assert box.field["basis"] == "dry"
