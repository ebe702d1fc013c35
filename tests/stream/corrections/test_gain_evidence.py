"""What a lone seam says of two sensors, on steps that can be worked out by hand."""

import numpy as np
import pytest
from yieldstream.stream.corrections.gains.evidence import BETWEEN_MACHINES, SeamModel
from yieldstream.stream.corrections.passes.seams import DEPTH, Seams


@pytest.mark.parametrize(
    ("step", "edges", "log_ratio"),
    [(0.3, [0, 0], 0.3), (0.3, [-0.3, 0], 0), (0.5, [-0.3, -0.3], 0.2), (0.3, [-0.3, 0.3], 0.3)],
    ids=["a gain", "an odd pass", "a gain and one-pass strips", "a gain inside a strip"],
)
def test_a_pass_that_stands_out_from_both_sides_is_no_gain(step, edges, log_ratio):
    count = 21
    sensors, steps, edge_steps = np.zeros((count, 2), int), np.zeros(count), np.zeros((count, 2))
    steps[1:] = np.random.default_rng(0).normal(0, 0.01, count - 1)
    sensors[0], steps[0], edge_steps[0] = [0, 1], step, edges
    slopes, length_m = np.zeros((count, DEPTH)), np.full(count, 300.0)
    seams = Seams(sensors, sensors, steps, slopes, edge_steps, length_m)
    found = SeamModel(seams).difference(seams, 0, 1, BETWEEN_MACHINES)
    assert found.log_ratio == pytest.approx(log_ratio, abs=0.02)
