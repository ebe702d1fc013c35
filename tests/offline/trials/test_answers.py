"""The answer: profits, what is settled, the curve, pooled fields and earlier harvests."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from yieldstream.offline import finalize
from yieldstream.offline.outputs.units import METRIC, units_for
from yieldstream.offline.trials.analysis import Findings
from yieldstream.offline.trials.answers import headlines
from yieldstream.offline.trials.curves import response_curve
from yieldstream.offline.trials.effects import Response
from yieldstream.offline.trials.factors import Factor
from yieldstream.offline.trials.profit import profits, read_prices
from yieldstream.offline.trials.run import trial
from yieldstream.stream.errors import SettingsError

from tests.logs import log, save
from tests.offline.trials.support import (
    assert_ten_percent,
    b_gains,
    box,
    harvest,
    strips,
    write_design,
)
from tests.pages import phone_page

RATES = [0, 50, 100, 150, 200]


def response(effects, error=30.0, values=RATES, **more):
    """Each treatment's mean has this standard error, and so the control's is in every effect."""
    factor = Factor("N", values, 0, not isinstance(values[0], str), **more)
    noise = np.random.default_rng(0).normal(0, error, (20_000, len(effects)))
    draws, plots = np.array(effects) + noise - noise[:, :1], np.full(len(values), 10)
    return Response(
        factor, plots, 10_000, list(range(len(effects))), np.array(effects), draws, 45, {}
    )


def priced(own, input_price=1.0, crop_price=200, units=METRIC):
    verdict = profits(own, read_prices([own.factor], crop_price, input_price), units)
    (answer,) = headlines(Findings(own.effects(), [], [], [verdict], []), [own.factor], units)
    return verdict, answer


def test_the_best_rate_follows_the_effects_where_no_curve_does():
    own = response([0, -700, 1700, 1500, 2000])
    verdict, answer = priced(own)
    assert [each["profit_per_ha"] for each in verdict["treatments"]] == [0, -190, 240, 150, 200]
    half = stats.norm.ppf(0.975) * 30 * np.sqrt(2) * 0.2
    assert verdict["treatments"][2]["low_per_ha"] == pytest.approx(240 - half, abs=0.5)
    assert answer.startswith("N 100 paid best: it earned 240 per ha more than the control rate")
    assert answer.endswith("That is settled.")
    curve = response_curve(own, verdict)
    assert curve["fitted"] is None
    assert curve["best_rate"] == {"rate": 100, "low": 100, "high": 100, "settled": True}


def test_a_rate_that_may_pay_more_keeps_the_question_open():
    verdict, answer = priced(response([0, 1000, 1280, 1400, 1400]))
    assert (verdict["best"], verdict["settled"], verdict["rivals"]) == (100, False, [50])
    assert answer.endswith("The best rate is not settled: 50 may really pay more.")
    assert priced(response([0, 1000, 1280, 1400, 1400], error=10))[0]["settled"]


def test_no_higher_rate_was_tried_is_said_only_where_it_is_true():
    rising = [0, 1000, 2000, 3000, 4000]
    assert "no higher rate was tried" in priced(response(rising))[1]
    assert "a higher rate was tried, but" in priced(response(rising[:4]))[1]
    assert "was tried" not in priced(response(rising, has_targets=False))[1]
    assert priced(response([0] * 5))[1].startswith("No other rate paid better than N 0")


def test_a_named_treatment_is_priced_by_the_acre():
    own, units = response([0, 627.7], values=["Check", "Delaro"]), units_for("us", "corn")
    for price in (30, {"delaro": 30}):  # 10 bu/ac at 4 a bushel.
        assert priced(own, price, 4, units)[1].startswith("Delaro paid: it earned 10.00 per ac")
    assert priced(own, 50, 4, units)[1].startswith(
        "Delaro did not pay: it earned 10.00 per ac less"
    )
    with pytest.raises(SettingsError, match="'100 kg=PRICE'"):
        priced(response([0, 600], values=["Check", "100 kg"]), 1.2)


def test_one_clear_effect_among_several_is_not_yet_settled():
    for size, settled in ((92, False), (130, True)):
        own = response([0, 0, size, 0, 0])
        (answer,) = headlines(Findings(own.effects(), [], [], [], []), [own.factor], METRIC)
        assert answer.startswith(f"N 100 yielded {size} kg/ha more")
        assert ("not settled" not in answer) == settled


@pytest.mark.parametrize(
    ("effects", "shape"),
    [
        ([0, 750, 1000, 1000, 1000], "quadratic with a plateau"),
        ([0, 750, 1000, 750, 0], "quadratic"),
        ([0, 110, 190, 310, 400], "straight line"),
    ],
)
def test_a_curve_runs_among_the_dots(effects, shape):
    fitted = response_curve(response(effects, 60), None)["fitted"]
    misses = np.interp(RATES, fitted["rates"], fitted["effect_kg_ha"]) - effects
    assert fitted["shape"] == shape
    assert abs(misses.mean()) < 1
    assert abs(misses).max() < 60


def test_without_a_verdict_the_plain_means_are_shown(run, browser, tmp_path):
    table = harvest(lambda x, y: np.where(x > 96, 1.2, 1.0))
    design, out = write_design(tmp_path, strips("AAAAAABBBBBB")), tmp_path / "out"
    done = run("trial", *save(tmp_path, north=log(table)), "--design", design, "--out", out)
    assert "cannot tell whether B paid" in done.stdout
    assert "Plain means by Treatment" in done.stdout
    with phone_page(browser) as page:
        page.goto((out / "trial.html").as_uri())
        cells = page.locator("td[data-heading^='Plain mean']").all_inner_texts()
    assert [int(cell.replace(",", "")) for cell in cells] == pytest.approx([4950, 6060], abs=40)


def test_only_warnings_that_concern_the_trial_stand_beside_the_answer(tmp_path):
    table = harvest(b_gains, along=600)
    inputs = save(tmp_path, north=log(table[~np.isin(table.x // 8, (3, 7, 11, 15, 19))]))
    assert "Passes seem" in str(finalize(inputs, tmp_path / "maps", report=False)["fields"])
    design = write_design(tmp_path, strips()).rename(tmp_path / "strips 2019.geojson")
    (warning,) = trial(inputs, tmp_path / "out", design=design)["fields"][0]["warnings"]
    assert "from 2019, but this harvest is from 2024" in warning
    assert warning in (tmp_path / "out/trial.html").read_text()


def test_the_parts_of_a_trial_in_two_fields_are_pooled(analyse, tmp_path):
    """The east field yields a fifth more, and holds more of B."""
    table = harvest(lambda x, y: b_gains(x, y) + 0.2 * (x > 64))
    (tmp_path / "fields").mkdir()
    outlines = [(box(-9, -30, 64, 230), {"name": "W"}), (box(64, -30, 200, 230), {"name": "E"})]
    summary = analyse(
        table, strips(), boundaries=write_design(tmp_path / "fields", outlines), report=True
    )
    (field,) = summary["fields"]
    assert assert_ten_percent(summary)["field"] == field["name"]
    assert sorted(field["parts"]) == ["E", "W"]
    assert set(pd.read_csv(tmp_path / "out/plots.csv")["field"]) == {"E", "W"}


def test_two_years_of_one_field_are_not_pooled(tmp_path):
    years = {
        f"north{year}": log(harvest(b_gains, along=80, seed=year), start=f"{year}-07-18")
        for year in (2023, 2024)
    }
    summary = trial(
        save(tmp_path, **years), tmp_path / "out", design=write_design(tmp_path, strips())
    )
    assert [field["plots"] for field in summary["fields"]] == [12, 12]


def test_earlier_harvests_narrow_the_interval_and_later_ones_are_not_used(tmp_path):
    def soil(x, y):
        return 1 + 0.08 * np.sin(x / 7 + np.sin(y / 60)) + 0.05 * np.sin(y / 15)

    def in_year(year, gain):
        return {f"north{year}": log(harvest(gain, seed=year), start=f"{year}-07-18")}

    def treated(x, y):
        return soil(x, y) + b_gains(x, y) - 1

    logs = save(tmp_path, **in_year(2023, soil), **in_year(2024, treated), **in_year(2025, treated))
    finalize(logs, tmp_path / "maps", report=False)
    how = {"out": tmp_path / "out", "design": write_design(tmp_path, strips())}
    (plain,) = trial(logs[1], **how, report=False)["effects"]
    summary = trial(logs[1], **how, history=tmp_path / "maps")
    (effect,), history = summary["effects"], summary["fields"][0]["history"]
    ratio = (effect["high_kg_ha"] - effect["low_kg_ha"]) / (
        plain["high_kg_ha"] - plain["low_kg_ha"]
    )
    assert history == {"years": [2023], "width_ratio": pytest.approx(ratio)}
    assert ratio < 0.6
    assert effect["low_kg_ha"] < 500 < effect["high_kg_ha"]
    page = (tmp_path / "out/trial.html").read_text()
    assert f"The harvest of 2023 made the intervals {1 - ratio:.0%} narrower." in page
    (first,) = trial(logs[0], **how, history=tmp_path / "maps", report=False)["fields"]
    assert first["history"] is None
    assert "no harvest of this ground from before 2023" in first["warnings"][-1]
