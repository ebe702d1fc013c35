"""Weighed loads through `clean` and `finalize`, on logs whose tanks can be added by hand."""

import numpy as np
import pandas as pd
import pytest
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Machine, Scenario
from yieldstream.offline import clean, finalize
from yieldstream.stream.errors import InputError

from tests.logs import log, passes, save

TRUE_KG = 12_000
"""Each made field has 2.4 ha at 5 t/ha: 1,500 records of 8 kg, one a second."""
HEADER = "start,end,mass_kg"
TANKS = [f"2024-07-18 08:{at:02}:00,2024-07-18 08:{at + 5:02}:00,2400" for at in (1, 6, 11, 16)]


def field(name, day=18, gain=1.12, hour=8, crop="wheat", swath=8, **columns):
    """A field of its own ground for each day and hour."""
    place = day * 24 + hour - 240
    table = passes(
        1000 * (place % 100), across=15 * swath, swath=swath, kg_ha=5000 * gain, seed=place,
        field=name, crop=crop, width_m=swath, **columns,
    )  # fmt: skip
    return log(table, start=f"2024-07-{day}T{hour:02}:00:00Z")


def weigh(tmp_path, tables, *rows, **settings):
    """The fields' summaries by name, and the warnings."""
    (tmp_path / "tickets.csv").write_text("\n".join(rows))
    logs = save(tmp_path, **{f"log-{number}": table for number, table in enumerate(tables)})
    found = clean(logs, weighed=tmp_path / "tickets.csv", **settings).attrs
    return {each["name"]: each for each in found["fields"]}, " ".join(found["warnings"])


def shares(fields):
    return {name: round(each["mean_kg_ha"] / 5000 * 25) / 25 for name, each in fields.items()}


@pytest.mark.parametrize("machine", [{"machine": "red"}, {}], ids=["named", "unnamed"])
def test_tanks_calibrate_their_machine_in_every_field_of_that_crop(tmp_path, machine):
    tables = field("A", **machine), field("B", 19, **machine), field("C", 20, crop="rye", **machine)
    fields, warnings = weigh(tmp_path, tables, HEADER, *TANKS)
    assert (shares(fields), warnings) == ({"A": 1, "B": 1, "C": 1.12}, "")
    assert fields["A"]["mass_kg"] == pytest.approx(TRUE_KG, rel=0.005)
    a, b, c = (each["mass_standard_error_kg"] / each["mass_kg"] for each in fields.values())
    assert 0.005 < a < b < 0.05 < c
    assert [load["weighed_kg"] for load in fields["A"]["calibration"]["loads"]] == [2400] * 4
    assert fields["C"]["calibration"] is None


@pytest.mark.parametrize(
    "other",
    [
        field("B", 19, swath=10),
        field("B", 19, machine="blue"),
        field("B").assign(lat=lambda t: t.lat + 1),
    ],
    ids=["another header", "a name", "at the same time"],
)
def test_an_unnamed_machine_that_is_shown_to_be_another_is_left_alone(tmp_path, other):
    rows = [f"A,{tank}" for tank in TANKS]
    fields, _ = weigh(tmp_path, [field("A"), other], f"field,{HEADER}", *rows)
    assert shares(fields) == {"A": 1, "B": 1.12}


def test_a_machine_without_loads_is_calibrated_across_the_seams(tmp_path):
    both = field("A", gain=1)
    is_blue = both.index // 100 % 2 == 1
    both = both.assign(machine=np.where(is_blue, "blue", "red"))
    both["yield_kg_ha"] *= np.where(is_blue, 0.88, 1.12)
    rows = [
        "2024-07-18 07:59:00,2024-07-18 08:13:19,3200,Red",
        "2024-07-18 08:13:19,2024-07-18 08:30:00,3200,RED",
    ]
    tables = both, field("B", 19, 0.88, machine="blue")
    fields, _ = weigh(tmp_path, tables, f"{HEADER},machine", *rows)
    assert shares(fields) == {"A": 1, "B": 1}
    assert fields["A"]["gain"] == pytest.approx({"red": 1.12, "blue": 0.88}, abs=0.02)
    assert fields["B"]["calibration"]["machines"]["blue"][0]["across_seams"]
    _, warnings = weigh(tmp_path, tables, HEADER, TANKS[0])
    assert "several machines" in warnings


def test_a_load_may_go_on_in_the_next_field(tmp_path):
    tables = field("A", machine="red"), field("B", hour=9, machine="red")
    fields, _ = weigh(tmp_path, tables, HEADER, "2024-07-18 08:14:59,2024-07-18 09:09:59,9600")
    assert shares(fields) == {"A": 1, "B": 1}


def test_loads_by_name_in_bushels_at_another_moisture(tmp_path):
    dry = {"basis": "dry", "standard_moisture_pct": 13.5, "moisture_pct": 20}
    tables = [field(name, day, **dry) for name, day in (("A", 18), ("B", 19))]
    tables = [each.assign(load=[f"L{row // 500}" for row in each.index]) for each in tables]
    bushels = 4000 * 86.5 / 80 / (60 * 0.45359237)
    fields, _ = weigh(tmp_path, tables, "field,load,bushels", f"a,l1,{bushels}", f"A,L2,{bushels}")
    assert shares(fields) == {"A": 1, "B": 1}
    fields, warnings = weigh(tmp_path, tables, "load,bushels", f"L1,{bushels}")
    assert shares(fields) == {"A": 1.12, "B": 1.12}
    assert "fits several fields: L1. Add a column `field`" in warnings


@pytest.mark.parametrize(
    "times",
    [
        "2024-07-10 08:01,2024-07-10 08:21",
        "07/10/2024 08:01,8:21",
        "10/07/2024 8:01 AM,8:21 AM",
        "08:01,08:21",
        "2024-07-10T13:01Z,2024-07-10T15:21+02:00",
    ],
)
def test_times_without_a_zone_are_the_logs_own_clock(tmp_path, times):
    table = field("A", 10)
    table["time"] = table["time"].str.replace("Z", "-05:00")
    fields, _ = weigh(tmp_path, [table], HEADER, f"{times},9600", protocol="PP")
    assert fields["A"]["mass_kg"] == pytest.approx(TRUE_KG, rel=0.005)


def test_loads_that_match_nothing_or_disagree_are_named_and_left_out(tmp_path):
    odd = "2024-07-18 08:21,2024-07-18 08:24,2340", "2024-07-18 13:01,2024-07-18 13:06,2400"
    fields, warnings = weigh(tmp_path, [field("A")], HEADER, *TANKS, *odd)
    assert fields["A"]["mass_kg"] == pytest.approx(TRUE_KG, rel=0.005)
    assert "no record matches: 2024-07-18 13:01. " in warnings
    assert "run from 2024-07-18 08:00 to 2024-07-18 08:24" in warnings
    assert "disagrees with the other loads: 2024-07-18 08:21, with 2,340 kg weighed" in warnings


def test_a_total_has_the_last_word_and_a_set_gain_stays(tmp_path):
    tables = field("A", machine="red"), field("B", 19, machine="red")
    rows = [f",{tank}" for tank in TANKS]
    fields, _ = weigh(tmp_path, tables, f"field,{HEADER}", *rows, "B,,,12500")
    assert fields["B"]["mass_kg"] == pytest.approx(12_500)
    assert fields["B"]["estimates"]["weighbridge_factor"] == pytest.approx(1.04, abs=0.01)
    fields, _ = weigh(tmp_path, tables[:1], HEADER, *TANKS, gain={"red": 1.4})
    assert shares(fields) == {"A": 0.8}


def test_one_load_given_as_a_total_fails_and_scales_nothing(tmp_path):
    logs = save(tmp_path, a=field("A"))
    summary = finalize(logs, tmp_path / "maps", "PP", weighed={"A": 2700}, report=False)
    assert "Is it one load?" in summary["failed"][0]["error"]
    assert shares({"A": summary["fields"][0]}) == {"A": 1.12}
    with pytest.raises(InputError, match="Is it one load"):
        clean(logs, "PP", weighed={"A": 2700})


def test_a_late_load_redoes_only_the_fields_that_it_concerns(tmp_path):
    logs = save(tmp_path, a=field("A"), b=field("B", 19), c=field("C", 20, crop="rye"))
    finalize(logs, tmp_path / "maps", "PP", report=False, format="csv", jobs=1)
    untouched = (tmp_path / "maps/c/yield.tif").stat().st_mtime_ns
    (tmp_path / "late.csv").write_text("\n".join([HEADER, *TANKS]))
    late = finalize(
        [],
        tmp_path / "maps",
        "PP",
        weighed=tmp_path / "late.csv",
        report=False,
        format="csv",
        jobs=1,
    )
    assert shares({each["name"]: each for each in late["fields"]}) == {"A": 1, "B": 1, "C": 1.12}
    assert (tmp_path / "maps/c/yield.tif").stat().st_mtime_ns == untouched
    records = pd.read_csv(tmp_path / "maps/b/records.csv")
    assert (records["raw_kg_ha"] / records["yield_kg_ha"]).median() == pytest.approx(1.12, abs=0.01)


def simulated(tmp_path, tanks, **fixed):
    harvest = simulate(Scenario(hectares=6, machines=(Machine(delay_s=12),), **fixed))
    harvest.write_csv(tmp_path / "log.csv")
    harvest.tickets(tanks, error_pct=0).to_csv(tmp_path / "tickets.csv", index=False)
    (found,) = clean(tmp_path / "log.csv", weighed=tmp_path / "tickets.csv").attrs["fields"]
    ((drive, grain_kg, _),) = harvest.driven
    return found["mass_kg"] / grain_kg[drive.logged].sum(), found["calibration"]["machines"]


def test_grain_that_passes_with_the_header_up_does_not_make_the_field_too_heavy(tmp_path):
    share, machines = simulated(tmp_path, 8, calibration_error_pct=12, logs_header_up=False)
    assert share == pytest.approx(1, abs=0.01)
    assert machines["combine"][0]["curve"] is None


def test_unlogged_passes_do_not_make_the_sensor_seem_low(tmp_path):
    share, _ = simulated(tmp_path, 4, unlogged_pct=35, irregular=False, headland_rounds=1)
    assert share == pytest.approx(1, abs=0.05)


def test_loads_at_different_flows_show_a_bend(tmp_path):
    share, machines = simulated(tmp_path, 0, bend=-0.2, calibration_loads=5)
    assert machines["combine"][0]["curve"]["bend"] == pytest.approx(-0.2 / 0.8, abs=0.05)
    assert share == pytest.approx(1, abs=0.02)
