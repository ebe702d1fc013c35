"""Chooses the port and the decoder that each wire needs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..errors import SettingsError
from ..record import Record
from .can_ports import SlcanPort, SocketCanPort, YieldFloUdpPort
from .first_line import FirstLineGuard
from .ports import Port, SerialPort
from .process_data import bushel_density_kg_l
from .read_options import ReadOptions
from .rig import Rig
from .text.wire import WireTextDecoder
from .wires import Decoder, Wire, yieldflo
from .wires.can import CanDecoder
from .wires.candump import is_candump
from .wires.frames import FrameDecoder


@dataclass(frozen=True)
class Connection:
    """Describes how one monitor is connected to the box."""

    port_name: str
    wire: Wire
    baud: int
    can_bitrate: int
    has_gnss: bool
    rig: Rig = field(default_factory=Rig)
    moisture_calibration: tuple[float, float] | None = None
    """YieldFlo's scale and offset, from raw counts to percent."""
    can_acknowledge: bool = False
    """Opens a serial CAN adapter as an active node, which a YieldFlo alone on its bus needs."""

    def port(self) -> Port:
        """Return the port, not yet open. Raises `SettingsError` if it never could give a yield."""
        if self.can_acknowledge and self.wire != "yieldflo":
            raise SettingsError(
                "--can-acknowledge is only for --wire yieldflo, on a bus of its own: on a "
                "machine's bus, the box must only listen"
            )
        return _WIRES[self.wire].port(self)

    def decoder(self, options: ReadOptions) -> Decoder:
        return _WIRES[self.wire].decoder(self, options)


def capture_decoder(head: bytes, rig: Rig, options: ReadOptions) -> Decoder | None:
    """Return the decoder for a file that starts with `head`, if it is CAN or frames."""
    if is_candump(head):
        # YieldFlo's identifier is proprietary, so on a machine's own bus it may mean anything.
        has_meter = b"%08X" % yieldflo.CAN_IDENTIFIER in head.upper()
        if has_meter and not _finds_records(CanDecoder(), head):
            return CanDecoder(rig.flow_factor, meter=yieldflo.YieldFloMeter())
        return CanDecoder(
            rig.flow_factor, False, bushel_density_kg_l(options.crop, options.bushel_lb)
        )
    return FrameDecoder() if _finds_records(FrameDecoder(), head) else None


def _finds_records(decoder: Decoder, data: bytes) -> bool:
    return any(isinstance(item, Record) for item in decoder.feed(data))


def _serial_port(to: Connection) -> Port:
    return SerialPort(to.port_name, to.baud)


def _can_port(to: Connection) -> Port:
    if "/" in to.port_name or to.port_name.upper().startswith("COM"):
        return SlcanPort(to.port_name, to.baud, to.can_bitrate, to.can_acknowledge)
    return SocketCanPort(to.port_name)


def _yieldflo_port(to: Connection) -> Port:
    if not to.port_name.lower().startswith("udp:"):
        return _can_port(to)
    if not (to.has_gnss and to.rig.width_m):
        raise SettingsError("YieldFlo sends no position and no width: give --gnss and --width-m")
    return YieldFloUdpPort(to.port_name)


def _text_decoder(to: Connection, options: ReadOptions) -> Decoder:
    # With a receiver or a width to complete them, lines need not hold all that a file must.
    is_whole = not (to.has_gnss or to.rig.width_m)
    return FirstLineGuard(WireTextDecoder(options, positioned=is_whole))


def _can_decoder(to: Connection, options: ReadOptions) -> Decoder:
    density_kg_l = bushel_density_kg_l(options.crop, options.bushel_lb)
    return CanDecoder(to.rig.flow_factor, to.has_gnss, density_kg_l)


def _yieldflo_decoder(to: Connection, _: ReadOptions) -> Decoder:
    meter = yieldflo.YieldFloMeter(to.moisture_calibration)
    return CanDecoder(to.rig.flow_factor, to.has_gnss, meter=meter)


class _Makers(NamedTuple):
    port: Callable[[Connection], Port]
    decoder: Callable[[Connection, ReadOptions], Decoder]


_WIRES: dict[Wire, _Makers] = {
    "csv": _Makers(_serial_port, _text_decoder),
    "agleader": _Makers(_serial_port, _text_decoder),
    "frames": _Makers(_serial_port, lambda *_: FrameDecoder()),
    "can": _Makers(_can_port, _can_decoder),
    "yieldflo": _Makers(_yieldflo_port, _yieldflo_decoder),
}
