"""`auto` as a whole, against the known truth of two unrelated simulators."""

import json

import numpy as np
import pytest
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Machine, Scenario
from yieldstream.offline.cleaning.protocols import clean_field, clean_levels
from yieldstream.offline.cleaning.settings import CleanSettings
from yieldstream.stream.corrections.pipeline import TRACK_STEPS
from yieldstream.stream.corrections.settings import SKIPPABLE
from yieldstream.stream.reasons import Reason

from tests import plain_field, scoring
from tests.offline.cleaning.support import read_field

BARE = ["x_m", "y_m", "yield_kg_ha"]


def auto(field, **settings):
    return clean_field(field, CleanSettings(**settings))


@pytest.fixture(scope="module")
def hard():
    machines = Machine("red", 1.07, 9.0), Machine("green", 0.93, 4.0)
    scenario = Scenario(seed=5, hectares=16, machines=machines, drowned_patch=True)
    harvest = simulate(scenario)
    return harvest, scoring.field_of(harvest)


@pytest.fixture(scope="module")
def realistic():
    """With errors that run on along the pass, and slow mixing."""
    machines = Machine("red", 1.07, 9.0, 5.0, 10.0), Machine("green", 0.93, 8.0, 5.0, 10.0)
    errors = {"noise_pct": 5, "fast_error_pct": 8, "slow_error_pct": 4}
    harvest = simulate(Scenario(seed=6, hectares=12, machines=machines, **errors))
    field = scoring.field_of(harvest)
    return harvest, field, auto(field)


def test_standard_errors_hold_under_correlated_error(realistic):
    harvest, field, cleaned = realistic
    ours = scoring.score(cleaned, harvest)
    assert 88 <= ours["covered"] <= 98 and abs(ours["mass"]) < 2
    as_independent = scoring.score(auto(field, noise_pct=5), harvest)
    assert as_independent["covered"] < 80 and ours["rmse"] < 0.9 * as_independent["rmse"]


def test_the_bands_add_up_to_the_mass_also_when_redrawn(realistic):
    cleaned = realistic[2]
    longest = np.bincount(cleaned.passes[cleaned.reasons == 0]).argmax()
    redrawn = cleaned.redrawn(np.where(cleaned.passes == longest, Reason.BY_HAND, cleaned.reasons))
    for each in (cleaned, redrawn):
        made = each.map
        assert np.nansum(made.yield_kg_ha * made.cut_share) / 100 == pytest.approx(each.mass_kg)
        assert (np.isfinite(made.yield_kg_ha) == (made.cut_share > 0)).all()
    assert redrawn.area_ha == cleaned.area_ha and redrawn.mass_kg != cleaned.mass_kg
    assert redrawn.redrawn(cleaned.reasons).mass_kg == cleaned.mass_kg


@pytest.mark.parametrize(
    ("name", "value", "reason", "more"),
    [
        ("min_yield_kg_ha", 4_000, Reason.BELOW_MINIMUM, True),
        ("max_yield_kg_ha", 6_000, Reason.ABOVE_MAXIMUM, True),
        ("min_speed_m_s", 1.6, Reason.NEAR_STOP, True),
        ("max_speed_change_pct", 3, Reason.SPEED_CHANGE, True),
        ("max_turn_deg_m", 90, Reason.TURN, False),
        ("pass_start_s", 40, Reason.PASS_START, True),
        ("pass_end_s", 40, Reason.PASS_END, True),
        ("max_overlap_pct", 100, Reason.OVERLAP, False),
        ("width_m", 12, Reason.KEPT, None),
        ("local_iqrs", 50, Reason.LOCAL_LOW, None),
        ("local_radius_m", 5, Reason.KEPT, None),
    ],
)
def test_each_setting_is_obeyed_and_not_reported_as_an_estimate(
    realistic, name, value, reason, more
):
    _, field, free = realistic
    fixed = auto(field, **{name: value})
    before, after = ((each.reasons == reason).sum() for each in (free, fixed))
    assert after != before if more is None else after > 2 * before if more else after < before / 2
    assert name not in fixed.estimates | fixed.constants


def test_constants_are_not_called_estimates(realistic):
    cleaned = realistic[2]
    assert cleaned.constants.items() >= {"max_overlap_pct": 40, "local_iqrs": 2}.items()
    assert not cleaned.constants.keys() & cleaned.estimates.keys()


def test_a_setting_that_the_protocol_ignores_is_named():
    settings = CleanSettings("G1.0L2.5", local_radius_m=20, max_yield_kg_ha=9_000)
    assert settings.unused() == ["local_radius_m"] and "G1.0L2.5" in settings.warnings()[0]
    assert CleanSettings(local_radius_m=20).unused() == CleanSettings("raw").unused() == []


def test_a_faulty_harvest_gives_its_true_map(hard):
    harvest, field = hard
    cleaned = clean_levels(field, ["auto", "raw", "3SD", "natale", "G1.0L2.5"], CleanSettings())
    ours = scoring.score(cleaned.pop("auto"), harvest)
    assert ours["rmse"] < 4.5 and ours["mapped"] > 99.5
    assert all(2 * ours["rmse"] < scoring.score(each, harvest)["rmse"] for each in cleaned.values())
    assert abs(ours["mean"]) < 2 and abs(ours["mass"]) < 2 and abs(ours["delay_s"]) <= 1
    assert abs(ours["patch"]) < 5 and ours["failed"] > 90 and 90 <= ours["covered"] <= 98


def test_poor_patches_keep_their_depth_under_slow_mixing_and_lasting_error():
    machines = (Machine(mixing_s=4.5, returns_pct=8),)
    harvests = [simulate(Scenario.realistic(seed, machines=machines)) for seed in range(4)]
    too_high = [scoring.score(auto(scoring.field_of(each)), each)["patch"] for each in harvests]
    assert abs(np.mean(too_high)) < 6


def test_estimates_are_reported_apart_from_settings(hard):
    free, fixed = auto(hard[1]), auto(hard[1], delay_s={"red": 9.5}, pass_start_s=4, noise_pct=8)
    json.dumps(free.estimates, allow_nan=False)
    assert free.gain == pytest.approx({"red": 1.07, "green": 0.93}, abs=0.015)
    evidence = free.estimates["machines"]["red"]["delay"]
    assert evidence["shift_s"][np.argmin(evidence["disagreement_pct"])] == pytest.approx(9, abs=1)
    assert fixed.delay_s == {"red": 9.5, "green": pytest.approx(4, abs=1)}
    assert "delay" not in fixed.estimates["machines"]["red"]
    assert {"pass_start_s", "noise_pct"} <= free.estimates.keys() - fixed.estimates.keys()


def test_a_fixed_gain_anchors_the_other_machine(hard):
    assert auto(hard[1], gain={"red": 1}).gain == {"red": 1, "green": pytest.approx(0.87, abs=0.02)}


@pytest.mark.parametrize("step", SKIPPABLE)
def test_each_step_can_be_switched_off(realistic, step):
    _, field, full = realistic
    without = auto(field, skip=(step,))
    assert without.skipped[step] == "switched off"
    same_map = np.array_equal(full.map.yield_kg_ha, without.map.yield_kg_ha, equal_nan=True)
    assert not same_map or (full.reasons != without.reasons).any()


def test_a_flawless_log_is_left_alone():
    machines = Machine("red"), Machine("green")
    field = scoring.field_of(simulate(Scenario(seed=2, machines=machines).flawless()))
    cleaned = auto(field)
    assert (cleaned.reasons == 0)[field.numbers("header_down") == 1].mean() >= 0.95
    assert set(cleaned.delay_s.values()) == {0} and set(cleaned.gain.values()) == {1}


@pytest.mark.parametrize("seed", [23, 127])
def test_records_far_apart_do_not_pass_for_a_delay(seed):
    scenario = Scenario.random(seed, rate_hz=0.2).flawless()
    assert set(auto(scoring.field_of(simulate(scenario))).delay_s.values()) == {0}


@pytest.mark.parametrize("gain", [1.1, 1.12, 1.15, 1.25])
def test_no_step_on_a_lone_seam_is_too_large_to_level_and_each_is_named(gain):
    machines = Machine("red", gain), Machine("green", 2 - gain)
    scenario = Scenario(seed=3, hectares=6, machines=machines, sharing="blocks", headland_rounds=0)
    cleaned = auto(scoring.field_of(simulate(scenario)))
    assert cleaned.gain == pytest.approx({"red": gain, "green": 2 - gain}, abs=0.02)
    (warning,) = cleaned.warnings
    assert "from machine green to machine red" in warning and "levelled" in warning


def test_halves_that_truly_differ_stay_different():
    machines = Machine("red"), Machine("green")
    harvest = simulate(Scenario(seed=3, machines=machines, sharing="blocks", halves_differ_pct=25))
    cleaned = auto(scoring.field_of(harvest))
    assert cleaned.gain == pytest.approx({"red": 1, "green": 1}, abs=0.02)
    assert scoring.score(cleaned, harvest)["rmse"] < 4.5


@pytest.mark.parametrize("turns", ["header_up", "header_down", "unlogged", "instant"])
@pytest.mark.parametrize("delay_s", [-4, 0, 12])
def test_the_delay_is_found_however_turns_are_logged(turns, delay_s):
    cleaned = auto(plain_field.field_of(plain_field.drive(turns, delay_s)))
    (found_s,) = cleaned.delay_s.values()
    assert abs(found_s - delay_s) <= (1 if delay_s else 0)
    assert plain_field.rmse_pct(plain_field.pixels(cleaned)) < 2
    assert cleaned.area_ha == pytest.approx(11.52, rel=0.01)


def test_position_and_yield_are_enough():
    cleaned = auto(plain_field.field_of(plain_field.drive("unlogged", 10)[BARE]))
    assert cleaned.estimates["width_m"] == pytest.approx(8, abs=0.1)
    assert plain_field.rmse_pct(plain_field.pixels(cleaned)) < 2


@pytest.mark.parametrize("order", ["shuffled", "x_m", "y_m"])
def test_records_out_of_order_are_not_taken_for_a_track(order):
    log = plain_field.drive("unlogged")[BARE].sample(frac=1, random_state=0)
    if order != "shuffled":
        log = log.sort_values([order, *{"x_m", "y_m"} - {order}])
    cleaned = auto(plain_field.field_of(log))
    assert plain_field.rmse_pct(plain_field.pixels(cleaned)) < 3
    assert cleaned.area_ha == pytest.approx(11.52, rel=0.08)


def test_any_wrong_order_gives_one_map_and_keeps_a_failed_patch():
    log = plain_field.drive("unlogged")[BARE]
    failed = np.hypot(log.x_m - log.x_m.mean(), log.y_m - log.y_m.mean()) < 40
    log.loc[failed, "yield_kg_ha"] = 0.0
    shuffled = log.sample(frac=1, random_state=0)
    one, other = (
        auto(plain_field.field_of(rows))
        for rows in (shuffled, shuffled.sort_values("yield_kg_ha", kind="stable"))
    )
    np.testing.assert_allclose(one.map.yield_kg_ha, other.map.yield_kg_ha)
    assert (one.map.yield_kg_ha < 100).sum() > 30


@pytest.mark.parametrize(
    "change",
    [{"yield_kg_ha": 0.0}, {"yield_kg_ha": 1e9}, {"x_m": 1.0, "y_m": 1.0, "speed_m_s": 0.0}],
    ids=["no grain", "impossible", "standing"],
)
def test_a_log_with_nothing_to_keep_gives_no_number(change):
    cleaned = auto(plain_field.field_of(plain_field.drive(passes=2).assign(**change)))
    assert cleaned.reasons.all() and cleaned.mean_kg_ha is None
    assert np.isnan(cleaned.map.yield_kg_ha).all()


@pytest.mark.parametrize("count", [1, 2, 3, 10])
def test_a_few_records_give_their_own_yield(count):
    log = plain_field.drive(passes=1)[:count]
    cleaned = auto(plain_field.field_of(log))
    assert log.yield_kg_ha.min() - 1 <= cleaned.mean_kg_ha <= log.yield_kg_ha.max() + 1


@pytest.mark.parametrize(
    "path",
    [
        "agleader-soy/sample1.txt",
        "agleader-corn/sample3.txt",
        "basswood-corn/2012-basswood.shp",
        "gartner-corn/gartner.corn.csv",
    ],
)
def test_real_logs_keep_most_and_their_passes_agree_better(shared, path):
    field = read_field(shared / "data" / path)
    cleaned, positive = auto(field), field.raw_kg_ha > 0
    assert (cleaned.reasons == 0)[positive].mean() >= 0.7
    # Against the outlier rules alone, since those too make passes agree.
    plain = auto(field, skip=("jumps", *TRACK_STEPS))
    before, after = (
        scoring.disagreement_pct(field, each.yield_kg_ha, each.reasons == 0)
        for each in (plain, cleaned)
    )
    assert after < 0.9 * before


@pytest.mark.parametrize(
    ("name", "mean_kg_ha", "area_ha"),
    [
        ("wander-no-width", 5487, 8.6),
        ("one-section-width", 4039, 2.0),
        ("trial-gaps", 14500, None),
        ("clock-10s", 3400, None),
    ],
)
def test_the_shared_cases(shared, name, mean_kg_ha, area_ha):
    cleaned = auto(read_field(shared / "cases" / f"{name}.csv"))
    assert cleaned.mean_kg_ha == pytest.approx(mean_kg_ha, rel=0.03)
    assert area_ha is None or cleaned.area_ha == pytest.approx(area_ha, rel=0.08)
    assert (cleaned.reasons == 0).mean() > 0.8 and set(cleaned.skipped) <= {"machines"}
