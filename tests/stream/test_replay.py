import statistics
import subprocess
import sys

import pytest
from yieldstream.firmware_sim.monitor import Monitor
from yieldstream.offline.readers import iter_records, read
from yieldstream.stream import FilterSettings, JournalReader, ReadOptions, StreamFilter, replay
from yieldstream.stream.errors import OutputError
from yieldstream.stream.journal import Settings
from yieldstream.stream.live import replaying
from yieldstream.stream.live.audit import journal_flags
from yieldstream.stream.reasons import Reason

from tests.stream_kit import journaled, passes, read_verdicts

RECORDS = list(passes(400))


def write_log(path, records=RECORDS, wire="csv"):
    path.parent.mkdir(exist_ok=True)
    Monitor(wire).capture(records, path)
    return path


def test_a_real_log_comes_out_whole_and_without_pandas(shared, tmp_path):
    script = "import sys, atexit; from yieldstream.tools.cli import main\n"
    script += "atexit.register(lambda: print('pandas' in sys.modules)); main()"
    log = shared / "data/agleader-soy/sample1.txt"
    arguments = ["replay", log, "--journal", tmp_path / "j", "--verdicts", tmp_path / "v"]
    told = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    assert told.startswith("21,917 records") and told.endswith("False\n")
    yields = [record.yield_kg_ha for record in journaled(tmp_path / "j")]
    assert statistics.median(filter(None, yields)) == pytest.approx(3802, abs=1)
    assert len(yields) * 2 == len(read_verdicts(tmp_path / "v")) == 21_917 * 2


def test_a_file_is_held_once_whether_repeated_renamed_grown_or_shortened(tmp_path):
    journal, verdicts = tmp_path / "j", tmp_path / "v"
    records = [*RECORDS[:100], RECORDS[99], *RECORDS[100:]]  # a repeat within the file counts
    for name, count, held in [("a", 150, 150), ("a", 150, 150), ("b", 401, 401), ("c", 120, 401)]:
        replay(write_log(tmp_path / f"{name}.csv", records[:count]), journal, verdicts=verdicts)
        assert journaled(journal) == records[:held]
        assert [v["record"] for v in read_verdicts(verdicts) if v["stage"] == "live"] == [
            *range(count)
        ]
    assert {f.source for f in JournalReader(journal) if isinstance(f, Settings)} == {"a.csv"}


@pytest.mark.parametrize("lost", [slice(20_000, None), slice(9000, 12_000), slice(0, 500)], ids=str)
def test_replaying_again_brings_back_just_what_damage_took(tmp_path, lost):
    log, journal = write_log(tmp_path / "a.csv"), tmp_path / "j"
    replay(log, journal)
    data = bytearray((journal / "000001.ysj").read_bytes())
    del data[lost]
    (journal / "000001.ysj").write_bytes(data)
    for _ in range(2):
        replay(log, journal)
        assert sorted(journaled(journal)) == sorted(RECORDS)
    assert not read(journal).sources[0].warnings


@pytest.mark.parametrize("name", ["a.csv", "b.csv"])
def test_another_export_is_journaled_whole_as_a_file_of_its_own(tmp_path, name):
    again = RECORDS[:50] + [r._replace(yield_kg_ha=round(r.yield_kg_ha, -2)) for r in RECORDS[50:]]
    for path, records in [("a.csv", RECORDS), (name, again)] * 2:
        replay(write_log(tmp_path / path, records), tmp_path / "j")
    assert journaled(tmp_path / "j") == RECORDS + again
    logs = read(tmp_path / "j").records["log"]
    assert list(logs) == ["a.csv"] * 400 + ["b.csv" if name == "b.csv" else "a.csv (2)"] * 400


def test_a_folders_files_stay_apart_also_in_a_journal_of_the_journal(tmp_path):
    write_log(tmp_path / "logs/green.csv")
    write_log(tmp_path / "logs/red.csv", passes(50, lat=42))
    replay(tmp_path / "logs", tmp_path / "j", reader=iter_records)
    replay(tmp_path / "j", tmp_path / "copy")
    for journal in ("j", "copy"):
        logs = read(tmp_path / journal).records["log"]
        assert list(logs) == ["green.csv"] * 400 + ["red.csv"] * 50


@pytest.mark.parametrize("content", [b"lon,lat\n1,2\n", b'{"record": "of a sale"}\n', b"x"])
def test_verdicts_never_replace_another_file(tmp_path, content):
    (tmp_path / "v").write_bytes(content)
    with pytest.raises(OutputError, match="holds something else"):
        replay(write_log(tmp_path / "a.csv"), tmp_path / "j", verdicts=tmp_path / "v")
    assert (tmp_path / "v").read_bytes() == content


def test_two_files_of_one_name_stay_apart_and_keep_their_verdicts(tmp_path):
    journal, verdicts = tmp_path / "j", tmp_path / "v"
    others = list(passes(50, lat=42, machine=None))
    replay(write_log(tmp_path / "1/log.csv"), journal, verdicts=verdicts)
    replay(write_log(tmp_path / "2/log.csv", others), journal, verdicts=verdicts)
    assert journaled(journal) == RECORDS + others
    sources = {f.source for f in JournalReader(journal) if isinstance(f, Settings)}
    assert sources == {"log.csv", "log.csv (2)"}
    assert {verdict["record"] for verdict in read_verdicts(verdicts)} == set(range(450))
    with pytest.raises(OutputError, match="other options"):
        replay(tmp_path / "1/log.csv", journal, options=ReadOptions(standard_moisture_pct=14))


def test_a_damaged_line_is_counted_and_kept_once(tmp_path):
    lines = write_log(tmp_path / "a.csv").read_bytes().splitlines(keepends=True)
    (tmp_path / "a.csv").write_bytes(b"".join([*lines[:50], b"-4.7,oops\r\n", *lines[50:]]))
    for _ in range(2):
        assert replay(tmp_path / "a.csv", tmp_path / "j").counts["undecoded"] == 1
        kept = [frame.strip() for frame in JournalReader(tmp_path / "j") if type(frame) is bytes]
        assert (kept, journaled(tmp_path / "j")) == ([b"-4.7,oops"], RECORDS)


def test_the_journal_alone_gives_the_streams_flags_again(tmp_path):
    rule = FilterSettings(radius_m=20, iqrs=1)
    replay(write_log(tmp_path / "a.csv"), tmp_path / "j", rule=rule, verdicts=tmp_path / "v")
    flags = journal_flags(tmp_path / "j")._asdict()
    assert flags["settled"].any()
    for verdict in read_verdicts(tmp_path / "v"):
        assert Reason(flags[verdict["stage"]][verdict["record"]]).label == (verdict["flag"] or "")


@pytest.mark.parametrize("wire", ["can", "frames"])
def test_captures_of_binary_wires(tmp_path, wire):
    replay(write_log(tmp_path / "capture.log", wire=wire), tmp_path / "j")
    yields = [record.yield_kg_ha for record in journaled(tmp_path / "j")]
    assert yields == pytest.approx([record.yield_kg_ha for record in RECORDS], rel=0.005)


def test_a_shapefile(shared, run, tmp_path):
    log = shared / "data/sms-soy-small/2013-orbweaver-south.shp"
    done = run("replay", log, "--journal", tmp_path, "--verdicts", "-")
    assert len(done.stdout.splitlines()) == 2 * len(journaled(tmp_path)) == 2 * 858


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b"", "empty"),
        (bytes(range(256)) * 9, "binary"),
        (b"lon,la", "column"),
    ],
    ids=["missing", "empty", "binary", "truncated"],
)
def test_a_bad_file_is_named_and_leaves_no_journal(run, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.csv").write_bytes(content)
    done = run("replay", "bad.csv", "--journal", "j", status=1, cwd=tmp_path)
    assert "bad.csv" in done.stderr and cause in done.stderr
    assert not (tmp_path / "j").exists()


def test_a_long_replay_judges_on_a_second_core_and_gives_the_same_lines(tmp_path, monkeypatch):
    log, judged_here, push_live = write_log(tmp_path / "a.csv"), [], StreamFilter.push_live
    replay(log, tmp_path / "one", verdicts=tmp_path / "v1")

    def counted(judge, records, numbers):
        judged_here.extend(numbers)
        return push_live(judge, records, numbers)

    monkeypatch.setattr(StreamFilter, "push_live", counted)
    monkeypatch.setattr(replaying, "_BATCH", 100)
    monkeypatch.setattr(replaying, "_LONG_RECORDS", 200)
    monkeypatch.setattr(replaying.os, "cpu_count", lambda: 2)
    replay(log, tmp_path / "two", verdicts=tmp_path / "v2")
    assert judged_here == list(range(200))
    assert read_verdicts(tmp_path / "v2") == read_verdicts(tmp_path / "v1")
