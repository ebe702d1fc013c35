"""What the user states about records beats what their log says."""

import numpy as np
import pytest
import shapely
from yieldstream.offline import read
from yieldstream.offline.fields import split_fields
from yieldstream.offline.fields.ground.boundaries import Boundaries
from yieldstream.offline.fields.ground.plan import plan_fields
from yieldstream.offline.fields.ground.survey import survey
from yieldstream.offline.fields.stated import with_stated
from yieldstream.offline.model.harvest import Harvest
from yieldstream.stream.fields.naming import NameOrigin
from yieldstream.stream.fields.stated import restate
from yieldstream.stream.geo import offsets_m
from yieldstream.stream.reasons import Reason

from tests.logs import log, passes, road, save, track
from tests.offline.fields.support import FULL, aside, sizes


@pytest.fixture
def table(tmp_path):
    return lambda **logs: read(save(tmp_path, **logs)).records


def inside(records, west=-1e9, south=-1e9, east=1e9, north=1e9):
    x, y = offsets_m(records["lon"].to_numpy(), records["lat"].to_numpy(), -4.7, 41.6)
    return (x >= west) & (x < east) & (y >= south) & (y < north)


def fields_of(records):
    return {field.name: field for field in split_fields(Harvest(records, []))}


def box(west, south, east, north):
    return shapely.box(*log(track([west, east], [south, north]))[["lon", "lat"]].to_numpy().ravel())


def test_a_stated_width_keeps_the_grain_and_the_share_of_the_header(table):
    widths = np.where(np.arange(FULL) < 300, 3.0, 6.0)
    records = table(a=log(passes(width_m=widths)))
    stated = with_stated(records, inside(records, east=64), width_m=8)
    assert stated["width_m"][[0, 500, 1400]].tolist() == [4, 8, 6]
    grain = [(each["yield_kg_ha"] * each["width_m"]).to_numpy() for each in (stated, records)]
    assert grain[0] == pytest.approx(grain[1])


def test_a_stated_width_gives_a_flow_its_yield():
    flow = {"flow_kg_s": 10.0, "speed_m_s": 2.0, "moisture_pct": 20.0}
    assert restate(flow, False, None, header_m=10).yield_kg_ha == 5000
    dried = restate(flow, False, None, header_m=10, crop="soybean")
    assert (dried.yield_kg_ha, dried.is_dry) == (pytest.approx(5000 * 80 / 87), True)
    logged = flow | {"yield_kg_ha": 5000, "width_m": 10}
    stated = restate(logged, False, None, crop="soybean", is_wet=np.array([True, False]))
    assert stated.yield_kg_ha == pytest.approx([5000 * 80 / 87, 5000])


def test_a_stated_crop_keeps_the_dry_matter():
    logged = {"yield_kg_ha": [5000, 5000]}
    stated = restate(logged, np.array([True, False]), "corn", crop="soybean")
    assert stated.yield_kg_ha == pytest.approx([5000 * 84.5 / 87, 5000])
    assumed = restate(logged, True, "corn", crop="wheat", assumed_bushel_kg=56 * 0.45359237)
    assert assumed.yield_kg_ha == pytest.approx([5000 * 60 / 56] * 2)


def test_a_stated_name_merges_at_any_distance_and_leaves_the_road_out(table):
    legs = passes(field="A"), road((120, 0), (3000, 0), step=4, kg_ha=60), passes(3000, field="B")
    fields = fields_of(with_stated(table(a=log(*legs)), slice(None), "Home"))
    assert list(fields) == ["Home"]
    assert aside(fields["Home"])["road"] > 650


def test_a_stated_name_splits_even_one_pass_off(table):
    records = table(a=log(passes(across=240, field="A")))
    records = with_stated(records, inside(records, east=8), "Strip")
    assert sizes(fields_of(records)) == {"Strip": 100, "A": 2 * FULL - 100}


@pytest.mark.parametrize("statement", [{"name": "Home"}, {"crop": "soybean"}])
def test_the_rim_of_a_tight_polygon_goes_with_its_field(table, statement):
    records = table(a=log(passes(field="A", crop="corn")))
    (field,) = fields_of(
        with_stated(records, inside(records, 9, 9, 111, 191), **statement)
    ).values()
    assert {"name": field.name, "crop": field.crop} == {"name": "A", "crop": "corn"} | statement


@pytest.mark.parametrize("statement", [{"name": "Home"}, {"crop": "soybean"}])
@pytest.mark.parametrize(("along", "left_m"), [(60, 48), (200, 24), (400, 16)])
def test_two_passes_outside_a_polygon_stay_a_field(table, statement, along, left_m):
    records = table(a=log(passes(across=80, along=along, field="A", crop="corn")))
    stated = inside(records, west=left_m)
    found = sizes(fields_of(with_stated(records, stated, **statement)))
    assert list(found.values()) == [(~stated).sum(), stated.sum()]


def test_a_corner_that_a_polygon_cuts_off_goes_with_its_field(table):
    records = table(a=log(passes(across=240, field="A")))
    stated = with_stated(records, ~inside(records, east=32, north=50), "Home")
    assert sizes(fields_of(stated)) == {"Home": 2 * FULL}


def test_a_stated_name_is_kept_exactly_beside_other_years(table):
    records = table(a=log(passes(field="A")), b=log(passes(field="A", seed=1), start="2023-07-18"))
    records = with_stated(records, (records["source"] == "a.csv").to_numpy(), "Home")
    plans = plan_fields(survey(records, None)[0], None).fields
    assert [(plan.name, plan.origin, plan.marks) for plan in plans] == [
        ("Home", NameOrigin.STATED, ()),
        ("Home 2023", NameOrigin.LOGGED, (("year", 2023),)),
    ]


def test_a_name_typed_in_the_cab_takes_in_a_peer_but_not_the_next_field(table):
    records = table(own=log(passes(), passes(2000, across=80)), peer=log(passes(120)))
    own, is_first = records["source"] == "own.csv", inside(records, east=1000)
    records["cab_field"] = np.where(own, "North", None)
    records["shown_field"] = np.where(own, np.where(is_first, "North", "North 2"), "Field")
    assert sizes(fields_of(records)) == {"North": 2 * FULL, "North 2": 1000}


def test_boundaries_and_years_hold_for_the_logs_that_they_were_given_with(table):
    outlined = Boundaries.of({"Home": box(0, 9, 240, 200)})
    records = table(
        day1=log(passes(), passes(1000)),
        day2=log(passes(120), passes(2000), start="2019-07-19"),
    )
    digest, patch = survey(records, outlined)
    plan = plan_fields(digest, outlined, {"day2.csv": 2024}, bounded={"day1.csv"})
    assert [(each.name, each.year) for each in plan.fields] == [("Home", 2024), ("day2", 2024)]
    outside = plan.set_aside[patch] == Reason.OUTSIDE_BOUNDARY
    expected = inside(records, 1000, east=1200) | inside(records, east=240, north=9)
    assert (outside == expected).all()


def test_one_years_boundaries_leave_the_other_years_alone(table):
    outlined = Boundaries.by_year({2024: {"West": box(0, 0, 112, 200)}})
    records = table(new=log(passes()), old=log(passes(seed=1), start="2023-07-18"))
    digest, patch = survey(records, outlined, np.repeat([2024, 2023], FULL))
    plan = plan_fields(digest, outlined, bounded={"new.csv"})
    assert [each.boundary is None for each in plan.fields] == [False, True]
    assert np.flatnonzero(plan.set_aside[patch]).tolist() == list(range(FULL - 100, FULL))


@pytest.mark.parametrize("years", [{"a.csv": 2023}, {"a.csv": 2023, "b.csv": 2022}])
def test_a_given_year_parts_logs_whose_clocks_agree(table, years):
    digest = survey(table(a=log(passes()), b=log(passes(seed=1))), None)[0]
    found = [field.year for field in plan_fields(digest, None, years).fields]
    assert found == [2023, years.get("b.csv", 2024)]
