"""Every row of shared/cases/expected.tsv. Each small input stands for a kind of fault."""

import csv
from pathlib import Path

import pandas as pd
import pytest
import rasterio
from yieldstream.offline import finalize, read
from yieldstream.stream import ReadOptions, Rig, replay
from yieldstream.stream.errors import AmbiguousInputError

CASES = Path(__file__).parents[4] / "shared/cases"
TABLE = CASES / "expected.tsv"
LINES = TABLE.read_text("utf-8").splitlines() if TABLE.exists() else []
ROWS = {row["path"]: row for row in csv.DictReader(LINES, delimiter="\t")}
REFUSALS = {"tons-per-acre.csv": r"(?s)ton/ac.*tonne/ac"}


def only(column):
    """The one value that all records have."""
    (value,) = column.unique()
    return value


def means(fields):
    return sorted(field["mean_kg_ha"] for field in fields)


def near(expected, rel=0.03):
    return pytest.approx(expected, rel=rel)


ALSO = {
    "trial-gaps.csv": lambda r, _: (r.reason == "").mean() >= 0.8,
    "clock-10s.csv": lambda r, _: only(r.moisture_pct) == 1,
    "alfalfa-four-cuts.csv": lambda _, f: means(f) == near([2200, 2400, 2800, 3900], 0.06),
    "silage-named-corn.csv": lambda r, _: only(r.crop) == "forage",
    "canola-sw.csv": lambda r, _: only(r.crop) == "canola",
    "yield-editor-export.csv": lambda r, _: r.raw_kg_ha.median() == near(3626, 0.002),
    "trimble.csv": lambda r, _: only(r.date) == "2023-08-10",
    "vendor-names.shp": lambda r, _: only(r.width_m) == near(8.9916) and {*r.header_down} == {0, 1},
    "deere-wet.shp": lambda r, _: only(r.basis) == "wet",
    "agleader-metric.txt": lambda r, _: r.raw_kg_ha.median() == near(8000, 0.002),
    "isoxml-dry-late": lambda r, _: len(r) == 800,
    "isoxml-utc-clock-wrong": lambda _, f: f[0]["year"] == 2025,
    "two-crops-undated": lambda _, f: means(f) == near([2540, 3650]),
    "crop-in-name": lambda _, f: all(
        "soy" not in x["name"].lower() for x in f if x["year"] == 2022
    ),
    "poor-edge-pass.csv": lambda r, _: (r.reason[r.raw_kg_ha < 8500] == "").mean() > 0.8,
    "flow-only.csv": lambda r, _: only(r.width_m) == 9.1 and only(r.basis) == "dry",
}
"""The table's last column, as tests of the records and the fields' summaries."""


def settings_of(row):
    words = row["options"].split()
    given = dict(zip((flag[2:].replace("-", "_") for flag in words[::2]), words[1::2], strict=True))
    kinds = {"width_m": float, "boundaries": CASES.joinpath}
    return {name: kinds.get(name, str)(value) for name, value in given.items()}


@pytest.mark.parametrize("name", [name for name in ROWS if not name.endswith(".log")])
def test_a_file_finalizes_to_its_row(tmp_path, name):
    row, how = ROWS[name], {"format": "parquet", "report": False, "jobs": 1}
    if name in REFUSALS:
        with pytest.raises(AmbiguousInputError, match=REFUSALS[name]):
            read(CASES / name)
        return
    summary = finalize(CASES / name, tmp_path, **how, **settings_of(row))
    fields, folders = summary["fields"], [tmp_path / f["folder"] for f in summary["fields"]]
    assert not summary["failed"] and len(fields) == int(row["fields"] or 1)
    for key, tolerance in (("mean_kg_ha", 0.03), ("area_ha", 0.08)):
        if row[key]:
            assert [field[key] for field in fields] == near(
                [float(row[key])] * len(fields), tolerance
            )
    if name in ALSO:
        records = pd.concat(pd.read_parquet(folder / "records.parquet") for folder in folders)
        assert ALSO[name](records, fields), row["also"]
    if name == "norway.shp":
        with rasterio.open(folders[0] / "yield.tif") as raster:
            assert raster.crs.to_epsg() == 32632


@pytest.mark.parametrize("name", [name for name in ROWS if name.endswith(".log")])
def test_a_bus_replays_to_its_row(tmp_path, name):
    replay(CASES / name, tmp_path)
    records = read(tmp_path).records
    assert len(records) == pytest.approx(120, abs=2)
    assert records.yield_kg_ha.median() == near(float(ROWS[name]["mean_kg_ha"]))
    assert records.lon.std() < 1e-6  # One straight track, also with two receivers.


def test_a_log_of_flow_replays_as_it_is_read(shared, tmp_path):
    log, crop = shared / "cases/flow-only.csv", ReadOptions(crop="soybean")
    replay(log, tmp_path, rig=Rig(width_m=9.1), options=crop)
    from_file, from_journal = read(log, crop, width_m=9.1).records, read(tmp_path).records
    assert list(from_journal.yield_kg_ha) == pytest.approx(list(from_file.yield_kg_ha), nan_ok=True)
