"""The file of weights, as scales and people write it."""

import pytest
from yieldstream.offline.cleaning.weighed import Total, check_totals, total_for
from yieldstream.offline.readers.weighbridge import read_weights
from yieldstream.stream.errors import InputError

START_S = 1_729_001_100
"""15 October 2024, 14:05."""


def read(tmp_path, text):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    return read_weights(tmp_path / "t.csv")


@pytest.mark.parametrize(
    "text",
    [
        "start,end,mass_kg\n2024-10-15T14:05:00,2024-10-15T14:25:00,6480",
        "Cart 2\n\nDate;Start;End;Net (t)\n15.10.2024;14:05;14:25;6,48\nTotal;;;6,48",
        'Date,Start Time,End Time,NetWeightLbs,Bushels\n10/15/24,2:05 PM,2:25 PM,"14,286",255',
        "Load,From,To,Gross kg,Tare kg,Test weight\n7,15 Oct 2024 14:05,14:25,16480,10000,72",
        "date,start,end,weight,unit\n45580,14:05,14:25,7.143,short tons",
        "start,end,weight\n45580.586806,45580.600694,6480 kg",
        "start,end,mass\n,,t\n1729001100,1729002300,6.48\n1729001100,1729002300,6.48",
        "start,end,mass_kg\n2024-10-15 14:05,14:25,6480\n2024-10-15 14:25,14:45,\n,,6480",
    ],
)
def test_one_load_however_it_is_written(tmp_path, text):
    totals, (load,) = read(tmp_path, text)
    assert (totals, load.unit, load.start_s, load.end_s) == ([], "kg", START_S, START_S + 1200)
    assert load.mass == pytest.approx(6480, abs=0.1)


def test_totals_and_named_loads_in_one_file(tmp_path):
    rows = "North,,900,0.14,2024\nnorth,,300,18,2024\nNorth,,50,,2023\nSouth,L1,10,,\nSouth,L1,5,,"
    totals, (load,) = read(tmp_path, f"field,load,net bushels,moisture,year\n{rows}")
    assert totals == [
        Total("North", 1200, "bu", pytest.approx(15), 2024, dry=True),
        Total("North", 50, "bu", None, 2023, dry=True),
    ]
    assert totals[0].weighed("corn") == (pytest.approx(30_481.4, abs=0.1), 15.5)
    assert (load.name, load.field, load.mass) == ("L1", "South", 15)
    assert [total_for(totals, "NORTH", year) for year in (2023, 2022)] == [totals[1], None]
    spare = check_totals(totals, [("North", 2024), ("South", 2024)])
    assert (spare.is_error, "North (2023)" in spare.message) == (False, True)


def test_a_load_over_midnight(tmp_path):
    (load,) = read(tmp_path, "date,start,end,mass_t\n2024-10-15,23:50,00:10,6").loads
    assert load.end_s - load.start_s == 1200


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("field,tons\nNorth,60", "metric or short"),
        ("field,weight\nNorth,60", "no unit"),
        ("start,end,mass_kg\n2024-10-15 14:05,,6480", "both its start and its end"),
        ("start,end,mass_kg\n2024-10-15 14:25,2024-10-15 14:05,6480", "end after its start"),
        ("start,end,mass_kg\n2024-10-15 14:05 CDT,14:25,6480", "zone as its offset"),
        ("start,end,mass_kg\nafter lunch,14:25,6480", "after lunch is no date or time"),
        ("field,mass_kg,bushels\nNorth,60,\nNorth,,3", "mix bushels with weights"),
        ("ticket,mass_kg\n1,6480", "need a header"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)
