"""The simulated scale and the bent sensor, against the log's own flow."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Scenario

EXACT = replace(Scenario(hectares=5).flawless(), noise_pct=0)


def logged_over_weighed(harvest, tickets):
    """For each ticket, the sum of the logged wet flow over its mass, and the mean flow."""
    moments = pd.to_datetime(harvest.log["time_s"], unit="s", utc=True)
    flows = [
        harvest.log["flow_kg_s"][(moments > row.start) & (moments <= row.end)]
        for row in tickets.itertuples()
    ]
    return [flow.sum() for flow in flows] / tickets["mass_kg"], [f[f > 0].mean() for f in flows]


def test_tanks_hold_the_whole_harvest_and_show_the_calibration_error():
    harvest = simulate(replace(EXACT, calibration_error_pct=12))
    tanks = harvest.tickets(100, error_pct=0)
    dry_kg = tanks["mass_kg"] @ (100 - tanks["moisture_pct"]) / 86.5
    assert dry_kg == pytest.approx(harvest.truth.mass_kg, rel=0.005)
    np.testing.assert_allclose(logged_over_weighed(harvest, tanks)[0], 1.12, rtol=0.005)
    assert len(harvest.tickets()) == 4


def test_calibration_loads_span_the_flows_of_a_bent_sensor():
    harvest = simulate(replace(EXACT, bend=0.25, calibration_loads=5, variation_pct=0))
    ratios, flows_kg_s = logged_over_weighed(harvest, harvest.tickets(0, error_pct=0))
    assert max(flows_kg_s) > 2 * min(flows_kg_s)
    slope = np.polyfit(np.log(flows_kg_s), np.log(ratios), 1)[0]
    assert slope == pytest.approx(0.25 / 1.25, abs=0.02)
