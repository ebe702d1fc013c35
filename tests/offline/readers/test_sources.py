import io
import json
import pickle
import shutil
import zipfile

import pandas as pd
import pytest
import shapely
from yieldstream.offline.readers import find_sources, limits, read
from yieldstream.stream.errors import InputError, LimitError
from yieldstream.stream.journal.writer import JournalWriter
from yieldstream.stream.record import Record

from tests.yield_files import (
    PLAIN_HEADER,
    harvest,
    plain_lines,
    timelog_records,
    write_shapes,
    write_taskdata,
)

PLAIN = "\n".join([PLAIN_HEADER, *plain_lines(20)])


def zipped(members, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


@pytest.fixture
def farm(tmp_path):
    """Six sources of 20, 20, 20, 30, 50 and 1 records, among files that are none."""
    farm, log = tmp_path / "farm", harvest(30)
    for name in ("2023", "2024", "maps", "__MACOSX"):
        (farm / name).mkdir(parents=True)
        (farm / name / "log.csv").write_text(PLAIN)
    (farm / "maps" / ".yieldstream.json").write_text("{}")
    (farm / "more.zip").write_bytes(zipped({"inner.zip": zipped({"../../up.csv": PLAIN})}))
    write_shapes(farm / "a.shp", shapely.points(log.lon, log.lat), {"yield_t_ha": 4.2})
    write_shapes(farm / "edge.shp", [shapely.box(0, 0, 0.01, 0.01)], {"id": 1}, kind="Polygon")
    write_taskdata(farm / "TASKDATA", b"".join(timelog_records()))
    with JournalWriter(farm / "journal") as journal:
        journal.add(Record(-4.7, 41.6, 4200.0))
    (farm / "README.txt").write_text("Our harvest")
    (farm / "notes.txt").write_text("Wet at the north end, so we stopped early.")
    (farm / "weights.csv").write_text("field,mass_kg,moisture_pct\nNorth,5000,14.5")
    return farm


@pytest.mark.parametrize("packed", [False, True])
def test_a_folder_or_its_zip_gives_every_log_and_names_what_it_passed_over(farm, packed):
    if packed:
        shutil.rmtree(farm / "maps")
    found = read(shutil.make_archive(farm, "zip", farm) if packed else farm)
    assert {info.name: info.records for info in found.sources if not info.skipped} == {
        "2023/log.csv": 20,
        "2024/log.csv": 20,
        "up.csv": 20,
        "a.shp": 30,
        "TASKDATA.XML": 50,
        "journal": 1,
    }
    skipped = {info.name for info in found.sources if info.skipped}
    assert skipped - {"maps"} == {"README.txt", "notes.txt", "weights.csv", "edge.shp"}
    assert len(found) == 141
    assert found.records.field.dtype == "category"


def test_a_source_is_found_once_by_any_of_its_files(farm):
    sources = find_sources([farm / "a.dbf", farm / "a.shp", farm / "TASKDATA" / "TLG00001.xml"])
    assert [source.name for source in pickle.loads(pickle.dumps(sources))] == [
        "a.shp",
        "TASKDATA.XML",
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("gone.csv", None, "no such file"),
        ("empty.csv", b"", "empty"),
        ("photo.jpg", bytes(range(256)) * 9, "binary"),
        ("cut.zip", zipped({"a.csv": PLAIN})[:200], "cut short"),
        ("papers.zip", zipped({"LICENSE": "MIT"}), "no yield file"),
        ("odd.zip", zipped({"a.csv": PLAIN}, zipfile.ZIP_BZIP2), "unpack it"),
        ("field.yld", b"\1\2", "in SMS, export a shapefile"),
        ("old.xls", b"\1\2", r"save as \.xlsx"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_input_is_named_with_its_cause(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"^{name}: .*{cause}"):
        read(tmp_path / name)


def test_zips_past_a_limit_are_refused_unopened(tmp_path):
    nested = PLAIN
    for name in ("a.csv", "a.zip", "a.zip", "a.zip"):
        nested = zipped({name: nested})
    for content, limit in ((nested, "nested"), (zipped({"a.csv": bytes(40 << 20)}), "200 times")):
        (tmp_path / "big.zip").write_bytes(content)
        with pytest.raises(LimitError, match=limit):
            read(tmp_path / "big.zip")


def test_a_layer_past_the_record_limit_is_refused(farm, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TABLE_RECORDS", 29)
    with pytest.raises(LimitError, match="30 records, past the limit of 29"):
        read(farm / "a.shp")


def test_inspect_tells_what_was_read_and_what_failed(run, farm):
    found = json.loads(run("inspect", farm / "2023", "--json").stdout)
    log = harvest(20)
    assert (found["format"], found["records"]) == ("plain CSV", 20)
    assert found["median_kg_ha"] == pytest.approx(log.kg_ha.median(), abs=0.1)
    assert (found["lon"], found["lat"]) == pytest.approx((log.lon.median(), log.lat.median()))
    assert found["columns"]["yield"] == {"column": "yield_kg_ha", "unit": "kg/ha"}
    (farm / "broken.csv").write_bytes(bytes(500))
    done = run("inspect", farm, status=1)
    assert "141" in done.stdout
    assert "broken.csv: it is binary" in done.stderr


@pytest.mark.parametrize("form", ["gpkg", "csv", "shp", "parquet"])
def test_our_own_results_read_back_as_the_raw_log(tmp_path, form):
    from yieldstream.offline import finalize

    lines = [line.replace(",C1,", ",=1+1,") for line in plain_lines()]
    (tmp_path / "log.csv").write_text("\n".join([PLAIN_HEADER, *lines]))
    finalize(
        [tmp_path / "log.csv"], out=tmp_path / "maps", protocol="G1.0", format=form, report=False
    )
    first, again = (read(tmp_path / name).records for name in ("log.csv", "maps"))
    names = [name for name in first if name != "source"]
    pd.testing.assert_frame_equal(again[names], first[names])
