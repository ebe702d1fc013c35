"""The design's columns, the target rates and the model, each by itself."""

import numpy as np
import pandas as pd
import pytest
import shapely
from scipy import stats
from yieldstream.offline.trials import gls
from yieldstream.offline.trials.design import DesignFile, make_design
from yieldstream.offline.trials.rates import target_rates
from yieldstream.stream.errors import InputError, SettingsError


def design(cells, name="trt", **options):
    west = np.arange(len(cells)) / 1000
    table = pd.DataFrame({"plot": range(len(cells)), name: cells})
    return make_design(
        [DesignFile("", table, shapely.box(west, 40, west + 0.001, 40.001))], **options
    )


@pytest.mark.parametrize(
    ("cells", "values", "control", "is_rate"),
    [
        (["Urea ", "urea", "None", "", None], ["None", "Urea"], "None", False),
        (["Fungicide", "UTC"], ["Fungicide", "UTC"], "UTC", False),
        (["Checkmate", "Alto"], ["Alto", "Checkmate"], "Alto", False),
        (["32,000", "8000", "n/a"], [8000, 32000], 8000, True),
        (["1,5", "0,125", 3], [0.125, 1.5, 3], 0.125, True),
        ([3.0, 1.0, 2.0, np.nan], [1, 2, 3], 1, False),
        ([True, False], ["False", "True"], "False", False),
    ],
)
def test_a_column_as_people_type_it(cells, values, control, is_rate):
    (factor,) = design(cells).factors
    assert (factor.values, factor.values[factor.control], factor.is_rate) == (
        values,
        control,
        is_rate,
    )


def test_the_control_is_found_by_name_or_by_the_nearest_rate():
    assert design(["a", "b"], controls=["TRT=B"]).factors[0].control == 1
    assert design([0, 74, 150], controls=[75]).factors[0].control == 1
    with pytest.raises(SettingsError, match="trt has 0, 74, 150"):
        design([0, 74, 150], controls=[100])


def test_a_design_that_cannot_be_used_says_why():
    with pytest.raises(SettingsError, match="columns that vary are: plot, x"):
        design(["a", "b"], "x", factors=["y"])
    with pytest.raises(InputError, match="only one treatment"):
        design(["a", "A"])
    lines = shapely.linestrings([[(0, 40), (0, 41)]] * 2)
    with pytest.raises(InputError, match="draw each strip as a polygon"):
        make_design([DesignFile("", pd.DataFrame({"trt": ["a", "b"]}), lines)])


def test_targets_are_the_peaks_and_a_rate_without_any_is_cut_in_four():
    random = np.random.default_rng(0)
    points_m = np.column_stack([np.zeros(3000), np.arange(3000.0)])
    planned = np.repeat([100, 140, 120, 100, 120, 140], 500)
    targets, distinct = target_rates(planned * random.normal(1, 0.05, 3000), points_m)
    assert distinct
    assert np.mean(abs(targets - planned) <= 1) > 0.98
    targets, distinct = target_rates(random.normal(100, 5, 3000), points_m)
    assert (distinct, len(set(targets))) == (False, 4)


def strips(count):
    return [np.arange(0, 300, 30) + 16j * number for number in range(count)]


def test_with_independent_errors_the_fit_is_students_t_test(monkeypatch):
    monkeypatch.setattr(gls, "_WEIGHTS", [(0, 0)])
    treated, yields = np.arange(10) % 2, np.random.default_rng(1).normal(5000, 200, 10)
    posterior = gls.fit(
        yields, np.column_stack([np.eye(2)[treated], np.ones(10)]), strips(10), np.zeros(10)
    )
    expected = stats.ttest_ind(yields[treated == 1], yields[treated == 0]).confidence_interval()
    interval = np.quantile(posterior.draws @ [-1, 1, 0], [0.025, 0.975])
    assert interval == pytest.approx(expected, abs=0.01 * np.ptp(expected))
    assert posterior.degrees_of_freedom == 8


def test_intervals_cover_the_truth_on_patchy_ground_and_beat_a_plain_t_test(monkeypatch):
    monkeypatch.setattr(gls, "_DRAWS", 2000)
    monkeypatch.setattr(gls, "_POINTS_PER_PLOT", 3)
    random, misses, ratios = np.random.default_rng(2), 0, []
    for _ in range(150):
        treated = random.permutation(np.arange(14) % 2)
        yields = np.cumsum(random.normal(0, 150, 14)) + random.normal(0, 50, 14)
        draws = gls.fit(yields, np.eye(2)[treated], strips(14), np.zeros(14)).draws
        low, high = np.quantile(draws @ [-1, 1], [0.025, 0.975])
        plain = stats.ttest_ind(yields[treated == 1], yields[treated == 0]).confidence_interval()
        misses += not low < 0 < high
        ratios.append((high - low) / np.ptp(plain))
    assert 2 <= misses <= 13
    assert np.median(ratios) < 0.75
