import json
from pathlib import Path

import pytest

from tests.stream_kit import journaled, start


def test_simulate_writes_a_log_with_what_was_fixed(run, tmp_path):
    options = "--hectares", 1, "--crop", "Cebada", "--machines", 2, "--truth", "truth.tif"
    run("simulate", "logs/a.csv", *options, cwd=tmp_path)
    header, *rows = (tmp_path / "logs/a.csv").read_text().splitlines()
    assert header.startswith("time,lon,lat,yield_kg_ha") and (tmp_path / "truth.tif").exists()
    assert {row.split(",", 9)[9] for row in rows} == {f"combine-{n},North,barley" for n in (1, 2)}


@pytest.mark.parametrize(
    "arguments",
    ["", "a.csv --serial", "--serial --fault x=1", "--serial --rate -1", "a.csv --noise-pct nan"],
)
def test_simulate_refuses_wrong_usage(run, arguments):
    assert run("simulate", *arguments.split(), status=2).stderr.startswith("yieldstream: ")


def test_simulate_serial_feeds_listen(tmp_path):
    options = "--serial", "--nmea", "--hectares", 0.2, "--rate-hz", 1, "--rate", 150
    with start("simulate", *options) as monitor:
        port, gnss = (monitor.stdout.readline().strip() for _ in range(2))
        with start("listen", port, "--gnss", gnss, "--journal", tmp_path) as listener:
            told = monitor.stderr.read()
            listener.terminate()
            listener.communicate()
    records = journaled(tmp_path)
    assert (monitor.returncode, listener.returncode) == (0, 0)
    assert told.startswith(f"{len(records):,} records")
    assert sum(record.lat == pytest.approx(41.6, abs=0.01) for record in records) > len(records) / 2


def test_demo_prints_the_path_of_its_report(run, tmp_path):
    report = Path(run("demo", cwd=tmp_path).stdout.strip())
    (field,) = json.loads(report.with_name("summary.json").read_text())["fields"]
    assert report.is_file() and field["mean_kg_ha"] == pytest.approx(5000, rel=0.15)
