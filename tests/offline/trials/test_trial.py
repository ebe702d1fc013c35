"""Whole trials on small logs whose true effects are known."""

import json

import numpy as np
import pandas as pd
import pytest
from yieldstream.offline import finalize
from yieldstream.offline.trials.run import trial
from yieldstream.stream.errors import InputError, SettingsError

from tests.logs import log, passes, save
from tests.offline.trials.support import (
    STRIPS,
    assert_ten_percent,
    b_gains,
    box,
    harvest,
    strip_of,
    strips,
    write_design,
)
from tests.pages import phone_page


def test_the_command_and_its_page(run, browser, tmp_path):
    name = "=<i>B"
    plots = [
        (shape, {"trt": name if own["Treatment"] == "B" else "Check"}) for shape, own in strips()
    ]
    inputs, out = save(tmp_path, north=log(harvest(b_gains, crop="corn"))), tmp_path / "out"
    design = write_design(tmp_path, plots)
    done = run("trial", *inputs, "--design", design, "--out", out, "--units", "us")
    effect = assert_ten_percent(json.loads((out / "trial.json").read_bytes()))
    assert (effect["factor"], effect["treatment"], effect["control"]) == ("trt", name, "Check")
    assert effect["degrees_of_freedom"] == 10
    answer = f"trt {name} against Check: a clear gain, +{effect['effect_kg_ha'] / 62.77:.1f} bu/ac"
    assert answer in done.stdout
    assert set(pd.read_csv(out / "plots.csv")["trt"]) == {"Check", f"'{name}"}
    with phone_page(browser) as page:
        page.goto((out / "report.html").as_uri())
        assert page.inner_text(".answer").startswith(f"{name} yielded")
        assert page.locator(".plot").count() == 12
        assert "kg" not in page.inner_text("main")


def test_a_header_that_spans_two_treatments_does_not_dilute_the_effect(analyse):
    """The strips lie half a header off the passes, so every other pass cuts both."""

    def gain(x, y):
        return (b_gains(np.maximum(x - 6, 0), y) + b_gains(x - 2, y)) / 2

    summary = analyse(harvest(gain), strips(shift_m=4))
    assert_ten_percent(summary)
    assert summary["fields"][0]["left_out"]["two_treatments"] > 500


def test_a_strip_drawn_as_many_cells_is_still_one_plot(analyse):
    assert_ten_percent(analyse(harvest(b_gains), strips(cells=6)))


@pytest.mark.parametrize("protocol", ["auto", "PP"])
def test_a_column_of_the_yield_file_is_a_design(analyse, protocol):
    table = harvest(b_gains)
    table["Variety"] = strip_of(table.x)
    # Strips of one variety that adjoin cannot be told apart.
    assert_ten_percent(analyse(table, factor="variety", protocol=protocol), plots=8)


def test_a_dataframe_is_taken_as_a_file_is(tmp_path):
    table, how = harvest(b_gains), {"out": tmp_path / "out", "report": False}
    plain, with_column = log(table), log(table.assign(variety=strip_of(table.x)))
    assert_ten_percent(trial(plain, design=write_design(tmp_path, strips()), **how))
    assert_ten_percent(trial(with_column.set_index(["lon", "lat"]), **how), plots=8)
    assert_ten_percent(trial(plain, design=with_column[["lon", "lat", "variety"]], **how), plots=8)
    with pytest.raises(SettingsError, match=r"no column 'variety'.*Without --design"):
        trial(plain, factor="variety", **how)
    with pytest.raises(InputError, match="table: it holds no table with positions"):
        trial(with_column.drop(columns="lon"), **how)


@pytest.mark.parametrize("name", ["log.txt", "log.xlsx"])
def test_the_treatment_is_found_wherever_the_yield_is(tmp_path, name):
    table = harvest(b_gains)
    table = log(table.assign(variety=strip_of(table.x)))
    table.to_csv(tmp_path / "log.txt", sep=" ", index=False)
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        pd.DataFrame({"notes": ["wet"]}).to_excel(book, sheet_name="Cover")
        table.to_excel(book, sheet_name="Log", index=False)
    assert_ten_percent(trial(tmp_path / name, tmp_path / "out", report=False), plots=8)


def test_two_years_treatment_columns_are_not_mixed(tmp_path):
    years = {}
    for year, order in ((2023, STRIPS), (2024, STRIPS[::-1])):
        table = harvest(along=60, seed=year)
        table["variety"] = strip_of(table.x, order)
        years[f"north{year}"] = log(table, start=f"{year}-07-18")
    with pytest.raises(InputError, match="one harvest of each field"):
        trial(save(tmp_path, **years), tmp_path / "out")


def test_a_poor_border_is_not_charged_to_the_control(analyse):
    order = "AAABABABAAAA"

    def gain(x, y):
        border = (x < 32) | (x > 144) | (y < 30) | (y > 170)
        return np.where(border, 0.8, np.where(strip_of(x, order) == "B", 1.1, 1.0))

    plots = [(box(16 * n, 30, 16 * n + 16, 170), {"Treatment": "B"}) for n in (3, 5, 7)]
    summary = analyse(harvest(gain), [(box(-20, -20, 220, 220), {"Treatment": "A"}), *plots])
    (effect,) = summary["effects"]
    assert effect["effect_kg_ha"] == pytest.approx(500, abs=120)


@pytest.mark.parametrize(
    ("order", "cells", "why"),
    [
        ("AAAAAABBBBBB", 1, "each lie in one block"),
        ("AAAAAABBBBBB", 5, "each lie in one block"),
        ("AAAAABAAAAAA", 4, "one plot and no replicate"),
    ],
)
def test_a_layout_without_a_replicate_gets_a_statement(analyse, order, cells, why):
    summary = analyse(harvest(), strips(order, cells=cells))
    assert summary["effects"] == []
    assert why in summary["not_estimated"][0]["why"]


def test_strips_narrower_than_the_header_get_a_statement(analyse):
    plots = [(box(4 * n, -20, 4 * n + 4, 220), {"Treatment": "AB"[n % 2]}) for n in range(48)]
    summary = analyse(harvest(), plots, report=True)
    assert "as wide as the header" in summary["not_estimated"][0]["why"]


@pytest.mark.parametrize("rival", ["machine", "day"])
def test_a_treatment_cut_by_its_own_machine_or_day_gets_a_statement(analyse, rival):
    table = harvest(b_gains)
    a, b = (table[strip_of(table.x) == name] for name in "AB")
    later = log(b, start="2024-07-19T08:00:00Z")
    if rival == "machine":
        a, later = a.assign(machine="red"), later.assign(machine="green")
    summary = analyse(pd.concat([log(a), later]), strips())
    assert summary["effects"] == []
    assert f"confounded with the {rival}" in summary["not_estimated"][0]["why"]


@pytest.mark.parametrize("skip", [(), ("machines",)])
def test_a_machines_gain_is_neither_taken_for_the_effect_nor_takes_it_away(analyse, skip):
    """The machine that reads 15% high cuts four of B's six strips, and one of A's."""
    table = harvest(b_gains)
    high = np.isin(table.x // 16, (1, 2, 3, 5, 8))
    table.loc[high, "yield_kg_ha"] *= 1.15
    both = [log(table[own].assign(machine=name)) for own, name in ((high, "red"), (~high, "green"))]
    (effect,) = analyse(pd.concat(both), strips(), skip=skip)["effects"]
    assert effect["effect_kg_ha"] / effect["control_kg_ha"] == pytest.approx(0.1, abs=0.02)


def test_an_as_applied_log_gives_the_curve_and_the_most_profitable_rate(analyse, tmp_path):
    """Yield gains 20 r − r² / 10 kg/ha. At 8 kg of grain for a unit of rate, 60 pays best."""
    random = np.random.default_rng(0)
    planned = random.permutation(np.tile([0, 30, 60, 90, 120], 12)).reshape(12, 5)

    def rate(x, y):
        return planned[(x // 16).astype(int), (y // 80).astype(int)]

    applied = passes(across=192, along=400, swath=16, step=3)[["x", "y"]]
    applied["Rate"] = rate(applied.x, applied.y) * random.normal(1, 0.04, len(applied))
    (design,) = save(tmp_path, applied=log(applied, start=None))
    table = harvest(lambda x, y: 1 + (20 * rate(x, y) - rate(x, y) ** 2 / 10) / 5000, along=400)
    summary = analyse(table, design=design, crop_price=200, input_price=1.6, report=True)
    effects = {e["treatment"]: e["effect_kg_ha"] for e in summary["effects"]}
    assert list(effects) == pytest.approx([30, 60, 90, 120], abs=1)
    assert list(effects.values()) == pytest.approx([510, 840, 990, 960], abs=100)
    (curve,) = summary["curves"]
    assert curve["low_kg_ha"][2] < 840 < curve["high_kg_ha"][2]
    assert curve["fitted"]["effect_kg_ha"][20] == pytest.approx(840, abs=60)
    assert curve["best_rate"]["rate"] == pytest.approx(60, abs=1)


def test_two_factors_are_estimated_together_unless_they_change_together(analyse):
    seeds = "llhhllhhlhhl"
    plots = [
        (shape, own | {"seed": seed, "copy": own["Treatment"]})
        for (shape, own), seed in zip(strips(), seeds, strict=True)
    ]
    table = harvest(lambda x, y: b_gains(x, y) - 0.05 * (strip_of(x, seeds) == "h"))
    effects = analyse(table, plots, factor=["treatment", "seed"], control="L")["effects"]
    assert [effect["effect_kg_ha"] for effect in effects] == pytest.approx([500, -250], abs=70)
    summary = analyse(table, plots, factor=["treatment", "copy"])
    assert ["another factor" in each["why"] for each in summary["not_estimated"]] == [True, True]


def test_a_folder_of_maps_is_analysed_with_its_edits(tmp_path):
    maps, design = tmp_path / "maps", write_design(tmp_path, strips())
    (tmp_path / "edits").mkdir()
    edits = write_design(tmp_path / "edits", [(box(-5, -20, 16, 220), {"action": "remove"})])
    finalize(save(tmp_path, north=log(harvest(b_gains))), maps, edits=edits)
    assert_ten_percent(trial(maps, maps, design=design), plots=11)
    assert 'href="trial.html"' in (maps / "report.html").read_text()
    assert (maps / "trial.html").is_file()


@pytest.mark.parametrize(
    ("plots", "options", "message"),
    [
        (strips(shift_m=5000), {}, "no record lies under the design"),
        (None, {"factor": "variety"}, "no column 'variety'.*Without --design"),
        (strips(), {"crop_price": 200}, "needs both"),
        (strips(), {"crop_price": 200, "input_price": {"C": 1}}, "the factors are: Treatment"),
    ],
)
def test_a_slip_gets_a_message_and_writes_nothing(analyse, tmp_path, plots, options, message):
    with pytest.raises((InputError, SettingsError), match=message):
        analyse(harvest(along=40), plots, **options)
    assert not (tmp_path / "out").exists()


def test_the_real_corn_trial_leaves_its_border_out(shared, tmp_path):
    folder = shared / "data/trial-corn"
    options = {"design": folder / "trial.gpkg", "factor": "NRATE", "report": False}
    effects = trial(folder / "yield_clean.gpkg", tmp_path, **options)["effects"]
    assert [effect["treatment"] for effect in effects] == [190, 200, 210, 220]
    # 32 plots of the trial have the rate 190, and so have the border's 87.
    assert 22 < effects[0]["plots"] < 40


def test_the_real_wheat_trial_shows_its_nitrogen_response(shared, tmp_path):
    (inputs,), (design,) = (
        (shared / "data").glob(f"*{name}*/*.zip") for name in ("3comb", "l-wheat")
    )
    effects = trial(inputs, tmp_path, design=design, factor="rate_appld", report=False)["effects"]
    assert [effect["treatment"] for effect in effects[:3]] == pytest.approx([18, 43, 74], abs=1)
    assert [effect["treatment"] for effect in effects[3:]] == pytest.approx([88, 106], abs=2)
    assert 0 < effects[-1]["low_kg_ha"] < 369 < effects[-1]["high_kg_ha"]
