"""Two factors in one design: each is replicated only as often as it was applied."""

import numpy as np
import pytest
import shapely
from shapely.affinity import rotate

from tests.logs import log
from tests.offline.trials.support import STRIPS, assert_ten_percent, b_gains, box, harvest

BANDS = [30, 34, 38, 34, 30, 38]


def cells(first, second):
    """Twelve strips of 16 m, each cut into six cells of 60 m."""
    return [
        (
            box(16 * strip, 60 * band, 16 * strip + 16, 60 * band + 60),
            {"trt": first(strip, band), "seed": second(strip, band)},
        )
        for strip in range(12)
        for band in range(6)
    ]


CROSSED = cells(lambda strip, _: STRIPS[strip], lambda _, band: BANDS[band])


def replicates(summary):
    means = summary["means"]
    return {name: sum(m["plots"] for m in means if m["factor"] == name) for name in ("trt", "seed")}


def test_strips_across_bands_are_each_fitted_on_their_own_plots(analyse):
    def gain(x, y):
        return b_gains(x, y) + 0.2 * (np.take(BANDS, (y // 60).astype(int), mode="clip") == 38)

    table = harvest(gain, along=360)
    table = table[(table.x > 32) | (table.y < 120) | (table.y > 180)]
    summary = analyse(table, CROSSED, factor=["trt", "seed"])
    assert replicates(summary) == {"trt": 12, "seed": 6}
    strips, *bands = summary["effects"]
    assert_ten_percent({"effects": [strips]})
    assert (strips["degrees_of_freedom"], bands[0]["degrees_of_freedom"]) == (10, 3)
    assert [band["effect_kg_ha"] for band in bands] == pytest.approx([0, 1000], abs=100)


def test_a_band_drawn_as_cells_is_one_plot_when_it_is_the_only_factor_asked_for(analyse):
    assert replicates(analyse(harvest(along=360), CROSSED, factor="seed"))["seed"] == 6


def test_a_design_at_an_angle_to_the_passes_keeps_its_rows(analyse):
    degree = np.abs(np.diff(np.reshape(box(0, 0, 1, 1).bounds, (2, 2)), axis=0))
    middle = shapely.get_coordinates(box(96, 180, 97, 181).centroid)

    def turned(shape):
        metres = rotate(shapely.transform(shape, lambda at: (at - middle) / degree), 10, (0, 0))
        return shapely.transform(metres, lambda at: at * degree + middle)

    plots = [(turned(shape), own) for shape, own in CROSSED]
    summary = analyse(harvest(along=360), plots, factor=["trt", "seed"])
    assert replicates(summary) == {"trt": 12, "seed": 6}


def test_two_rates_in_one_log_are_fitted_on_their_own_strips(analyse):
    table = harvest(along=360)
    table["trt"] = np.where(table.x // 16 % 2, "A", "B")
    table["seed"] = np.take(BANDS, (table.y // 60).astype(int), mode="clip")
    assert replicates(analyse(log(table), factor=["trt", "seed"])) == {"trt": 12, "seed": 6}


def test_subplots_replicate_only_their_own_factor(analyse):
    plots = cells(lambda strip, _: STRIPS[strip], lambda strip, band: BANDS[(strip + band) % 3])
    summary = analyse(harvest(along=360), plots, factor=["trt", "seed"])
    assert replicates(summary) == {"trt": 12, "seed": 72}


def test_a_checkerboard_keeps_every_cell(analyse):
    first = np.random.default_rng(0).choice(["A", "B"], (12, 6))
    plots = cells(lambda *at: first[at], lambda strip, band: BANDS[(strip + band) % 3])
    summary = analyse(harvest(along=360), plots, factor=["trt", "seed"])
    assert replicates(summary) == {"trt": 72, "seed": 72}
