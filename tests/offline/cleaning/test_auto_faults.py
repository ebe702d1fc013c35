"""Faults that real logs showed: each kind, with the right value."""

import subprocess
import sys

import numpy as np
import pytest
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Machine, Scenario
from yieldstream.offline.cleaning.protocols import clean_field
from yieldstream.offline.cleaning.settings import CleanSettings
from yieldstream.stream.corrections import windows
from yieldstream.stream.corrections.delay.witnesses import Witness, pool_witnesses
from yieldstream.stream.reasons import Reason

from tests import scoring
from tests.plain_field import drive, field_of, pixels, surface

PASS = 214
"""Records, with its turn."""


def auto(log, threads=1, **settings):
    return clean_field(field_of(log), CleanSettings(**settings), threads=threads)


def even(x_m, y_m):
    return 6_000 + 0 * x_m


@pytest.mark.parametrize("edge", [0, 11], ids=["first", "last"])
@pytest.mark.parametrize("share", [0.45, 0.62])
def test_a_poor_edge_pass_is_kept_and_mapped_with_a_wide_error(edge, share):
    log = drive("unlogged", passes=12, truth=even)
    poor = log.index // PASS == edge
    log.loc[poor, "yield_kg_ha"] *= share
    cleaned = auto(log)
    assert (cleaned.reasons[poor] == 0).mean() > 0.9
    assert cleaned.mean_kg_ha == pytest.approx(log.yield_kg_ha.mean(), rel=0.01)
    rim = -1 if edge == 0 else 0
    rows = np.flatnonzero(np.isfinite(cleaned.map.yield_kg_ha).any(axis=1))
    assert np.nanmedian(cleaned.map.yield_kg_ha[rows[rim]]) == pytest.approx(6_000 * share, rel=0.1)
    errors = np.nanmedian(cleaned.map.standard_error_kg_ha[rows], axis=1)
    assert share > 0.5 or errors[rim] > 2 * errors[len(rows) // 2]


@pytest.mark.parametrize(("count", "times"), [(4, 1.45), (8, 2.0), (20, 2.0)])
def test_a_logs_first_seconds_far_above_the_field_do_not_reach_the_map(count, times):
    log = drive("unlogged", passes=12, truth=even)
    log.loc[: count - 1, "yield_kg_ha"] = 6_000 * times
    cleaned = auto(log)
    assert cleaned.reasons[: count - 1].all() and np.nanmax(cleaned.map.yield_kg_ha) < 6_600


def test_a_rich_end_of_the_field_keeps_the_starts_of_its_passes():
    log = drive("unlogged", passes=12, truth=lambda x_m, y_m: np.where(x_m < 20, 9_000, 6_000))
    rich = (log.x_m < 16) & (log.x_m > 3)
    assert (auto(log).reasons[rich] == Reason.PASS_START).mean() < 0.1


def test_a_long_delay_on_a_small_field_is_found_from_several_signs():
    harvest = simulate(Scenario.realistic(21, days=3, hectares=7).with_machines(2))
    cleaned = clean_field(scoring.field_of(harvest), CleanSettings())
    true_s = {machine.name: machine.delay_s for machine in harvest.scenario.machines}
    assert cleaned.delay_s == pytest.approx(true_s, abs=3)


def test_rough_signs_of_a_delay_count_only_where_they_agree():
    def chance(*by_machine):
        return pool_witnesses([[Witness(s, 2.5, 0.7) for s in each] for each in by_machine])[0]

    assert 0.4 < chance([]).chance_long < 0.7 and chance([12]).chance_long < 0.95
    assert chance([11, 13]).chance_long > 0.95 > chance([12, 0]).chance_long
    assert chance([12], [11, 13]).chance_long > 0.95 > chance([12], [0, 1]).chance_long
    assert chance([11, 13]).delay_s == pytest.approx(12, abs=0.5)


@pytest.mark.parametrize("basis", ["wet", "dry", "shrunk"])
def test_an_unlogged_width_follows_from_the_flow_and_shows_the_overlap(basis):
    """A header of 8.5 m on passes 8 m apart, whose positions drift by 2 m."""
    log, rng = drive("unlogged", passes=24, truth=even), np.random.default_rng(1)
    log["y_m"] += rng.normal(0, 1.4, 24)[log.index // PASS]
    log["moisture_pct"] = rng.uniform(11, 19, len(log))
    dried = (100 - log.moisture_pct) / (100 - 13.5)
    to_basis = {"wet": 1, "dry": dried, "shrunk": dried.clip(upper=1)}[basis]
    log["flow_kg_s"] = log.yield_kg_ha * 2 * 8 / 1e4 / to_basis
    log["yield_kg_ha"] *= 8 / 8.5
    cleaned = auto(log.drop(columns="width_m"))
    assert cleaned.estimates["width_m"] == pytest.approx(8.5, abs=0.02)
    assert cleaned.mean_kg_ha == pytest.approx(6_000, rel=0.025)


@pytest.mark.parametrize("width_m", [6.0, 7.5, 12.0])
def test_a_stated_width_keeps_the_grain(width_m):
    log = drive("unlogged", passes=12, truth=even)
    cleaned = auto(
        log.assign(width_m=width_m, yield_kg_ha=log.yield_kg_ha * 8 / width_m), width_m=8
    )
    assert (cleaned.mean_kg_ha, cleaned.area_ha) == pytest.approx((6_000, 3.84), rel=0.01)


@pytest.mark.parametrize("gain", [1.0, 1.12])
def test_a_strips_edge_on_the_only_seam_of_two_machines_is_no_gain(gain):
    """Passes 18 to 20 are treated, and the second machine begins with them."""

    def trial(x_m, y_m):
        return surface(x_m, y_m) * np.where(y_m // 24 % 3 == 0, 1.3, 1)

    log = drive("unlogged", truth=trial)
    second = log.index // PASS >= 18
    log["yield_kg_ha"] *= np.where(second, gain, 1)
    found = auto(log.assign(machine=np.where(second, "red", "green"))).gain
    assert found["red"] / found["green"] == pytest.approx(gain, abs=0.04)


def test_short_passes_of_a_slow_machine_keep_their_mean():
    machine = Machine(delay_s=10, mixing_s=5.5, returns_pct=10)
    harvest = simulate(Scenario(seed=4, hectares=3, width_m=5, machines=(machine,), overlap_pct=0))
    field = scoring.field_of(harvest)
    errors = [
        scoring.score(clean_field(field, CleanSettings(skip=skip)), harvest)["mean"]
        for skip in ((), ("mixing",))
    ]
    assert abs(errors[0]) < 1 and errors[1] < errors[0] - 1


def test_the_result_does_not_depend_on_the_threads(monkeypatch):
    monkeypatch.setattr(windows, "_STRETCH_RECORDS", 1_000)
    log = drive(delay_s=8)
    one, two = auto(log), auto(log, threads=2)
    assert np.array_equal(one.reasons, two.reasons) and pixels(one).equals(pixels(two))


def test_compiled_code_is_loaded_without_the_compilers_imports():
    script = (
        "import sys, numpy\n"
        "from yieldstream.offline.cleaning.discs import disc_quartiles\n"
        "assert disc_quartiles(*numpy.ones((3, 5)), 1.0)[1, 0] == 1\n"
        "print('numba.np.linalg' in sys.modules)"
    )
    # The first run compiles, if no test has yet.
    runs = (subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2))
    assert "False\n" in runs


def test_a_threefold_step_on_the_only_seam_is_no_gain():
    log = drive("unlogged", passes=12, truth=even)
    second = log.index // PASS >= 6
    log["yield_kg_ha"] *= np.where(second, 0.32, 1)
    assert set(auto(log.assign(machine=np.where(second, "red", "green"))).gain.values()) == {1}
