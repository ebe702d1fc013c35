"""`auto` corrects where a log gives evidence, and maps only ground that was cut."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import shapely
from yieldstream.offline.cleaning.protocols import clean_field
from yieldstream.offline.cleaning.settings import CleanSettings
from yieldstream.stream.reasons import Reason

from tests.plain_field import SOUTH_M, WEST_M, drive, field_of, pixels, rmse_pct, surface

PASS = 214
"""Records, with its turn."""


def auto(log, **settings):
    return clean_field(field_of(log), CleanSettings(**settings))


def even(x_m, y_m):
    return 6_000 + 0 * x_m


def with_lasting_error(log, seed):
    """8% of error that holds for about five records."""
    noise = np.random.default_rng(seed).normal(size=len(log))
    lasting = np.convolve(noise, 0.8 ** np.arange(30))[: len(log)] * 0.6
    return log.assign(yield_kg_ha=log.yield_kg_ha * (1 + 0.08 * lasting))


def test_an_even_field_gets_no_delay_from_its_noise():
    logs = (
        with_lasting_error(drive("unlogged", passes=12, truth=even, seed=n), n) for n in range(20)
    )
    assert sum(any(auto(log).delay_s.values()) for log in logs) <= 1


def test_a_machine_with_a_flat_curve_of_its_own_is_not_shifted():
    def half_even(x_m, y_m):
        return np.where(y_m < 160, surface(x_m, y_m), 6_000)

    log = drive("unlogged", delay_s=8, truth=half_even)
    log = log[~log.y_m.between(160, 184) & log.x_m.between(30, 370)]
    cleaned = auto(log.assign(machine=np.where(log.y_m < 160, "red", "green")))
    assert cleaned.delay_s == {"red": pytest.approx(8, abs=1), "green": 0}
    assert cleaned.estimates["machines"]["green"]["delay"]["verdict"] == "no clear minimum"


def test_gaps_between_plots_do_not_pass_for_a_delay():
    log = with_lasting_error(drive("unlogged", truth=even), 1)
    cleaned = auto(log[log.x_m % 70 < 56])
    assert set(cleaned.delay_s.values()) == {0} and (cleaned.reasons == 0).mean() > 0.9


@pytest.mark.parametrize("dates_only", [False, True])
def test_a_second_day_is_levelled_and_named(dates_only):
    log = drive()
    second = log.index // PASS >= 24
    log.loc[second, "time"] += pd.Timedelta(hours=20)
    log.loc[second, "yield_kg_ha"] *= 1.15
    if dates_only:
        log = log.assign(date=log.pop("time").dt.date)
    cleaned = auto(log)
    ((first_gain, second_gain),) = (
        m["gain_by_day"] for m in cleaned.estimates["machines"].values()
    )
    # One seam of 200 records, each with 8% noise, has a standard error of 0.01.
    assert second_gain / first_gain == pytest.approx(1.15, abs=0.03)
    assert "from day 1 of" in cleaned.warnings[0] and "levelled" in cleaned.warnings[0]


def test_a_second_day_is_levelled_across_a_missing_pass():
    log = drive(truth=even)
    second = log.index // PASS >= 18
    log.loc[second, "time"] += pd.Timedelta(hours=20)
    log.loc[second, "yield_kg_ha"] *= 1.15
    gain = auto(log[log.index // PASS != 18]).record_gain
    assert gain[-100] / gain[100] == pytest.approx(1.15, abs=0.03)


def test_days_that_read_alike_are_left_alone():
    log = drive()
    log.loc[log.index // PASS >= 18, "time"] += pd.Timedelta(hours=20)
    cleaned = auto(log)
    assert (cleaned.record_gain == 1).all() and not cleaned.warnings


def test_a_known_treatment_is_not_levelled_away():
    log = drive()
    treated = (log.index // PASS >= 18).astype(int)
    log = log.assign(
        machine=np.where(treated, "red", "green"),
        yield_kg_ha=log.yield_kg_ha * (1 + 0.15 * treated),
    )
    field = dataclasses.replace(field_of(log), treatments=treated)
    assert set(clean_field(field, CleanSettings()).gain.values()) == {1}


@pytest.mark.parametrize("width_logged", [False, True])
def test_large_position_error_is_not_taken_for_overlap(width_logged):
    log = drive("unlogged")
    log["y_m"] += np.random.default_rng(3).normal(0, 2.8, 36)[log.index // PASS]
    cleaned = auto(log if width_logged else log.drop(columns="width_m"))
    assert cleaned.mean_kg_ha == pytest.approx(log.yield_kg_ha.mean(), rel=0.02)
    assert cleaned.area_ha == pytest.approx(11.52, rel=0.06)


@pytest.mark.parametrize("settings", [{}, {"width_m": 8}])
def test_the_width_of_one_section_gives_the_whole_area(settings):
    log = drive("unlogged").assign(width_m=8 / 6)
    cleaned = auto(log, **settings)
    assert cleaned.area_ha == pytest.approx(11.52, rel=0.01) and rmse_pct(pixels(cleaned)) < 2
    assert bool(cleaned.warnings) != bool(settings)


@pytest.mark.parametrize("logged_m", [4.0, 5.5])
def test_too_narrow_a_width_gives_way_to_the_flow_and_the_spacing(logged_m):
    log = drive("unlogged")
    cleaned = auto(log.assign(width_m=logged_m, flow_kg_s=log.yield_kg_ha * 2 * 8 / 1e4))
    assert cleaned.area_ha == pytest.approx(11.52, rel=0.01) and rmse_pct(pixels(cleaned)) < 2
    assert "8.0 m apart" in cleaned.warnings[0]


@pytest.mark.parametrize("flow_unit", [1.0, 3.6, np.nan], ids=["kg/s", "t/h", "none"])
def test_every_other_pass_of_a_field_keeps_its_width(flow_unit):
    log = drive("unlogged")
    log = log[log.index // PASS % 2 == 0]
    cleaned = auto(log.assign(flow_kg_s=flow_unit * log.yield_kg_ha * 2 * 8 / 1e4))
    assert cleaned.area_ha == pytest.approx(11.52 / 2, rel=0.01)


@pytest.mark.parametrize("rate_hz", [0.2, 1 / 3])
def test_a_slow_log_without_a_clock_keeps_the_ends_of_its_passes(rate_hz):
    log = drive("unlogged", delay_s=15, rate_hz=rate_hz)
    timed, untimed = (auto(log[["x_m", "y_m", "yield_kg_ha", *also]]) for also in (["time"], []))
    assert untimed.area_ha == pytest.approx(timed.area_ha, rel=0.005)


@pytest.mark.parametrize("flow_logged", [False, True])
def test_too_wide_a_width_raises_the_yields_only_if_the_flow_shows_its_use(flow_logged):
    log = drive("unlogged")
    true_kg_ha = log.yield_kg_ha.mean()
    log = log.assign(
        width_m=13.0, flow_kg_s=log.yield_kg_ha * 2 * 8 / 1e4, yield_kg_ha=log.yield_kg_ha * 8 / 13
    )
    cleaned = auto(log if flow_logged else log.drop(columns="flow_kg_s"))
    assert cleaned.mean_kg_ha == pytest.approx(
        true_kg_ha * (1 if flow_logged else 8 / 13), rel=0.03
    )
    assert (
        cleaned.area_ha == pytest.approx(11.52, rel=0.03) and "8.0 m apart" in cleaned.warnings[0]
    )


def test_missing_passes_are_named_and_filled_only_on_request():
    log = drive("unlogged")
    log = log[~(log.index // PASS % 6).isin([2, 3])]
    cleaned, filled = auto(log), auto(log, fill_gaps=True)
    assert cleaned.area_ha == pytest.approx(11.52 * 4 / 6, rel=0.01)
    assert cleaned.estimates["gap_ha"] == pytest.approx(11.52 * 2 / 6, rel=0.05)
    assert (
        cleaned.warnings[0].startswith("Passes seem to be missing")
        and ": 3." in cleaned.warnings[0]
    )
    assert filled.area_ha == pytest.approx(11.52, rel=0.02) and rmse_pct(pixels(filled)) < 4


def test_a_strip_left_uncut_gets_no_yield_and_no_warning():
    log = drive("unlogged")
    log.loc[log.y_m > 144, "y_m"] += 12
    cleaned = auto(log)
    # The strip lies from 144 to 156 m, and so covers the row of pixels from 144 to 154 m.
    strip = pixels(cleaned).query("y_m == 149")
    assert len(strip) > 30 and strip.mapped.isna().all() and not cleaned.warnings
    assert cleaned.area_ha == pytest.approx(11.52, rel=0.005)


def bounded(field, outline):
    boundary = shapely.transform(outline, lambda points: points + np.array([WEST_M, SOUTH_M]))
    outside = ~shapely.contains_xy(boundary, field.x_m, field.y_m)
    return dataclasses.replace(
        field, boundary=boundary, set_aside=np.int8(outside * Reason.OUTSIDE_BOUNDARY)
    )


def test_ground_cut_from_just_outside_the_boundary_is_mapped():
    # The first and last passes run 0.5 m outside it, with 3.5 m of their headers inside.
    outline = shapely.box(20, 4.5, 380, 283.5)
    field = bounded(field_of(drive("unlogged", delay_s=10)), outline)
    cleaned = clean_field(field, CleanSettings())
    assert 1e4 * cleaned.area_ha == pytest.approx(outline.area, rel=0.005)
    assert ((cleaned.reasons == Reason.OUTSIDE_BOUNDARY) == (field.set_aside != 0)).all()


@pytest.mark.parametrize("protocol", ["auto", "natale", "G1.0L2.5"])
def test_a_boundary_clips_the_map_and_so_does_its_hole(protocol):
    outline = shapely.box(12, 9, 305, 203) - shapely.Point(150, 100).buffer(30)
    cleaned = clean_field(bounded(field_of(drive("unlogged")), outline), CleanSettings(protocol))
    assert 0.97 * outline.area < 1e4 * cleaned.area_ha <= outline.area + 1
    assert pixels(cleaned).query("abs(x_m - 150) < 15 and abs(y_m - 100) < 15").mapped.isna().all()


@pytest.mark.parametrize("width_m", [8.0, 1.5])
def test_a_short_high_run_on_the_edge_does_not_reach_the_map(width_m):
    log = drive("unlogged")
    run = (log.y_m < 8) & log.x_m.between(200, 250)
    log.loc[run, ["yield_kg_ha", "width_m"]] = 12_000, width_m
    cleaned = auto(log)
    edge = pixels(cleaned).query("y_m < 12 and 200 < x_m < 250")
    assert cleaned.reasons[run].all() and (edge.mapped < 1.1 * edge.true).all()


def test_an_overlap_correction_makes_no_spike():
    log = drive("unlogged")
    log.loc[log.index // PASS >= 25, "y_m"] -= 2.8
    narrow = log.index // PASS == 25
    log.loc[narrow, "yield_kg_ha"] *= np.where(log.x_m[narrow].between(200, 206), 1.0, 0.65)
    cleaned = auto(log)
    kept = narrow & (cleaned.reasons == 0)
    assert kept.sum() > 150
    assert (cleaned.yield_kg_ha[kept] < 1.36 * surface(log.x_m, log.y_m)[kept]).all()


@pytest.mark.parametrize("tick", ["10s", "60s"])
@pytest.mark.parametrize("columns", [{}, {"interval_s": 1.0}])
def test_a_rounded_clock_still_times_the_records(tick, columns):
    log = drive(delay_s=8).assign(**columns)
    cleaned = auto(log.assign(time=log.time.dt.floor(tick)))
    assert set(cleaned.skipped) == {"machines"} and rmse_pct(pixels(cleaned)) < 2
    assert list(cleaned.delay_s.values()) == pytest.approx([8], abs=1)


def test_the_tail_of_a_slow_fill_is_made_up_for():
    log = drive("unlogged")
    since_s = log.index % PASS
    log["yield_kg_ha"] *= 1 - 0.2 * np.exp(-since_s / 16)
    cleaned, tail = auto(log), (since_s > 10) & (since_s < 25)
    kept = tail & (cleaned.reasons == 0)
    assert cleaned.estimates["mixing_correction_pct"] > 0.5
    ratio = cleaned.yield_kg_ha[kept] / surface(log.x_m, log.y_m)[kept]
    assert ratio.mean() == pytest.approx(1, abs=0.015)
    assert "mixing_correction_pct" not in auto(drive("unlogged")).estimates
