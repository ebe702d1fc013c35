"""Loads whose ground is hard to tell: passes without a log, two days, two fields, a wrong hour."""

import numpy as np
import pandas as pd
import pytest
from yieldstream.stream.corrections.gains.calibration import MeasuredLoad, SeamRatio, SensorDay, fit

from tests.offline.cleaning.test_calibration import HEADER, TANKS, field, shares, weigh

FIRST, SECOND = SensorDay("red", "corn", 0.0), SensorDay("red", "corn", 86_400.0)


def tanks(day, *ratios, **about):
    return [MeasuredLoad(day, 7000, 7000 * ratio, 1200, **about) for ratio in ratios]


def test_a_missing_pass_out_and_back_is_counted_in_its_load(tmp_path):
    whole = field("A")
    logged = whole[~(whole.index // 100).isin([6, 7])]
    fields, _ = weigh(tmp_path, [logged], HEADER, "2024-07-18 08:08:00,2024-07-18 08:16:00,3840")
    (load,) = fields["A"]["calibration"]["loads"]
    assert load["logged_kg"] == pytest.approx(3840 * 1.12, rel=0.05)


def test_a_rest_between_two_passes_adds_no_grain(tmp_path):
    whole = field("A")
    rested = pd.to_datetime(whole["time"]) + pd.to_timedelta(200 * (whole.index >= 600), "s")
    whole["time"] = rested.dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    fields, _ = weigh(tmp_path, [whole], HEADER, "2024-07-18 08:08:00,2024-07-18 08:16:00,2240")
    (load,) = fields["A"]["calibration"]["loads"]
    assert load["logged_kg"] == pytest.approx(2240 * 1.12, rel=0.03)


def test_a_wild_seam_does_not_carry_away_a_day_that_has_no_sound_load():
    first, second = FIRST._replace(step=0.32), SECOND._replace(step=-0.32)
    found = fit(tanks(second, 1, 1, 1), seams=[SeamRatio(first, second, 0.64, 0.43)])
    assert found.gains[first]["gain"] == pytest.approx(1, abs=0.08)
    found = fit(tanks(second, 1, 1, 1), seams=[SeamRatio(first, second, np.log(1.3), 0.02)])
    assert found.gains[first]["gain"] == pytest.approx(1.3, abs=0.02)


def test_a_tank_that_two_days_filled_tells_of_both():
    first, second = FIRST._replace(step=0.1), SECOND._replace(step=-0.1)
    found = fit(tanks(second, 1, 1, 1) + tanks(second, 1.08, other_day=first, other_share=0.4))
    assert all(found.used)
    assert found.gains[second]["gain"] == pytest.approx(1, abs=0.01)
    assert found.gains[first]["gain"] == pytest.approx(1.2, abs=0.05)


def test_the_survivor_of_many_rejected_loads_calibrates_nothing():
    assert fit(tanks(FIRST, 0.45, 0.48, 0.47, 0.52)) == ({}, [False] * 4)


@pytest.mark.parametrize("named", ["", "A"])
def test_a_load_is_added_up_over_fields_that_its_passes_cross(tmp_path, named):
    whole = field("A", machine="red")
    whole["field"] = np.where(whole["lat"] > whole["lat"].median(), "A", "B")
    rows = [f"{named},{tank}" for tank in TANKS]
    fields, warnings = weigh(tmp_path, [whole], f"field,{HEADER}", *rows)
    assert (shares(fields), warnings) == ({"A": 1, "B": 1}, "")


def test_two_machines_of_one_name_are_not_added_up(tmp_path):
    here = field("A", machine="red")
    there = field("B", machine="red").assign(lat=lambda table: table.lat + 1)
    fields, warnings = weigh(tmp_path, [here, there], HEADER, *TANKS)
    assert shares(fields) == {"A": 1.12, "B": 1.12}
    assert "fits several fields" in warnings


def test_tickets_that_are_an_hour_off_are_all_left_out(tmp_path):
    tables = field("A", machine="red"), field("B", hour=9, machine="red")
    late = [tank.replace(" 08:", f" {hour}:") for hour in ("09", "10") for tank in TANKS[:2]]
    fields, warnings = weigh(tmp_path, tables, HEADER, *late)
    assert shares(fields) == {"A": 1.12, "B": 1.12}
    assert "4 loads were left out" in warnings
    assert "1 h earlier" in warnings


def test_local_times_against_a_log_in_utc_are_told_to_add_their_offset(tmp_path):
    local = [tank.replace(" 08:", " 02:") for tank in TANKS]
    _, warnings = weigh(tmp_path, [field("A")], HEADER, *local)
    assert "UTC" in warnings
    assert "-06:00" in warnings
    zoned = [tank.replace(":00,", ":00 -06:00,") for tank in local]
    fields, warnings = weigh(tmp_path, [field("A")], HEADER, *zoned)
    assert (shares(fields), warnings) == ({"A": 1}, "")
