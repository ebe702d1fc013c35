"""The box: its final map at three paces, beside `finalize`'s"""

import csv
import json
import shlex
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from yieldstream.offline.cleaning.protocols import clean_field
from yieldstream.offline.cleaning.settings import CleanSettings
from yieldstream.offline.fields import split_fields
from yieldstream.offline.readers import iter_records, read
from yieldstream.stream import ReadOptions, Record, replay
from yieldstream.stream.grid import Grid
from yieldstream.stream.live.ordering import in_order_driven

from benchmarks.figure import DATA, Figure
from benchmarks.realistic_fields import realistic_field
from tests.stream_kit import Box

SEEDS = range(22_000, 22_016)
RATES = (0, 220, 1)
"""Times real speed. 0 is `replay` as fast as it goes; the others run on an injected clock."""
TURN_S = {220: 3, 1: 300}
"""The keeper's turns. In real time they come every second, which only makes more drafts."""
LEAST_CORRELATION, MOST_PCT = 0.93, 2


def measure():
    for name, log, options in real_logs():
        yield figure(name, [at_all_paces(log, options)])
    with tempfile.TemporaryDirectory() as folder:
        simulated = [at_all_paces(simulated_log(seed, folder), ReadOptions()) for seed in SEEDS]
    yield figure(f"{len(SEEDS)} realistic fields, the worst", simulated)


def real_logs():
    table = DATA / "expected.tsv"
    for row in csv.DictReader(table.open(), delimiter="\t") if table.exists() else ():
        words = shlex.split(row["options"])
        told = {
            key[2:].replace("-", "_"): value for key, value in zip(*[iter(words)] * 2, strict=True)
        }
        yield row["dataset"] + Path(row["path"]).suffix, DATA / row["path"], ReadOptions(**told)


def simulated_log(seed, folder):
    realistic_field(seed).write_csv(log := Path(folder, f"{seed}.csv"))
    return log


def figure(name, results):
    correlation = min(result[0] for result in results)
    area, mass, between = np.abs(results).max(axis=0)[1:]
    measured = f"{correlation:.3f}; {area:.1f}%, {mass:.1f}%; {between:.2f}%"
    title = f"Correlation with `finalize`; area and mass from it; mass between paces: {name}"
    met = correlation >= LEAST_CORRELATION and max(area, mass) <= MOST_PCT
    return Figure(title, measured, f"≥ {LEAST_CORRELATION}; ≤ {MOST_PCT}%", met)


def at_all_paces(log, options):
    """The worst correlation, the worst errors of area and mass, and the spread of the mass."""
    final = finalized(log, options)
    correlation, area, mass = np.array([compared(mapped(log, options, r), final) for r in RATES]).T
    return correlation.min(), np.abs(area).max(), np.abs(mass).max(), np.ptp(mass)


def finalized(log, options):
    cleaned = (clean_field(field, CleanSettings()) for field in split_fields(read(log, options)))
    return [(c.map.grid, c.map.yield_kg_ha, c.area_ha, c.mass_kg) for c in cleaned if c.mass_kg]


def mapped(log, options, rate):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if rate:
            with Box(folder) as box:
                for source, records in files_of(log, options):
                    box.journal.change(source=source)
                    box.cut_in_time(
                        in_order_driven(records, merges_machines=True), rate, TURN_S[rate]
                    )
                box.stop()
        else:
            replay(log, folder / "j", options=options, maps=folder / "maps", reader=iter_records)
        return read_maps(folder / "maps")


def files_of(log, options):
    files = {}
    for source, items in iter_records(log, options).batches:
        files.setdefault(source, []).extend(item for item in items if isinstance(item, Record))
    return files.items()


def read_maps(maps):
    """Each field's grid, yields, area and mass."""
    found = []
    for field in json.loads((maps / "summary.json").read_text())["fields"]:
        with rasterio.open(maps / field["folder"] / "yield.tif") as raster:
            grid = Grid(raster.crs.to_epsg(), raster.bounds.left, raster.bounds.top, *raster.shape)
            found.append((grid, raster.read(1), field["area_ha"], field["mass_kg"]))
    return found


def compared(maps, final):
    """The correlation over the pixels that both have, and the errors of area and mass in %."""
    own, other = pixels_of(maps), pixels_of(final)
    correlation = np.corrcoef(np.array([(own[at], other[at]) for at in own.keys() & other]).T)[0, 1]
    totals = [np.sum([field[2:] for field in each], axis=0) for each in (maps, final)]
    return correlation, *(100 * (totals[0] / totals[1] - 1))


def pixels_of(maps):
    found = {}
    for grid, yield_kg_ha, *_ in sorted(maps, key=lambda field: field[2]):
        pixels = np.flatnonzero(np.isfinite(yield_kg_ha))
        places = zip(*(metres.tolist() for metres in grid.centres_m(pixels)), strict=True)
        found.update(zip(places, yield_kg_ha.ravel()[pixels].tolist(), strict=True))
    return found
