import numpy as np
import pandas as pd
import pytest
from yieldstream.offline import read
from yieldstream.offline.fields import split_fields
from yieldstream.offline.model.harvest import Harvest
from yieldstream.stream.corrections.log import Log
from yieldstream.stream.corrections.track.order import with_track_restored

from tests.logs import START, log, passes
from tests.offline.fields.support import FULL, aside


def taking_turns(**columns):
    """Two combines at once, on alternate passes. `moisture_pct` tells the test which is which."""
    size = {"across": 240, "along": 300, "swath": 16} | columns
    red, green = passes(moisture_pct=11, **size), passes(east=8, seed=1, moisture_pct=12, **size)
    green["y"] = 298 - green["y"]
    return log(red), log(green, start="2024-07-18T08:00:20Z")


def loads(table, count, name="load", skip=0):
    """A file for each load, given in no order. `skip` rows between them were not logged."""
    edges = np.linspace(0, len(table), count + 1).astype(int)
    order = np.random.default_rng(0).permutation(count)
    return {f"{name}{n}": table[edges[n] : edges[n + 1] - skip] for n in order}


def marks(field):
    machine, names = field.machines
    return {name: set(field.numbers("moisture_pct")[machine == n]) for n, name in enumerate(names)}


def longest_step_m(field):
    return np.hypot(np.diff(field.x_m[field.order]), np.diff(field.y_m[field.order])).max()


@pytest.mark.parametrize("start", [None, "2024-07-18"])
@pytest.mark.parametrize("skip", [0, 3])
def test_a_file_for_each_load_is_one_machine_in_the_order_driven(split, start, skip):
    (field,) = split(
        **loads(log(passes(across=160, swath=10), start=start), 13, skip=skip)
    ).values()
    assert field.machines[1] == ["load0.csv"]
    assert longest_step_m(field) < 14


@pytest.mark.parametrize("drop", [[], ["time"]])
def test_the_loads_of_two_combines_are_two_machines(split, drop):
    red, green = (table.drop(columns=drop) for table in taking_turns())
    (field,) = split(**loads(red, 7, "red"), **loads(green, 6, "green")).values()
    assert marks(field) == {"red0.csv": {11}, "green0.csv": {12}}


@pytest.mark.parametrize(("names", "machines"), [(("load1", "load2"), 1), (("red", "green"), 2)])
def test_loads_without_times_on_two_blocks_are_told_apart_only_by_their_names(
    split, names, machines
):
    west, east = (log(passes(east=east, along=600), start=None) for east in (0, 120))
    (field,) = split(**loads(west, 4, names[0]), **loads(east, 4, names[1])).values()
    assert len(field.machines[1]) == machines


@pytest.mark.parametrize(
    ("second", "start", "machines"),
    [
        ({"east": 240}, "2024-07-19T09:00Z", 1),
        ({"east": 240, "width_m": 12}, "2024-07-19T09:00Z", 2),
        ({"east": 8}, "2024-07-19T09:00Z", 2),
        ({"east": 240}, "2024-07-18T08:10Z", 2),
        ({"east": 240}, "2024-07-18T09:30Z", 1),
        ({"east": 240}, None, 2),
    ],
    ids=[
        "next day",
        "other header",
        "passes between",
        "at once",
        "later, elsewhere",
        "no times, elsewhere",
    ],
)
def test_when_two_large_files_are_one_machine(split, second, start, machines):
    size = {"across": 240, "along": 300, "swath": 16, "width_m": 8}
    first = log(passes(**size), start=start and START)
    (field,) = split(a=first, b=log(passes(**size | second), start=start)).values()
    assert len(field.machines[1]) == machines


@pytest.mark.parametrize(
    ("step", "names", "into_pass"),
    [(30, "abc", 15), (3, ("part1", "part2", "part3"), 0)],
    ids=["long steps", "numbered, from the next pass"],
)
def test_large_files_without_times_continue_one_another(split, step, names, into_pass):
    table = log(passes(across=240, along=900, swath=10, step=step), start=None)
    first, second = (len(table) * n // 3 + into_pass for n in (1, 2))
    parts = table[:first], table[first:second], table[second:]
    (field,) = split(**dict(zip(names, parts, strict=True))).values()
    assert len(field.machines[1]) == 1


def test_a_combine_does_not_continue_a_pass_that_another_ended_long_before(split):
    """At 0.2 Hz, with no turns logged, green follows red on the next pass five minutes later."""
    size = {"across": 192, "along": 400, "swath": 12}
    tables = []
    for east, step, mark, late_s in ((0, 9, 11, 0), (6, 8, 12, 302)):
        table = passes(east=east, step=step, seed=mark, moisture_pct=mark, **size)
        turns = (table["x"].diff() > 0).cumsum()
        table["time_s"] = 1.72e9 + late_s + 5 * table.index + 20 * turns
        tables.append(log(table, start=None))
    field = split(both=pd.concat(tables).sort_values("time_s"))["both"]
    assert marks(field) == {"both.csv:1": {11}, "both.csv:2": {12}}


@pytest.mark.parametrize(
    "rows", ["by time", "by time, without it", "shuffled", "one after the other"]
)
def test_unnamed_combines_in_one_file_are_told_apart(split, rows):
    both = pd.concat(taking_turns())
    by_time = both.sort_values("time", kind="stable")
    table = {
        "by time": by_time,
        "by time, without it": by_time.drop(columns="time"),
        "shuffled": both.sample(frac=1, random_state=0),
    }.get(rows, both)
    assert marks(split(both=table)["both"]) == {"both.csv:1": {11}, "both.csv:2": {12}}


def test_a_combine_that_drives_across_the_field_unlogged_is_not_the_one_that_enters(split):
    """Red stops at (116, 198) and drives for 135 s. Green enters 200 m from there, 80 s later."""

    def leg(start_s, mark, **place):
        table = passes(seed=start_s, moisture_pct=mark, **place)
        return log(table.assign(time_s=1.72e9 + start_s + table.index), start=None)

    legs = leg(0, 11), leg(1635, 11, east=290), leg(1715, 12, east=120, across=168)
    field = split(both=pd.concat(legs).sort_values("time_s", kind="stable"))["both"]
    assert marks(field) == {"both.csv:1": {11}, "both.csv:2": {12}}


def test_a_clock_that_is_set_back_in_mid_pass_makes_no_second_machine(split):
    table = log(passes(across=240, along=480), start=None)
    table["time_s"] = 1.72e9 + table.index - 3600 * (table.index > 3700)
    field = split(a=table)["a"]
    assert field.machines[1] == ["a.csv"]
    assert longest_step_m(field) < 9


def test_the_leaps_between_alternating_machines_are_no_road_speed(split):
    west, east = log(passes()), log(passes(east=120, seed=1))
    east["time"] = east["time"].str.replace("Z", ".5Z")
    both = pd.concat([west, east]).sort_index(kind="stable")
    (field,) = split(both=pd.concat([both, log(passes(east=240), start="2024-07-19")])).values()
    assert aside(field) == {}


def test_passes_sorted_by_position_and_a_headers_sections_are_no_machines(split):
    by_position = log(passes(across=48, along=600), start=None).sort_values("lat")
    sections = [log(passes(east=east, across=80, swath=9)) for east in (0, 2.2, 4.4, 6.6)]
    for table in (by_position, pd.concat(sections).sort_values("time", kind="stable")):
        assert split(a=table)["a"].machines[1] == ["a.csv"]


def test_an_unnamed_file_that_continues_a_named_machine_is_that_machine(split):
    table = log(passes())
    (field,) = split(a=table[:750].assign(machine="red"), b=table[750:]).values()
    assert field.machines[1] == ["red"]


def test_rows_in_each_others_place_are_put_back_but_true_jumps_are_not(split):
    table = log(passes())
    these, place = np.arange(20, 380, 12), ["lon", "lat", "yield_kg_ha"]
    swapped, jumping = table.copy(), table.copy()
    swapped.loc[np.r_[these, these + 1000], place] = table.loc[
        np.r_[these + 1000, these], place
    ].to_numpy()
    field = split(a=swapped)["a"]
    assert (field.raw_kg_ha[field.order] == table["yield_kg_ha"]).mean() > 0.995
    assert (np.diff(field.numbers("time_s")[field.order]) == 1).all()
    assert "rows of a.csv were out of place" in field.warnings[0]
    on_the_box = Log(
        field.x_m,
        field.y_m,
        field.raw_kg_ha,
        np.zeros(FULL, int),
        ["a"],
        {"time_s": np.arange(FULL) * 1.0},
    )
    restored, order = with_track_restored(on_the_box, np.arange(FULL))
    assert (order == field.order).all() and (np.diff(restored["time_s"][order]) == 1).all()
    jumping.loc[these, "lon"] += 0.0007
    field = split(a=jumping)["a"]
    assert (field.order == np.arange(FULL)).all() and not field.warnings


def test_a_real_log_with_misplaced_rows_is_one_machine_on_one_track(shared):
    harvest = read(shared / "data/yieldeditor-wheat")
    (field,) = split_fields(harvest)
    assert len(field.machines[1]) == 1
    del harvest.records["time_s"], harvest.records["date"]
    assert len(split_fields(harvest)[0].machines[1]) == 1

    for step, count in ((3, 1), (3, 4), (1, 26)):
        records = harvest.records[::step].reset_index(drop=True)
        file = pd.Categorical(records.index * count // len(records)).rename_categories(str)
        (cut,) = split_fields(Harvest(records.assign(source=file), []))
        assert len(cut.machines[1]) == 1

    def leaps(order):
        return (np.hypot(np.diff(field.x_m[order]), np.diff(field.y_m[order])) > 25).sum()

    assert leaps(field.order) < leaps(slice(None)) / 4
