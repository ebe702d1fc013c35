"""`listen`: from a live port to the journal and the verdicts, until it is asked to stop."""

import math
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from threading import Event
from typing import get_args

from ..errors import SettingsError
from ..flags.filter import FilterSettings
from ..inputs.can_ports import SLCAN_BITRATES
from ..inputs.connection import Connection
from ..inputs.first_line import FirstLineGuard
from ..inputs.ports import Port, SerialPort
from ..inputs.read_options import ReadOptions
from ..inputs.receiver import Receiver
from ..inputs.rig import Completer, Rig
from ..inputs.wires import Decoder, Wire
from ..inputs.wires.frames import FrameDecoder
from ..journal import Settings
from ..journal.format import LocatedLine
from ..journal.writer import JournalWriter
from ..record import Record
from .box import box_id
from .outlet import VerdictOutlet
from .peers import Peers
from .seat import Seat, checked_labels
from .session import Session, SessionCounts, given
from .shown_names import ShownNames
from .status import Status

_REPORT_EVERY_S = 0.2
_WAITING_LINES = 20_000
"""The text decoder keeps this many lines while it waits for their header."""
_LAST_READS_S = 0.5
_PATIENCE_AT_STOP_S = 2.0


@dataclass(frozen=True)
class Wiring:
    wire: Wire = "csv"
    baud: int = 115_200
    gnss: str | None = None
    """The port of a separate receiver that speaks NMEA."""
    gnss_baud: int = 9600
    can_bitrate: int = 250_000
    """The bitrate of an SLCAN adapter's bus. A SocketCAN link is set by the system."""
    moisture_calibration: tuple[float, float] | None = None
    """The scale and offset that turn YieldFlo's raw moisture reading into percent."""
    can_acknowledge: bool = False
    """Whether a serial CAN adapter acknowledges frames, as a YieldFlo alone on its bus needs."""

    def __post_init__(self) -> None:
        if self.wire not in get_args(Wire):
            raise SettingsError(f"unknown wire {self.wire!r}: choose from {get_args(Wire)}")
        if not all(0 < rate <= 20_000_000 for rate in (self.baud, self.gnss_baud)):
            raise SettingsError("a baud rate must be from 1 to 20,000,000")
        if self.can_bitrate not in SLCAN_BITRATES:
            raise SettingsError("the CAN bitrate must be 125000, 250000, 500000 or 1000000")
        if not all(map(math.isfinite, self.moisture_calibration or ())):
            raise SettingsError("the moisture calibration must be two finite numbers")


def listen(
    port: str,
    journal: Path | str,
    *,
    wiring: Wiring | None = None,
    rig: Rig | None = None,
    options: ReadOptions | None = None,
    rule: FilterSettings | None = None,
    verdicts: Path | str | None = None,
    maps: Path | str | None = None,
    correct: bool = True,
    field: str | None = None,
    peers: Iterable[str] = (),
    seat: Seat | None = None,
    status: Status | None = None,
    stop: Event | None = None,
) -> SessionCounts:
    """Runs until `stop` is set, then settles every record and closes the journal.

    `port` is a device, a pyserial URL, a SocketCAN interface or `udp://:PORT`.
    `verdicts` is a file, or `-`.
    `maps` is a folder for each field's map. Without `correct`, the yields stay as logged.
    `field` names the field from here on. `peers` are the cab pages of other boxes, whose records
    join the map. Through `seat`, other threads set the field, crop and width, and mark loads.
    Only the port and the journal must work. Trouble with anything else is an alert in `status`.
    """
    rig, options, rule = rig or Rig(), options or ReadOptions(), rule or FilterSettings()
    wiring, seat, others = wiring or Wiring(), seat or Seat(), Peers(peers)
    named = checked_labels({"field": field}) if field else {}
    connection = Connection(
        port,
        wiring.wire,
        wiring.baud,
        wiring.can_bitrate,
        bool(wiring.gnss),
        rig,
        wiring.moisture_calibration,
        wiring.can_acknowledge,
    )
    line = connection.port()
    rig = replace(rig, machine=rig.machine or box_id())
    settings = Settings(
        box=box_id(), filter=asdict(rule), options=given(wiring, rig, options) | named
    )
    with ExitStack() as stack:
        stack.callback(line.close)
        receiver, troubles = None, {}
        if wiring.gnss:
            try:
                receiver = Receiver(SerialPort(wiring.gnss, wiring.gnss_baud))
                stack.callback(receiver.close)
            except SettingsError as error:
                troubles["gnss"] = f"The GPS receiver is not read: {error}."
        writer = stack.enter_context(JournalWriter(journal, settings))
        outlet = VerdictOutlet(verdicts, writer.next_number == 0, 0) if verdicts else None
        session = Session(writer, rule, correct, maps, outlet, status)
        last = session.restore()
        writer.change(header=last.header, empty_share=last.empty_share)
        if wiring.wire == "csv" and last.header and not options.header:
            # The monitor may have been on all along, and will not send its header again.
            options = replace(options, header=tuple(last.header))
        decoder = connection.decoder(options)
        completer = Completer(rig, options, last.empty_share)
        names = ShownNames(writer, status) if status else None
        listener = _Listener(
            line, decoder, receiver, completer, session, writer, seat, names, troubles
        )
        if status:
            status.peer_contacts = others.contacts
        with (
            seat.attached(writer),
            session.fields_kept(is_live=True),
            others.copying(writer.folder, writer.settings),
        ):
            listener.run(stop or Event())
            if outlet:
                outlet.patience_s = _PATIENCE_AT_STOP_S
        if names:
            names.keep_up()
        return session.finish()


@dataclass
class _Listener:
    line: Port
    decoder: Decoder
    receiver: Receiver | None
    completer: Completer
    session: Session
    journal: JournalWriter
    seat: Seat
    names: ShownNames | None
    lasting_troubles: dict[str, str]

    def __post_init__(self) -> None:
        self.waiting_fixes: deque[Record] = deque(maxlen=_WAITING_LINES)

    def run(self, stop: Event) -> None:
        report_at_s = 0.0
        while not stop.is_set():
            self._take(self.line.read())
            self.seat.journal_requests()
            if time.monotonic() >= report_at_s:
                self._report()
                report_at_s = time.monotonic() + _REPORT_EVERY_S
        give_up_s = time.monotonic() + _LAST_READS_S
        while time.monotonic() < give_up_s and (data := self.line.read()):
            self._take(data)
        self._decode(None)
        self._report()

    def _take(self, data: bytes | None) -> None:
        if data is None:
            self.session.count("disconnects")
        self._decode(data)

    def _decode(self, data: bytes | None) -> None:
        """Decodes and journals what has come. `None` ends the line that has begun."""
        was_waiting = isinstance(self.decoder, FirstLineGuard) and not self.decoder.text.parser
        items = self.decoder.flush() if data is None else self.decoder.feed(data)
        if self.receiver:
            items = list(self._located(items, self.receiver, was_waiting))
        self._store_header()
        complete = self.completer.complete
        self.session.take((i if isinstance(i, bytes) else complete(i), None) for i in items)
        if items and isinstance(items[-1], Record):
            self.seat.time_s = items[-1].time_s

    def _store_header(self) -> None:
        """Journals the header ahead of its records: after a power cut it is not sent again."""
        if isinstance(self.decoder, FirstLineGuard):
            text = self.decoder.text
            if text.heading and not (text.problem or text.heading.form):
                self.journal.change(header=list(text.heading.names))

    def _located(
        self, items: Sequence[Record | bytes], receiver: Receiver, was_waiting: bool
    ) -> Iterator[Record | bytes]:
        """Gives each item the receiver's fix.

        A line that waits for its header comes as bytes, and again as a record when that has
        come. The record belongs where the machine was when the line came."""
        records, fixes = sum(isinstance(item, Record) for item in items), self.waiting_fixes
        for item in items:
            if isinstance(item, Record):
                while len(fixes) >= records:  # noise, and lines that the decoder has dropped
                    fixes.popleft()
                yield receiver.locate(item, fixes.popleft() if fixes else None)
            elif was_waiting:
                fixes.append(receiver.locate(Record(None, None, None)))
                yield LocatedLine.of(item, fixes[-1])
            else:
                yield item

    def _report(self) -> None:
        self.journal.change(empty_share=self.completer.empty_share)
        troubles = dict(self.lasting_troubles)
        if self.line.trouble:
            troubles["port"] = f"No data. Check the monitor's connection ({self.line.trouble})."
        if self.receiver:
            self.session.counts["gnss_undecoded"] = self.receiver.undecoded
            if trouble := self.receiver.port.trouble:
                troubles["gnss"] = f"Check the GPS receiver's cable ({trouble})."
        if isinstance(self.decoder, FrameDecoder):
            self.session.counts |= {
                "missed": self.decoder.missed,
                "restarts": self.decoder.restarts,
            }
        elif self.completer.warning:
            troubles["zero"] = self.completer.warning
        elif isinstance(self.decoder, FirstLineGuard) and (problem := self.decoder.text.problem):
            troubles["columns"] = f"The monitor's lines cannot be read yet: {problem}."
        self.session.report(**troubles)
        if self.names:
            self.names.keep_up()
