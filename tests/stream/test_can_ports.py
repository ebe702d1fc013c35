"""SLCAN adapters and YieldFlo, on loopback."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pytest
from yieldstream.firmware_sim import wires
from yieldstream.firmware_sim.monitor import Monitor
from yieldstream.firmware_sim.ports import UdpLine, open_line
from yieldstream.stream import ReadOptions, Record, Rig, Wiring, listen, replay
from yieldstream.stream.errors import SettingsError
from yieldstream.stream.inputs.connection import Connection

from tests.stream_kit import journaled, passes, wait_for

RECORDS = list(passes(20))
BANNERS = {
    "Lawicel": b"V1013\r",
    "unnamed": b"",
    "CANable": b"9fddea4 github.com/normaldotcom/canable-fw.git\r",
    "CANable 2": b"16e7497-dirty github.com/normaldotcom/canable2.git\r",
    "CANable 2.5": b"+Board: Multiboard\tMCU: STM32G431\tDevID: 1128\tSlcan: 105\tClock: 160\r",
}


def modes_after(firmware, commands):
    """The adapter's mode after each command, as its firmware's source or manual has it."""
    mode, silent = "closed", False
    for command in commands:
        if command == b"C":
            mode, silent = "closed", False
        elif command == b"L" and not firmware.startswith("CANable"):
            mode = "listening"
        elif command.startswith(b"O"):
            is_silent = firmware == "CANable 2.5" and (silent or command == b"OS")
            mode = "listening" if is_silent else "active"
        elif command[:1] in b"tTrRdDbB":
            mode = "active"
        silent |= command == b"M1"
        yield mode


def connection(name, wire="can", has_gnss=False, **more):
    return Connection(name, wire, 115_200, 250_000, has_gnss, **more)


@pytest.mark.parametrize("firmware", BANNERS)
def test_no_adapter_is_ever_opened_active(firmware):
    with socket.create_server(("127.0.0.1", 0)) as server:
        wire = connection(f"socket://127.0.0.1:{server.getsockname()[1]}")
        with closing(wire.port()) as port:
            port.read()
            adapter, _ = server.accept()
            adapter.settimeout(5)
            adapter.sendall(b"\r\a" + BANNERS[firmware])
            assert port.read() == b""
            trouble = port.trouble
        with adapter, adapter.makefile("rb") as heard:
            commands = heard.read().split(b"\r")[:-1]
    *modes, last = modes_after(firmware, commands)
    assert "active" not in modes and last == "closed" and b"S5" in commands
    if firmware in ("CANable", "CANable 2"):
        assert modes[-1] == "closed" and "Flash the CANable 2.5" in trouble
    else:
        assert (modes[-1], trouble) == ("listening", None)


def test_slcan_rides_out_noise_and_timestamps():
    with socket.create_server(("127.0.0.1", 0)) as server:
        wire = connection(f"socket://127.0.0.1:{server.getsockname()[1]}")
        decoder, items = wire.decoder(ReadOptions()), []
        with closing(wire.port()) as port:
            port.read()
            with server.accept()[0] as adapter:
                for record in RECORDS[:3]:
                    frames = Monitor("can").encode(record, 0).replace(b"\r", b"EA5F\r")
                    adapter.sendall(b"T1z\rT18FEF31C83D\rt1230\r\xff\xfe" + frames)
                wait_for(lambda: items.extend(decoder.feed(port.read())) or len(items) == 9)
    flows = [item.flow_kg_s for item in items if isinstance(item, Record)]
    assert flows == pytest.approx([record.flow_kg_s for record in RECORDS[:3]])


def test_only_yieldflo_may_have_its_frames_acknowledged():
    with pytest.raises(SettingsError, match="only for --wire yieldflo"):
        connection("/dev/ttyACM0", can_acknowledge=True).port()
    with socket.create_server(("127.0.0.1", 0)) as server:
        name = f"socket://127.0.0.1:{server.getsockname()[1]}"
        with closing(connection(name, "yieldflo", can_acknowledge=True).port()) as port:
            port.read()
            adapter, _ = server.accept()
        with adapter, adapter.makefile("rb") as heard:
            commands = heard.read().split(b"\r")[:-1]
    assert {list(modes_after(firmware, commands))[-2] for firmware in BANNERS} == {"active"}


def test_yieldflo_over_udp_with_a_receiver(tmp_path):
    stop, idle = Event(), RECORDS[0]._replace(flow_kg_s=0)
    with closing(UdpLine()) as line, closing(open_line(True)) as gnss, ThreadPoolExecutor() as pool:
        settings = {"wiring": Wiring("yieldflo", gnss=gnss.name), "rig": Rig(width_m=9)}
        listening = pool.submit(listen, line.name, tmp_path, stop=stop, **settings)

        def send(record):
            for body in wires.yieldflo_bodies(record, 5):
                line.send(b"\x41\x9c" + body + bytes([(0x41 + 0x9C + sum(body)) % 256]))

        try:
            wait_for(lambda: send(idle) or len(journaled(tmp_path)) > 6, 20)
            gnss.send(wires.nmea_sentences(RECORDS[3]))
            gnss.unplug()
            line.send(b"\x42\x9c" + bytes(9))
            line.send(b"\x41\x9c" + bytes(9))
            send(RECORDS[3]), send(RECORDS[3])
        finally:
            stop.set()
    last = journaled(tmp_path)[-1]
    assert last[:2] == pytest.approx(RECORDS[3][:2], abs=1e-8)
    assert last.yield_kg_ha == pytest.approx(RECORDS[3].yield_kg_ha, rel=0.002)
    assert listening.result().counts["undecoded"] == 1


def test_udp_follows_one_module_and_needs_a_receiver_and_a_width():
    with closing(UdpLine()) as line:
        with pytest.raises(SettingsError, match="--gnss and --width-m"):
            connection(line.name, "yieldflo").port()
        packet = wires.yieldflo_packet(bytes(8))
        wire = connection(line.name, "yieldflo", True, rig=Rig(width_m=9))
        with closing(wire.port()) as port, socket.socket(type=socket.SOCK_DGRAM) as other:
            port.read()
            line.send(packet)
            other.bind(("127.0.0.2", 0))
            other.sendto(packet, ("127.0.0.1", int(line.name.rpartition(":")[2])))
            line.send(packet)
            assert [bool(port.read()) for _ in range(3)] == [True, False, True]


def test_a_recording_of_yieldflo_on_can_replays(tmp_path):
    Monitor("yieldflo").capture(RECORDS, tmp_path / "bus.log")
    replay(tmp_path / "bus.log", tmp_path / "j", rig=Rig(width_m=9))
    for found, sent in zip(journaled(tmp_path / "j")[-20:], RECORDS, strict=True):
        assert found[:2] == pytest.approx(sent[:2], abs=1e-7)
        assert found.yield_kg_ha == pytest.approx(sent.yield_kg_ha, rel=0.003)
