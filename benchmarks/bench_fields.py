"""Sorting into fields: whether the box agrees, how often machines are told, time and memory."""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Scenario
from yieldstream.offline import read
from yieldstream.offline.cleaning.protocols import clean_field
from yieldstream.offline.cleaning.settings import CleanSettings
from yieldstream.offline.fields import split_fields
from yieldstream.offline.fields.ground.plan import plan_fields
from yieldstream.offline.fields.ground.survey import survey
from yieldstream.offline.model.harvest import Harvest
from yieldstream.stream.fields.survey import merged
from yieldstream.stream.reasons import Reason

from benchmarks.bench_finalize import FIELDS, SEASON_RECORDS, of_size
from benchmarks.figure import DATA, Figure
from tests.agreement import compare_fields

SEEDS = range(7700, 7740)


def as_harvest(tables, series=None):
    series = series or [""] * len(tables)
    files = pd.Categorical.from_codes(
        np.repeat(range(len(tables)), [len(table) for table in tables]),
        [f"{stem}{number}.csv" for number, stem in enumerate(series)],
    )
    records = pd.concat(tables, ignore_index=True)
    basis = pd.Categorical.from_codes(np.zeros(len(records), int), ["dry"])
    return Harvest(records.assign(source=files, record=records.index, basis=basis), [])


def in_loads(table, count):
    edges = np.linspace(0, len(table), count + 1).astype(int)
    return [table[edges[n] : edges[n + 1]] for n in np.random.default_rng(0).permutation(count)]


def machines_told():
    """Right means the true number of machines, with 99% of the records under the right one."""
    right = {}
    for seed in SEEDS:
        log = simulate(Scenario.random(seed, hectares=8)).log
        log["true"] = pd.factorize(log["machine"])[0]
        for timed, columns in (("with", ["time_s"]), ("without", [])):
            table = log[["lon", "lat", "yield_kg_ha", "true", *columns]]
            own = [each for _, each in table.groupby("true")]
            loads = [load for each in own for load in in_loads(each, 26 // len(own))]
            fleet = "one combine" if len(own) == 1 else "2 or 3 combines"
            cases = {
                "in one file": as_harvest([table]),
                "in a numbered file for each load": as_harvest(loads),
                "in a file for each load, named by combine": as_harvest(
                    loads, ["abc"[load["true"].iloc[0]] for load in loads]
                ),
                "in a file each": as_harvest(own, "abc"[: len(own)]),
            }
            for case, harvest in cases.items():
                field = max(split_fields(harvest), key=lambda field: len(field.x_m))
                counts = pd.crosstab(field.machines[0], field.records["true"]).to_numpy()
                told = len(counts) == len(own) and counts.max(axis=0).sum() > 0.99 * counts.sum()
                right.setdefault(f"{fleet} {case}, {timed} times", []).append(told)
    for case, told in sorted(right.items()):
        yield Figure(f"Unnamed machines told rightly: {case}", f"{sum(told)} of {len(told)}")


def loads_against_the_whole():
    log = simulate(Scenario(seed=7_200)).log.drop(columns=["machine", "field", "crop"])
    log = log.astype({"header_down": float})
    whole, loads = (
        clean_field(split_fields(as_harvest(tables))[0], CleanSettings())
        for tables in ([log], in_loads(log, 26))
    )
    apart = np.nanmax(np.abs(loads.map.yield_kg_ha - whole.map.yield_kg_ha)) / whole.mean_kg_ha
    name = "One combine's 26 files against its whole log: the largest difference of a pixel"
    yield Figure(name, f"{apart:.2%}", "≤ 0.1%", apart <= 0.001)


def misplaced_rows():
    (field,) = split_fields(read(DATA / "yieldeditor-wheat"))
    jumps = (clean_field(field, CleanSettings()).reasons == Reason.POSITION_JUMP).sum()
    yield Figure("Records of yieldeditor-wheat removed as position_jump", f"{jumps:,}")


def one_field(count):
    """Passes of 2 km, a record each second."""
    number = np.arange(count)
    lane, along = np.divmod(number, 1100)
    north_m = np.where(lane % 2, 1099 - along, along) * 1.8
    columns = {
        "lon": -4.7 + lane * 9 / 83_000,
        "lat": 41.6 + north_m / 111_195,
        "yield_kg_ha": np.random.default_rng(0).normal(5000, 400, count),
        "time_s": 1.72e9 + number,
    }
    return pd.DataFrame(columns | {"width_m": 9.0, "speed_m_s": 1.8, "header_down": 1.0})


def cost(count):
    table = one_field(count)
    half = table[: count // 2]
    cases = {
        "one file": lambda: [table],
        "100 files": lambda: in_loads(table, 100),
        "a file and its copy": lambda: [half, half.round({"lon": 6, "lat": 6, "yield_kg_ha": -1})],
    }
    for case, tables in cases.items():
        harvest = as_harvest(tables())
        tracemalloc.start()
        started = time.process_time()
        split_fields(harvest)
        spent_s, peak_mb = time.process_time() - started, tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        # Under half of what a whole run may take: 600 MB for 500,000 records, 4 GB for 5 million.
        most_mb = 250 if count <= 500_000 else 1_600
        yield Figure(
            f"Sorting {count:,} records, {case}",
            f"{spent_s:.1f} s, {peak_mb:,.0f} MB beside the records",
            f"≤ {most_mb:,} MB",
            peak_mb <= most_mb,
        )


def real_logs():
    """Each data set's logs and reading options."""
    lines = [line.split("\t") for line in (DATA / "expected.tsv").read_text().splitlines()[1:]]
    lines += [["", f"interim-years/{n}.zip", *[""] * 4] for n in ("monitor-text", "years")]
    lines += [["", "trial-corn/yield_clean.gpkg", "", "", "", "--crop corn"]]
    for _, path, _, _, _, options, *_ in lines:
        words = options.split()
        names = (word[2:].replace("-", "_") for word in words[::2])
        yield path, dict(zip(names, words[1::2], strict=True))


def box_against_finalize():
    agreeing, fields, least, differing = 0, 0, 1.0, []
    for path, options in real_logs():
        with tempfile.TemporaryDirectory() as folder:
            on_box, finalized, alike = compare_fields([DATA / path], Path(folder, "j"), **options)
        agreeing += on_box == finalized
        fields, least = fields + len(finalized), min(least, alike)
        differing += [f"{path}: {on_box}, {finalized}"] * (on_box != finalized)
    yield Figure(
        f"Real logs whose {fields} fields and names the box and `finalize` agree on",
        "; ".join([f"{agreeing} of {agreeing + len(differing)}", *differing]),
        "all",
        not differing,
    )
    yield Figure("The least share of a log's readings that both sort alike", f"{least:.2%}")


def planning_a_season():
    """The season of `bench_finalize`, surveyed file by file."""
    sizes = np.linspace(0.3, 1.7, 12) * SEASON_RECORDS / FIELDS
    logs = [
        of_size(size, seed=n).log.astype({"header_down": float}) for n, size in enumerate(sizes)
    ]
    surveys = []
    for number in range(FIELDS):
        log, (row, column) = logs[number % len(logs)], divmod(number, 27)
        moved = log.assign(
            lon=log["lon"] + 0.015 * column,
            lat=log["lat"] + 0.012 * row,
            time_s=log["time_s"] + 86_400 * row,
            field=f"Field {number + 1}",
            source=f"{number + 1}.csv",
            record=log.index,
        )
        surveys.append(survey(moved, None)[0])
    started = time.process_time()
    plan = plan_fields(merged(surveys), None)
    spent_s = time.process_time() - started
    name = f"Planning {len(plan.fields)} fields of {SEASON_RECORDS:,} records from their surveys"
    yield Figure(name, f"{spent_s:.2f} s of processor time", "< 1.5 s", spent_s < 1.5)


def measure():
    yield from planning_a_season()
    if DATA.exists():
        yield from box_against_finalize()
    yield from machines_told()
    yield from loads_against_the_whole()
    yield from misplaced_rows()
    yield from cost(500_000)
    yield from cost(5_000_000)
