import json
import random
import struct
import tracemalloc
from datetime import UTC, datetime

import pynmea2
import pytest
from yieldstream.firmware_sim import wires
from yieldstream.firmware_sim.faults import Faults
from yieldstream.firmware_sim.monitor import Monitor
from yieldstream.stream import ReadOptions, Record, Rig
from yieldstream.stream.framing import Framing
from yieldstream.stream.inputs.first_line import FirstLineGuard
from yieldstream.stream.inputs.rig import Completer
from yieldstream.stream.inputs.text.wire import WireTextDecoder
from yieldstream.stream.inputs.wires.can import CanDecoder
from yieldstream.stream.inputs.wires.candump import candump_line
from yieldstream.stream.inputs.wires.frames import FrameDecoder, encode_frame
from yieldstream.stream.inputs.wires.nmea import NmeaDecoder

from tests.stream_kit import START_S, passes


def candump(record, dialect="isobus", clock_s=0.0):
    return b"".join(candump_line(clock_s, *frame) for frame in wires.can_frames(record, dialect))


def live_text():
    return FirstLineGuard(WireTextDecoder())


SPEAKERS = {
    "csv": (live_text, Monitor("csv").encode),
    "agleader": (live_text, Monitor("agleader").encode),
    "frames": (FrameDecoder, Monitor("frames").encode),
    "can": (CanDecoder, lambda record, number: candump(record, clock_s=number)),
    "nmea": (NmeaDecoder, lambda record, _: wires.nmea_sentences(record)),
}


def decode(decoder, data, seed=None):
    rng, items, at = random.Random(seed), [], 0
    while at < len(data):
        size = len(data) if seed is None else rng.randint(1, 300)
        items += decoder.feed(data[at : at + size])
        at += size
    return [item for item in [*items, *decoder.flush()] if isinstance(item, Record)]


@pytest.mark.parametrize("wire", SPEAKERS)
def test_fuzzing_neither_breaks_a_decoder_nor_depends_on_chunks(wire):
    make, encode = SPEAKERS[wire]
    rng, records = random.Random(4), list(passes(500))
    faults = Faults(flip=0.4, drop=0.3, noise=0.2)
    sent = [encode(record, number) for number, record in enumerate(records)]
    data = sent[0] + b"".join(faults.damage(each, rng) for each in sent[1:-5]) + b"\n"
    found = decode(make(), data + b"".join(sent[-5:]))
    assert found == decode(make(), data + b"".join(sent[-5:]), seed=1)
    assert len(found) > 100
    assert found[-1][:2] == pytest.approx(records[-1][:2], abs=1e-7)


@pytest.mark.parametrize("wire", SPEAKERS)
@pytest.mark.parametrize("endless", [b"7", b"\xc1W\xf0\0", b'$GPGGA,"'])
def test_an_endless_line_fills_no_buffer(wire, endless):
    decoder, chunk = SPEAKERS[wire][0](), (endless * 8192)[:8192]
    decoder.feed(chunk)
    tracemalloc.start()
    for _ in range(12):
        decoder.feed(chunk)
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes < 30_000


def test_on_a_noisy_line_frames_gives_every_intact_record_and_no_other():
    rng, faults, records = random.Random(0), Faults(flip=0.2, drop=0.2, noise=0.2), [*passes(3000)]
    clean = [encode_frame(number, record) for number, record in enumerate(records)]
    data = clean[0] + b"".join(faults.damage(frame, rng) for frame in clean[1:-1]) + clean[-1]
    intact = [record for record, frame in zip(records, clean, strict=True) if frame in data]
    decoder = FrameDecoder()
    assert decode(decoder, data, seed=2) == intact
    assert (decoder.missed, decoder.restarts) == (len(records) - len(intact), 0)


def test_frames_counts_restarts_and_refuses_repeats_and_wrong_types():
    pack = Framing(b"\xc1W", 255).pack
    sent = [[7, 1, 2, 3], [7, 1, 2, 3], [8, "x", 2, 3], [2, 1.5, 2, 3, None, 1, 1, 1, 1], [3, 1]]
    decoder = FrameDecoder()
    found = decode(decoder, b"".join(map(pack, sent)))
    assert found == [Record(1, 2, 3), Record(1.5, 2, 3, None, 1, 1, 1, True)]
    assert (decoder.missed, decoder.restarts) == (2, 1)


def test_a_line_joined_at_any_byte_gives_no_wrong_record():
    first, *rest = (wires.agleader_line(r, 1) for r in passes(3, lon=-93.277, crop="corn"))
    whole = decode(live_text(), first + b"".join(rest))
    assert len(whole) == 3
    for cut in range(1, len(first)):
        assert decode(live_text(), first[cut:] + b"".join(rest)) == whole[1:], first[cut:]


def test_a_real_receivers_log(shared):
    fixes = decode(NmeaDecoder(), (shared / "wire/nmea/nmea-rtk.log").read_bytes(), seed=0)
    assert len(fixes) == 244 and {fix.fix_quality for fix in fixes} == {2, 4}
    assert fixes[1][:2] == pytest.approx((-93 - 45.03431408 / 60, 41 + 34.49795459 / 60))
    assert fixes[1].time_s == datetime(2020, 3, 18, 13, 28, 19, 600_000, UTC).timestamp()
    assert fixes[1].speed_m_s == pytest.approx(0.148 * 1852 / 3600)


def test_nmea_at_midnight_without_a_fix_and_with_a_bad_checksum():
    midnight_s = START_S + 16 * 3600
    before, after, lost = (
        wires.nmea_sentences(Record(lon, lon and -33.5, None, midnight_s + s)).splitlines(True)
        for lon, s in ((151.2, -1), (151.2, 0), (None, 1))
    )
    data = b"".join([*before, after[0], after[1].replace(b"151", b"152"), *lost])
    fixes = decode(NmeaDecoder(), data)
    assert [fix.time_s - midnight_s for fix in fixes[1:]] == [-1, 0, 1, 1]
    assert fixes[2][:2] == pytest.approx((151.2, -33.5))
    assert (fixes[-1].lon, fixes[-1].fix_quality) == (None, 0)


@pytest.mark.parametrize(
    ("kind", "fields", "quality", "elevation_m"),
    [
        ("GNS", "{time},{place},NRA,14,0.8,312.5,47.0,,", 4, 312.5),
        ("GLL", "{place},{time},A,D", 1, None),
        ("GGA", "{time},{place},2,9,0.9,312.5,M,47.0,M,,", 2, 312.5),
    ],
)
def test_nmea_with_the_date_only_in_zda_and_no_speed(kind, fields, quality, elevation_m):
    def sentence(kind, fields):
        return f"{pynmea2.parse(f'$GN{kind},{fields}')}\r\n".encode()

    def fix(time, minutes):
        return sentence(kind, fields.format(time=time, place=f"33{minutes:07.4f},S,15112.0,E"))

    data = fix("235958.00", 30) + sentence("ZDA", "235958.00,31,12,2024,00,00")
    fixes = decode(NmeaDecoder(), data + fix("235959.00", 30.001) + fix("000000.00", 30.002))
    assert [fix.time_s - datetime(2025, 1, 1, tzinfo=UTC).timestamp() for fix in fixes[1:]] == [
        -2,
        -1,
        0,
    ]
    last = fixes[-1]
    assert last[:2] == pytest.approx((151.2, -33 - 30.002 / 60))
    assert (last.fix_quality, last.elevation_m) == (quality, elevation_m)
    assert last.speed_m_s == pytest.approx(1.852, rel=0.005)  # a thousandth of a nautical mile
    void = fields.replace("NRA", "NNN").replace(",A,D", ",V,N").replace(",2,9", ",0,9")
    (lost,) = decode(
        NmeaDecoder(), sentence(kind, void.format(time="120000", place="3330.0,S,15112.0,E"))
    )
    assert (lost.lon, lost.fix_quality) == (None, 0)


@pytest.mark.parametrize(
    ("name", "moisture", "width"), [("jd", 12.24, 9.144), ("case", 12.83, 6.708)]
)
def test_real_can_frames(shared, name, moisture, width):
    rows = [line.split("\t") for line in (shared / f"wire/can/{name}.txt").read_text().splitlines()]
    log = "".join(f"({row[0]}) can0 {row[1][:8]}#{row[1][8:]}\n" for row in rows)
    record = decode(CanDecoder(), log.encode() * 2)[-1]
    place = json.loads(rows[0][3])
    assert record[:2] == pytest.approx((place["Longitude"], place["Latitude"]), abs=1e-6)
    assert (record.flow_kg_s, record.speed_m_s) == (0, pytest.approx(0.1875 / 3.6))
    assert (record.moisture_pct, record.width_m) == pytest.approx((moisture, width))
    if name == "case":
        fixed_s = datetime(2015, 7, 24, 18, 19, 11, 10_000, UTC).timestamp()
        assert (record.time_s, record.fix_quality) == (pytest.approx(fixed_s + 0.43, abs=0.01), 2)


@pytest.mark.parametrize("dialect", ["isobus", "deere", "case"])
def test_can_gives_yield_with_its_calibration_whatever_the_boxs_clock(dialect):
    records = list(passes(20))
    log = b"".join(candump(record, dialect, number) for number, record in enumerate(records))
    complete = Completer(Rig(), ReadOptions(crop="Trigo")).complete
    for sent, found in zip(records, map(complete, decode(CanDecoder(1.1), log)), strict=True):
        assert (*found[:2], found.time_s) == pytest.approx((*sent[:2], sent.time_s), abs=1e-7)
        assert found.yield_kg_ha == pytest.approx(sent.yield_kg_ha * 1.1 * 85 / 86.5, rel=0.005)
        assert (found.crop, found.basis) == ("wheat", "dry")


def test_can_averages_fast_readings_and_forgets_an_old_position():
    def value(clock_s, identifier, counts, element=0, command=3):
        data = struct.pack("<HHi", element << 4 | command, identifier, counts)
        return candump_line(clock_s, 0x0CCBF780, data)

    def position(clock_s):
        return candump_line(clock_s, 0x09F8011C, struct.pack("<ii", 416_000_000, -47_000_000))

    log = [value(0, 67, 9000), value(0, 67, 1500, element=4), value(0, 67, 1, command=2)]
    log += [position(0), value(0.1, 84, 100_000), value(0.5, 84, 200_000), position(1)]
    log += [value(1.1, 84, 400_000), value(1.2, 141, 0), value(9, 84, 500_000)]
    found = decode(CanDecoder(), b"".join(log))
    assert [(*r[:3], r.width_m, r.header_down) for r in found] == [
        (-4.7, 41.6, 1000, 9, None),
        (-4.7, 41.6, 3000, 9, None),
        (None, None, 5000, 9, False),
    ]


def test_the_antennas_offset_turns_with_the_machine():
    complete = Completer(Rig(antenna_offset_m=(1, -4)), ReadOptions()).complete
    records = list(passes(20, length_m=18, lat=0.01))
    moved = [complete(record) for record in records]
    for at, east_north_m in ((5, (-1, 4)), (15, (1, -4))):
        shift_m = [
            (new - old) * 111_200 for new, old in zip(moved[at][:2], records[at][:2], strict=True)
        ]
        assert shift_m == pytest.approx(east_north_m, abs=0.01)


@pytest.mark.parametrize(
    ("sentences", "quality", "knots"),
    [
        (["VTG,90,T,,M,9.0,N,16.7,K,N"], 1, None),
        (["RMC,120001,V,{place},9.0,90,180724,,"], 0, None),
        (["RMC,120001,A,{place},9.0,90,180724,,,N"], 0, None),
        (["GGA,120001,{place},0,0,,,M,,M,,", "VTG,90,T,,M,9.0,N,16.7,K"], 0, None),
        (["RMC,120001,A,{place},9.0,90,180724,,,E"], 6, 9),
        (["RMC,120001,A,{place},9,90,180724,,,E", "RMC,120002,A,{place},4,90,180724,,,A"], 1, 4),
    ],
)
def test_nmea_marked_invalid_is_no_speed_and_no_fix(sentences, quality, knots):
    lines = ["RMC,120000,A,{place},3.0,90,180724,,,A", *sentences]
    parsed = (pynmea2.parse("$GP" + line.format(place="3330.0,S,15112.0,E")) for line in lines)
    fix = decode(NmeaDecoder(), "".join(f"{each}\r\n" for each in parsed).encode())[-1]
    assert (fix.fix_quality, fix.lon is None) == (quality, not quality)
    assert fix.speed_m_s == (knots and pytest.approx(knots * 1852 / 3600))
