import pandas as pd
import pytest
from yieldstream.offline import read
from yieldstream.offline.fields import split_fields
from yieldstream.offline.fields.ground.grounds import Harvested, name_grounds
from yieldstream.offline.fields.ground.plan import plan_fields
from yieldstream.offline.fields.ground.survey import survey
from yieldstream.stream.errors import SettingsError

from tests.logs import log, passes, save
from tests.offline.fields.support import FULL, aside, sizes


def test_years_are_apart(split):
    years = [log(passes(seed=y, field="A"), start=f"{y}-07-18") for y in (2001, 2022, 2023)]
    assert sizes(split(all=pd.concat(years[1:]))) == {"A 2022": FULL, "A 2023": FULL}
    assert sizes(split(all=pd.concat(years[:2]))) == {"A 2001": FULL, "A 2022": FULL}
    undated = {f"A {y}": log(passes(seed=y, field="A"), start=None) for y in (2022, 2023)}
    assert sizes(split(**undated)) == {"A 2022": FULL, "A 2023": FULL}


def test_cuts_of_forage_are_apart(split):
    cuts = [log(passes(seed=m, field="A", crop="grass"), start=f"2024-0{m}-18") for m in (5, 7)]
    assert sizes(split(all=pd.concat(cuts))) == {"A 1": FULL, "A 2": FULL}


@pytest.mark.parametrize(
    "second", ["2025-01-02", "2025-02-20", "1970-01-01", "1980-01-06", "2000-01-01", "2005-05-16"]
)
@pytest.mark.parametrize("sharing", [{"east": 120}, {"east": 4}])
def test_new_year_a_long_pause_or_a_wrong_clock_is_no_new_harvest(split, second, sharing):
    one = log(passes(along=220, crop="wheat"), start="2024-12-31")
    two = log(passes(**sharing, seed=1, crop="wheat"), start=second)
    (field,) = split(one=one, two=two).values()
    assert (field.year, aside(field)) == (2024, {})


def test_a_column_tells_cuts_apart_only_on_the_same_ground(split):
    cuts = [passes(seed=n, field="A", cut=f"H{n}") for n in (1, 2, 3)]
    assert sizes(split(all=log(*cuts, start=None))) == {"A H1": FULL, "A H2": FULL, "A H3": FULL}
    halves = passes(field="A", cut="H1"), passes(east=120, field="A", cut="H2")
    assert sizes(split(all=log(*halves, start=None))) == {"A": 2 * FULL}


def crosswise(table):
    return table.assign(x=table.y, y=table.x)


SQUARE = {"across": 200, "along": 200, "swath": 9}


@pytest.mark.parametrize(
    "second",
    [
        passes(east=3, seed=1, width_m=9, **SQUARE),
        passes(east=4.5, seed=1, kg_ha=7500, **SQUARE),
        passes(seed=1, kg_ha=7500, **SQUARE),
        crosswise(passes(seed=1, **SQUARE)),
    ],
    ids=["by the width", "by the level", "on the same lines", "by the tracks"],
)
@pytest.mark.parametrize("start", [None, "2024-07-18"])
def test_an_undated_harvest_of_cut_ground_is_another_field(split, second, start):
    first, second = log(passes(**SQUARE), start=start), log(second, start=None)
    fields = split(soy=first, wheat=second)
    assert [len(field.records) for field in fields.values()] == [len(first), len(second)]
    assert [field.year for field in fields.values()] == [start and 2024, None]
    if not start:
        assert list(fields) == ["soy", "wheat"]
        loads = {f"wheat {n}": second[n * 440 : (n + 1) * 440] for n in range(5)}
        for files in ({"a": pd.concat([first, second])}, {"soy": first, **loads}):
            assert list(sizes(split(**files)).values()) == [len(first), len(second)]


@pytest.mark.parametrize("machines", [2, 3, 4])
@pytest.mark.parametrize("width", [{}, {"width_m": 8}])
def test_undated_machines_that_take_turns_cut_one_harvest(split, machines, width):
    tables = (
        passes(8 * n, across=320, swath=8 * machines, kg_ha=4500 + 400 * n, seed=n, **width)
        for n in range(machines)
    )
    assert len(split(**{f"m{n}": log(table, start=None) for n, table in enumerate(tables)})) == 1


def test_ground_that_is_cut_twice_in_one_go_is_warned_of(split):
    one, two = (passes(east=3 * n, seed=n, width_m=8) for n in (0, 1))
    assert split(a=log(one))["a"].warnings == ()
    assert split(a=log(one, two))["a"].warnings[0].startswith("The passes cover the ground 1.")
    assert split(a=log(one.assign(width_m=26)))["a"].warnings == ()


@pytest.mark.parametrize("wrong", ["2023-07-18", "2024-01-07", None])
def test_a_log_under_a_corrected_date_counts_once(split, wrong):
    table, other_year = passes(crop="grass"), log(passes(seed=1, across=160), start="2021-07-18")
    files = {"n 2023": log(table, start=wrong), "north 2024": log(table), "old": other_year}
    fields = {field.year: field for field in split(**files).values()}
    assert sorted(fields) == [2021, 2024]
    assert aside(fields[2024]) == {"duplicate": FULL}
    used = fields[2024].records["source"][fields[2024].set_aside == 0]
    assert set(used) == {"north 2024.csv"}
    assert "count once" in fields[2024].warnings[0]


def test_the_later_runs_date_holds_but_a_bare_copy_takes_none_away(tmp_path):
    first, second = log(passes()), log(passes(), start="2023-07-18")
    bare = first.drop(columns="time").round({"lon": 6, "lat": 6})
    digest = survey(read(save(tmp_path, a=first, b=second, c_2022=bare)).records, None)[0]
    (field,) = plan_fields(digest, None, runs={"a.csv": 1, "b.csv": 2, "c_2022.csv": 3}).fields
    assert field.year == 2023


def test_a_grounds_name_carries_no_crop(split):
    def years(*crops, field=None):
        return {
            f"Q {year} {crop} Harvest": log(
                passes(seed=year, field=field, crop=field and crop), start=f"{year}-10-10"
            )
            for year, crop in enumerate(crops, 2021)
        }

    assert list(split(**years("Soybean", "Corn", "Soybean"))) == [
        f"Q Harvest {year}" for year in (2021, 2022, 2023)
    ]
    coded = {
        f"Lote_7_{code}": log(passes(seed=n, crop=crop))
        for n, (code, crop) in enumerate([("Sj", "soy"), ("Tg", "wheat")])
    }
    assert {field.ground for field in split(**coded).values()} == {"Lote_7"}
    assert list(split(**years("Soybean", "Corn", field="Corn Hill"))) == [
        f"Corn Hill {year}" for year in (2021, 2022)
    ]


def test_a_name_that_contradicts_the_clock_is_warned_of_and_year_settles_it(split):
    archive = {
        f"A {named}": log(passes(seed=named, field="A"), start=f"{clock}-10-01")
        for named, clock in ((2007, 2007), (2008, 2004))
    }
    fields = split(**archive)
    assert fields["A 2007"].warnings == ()
    assert "give --year 2008" in fields["A 2004"].warnings[0]
    fields = split(**archive, year=2008)
    assert {name: (f.year, f.warnings) for name, f in fields.items()} == {
        "A 2007": (2007, ()),
        "A 2008": (2008, ()),
    }
    with pytest.raises(SettingsError, match="would blend the files of 2007 to 2008"):
        split(**archive, year=2010)


def test_year_joins_a_machine_with_a_wrong_clock_to_the_other(split):
    one, two = log(passes(), start="2024-07-18"), log(passes(east=120), start="2019-07-19")
    assert len(split(one=one, two=two)) == 2
    (field,) = split(one=one, two=two, year=2024).values()
    assert field.year == 2024


def test_an_undated_file_has_the_year_in_its_name(split):
    fields = split(
        dated=log(passes(field="A")), x_20230718=log(passes(field="A", seed=1), start=None)
    )
    assert sizes(fields) == {"A 2023": FULL, "A 2024": FULL}


def test_the_years_of_one_ground_share_the_likeliest_name(split):
    names = {2021: "ISU Interim", 2022: "Interium", 2023: "Interim", 2024: None}
    years = {
        f"f{n}": log(passes(seed=year, field=name), start=f"{year}-07-18")
        for n, (year, name) in enumerate(names.items())
    }
    for files in (years, dict(reversed(years.items()))):
        grounds = {name: field.ground for name, field in split(**files).items()}
        assert grounds == {f"Interim {year}": "Interim" for year in names}


def test_numbers_go_by_place_and_never_swap(split):
    def year(number, *easts):
        legs = (passes(east=east, seed=number) for east in easts)
        return log(*legs, start=f"{number}-07-18")

    def from_the_west(fields):
        return sorted(fields, key=lambda name: (round(fields[name].x_m.mean(), -2), name))

    first, second = year(2023, 0, 900), year(2024, 900, 0)
    assert from_the_west(split(farm=first)) == from_the_west(split(farm=second))
    together = from_the_west(split(farm_2023=first, farm_2024=second))
    assert together == ["farm 1 2023", "farm 1 2024", "farm 2 2023", "farm 2 2024"]


@pytest.mark.parametrize("pattern", ["{}/north", "north/{}", "north_{}", "{} north"])
def test_a_grounds_name_loses_its_year_and_the_separator(pattern):
    lon, lat = log(passes())[["lon", "lat"]].to_numpy().T
    years = [Harvested(pattern.format(year), year, None, lon, lat, True) for year in (2022, 2023)]
    assert name_grounds(years) == ["north", "north"]


def test_a_year_that_has_two_fields_as_one_does_not_merge_their_grounds():
    def harvested(name, year, **place):
        table = log(passes(**place))
        return Harvested(name, year, None, table["lon"].to_numpy(), table["lat"].to_numpy())

    harvests = [harvested("West", 2022, across=160), harvested("East", 2022, east=160)]
    harvests += [harvested("Both", 2023, across=280), harvested("West", 2024, across=80)]
    assert name_grounds(harvests) == ["West", "East", "West", "West"]


def test_real_years_under_five_names_are_one_ground(shared):
    harvest = read(shared / "data/interim-years/monitor-text.zip")
    names = [field.name for field in split_fields(harvest, year=2008)]
    assert sorted(names) == [f"F0:INTERIM {year}" for year in (2007, 2008, 2009, 2010, 2012)]


def test_real_cuts_of_alfalfa(shared):
    fields = split_fields(read(shared / "cases/alfalfa-four-cuts.csv"))
    means = sorted(field.raw_kg_ha.mean() for field in fields)
    assert means == pytest.approx([2200, 2400, 2800, 3900], rel=0.05)
