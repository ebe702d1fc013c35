"""Logs that a spreadsheet has rounded, or that come with their own results."""

import pandas as pd
import pytest
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Scenario
from yieldstream.offline import clean, finalize


@pytest.fixture(scope="module")
def harvest():
    return simulate(Scenario(seed=1))


def rounded(harvest, path, decimals):
    harvest.write_csv(path)
    pd.read_csv(path).round({"lon": decimals, "lat": decimals}).to_csv(path, index=False)
    return clean(path).attrs["fields"]


def test_positions_of_four_decimals_give_a_rough_map_and_say_why(harvest, tmp_path):
    (field,) = rounded(harvest, tmp_path / "log.csv", 4)
    assert field["area_ha"] == pytest.approx(harvest.truth.area_ha, rel=0.15)
    assert field["mass_kg"] == pytest.approx(harvest.truth.mass_kg, rel=0.1)
    assert "rounded to 4 decimals" in field["warnings"][-1]


def test_positions_of_three_decimals_give_no_number(harvest, tmp_path):
    fields = rounded(harvest, tmp_path / "log.csv", 3)
    assert {field["mass_kg"] for field in fields} == {None}
    assert "rounded to 3 decimals" in fields[0]["warnings"][-1]


@pytest.mark.parametrize("order", [1, -1])
def test_a_log_beside_its_own_results_counts_once(harvest, tmp_path, order):
    harvest.write_csv(log := tmp_path / "log.csv")
    (alone,) = finalize([log], tmp_path / "a", report=False)["fields"]
    (both,) = finalize([log, tmp_path / "a"][::order], tmp_path / "b", report=False)["fields"]
    assert both["records"] == 2 * alone["records"]
    assert both["kept"] == pytest.approx(alone["kept"], rel=0.01)
    assert both["mass_kg"] == pytest.approx(alone["mass_kg"], rel=0.002)


def test_an_empty_map_names_its_cause(harvest, tmp_path):
    harvest.write_csv(log := tmp_path / "log.csv")
    (field,) = clean(log, min_yield_kg_ha=20, max_yield_kg_ha=21).attrs["fields"]
    assert "above_maximum" in field["warnings"][0]
    assert any("kg/ha" in warning for warning in field["warnings"])
