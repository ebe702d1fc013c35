"""The variety, the load and the protein, from each kind of log to the records files and back."""

import numpy as np
import pytest
from yieldstream.offline import clean, finalize, read
from yieldstream.stream.crops import variety_name

from tests.yield_files import agleader_lines, harvest, timelog_records, write_csv, write_taskdata

LOG = harvest()
PLACES = {"time": LOG.time_s, "lon": LOG.lon, "lat": LOG.lat, "yield_kg_ha": LOG.kg_ha}
TOLD = {
    "variety": np.repeat(["Alto", "3394"], 150),
    "load": np.repeat(["7", "8", "L9: north"], 100),
    "protein_pct": np.linspace(9, 14, 300).round(1),
}


def told(records):
    return {name: list(records[name]) for name in TOLD if name in records}


@pytest.mark.parametrize("suffix", ["csv", "gpkg", "shp", "parquet"])
def test_they_survive_finalize_and_reading_back(tmp_path, suffix):
    names = ("Hybrid", "Load ID", "Protein (%)")
    log = write_csv(tmp_path / "a.csv", PLACES | dict(zip(names, TOLD.values(), strict=True)))
    (field,) = finalize(log, tmp_path / "maps", format=suffix, report=False, jobs=1)["fields"]
    again = read(tmp_path / "maps" / field["folder"] / f"records.{suffix}").records
    assert told(again) == told(TOLD)


def test_clean_keeps_them(tmp_path):
    assert told(clean(write_csv(tmp_path / "a.csv", PLACES | TOLD))) == told(TOLD)


@pytest.mark.parametrize(
    ("ending", "variety"), [('"DK 616"', "DK 616"), ('"3394",896.2', "3394"), ("7,0,896.2", None)]
)
def test_ag_leader_text(tmp_path, ending, variety):
    lines = (line.replace("7,0,896.2", ending) for line in agleader_lines())
    (tmp_path / "a.txt").write_text("\n".join(lines))
    found = read(tmp_path / "a.txt").records.iloc[0]
    assert (found["load"], found.get("variety")) == ("L1:", variety)


def test_sms_names_the_load_in_its_dataset_and_the_variety_in_its_product(tmp_path):
    sms = {"Dataset": "L2: Pond (236597)", "Product": np.repeat(["CORN", "DKC61-54"], 150)}
    found = read(write_csv(tmp_path / "a.csv", PLACES | sms)).records
    assert ({*found["load"]}, {*found.machine}) == ({"L2: Pond"}, {"236597"})
    assert found.variety.value_counts().to_dict() == {"DKC61-54": 150}


def test_a_crop_is_no_variety():
    crops = ["SOYBEANS", "Wheat (Hrd Rd Wtr)", "Winterweizen", "No Product", "CORN_WET", None]
    assert not any(map(variety_name, crops))
    assert all(map(variety_name, ["Corn P1197", "Skyfall", "4613"]))


def test_an_engines_load_is_no_load(tmp_path):
    engine = {"Load": np.random.default_rng(1).integers(40, 100, 300)}
    assert "load" not in read(write_csv(tmp_path / "a.csv", PLACES | engine)).records


def test_a_header_across_two_varieties_is_of_neither(tmp_path):
    rows = {name: np.repeat(values[:2].to_numpy(), 4) for name, values in PLACES.items()}
    rows |= {"SECTIONID": [1, 2, 3, 4] * 2, "VARIETY": [*"BAAA", *"AABB"]}
    found = read(write_csv(tmp_path / "a.csv", rows)).records
    assert (found.variety[0], found.variety.isna()[1]) == ("A", True)


def test_isoxml_allocates_varieties_by_time_and_logs_protein(tmp_path):
    folder = write_taskdata(tmp_path / "a", b"".join(timelog_records(50)))
    uses = (
        '<PAN A="PDT1"><ASP A="2024-07-18T10:00:00" B="2024-07-18T10:00:19"/></PAN>'
        '<PAN A="PDT2"><ASP A="2024-07-18T10:00:25+02:00" C="3600"/></PAN></TSK>'
        '<PDT A="PDT1" B="Alto"/><PDT A="PDT2" B="Brio"/>'
    )
    for name, old, new in (("TASKDATA.XML", "</TSK>", uses), ("TLG00001.xml", "0043", "0196")):
        (folder / name).write_text((folder / name).read_text().replace(old, new))
    found = read(folder).records
    assert list(found.variety.astype(object).fillna("")) == ["Alto"] * 20 + [""] * 5 + ["Brio"] * 25
    assert list(found.protein_pct.unique()) == pytest.approx([0.9])
