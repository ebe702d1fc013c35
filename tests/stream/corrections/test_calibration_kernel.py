"""The fit of gains to loads, on loads whose ratios are given."""

import json

import numpy as np
import pytest
from yieldstream.stream.corrections.gains.calibration import (
    MeasuredLoad,
    SeamRatio,
    SensorDay,
    fit,
    record_gains,
)
from yieldstream.stream.corrections.gains.calibration_loads import Load


def day(number=0, machine="red", crop="corn"):
    return SensorDay(machine, crop, number * 86_400.0, f"field {number}", 50_000)


def loads(on, *ratios, flows=None):
    flows = flows or [6.0] * len(ratios)
    return [MeasuredLoad(on, 7000, 7000 * r, 1200, f) for r, f in zip(ratios, flows, strict=True)]


@pytest.mark.parametrize("slip", [0.1, 0.7, 0.85, 1.2, 1.6, 10])
def test_a_mistyped_ticket_is_left_out(slip):
    found = fit(loads(day(), 1.11, 1.13, 1.12, 1.14, 1.10, 1.12 * slip))
    assert found.used == [True] * 5 + [False]
    assert found.gains[day()]["gain"] == pytest.approx(1.12, abs=0.003)


def test_two_loads_that_contradict_each_other_calibrate_nothing():
    assert fit(loads(day(), 0.8, 1.3)) == ({}, [False, False])


def test_nearer_days_count_more_and_a_recalibration_is_followed():
    tanks = loads(day(0), *[1.2] * 4) + loads(day(10), *[1.0] * 4)
    found = fit(tanks, [day(1), day(9), day(40)])
    first, second, ninth, tenth = (found.gains[day(n)]["gain"] for n in (0, 1, 9, 10))
    assert all(found.used)
    assert (first, tenth) == pytest.approx((1.2, 1.0), abs=0.01)
    assert first > second > 1.12 > 1.08 > ninth > tenth
    errors = [found.gains[day(n)]["error"] for n in (10, 9, 40)]
    assert errors == sorted(set(errors))


def test_only_seams_carry_a_gain_to_another_machine_and_nothing_to_another_crop():
    blue, others = day(machine="blue"), [day(machine="green"), day(crop="soybean")]
    found = fit(loads(day(), 1.1, 1.1, 1.1), others, [SeamRatio(day(), blue, np.log(1.25), 0.01)])
    assert found.gains.keys() == {day(), blue}
    assert found.gains[blue]["gain"] == pytest.approx(0.88, abs=0.005)


def test_a_curve_needs_flows_that_differ():
    def bent(flows):
        return fit(loads(day(), *((f / 6) ** 0.2 for f in flows), flows=flows)).gains[day()]

    assert bent([5.6, 5.8, 6, 6.2, 6.4])["curve"] is None
    assert bent([2, 5.8, 6, 6.2, 6.4])["curve"] is None
    curved = json.loads(json.dumps(bent([3, 4.5, 6, 7.5, 9])))
    gains = record_gains(curved, np.array([3, 9, 0.01, 1, np.nan]))
    assert gains[:2] == pytest.approx([0.5**0.2, 1.5**0.2], abs=0.005)
    assert gains[2] == gains[3]
    assert gains[4] == curved["gain"]


@pytest.mark.parametrize(
    ("load", "basis_pct", "mass_kg"),
    [
        (Load(1000, moisture_pct=25), 15.5, 1000 * 75 / 84.5),
        (Load(1000), 15.5, 1000 * 80 / 84.5),
        (Load(1000, moisture_pct=25), None, 1000),
        (Load(100, "bu", moisture_pct=25, dry=True), 15.5, 2540.117),
        (Load(100, "bu", dry=True), None, 2540.117 * 84.5 / 80),
    ],
)
def test_a_load_is_brought_to_the_yields_moisture(load, basis_pct, mass_kg):
    assert load.on_basis_kg("corn", basis_pct, sensed_pct=20) == pytest.approx(mass_kg)
    assert Load.from_json(json.loads(json.dumps(load.as_json()))) == load
