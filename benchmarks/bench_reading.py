"""Reading: the real files against their known figures, speed, memory and refusals."""

import csv
import os
import subprocess
import sys
import tempfile
import time
import timeit
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from yieldstream.offline.readers import read
from yieldstream.offline.readers.inspection import inspect_inputs
from yieldstream.stream.inputs.read_options import ReadOptions
from yieldstream.stream.inputs.text.wire import WireTextDecoder

from benchmarks.bench_formats import cost, log_of
from benchmarks.figure import COMMAND, DATA, Figure
from tests.log_formats import FORMATS


def seconds(action, repeats):
    """Of processor time, so that a library's threads count too."""
    return min(timeit.repeat(action, timer=time.process_time, repeat=repeats, number=1))


def real_files():
    for line in csv.DictReader((DATA / "expected.tsv").read_text().splitlines(), delimiter="\t"):
        words = line["options"].split()
        names = (flag[2:].replace("-", "_") for flag in words[::2])
        options = ReadOptions(**dict(zip(names, words[1::2], strict=True)))
        found = inspect_inputs(DATA / line["path"], options)
        records = read(DATA / line["path"], options).records
        east = (records.lon.mean() - float(line["lon"])) * np.cos(np.radians(float(line["lat"])))
        off_m = 111_200 * np.hypot(east, records.lat.mean() - float(line["lat"]))
        rows, median = int(line["rows"]), float(line["median_kg_ha"])
        yield Figure(
            f"`{line['dataset']}` ({found['format']})",
            f"{found['records']:,} rows, {found['median_kg_ha']:,.0f} kg/ha, {off_m:.0f} m off",
            f"{rows:,} rows, {median:,.0f} kg/ha ± 2%, within 30 m",
            found["records"] == rows
            and abs(found["median_kg_ha"] / median - 1) <= 0.02
            and off_m < 30,
        )


def plain_csv(path, rows):
    random = np.random.default_rng(0)
    times = np.datetime_as_string(np.datetime64("2024-07-18T00:00:00") + np.arange(rows))
    table = {
        "time": np.char.add(times, "Z"),
        "lon": random.uniform(-4.71, -4.7, rows).round(8),
        "lat": random.uniform(41.6, 41.61, rows).round(8),
        "yield_kg_ha": random.uniform(3000, 6000, rows).round(1),
        "flow_kg_s": random.uniform(3, 9, rows).round(3),
        "speed_m_s": random.uniform(1, 2, rows).round(2),
    }
    same = {"width_m": 9.0, "header_down": 1, "moisture_pct": 12.5}
    named = {"machine": "C1", "field": "North", "crop": "wheat"}
    pd.DataFrame(table | same | named).to_csv(path, index=False)
    return path


def speed(folder):
    for rows in (5_000, 500_000):
        path = plain_csv(folder / f"{rows}.csv", rows)
        ours_s = seconds(lambda path=path: read(path), 5)
        bare_s = seconds(lambda path=path: pd.read_csv(path, parse_dates=["time"]), 2)
        yield Figure(
            f"Plain CSV of {rows:,} rows to a harvest table",
            f"{ours_s * 1000:,.0f} ms, {bare_s / ours_s:.1f}× the speed of `pandas.read_csv`",
        )
    lines = (folder / "5000.csv").read_bytes().splitlines(keepends=True)

    def feed(chunks):
        decoder = WireTextDecoder()
        for chunk in chunks:
            decoder.feed(chunk)

    chunks = [b"".join(lines[at : at + 500]) for at in range(0, len(lines), 500)]
    yield Figure(
        "The line decoder, in chunks", f"{5000 / seconds(lambda: feed(chunks), 3):,.0f} records/s"
    )
    yield Figure(
        "The line decoder, line by line", f"{seconds(lambda: feed(lines), 3) * 200:.0f} µs a line"
    )


def flat_memory(folder):
    log = log_of(400_000)
    script = "import sys, yieldstream.offline.readers as r; all(r.iter_records(sys.argv[1]))"
    for name in ("plain CSV", "GeoPackage", "shapefile", "GeoJSON", "GeoParquet"):
        peaks_mb = []
        for part in (log[:100_000], log):
            with tempfile.TemporaryDirectory(dir=folder) as own:
                path = FORMATS[name](part, Path(own))
                peaks_mb.append(cost("-c", script, path, program=sys.executable).peak_mb)
        yield Figure(
            f"Peak memory of `iter_records`, {name} of 100,000 and {len(log):,} records",
            "{:.0f} and {:.0f} MB".format(*peaks_mb),
            "within 15%",
            peaks_mb[1] < 1.15 * peaks_mb[0],
        )


def refusal(name, path):
    start, peak_mb = time.perf_counter(), 0.0
    with psutil.Popen([COMMAND, "inspect", path], stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            peak_mb = max(peak_mb, process.memory_info().rss / 1e6)
            time.sleep(0.01)
        refused = process.returncode == 1 and "limit" in process.stderr.read()
    taken_s = time.perf_counter() - start
    return Figure(
        f"Refusing {name}", f"{taken_s:.1f} s, {peak_mb:.0f} MB", "names the limit", refused
    )


def refusals(folder):
    with (
        zipfile.ZipFile(folder / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("a.csv", "w") as member,
    ):
        for _ in range(1000):
            member.write(bytes(1 << 20))
    yield refusal("a zip that unpacks a thousandfold, to 1 GB", folder / "bomb.zip")
    (folder / "line.csv").write_text("lon,lat,yield_kg_ha\n")
    os.truncate(folder / "line.csv", 4 << 30)
    yield refusal("a line of 4 GB", folder / "line.csv")


def measure():
    if DATA.is_dir():
        yield from real_files()
    with tempfile.TemporaryDirectory() as folder:
        yield from speed(Path(folder))
        yield from flat_memory(Path(folder))
        yield from refusals(Path(folder))
