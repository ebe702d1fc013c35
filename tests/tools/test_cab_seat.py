import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from yieldstream.firmware_sim.monitor import Monitor
from yieldstream.firmware_sim.ports import open_line
from yieldstream.offline import finalize
from yieldstream.offline.readers import read
from yieldstream.stream import Record, Rig, Status, collect, replay
from yieldstream.stream.journal import writer
from yieldstream.stream.journal.statements import (
    Labelling,
    Labels,
    MarkedLoad,
    Statement,
    Withdrawal,
    resolve,
)
from yieldstream.tools.cab import pin

from tests.cab_kit import PIN, Cab, offered, request, write_journal
from tests.stream_kit import journaled, passes, start, wait_for

RANGES = st.lists(
    st.tuples(st.integers(0, 30), st.none() | st.integers(0, 10)).map(
        lambda pair: (pair[0], None if pair[1] is None else sum(pair))
    ),
    max_size=3,
)
VALUES = st.fixed_dictionaries(
    {}, optional={"field": st.sampled_from(["A", "B", None]), "width_m": st.sampled_from([6, None])}
)


@given(st.lists(st.tuples(st.integers(0, 4), st.none() | VALUES, RANGES), max_size=9), st.randoms())
def test_statements_resolve_as_if_each_record_were_asked(said, rng):
    statements = [
        Statement(n, Withdrawal(key) if values is None else Labelling(key, values, ranges))
        for n, (key, values, ranges) in enumerate(said)
    ]
    expected = [{} for _ in range(50)]
    for _, (values, ranges) in sorted({key: rest for key, *rest in said}.items()):
        for first, end in ranges:
            for own in expected[first:end]:
                own |= values or {}
    stated = resolve(rng.sample(statements * 2, 2 * len(statements)))
    runs = [labels for first, end, labels in stated.runs(0, 50) for _ in range(first, end)]
    assert runs == [stated.at(n) for n in range(50)] == [Labels(**own) for own in expected]


def test_later_files_stand_alone_and_earlier_ones_take_late_statements(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 20_000)
    box, home, records = tmp_path / "box", tmp_path / "home", list(passes(900))
    claims = [Labelling(0, {"field": "East"}, ((0, None),)), MarkedLoad(1, 0, 100, ticket=1)]
    write_journal(box, records[:100], claims=claims)
    write_journal(box, records[100:800])
    home.mkdir()
    for path in sorted(box.glob("*.ysj"))[:-1]:
        shutil.move(path, home)
    write_journal(box, records[800:], claims=[claims[1]._replace(bushels=250)])
    alone, whole = read(box), read([home, box])
    assert set(alone.records["cab_field"]) == {"East"} and alone.sources[0].loads == []
    ((load,),) = (source.loads for source in whole.sources)
    assert (load["mass"], load["unit"]) == (250, "bu")
    assert np.flatnonzero(whole.records["load"] == load["name"]).tolist() == list(range(100))


def test_statements_go_along_when_a_journal_is_replayed(tmp_path):
    box, other = tmp_path / "box", tmp_path / "other"
    load = MarkedLoad(1, 100, 300, 1500.0, ticket=1)
    named = Labelling(0, {"field": "East", "width_m": 8.0}, ((0, None),))
    write_journal(box, passes(400, field=None), claims=[named, load])
    write_journal(other, passes(50, lat=43))
    for correction in ([], [load._replace(mass_kg=1700.0)]):
        write_journal(box, [], claims=correction)
        replay(box, other, status=(status := Status()))
    assert status.snapshot()["field"]["name"] == "East"
    first, second = read(box), read(other)
    assert [each["mass"] for each in second.sources[0].loads] == [1700]
    assert np.flatnonzero(second.records["load"].notna()).tolist() == list(range(150, 350))
    for column in ("cab_field", "yield_kg_ha"):
        assert second.records[column][50:].tolist() == first.records[column].tolist()
    assert second.records["cab_field"][:50].isna().all()


def test_a_correction_from_the_cab_changes_maps_that_were_made_before(tmp_path):
    def finalized(journal):
        finalize(journal, tmp_path / "maps", jobs=1)
        (field,) = json.loads((tmp_path / "maps" / "summary.json").read_text())["fields"]
        return field["name"], pytest.approx(field["mean_kg_ha"], rel=0.02)

    box, office = tmp_path / "box", tmp_path / "office"
    load = MarkedLoad(1, 0, 555, 5400.0, ticket=1)  # 0.9 ha at a logged 5 t/ha
    write_journal(box, passes(555), claims=[Labelling(0, {"field": "Est"}, ((0, None),)), load])
    assert finalized(box) == ("Est", 6000)
    write_journal(box, [], claims=[Labelling(0, {"field": "East"}, ((0, None),)), Withdrawal(1)])
    with offered(box) as url:
        collect(url, office)
    assert finalized(office) == ("East", 5000)


def test_a_stated_crop_dries_only_the_yields_that_were_made_from_the_flow(tmp_path):
    made = Record(-4.7, 41.6, 5000.0, None, 9.0, 2.0, 9.0, True, 20.0, basis="wet")
    claims = [Labelling(0, {"crop": "wheat"}, ((0, None),))]
    write_journal(tmp_path, [made, made._replace(basis="as-logged")], claims=claims)
    assert read(tmp_path).records["yield_kg_ha"].tolist() == pytest.approx([5000 * 80 / 86.5, 5000])


def test_a_load_that_lacks_records_calibrates_nothing(tmp_path):
    write_journal(tmp_path, passes(100))
    write_journal(tmp_path, passes(100), claims=[MarkedLoad(0, 0, 200, 900.0, ticket=1)])
    (tmp_path / "000001.ysj").unlink()
    (source,) = read(tmp_path).sources
    assert source.loads == [] and "lacks 100 of its 200 records" in source.warnings[0]


def test_a_stated_width_and_crop_change_what_is_read_but_not_the_journal(tmp_path):
    records = [r._replace(basis="dry", standard_moisture_pct=13.5) for r in passes(30)]
    records += [r._replace(yield_kg_ha=None, width_m=None) for r in passes(10)]
    claims = [
        Labelling(0, {"width_m": 4.5}, ((10, None),)),
        Labelling(1, {"crop": "corn"}, ((20, 30),)),
    ]
    write_journal(tmp_path, records, claims=claims)
    table, logged = read(tmp_path).records, np.array([r.yield_kg_ha for r in records[:30]])
    factors = np.repeat([1, 2, 2 * 86.5 / 84.5], 10)
    from_flow = [r.flow_kg_s * 10_000 / (r.speed_m_s * 4.5) for r in records[30:]]
    assert table["yield_kg_ha"].tolist() == pytest.approx([*(logged * factors), *from_flow])
    assert table["crop"].tolist() == ["wheat"] * 20 + ["corn"] * 10 + ["wheat"] * 10
    assert journaled(tmp_path) == records


@pytest.mark.parametrize("release", ["journal-v1", "journal-0.2.0"])
def test_a_released_journal_opens_whole_and_takes_statements(tmp_path, release):
    journal = shutil.copytree(Path(__file__).parents[1] / "stream" / release, tmp_path / "j")
    before, old = read(journal).records, journaled(journal)
    with Cab(journal) as cab:
        cab.post("/settings", field="Later")
        cab.cut(passes(20))
    after = read(journal).records
    assert journaled(journal) == [*old, *passes(20)]
    assert np.array_equal(after["yield_kg_ha"][: len(old)], before["yield_kg_ha"], equal_nan=True)
    assert after["cab_field"].notna().tolist() == [False] * len(old) + [True] * 20


def test_a_late_width_maps_the_flow_that_came_without_one(tmp_path):
    with Cab(tmp_path) as cab:
        cab.cut(r._replace(yield_kg_ha=None, width_m=None) for r in passes(555))
        cab.post("/settings", width_m=9, so_far=True)
        field = cab.field_when(lambda field: field["area_ha"] > 0.85)
    assert field["mean_kg_ha"] == pytest.approx(5000, rel=0.03)


def test_the_later_of_an_option_and_the_seat_wins(tmp_path):
    def in_force(field=None, width_m=None, **typed):
        with Cab(tmp_path, field=field, rig=Rig(width_m=width_m), correct=False) as cab:
            if typed:
                cab.post("/settings", field=typed["name"], width_m=typed["header_m"])
            return cab.seat.snapshot()["in_force"]["field"], cab.seat.snapshot()["in_force"][
                "width_m"
            ]

    assert in_force("North", 9) == ("North", None)
    assert in_force("North", 9, name="South", header_m=6) == ("South", 6)
    assert in_force("North", 9) == ("South", 6)
    assert in_force("East", 12) == ("East", None)
    assert in_force() == (None, None)


def test_what_cannot_be_meant_is_refused_and_journals_nothing(tmp_path):
    with Cab(tmp_path) as cab:
        cab.post("/loads/start")
        before = cab.seat.snapshot()
        for path, values, cause in [
            ("/settings", b"{", "JSON object"),
            ("/settings", b"[" * 4000, "JSON object"),
            ("/settings", b'{"width_m": NaN}', "between"),
            ("/settings", {}, "give a field"),
            ("/settings", {"feild": "A"}, "only these keys"),
            ("/settings", {"field": "A", "width_m": 90}, "between"),
            ("/settings", {"width_m": True}, "between"),
            ("/settings", {"width_m": 10**400}, "between"),
            ("/settings", {"field": " "}, "blank"),
            ("/settings", {"field": "A\x1b[2J"}, "plain text"),
            ("/settings", {"crop": ["wheat"]}, "plain text"),
            ("/settings", {"field": "A" * 81}, "80 characters"),
            ("/settings", {"field": "A", "so_far": 7}, "cut nothing"),
            ("/settings", {"field": "A", "corrects": 0}, "about a load"),
            ("/loads/start", {}, "load 1 has not been ended"),
            ("/loads/weight", {"mass_kg": 900}, "has been ended"),
            ("/loads/weight", {"mass_t": 12_500}, "check the unit"),
            ("/loads/weight", {"mass_t": 1, "mass_kg": 1}, "one of"),
            ("/loads/weight", {"mass_t": 1, "moisture_pct": 0.14}, "percentage"),
            ("/withdraw", {"key": [0]}, "no statement"),
        ]:
            code, answer = request(cab.url, path, values)
            assert code == 400 and cause in answer["error"], (values, answer)
        values = {"field": "A"}
        assert request(cab.url, "/settings", b" " * 100_000)[0] == 413
        assert request(cab.url, "/settings", values, pin=None)[0] == 401
        assert request(cab.url, "/settings", values, pin="pin-7318")[0] == 401
        for origin in ("null", "http://localhost:1", "http://127.0.0.1:1"):
            assert request(cab.url, "/settings", values, headers={"Origin": origin})[0] == 403
        assert cab.seat.snapshot() == before
        assert request(cab.url, "/settings", values, headers={"Origin": cab.url[:-1]})[0] == 200
    with Cab(tmp_path, pin=None) as cab:
        code, answer = request(cab.url, "/settings", values)
        assert code == 403 and "read-only" in answer["error"]


def test_wrong_guesses_are_slowed_and_the_driver_is_not_kept_out(monkeypatch):
    class Clock:
        now_s = 0.0
        monotonic = staticmethod(lambda: Clock.now_s)
        sleep = staticmethod(lambda seconds: setattr(Clock, "now_s", Clock.now_s + seconds))

    monkeypatch.setattr(pin, "time", Clock)
    guard, guesses = pin.PinGuard(PIN), 0
    assert guard.accepts(PIN, "driver")
    while Clock.now_s < 3600:
        try:
            assert not guard.accepts("0000", f"stranger {Clock.now_s}")
            guesses += 1
        except pin.TooSoonError:
            Clock.sleep(1)
        assert guard.accepts(PIN, "driver")
    assert 100 < guesses < 130
    Clock.sleep(pin.LONGEST_DELAY_S)
    assert guard.accepts(PIN, "a new phone")


def test_a_statement_outlasts_a_kill_and_the_pin_is_nowhere(tmp_path):
    settings, journal = tmp_path / "box.toml", tmp_path / "j"
    settings.write_text(f'pin = "{PIN}"\nhttp = 0\njournal = "j"\nmaps = "m"\n')
    with closing(open_line()) as line, start("listen", line.name, "--settings", settings) as box:
        try:
            url = box.stderr.readline().split()[-1]
            Monitor().play(passes(30), line)
            wait_for(lambda: len(journaled(journal)) == 30)
            paths = ("/", "/seat.js", "/status.json", "/journal.zip", "/maps.zip")
            shown = [repr(request(url, path)) for path in paths]
            assert request(url, "/settings", {"field": "Río Alto", "crop": "Maize"})[0] == 200
        finally:
            box.kill()
        shown += box.communicate()
    shown += [repr(path.read_bytes()) for path in tmp_path.glob("*/**/*") if path.is_file()]
    assert not any(PIN in text for text in shown)
    with Cab(journal) as cab:
        assert cab.seat.snapshot()["in_force"] == {
            "field": "Río Alto",
            "crop": "corn",
            "width_m": None,
        }


def test_finalize_gives_the_names_that_the_cab_showed(tmp_path):
    with Cab(tmp_path / "j") as cab:
        cab.cut(passes(400, field=None))
        cab.cut(r._replace(time_s=r.time_s + 3000) for r in passes(400, lat=41.7, field=None))
        wait_for(lambda: len(cab.status.snapshot()["fields"]) == 2)
    shown = {field["name"]: field["lat"] for field in cab.status.snapshot()["fields"]}
    finalize(tmp_path / "j", tmp_path / "maps", jobs=1)
    fields = json.loads((tmp_path / "maps" / "summary.json").read_text())["fields"]
    assert sorted(field["name"] for field in fields) == sorted(shown)
