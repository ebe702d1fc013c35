"""YieldFlo, an open optical yield monitor: grain flow from the share of time that a beam across
the clean-grain elevator is blocked.

    flow = (blocked share - the empty elevator's share) x FULL_FLOW_KG_S

The wire carries no calibration, no position and no time.
"""

import struct
from statistics import fmean

from ..empty_elevator import USUAL_EMPTY_SHARE, flow_kg_s

CAN_IDENTIFIER = 0x18FF00F8
UDP_PORT = 30100
UDP_READING, UDP_TEMPERATURE = b"\x41\x9c", b"\x42\x9c"
BODY = struct.Struct("<BHHHB")
"""A packet holds flags, blocked share x 1,000, raw moisture, elevator RPM and a noise count."""
SENSOR_GOOD, HAS_RPM, MOISTURE_GOOD = 1, 2, 4
PACKETS_PER_S = 5
FULL_FLOW_KG_S = 25.0
"""The flow that always blocks the beam. It is a guess, which `--flow-factor` scales."""

_STOPPED = 0.005
"""A share this close to 0 or 1 shows paddles that stand still."""
_COASTING_S = 3
"""The module counts whole shaft pulses in each packet, so a slow shaft often shows none. It has
stopped only when none has come for this long."""


def udp_body(packet: bytes) -> bytes | None:
    """Return `None` for a packet of temperature. Raises `ValueError` for a damaged one."""
    if packet.startswith(UDP_TEMPERATURE):
        return None
    is_whole = packet.startswith(UDP_READING) and len(packet) > 2 + BODY.size
    if not is_whole or sum(packet[:-1]) % 256 != packet[-1]:
        raise ValueError("not a YieldFlo packet")
    return packet[2 : 2 + BODY.size]


class YieldFloMeter:
    """Averages each second's packets into one reading, whose flow is above the usual zero.

    `moisture_calibration` is the scale and offset of moisture % = raw x scale + offset.
    """

    def __init__(self, moisture_calibration: tuple[float, float] | None = None) -> None:
        self.blocked_share: float | None = None
        """The last second's mean, or `None` if the elevator stood or the sensor had failed."""
        self.full_flow_kg_s = FULL_FLOW_KG_S
        """The last second's scale, which is less if the elevator ran for only a part of it."""
        self._calibration = moisture_calibration
        self._packets: list[tuple[int, ...]] = []
        self._seconds_since_pulse = _COASTING_S

    def add(self, body: bytes) -> dict[str, float | None]:
        """Return nothing until a second is complete. The flow is `None` if the sensor failed."""
        self._packets.append(BODY.unpack_from(body))
        if len(self._packets) < PACKETS_PER_S:
            return {}
        packets, self._packets = self._packets, []
        has_pulse = any(rpm or not flags & HAS_RPM for flags, _, _, rpm, _ in packets)
        self._seconds_since_pulse = 0 if has_pulse else self._seconds_since_pulse + 1
        good = [n / 1000 for flags, n, *_ in packets if flags & SENSOR_GOOD and n <= 1000]
        # A paddle that rests in the beam blocks it always; a slow one may miss a whole packet.
        running = [share for share in good if share < 1 - _STOPPED]
        decoded: dict[str, float | None] = {"flow_kg_s": 0.0 if good else None}
        self.blocked_share = None
        if running and fmean(running) > _STOPPED and self._seconds_since_pulse < _COASTING_S:
            self.blocked_share = fmean(running)
            self.full_flow_kg_s = FULL_FLOW_KG_S * len(running) / len(good)
            decoded["flow_kg_s"] = flow_kg_s(
                self.blocked_share, USUAL_EMPTY_SHARE, self.full_flow_kg_s
            )
        raw = [moisture for flags, _, moisture, _, _ in packets if flags & MOISTURE_GOOD]
        if raw and self._calibration:
            decoded["moisture_pct"] = fmean(raw) * self._calibration[0] + self._calibration[1]
        return decoded
