"""Decodes the lines that a monitor sent before its header. The journal holds them as bytes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from ..errors import YieldstreamError
from ..inputs.first_line import is_cut
from ..inputs.read_options import ReadOptions
from ..inputs.receiver import with_fix
from ..inputs.rig import Completer, Rig
from ..inputs.text import TextDecoder
from ..journal import Settings
from ..journal.format import LocatedLine, to_entry
from ..journal.reader import Block
from ..record import Record

_MIN_LINES = 3
"""One or two lines among records are pieces of lines from a broken connection, and may hold
a number that is cut short."""
_Group = TypeVar("_Group", Rig, ReadOptions)


@dataclass
class _Stretch:
    """Consecutive undecoded lines."""

    settings: Settings
    opens_run: bool
    lines: list[bytes] = field(default_factory=list)
    header: Sequence[str] | None = None
    """The first header that the monitor sent after these lines."""
    following: list[Record] = field(default_factory=list)
    """`listen` decodes the last lines of a stretch itself, if the header comes in the same run."""


class EarlyLines:
    """Collects undecoded lines. Call `see` with every block of one journal, then `decode`."""

    def __init__(self) -> None:
        self.damaged = 0
        """Counts the lines and frames that are no record. It is complete after `decode`."""
        self._settings = Settings()
        self._stretches: list[_Stretch] = []
        self._open: _Stretch | None = None
        self._opens_run = True

    def see(self, block: Block) -> None:
        if isinstance(block, Settings):
            if block.header and block.header != self._settings.header:
                for stretch in self._stretches:
                    stretch.header = stretch.header or block.header
            self._settings, self._opens_run = block, True
        elif isinstance(block, bytes):
            self._see_line(block)
        else:
            self._close()
            self._opens_run = False
            if self._stretches:
                last = self._stretches[-1]
                wanted = block[: len(last.lines) + 1 - len(last.following)]
                last.following += [to_entry(row).record for row in wanted]

    def decode(self, options: ReadOptions) -> list[Record]:
        """Returns the records that the journal lacks. `options.header` serves where none came."""
        self._close()
        return [record for stretch in self._stretches for record in self._decode(stretch, options)]

    def _see_line(self, line: bytes) -> None:
        wire = (self._settings.options or {}).get("wire", "csv")
        if self._settings.source or wire not in ("csv", "agleader"):
            self.damaged += 1
            return
        self._open = self._open or _Stretch(self._settings, self._opens_run)
        self._open.lines.append(line)

    def _close(self) -> None:
        if stretch := self._open:
            self._open = None
            if stretch.opens_run or len(stretch.lines) >= _MIN_LINES:
                self._stretches.append(stretch)
            else:
                self.damaged += len(stretch.lines)

    def _decode(self, stretch: _Stretch, given: ReadOptions) -> list[Record]:
        told = stretch.settings.options or {}
        rig, options = _rebuilt(Rig, told), _rebuilt(ReadOptions, told)
        options = replace(options, **{name: value for name, value in vars(given).items() if value})
        records: list[Record] = []
        for header in (stretch.header, options.header, stretch.settings.header):
            if header and not records:
                records = _records(stretch.lines, replace(options, header=tuple(header)), told)
        if len(records) > 1 and is_cut(*records[:2]):
            del records[0]
        records = list(map(Completer(rig, options).complete, records))
        moved = bool(told.get("gnss") or any(rig.antenna_offset_m))
        journaled = Counter(_key(record, moved) for record in stretch.following)
        missing = []
        for record in reversed(records):
            journaled[key := _key(record, moved)] -= 1
            if journaled[key] < 0:
                missing.append(record)
        self.damaged += max(len(stretch.lines) - len(records), 0)
        if len(stretch.lines) < _MIN_LINES:
            self.damaged += len(missing)
            return []
        return missing[::-1]


def _records(lines: Iterable[bytes], options: ReadOptions, told: dict[str, Any]) -> list[Record]:
    try:
        decoder = TextDecoder(options, positioned=not (told.get("gnss") or told.get("width_m")))
        # Noise is left out, or the lines together could be taken for a binary file.
        readable = list(filter(_is_text, lines))
        items = decoder.feed(b"".join(line + b"\n" for line in readable)) + decoder.flush()
    except YieldstreamError:
        return []
    # Each line gives one item, unless rows of header sections were merged.
    for place, (line, item) in enumerate(zip(readable, items, strict=False)):
        if (
            len(items) == len(readable)
            and isinstance(line, LocatedLine)
            and isinstance(item, Record)
        ):
            items[place] = with_fix(item, line.fix)
    return [item for item in items if isinstance(item, Record)]


def _is_text(line: bytes) -> bool:
    text = line.decode(errors="replace")
    return "\ufffd" not in text and text.replace("\t", " ").isprintable()


def _key(record: Record, moved: bool) -> tuple[float | None, ...]:
    """Identifies a decoded line. If a receiver or an offset has `moved` it, its place cannot."""
    reading = record.yield_kg_ha if record.flow_kg_s is None else record.flow_kg_s
    return (reading, record.moisture_pct) if moved else (record.lon, record.lat, record.time_s)


def _rebuilt(group: type[_Group], told: dict[str, Any]) -> _Group:
    values: dict[str, Any] = {
        member.name: tuple(value) if isinstance(value := told[member.name], list) else value
        for member in fields(group)
        if member.name in told
    }
    return group(**values)
