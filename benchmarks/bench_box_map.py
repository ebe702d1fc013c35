"""The box: its maps, totals, delays and alerts, beside `finalize`'s and the truth"""

import json
import tempfile
import time
from collections import Counter
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import rasterio
from yieldstream.firmware_sim.monitor import Monitor
from yieldstream.firmware_sim.ports import open_line
from yieldstream.offline.cleaning.protocols import clean_field
from yieldstream.offline.cleaning.settings import CleanSettings
from yieldstream.stream import StreamFilter
from yieldstream.stream.grid import Grid
from yieldstream.stream.live.alerts import RecordWatch

from benchmarks.figure import Figure
from benchmarks.realistic_fields import realistic_field
from tests.scoring import field_of, on_truth
from tests.stream_kit import Box, edge_only, start

SEED = 10_000
FIELDS = 16
LISTENED_FIELDS = 4
MAP_DUE_S = 30


def measure():
    harvests = list(islice(one_machine_fields(), FIELDS))
    finalized = [clean_field(field_of(harvest), CleanSettings()) for harvest in harvests]
    yield from compared("on the live schedule", harvests, finalized, cut_in_time)
    some = slice(LISTENED_FIELDS)
    yield from compared("`listen`, edge group only", harvests[some], finalized[some], listened)
    yield from (delay_after(passes, harvests) for passes in (6, 10))
    yield from false_alerts()


def one_machine_fields(**fixed):
    harvests = (realistic_field(seed, **fixed) for seed in range(SEED, SEED + 1000))
    return (harvest for harvest in harvests if len(harvest.scenario.machines) == 1)


def cut_in_time(harvest, folder):
    """The session's own schedule, on a clock that follows the records."""
    with Box(folder, records_a_tick=200) as box:
        box.cut(harvest.records())
        box.wait(MAP_DUE_S)
        return read_maps(folder / "maps", harvest.truth)


def listened(harvest, folder):
    """The real process, which is not stopped before its map is read."""
    arguments = "--journal", folder / "j", "--maps", folder / "maps", "--wire", "frames"
    with (
        closing(open_line()) as line,
        start("listen", line.name, *arguments, **edge_only(folder)) as box,
    ):
        try:
            Monitor("frames").play(harvest.records(), line)
            time.sleep(MAP_DUE_S / 2)
            return read_maps(folder / "maps", harvest.truth)
        finally:
            box.kill()


def read_maps(maps, truth):
    fields = json.loads((maps / "summary.json").read_text())["fields"]
    mapped = np.full(truth.yield_kg_ha.size, np.nan)
    for field in fields:
        with rasterio.open(maps / field["folder"] / "yield.tif") as raster:
            grid = Grid(0, raster.bounds.left, raster.bounds.top, *raster.shape)
            mapped = np.fmax(mapped, on_truth(raster.read(1), grid, truth))
    return mapped, fields


def errors(fields, finalized):
    """Of area and mass, in percent."""
    return [
        100 * (sum(f[name] for f in fields) / sum(getattr(f, name) for f in finalized) - 1)
        for name in ("area_ha", "mass_kg")
    ]


def compared(how, harvests, finalized, run):
    ratios, totals = [], []
    for harvest, cleaned in zip(harvests, finalized, strict=True):
        with tempfile.TemporaryDirectory() as folder:
            mapped, fields = run(harvest, Path(folder))
        final = on_truth(cleaned.map.yield_kg_ha, cleaned.map.grid, harvest.truth)
        misses = np.array([mapped, final]) - harvest.truth.yield_kg_ha.ravel()
        ratios.append(np.divide(*np.sqrt(np.mean(misses[:, np.isfinite(misses).all(0)] ** 2, 1))))
        totals.append(errors(fields, [cleaned]))
    name = f"{len(harvests)} realistic fields, {how}"
    measured = f"median {np.median(ratios):.2f}×, worst {max(ratios):.2f}×"
    yield Figure(f"RMSE over `finalize`'s, {name}", measured, "≤ 1.4×", max(ratios) <= 1.4)
    area, mass = np.abs(totals).max(axis=0)
    measured = f"worst {area:.1f}%, {mass:.1f}%"
    yield Figure(f"Area and mass from `finalize`'s, {name}", measured, "≤ 2%", max(area, mass) <= 2)


def through_pass(harvest, count):
    """The records until `count` passes are cut. A pass is 100 m or more of crop on one heading."""
    records, passes, heading, run_m = list(harvest.records()), 0, None, 0.0
    places = np.array([record[:2] for record in records], float)
    steps = np.diff(places, axis=0) @ [111_195 * np.cos(np.radians(places[0, 1])), 111_195j]
    for number in range(0, len(steps) - 10, 10):
        step = steps[number : number + 10].sum()
        if not 3 < abs(step) < 100:
            continue
        if heading is None or abs(np.angle(step / heading)) > np.pi / 3:
            passes, heading, run_m = passes + (run_m >= 100), step, 0.0
        if passes == count:
            return records[: number + 10]
        run_m += abs(step) * bool(records[number + 5].yield_kg_ha)
    return records


def delay_after(passes, harvests):
    """The sides of the first lap count as passes, though they adjoin nothing."""
    errors_s = []
    for harvest in harvests:
        with tempfile.TemporaryDirectory() as folder, Box(Path(folder), records_a_tick=50) as box:
            box.cut(through_pass(harvest, passes))
            learnt_s = next(iter(box.field["delay_s"].values()), 0.0)
        errors_s.append(abs(learnt_s - harvest.scenario.machines[0].delay_s))
    median_s = np.median(errors_s)
    measured = f"median {median_s:.1f} s off, within 1 s in {np.mean(np.array(errors_s) <= 1):.0%}"
    return Figure(
        f"The delay after {passes} passes of a first field", measured, "≤ 1 s", median_s <= 1
    )


def false_alerts():
    for rate_hz, fields in ((1, 40), (5, 30), (20, 30)):
        raised, hours = Counter(), 0.0
        for harvest in islice(one_machine_fields(rate_hz=rate_hz, hectares=10), fields):
            records, watch, before = list(harvest.records()), RecordWatch(), set()
            live = StreamFilter(live_only=True).push_live(records, range(len(records)))
            for record, verdict in zip(records, live, strict=True):
                watch.see(record, verdict, 0.0)
                raised.update((now := set(watch.alerts())) - before)
                before = now
            hours += len(records) / harvest.scenario.rate_hz / 3600
        rate = 8 * raised.total() / hours
        measured = f"{raised.total()} in {hours:.0f} h"
        yield Figure(f"False alerts at {rate_hz} Hz", measured, "≤ 1 in 8 h", rate <= 1)
