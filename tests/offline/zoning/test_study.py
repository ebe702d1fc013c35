from dataclasses import replace

import numpy as np
import pytest
import shapely
from scipy import ndimage
from yieldstream.offline.zoning.ground import study_ground
from yieldstream.offline.zoning.pattern import spread
from yieldstream.offline.zoning.rates import ZoneSettings, zone_settings
from yieldstream.stream.errors import SettingsError
from yieldstream.stream.geo import to_degrees, to_metres
from yieldstream.stream.grid import Grid

from tests.offline.zoning.support import GRID, smooth_noise, year_map, years_of

THREE = ZoneSettings(3)
COLUMN = np.broadcast_to(np.arange(GRID.columns), GRID.shape)


def zone_at(ground, row, column):
    x_m, y_m = GRID.centres_m(np.array(row * GRID.columns + column))
    return next(zone for zone in ground.zones if shapely.contains_xy(zone.outline, x_m, y_m))


def test_the_skills_are_those_of_a_plain_calculation():
    maps = years_of(np.random.default_rng(0), 6, 0.5)
    relative = np.array([each.map.yield_kg_ha / each.map.yield_kg_ha.mean() for each in maps])
    others = (relative.sum(axis=0) - relative) / 5
    expected, plain_mean, last_year = (
        each.overall for each in study_ground("A", maps, THREE).skills
    )
    flat = (relative - 1) ** 2
    assert plain_mean == pytest.approx(1 - ((relative - others) ** 2).sum() / flat.sum())
    assert last_year == pytest.approx(1 - (np.diff(relative, axis=0) ** 2).sum() / flat[1:].sum())
    assert expected > plain_mean > last_year


def test_the_spread_is_the_standard_deviation_over_the_years():
    pattern = np.where(COLUMN < 25, -1, 1)
    ground = study_ground("A", [year_map(2020 + n, 1 + 0.1 * n * pattern) for n in range(3)], THREE)
    np.testing.assert_allclose(spread(ground.years), 0.1)


def test_a_partial_year_and_uncut_ground_bias_nothing():
    pattern = 1 + 0.1 * smooth_noise(np.random.default_rng(1)) + 0.01 * (COLUMN - 24.5)
    good_half, holed = COLUMN >= 25, np.ones(GRID.shape)
    holed[5:15, 5:15], holed[20, :] = 0, 0.3
    maps = [year_map(2020, pattern, 4000), year_map(2021, pattern, 9000, good_half)]
    ground = study_ground("A", [*maps, year_map(2022, pattern, 6000, holed)], THREE)
    np.testing.assert_allclose(ground.stack.raster(ground.expected), pattern, atol=1e-4)
    np.testing.assert_allclose(ground.field_mean_kg_ha, [4000, 9000, 6000], rtol=1e-4)
    assert [zone.name for zone in ground.zones] == ["low", "middling", "high"]
    assert ground.zones[0].yield_kg_ha["2021"] is None
    assert ground.zones[2].yield_kg_ha["2020"] == pytest.approx(4000 * ground.zones[2].expected)


def test_ground_that_was_only_filled_in_or_was_never_cut_is_in_no_zone():
    cut = np.ones(GRID.shape)
    cut[10:20, 10:20] = 0
    maps = [
        each._replace(map=replace(each.map, cut_share=cut))
        for each in years_of(np.random.default_rng(2), 3, 0.9)
    ]
    ground = study_ground("A", maps, THREE)
    assert ground.summary()["area_ha"] == pytest.approx(19)
    assert sum(zone.area_ha for zone in ground.zones) == pytest.approx(19)


def test_zones_reach_over_partly_cut_edge_pixels_and_keep_the_area_cut():
    cut = np.zeros(GRID.shape)
    cut[4:36, 4:46] = 0.45
    cut[5:35, 5:45] = 1
    years = years_of(np.random.default_rng(2), 3, 0.9)
    ground = study_ground(
        "A", [m._replace(map=replace(m.map, cut_share=cut)) for m in years], THREE
    )
    assert zone_at(ground, 4, 20) and zone_at(ground, 20, 45)
    assert ground.summary()["area_ha"] == pytest.approx(cut.sum() / 100, rel=0.02)


@pytest.mark.parametrize("count", [2, 3, 5, 7])
def test_zones_tile_the_field_in_patches_that_a_spreader_can_follow(count):
    maps = years_of(np.random.default_rng(count), 5, 0.8, reach_pixels=1.5)
    zones = study_ground("A", maps, ZoneSettings(count)).zones
    outlines = [zone.outline for zone in zones]
    assert shapely.is_valid(outlines).all()
    assert shapely.union_all(outlines).area == pytest.approx(shapely.area(outlines).sum())
    assert shapely.area(outlines).sum() == pytest.approx(200_000, rel=0.01)
    assert shapely.area(shapely.get_parts(outlines)).min() > 700
    assert len(zones) > 1 and len(shapely.get_parts(outlines)) <= 80


@pytest.mark.parametrize("count", range(2, 8))
@pytest.mark.parametrize("reach_pixels", [1, 3])
def test_yields_rise_with_the_names_and_each_patch_is_in_its_nearest_class(count, reach_pixels):
    maps = years_of(np.random.default_rng(10 + count), 2, 0.9, reach_pixels)
    ground = study_ground("A", maps, ZoneSettings(count))
    means = np.array([zone.expected for zone in ground.zones])
    assert len(means) > 1 and (np.diff(means) > 0).all()
    for place, zone in enumerate(ground.zones):
        patches, found = ndimage.label(ground.zoning.classes == zone.number - 1)
        own = ndimage.mean(ground.stack.raster(ground.expected), patches, range(1, found + 1))
        assert (np.abs(own[:, None] - means).argmin(axis=1) == place).all()


def test_a_small_patch_joins_the_neighbour_nearest_in_yield_not_the_largest():
    pattern = np.where(COLUMN < 35, 0.8, 1.15)
    pattern[18:21, 33:36] = 1.4
    ground = study_ground("A", [year_map(year, pattern) for year in (2020, 2021)], ZoneSettings(5))
    assert zone_at(ground, 19, 34).expected > 1.2


def test_the_zones_skill_is_that_of_zones_drawn_without_the_year():
    side = np.kron(
        np.random.default_rng(8).permutation([-1, 1] * 40).reshape(8, 10), np.ones((5, 5))
    )
    sizes = (0.2, 0.2, -0.02, 0.2, 0.2)
    maps = [year_map(2020 + n, 1 + size * side) for n, size in enumerate(sizes)]
    ground = study_ground("A", maps, ZoneSettings(2))
    summary = ground.summary()
    # The other four years expect a step of 0.2 where 2022 had one of -0.02.
    assert summary["skill_zones_by_year"][2022] == pytest.approx(1 - (0.22 / 0.02) ** 2, rel=0.02)
    assert summary["years_failed"] == [2022]
    assert "failed in 1 of 5 years" in summary["verdict"]


def test_a_second_year_on_a_corner_cannot_tell():
    pattern, corner = 1 + 0.15 * smooth_noise(np.random.default_rng(9)), COLUMN < 2
    ground = study_ground(
        "A", [year_map(2020, pattern), year_map(2021, pattern, cut=corner)], THREE
    )
    assert not ground.zones
    assert "only 4% of the field" in ground.verdict() and "cannot tell" in ground.verdict()


def test_ground_that_flips_is_unstable_but_poor_ground_that_varies_is_low():
    rng, maps = np.random.default_rng(3), []
    pattern = 1 + 0.12 * smooth_noise(rng)
    for n in range(6):
        relative = pattern + 0.03 * smooth_noise(rng)
        relative[2:12, 2:12] = 0.7 if n % 2 else 1.3
        relative[28:38, 38:48] = 0.1 if n % 2 else 0.7
        maps.append(year_map(2010 + n, relative))
    ground = study_ground("A", maps, ZoneSettings(3, (60, 90, 120)))
    assert (zone_at(ground, 7, 7).name, zone_at(ground, 33, 43).name) == ("unstable", "low")
    assert [zone.rate for zone in ground.zones] == [60, 90, 120, 90]
    assert study_ground("A", maps, ZoneSettings(3, (60, 90, 120, 75))).zones[-1].rate == 75


@pytest.mark.parametrize("reach_pixels", [2, 10])
def test_unrelated_years_get_no_zones(reach_pixels):
    rng = np.random.default_rng(4)
    grounds = [study_ground("A", years_of(rng, 2, 0, reach_pixels), THREE) for _ in range(30)]
    assert sum(bool(ground.zones) for ground in grounds) <= 1
    assert sum("No zones are drawn" in ground.verdict() for ground in grounds) >= 29


@pytest.mark.parametrize("size", [0, 0.005])
def test_an_even_field_gets_no_zones(size):
    pattern = 1 + size * smooth_noise(np.random.default_rng(5))
    assert not study_ground("A", [year_map(year, pattern) for year in (2020, 2021)], THREE).zones


def test_a_years_cuts_are_held_out_together():
    rng = np.random.default_rng(6)
    patterns = {year: 1 + 0.15 * smooth_noise(rng) for year in (2020, 2021)}
    cuts = [year_map(year, own, kg_ha) for year, own in patterns.items() for kg_ha in (4e3, 2e3)]
    ground = study_ground("A", cuts, THREE)
    assert ground.labels == ["2020", "2020b", "2021", "2021b"]
    assert ground.skills[0].overall < 0 and not ground.zones


def test_a_year_in_the_next_utm_zone_lands_on_the_same_ground():
    first, second = years_of(np.random.default_rng(7), 2, 1.0)
    x_m, y_m = to_metres(32629).transform(
        *to_degrees(32630).transform(*GRID.centres_m(np.arange(GRID.size)))
    )
    grid = Grid.around(32629, x_m.min(), y_m.min(), x_m.max(), y_m.max())
    yields = np.full(grid.shape, np.nan)
    yields.flat[grid.pixel_of(x_m, y_m)] = first.map.yield_kg_ha.ravel()
    moved = replace(first.map, grid=grid, yield_kg_ha=yields, cut_share=np.isfinite(yields) * 1.0)
    assert study_ground("A", [first._replace(map=moved), second], THREE).skills[2].overall > 0.95


@pytest.mark.parametrize(
    ("count", "rates"), [(1, ()), (8, ()), (3, (1, 2)), (2, (1, -1)), (2, (1, np.nan))]
)
def test_bad_settings_are_refused(count, rates):
    with pytest.raises(SettingsError):
        zone_settings(count, rates)


@pytest.mark.parametrize(
    "rates",
    [
        *("28,000,32,000,36,000", "28,500,32,500,36,500", "28.000,32.000", "950,1,100"),
        *("1,5,2,0,2,5", "80;100", "80,,100", [28, 0, 32, 0]),
    ],
)
def test_rates_split_by_a_thousands_separator_or_a_decimal_comma_are_refused(rates):
    with pytest.raises(SettingsError, match="without a thousands separator"):
        zone_settings(None, rates)


@pytest.mark.parametrize(
    ("text", "rates"),
    [
        ("80, 100,120.5", (80, 100, 120.5)),
        ("2000,500,0", (2000, 500, 0)),
        ("0.5,1,0.75", (0.5, 1, 0.75)),
    ],
)
def test_sound_rates_are_read(text, rates):
    assert zone_settings(None, text) == (3, rates)
