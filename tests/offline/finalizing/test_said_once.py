"""What the user says of a folder of maps holds in every later run."""

import shutil

import pandas as pd
import pytest
from yieldstream.offline import clean, export
from yieldstream.offline.finalizing.opening import open_batch
from yieldstream.stream import replay
from yieldstream.stream.errors import InputError

from tests.logs import log, passes, save
from tests.offline.finalizing.support import (
    SMALL,
    box,
    by_name,
    delete_hidden,
    finalize,
    write_features,
)


@pytest.fixture
def maps(tmp_path):
    return tmp_path / "maps"


@pytest.fixture
def days(tmp_path):
    """One unnamed field of 80 by 60 m, cut on two days."""
    tables = (log(passes(east=40 * n, seed=n, **SMALL), start=f"2024-07-1{n}") for n in (0, 1))
    return save(tmp_path, **dict(zip(("day1", "day2"), tables, strict=True)))


def settings(summary):
    (field,) = summary["fields"]
    return field["settings"]


def test_options_stay_with_their_log_until_it_is_given_again(days, maps):
    finalize(days[0], maps, "G2.0", max_yield_kg_ha=5400)
    summary = finalize(days[1], maps, None)
    assert settings(summary).items() >= {"protocol": "G2.0", "max_yield_kg_ha": 5400}.items()
    assert (
        pd.read_parquet(maps / "day1/records.parquet").query("reason == ''").raw_kg_ha.max() <= 5400
    )
    summary = finalize(days[1], maps, "PP", max_yield_kg_ha=6000)
    assert settings(summary).items() >= {"protocol": "PP", "max_yield_kg_ha": 6000}.items()
    assert "day1: --max-yield 6000 overrules --max-yield 5400." in summary["warnings"]
    finalize(days[1], maps, None)
    summary = finalize(days[0], maps, None)
    assert "max_yield_kg_ha" not in settings(summary) and settings(summary)["protocol"] == "auto"
    assert "--max-yield 5400" in summary["warnings"][0] and "without" in summary["warnings"][0]


def test_delays_of_two_machines_from_two_runs_both_hold(days, maps):
    for path, machine in zip(days, ("red", "green"), strict=True):
        pd.read_csv(path).assign(machine=machine).to_csv(path, index=False)
        summary = finalize(path, maps, "auto", delay_s={machine: len(machine)})
    assert summary["fields"][0]["delay_s"] == {"red": 3, "green": 5}
    assert not [text for text in summary["warnings"] if "overrules" in text]


def test_options_without_a_log_go_to_all_logs(days, maps, run):
    finalize(days, maps)
    done = run("finalize", "--out", maps, "--max-yield", "5400", "--crop", "oats", "--jobs", "1")
    assert "--crop oats had no effect" in done.stderr
    assert settings(finalize([], maps, None))["max_yield_kg_ha"] == 5400
    with pytest.raises(InputError, match="holds none yet"):
        finalize([], maps.with_name("new"))
    assert not maps.with_name("new").exists()


def test_boundaries_of_the_first_day_take_in_the_second(days, maps, tmp_path):
    outline = write_features(tmp_path / "b.geojson", (box(-5, -5, 85, 65), {"name": "Home"}))
    finalize(days[0], maps, boundaries=outline)
    (far,) = save(tmp_path, far=log(passes(east=900, seed=5, **SMALL)))
    summary = finalize([days[1], far], maps, weighed={"Home": 2500})
    assert by_name(summary, "records") == {"far": 150, "Home": 300}
    assert by_name(summary, "mass_kg")["Home"] == pytest.approx(2500)


def test_a_name_and_a_folder_never_move_to_other_ground(maps, tmp_path):
    east, middle, west = (passes(east=-900 * n, seed=n, **SMALL) for n in range(3))
    before = finalize(save(tmp_path, journal=log(middle, east)), maps)
    summary = finalize(
        save(tmp_path, journal=log(middle, east, west)), maps, weighed={"journal 1": 1100}
    )
    assert by_name(before, "lon").items() <= by_name(summary, "lon").items()
    assert by_name(before, "folder").items() <= by_name(summary, "folder").items()
    assert [name for name, total in by_name(summary, "weighed").items() if total] == ["journal 1"]
    assert list(by_name(summary, "lon")) == ["journal 1", "journal 2", "journal 3"]
    others = log(passes(north=3000, seed=7, **SMALL), passes(north=4000, seed=8, **SMALL))
    pruned = finalize(save(tmp_path, journal=others), maps, prune=True)
    assert by_name(pruned, "folder") == {"journal 4": "journal-4", "journal 5": "journal-5"}


@pytest.mark.parametrize("name", ["north", "north corrected"])
def test_a_log_with_its_year_corrected_counts_once(maps, tmp_path, name):
    for file, year in (("north", 2004), (name, 2024)):
        table = log(passes(field="North", **SMALL), start=f"{year}-07-18")
        summary = finalize(save(tmp_path, **{file: table}), maps)
    assert by_name(summary, "year") == {"North": 2024}


@pytest.mark.parametrize("name", ["north", "n"])
def test_a_later_copy_with_fewer_columns_does_not_replace_the_full_one(maps, tmp_path, name):
    table = log(passes(field="North", moisture_pct=17, width_m=8, **SMALL))
    (full,) = finalize(save(tmp_path, north=table), maps, crop="wheat")["fields"]
    (field,) = finalize(
        save(tmp_path, **{name: table[["lon", "lat", "yield_kg_ha"]].assign(elevation_m=9)}), maps
    )["fields"]
    assert [field[key] for key in ("name", "mass_kg", "moisture_pct")] == [
        "North",
        full["mass_kg"],
        17,
    ]


@pytest.mark.parametrize("lost", ["hidden", "results", "both"])
def test_results_and_hidden_files_are_rebuilt_by_the_next_command(days, maps, tmp_path, lost):
    write_features(maps / "edits.geojson", (box(0, 0, 8, 70), {"action": "remove"}))
    before = finalize(days, maps, weighed={"day1": 2000}, report=True)
    for path in days:
        path.unlink()
    if lost != "results":
        delete_hidden(maps)
    if lost != "hidden":
        shutil.rmtree(maps / "day1")
        for name in ("summary.json", "report.html"):
            (maps / name).unlink()
    with open_batch(maps, jobs=1) as batch:
        assert [field.saved.summary for field in batch.fields] == before["fields"]
    assert before["fields"][0]["mass_kg"] == pytest.approx(2000)
    assert (maps / "report.html").exists() and not list(maps.rglob("kept-*"))


def test_a_folder_that_cannot_be_written_is_still_read(days, maps, tmp_path, monkeypatch):
    finalize(days, maps)
    shutil.rmtree(maps / "day1")
    monkeypatch.setattr("yieldstream.offline.finalizing.opening.access", lambda *_: False)
    assert len(export(maps, tmp_path / "out", "grid", jobs=1)["files"]) == 1
    assert not (maps / "day1").exists()


def test_a_lost_stored_log_is_named_and_can_be_given_again_or_forgotten(days, maps):
    finalize(days, maps)
    for mend, records in (({"inputs": days[1]}, 300), ({"inputs": [], "forget": "day2.csv"}, 150)):
        next(maps.glob("stored-logs/day2*")).write_bytes(b"damaged")
        delete_hidden(maps)
        with pytest.raises(InputError, match=r"day2.*is damaged.*--forget"):
            finalize(days[0], maps)
        assert (maps / "day1/yield.tif").exists()
        assert by_name(finalize(out=maps, **mend), "records") == {"day1": records}
    assert not list(maps.glob("stored-logs/day2*"))
    (failure,) = finalize([], maps, forget="day3.csv")["failed"]
    assert failure["error"] == "cannot forget day3.csv: the folder holds day1.csv"


@pytest.mark.parametrize(
    "text", ["{", '{"format": 2}', '{"runs": [{"logs": [], "edits": "../x"}]}']
)
def test_an_index_that_cannot_be_trusted_stops_the_run(days, maps, text):
    finalize(days[0], maps)
    (maps / "stored-logs/index.json").write_text(text)
    with pytest.raises(InputError, match=r"damaged|later yieldstream"):
        finalize(days[1], maps)
    assert (maps / "day1/yield.tif").exists() and list(maps.glob("stored-logs/day1*"))


def test_all_pages_of_a_folder_have_one_system_of_units(days, maps, tmp_path):
    finalize(days, maps, report=True)
    for number, units in enumerate(("us", None), 1):
        far = save(
            tmp_path, **{f"far{number}": log(passes(east=900 * number, seed=number + 5, **SMALL))}
        )
        finalize(far, maps, report=True, units=units)
    pages = [path.read_text(encoding="utf-8") for path in maps.rglob("report.html")]
    assert len(pages) == 4 and all("lb/ac" in page for page in pages)


def test_field_edits_rename_split_and_join_and_the_total_follows(days, maps):
    finalize(days, maps, weighed={"day1": 2000})
    home, east = box(-5, -5, 85, 65), box(48, -5, 85, 65)
    edits = [(home, {"action": "field", "name": "Home"})]
    write_features(maps / "edits.geojson", *edits)
    assert by_name(finalize([], maps), "mass_kg") == {"Home": pytest.approx(2000)}
    assert not (maps / "day1").exists()

    write_features(maps / "edits.geojson", *edits, (east, {"action": "field", "name": "East"}))
    split = finalize(days[0], maps)
    assert by_name(split, "records") == {"East": 120, "Home": 180}
    factors = [own["weighbridge_factor"] for own in by_name(split, "estimates").values()]
    assert factors[0] == pytest.approx(factors[1], rel=0.01)
    assert sum(by_name(split, "mass_kg").values()) == pytest.approx(2000)

    finalize([], maps, weighed={"East": 900, "Home": 1300})
    write_features(maps / "edits.geojson", *edits)
    assert by_name(finalize([], maps), "mass_kg") == {"Home": pytest.approx(2200)}


def test_a_total_does_not_scale_ground_that_was_joined_to_its_field(maps, tmp_path):
    table = log(passes(field="North", north=300, **SMALL), passes(field="South", seed=1, **SMALL))
    finalize(save(tmp_path, day=table), maps, weighed={"North": 1500})
    write_features(
        maps / "edits.geojson", (box(-5, -5, 45, 365), {"action": "field", "name": "North"})
    )
    summary = finalize([], maps)
    assert by_name(summary, "weighed") == {"North": None}
    assert "without South" in summary["warnings"][0]
    summary = finalize([], maps, weighed={"North": 3000})
    assert by_name(summary, "mass_kg") == {"North": pytest.approx(3000)}
    assert not [text for text in summary["warnings"] if "not scaled" in text]


def test_a_field_edit_corrects_the_crop_and_the_header_of_its_year_alone(maps, tmp_path):
    told = {"field": "North", "crop": "wheat", "width_m": 4}
    years = {
        f"y{year}": log(passes(seed=year, **told, **SMALL), start=f"{year}-07-18")
        for year in (2023, 2024)
    }
    logs = save(tmp_path, **years)
    edit = {"action": "field", "crop": "Barley", "width_m": "8,0", "year": 2024}
    path = write_features(maps / "edits.geojson", (box(-5, -5, 45, 65), edit))
    summary = finalize(logs, maps, "raw")
    for found in (summary, clean(logs, "raw", edits=path).attrs):
        assert [field["crop"] for field in found["fields"]] == ["wheat", "barley"]
        means = [field["mean_kg_ha"] for field in found["fields"]]
        assert means == pytest.approx([5000, 2500], rel=0.03)
        assert not found["warnings"]


@pytest.mark.parametrize(
    ("properties", "cause"),
    [({}, "needs a `name`"), ({"width_m": "wide"}, "is not a number"), ({"width_m": 900}, "40")],
)
def test_a_field_edit_that_says_nothing_usable_is_refused(days, maps, properties, cause):
    write_features(maps / "edits.geojson", (box(0, 0, 9, 9), {"action": "field", **properties}))
    with pytest.raises(InputError, match=cause):
        finalize(days, maps)


def test_a_ticket_goes_to_the_harvest_that_it_comes_with(maps, tmp_path):
    for year in (2023, 2024):
        table = log(passes(seed=year, field="North", **SMALL), start=f"{year}-07-18")
        summary = finalize(save(tmp_path, day=table), maps, weighed={"North": year - 800})
    assert by_name(summary, "mass_kg") == pytest.approx({"North": 1223, "North 2024": 1224})
    late = finalize([], maps, weighed={"North": 1500})
    assert late["fields"] == summary["fields"] and "not certain" in late["warnings"][0]


def test_a_corrected_file_of_tickets_replaces_the_first(maps, tmp_path):
    names = "North", "South", "West"
    legs = (passes(field=name, north=900 * n, seed=n, **SMALL) for n, name in enumerate(names))
    finalize(save(tmp_path, day=log(*legs)), maps)

    def weighed(row, **options):
        (tmp_path / "tickets.csv").write_text(f"field,mass_kg\n{row}\n")
        summary = finalize([], maps, **{"weighed": tmp_path / "tickets.csv"} | options)
        return {name: own["mass_kg"] for name, own in by_name(summary, "weighed").items() if own}

    assert weighed("North,1400") == {"North": 1400}
    assert weighed("South,1400") == {"South": 1400}
    assert weighed("West,1250") == {"South": 1400, "West": 1250}
    assert weighed("South,1300") == {"South": 1300, "West": 1250}
    assert weighed("", weighed=None, forget="tickets.csv") == {}


def test_a_late_load_redoes_only_the_fields_of_its_crop(maps, tmp_path):
    crops = {"A": "wheat", "B": "wheat", "C": "oats"}
    legs = (
        passes(field=name, crop=crop, machine="red", width_m=8, north=900 * n, seed=n)
        for n, (name, crop) in enumerate(crops.items())
    )
    before = by_name(finalize(save(tmp_path, day=log(*legs)), maps), "mass_kg")
    written = (maps / "c/yield.tif").stat().st_mtime_ns
    # Half of A's records, which logged 6 t.
    (tmp_path / "t.csv").write_text(
        "start,end,mass_kg\n2024-07-18 08:00:00,2024-07-18 08:12:30,5400"
    )
    after = by_name(finalize([], maps, weighed=tmp_path / "t.csv"), "mass_kg")
    assert [after[name] / before[name] for name in crops] == pytest.approx([0.9, 0.9, 1], abs=0.03)
    assert (maps / "c/yield.tif").stat().st_mtime_ns == written
    assert by_name(finalize(tmp_path / "day.csv", maps), "mass_kg") == after


def test_boundaries_leave_the_other_years_as_they_are(maps, tmp_path):
    logs = [
        save(tmp_path, **{f"y{n}": log(passes(seed=n, across=80, along=60), start=f"202{n}-11-25")})
        for n in (3, 4, 5)
    ]
    halves = (box(-5, -5, 40, 65), {"name": "West"}), (box(40, -5, 85, 65), {"name": "East"})
    whole = write_features(tmp_path / "a.geojson", (box(-5, -5, 85, 65), {"name": "Home"}))
    finalize(logs[0], maps)
    finalize(logs[1], maps, boundaries=whole)
    summary = finalize(logs[2], maps, boundaries=write_features(tmp_path / "b.geojson", *halves))
    found = sorted((field["year"], field["records"]) for field in summary["fields"])
    assert found == [(2023, 300), (2024, 300), (2025, 150), (2025, 150)]
    assert not any("outside_boundary" in field["removed"] for field in summary["fields"])


def test_a_field_edit_of_one_year_takes_its_whole_harvest_over_new_year(maps, tmp_path):
    days = {"2023-12-28": 0, "2024-12-29": 0, "2024-12-31": 40, "2025-01-02": 80}
    tables = {
        f"log{n}": log(passes(east=east, seed=n, field="North", **SMALL), start=day)
        for n, (day, east) in enumerate(days.items())
    }
    edit = {"action": "field", "crop": "oats", "year": 2024}
    write_features(maps / "edits.geojson", (box(-5, -5, 125, 65), edit))
    fields = finalize(save(tmp_path, **tables), maps)["fields"]
    assert [(f["year"], f["crop"], f["records"]) for f in fields] == [
        (2023, None, 150),
        (2024, "oats", 450),
    ]


@pytest.mark.parametrize(("mass_kg", "scaled"), [(1500, ["day1"]), (2600, ["day1", "East"])])
def test_the_total_of_a_split_field_goes_where_it_fits(days, maps, tmp_path, mass_kg, scaled):
    (tickets := tmp_path / "tickets.csv").write_text(f"field,mass_kg\nday1,{mass_kg}")
    finalize(days, maps, weighed=tickets)
    write_features(
        maps / "edits.geojson", (box(48, -5, 85, 65), {"action": "field", "name": "East"})
    )
    summary = finalize(days, maps, weighed=tickets)
    assert [name for name, own in by_name(summary, "weighed").items() if own] == scaled
    assert sum(by_name(summary, "mass_kg")[name] for name in scaled) == pytest.approx(mass_kg)
    assert "has been split" in summary["warnings"][0]
    followed = finalize([], maps, weighed={"day1": 1500, "East": 1100})
    assert by_name(followed, "mass_kg") == pytest.approx({"day1": 1500, "East": 1100})
    assert not [text for text in followed["warnings"] if "split" in text]


@pytest.mark.parametrize("start", ["2024-10-20", "2025-07-18"])
def test_a_total_never_goes_to_another_harvest_of_its_ground(maps, tmp_path, start):
    wheat = log(passes(field="North", crop="wheat", **SMALL))
    finalize(save(tmp_path, first=wheat), maps, weighed={"North": 1250})
    later = save(
        tmp_path, second=log(passes(seed=1, field="North", crop="soybean", **SMALL), start=start)
    )
    weighed = {f["crop"]: bool(f["weighed"]) for f in finalize(later, maps)["fields"]}
    assert weighed == {"wheat": True, "soybean": False}
    assert [f["weighed"] for f in finalize([], maps, forget="first.csv")["fields"]] == [None]


def test_a_field_that_grows_after_it_was_weighed_says_so_once(days, maps):
    finalize(days[0], maps, weighed={"day1": 1800})
    assert "has grown since it was weighed" in finalize(days[1], maps)["warnings"][-1]
    assert finalize([], maps, weighed={"day1": 1800})["warnings"] == []


def test_an_older_copy_of_a_journal_takes_nothing_away(maps, tmp_path):
    north, south = (
        log(passes(field="North")),
        log(passes(field="South", north=-900, seed=1, **SMALL), start="2024-07-19"),
    )
    replay(*save(tmp_path, north=north), tmp_path / "j")
    shutil.copytree(tmp_path / "j", tmp_path / "stick/j")
    replay(*save(tmp_path, south=south), tmp_path / "j")
    for journal in ("j", "stick/j"):
        summary = finalize(tmp_path / journal, maps)
        assert by_name(summary, "records") == {"North": 1500, "South": 150}


def test_a_named_load_stays_with_its_year_and_its_correction_replaces_it(maps, tmp_path):
    def harvest(year):
        legs = passes(seed=year, field="North", crop="wheat", machine="red", width_m=8)
        legs["load"] = ["L1"] * 750 + ["L2"] * 750
        return save(tmp_path, **{f"y{year}": log(legs, start=f"{year}-07-18")})

    def tickets(name, mass_kg):
        (tmp_path / name).write_text(f"load,mass_kg\nL1,{mass_kg}")
        return tmp_path / name

    finalize(harvest(2023), maps)
    first = by_name(finalize([], maps, weighed=tickets("a.csv", 6600)), "mass_kg")["North"]
    summary = finalize(harvest(2024), maps, weighed=tickets("a.csv", 6600))
    assert [bool(own) for own in by_name(summary, "calibration").values()] == [True, False]
    corrected = by_name(finalize([], maps, weighed=tickets("b.csv", 5500)), "mass_kg")["North"]
    assert corrected / first == pytest.approx(5500 / 6600, rel=0.02)


def test_polygons_without_a_log_add_to_the_earlier_ones(days, maps, tmp_path):
    for east_m, inputs in ((0, days), (40, [])):
        drawn = write_features(
            tmp_path / "e.geojson", (box(east_m, -5, east_m + 8, 65), {"action": "remove"})
        )
        summary = finalize(inputs, maps, "raw", edits=drawn)
    assert summary["fields"][0]["removed"] == {"by_hand": 60}
    assert finalize([], maps, "PP")["warnings"] == ["--protocol PP overrules --protocol raw."]
