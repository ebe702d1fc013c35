"""Ports that give CAN frames, as lines of `candump -L`. None of them ever sends a frame."""

import re
import socket
import time
from typing import Any
from urllib.parse import urlsplit

from ..errors import SettingsError
from .ports import WAIT_S, Port, SerialPort
from .wires import yieldflo
from .wires.candump import candump_line
from .wires.lines import MAX_LINE_BYTES

SLCAN_BITRATES = {125_000: b"S4", 250_000: b"S5", 500_000: b"S6", 1_000_000: b"S8"}
_EXTENDED_FRAME = re.compile(rb"[Tx]([0-9A-Fa-f]{8})([0-8])((?:[0-9A-Fa-f]{2})*)$")
_OTHER_TRAFFIC = re.compile(rb"[trRdDbBvV][0-9A-Za-z]*|[zZ#]?")
_CANABLE_2_5 = re.compile(rb"\+Board: .*\tSlcan: \d")
_CANABLE_STOCK = re.compile(rb"normaldotcom/can")
_CANNOT_LISTEN = (
    "this CANable's stock firmware cannot listen without taking part in the bus, so it was left "
    "closed. Flash the CANable 2.5 or the candleLight firmware"
)
_SENDER_LIFE_S = 3.0


def _stamped(identifier: int, data: bytes) -> bytes:
    # Only differences of this clock count, and unlike the date it never steps.
    return candump_line(time.monotonic(), identifier, data)


class SlcanPort(SerialPort):
    """A serial CAN adapter, opened listen-only or not at all, unless it is to `acknowledge` frames.

    `L` opens most adapters listen-only, and a CANable ignores it. `O` opens an active node on
    nearly all, so it is sent only to firmware that has named itself and has a silent mode that
    works: CANable 2.5. The stock CANable firmware accepts `M1` for silence, but its `can_enable`
    (src/can.c in normaldotcom/canable2-fw) resets the mode to normal on opening.
    """

    def __init__(self, name: str, baud: int, bitrate: int, acknowledge: bool = False) -> None:
        super().__init__(name, baud)
        self._bitrate, self._acknowledges = SLCAN_BITRATES[bitrate], acknowledge
        self._waiting = b""

    def _open(self) -> Any:
        device = super()._open()
        device.write_timeout, self._waiting = 1, b""
        if self._acknowledges:  # Without `V`, no firmware names itself to be made silent.
            self._send(b"C", self._bitrate, b"M0", b"O")
        else:
            self._send(b"C", b"V", self._bitrate, b"L")
        return device

    def _read(self) -> bytes:
        *lines, waiting = re.split(rb"[\r\n\a]", self._waiting + super()._read())
        self._waiting = waiting[-MAX_LINE_BYTES:]
        return b"".join(map(self._translate, lines))

    def _translate(self, line: bytes) -> bytes:
        if match := _EXTENDED_FRAME.search(line):
            digits = 2 * int(match[2])
            if len(match[3]) in (digits, digits + 4):  # A timestamp may follow the data.
                self.trouble = None
                return _stamped(int(match[1], 16), bytes.fromhex(match[3][:digits].decode()))
        elif _CANABLE_2_5.match(line):
            self._send(b"C", self._bitrate, b"M1", b"OS")
            return b""
        elif _CANABLE_STOCK.search(line):
            self.trouble = f"{self.name}: {_CANNOT_LISTEN}"
            return b""
        return b"" if _OTHER_TRAFFIC.fullmatch(line) else b"garbled: " + line + b"\n"

    def _close(self) -> None:
        try:
            self._send(b"C")
        finally:
            super()._close()

    def _send(self, *commands: bytes) -> None:
        self._serial.write(b"".join(command + b"\r" for command in commands))


class SocketCanPort(Port):
    """A Linux CAN interface. Listen-only is a setting of the link, which the user makes."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        try:
            import can
        except ImportError:
            raise SettingsError("SocketCAN needs python-can: pip install python-can") from None
        self._can: Any = can

    def _open(self) -> Any:
        return self._can.Bus(self.name, interface="socketcan", ignore_config=True)

    def _read(self) -> bytes:
        message = self._device.recv(WAIT_S)
        if message is None or not message.is_extended_id or message.is_error_frame:
            return b""
        return _stamped(message.arbitration_id, bytes(message.data))

    def _close(self) -> None:
        self._device.shutdown()


class YieldFloUdpPort(Port):
    """Receives at `udp://[HOST][:PORT]`, and gives each packet as the frame that YieldFlo would
    send on CAN. It follows one module, since another combine may be on the same network."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        try:
            url = urlsplit(name)
            self._address = url.hostname or "", url.port or yieldflo.UDP_PORT
        except ValueError as error:
            raise SettingsError(f"cannot use the port {name}: {error}") from None
        self._sender, self._heard_s = None, 0.0

    def _open(self) -> Any:
        device = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            device.bind(self._address)
        except OSError:
            device.close()
            raise
        device.settimeout(WAIT_S)
        return device

    def _read(self) -> bytes:
        try:
            packet, (sender, _) = self._device.recvfrom(2048)
        except TimeoutError:
            return b""
        try:
            body = yieldflo.udp_body(packet)
        except ValueError:
            return b"garbled: " + packet[:32].hex().encode() + b"\n"
        is_taken = self._sender not in (None, sender)
        if body is None or (is_taken and time.monotonic() - self._heard_s < _SENDER_LIFE_S):
            return b""
        self._sender, self._heard_s = sender, time.monotonic()
        return _stamped(yieldflo.CAN_IDENTIFIER, body)

    def _close(self) -> None:
        self._device.close()
