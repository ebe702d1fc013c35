"""A yield monitor in software: sends records down a port, in their own time, with faults."""

import math
import random
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event, Thread
from typing import Any

from ..stream.inputs.pace import paced
from ..stream.inputs.wires import Wire, yieldflo
from ..stream.inputs.wires.candump import candump_line
from ..stream.inputs.wires.frames import encode_frame
from ..stream.live.listening import Wiring, listen
from ..stream.live.session import SessionCounts
from ..stream.record import Record
from . import wires
from .faults import Faults
from .ports import Line, UdpLine, open_line

SILENCE_S = 15.0
IDLE_S = 10.0


@dataclass(frozen=True)
class Monitor:
    wire: Wire = "csv"
    can_dialect: wires.CanDialect = "isobus"
    interval_s: float = 1.0
    faults: Faults = field(default_factory=Faults)
    seed: int = 0

    def play(
        self, records: Iterable[Record], line: Line, rate: float = 0, gnss: Line | None = None
    ) -> None:
        """Send the records at `rate` times real speed; 0 is as fast as the listener reads.

        With a `gnss` line, position and speed go there as NMEA, and the monitor sends none."""
        rng, faults = random.Random(self.seed), self.faults
        sequence = 0
        for record in paced(self._readings(records), rate):
            if gnss:
                gnss.send(faults.damage(wires.nmea_sentences(record), rng))
                record = record._replace(lon=None, lat=None, speed_m_s=None)
            if rng.random() < faults.restart:
                message = self.encode(record, sequence)
                line.send(message[: rng.randrange(len(message))] + b"\r\n")
                sequence = 0
            if rng.random() < faults.silence and rate:
                time.sleep(SILENCE_S / rate)
            if rng.random() < faults.unplug:
                line.unplug()
            if isinstance(line, UdpLine):
                messages = map(wires.yieldflo_packet, self._yieldflo_bodies(record))
            else:
                messages = [self.encode(record, sequence)]
            for message in messages:
                line.send(faults.damage(message, rng))
            sequence += 1

    def rehearse(self, records: Iterable[Record], journal: Path, **listening: Any) -> SessionCounts:
        """Plays through a real port to `listen`, which stops when the last record has arrived."""
        stop = Event()
        with closing(open_line()) as line:

            def play_and_stop() -> None:
                try:
                    self.play(records, line)
                    line.unplug()
                finally:
                    stop.set()

            Thread(target=play_and_stop, daemon=True).start()
            return listen(line.name, journal, wiring=Wiring(self.wire), stop=stop, **listening)

    def capture(self, records: Iterable[Record], path: Path) -> None:
        """Writes what a recorder on the wire would have, for `replay`."""
        rng = random.Random(self.seed)
        with path.open("wb") as file:
            for sequence, record in enumerate(self._readings(records)):
                if self.wire in ("can", "yieldflo"):
                    frames = self._can_frames(record)
                    data = b"".join(candump_line(record.time_s or 0, *frame) for frame in frames)
                else:
                    data = self.encode(record, sequence)
                file.write(self.faults.damage(data, rng))

    def encode(self, record: Record, sequence: int) -> bytes:
        """One record as bytes. `sequence` counts the records sent since the monitor booted."""
        match self.wire:
            case "csv":
                return (b"" if sequence else wires.CSV_HEADER) + wires.csv_line(record)
            case "agleader":
                return wires.agleader_line(record, self.interval_s)
            case "frames":
                return encode_frame(sequence, record)
            case "can" | "yieldflo":
                return wires.slcan_lines(self._can_frames(record))

    def _readings(self, records: Iterable[Record]) -> Iterator[Record]:
        """The records to send. A YieldFlo first runs empty, as while the thresher is started."""
        for number, record in enumerate(records):
            if number == 0 and self.wire == "yieldflo":
                idle = record._replace(flow_kg_s=0.0, speed_m_s=0.0)
                for left in range(math.ceil(IDLE_S / self.interval_s), 0, -1):
                    yield idle._replace(time_s=(record.time_s or 0) - left * self.interval_s)
            yield record

    def _can_frames(self, record: Record) -> list[wires.CanFrame]:
        if self.wire == "can":
            return wires.can_frames(record, self.can_dialect)
        frames = [] if record.lon is None else wires.navigation_frames(record)
        return frames + [(yieldflo.CAN_IDENTIFIER, body) for body in self._yieldflo_bodies(record)]

    def _yieldflo_bodies(self, record: Record) -> list[bytes]:
        count = max(round(self.interval_s * yieldflo.PACKETS_PER_S), 1)
        return wires.yieldflo_bodies(record, count)
