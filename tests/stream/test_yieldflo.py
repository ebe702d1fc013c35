"""YieldFlo's flow, from packets whose true zero and grain are known."""

import math
import random
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from threading import Event

import pytest
from yieldstream.firmware_sim import wires
from yieldstream.firmware_sim.ports import UdpLine, open_line
from yieldstream.offline import read
from yieldstream.offline.readers import journal as journal_reader
from yieldstream.stream import ReadOptions, Rig, Wiring, listen
from yieldstream.stream.inputs.connection import Connection
from yieldstream.stream.inputs.rig import Completer
from yieldstream.stream.inputs.wires.candump import candump_line
from yieldstream.stream.journal import Settings
from yieldstream.stream.journal.writer import JournalWriter

from tests.stream_kit import journaled, wait_for

RIG = Rig("combine", width_m=9, flow_factor=2)
FULL_KG_S = 50


def metered(shares, standing=(), flags=1, rpm=lambda packet: 200, remembered=None, **wiring):
    """The completer, and its records of five packets a second with these blocked shares."""
    wire = Connection("can0", "yieldflo", 115_200, 250_000, True, RIG, **wiring)
    noise, completer = random.Random(1), Completer(RIG, ReadOptions(), remembered)

    def line(packet):
        share = shares[packet // 5]
        counts = round(1000 * share + noise.gauss(0, 3) * (0 < share < 1))
        body = struct.pack("<BHHHB", flags, counts, 420, rpm(packet), 0)
        return candump_line(packet / 5, 0x18FF00F8, body)

    found = wire.decoder(ReadOptions()).feed(b"".join(map(line, range(5 * len(shares)))))
    return completer, [
        completer.complete(record._replace(speed_m_s=0.0 if second in standing else 1.5))
        for second, record in enumerate(found)
    ]


def crop(seconds, zero=0.06, mean=0.15):
    """An even crop, steady from second to second, whose yield varies by half along the pass."""
    return [zero + mean * (1 + 0.5 * math.sin(second / 15)) for second in range(seconds)]


def true_kg(shares, zero):
    return sum(share - zero for share in shares) * FULL_KG_S


def logged_kg(records):
    return sum(record.flow_kg_s for record in records)


@pytest.mark.parametrize("seconds", [120, 600])
@pytest.mark.parametrize(("zero", "remembered"), [(0.06, None), (0.11, 0.11)])
def test_a_start_in_the_crop_logs_all_the_grain(seconds, zero, remembered):
    completer, records = metered(shares := crop(seconds, zero), remembered=remembered)
    assert logged_kg(records) == pytest.approx(true_kg(shares, zero), rel=0.01)
    assert bool(completer.warning) == (remembered is None)


@pytest.mark.parametrize(
    ("before", "standing", "zero"),
    [
        ([0.1] * 8, range(8), 0.1),
        ([0.1] * 8 + [0.5] * 5, (), 0.1),
        ([0.0] * 20 + [1.0] * 20 + [0.1] * 8 + [0.0] * 20, range(68), 0.1),
        ([0.5] * 20 + [0.3, 0.2, 0.13, 0.11] + [0.1] * 6, (), 0.1),
        ([0.1] * 8 + [0.13] * 60, range(8), 0.1),
        ([0.1] * 8 + [0.5] * 20 + [0.115] * 40, range(8), 0.115),
        ([0.7] * 20 + [0.3] * 30, range(20, 50), 0.3),
        ([0.4] * 30 + [0.03] * 8, range(20, 38), 0.03),
    ],
    ids=["standing", "driving in", "stopped", "a turn", "thin crop", "dirt", "wide", "narrow"],
)
def test_the_empty_elevator_is_learnt(before, standing, zero):
    records = metered(before + [0.5] * 20, standing)[1]
    assert logged_kg(records[-20:]) == pytest.approx(true_kg([0.5] * 20, zero), rel=0.015)


@pytest.mark.parametrize(("zero", "remembered"), [(0.12, None), (0.05, 0.15)])
def test_finalize_corrects_the_past_by_a_later_zero(tmp_path, monkeypatch, zero, remembered):
    monkeypatch.setattr(journal_reader, "_BATCH_RECORDS", 1)
    runs = crop(300, zero), [*crop(100, zero), *[zero] * 40]  # The box restarts in between.
    for shares in runs:
        completer, records = metered(
            shares, range(100, 140) if shares is runs[1] else (), remembered=remembered
        )
        remembered = completer.empty_share
        with JournalWriter(tmp_path, Settings()) as journal:
            for record in records:
                journal.add(record)
        if shares is runs[0]:
            assert logged_kg(records) != pytest.approx(true_kg(shares, zero), rel=0.2)
    found = read(tmp_path).records
    assert found.flow_kg_s.sum() == pytest.approx(true_kg(runs[0] + runs[1], zero), rel=0.015)
    assert found.yield_kg_ha[0] == pytest.approx(0.15 * FULL_KG_S / 1.5 / 9 * 1e4, rel=0.03)
    assert completer.warning is None and "blocked_share" not in found


@pytest.mark.parametrize("packets_a_turn", [2, 7])
def test_a_slow_shaft_is_not_a_stopped_one(packets_a_turn):
    records = metered(crop(60), flags=3, rpm=lambda n: 300 * (n % packets_a_turn == 0))[1]
    assert logged_kg(records) == pytest.approx(true_kg(crop(60), 0.06), rel=0.01)


def test_a_stopped_shaft_gives_no_flow_and_a_failed_sensor_none():
    stopping = metered([0.5] * 6, flags=3, rpm=lambda packet: 300 * (packet < 5))[1]
    assert [bool(record.flow_kg_s) for record in stopping] == [True] * 3 + [False] * 3
    assert [record.flow_kg_s for record in metered([0.5] * 2, flags=0)[1]] == [None] * 2


def test_moisture_needs_a_calibration_and_a_good_sensor():
    calibrated = {"moisture_calibration": (0.04, 1.0)}
    cases = (5, calibrated), (5, {}), (1, calibrated)
    found = [metered([0.5], flags=flags, **wiring)[1][0].moisture_pct for flags, wiring in cases]
    assert found == [pytest.approx(17.8), None, None]


def test_listen_keeps_the_zero_across_a_restart(tmp_path):
    def run(shares):
        stop, before = Event(), len(journaled(tmp_path)) if any(tmp_path.iterdir()) else 0
        with (
            closing(UdpLine()) as line,
            closing(open_line(True)) as gnss,
            ThreadPoolExecutor() as pool,
        ):
            wiring = Wiring("yieldflo", gnss=gnss.name)
            listening = pool.submit(listen, line.name, tmp_path, wiring=wiring, rig=RIG, stop=stop)

            def has_logged(share, records):
                packet = wires.yieldflo_packet(
                    struct.pack("<BHHHB", 1, round(1000 * share), 0, 200, 0)
                )
                for _ in range(5):
                    line.send(packet)
                found = journaled(tmp_path)[before:] if any(tmp_path.glob("*.ysj")) else []
                return sum(r.blocked_share == pytest.approx(share) for r in found) >= records

            try:
                for share in shares:
                    wait_for(partial(has_logged, share, 6), 20)
            finally:
                stop.set()
        listening.result()
        return journaled(tmp_path)[before:]

    run([0.12, 0.5])
    assert run([0.2])[0].flow_kg_s == pytest.approx((0.2 - 0.12) * FULL_KG_S)
