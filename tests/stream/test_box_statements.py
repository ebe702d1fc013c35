"""What the driver says changes the box's fields, maps and totals, also afterwards."""

from bisect import bisect
from datetime import datetime

import pytest
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Machine, Scenario
from yieldstream.stream.journal.statements import Labelling, MarkedLoad, Withdrawal
from yieldstream.stream.live.fields.store import FILE_NAME

from tests.cab_kit import offered, write_journal
from tests.fleet_kit import fetch
from tests.stream_kit import Box, passes, read_verdicts

LANES = list(passes(666))
LANES_HA = 666 * 1.8 * 9 / 1e4


def say(box, claim):
    box.journal.state(claim)
    box.wait(5)


def label(box, first=0, end=None, **values):
    say(box, Labelling(box.journal.stated.next_number, values, ((first, end),)))


def totals(box):
    return [box.field[name] for name in ("area_ha", "mass_kg")]


def test_a_width_gives_the_same_map_whether_it_is_said_before_or_after(tmp_path):
    """The monitor was left on a header of 4.5 m, so it logs twice the yield."""
    wrong = [r._replace(width_m=4.5, yield_kg_ha=2 * r.yield_kg_ha) for r in LANES]
    found = []
    for when in ("before", "after", "never wrong"):
        with Box(tmp_path / when, records_a_tick=700) as box:
            if when == "before":
                label(box, width_m=9.0)
            box.cut(LANES if when == "never wrong" else wrong)
            if when == "after":
                label(box, width_m=9.0)
            box.stop()
        found.append(totals(box))
    assert found[0] == found[1] == pytest.approx(found[2], rel=1e-5)
    live = read_verdicts(tmp_path / "before/verdicts")[:666]
    assert [v["yield_kg_ha"] for v in live] == pytest.approx([r.yield_kg_ha for r in LANES])


def test_a_width_makes_a_field_of_flow_that_had_none(tmp_path):
    with Box(tmp_path, records_a_tick=700) as box:
        box.cut(record._replace(yield_kg_ha=None, width_m=None) for record in LANES)
        assert box.fields == [] and box.status.snapshot()["lacks_width"]
        label(box, width_m=9.0)
        assert totals(box) == pytest.approx([LANES_HA, 5000 * LANES_HA], rel=0.03)


def test_a_name_splits_a_finished_field_after_a_restart_until_it_is_withdrawn(tmp_path):
    with Box(tmp_path, records_a_tick=700) as box:
        box.cut(LANES)
        box.stop()
        whole = totals(box)
    with Box(tmp_path) as box:
        label(box, 333, 666, field="East", crop="barley")
        box.stop()
    listed = [(f["name"], f["crop"], round(f["area_ha"] / LANES_HA, 1)) for f in box.fields]
    assert listed == [("North", "wheat", 0.5), ("East", "barley", 0.5)]
    with Box(tmp_path) as box:
        say(box, Withdrawal(0))
        box.stop()
    assert totals(box) == whole
    assert [path.parent.name for path in tmp_path.glob("maps/*/yield.tif")] == ["north"]
    verdicts = read_verdicts(tmp_path / "verdicts")
    assert sum(verdict["stage"] == "settled" for verdict in verdicts) == 666


def test_a_peers_driver_names_the_field_for_both(tmp_path):
    unnamed = [record._replace(field=None) for record in LANES]
    said = [Labelling(0, {"field": "Long Acre"}, ((0, None),))]
    write_journal(
        tmp_path / "peer", [r._replace(machine="red") for r in unnamed[333:]], claims=said
    )
    with Box(tmp_path, records_a_tick=700) as box, offered(tmp_path / "peer") as url:
        box.cut(unnamed[:333])
        fetch(url, box)
        box.stop()
    assert [field["name"] for field in box.fields] == ["Long Acre"]


def test_weighed_loads_calibrate_this_field_and_the_next_without_counting_unlogged_flow(tmp_path):
    """The monitor logs nothing with the header up, so its flow adds up to less than was cut."""
    machines = (Machine("green", gain=1.15, delay_s=12),)
    harvest = simulate(Scenario(hectares=4, machines=machines, logs_header_up=False))
    records, tickets = list(harvest.records()), harvest.tickets(tanks=3, error_pct=0)
    times_s, true_kg = [record.time_s for record in records], harvest.truth.mass_kg
    loads = [
        MarkedLoad(
            key, *(bisect(times_s, _seconds(row[end])) for end in ("start", "end"))
        )._replace(mass_kg=row["mass_kg"], moisture_pct=row["moisture_pct"])
        for key, row in tickets.iterrows()
    ]
    later = [
        record._replace(lat=record.lat + 0.05, time_s=record.time_s + 7200, field="Next")
        for record in records
    ]
    with Box(tmp_path) as box:
        box.take(records + later)
        box.stop()
    assert [f["mass_kg"] / true_kg for f in box.fields] == pytest.approx([1.15] * 2, abs=0.03)
    with Box(tmp_path) as box:
        for load in [*loads, loads[0]._replace(key=3, mass_kg=23_690.0)]:
            say(box, load)
        calibrated = [field["mass_kg"] / true_kg for field in box.fields]
        assert calibrated == pytest.approx([1, 1], abs=0.025)
        assert box.field["calibration"] == {"factor": pytest.approx(1 / 1.15, abs=0.03), "loads": 3}
        shown = box.status.snapshot()["loads"]
        assert [load["is_used"] for load in shown.values()] == [True, True, True, False]
        assert shown["1"]["sensed_kg"] == pytest.approx(1.15 * loads[1].mass_kg, rel=0.04)
    (tmp_path / "j" / FILE_NAME).unlink()
    with Box(tmp_path) as box:
        box.stop()
    assert [field["mass_kg"] / true_kg for field in box.fields] == calibrated
    with Box(tmp_path) as box:
        for key in range(4):
            say(box, Withdrawal(key))
        assert box.field["calibration"] is None and box.field["mass_kg"] > 1.12 * true_kg


def _seconds(text):
    return datetime.fromisoformat(text).timestamp()
