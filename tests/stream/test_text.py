import random
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from yieldstream.stream.errors import InputError, LimitError
from yieldstream.stream.inputs.read_options import ReadOptions
from yieldstream.stream.inputs.text import TextDecoder
from yieldstream.stream.inputs.text.wire import WireTextDecoder
from yieldstream.stream.record import Record

from tests.yield_files import LB, PLAIN_HEADER, agleader_lines, plain_lines

PLAIN, AGLEADER = plain_lines(40), agleader_lines(40)


def text(*lines, end="\n"):
    return "".join(line + end for line in lines).encode()


def decode(data, sizes=(1 << 20,), options=None, live=False, **how):
    decoder, items, at = (WireTextDecoder if live else TextDecoder)(options, **how), [], 0
    while at < len(data):
        for size in sizes:
            items += decoder.feed(data[at : at + size])
            at += size
    return items + decoder.flush()


def records(items):
    return [item for item in items if isinstance(item, Record)]


def damage(items):
    return [item for item in items if isinstance(item, bytes)]


def test_plain_csv_gives_its_values():
    line = "2024-07-18T12:00:00.250+02:00,-4.7,41.6,4200.5,5.5,1.5,9,0,12.5,C1,North,Trigo"
    assert decode(text(PLAIN_HEADER, line)) == [
        Record(
            -4.7,
            41.6,
            4200.5,
            1721296800.25,
            5.5,
            1.5,
            9,
            False,
            12.5,
            "C1",
            "North",
            "wheat",
            utc_offset_s=7200,
        )
    ]


def test_a_row_without_position_or_yield_is_still_a_record():
    assert decode(text("yield_kg_ha,lat,lon", "4200,,", ",41.6,-4.7")) == [
        Record(None, None, 4200),
        Record(-4.7, 41.6, None),
    ]


def test_ag_leader_yield_is_flow_over_area_at_standard_moisture():
    line = (
        '-93.277204,41.537132,2.70,1347998285,3,74,240,15.0,33,1,20077,"F0:A","L0:","CORN",7,0,896'
    )
    wet_kg_ha = 2.70 * 3 * 6_272_640 / (74 * 240) * 1.120851156
    (record,) = decode(text(line))
    assert record.yield_kg_ha == pytest.approx(wet_kg_ha * 85 / 84.5)
    assert (record.basis, record.standard_moisture_pct, record.crop) == ("dry", 15.5, "corn")
    assert (record.header_down, record.pass_number, record.time_s) == (True, 1, 1347998285)
    assert record.flow_kg_s == pytest.approx(2.7 * LB)
    (at_14,) = decode(text(line), options=ReadOptions(standard_moisture_pct=14))
    assert at_14.yield_kg_ha == pytest.approx(wet_kg_ha * 85 / 86)
    (unmeasured,) = decode(text(line.replace(",15.0,33,", ",0,32,")))
    assert unmeasured.yield_kg_ha == pytest.approx(wet_kg_ha)
    assert (unmeasured.basis, unmeasured.header_down) == ("wet", False)
    assert decode(text(line.replace(",74,", ",0,")))[0].yield_kg_ha is None


def test_ag_leader_swath_in_feet_is_told_from_inches():
    in_feet, in_inches = (decode(text(*agleader_lines(150, inches))) for inches in (False, True))
    assert [r.yield_kg_ha for r in in_feet] == pytest.approx([r.yield_kg_ha for r in in_inches])


def test_ag_leader_logs_of_other_widths_can_be_joined():
    shorter = [line.rsplit(",", 2)[0] for line in AGLEADER[20:]]
    whole = decode(text(*AGLEADER))
    without_altitude = [record._replace(elevation_m=None) for record in whole[20:]]
    assert decode(text(*AGLEADER[:20], *shorter)) == whole[:20] + without_altitude


def metric_agleader(lines):
    for cells in (line.split(",") for line in lines):
        for place, factor in ((2, LB), (5, 2.54), (6, 2.54), (16, 0.3048)):
            cells[place] = f"{float(cells[place]) * factor:.6f}"
        yield ",".join(cells)


@pytest.mark.parametrize(("live", "first"), [(False, 0), (True, 1)])
def test_ag_leader_in_metric_units_is_told_by_its_track(live, first):
    lines = agleader_lines(200)
    us, metric = decode(text(*lines)), decode(text(*metric_agleader(lines)), live=live)
    for name in ("yield_kg_ha", "width_m", "elevation_m"):
        expected = [getattr(record, name) for record in us[first:]]
        assert [getattr(record, name) for record in metric[first:]] == pytest.approx(expected)


def changed(line, **places):
    cells = line.split(",")
    for name, value in places.items():
        cells[["lon", "lat", "flow", "time", "interval", "distance"].index(name)] = str(value)
    return ",".join(cells)


@pytest.mark.parametrize("units", [list, metric_agleader])
@pytest.mark.parametrize("standing", [8, 200])
def test_a_wire_that_begins_at_a_standstill_is_right_from_its_first_step(units, standing):
    idle, moving = changed(AGLEADER[0], flow=0, distance=0), agleader_lines(150)
    lines = list(units([idle] * standing + moving[1:4] + [idle] * 150 + moving[4:]))
    from_file = [record._replace(machine=None) for record in decode(text(*lines))]
    decoder = WireTextDecoder()
    live = [record for (record,) in (decoder.feed(text(line)) for line in lines)]
    assert live[standing:] == from_file[standing:]


def test_ag_leader_basic_outside_north_america_may_be_metric():
    def basic(lon):
        return text(*(f"{lon},41.{n:06},8.1,14,2007,F1,L1,Wheat" for n in range(30)))

    assert decode(basic(-93.2))[0].yield_kg_ha == pytest.approx(8.1 * 67.25107)
    with pytest.raises(InputError, match="--yield-unit t/ha gives a median of 8,100"):
        decode(basic(-4.7))


@pytest.mark.parametrize("counters", ["0,1,7", "1,7"])
def test_yield_editors_export(counters):
    rows = (
        f"477730.5,{4349769.8 + n},{39.29702 + n * 9e-6:.6f},-93.258261,50,9.7,288,39.4,5.43,"
        f"{counters},{971213679 + n},15,0"
        for n in range(30)
    )
    record = decode(text(*rows), options=ReadOptions(crop="soybean"))[0]
    assert (record.lon, record.time_s, record.pass_number) == (-93.258261, 971213679, 7)
    assert (record.yield_kg_ha, record.width_m) == pytest.approx((50 * 67.25107, 7.3152))


def test_a_serial_that_counts_is_no_machine():
    counting = [line.replace(",2007,", f",{n + 100},") for n, line in enumerate(AGLEADER)]
    assert {record.machine for record in decode(text(*AGLEADER))} == {"2007"}
    assert {record.machine for record in decode(text(*counting))} == {None}


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("lines", [[PLAIN_HEADER, *PLAIN], AGLEADER], ids=["plain", "agleader"])
def test_damaged_lines_come_out_as_bytes_and_the_rest_goes_on(lines, live):
    bad = [b"\x00\xff\xfe noise", lines[5][:30].encode(), lines[6].replace(".", "x", 1).encode()]
    bad.append(lines[7].encode() + b',"extra')
    data = text(*lines[:10]) + b"\n".join(bad) + b"\n" + text(*lines[10:])
    items = decode(data, live=live)
    assert records(items) == decode(text(*lines), live=live)
    assert damage(items) == bad


@pytest.mark.parametrize("lines", [[PLAIN_HEADER, *PLAIN], AGLEADER], ids=["plain", "agleader"])
def test_a_wire_gives_each_record_at_its_line_end(lines):
    decoder = WireTextDecoder()
    counts = [len(records(decoder.feed(text(line, end="\r")))) for line in lines]
    assert counts[-40:] == [1] * 40


def test_a_late_header_recovers_the_rows_before_it():
    whole = decode(text(PLAIN_HEADER, *PLAIN))
    data = text(PLAIN[0][9:], *PLAIN[:5], PLAIN_HEADER, *PLAIN[5:20], PLAIN_HEADER, *PLAIN[20:])
    assert records(decode(data)) == records(decode(data, live=True)) == whole
    assert damage(decode(data)) == [PLAIN[0][9:].encode()]


def test_a_wire_without_header_keeps_its_bytes_and_says_why():
    decoder = WireTextDecoder()
    assert decoder.feed(text(*PLAIN)) == [line.encode() for line in PLAIN]
    assert "--columns" in decoder.problem
    named = ReadOptions(header=tuple(PLAIN_HEADER.split(",")))
    assert decode(text(*PLAIN), options=named, live=True) == decode(text(PLAIN_HEADER, *PLAIN))


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("first", ["lon,lat,yield_kg_ha", "Longitude,Latitude,Yield (kg/ha)"])
def test_a_new_header_begins_a_new_table(first, live):
    data = text(first, "-4.7,41.6,4200", "yield t/ha;lat;lon", "4.3;41.6;-4.8")
    assert decode(data, live=live) == [Record(-4.7, 41.6, 4200), Record(-4.8, 41.6, 4300)]


def test_a_header_damaged_on_the_wire_does_not_replace_the_good_one():
    hurt = [PLAIN_HEADER.replace("width", "wi#t~"), PLAIN_HEADER[5:]]
    items = decode(text(PLAIN_HEADER, PLAIN[0], hurt[0], PLAIN[1], hurt[1], PLAIN[2]), live=True)
    assert records(items) == decode(text(PLAIN_HEADER, *PLAIN[:3]))
    assert damage(items) == [line.encode() for line in hurt]


def test_a_broken_wire_does_not_make_42_of_4200():
    data = b"lon,lat,yield_kg_ha\n-4.7,41.6,42"
    assert decode(data) == [Record(-4.7, 41.6, 42)]
    decoder = WireTextDecoder()
    assert decoder.feed(data) + decoder.flush() == [b"-4.7,41.6,42"]
    assert decoder.feed(b"-4.7,41.6,4300\n") == [Record(-4.7, 41.6, 4300)]


def test_a_wire_may_leave_positions_and_yield_to_others():
    items = decode(text("flow_kg_s,moisture_pct", "5.5,12"), live=True, positioned=False)
    assert items == [Record(None, None, None, flow_kg_s=5.5, moisture_pct=12, basis="wet")]


def test_sections_merge_whatever_the_chunks():
    rows = [
        f"{-4.7 + section * 1e-5},{41.6 + n / 1e5},{section}000,{section},{section},{1.7e9 + n}"
        for n in range(3)
        for section in (1, 3)
    ]
    data = text("lon,lat,yield_kg_ha,width_m,SECTIONID,time", *rows)
    merged = decode(data, live=True, sizes=(7,))
    assert merged == decode(data)
    assert [(r.width_m, r.yield_kg_ha) for r in merged] == [(4, 2500)] * 3
    assert merged[0].lon == pytest.approx(-4.7 + 2.5e-5, abs=1e-10)


def test_a_section_that_comes_again_within_one_second_begins_a_record():
    sections = [1, 2, 3, 2, 3, 3, 2, 1, 1]
    rows = (f"-4.7,41.6,4200,{2**section},{section},1700000001" for section in sections)
    merged = decode(text("lon,lat,yield_kg_ha,width_m,SECTIONID,time", *rows))
    assert [record.width_m for record in merged] == [14, 12, 14, 2]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"\n \n", "empty"),
        (random.Random(1).randbytes(5000), "binary"),
        (text(PLAIN_HEADER), "no rows"),
        (text(PLAIN_HEADER, PLAIN[0][:30]), "cut short"),
        (text(AGLEADER[0][:40]), "cut short"),
        (text(*PLAIN), "--columns"),
        (text("lon,lat,height", "1.5,2.5,3"), "--yield-column"),
        (text("a,b,yield_kg_ha", "1.5,2.5,3"), "--column lon="),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_log_is_refused_with_the_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        decode(data)


def test_an_endless_line_in_a_file_is_refused():
    with pytest.raises(LimitError, match="line past the limit"):
        decode(text(PLAIN_HEADER, PLAIN[0]) + b"9" * (3 << 20))


def mangled(seed):
    """A log with flipped, dropped and inserted bytes, and lines from other logs."""
    chance = random.Random(seed)
    lines = chance.choice([[PLAIN_HEADER, *PLAIN], AGLEADER])
    data = bytearray(text(*lines, end=chance.choice(["\n", "\r\n", "\r"])))
    pieces = [b'"', b",", b"\n", b";", b"\0" * 50, b"1e999", b"nan", b"9" * 5000, b"-", b":"]
    pieces += [text(PLAIN_HEADER), text("x;y;rend"), text(AGLEADER[0]), chance.randbytes(40)]
    for _ in range(chance.randrange(30)):
        at = chance.randrange(len(data))
        data[at : at + chance.randrange(4)] = chance.choice([*pieces, b"", chance.randbytes(1)])
    return bytes(data)


@given(st.integers(0, 10**6), st.lists(st.integers(1, 300), min_size=1, max_size=5), st.booleans())
def test_any_chunking_of_any_damage_gives_the_same(seed, sizes, live):
    def outcome(*sizes):
        try:
            return decode(mangled(seed), *sizes, live=live)
        except InputError as error:
            assert not live
            return str(error)

    assert outcome(sizes) == outcome()


@pytest.mark.parametrize(
    "piece", [b"x" * 4000, b"1,2,3,4,5,6," * 300 + b"\n"], ids=["endless", "rows"]
)
def test_a_wire_of_nonsense_fills_no_buffer(piece):
    decoder, passed_on = WireTextDecoder(), 0
    tracemalloc.start()
    for _ in range(6000):
        passed_on += sum(map(len, decoder.feed(piece)))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 10 << 20
    assert passed_on + sum(map(len, decoder.flush())) == 6000 * len(piece.rstrip())
