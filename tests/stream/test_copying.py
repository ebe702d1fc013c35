import json
import random
import shutil
import time
import zipfile
from pathlib import Path
from threading import Event

import pytest
from yieldstream.offline.readers import read
from yieldstream.stream import JournalReader, Record, collect
from yieldstream.stream.errors import SettingsError
from yieldstream.stream.journal import Settings, writer
from yieldstream.stream.journal.copying import collecting, link
from yieldstream.stream.journal.copying.copies import CopyFolder
from yieldstream.stream.journal.copying.fetch import Fetcher
from yieldstream.stream.journal.copying.protocol import content_digest
from yieldstream.stream.journal.format import journal_framing
from yieldstream.stream.journal.statements import Labelling
from yieldstream.stream.live import peers

from tests.cab_kit import answering, link_to, offered, request, write_journal
from tests.stream_kit import journaled, passes, wait_for

RECORDS = list(passes(9000))
KEY, ID = "box-" + "0" * 16, "1" * 24


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(collecting, "_RETRY_S", 0)
    monkeypatch.setattr(peers, "POLL_S", 0.05)
    monkeypatch.setattr(peers, "RESERVE_BYTES", 0)


def contents(folder):
    return sorted(path.read_bytes() for path in folder.rglob("*.ysj"))


def copied(office):
    (folder,) = (path for path in office.iterdir() if path.is_dir())
    return journaled(folder)


def test_collect_fetches_only_what_is_new(tmp_path, run):
    box, office = tmp_path / "box", tmp_path / "office"
    write_journal(box, RECORDS[:6000])
    with offered(box) as url, writer.JournalWriter(box, Settings(box="box-a")) as running:
        assert "kB copied" in run("collect", url, "--journal", office).stdout
        assert contents(office) == contents(box)
        for part in (RECORDS[6000:6010], RECORDS[6010:6020]):
            before_bytes = sum(map(len, contents(box)))
            for record in part:
                running.add(record)
            running.commit()
            assert collect(url, office)[0].new_bytes == sum(map(len, contents(box))) - before_bytes
        assert collect([url, url[:-1]], office)[0].new_bytes == 0
    assert copied(office) == RECORDS[:6020]
    stopped = run("collect", url, "--journal", office, status=1)
    assert "no contact" in stopped.stderr and copied(office) == RECORDS[:6020]


def test_cuts_flipped_bits_and_kills_leave_every_record_once(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 300_000)
    box, office, rng = tmp_path / "box", tmp_path / "office", random.Random(3)

    def harm(answer):
        at = rng.randrange(len(answer))
        flipped = answer[:at] + bytes([answer[at] ^ 16]) + answer[at + 1 :]
        return rng.choice([answer, answer, answer, answer[:at], flipped])

    with offered(box) as url, link_to(lambda: url, harm) as poor:
        for start in range(0, 9000, 3000):
            write_journal(box, RECORDS[start : start + 3000])
            with max(box.glob("*.ysj")).open("ab") as torn:
                torn.write(journal_framing().pack([0, 1, 2, 3, 4])[:9])
            for _ in range(3):
                collect(poor, office)
                for path in rng.sample(found := sorted(office.rglob("*.ysj")), len(found) // 2):
                    path.write_bytes(path.read_bytes()[: rng.randrange(path.stat().st_size + 1)])
        assert collect(url, office)[0].problem is None
    assert copied(office) == RECORDS


def test_damage_on_the_box_costs_the_copy_no_more_than_the_box(tmp_path):
    write_journal(tmp_path / "box", RECORDS)
    path = tmp_path / "box" / "000001.ysj"
    data = bytearray(path.read_bytes())
    data[:20], data[100_000:700_000] = bytes(20), random.Random(0).randbytes(600_000)
    path.write_bytes(data)
    with offered(tmp_path / "box") as url:
        assert collect(url, tmp_path / "office")[0].problem is None
    assert copied(tmp_path / "office") == journaled(tmp_path / "box") != []


def test_a_file_that_no_longer_continues_its_copy_is_kept_beside_it(tmp_path):
    box, office = tmp_path / "box", tmp_path / "office"
    write_journal(box, RECORDS[:10])
    shutil.copytree(box, tmp_path / "card")
    write_journal(box, RECORDS[10:20])
    with offered(box) as url:
        collect(url, office)
    write_journal(tmp_path / "card", RECORDS[20:50])
    with offered(tmp_path / "card") as url:
        collect(url, office)
    assert sorted(copied(office)) == sorted(RECORDS[:50])


def test_a_journal_of_the_first_release_is_copied_and_counted_once(tmp_path):
    box = shutil.copytree(Path(__file__).parent / "journal-v1", tmp_path / "box")
    write_journal(box, RECORDS[:50], claims=[Labelling(0, {"field": "New"}, ((0, None),))])
    with offered(box) as url:
        collect(url, tmp_path / "office")
    assert contents(tmp_path / "office") == contents(box)
    records = read([box, tmp_path / "office"]).records
    assert len(records) == len(journaled(box)) and set(records["cab_field"]) == {"New"}


def test_a_record_that_came_by_two_ways_counts_once(tmp_path):
    a, b, office = (tmp_path / name for name in ("a", "b", "office"))
    write_journal(a, RECORDS[:400])
    write_journal(b, passes(300, lon=-4.69, machine="b"), box="box-b")
    write_journal(tmp_path / "idle", [], box="box-c", claims=[Labelling(0, {}, ())])
    with offered(a) as url_a, offered(b) as url_b, offered(tmp_path / "idle") as url_c:
        collect([url_a, url_c], b / "peers")
        write_journal(a, RECORDS[400:500], claims=[Labelling(0, {"field": "Late"}, ((0, 500),))])
        collect(url_b, a / "peers")
        assert [len(box.journals) for box in collect([url_a, url_b], office)] == [3, 3]
        (tmp_path / "b.zip").write_bytes(request(url_b, "/journal.zip")[1])
    assert len(zipfile.ZipFile(tmp_path / "b.zip").namelist()) == 3
    for inputs in ([a], [office], [tmp_path / "b.zip", office, b, a]):
        harvest = read(inputs)
        assert len(harvest) == 800 and (harvest.records["cab_field"] == "Late").sum() == 500
        assert not any(source.warnings for source in harvest.sources)
    assert {source.name for source in read([office, a, b]).sources if source.records} == {"a", "b"}


def http(body, status="200 OK", more=""):
    head = f"HTTP/1.0 {status}\r\nContent-Digest: {content_digest(body)}\r\n{more}\r\n"
    return head.encode() + body


def listing(**changes):
    entry = {"journal": KEY, "id": ID, "length": 100} | changes
    return http(json.dumps({"files": [entry]}).encode())


def trickle(_, connection):
    while True:
        connection.sendall(b"H")
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (lambda *_: random.Random(0).randbytes(5000), "not HTTP"),
        (lambda *_: b"HTTP/1.0 200 OK\r\n\r\n<html>A router</html>", "no checksum"),
        (lambda *_: http(b"", "302 Found", "Location: /elsewhere\r\n"), "status 302"),
        (lambda *_: http(b"[" * 100_000), "no list"),
        (lambda *_: http(b" " * (9 << 20)), "cut short"),
        (lambda *_: listing(journal="../outside-" + "0" * 16), "no list"),
        (lambda *_: listing(id=f"../{ID}"), "no list"),
        (lambda *_: listing(length="7"), "no list"),
        (lambda asked, _: http(b"x" * 100) if b"from=" in asked else listing(), "not a journal"),
        (
            lambda asked, _: (
                http(b"x" * (256 << 10)) if b"from=" in asked else listing(length=1 << 30)
            ),
            "not a journal",
        ),
        (trickle, "not HTTP"),
    ],
)
def test_rubbish_is_named_and_leaves_nothing(tmp_path, monkeypatch, answer, problem):
    monkeypatch.setattr(link, "ANSWER_S", 0.1 if answer is trickle else 60)
    with answering(answer) as url:
        (box,) = collect(url, tmp_path / "office")
    assert problem in box.problem or (answer is trickle and box.problem)
    assert contents(tmp_path) == []


def test_frames_with_impossible_values_are_left_out(tmp_path):
    frames = [
        [1, 1, {"journal": "j", "next_number": 0}],
        [0, 0, *RECORDS[0][:4]],
        [0, 1, "west", 41.6, 5000],
        [0, 1 << 40, -4.7, 41.6, 5000],
        [1, 1, {"source": [1], "next_number": "x"}],
        [1, 1, {}, {"live": {"": [0, 1 << 30]}}],
        [3, 1, {"number": 0, "key": 0, "kind": "labels", "values": {"width_m": -1},
                "ranges": [[0, None]]}],
        [0, 2, *RECORDS[2][:4]],
    ]  # fmt: skip
    data = b"".join(map(journal_framing().pack, frames))
    sent = answering(
        lambda asked, _: http(data) if b"from=" in asked else listing(length=len(data))
    )
    with sent as url:
        collect(url, tmp_path)
    assert copied(tmp_path) == [Record(*RECORDS[n][:4]) for n in (0, 2)]
    assert read(tmp_path).records["yield_kg_ha"].tolist() == [RECORDS[0][2], RECORDS[2][2]]


@pytest.mark.parametrize("url", ["", "ftp://box", "http://box:port", "http://a b", "http://u@box"])
def test_an_address_that_is_none_is_refused(tmp_path, url):
    with pytest.raises(SettingsError, match="not the address"):
        collect(url, tmp_path)


def test_only_journal_files_are_offered(tmp_path):
    write_journal(tmp_path, RECORDS[:5])
    (tmp_path / "notes.txt").write_text("private")
    with offered(tmp_path) as url:
        (file,) = request(url, "/journal/files")[1]["files"]
        own = f"/journal/files/{file['journal']}"
        assert request(url, f"{own}/{file['id']}?from=7")[1] == contents(tmp_path)[0][7:]
        for path in (
            "../notes.txt",
            "notes.txt",
            f"{file['id']}?from=-1",
            f"{file['id']}?from=9999",
        ):
            assert request(url, f"{own}/{path}")[0] == 404


def test_a_box_copies_its_peers_but_not_itself_and_keeps_room(tmp_path, monkeypatch):
    a, b = tmp_path / "a", tmp_path / "b"
    write_journal(a, RECORDS[:100])
    write_journal(b, RECORDS[100:300], box="box-b")
    own_files, own = contents(a), next(iter(JournalReader(a)))
    with offered(a) as url_a, offered(b) as url_b:
        collect(url_a, b / "peers")
        for reserve_bytes, outcome in ((1 << 62, "trouble"), (0, "age_s")):
            monkeypatch.setattr(peers, "RESERVE_BYTES", reserve_bytes)
            others = peers.Peers([url_a, url_b])
            with others.copying(a, own):
                wait_for(lambda: others.contacts()[1][outcome])  # noqa: B023
            assert len(contents(a)) == (1 if reserve_bytes else 2)
    assert copied(a / "peers") == RECORDS[100:300]
    assert [path.read_bytes() for path in a.glob("*.ysj")] == own_files


def test_the_map_reads_each_copied_record_once_as_the_copy_grows(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 300_000)
    copies, got = peers.PeerCopies(tmp_path / "a"), []
    with offered(tmp_path / "b") as url, writer.JournalWriter(tmp_path / "b") as running:
        fetcher = Fetcher(link.Link(url), CopyFolder(tmp_path / "a" / "peers"))
        for end in (1, 2, 4000, 4005, 9000):
            for record in RECORDS[running.next_number : end]:
                running.add(record)
            running.state(Labelling(running.stated.next_number, {"width_m": 6.0}, ((end, None),)))
            running.commit()
            key = fetcher.catch_up(Event(), lambda _: True)[0].journal
            while batch := next(copies.news({key: len(got)}), None):  # abandoned after each batch
                assert batch.numbers[0] == len(got)
                got += batch.records
            assert got == RECORDS[:end] and copies.stated[key] == running.stated
    assert [r for batch in copies.news({key: 3990}) for r in batch.records] == RECORDS[3990:]
