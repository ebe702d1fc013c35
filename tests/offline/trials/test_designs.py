"""Designs as people have them: names, rates, several files, and plots that lie off the passes."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import shapely
from yieldstream.offline.trials.design import DesignFile, make_design
from yieldstream.offline.trials.rates import target_rates
from yieldstream.offline.trials.run import trial
from yieldstream.stream.errors import InputError

from tests.logs import log, passes, save
from tests.offline.trials.support import (
    STRIPS,
    assert_ten_percent,
    b_gains,
    box,
    harvest,
    strips,
    write_design,
)


def file(name="", first=0, **columns):
    table = pd.DataFrame(columns)
    west = (first + np.arange(len(table))) / 1000
    return DesignFile(name, table, shapely.box(west, 40, west + 0.001, 40.001))


def factor_of(cells, name="trt"):
    return make_design([file(**{name: cells})]).factors[0]


@pytest.mark.parametrize(
    ("names", "control"),
    [
        (["Standard rate", "Untreated"], "Untreated"),
        (["High rate", "Standard rate"], "Standard rate"),
        (["Boron", "No-till", "Untreated check"], "Untreated check"),
        (["No till", "Disc"], "Disc"),
        (["Delaro", "No fungicide"], "No fungicide"),
        (["Weed control", "Blend", "None"], "None"),
        (["Weed control", "Blend"], "Blend"),
        (["Alto", "Brio (control)"], "Brio (control)"),
        (["Control", "Blend", "No sulfur"], "Control"),
        (["Mix 10", "Mix 2"], "Mix 2"),
    ],
)
def test_the_control_is_the_treatment_named_as_one(names, control):
    factor = factor_of(names * 2)
    assert factor.values[factor.control] == control


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["100 kg", "50 kg", "150kg/ha", "Untreated"], [0, 50, 100, 150]),
        (["1,125", "0,75", "1,5"], [0.75, 1.125, 1.5]),
        (["1,125 l/ha", "0,75 l/ha"], [0.75, 1.125]),
        (["32,000 seeds/ac", "8,000 seeds/ac"], [8000, 32000]),
        (["N120", "N60"], [60, 120]),
        (["50 kg urea", "50 kg nitrate"], ["50 kg nitrate", "50 kg urea"]),
        (["T0", "T1", "T2"], ["T0", "T1", "T2"]),
        (["P1366", "P1197"], ["P1197", "P1366"]),
        (["A1", "A2", "A3", "B1", "B2", "B3"], ["A1", "A2", "A3", "B1", "B2", "B3"]),
    ],
)
def test_rates_are_told_from_names(cells, values):
    factor = factor_of(cells * 3)
    assert (factor.values, factor.is_rate) == (values, not isinstance(values[0], str))


@pytest.mark.parametrize(
    "form",
    ["{0}_{1}", "{0} {1}", "{0}{1}", "{0} (rep {1})", "Rep {1} - {0}", "{1}01 {0}", "{0}-R{1}"],
)
def test_a_replicate_in_a_name_is_dropped(form):
    names = [form.format(name, n) for n in (1, 2, 3) for name in ("Sulfur", "Check")]
    design = make_design([file(id=range(6), label=names)])
    assert design.factors[0].values == ["Check", "Sulfur"]
    assert list(design.layers[0].treatment).count(0) == 3
    assert "replicates of" in design.warnings[0]


def test_a_rate_may_carry_its_replicate_but_is_not_taken_for_one():
    assert factor_of(["100 kg_1", "50 kg_1", "100 kg_2", "50 kg_2"]).values == [50, 100]
    assert len(factor_of(["Boron 10", "Boron 20", "Zinc 10", "Zinc 20"]).values) == 4


@pytest.mark.parametrize("targets", [(60, 180), (0, 50, 100, 300), (30000, 34000, 38000)])
@pytest.mark.parametrize("replicates", [3, 24, 100])
def test_a_measured_rate_is_reduced_to_its_targets_under_any_name(targets, replicates):
    planned = np.tile(targets, replicates)
    measured = planned * np.random.default_rng(3).normal(1, 0.012, len(planned))
    assert factor_of(measured, "xq").values == pytest.approx(targets, rel=0.02)


def test_planned_rates_and_variety_codes_are_left_as_they_are():
    assert factor_of([0, 25, 50, 100, 200, 300], "rate").values == [0, 25, 50, 100, 200, 300]
    factor = factor_of(list(range(1100, 1400, 20)) * 2, "hybrid")
    assert (len(factor.values), factor.is_rate) == (15, False)


def test_a_top_rate_that_the_applicator_reaches_slowly_is_still_a_target():
    ramp = np.linspace(92, 110, 150)
    cycle = np.concatenate([np.repeat([0, 45, 90], 300), ramp, np.full(40, 110), ramp[::-1]])
    rates = np.tile(cycle, 3) + np.random.default_rng(0).normal(0, 0.5, 3 * len(cycle))
    targets, _ = target_rates(rates, np.column_stack([rates * 0, np.arange(len(rates))]))
    assert len(found := np.unique(targets)) == 4
    assert found[2] == pytest.approx(90, abs=1)
    assert found[3] > 104


def test_plots_with_an_empty_rate_are_named():
    rates = [0, 30, None, 0, 30, " "]
    (warning,) = make_design([file(plot=range(101, 107), rate=rates)]).warnings
    assert "empty rate, and were left out: plot 103, 106." in warning
    assert "row 3, 6." in make_design([file(rate=rates)]).warnings[0]


@pytest.mark.parametrize(
    ("name", "columns", "fits"),
    [
        ("strips 2023", {}, False),
        ("strips", {}, True),
        ("strips 2023", {"Crop year": 2024.0}, True),
        ("strips", {"season": "2023/24"}, True),
        ("strips", {"Date": "2023-04-08"}, False),
        ("strips", {"Date": "8 Apr 2023"}, False),
        ("strips", {"Date": "4/18/2023"}, False),
        ("strips", {"Date": "2023-10-20"}, True),
        ("strips", {"Date": "2025-10-20"}, False),
        ("strips", {"time": 1999.0}, True),
    ],
)
def test_a_design_of_another_year_gets_a_warning(name, columns, fits):
    design = make_design([file(name, rate=[0, 30], **columns)])
    assert len(design.year_warnings(2024)) == (0 if fits else 1)


def test_files_on_one_ground_add_factors_and_on_other_ground_add_plots():
    urea, seed = file("urea", rate=[0, 50, 0, 50]), file("seed", rate=[70, 70, 80, 80])
    assert [f.name for f in make_design([urea, seed]).factors] == ["urea rate", "seed rate"]
    (factor,) = make_design([urea, file("east", 4, Rate=[0, 90])]).factors
    assert (factor.name, factor.values) == ("rate", [0, 50, 90])
    with pytest.raises(InputError, match="give one trial at a time"):
        make_design([urea, file("east", 4, trt=["a", "b"])], ["rate", "trt"])


def test_a_second_design_adds_its_factor(tmp_path):
    """The second is an as-applied log, with bands that run across the strips."""
    applied = passes(across=192, along=360, swath=16, step=3)[["x", "y"]]
    applied["seed_rate"] = np.where(applied.y // 60 % 2, 80, 70)
    table = harvest(lambda x, y: b_gains(x, y) + 0.06 * (y // 60 % 2), along=360)
    north, seed = save(tmp_path, north=log(table), seed=log(applied, start=None))
    plots = [(box(16 * n, -20, 16 * n + 16, 380), {"trt": own}) for n, own in enumerate(STRIPS)]
    summary = trial(north, tmp_path / "out", design=[write_design(tmp_path, plots), seed])
    effects = {effect["factor"]: effect["effect_kg_ha"] for effect in summary["effects"]}
    assert effects == pytest.approx({"trt": 500, "seed_rate": 300}, abs=50)
    # Crossing cuts each strip into pieces, but makes no more replicates of it.
    assert [effect["plots"] for effect in summary["effects"]] == [6, 3]


@pytest.mark.parametrize(("off_m", "plots"), [(2.2, 9), (-2.2, 9), (3.8, None)])
def test_strips_one_header_wide_are_found_when_the_design_lies_off(analyse, off_m, plots):
    edges = np.cumsum([0, 16, 8, 16, 16, 8, 16, 8, 16, 16]) + off_m
    design = [
        (box(west, -20, east, 220), {"trt": "zero" if east - west < 9 else "farm"})
        for west, east in pairwise(edges)
    ]
    summary = analyse(harvest(lambda x, y: 1 - 0.4 * np.isin(x // 8, (2, 7, 10))), design)
    if plots is None:  # Half a header off, no pass lies mostly in the strip.
        assert summary["effects"] == []
        return
    assert summary["effects"][0]["effect_kg_ha"] == pytest.approx(-2000, abs=100)
    assert summary["fields"][0]["plots"] == plots
    assert "2.2 m off the passes" in summary["fields"][0]["warnings"][0]


@pytest.mark.parametrize("shuffled", [False, True])
def test_gaps_in_the_log_do_not_cut_a_strip_into_plots(analyse, shuffled):
    table, random = harvest(along=500), np.random.default_rng(0)
    table["nitro"] = 30 * (table.x // 8 % 6)
    for strip in np.repeat(range(24), 3):
        start_m = random.uniform(40, 420)
        table = table[(table.x // 8 != strip) | ~table.y.between(start_m, start_m + 35)]
    table = log(table.sample(frac=1, random_state=0), start=None) if shuffled else log(table)
    assert analyse(table, factor="nitro")["fields"][0]["plots"] == 24


def test_a_gap_where_two_cells_of_a_strip_meet_does_not_part_them(analyse):
    table = harvest(b_gains)
    assert_ten_percent(analyse(table[~table.y.between(85, 115)], strips(cells=2)))


def test_every_shared_case(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(shared / "cases/trials")
    for case in pd.read_csv("expected.tsv", sep="\t").itertuples():
        words, options = case.options.split(), {"design": [], "report": False}
        for option, value in zip(words[::2], words[1::2], strict=True):
            if option == "--design":
                options["design"].append(value)
            else:
                options[option[2:].replace("-", "_")] = float(value) if "price" in option else value
        summary = trial(case.log, tmp_path / str(case.Index), **options)
        effects = [effect["effect_kg_ha"] for effect in summary["effects"]]
        if np.isfinite(case.effect_kg_ha):
            assert pytest.approx(case.effect_kg_ha, rel=0.15) in effects, case.options
        if np.isfinite(case.best_rate):
            assert summary["curves"][0]["best_rate"]["rate"] == case.best_rate
        if case.also.split()[1].startswith("plots"):
            assert summary["fields"][0]["plots"] == int(case.also.split()[0])
