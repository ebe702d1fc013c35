"""Zones: skill on real years, how often a pattern is seen that is not there, and speed."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Scenario
from yieldstream.offline import zones
from yieldstream.offline.zoning.ground import study_ground
from yieldstream.offline.zoning.rates import ZoneSettings

from benchmarks.figure import COMMAND, DATA, Figure, seconds
from tests.offline.zoning.support import years_of

YEAR_S = 365 * 86_400
TRIALS = 200


def real_years(folder):
    """The eleven years of `interim-years`, and the twelfth from `soy-four-fields`."""
    inputs = [DATA / "interim-years/years.zip", DATA / "soy-four-fields"]
    (field,) = zones(inputs, folder / "real")["fields"]
    others = f"plain mean {field['skill_plain_mean']:.3f}, last year {field['skill_last_year']:.3f}"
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


def unrelated_years(folder):
    """Each field has 2 to 4 years with the same outline and route, and another crop pattern."""
    logs = folder / "logs"
    logs.mkdir()
    for field in range(20):
        for year in range(2 + field % 3):
            scenario = Scenario(
                seed=52_000 + 10 * field + year,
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
    rng = np.random.default_rng(8_300)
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
        yield from unrelated_years(Path(folder))
    yield from made_up_maps()
