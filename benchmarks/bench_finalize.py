"""`finalize` as a whole process, against cKDTree with a percentile per record"""

import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
from pyarrow import csv
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Scenario
from yieldstream.stream.geo import to_metres

from benchmarks.figure import COMMAND, DATA, Figure, seconds
from benchmarks.released import VERSION, released_command
from tests.reference import local_rule

LEAST_RATIOS = {"G1.0L2.5": 8, "auto": 6}
FIELDS, SEASON_RECORDS, LARGE_RECORDS = 648, 3_500_000, 500_000
BASELINE_SAMPLE = 20_000


class Run(NamedTuple):
    seconds: float
    peak_mb: float
    """Resident, of all its processes together."""


def finalize(source, out, *options, fresh=True):
    if fresh:
        shutil.rmtree(out, ignore_errors=True)
    start, peak = time.perf_counter(), 0
    arguments = [COMMAND, "finalize", source, "--out", out, *options]
    process = psutil.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while True:
        try:
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
            status = process.wait(0.1)
        except (psutil.TimeoutExpired, psutil.NoSuchProcess):
            continue
        if status:
            raise RuntimeError(f"finalize {source} ended with status {status}")
        return Run(time.perf_counter() - start, peak / 1e6)


def save(log, path):
    table = pa.Table.from_pandas(log.drop(columns="time_s"), preserve_index=False)
    moments = np.rint(log["time_s"].to_numpy() * 1000).astype("datetime64[ms]")
    table = table.add_column(0, "time", pa.array(np.datetime_as_string(moments, timezone="UTC")))
    table = table.set_column(
        table.column_names.index("header_down"), "header_down", table["header_down"].cast(pa.int8())
    )
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
    return path


def of_size(records, **scenario):
    """A simulated log, with the hectares that give about so many records."""
    trial = simulate(Scenario(hectares=10, **scenario))
    return simulate(Scenario(hectares=10 * records / len(trial.log), **scenario))


def baseline_rate(harvest):
    """Records a second. The tree holds the whole field, and a sample of its records is judged."""
    log = harvest.log[harvest.log["yield_kg_ha"] > 0]
    x_m, y_m = to_metres(harvest.placement.epsg).transform(log["lon"], log["lat"])
    values = log["yield_kg_ha"].to_numpy()
    sample = np.linspace(0, len(log) - 1, min(BASELINE_SAMPLE, len(log))).astype(int)
    tree_s = seconds(lambda: local_rule(x_m, y_m, values, only=[]))
    sample_s = seconds(lambda: local_rule(x_m, y_m, values, only=sample), repeats=2) - tree_s
    return len(log) / (tree_s + sample_s * len(log) / len(sample))


def ratio(name, records, run, baseline, least):
    times = records / run.seconds / baseline
    measured = f"{times:.1f}× ({run.seconds:.1f} s; baseline {baseline:,.0f} records/s)"
    return Figure(name, measured, f"≥ {least}×", times >= least)


def start_up(folder):
    help_s = seconds(lambda: subprocess.run([COMMAND, "--help"], capture_output=True), repeats=5)
    yield Figure("`--help`", f"{help_s:.2f} s", "≤ 0.3 s", help_s <= 0.3)
    sample = DATA / "agleader-soy" / "sample1.txt"
    if sample.exists():
        now_s, then_s = beside_release(sample, sample, folder / "out", repeats=7)
        measured = f"{now_s / then_s:.2f}× ({now_s:.2f} s)"
        title = f"`sample1.txt` with its report, over the time of {VERSION}"
        yield Figure(title, measured, "≤ 0.7×", now_s <= 0.7 * then_s)


def beside_release(source, small, out, repeats):
    """The best times of this version and of the release, taken in turns once both have compiled."""

    def present(*arguments):
        subprocess.run([COMMAND, *arguments], check=True, capture_output=True)

    def took_s(run, logs):
        shutil.rmtree(out, ignore_errors=True)
        return seconds(lambda: run("finalize", logs, "--out", out))

    with released_command() as released:
        for run in (present, released):
            took_s(run, small)
        times_s = [[took_s(run, source) for run in (present, released)] for _ in range(repeats)]
    return np.min(times_s, axis=0)


def one_field(folder):
    large = of_size(LARGE_RECORDS * 1.16)
    pairs = {
        "a larger field": (of_size(LARGE_RECORDS * 0.109), large),
        "a denser log": [simulate(Scenario(hectares=75, rate_hz=hz)) for hz in (1, 10)],
    }
    paths = {
        id(harvest): save(harvest.log, folder / f"{id(harvest)}.csv")
        for pair in pairs.values()
        for harvest in pair
    }
    baseline, records = baseline_rate(large), len(large.log)
    for protocol, least in LEAST_RATIOS.items():
        options = "--protocol", protocol
        finalize(paths[id(pairs["a larger field"][0])], folder / "out", *options)  # Compiles.
        runs = {key: finalize(path, folder / "out", *options) for key, path in paths.items()}
        again = (finalize(paths[id(large)], folder / "out", *options) for _ in range(2))
        run = runs[id(large)] = min(runs[id(large)], *again)  # The best, as for the baseline.
        title = f"One field of {records:,} records, with GeoPackage and report, `{protocol}`"
        yield ratio(title, records, run, baseline, least)
        yield Figure("Its peak memory", f"{run.peak_mb:.0f} MB", "≤ 800 MB", run.peak_mb <= 800)
        for name, (small, big) in pairs.items():
            more = len(big.log) / len(small.log)
            longer = runs[id(big)].seconds / runs[id(small)].seconds
            title = f"Time for {more:.1f}× the records, {name}"
            yield Figure(title, f"{longer:.1f}×", f"≤ {1.2 * more:.1f}×", longer <= 1.2 * more)


def very_large_field(folder):
    log = save(of_size(LARGE_RECORDS * 11.6, rate_hz=10).log, folder / "log.csv")
    run = finalize(log, folder / "out")
    (field,) = json.loads((folder / "out/summary.json").read_bytes())["fields"]
    title = f"Peak memory for one field of {field['records']:,} records, with its report"
    yield Figure(
        title, f"{run.peak_mb:,.0f} MB ({run.seconds:.0f} s)", "≤ 4,000 MB", run.peak_mb <= 4000
    )


def write_season(folder, fields=FIELDS):
    """A file for each field: twelve simulated harvests of 0.3 to 1.7 times the mean size, each
    repeated under other names, on other ground and on other days."""
    folder.mkdir()
    shares = np.linspace(0.3, 1.7, 12)
    harvests = [of_size(share * SEASON_RECORDS / FIELDS, seed=n) for n, share in enumerate(shares)]
    records = 0
    for number in range(fields):
        log, (row, column) = harvests[number % len(harvests)].log, divmod(number, 27)
        moved = log.assign(
            lon=(log["lon"] + 0.015 * column).round(8),
            lat=(log["lat"] + 0.012 * row).round(8),
            time_s=log["time_s"] + 86_400 * row,
            field=f"Field {number + 1}",
        )
        save(moved, folder / f"{number + 1}.csv")
        records += len(log)
    return records, baseline_rate(harvests[len(harvests) // 2])


def season(folder):
    source, out = folder / "season", folder / "out"
    records, baseline = write_season(source)
    now_s, then_s = beside_release(source, source / "1.csv", out, repeats=1)
    title = f"{FIELDS} fields, {records:,} records, with reports"
    times = f"{records / now_s / baseline:.1f}× the baseline"
    measured = f"{now_s / then_s:.2f}× ({now_s:.0f} s, {times})"
    yield Figure(f"{title}, over the time of {VERSION}", measured, "≤ 1×", now_s <= then_s)

    last_day = folder / "last day"
    last_day.mkdir()
    for number in range(FIELDS - 2, FIELDS + 1):
        (source / f"{number}.csv").rename(last_day / f"{number}.csv")
    run = finalize(source, out)
    yield Figure("Its peak memory, all processes together", f"{run.peak_mb:.0f} MB")
    share = finalize(last_day, out, fresh=False).seconds / run.seconds
    title = "Adding a day of three fields to that folder, of the season's time"
    yield Figure(title, f"{share:.0%} ({share * run.seconds:.1f} s)", "< 20%", share < 0.2)
    again = finalize(source, out, fresh=False)
    yield Figure("Giving the same logs again", f"{again.seconds / run.seconds:.0%}")
    sizes = (
        sum(path.stat().st_size for path in paths if path.is_file()) / records
        for paths in (out.glob("stored-logs/*"), out.glob(".yieldstream-cache/*"), out.rglob("*"))
    )
    title = "Bytes a record on disk: the stored logs, the cache, and the whole folder"
    yield Figure(title, ", ".join(f"{size:.0f}" for size in sizes))


def measure():
    for part in (start_up, one_field, very_large_field, season):
        with tempfile.TemporaryDirectory() as folder:
            yield from part(Path(folder))
