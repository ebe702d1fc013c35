from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from yieldstream.firmware_sim.scenario import Scenario
from yieldstream.offline.cleaning.settings import PROTOCOLS, CleanSettings
from yieldstream.offline.fields.ground.plan import FieldPlan
from yieldstream.offline.validation import ranking
from yieldstream.offline.validation.dataset_study import Dataset, analyse
from yieldstream.offline.validation.datasets import group_fields
from yieldstream.offline.validation.field_study import study_field
from yieldstream.offline.validation.result import Answer
from yieldstream.stream.errors import SettingsError

from benchmarks.bench_validation import NEAR, trial
from tests.offline.validation.support import make_field


def noisy(share_of, mean_kg_ha=5000, **options):
    rng = np.random.default_rng(0)

    def yield_of(east, south):
        return mean_kg_ha * share_of(east, south) * rng.normal(1, 0.05, len(east))

    return study_field(make_field(yield_of, 200, **options), CleanSettings())


def square(east, south, first_m, last_m):
    return (np.minimum(east, south) > first_m) & (np.maximum(east, south) < last_m)


@pytest.fixture(scope="module")
def patchy():
    """A poor patch of 0.25 ha."""
    return noisy(lambda east, south: np.where(square(east, south, 80, 130), 0.4, 1))


def test_a_poor_patch_cut_off_is_an_erased_zone_even_when_filled_in(patchy):
    for name in ("G1.0L2.5", "3SD", "natale"):
        level = patchy.levels[name]
        x_m, y_m = patchy.grid.centres_m(np.flatnonzero(level.erased))
        corner = patchy.field.x_m.min() - 3, patchy.field.y_m.max() + 1
        assert level.zones == 1
        assert square(x_m - corner[0], corner[1] - y_m, 80, 130).sum() == 25
    assert not any(patchy.levels[name].zones for name in ("raw", "P0", "PP", "auto"))


def test_a_failed_patch_is_erased_by_dropping_zeros():
    levels = noisy(lambda east, south: ~square(east, south, 80, 130)).levels
    assert [levels[name].erased.sum() for name in ("raw", "P0", "auto")] == [0, 25, 0]


def test_spikes_and_a_low_rim_are_no_zone():
    def share_of(east, south):
        spikes = np.where(np.arange(len(east)) % 37, 1, 1.9)
        return spikes * np.where(south < 15, 0.05, 1)

    assert not any(level.zones for level in noisy(share_of).levels.values())


@pytest.mark.parametrize(("share", "zones"), [(0.0, 0), (0.3, 0), (0.7, 1), (1.3, 1)])
def test_one_pass_is_a_zone_only_if_a_crop_could_yield_so(share, zones):
    striped = noisy(lambda east, south: np.where((east > 100) & (east < 110), share, 1))
    assert striped.levels["G1.0"].zones == zones


def test_the_shares_removed(patchy):
    removed = analyse(Dataset("one", [patchy]))["removed"].set_index("level")
    values = patchy.field.raw_kg_ha
    lower, median, upper = np.percentile(values, [25, 50, 75])
    expected_pct = 100 * np.mean(abs(values - median) > 2.5 * (upper - lower))
    assert removed.loc["G2.5", "records_removed_pct"] == pytest.approx(expected_pct)
    assert removed.loc["G2.5", "pixels_removed_pct"] == pytest.approx(100 * 25 / 400)
    assert removed.loc["G2.5", "erased_ha"] == pytest.approx(0.25)


def test_levels_that_empty_a_drought_field_are_not_compared():
    dataset = Dataset("dry", [noisy(lambda east, south: 1, mean_kg_ha=300)])
    assert set(dataset.compared) <= {"raw", "P0", "natale", "auto"}
    answer = Answer(ranking.rank(ranking.evidence(dataset, analyse(dataset))))
    assert answer.row(answer.recommended)["pixels_removed_pct"] < 10
    assert "under PP, G1.0, G1.5 and 19 more" in answer.not_compared()


def test_pixel_noise_is_the_sd_of_the_errors_whatever_the_slope():
    errors = np.random.default_rng(0).normal(0, 200, (31, 31))

    def yield_of(east, south):
        row, column = (south // 10).astype(int), (east // 10).astype(int)
        return 2500 + 100 * column + errors[row, column]

    class AllPixels(Dataset):
        compared = ("raw",)

    dataset = AllPixels("slope", [study_field(make_field(yield_of), CleanSettings())])
    raw = ranking.evidence(dataset, analyse(dataset)).set_index("level").loc["raw"]
    assert raw["noise_pct"] == pytest.approx(100 * 200 / 3950, rel=0.08)
    assert raw["map_noise_pct"] == pytest.approx(100 * 200 / np.hypot(200, 866), rel=0.08)


@pytest.mark.parametrize(("seed", "hectares"), [(301, 8), (302, 8), (17, 3), (20, 2), (29, 3)])
def test_on_simulated_fields_the_recommended_map_is_near_the_truest(seed, hectares):
    answer, errors = trial(Scenario.random(seed, hectares=hectares, rate_hz=1), with_scenes=False)
    assert errors[answer.recommended] <= NEAR * errors.min()


def evidence(**changes):
    """All levels alike, but for `column={level: value}`."""
    usual = {"records_removed_pct": 10.0, "pixels_removed_pct": 1.0, "normal_pct": 50.0}
    usual |= {"nugget_pct": 9.0, "noise_pct": 9.0, "map_noise_pct": 9.0, "erased_ha": 0.0}
    usual |= {"erased_zones": 0, "random_r2": 0.5, "blocks_r2": 0.5, "compared": True}
    table = pd.DataFrame(usual, pd.Index(PROTOCOLS, name="level"))
    for column, values in changes.items():
        table.loc[list(values), column] = list(values.values())
    return table.reset_index()


def test_the_studys_criteria_apply_in_their_order():
    normal = dict.fromkeys(("G1.0", "G1.5", "G2.0", "G2.5"), 80.0)
    table = evidence(
        normal_pct=normal | {"G1.0L1.0": 90.0, "auto": 100.0},
        random_r2={"G1.0L1.0": 0.4},
        nugget_pct={"G1.0": 5.0, "G1.5": 5.2},
        records_removed_pct={"G1.5": 8.0, "G2.5": 1.0},
    )
    assert Answer(ranking.rank(table)).study_pick == "G1.5"


@pytest.mark.parametrize("winner", ["3SD", "G2.0L1.5", "auto"])
def test_the_recommendation_follows_the_evidence_but_never_erases_a_zone(winner):
    table = evidence(
        blocks_r2={"G1.0": 0.9, winner: 0.7},
        noise_pct={"G1.0": 1.0},
        erased_zones={"G1.0": 1},
    )
    answer = Answer(ranking.rank(table))
    assert answer.recommended == winner
    assert pd.isna(answer.row("G1.0")["rank"])


@pytest.mark.parametrize(
    ("changes", "figures"),
    [
        ({"blocks_r2": {"3SD": 0.7, "PP": 0.6}}, "R² 0.70, against 0.60 for PP"),
        ({"noise_pct": {"3SD": 2, "PP": 5}}, "2.0% of the median yield, against 5.0% for PP"),
        (
            {"noise_pct": {"3SD": 3, "PP": 2}, "map_noise_pct": {"3SD": 4, "PP": 6, "P0": 1}},
            "4.0% of the map's standard deviation, against 6.0% for PP",
        ),
        ({"records_removed_pct": {"3SD": 4.01, "PP": 4.03}}, "4.01% against 4.03% for PP"),
    ],
)
def test_the_answer_gives_the_figure_that_decided_it(changes, figures):
    answer = Answer(ranking.rank(evidence(**changes)))
    assert answer.recommended == "3SD"
    assert figures in answer.reason()


def test_imagery_that_explains_nothing_has_no_say():
    useless = dict.fromkeys(PROTOCOLS, -0.1) | {"raw": 0.05}
    answer = Answer(ranking.rank(evidence(blocks_r2=useless, noise_pct={"3SD": 4.0})))
    assert answer.recommended == "3SD"


def test_a_zone_erased_in_one_dataset_bars_the_level_for_all():
    good = {"noise_pct": {"G1.0": 1.0, "3SD": 4.0}}
    tables = [evidence(**good), evidence(**good, erased_zones={"G1.0": 1})]
    assert Answer(ranking.rank(ranking.combined(tables, [9, 1]))).recommended == "3SD"


def test_datasets_are_location_year_and_crop_unless_the_user_says():
    home = FieldPlan("home", "wheat", 2021, -4.7, 41.6)
    fields = [
        home,
        replace(home, name="near", lat=41.8),
        replace(home, name="far", lat=37.9),
        replace(home, name="old", year=2020),
        replace(home, name="odd [1]", crop=None, year=None),
    ]

    def grouped(chosen):
        groups = group_fields(fields, chosen)
        return {name: [fields[place].name for place in groups[name]] for name in groups}

    assert grouped({}) == {
        "wheat 2021 41.6N 4.7W": ["home", "near"],
        "wheat 2021 37.9N 4.7W": ["far"],
        "wheat 2020 41.6N 4.7W": ["old"],
        "41.6N 4.7W": ["odd [1]"],
    }
    assert grouped({"ODD [1]": "a", "*": "b"}) == {
        "a": ["odd [1]"],
        "b": ["home", "near", "far", "old"],
    }
    with pytest.raises(SettingsError, match="no field is named 'hom'"):
        grouped({"hom": "a"})
