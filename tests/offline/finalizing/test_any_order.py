"""A folder's results follow from its logs and from what was said, however those came to it."""

import os
import re
import shutil
from functools import cache, partial
from itertools import count, pairwise

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Machine, Scenario
from yieldstream.offline import export
from yieldstream.offline.finalizing.editing import EditingSession
from yieldstream.offline.outputs.saved import saved_fields

from tests.logs import log, passes, save
from tests.offline.finalizing.support import (
    SMALL,
    delete_hidden,
    finalize,
    kill_before_rename,
    write_features,
)

SEEDS = int(os.environ.get("YIELDSTREAM_SEEDS", "6"))


@cache
def harvest():
    """Two unnamed combines in one field, and a small field far from it."""
    fleet = Machine("red", 1.06, 9.0), Machine("green", 0.94, 4.0)
    table = simulate(Scenario(seed=3, hectares=3, machines=fleet)).log.astype({"header_down": int})
    own = [part.drop(columns=["machine", "field"]) for _, part in table.groupby("machine")]
    place = {"lon": table.lon.median() - 0.03, "lat": table.lat.median()}
    return own, log(passes(crop="wheat", **SMALL), start="2024-06-01", **place)


def in_files(rng, folder):
    machines, small = harvest()
    tables = []
    for own in (*machines, small):
        cuts = rng.choice(np.arange(20, len(own) - 20), rng.integers(3), replace=False)
        edges = pairwise([0, *np.sort(cuts), len(own)])
        tables += [own[start : end + rng.choice([0, 0, 60])] for start, end in edges]
    files = {f"log {number}": table for number, table in enumerate(tables)}
    for number in rng.choice(len(tables), 2, replace=False):
        table = tables[number]
        copies = table, table[["lon", "lat", "yield_kg_ha"]], table.round({"lon": 6, "lat": 6})
        files[f"log {number} (1)"] = copies[rng.integers(3)]
    return save(folder, **files)


def said(folder):
    """Edits that name both fields and remove a patch, a total, and a load."""
    (red, green), small = harvest()
    both = pd.concat([red, green])
    outlines = (shapely.multipoints(t[["lon", "lat"]]).envelope.buffer(1e-4) for t in (both, small))
    patch = shapely.Point(both.lon.median(), both.lat.median()).buffer(2e-4)
    edits = [
        (next(outlines), {"action": "field", "name": "Home"}),
        (next(outlines), {"action": "field", "name": "Paddock", "crop": "barley"}),
        (patch, {"action": "remove"}),
    ]
    start, end = pd.to_datetime(red.time_s.iloc[[100, 400]], unit="s")
    rows = "field,start,end,mass_kg", "Paddock,,,1400", f",{start},{end},4000"
    (folder / "tickets.csv").write_text("\n".join(rows))
    return edits, folder / "tickets.csv"


def results(maps):
    found = {}
    for saved in saved_fields(maps):
        keys = "records", "kept", "removed", "area_ha", "mass_kg", "crop", "weighed"
        summary = {key: saved.summary[key] for key in keys}
        summary |= {key: sorted(saved.summary[key].values()) for key in ("delay_s", "gain")}
        with rasterio.open(saved.folder / "yield.tif") as raster:
            bands = np.nan_to_num(raster.read()).tobytes()
        records = saved.records().drop(columns=["source", "machine"], errors="ignore")
        found[re.sub(r"[ \d]+$", "", saved.name)] = summary, bands, records.to_csv()
    assert sorted(maps.glob("*/yield.tif")) == [
        each.folder / "yield.tif" for each in saved_fields(maps)
    ]
    return found


@pytest.mark.parametrize("seed", range(SEEDS))
def test_any_runs_in_any_order_with_kills_end_as_one_run(tmp_path, seed):
    rng, maps = np.random.default_rng(seed), tmp_path / "maps"
    paths, (edits, tickets) = in_files(rng, tmp_path / "logs"), said(tmp_path)
    write_features(tmp_path / "whole/edits.geojson", *edits)
    finalize(paths, tmp_path / "whole", "auto", weighed=tickets)

    runs = np.array_split(rng.permutation(paths), rng.integers(2, 5))
    edited, weighed = rng.integers(len(runs), size=2)
    for number, own in enumerate(runs):
        if number == edited:
            write_features(maps / "edits.geojson", *edits)
        given = {"weighed": tickets} if number == weighed else {}
        run = partial(finalize, list(own), maps, "auto", **given)
        kill_before_rename(rng.integers(6 * len(own) + 8), maps, run)
        if rng.random() < 0.3:
            delete_hidden(maps)
        run()
    found, expected = results(maps), results(tmp_path / "whole")
    assert expected["Paddock"][0]["mass_kg"] == pytest.approx(1400)
    assert {name: own[0] for name, own in found.items()} == {
        n: own[0] for n, own in expected.items()
    }
    assert found == expected


def assert_whole(maps):
    """Each field's folder holds the records and the map of one and the same run."""
    for path in maps.glob("*/records.parquet"):
        if "~" not in path.parent.name:
            with rasterio.open(path.with_name("yield.tif")) as raster:
                assert raster.read(2).sum() == pd.read_parquet(path).reason.eq("").sum()


def test_a_kill_before_each_rename_of_a_second_day_loses_nothing(tmp_path):
    days = {
        f"day{n}": log(passes(east=40 * n, seed=n, field="North", **SMALL), start=f"2024-07-1{n}")
        for n in (0, 1)
    }
    first, second = save(tmp_path, **days)
    finalize([first, second], tmp_path / "whole")
    finalize(first, tmp_path / "before")
    (tmp_path / "before/north/notes.txt").write_text("mine")
    expected = results(tmp_path / "whole")
    for number in count():
        maps = shutil.copytree(tmp_path / "before", tmp_path / str(number))
        if not kill_before_rename(number, maps, partial(finalize, second, maps)):
            break
        assert_whole(maps)
        finalize(second, maps)
        assert results(maps) == expected
        assert (maps / "north/notes.txt").read_text() == "mine"
        assert not list(maps.rglob("kept-*"))
    assert number > 8


def test_a_kill_before_each_rename_of_a_save_leaves_summary_and_export_alike(tmp_path):
    finalize(save(tmp_path, north=log(passes(**SMALL))), tmp_path / "before", "raw")
    kept = set()
    for number in count():
        maps = shutil.copytree(tmp_path / "before", tmp_path / str(number))
        session = EditingSession(saved_fields(maps)[0])
        session.overrule("remove", np.arange(30))
        if not kill_before_rename(number, maps, session.save):
            break
        (path,) = export(maps, maps / "out", "agleader", jobs=1)["files"]
        (saved,) = saved_fields(maps)
        assert len(path.read_text().splitlines()) == saved.summary["kept"]
        kept.add(saved.summary["kept"])
    assert kept == {120, 150}
