"""The monitor's own totals and the parts of the difference, on logs that can be added by hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Machine, Scenario
from yieldstream.offline import read
from yieldstream.offline.cleaning.protocols import clean_field
from yieldstream.offline.cleaning.settings import CleanSettings, Weighed
from yieldstream.offline.fields import split_fields
from yieldstream.offline.outputs.reports.reconciliation import harvest_facts

from tests.logs import log, passes, save
from tests.scoring import field_of


def facts(tmp_path, table, weighed=None, **settings):
    (field,) = split_fields(read(save(tmp_path, log=table)))
    cleaned = clean_field(field, CleanSettings(**settings), weighed)
    found = harvest_facts(cleaned)
    parts = {part.pop("cause"): part for part in (found["reconciliation"] or {}).get("parts", ())}
    return cleaned, found, parts


def test_overlap_and_the_weighbridge_explain_the_difference(tmp_path):
    """A header of 10 m on passes 8 m apart: the monitor counts a quarter too much ground."""
    table = log(passes(across=160, swath=8, width_m=10, distance_m=2, moisture_pct=14))
    cleaned, found, parts = facts(tmp_path, pd.concat([table, table[:300]]), Weighed(22_000))
    monitor = found["reconciliation"]["monitor"]
    assert monitor["area_ha"] == pytest.approx(4.0)
    assert monitor["mass_kg"] == pytest.approx(table["yield_kg_ha"].sum() * 0.002)
    assert parts["overlap"]["area_ha"] == pytest.approx(-0.76, abs=0.05)
    assert parts["overlap"]["mass_kg"] == 0
    assert parts["weighbridge"]["mass_kg"] == pytest.approx(2000, abs=300)
    for key in ("area_ha", "mass_kg", "mean_kg_ha"):
        total = monitor[key] + sum(part[key] for part in parts.values())
        assert total == pytest.approx(getattr(cleaned, key))
    assert found["moisture_pct"] == 14


def test_stubble_counts_for_the_monitor_only_while_the_header_is_down(tmp_path):
    columns = {"width_m": 8, "speed_m_s": 2}
    crop = passes(header_down=1, **columns)
    lowered = passes(east=120, across=8, kg_ha=0, header_down=1, **columns)
    raised = passes(east=128, across=16, kg_ha=0, header_down=0, **columns)
    _, found, parts = facts(tmp_path, log(crop, lowered, raised), protocol="PP")
    assert found["reconciliation"]["monitor"]["area_ha"] == pytest.approx(2.4 + 0.16)
    assert parts["no_crop"]["area_ha"] == pytest.approx(-0.16)


def test_a_gain_is_a_part_of_its_own(tmp_path):
    table = log(passes(width_m=8, distance_m=2, machine="A"))
    _, found, parts = facts(tmp_path, table, gain={"A": 1.25})
    logged_kg = found["reconciliation"]["monitor"]["mass_kg"]
    assert parts["calibration"]["mass_kg"] == pytest.approx(-0.2 * logged_kg)
    assert abs(sum(part["mass_kg"] for part in parts.values()) / logged_kg + 0.2) < 0.01


def test_filled_gaps_change_no_other_part(tmp_path):
    """The gaps lie in the poor half, so they hold less than the mean yield."""
    table = passes(across=240, width_m=8, distance_m=2)
    table.loc[table.x < 120, "yield_kg_ha"] /= 2
    table = log(table[~((table.x < 110) & (table.x // 8 % 4 == 2))])
    (_, _, bare), (cleaned, _, filled) = (facts(tmp_path, table, fill_gaps=on) for on in (0, 1))
    gaps = filled.pop("gaps")
    assert gaps["mean_kg_ha"] < 0
    assert gaps["mass_kg"] / gaps["area_ha"] == pytest.approx(2500, rel=0.05)
    totals = [sum(part["mass_kg"] for part in parts.values()) for parts in (bare, filled)]
    assert totals[1] == pytest.approx(totals[0], abs=0.001 * cleaned.mass_kg)


def test_ground_that_the_monitor_missed_is_not_called_overlap(tmp_path):
    _, _, parts = facts(tmp_path, log(passes(width_m=8, distance_m=1.9)))
    assert "overlap" not in parts
    assert parts["uncounted"]["area_ha"] == pytest.approx(0.12, abs=0.03)


def test_grain_that_passes_after_the_header_lifts_has_a_line_of_its_own(tmp_path):
    """With a delay of 10 s and no log in the turns, the monitor misses 10 s of every pass."""
    plain = Scenario(hectares=4, logs_header_up=False).flawless()
    harvest = simulate(replace(plain, machines=(Machine(delay_s=10),)))
    found = harvest_facts(clean_field(field_of(harvest), CleanSettings()))["reconciliation"]
    missed_kg = harvest.truth.mass_kg - found["monitor"]["mass_kg"]
    parts = {part["cause"]: part["mass_kg"] for part in found["parts"]}
    assert missed_kg > 0.04 * harvest.truth.mass_kg
    assert parts["pass_ends"] == pytest.approx(missed_kg, rel=0.25)


def test_a_log_without_widths_gives_only_the_mean(tmp_path):
    table = log(passes(), start=None)
    _, found, _ = facts(tmp_path, table)
    mean_kg_ha = pytest.approx(table["yield_kg_ha"].mean())
    assert found["reconciliation"]["monitor"] == {
        "area_ha": None,
        "mass_kg": None,
        "mean_kg_ha": mean_kg_ha,
    }
    assert found["harvest_dates"] is found["moisture_pct"] is None
    assert facts(tmp_path, table, min_yield_kg_ha=9000)[1]["reconciliation"] is None


def test_an_evening_in_iowa_is_one_day(tmp_path):
    table = log(passes(), start="2024-10-05T23:50:00Z", lon=-93)
    assert facts(tmp_path, table, protocol="PP")[1]["harvest_dates"] == ["2024-10-05"] * 2


def test_the_monitors_totals_on_a_real_log_match_its_own_columns(shared):
    path = shared / "data/gartner-corn/gartner.corn.csv"
    (field,) = split_fields(read(path, crop="corn"))
    monitor = harvest_facts(clean_field(field, CleanSettings("PP")))["reconciliation"]["monitor"]
    rows = pd.read_csv(path)
    dry_lb = rows["Flow"] * rows["Cycles"] * (100 - rows["Moisture"]) / 84.5
    assert monitor["mass_kg"] == pytest.approx(dry_lb.sum() * 0.45359237, 1e-3)
    assert monitor["area_ha"] == pytest.approx(
        np.dot(rows["Distance"], rows["Swath"]) * 0.0254**2 / 1e4
    )
