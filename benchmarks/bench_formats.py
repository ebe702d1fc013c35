"""`finalize` from and to each format, in processor time over that for plain CSV"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Scenario

from benchmarks.figure import COMMAND, Figure
from tests.log_formats import FORMATS

SIZES = (5_000, 500_000)
MOST_RATIO = 2.0
MOST_MB = 800
SCENARIO = {"seed": 4021, "crop": "corn", "mean_kg_ha": 11_000, "lon": -89.4, "lat": 40.2}
# A child's peak memory starts from its parent's, so the command is started by a small process.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)
"""


class Cost(NamedTuple):
    seconds: float
    """Of processor time, with all its processes."""
    peak_mb: float


def cost(*arguments, out=None, repeats=1, program=COMMAND):
    """The cheapest of several runs. `out` is removed before each."""
    costs = []
    for _ in range(repeats):
        if out:
            shutil.rmtree(out, ignore_errors=True)
        command = [sys.executable, "-c", _LAUNCHER, program, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{arguments}: {done.stderr}")
        costs.append(Cost(*map(float, done.stdout.split())))
    return min(costs)


def ratio(name, measured, plain):
    times = measured.seconds / plain.seconds
    text = f"{times:.2f}× ({measured.seconds:.1f} s, {measured.peak_mb:.0f} MB)"
    return Figure(
        name,
        text,
        f"≤ {MOST_RATIO:g}×, {MOST_MB} MB",
        times <= MOST_RATIO and measured.peak_mb <= MOST_MB,
    )


def log_of(records):
    trial = simulate(Scenario(hectares=8, **SCENARIO))
    hectares = 1.25 * 8 * records / len(trial.log)  # Large fields have fewer turns.
    return simulate(Scenario(hectares=hectares, **SCENARIO)).log[:records]


def at_size(records, folder):
    log, inputs, out = log_of(records), {}, folder / "out"
    how, size = {"out": out, "repeats": 2 if records < 50_000 else 1}, f"{len(log):,} records"
    for name, write in FORMATS.items():
        (folder / name).mkdir()
        inputs[name] = write(log, folder / name)
    csv = inputs.pop("plain CSV")
    plain = cost("finalize", csv, "--out", out, out=out, repeats=2)
    text = f"{plain.seconds:.1f} s, {plain.peak_mb:.0f} MB"
    yield Figure(f"`finalize` plain CSV, {size}", text, f"≤ {MOST_MB} MB", plain.peak_mb <= MOST_MB)
    for name, path in inputs.items():
        measured = cost("finalize", path, "--out", out, **how)
        yield ratio(f"`finalize` {name}, {size}", measured, plain)
    to_csv = cost("finalize", csv, "--out", out, "--format", "csv", **how)
    for kind in ("gpkg", "shp", "parquet"):
        measured = plain
        if kind != "gpkg":
            measured = cost("finalize", csv, "--out", out, "--format", kind, **how)
        yield ratio(f"`finalize --format {kind}` over `csv`, {size}", measured, to_csv)


def measure():
    for records in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            yield from at_size(records, Path(folder))
