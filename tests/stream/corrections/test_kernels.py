"""Each kernel by itself, on a case that can be worked out by hand or against a reference."""

import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from yieldstream.stream.corrections.delay.agreement import Agreement
from yieldstream.stream.corrections.delay.fit import DEEP, refine_delays, scan_delays
from yieldstream.stream.corrections.log import Log
from yieldstream.stream.corrections.passes.abeam import look_abeam
from yieldstream.stream.corrections.passes.footprints import Coverage, cut_shares
from yieldstream.stream.corrections.passes.line_index import LineIndex
from yieldstream.stream.corrections.passes.strips import corners_m, find_crossings
from yieldstream.stream.corrections.passes.widths import pass_spacing_m
from yieldstream.stream.corrections.removal import repeated
from yieldstream.stream.corrections.settings import CorrectionSettings, Threshold
from yieldstream.stream.corrections.track.tracking import build_track
from yieldstream.stream.corrections.windows import median_of, near, running_median
from yieldstream.stream.errors import SettingsError
from yieldstream.stream.geo import has_position, utm_epsg
from yieldstream.stream.grid import Grid
from yieldstream.stream.limits import road_speed_m_s

STEPS = 100
"""Records in a pass, 2 m and 1 s apart."""


def lines_log(lines, machine=None):
    """Straight passes, each from one complex point toward another, with a pause between."""
    place = np.concatenate(
        [a + (b - a) / abs(b - a) * 2 * np.arange(1, STEPS + 1) for a, b in lines]
    )
    count = np.arange(len(place))
    columns = {"time_s": 1.7e9 + count + count // STEPS * 60, "speed_m_s": 2.0 + 0 * count}
    machine = 0 * count if machine is None else np.repeat(machine, STEPS)
    names = list("ab"[: machine.max() + 1])
    return Log(place.real, place.imag, 5_000.0 + 0 * count, machine, names, columns)


def to_and_fro(north_m):
    return [(y * 1j, 200 + y * 1j)[:: -1 if n % 2 else 1] for n, y in enumerate(north_m)]


def track_of(log):
    return build_track(log, np.ones(len(log), bool))


def abeam_of(track, width_m=8.0):
    width_m, cutting = np.full(len(track), width_m), np.ones(len(track), bool)
    crossings = find_crossings(track, width_m, width_m, cutting)
    return look_abeam(crossings, cutting, width_m, track.when_s)


def test_looking_abeam_by_hand():
    """Headers of 8 m at 0, 6 and 15 m north. The second runs west, so north is on its right."""
    abeam = abeam_of(track_of(lines_log(to_and_fro([0, 6, 15]))))
    first, second, third = 50, 150, 250
    np.testing.assert_allclose(
        abeam.spacing_m[[first, second, third]], [[np.nan, 6], [9, 6], [9, np.nan]]
    )
    np.testing.assert_allclose(abeam.uncut_m[[first, second, third]], [8, 6, 8])
    np.testing.assert_allclose(abeam.uncut_centre_m[[first, second, third]], [0, -1, 0], atol=1e-6)
    np.testing.assert_allclose(abeam.gap_m[[second, third]], [[np.nan, 0], [1, np.nan]])
    assert (abeam.neighbour[second] // STEPS).tolist() == [2, 0]


@pytest.mark.parametrize("changed_share", [0, 0.02, 0.5])
def test_looking_abeam_again_equals_looking_afresh(changed_share):
    rng = np.random.default_rng(1)
    track = track_of(lines_log(rng.uniform(0, 200, (40, 2, 2)) @ [1, 1j]))
    width_m, every = np.full(len(track), 8.0), np.ones(len(track), bool)
    crossings = find_crossings(track, width_m, width_m, every)
    assert len(crossings.batches) > 1
    cutting = rng.random(len(track)) >= changed_share
    before = every, look_abeam(crossings, every, width_m, track.when_s)
    again = look_abeam(crossings, cutting, width_m, track.when_s, before)
    afresh = look_abeam(crossings, cutting, width_m, track.when_s)
    for found, expected in zip(again, afresh, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_uncut_width_equals_shapelys_on_passes_that_cross(seed):
    ends = np.random.default_rng(seed).uniform(0, 120, (8, 2, 2)) @ [1, 1j]
    track = track_of(lines_log(ends))
    every, half_m = np.arange(len(track)), np.full(len(track), 4.0)
    quads = shapely.polygons(corners_m(track, every, every, -half_m, half_m))
    middle, left = track.place_m - track.heading, 4j * track.heading
    uncut_m = abeam_of(track).uncut_m
    assert (uncut_m < 7).mean() > 0.05
    for record in range(STEPS, len(track), 7):
        tips = np.array([middle[record] - left[record], middle[record] + left[record]])
        header = shapely.LineString(np.column_stack([tips.real, tips.imag]))
        earlier = quads[: record // STEPS * STEPS]
        cut = shapely.union_all(earlier[shapely.intersects(earlier, header)])
        assert uncut_m[record] == pytest.approx((header - cut).length, abs=1e-3)


def test_the_line_index_misses_no_point():
    rng = np.random.default_rng(0)
    points, ahead = rng.uniform(0, 150, (400, 2)) @ [1, 1j], np.exp(1j * rng.uniform(0, 7, 400))
    reach_m, depth_m = rng.uniform(5, 30, 400), rng.uniform(1, 8, 400)
    line, point = LineIndex(points, np.arange(400)).near_lines(points, ahead, reach_m, depth_m)
    found = np.zeros((400, 400), bool)
    found[line, point] = True
    away = (points - points[:, None]) * ahead.conj()[:, None]
    wanted = (np.abs(away.real) <= depth_m[:, None]) & (np.abs(away.imag) <= reach_m[:, None])
    assert found[wanted].all() and found.sum() == len(line) < 4 * wanted.sum()


@pytest.mark.parametrize("error_m", [0, 1.8])
def test_the_spacing_of_passes_is_not_biased_by_position_error(error_m):
    north_m = 5 * np.arange(60) + np.random.default_rng(1).normal(0, error_m, 60)
    track = track_of(lines_log(to_and_fro(north_m)))
    assert pass_spacing_m(track, track.header_down) == pytest.approx(5, rel=0.04)


def fitted(delays_s, machine, fixed_s, amplitude=0.3):
    track = track_of(lines_log(to_and_fro(8 * np.arange(len(machine))), machine))
    cut_at_m = (track.place_m - track.heading * (1 + 2 * np.array(delays_s)[track.machine])).real
    noise = np.random.default_rng(0).normal(1, 0.03, len(track))
    flow_kg_s, kept = 8 * (1 + amplitude * np.sin(cut_at_m / 30)) * noise, track.header_down
    agreement = Agreement(track, abeam_of(track), flow_kg_s, np.full(len(track), 4.0), kept, ~kept)
    scans, start_s = scan_delays(agreement, np.array(fixed_s)), np.nan_to_num(fixed_s)
    deep = np.array([machine for machine, scan in scans.items() if scan.depth > DEEP], int)
    start_s[deep] = [scans[machine].shift_s for machine in deep]
    return refine_delays(agreement, start_s, deep, np.full(len(fixed_s), np.nan))


@pytest.mark.parametrize("delay_s", [-5.0, 3.3, 11.6])
def test_fit_delays_finds_the_shift_of_a_wave(delay_s):
    fit = fitted([delay_s], [0] * 20, [np.nan])
    assert fit.clear[0] and fit.delay_s[0] == pytest.approx(delay_s, abs=0.15)
    assert fit.error_s[0] < 0.2


def test_fit_delays_holds_a_fixed_machine_and_finds_the_other():
    fit = fitted([4.0, 10.0], [0, 1] * 10, [4.0, np.nan])
    assert fit.delay_s == pytest.approx([4, 10], abs=0.5) and fit.clear.tolist() == [False, True]


def test_fit_delays_finds_nothing_in_noise():
    assert not fitted([8.0], [0] * 20, [np.nan], amplitude=0).clear.any()


def test_surplus_ground_closes_a_sliver_but_not_an_uncut_strip():
    row_m2 = np.array([100, 130, 70, 100, 0, 100, 100, 5.0])
    coverage = Coverage(None, None, np.arange(8), row_m2)
    share = cut_shares(coverage, Grid(32630, 0, 0, 1, 8))
    np.testing.assert_allclose(share[0], [1, 1, 1, 1, 0, 1, 1, 0], atol=0.01)


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.integers(0, 5), st.booleans()), min_size=1, max_size=48
    )
)
def test_the_running_median_equals_numpys(rows):
    steps, values, among = np.array(rows, float).T
    along, among = np.cumsum(steps), among > 0
    windows = [values[among & (np.abs(along - at) <= 2)] for at in along]
    expected = [np.median(each) if len(each) else np.nan for each in windows]
    np.testing.assert_array_equal(running_median(along, values, 2, among), expected)
    at = values > 2
    some = running_median(along, values, 2, among, at=at)
    np.testing.assert_array_equal(some, np.where(at, expected, np.nan))
    assert near(along, among, 2).tolist() == [len(each) > 0 for each in windows]
    assert median_of(np.append(values, np.nan)) == np.median(values)


def test_a_long_window_is_sampled_evenly():
    along = np.arange(5_000.0)
    medians = running_median(along, along, 500, along >= 0)
    assert np.abs(medians - along)[500:-500].max() <= 32


@given(
    st.lists(
        st.tuples(*[st.sampled_from([0.0, 1.0, 2.0])] * 2, st.sampled_from([0, np.nan])), min_size=1
    )
)
def test_repeated_rows_are_those_of_pandas(rows):
    assert repeated(*np.array(rows).T).tolist() == pd.DataFrame(rows).duplicated().tolist()


def test_a_threshold_knows_where_it_came_from():
    assert Threshold.choose(0, 5, 3) == (0, "setting")
    assert Threshold.choose(None, 5, 3) == (5, "estimate")
    assert Threshold.choose(None, 2, 3) == (3, "constant")


@pytest.mark.parametrize("given_", [{"width_m": 60}, {"gain": {"a": 0}}, {"pass_end_s": np.inf}])
def test_a_setting_outside_its_range_is_refused_by_name(given_):
    with pytest.raises(SettingsError, match=next(iter(given_))):
        CorrectionSettings(**given_)


def test_settings_may_be_spelt_as_on_the_command_line():
    settings = CorrectionSettings(delay_s=3, skip="Ends, delay")
    assert settings.delays_s(["a"]) == [3] and settings.skip == ("ends", "delay")


def test_the_shared_limits():
    assert [road_speed_m_s(usual) for usual in (1, 2.4, 4)] == [5, 6, 7]
    lon, lat = np.array([[0, 0, 181, 10, np.nan], [0, 50, 50, 86, 50]])
    assert has_position(lon, lat).tolist() == [False, True, False, False, False]
    # Stavanger's tile is 32VLL, Longyearbyen's 33XWG and Madrid's 30TVK.
    zones = [utm_epsg(*place) for place in ((5.7, 58.9), (15.6, 78.2), (-3.7, 40.4))]
    assert zones == [32632, 32633, 32630]
