"""Zones and prescriptions: skill on real years, patterns seen that are not there, and speed."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyogrio
import shapely
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Scenario
from yieldstream.offline import finalize, zones
from yieldstream.offline.outputs.saved import saved_fields
from yieldstream.offline.zoning.ground import study_ground
from yieldstream.offline.zoning.rates import ZoneSettings
from yieldstream.stream.geo import to_degrees

from benchmarks.figure import COMMAND, DATA, Figure, seconds
from tests.logs import log, passes, save
from tests.offline.zoning.support import years_of

YEAR_S = 365 * 86_400
TRIALS = 200


def real_years(folder):
    """The eleven years of `interim-years`, and the twelfth from `soy-four-fields`."""
    inputs = [DATA / "interim-years/years.zip", DATA / "soy-four-fields"]
    (field,) = zones(inputs, folder / "real")["fields"]
    keys = {
        "zones": "skill_zones",
        "plain mean": "skill_plain_mean",
        "last year": "skill_last_year",
    }
    others = ", ".join(f"{name} {field[key]:.3f}" for name, key in keys.items())
    yield Figure(
        f"Skill on {len(field['years'])} real years, each held out",
        f"{field['skill']:.3f} ({others})",
        "≥ the plain mean's",
        field["skill"] >= field["skill_plain_mean"],
    )
    command = [COMMAND, "zones", *inputs, "--out", folder / "timed"]
    spent_s = seconds(lambda: subprocess.run(command, check=True, capture_output=True), repeats=2)
    yield Figure(
        "Twelve years of one field, from the logs", f"{spent_s:.1f} s", "≤ 10 s", spent_s <= 10
    )


def later_years(folder):
    """Zones from the first five years of `interim-years`, scored from their file on the next four.

    Each zone predicts its mean of the five years, on every pixel that all nine years cut.
    """
    finalize(DATA / "interim-years/years.zip", folder / "interim", report=False)
    fields = sorted(saved_fields(folder / "interim"), key=lambda field: field.summary["year"])[:9]
    years = [cut_yields(field.map()) for field in fields]
    centres_m = sorted(set.intersection(*map(set, years)))
    lon, lat = to_degrees(fields[0].map().grid.epsg).transform(*np.transpose(centres_m))
    relative = np.array([[year[centre] for centre in centres_m] for year in years])
    relative /= relative.mean(axis=1, keepdims=True)
    for count in (3, 5, 7):
        out = folder / f"first-{count}"
        (found,) = zones([field.folder for field in fields[:5]], out, zones=count)["fields"]
        table = pyogrio.read_arrow(out / found["folder"] / "zones.gpkg")[1]
        shapes = shapely.from_wkb(table["geom"].to_pylist())
        guesses = np.ones((2, len(lon)))
        for shape, expected in zip(shapes, table["expected"].to_pylist(), strict=True):
            own = shapely.contains_xy(shape, lon, lat)
            guesses[:, own] = [[relative[:5, own].mean()], [expected]]
        errors = [((relative[5:] - each / each.mean()) ** 2).sum() for each in guesses]
        skill, of_expected = 1 - np.array(errors) / ((relative[5:] - 1) ** 2).sum()
        patches = len(shapely.get_parts(shapes))
        name = f"Skill of {count} zones from 5 real years on the next 4 ({len(lon)} pixels)"
        target = ("≥ 0.32 in ≤ 15", skill >= 0.32 and patches <= 15) if count == 3 else ()
        measured = f"{skill:.3f} in {patches} patches ({of_expected:.3f} by their `expected`)"
        yield Figure(name, measured, *target)


def cut_yields(made):
    """A map's yields by the centres of its cut pixels."""
    pixels = np.flatnonzero(np.isfinite(made.yield_kg_ha) & (made.cut_share > 0))
    centres_m = zip(*made.grid.centres_m(pixels), strict=True)
    return dict(zip(centres_m, made.yield_kg_ha.flat[pixels], strict=True))


def hundred_fields(folder):
    """Each field has 20 ha and three years, with waves of good and poor ground that last."""
    tables = {}
    for field in range(100):
        for year in (2022, 2023, 2024):
            table = passes(across=400, along=500, swath=10, step=5, seed=100 * year + field)
            waves = np.sin(table.x / (20 + field % 17)) * np.cos(table.y / (25 + field % 23))
            table = table.assign(yield_kg_ha=table.yield_kg_ha * (1 + 0.25 * waves))
            place = {"lon": -4.7 + 0.01 * (field % 10), "lat": 41.6 + 0.01 * (field // 10)}
            table = table.assign(field=f"field {field}", crop="wheat")
            tables[f"{field}-{year}"] = log(table, start=f"{year}-07-18", **place)
    logs = save(folder / "farm-logs", **tables)
    finalize(logs, folder / "farm", protocol="raw", format="parquet", report=False)
    for terminal, *method in (
        ("isoxml", "--rates", "80,100,120"),
        ("trimble", "--replace", "p2o5"),
    ):
        command = [COMMAND, "prescribe", folder / "farm", "--out", folder / terminal, *method]
        command += ["--for", terminal, "--product", "MAP", "--unit", "kg/ha"]
        spent_s = seconds(partial(subprocess.run, command, check=True, capture_output=True))
        name = f"Prescriptions for 100 fields of 20 ha and 3 years: {method[0]}, for {terminal}"
        yield Figure(name, f"{spent_s:.1f} s", "< 60 s", spent_s < 60)


def unrelated_years(folder):
    """Each field has 2 to 4 years with the same outline and route, and another crop pattern."""
    logs = folder / "logs"
    logs.mkdir()
    for field in range(20):
        for year in range(2 + field % 3):
            scenario = Scenario(
                seed=61_000 + 10 * field + year,
                hectares=6 + field % 5,
                irregular=False,
                field=f"field {field}",
                lon=-4.7 + 0.02 * field,
                start_s=Scenario.start_s - year * YEAR_S,
            )
            simulate(scenario).write_csv(logs / f"{field}-{year}.csv")
    fields = zones(logs, folder / "unrelated")["fields"]
    zoned = sum(bool(field["zones"]) for field in fields)
    name = "Simulated fields with unrelated years that get zones"
    yield Figure(name, f"{zoned} of {len(fields)}", "≤ 1 of 20", zoned <= 1 and len(fields) == 20)


def made_up_maps():
    """Fields of 20 ha, with patches from about 50 to 300 m across."""
    rng = np.random.default_rng(9_400)
    for repeating in (0.0, 0.45):
        shares = []
        for count in (2, 3, 5):
            fields = (years_of(rng, count, repeating, rng.uniform(1.5, 8)) for _ in range(TRIALS))
            zoned = sum(bool(study_ground("A", maps, ZoneSettings(3)).zones) for maps in fields)
            shares.append(f"{zoned / TRIALS:.1%}")
        name = f"Made-up maps zoned from 2, 3, 5 years, if {repeating:.0%} of the variance repeats"
        yield Figure(name, ", ".join(shares))


def measure():
    with tempfile.TemporaryDirectory() as folder:
        yield from real_years(Path(folder))
        yield from later_years(Path(folder))
        yield from hundred_fields(Path(folder))
        yield from unrelated_years(Path(folder))
    yield from made_up_maps()
