"""Logs that must be read with no option, and options that must say when they did nothing."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner
from yieldstream.offline import read
from yieldstream.stream import ReadOptions, Record, replay
from yieldstream.stream.errors import AmbiguousInputError, InputError
from yieldstream.stream.journal import Settings
from yieldstream.stream.journal.writer import JournalWriter
from yieldstream.tools.cli import app

from tests.yield_files import (
    ACRE_HA,
    LB,
    PLAIN_HEADER,
    harvest,
    plain_lines,
    timelog_records,
    write_csv,
    write_taskdata,
)

LOG = harvest()
PLACES = {"time": LOG.time_s, "lon": LOG.lon, "lat": LOG.lat}
FLOW = PLACES | {"flow_kg_s": LOG.flow, "speed_m_s": LOG.speed}


def lines(tmp_path, header, row, count=3000):
    rows = (row.format(lat=f"{41.6 + n / 1e5:.6f}", n=n) for n in range(count))
    (tmp_path / "a.csv").write_text("\n".join([header, *rows]))
    return tmp_path / "a.csv"


def journal_of(folder, columns, **same):
    with JournalWriter(folder, Settings()) as journal:
        for values in zip(*columns.values(), strict=True):
            told = dict(zip(columns, map(float, values), strict=True))
            journal.add(Record(**{"yield_kg_ha": None, "time_s": told.pop("time")} | told | same))
    return folder


def isoxml(tmp_path, *changes, logs="TLG00001.xml"):
    folder = write_taskdata(tmp_path / "a", b"".join(timelog_records(300)))
    for old, new in changes:
        for file in (folder / "TASKDATA.XML", folder / logs):
            file.write_text(file.read_text().replace(old, new))
    return folder


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("lon,lat,yield_kg_ha", "-4.7,{lat},4200.5,833,{n},678"),
        ("lon,lat,yield_kg_ha", "-4.7,{lat},4200.5,{n}"),
        ("lon;lat;yield_kg_ha", "-4,7;{lat};4200,5;ok;7"),
        ("lon(degr),lat(degr),yield_kg_ha", "-4.7,{lat},4200.5"),
        ("Längengrad [Grad],Breitengrad [Grad],yield_kg_ha", "-4.7,{lat},4200.5"),
    ],
)
def test_unnamed_cells_and_spelt_out_degrees(tmp_path, header, row):
    found = read(lines(tmp_path, header, row))
    assert (len(found), found.sources[0].damaged) == (3000, 0)
    assert ({*found.records.lon}, {*found.records.yield_kg_ha}) == ({-4.7}, {4200.5})
    assert replay(tmp_path / "a.csv", tmp_path / "j").counts["records"] == 3000


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("lon,lat,yield_kg_ha", "-4.7,{lat},4,200.5"),
        ("lon,lat,yield_kg_ha", "-4,7,41,6,4200,5"),
        ("lon,lat,field,moisture_pct,yield_kg_ha", "-4.7,{lat},Top, east,14.5,4200"),
    ],
    ids=["thousands", "decimal commas", "a name"],
)
def test_a_separator_inside_a_cell_is_not_taken_for_an_unnamed_cell(tmp_path, header, row):
    with pytest.raises(InputError, match="hold the separator"):
        read(lines(tmp_path, header, row))


def test_a_remark_beside_a_row_does_not_cost_the_record(tmp_path):
    path = lines(tmp_path, "lon,lat,yield_kg_ha", "-4.7,{lat},4200.5", 200)
    path.write_text(path.read_text().replace("41.600100,4200.5", "41.600100,4200.5,wet spot"))
    assert list(read(path).records.yield_kg_ha) == [4200.5] * 200


@pytest.mark.parametrize("kind", ["no column", "zeros", "journal", "isoxml"])
def test_a_log_of_flow_takes_the_users_width(tmp_path, kind):
    if kind == "isoxml":
        log = isoxml(tmp_path, ('"0054"', '"E001"'), ('"0043"', '"E002"'))
    elif kind == "journal":
        log = journal_of(tmp_path, FLOW)
    else:
        log = write_csv(tmp_path / "a.csv", FLOW | ({"width_m": 0} if kind == "zeros" else {}))
    if kind != "journal":
        with pytest.raises(InputError, match="--width-m"):
            read(log)
    found = read(log, width_m=4.5).records
    assert found.yield_kg_ha.median() == pytest.approx(2 * LOG.kg_ha.median(), rel=0.01)
    assert {*found.width_m} == {4.5}


def test_inspect_takes_the_width_too(tmp_path):
    log = write_csv(tmp_path / "a.csv", FLOW | {"variety": "Alto"})
    shown = json.loads(
        CliRunner().invoke(app, ["inspect", str(log), "--width-m", "9", "--json"]).stdout
    )
    assert shown["median_kg_ha"] == pytest.approx(LOG.kg_ha.median(), abs=0.1)
    assert shown["varieties"] == ["Alto"]


def test_reading_leaves_a_logged_width_to_the_cleaning(tmp_path):
    found = read(write_csv(tmp_path / "a.csv", FLOW | {"width_m": 9}), width_m=4.5)
    assert list(found.records.yield_kg_ha) == pytest.approx(list(LOG.kg_ha))
    assert not found.sources[0].warnings


@pytest.mark.parametrize("moisture_pct", [None, 15.0, 35.0, 65.0])
@pytest.mark.parametrize("kind", ["yield", "flow", "journal"])
def test_maize_at_48_tonnes_is_silage(tmp_path, kind, moisture_pct):
    columns = FLOW | {"flow_kg_s": 8 * LOG.flow, "width_m": LOG.width}
    columns |= {} if kind == "flow" else {"yield_kg_ha": 8 * LOG.kg_ha}
    same = {"crop": "corn"} | ({"moisture_pct": moisture_pct} if moisture_pct else {})
    log = (
        journal_of(tmp_path, columns, **same)
        if kind == "journal"
        else write_csv(tmp_path / "a.csv", columns | same)
    )
    found = read(log, crop="maize")
    assert {*found.records.crop} == {"forage"}
    assert found.records.yield_kg_ha.median() == pytest.approx(48_000, rel=0.02)
    assert ["silage" in warning for warning in found.sources[0].warnings] == [True]


def test_isoxml_silage_and_a_record_crop_of_grain(tmp_path):
    folder = isoxml(tmp_path, ("Winterweizen", "Mais"), ('"0054"', '"E001"'))
    assert {*read(folder).records.crop} == {"corn"}
    binary = folder / "tlg00001.BIN"
    binary.write_bytes(
        binary.read_bytes().replace((9000).to_bytes(4, "little"), (1100).to_bytes(4, "little"))
    )
    assert {*read(folder).records.crop} == {"forage"}
    grain = PLACES | {"yield_kg_ha": 4.5 * LOG.kg_ha, "moisture_pct": 18, "crop": "corn"}
    assert {*read(write_csv(tmp_path / "a.csv", grain)).records.crop} == {"corn"}


@pytest.mark.parametrize(("pounds", "warns"), [(47, True), (56, False), (58, False)])
def test_an_odd_bushel_is_a_warning_until_the_user_confirms_it(tmp_path, pounds, warns):
    lb_ac = LOG.kg_ha * ACRE_HA / LB
    columns = {"VRYIELDVOL (bu/ac)": lb_ac / pounds, "WetMass (lb/ac)": lb_ac, "crop": "corn"}
    log = write_csv(tmp_path / "a.csv", PLACES | columns)
    found, confirmed = read(log), read(log, bushel_lb=pounds)
    assert [f"--bushel-lb {pounds}" in text for text in found.sources[0].warnings] == [True] * warns
    assert not confirmed.sources[0].warnings
    assert list(confirmed.records.yield_kg_ha) == pytest.approx(list(LOG.kg_ha))


@pytest.mark.parametrize(
    ("option", "text"),
    [
        ({"crop": "barley"}, "`field` edit"),
        ({"crs": "EPSG:32630"}, "--crs"),
        ({"yield_unit": "bu/ac"}, "--yield-unit"),
        ({"bushel_lb": 60}, "--bushel-lb"),
        ({"date_order": "dmy"}, "--date-order"),
        ({"header": ("a", "b")}, "--columns"),
    ],
)
@pytest.mark.parametrize("kind", ["text", "isoxml", "journal"])
def test_an_option_without_effect_says_so(tmp_path, kind, option, text):
    (log := tmp_path / "a.csv").write_text("\n".join([PLAIN_HEADER, *plain_lines()]))
    if kind == "journal":
        replay(log, log := tmp_path / "j")
    (warning,) = read(isoxml(tmp_path) if kind == "isoxml" else log, **option).sources[0].warnings
    assert "not used" in warning and text in warning


def test_options_that_were_used_or_agree_say_nothing(tmp_path):
    days = np.repeat(["03/04/2024 10:00:00", "03/04/2024 10:00:01"], 150)
    log = write_csv(
        tmp_path / "a.csv", PLACES | {"time": days, "yield": LOG.kg_ha / 60}, header=False
    )
    header = ("time", "lon", "lat", "yield")
    options = ReadOptions(
        "wheat", "EPSG:4326", None, "bu/ac", header=header, date_order="mdy", bushel_lb=60
    )
    replay(log, tmp_path / "j", options=options)
    assert [source.warnings for source in read([log, tmp_path / "j"], options).sources] == [[], []]


def test_a_question_about_the_width_is_not_hidden_by_a_folder(tmp_path):
    write_csv(tmp_path / "a.csv", FLOW)
    with pytest.raises(AmbiguousInputError, match="--width-m"):
        read(tmp_path)


def test_the_logs_own_time_zone_is_kept(tmp_path):
    times = [f"2024-11-03T01:{n // 60:02}:{n % 60:02}-0{5 + n // 1500}:00" for n in range(3000)]
    log = write_csv(
        tmp_path / "a.csv", {"time": times, "lon": 1.5, "lat": 2.5, "yield_kg_ha": 4200}
    )
    assert list(read(log).records.utc_offset_s) == [-5 * 3600] * 1500 + [-6 * 3600] * 1500
