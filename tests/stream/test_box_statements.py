"""What the driver says changes the box's fields, maps and totals, also afterwards."""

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
    write_journal(tmp_path / "peer", [r._replace(machine="red") for r in unnamed[333:]], claims=said)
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
    print(tickets)
