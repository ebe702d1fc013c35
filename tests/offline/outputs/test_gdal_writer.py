"""Records files that GDAL writes, in this process and on a core of their own."""

import subprocess
import sys

import pyogrio
import pytest
from yieldstream.offline import clean
from yieldstream.offline.outputs import records
from yieldstream.stream.errors import OutputError

from tests.yield_files import harvest


@pytest.fixture(scope="module")
def table():
    log = harvest().rename(columns={"kg_ha": "yield_kg_ha"})[
        ["time_s", "lon", "lat", "yield_kg_ha"]
    ]
    log.loc[5, "lon"] = None
    return clean(log.assign(field="Peñas"))


@pytest.mark.parametrize("suffix", ["gpkg", "shp"])
def test_another_core_writes_the_same_rows(table, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(records, "_ROWS_FOR_A_CORE", 0)
    monkeypatch.setattr(records, "_ROWS_AT_ONCE", 128)
    for threads in (1, 2):
        records.write_records(tmp_path / f"{threads}.{suffix}", table, threads)
    here, there = (pyogrio.read_arrow(tmp_path / f"{n}.{suffix}")[1] for n in (1, 2))
    assert here.equals(there) and there.columns[-1].null_count == 1
    assert there["field"].to_pylist() == ["Peñas"] * 300
    assert there["raw_kg_ha"].to_pylist() == pytest.approx(list(table.raw_kg_ha), rel=1e-14)
    with pytest.raises(OutputError, match=f"cannot write a.{suffix}: .*a.{suffix}"):
        records.write_records(tmp_path / "missing" / f"a.{suffix}", table, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the size of files")
def test_a_shapefile_that_fills_the_disk_is_an_error(table, tmp_path):
    table.to_pickle(tmp_path / "table")
    script = (
        "import pandas, pathlib, resource, yieldstream.offline.outputs.records as r;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000));"
        "r.write_records(pathlib.Path('a.shp'), pandas.read_pickle('table'))"
    )
    done = subprocess.run([sys.executable, "-Bc", script], cwd=tmp_path, capture_output=True)
    assert b"OutputError: cannot write a.shp" in done.stderr
