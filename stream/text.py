"""Records from delimited text, a file's or a serial line's: bytes in, records out."""

from collections.abc import Callable
from typing import Any

from .columns.resolver import Context
from .columns.sections import header_of_row, merge_sections
from .columns.table import Columns, to_records
from .errors import InputError
from .read_options import ReadOptions
from .record import Record
from .text_lines import MAX_WIRE_LINE_BYTES, Lines, refuse_long
from .text_rows import (
    PLAIN_CSV,
    Heading,
    Rows,
    header_in,
    is_empty,
    row_form,
    speaks_for_itself,
    split,
    why_no_table,
)

MAX_WAITING_LINES = 20_000
MAX_WAITING_BYTES = 8 << 20
MAX_LINES_ABOVE_TABLE = 2000
_FILE_SAMPLES = (3000, MAX_WAITING_LINES)
_WIRE_SAMPLES = (30, 120, 600, 3000, MAX_WAITING_LINES)
"""The numbers of rows at which a table that does not speak for itself is tried."""
_MAX_SECTIONS = 256

Part = Columns | bytes
Bulk = Callable[[bytes, Rows, str], dict[str, Any] | None]


class TextDecoder:
    """Decodes plain CSV, Ag Leader text and any other delimited yield table.

    What comes out does not depend on how the bytes are cut into chunks. A line that is no record
    comes out as its bytes. The header may come late, again, or (with `options.header`) never.

    From a file, lines wait until the layout is known, and an unreadable table raises
    `InputError`. With `live`, nothing waits and nothing is raised: a line that cannot be read yet
    comes out as bytes at once, `problem` says why, and its record follows when it can be read.

    `title` is the file's name. `positioned=False` accepts rows without coordinates. `bulk` may
    parse a whole block of rows faster, or decline with `None`.
    """

    def __init__(
        self,
        options: ReadOptions | None = None,
        *,
        live: bool = False,
        title: str = "",
        positioned: bool = True,
        bulk: Bulk | None = None,
    ) -> None:
        self.options = options or ReadOptions()
        self.heading: Heading | None = None
        self.rows: Rows | None = None
        self.problem: str | None = None
        self.row_count = 0
        """Rows read, before header sections are merged."""
        self._live, self._bulk = live, bulk
        self._context = Context(title, positioned=positioned)
        self._lines = Lines(live)
        self._waiting: list[bytes] = []
        self._waiting_bytes = 0
        self._above = 0
        """How many of the waiting lines came before the heading."""
        self._next_heading: tuple[Heading, bytes] | None = None
        self._open_quote: list[bytes] = []
        self._overlong = False
        self._parsed: list[list[Any]] = []
        self._out: list[Part] = []

    def feed(self, data: bytes) -> list[Record | bytes]:
        return _records(self.parts(data))

    def flush(self) -> list[Record | bytes]:
        """The file has ended, or the line broke. A wire's layout is kept for what follows."""
        return _records(self.parts(b"", final=True))

    def parts(self, data: bytes, final: bool = False) -> list[Part]:
        """As `feed` and `flush`, with runs of records as columns."""
        block = self._lines.feed(data, final)
        if final and self._live:
            self._out += [block] if block.strip() else []
            self._overlong = False
        else:
            self._take_block(block)
        for piece in self._lines.overflow():
            self._damaged(piece)
            self._overlong = True
        if final:
            self._finish()
        self._convert(final)
        out, self._out = self._out, []
        return out

    def _take_block(self, block: bytes) -> None:
        while block:
            if self._bulk and self.rows and not (self._next_heading or self._open_quote):
                cells = (
                    None if self._sectioned else self._bulk(block, self.rows, self._lines.encoding)
                )
                if cells:
                    self._convert()
                    self._emit(cells)
                    return
            # Only as far as the layout needs, so that the rest can go in bulk.
            end = len(block) if self.rows else block.find(b"\n", 256) + 1 or len(block)
            for line in block[:end].splitlines(keepends=True):
                self._take_line(line)
            block = block[end:]

    def _text(self, line: bytes) -> str:
        return line.decode(self._lines.encoding, "replace").rstrip("\r\n")

    def _take_line(self, line: bytes) -> None:
        if self._live and (self._overlong or len(line) > MAX_WIRE_LINE_BYTES):
            self._overlong = False
            self._damaged(line)
            return
        refuse_long(line)
        text = self._text(line)
        if is_empty(text):
            return
        if self._next_heading:
            self._weigh_next_heading(text)
        if self.rows is None:
            self._wait(line, text)
        elif (row := self.rows.parse(text)) is not None:
            self._close_quote()
            self._parsed.append(row)
        else:
            self._misfit(line, text, self.rows)

    def _misfit(self, line: bytes, text: str, rows: Rows) -> None:
        """A line that is no row: a header again, another table, half a row, or damage."""
        if self._open_quote and len(self._open_quote) < 8:
            self._open_quote.append(line)
            row = rows.parse(" ".join(map(self._text, self._open_quote)))
            if row is not None:
                self._open_quote = []
                self._parsed.append(row)
                return
            self._open_quote.pop()
        heading = header_in(text, self.options, self._context) if text.count('"') % 2 == 0 else None
        if heading or (rows.heading.form and (heading := row_form(text, self.options))):
            self._close_quote()
            same_width = len(heading.names) == len(rows.heading.names)
            if heading.form and heading.form is rows.heading.form and not same_width:
                rows.width = len(heading.names)  # Ag Leader's last columns differ by monitor.
                rows.heading = heading
                row = rows.parse(text)
                self._parsed.append(row) if row is not None else self._damaged(line)
            elif heading.form or same_width and heading.known < rows.heading.known:
                self._damaged(line)
            elif heading != rows.heading:
                self._next_heading = heading, line
        elif not self._live and (text.count('"') % 2 or 0 < len(self._open_quote) < 8):
            self._open_quote.append(line)  # A cell may hold a line break.
            if len(self._open_quote) >= 8:
                self._close_quote()
        else:
            self._close_quote()
            self._damaged(line)

    def _close_quote(self) -> None:
        if self._open_quote:
            lines, self._open_quote = self._open_quote, []
            for line in lines:
                self._damaged(line)

    def _weigh_next_heading(self, text: str) -> None:
        """A new header counts if the next row fits it. Else it was the old one, damaged."""
        assert self._next_heading
        (heading, line), self._next_heading = self._next_heading, None
        if len(split(text, heading.separator)) == len(heading.names):
            self._convert(final=True)
            self.heading, self.rows, self._above = heading, None, 0
        else:
            self._damaged(line)

    def _wait(self, line: bytes, text: str) -> None:
        """Keeps a line until the layout is known, and tries to know it."""
        first_row = len(self._waiting) == self._above
        if self.heading is None or first_row or not any(map(str.isdigit, text[:200])):
            if heading := header_in(text, self.options, self._context):
                if self.heading is None or first_row or heading.known > self.heading.known:
                    self.heading, self._above = heading, len(self._waiting)
                return
            if self.heading and first_row and (heading := self.heading.with_units(text)):
                self.heading = heading
                return
        if self.heading is None:
            self.heading, self._above = row_form(text, self.options), len(self._waiting)
        self._waiting.append(line)
        self._waiting_bytes += len(line)
        full = len(self._waiting) >= MAX_WAITING_LINES or self._waiting_bytes > MAX_WAITING_BYTES
        if self.heading is None:
            self.problem = "no header line has come: give the columns with --columns"
            if not self._live and (full or len(self._waiting) > MAX_LINES_ABOVE_TABLE):
                raise self._no_table()
        else:
            self._try_layout(self.heading, text, full)
        if self.rows is None and self._live:
            self._out.append(line)
            if full:
                del self._waiting[: len(self._waiting) // 2 + 1]
                self._waiting_bytes, self._above = sum(map(len, self._waiting)), 0

    def _try_layout(self, heading: Heading, text: str, last_chance: bool) -> None:
        count = len(self._waiting) - self._above
        if (self._live or heading.format == PLAIN_CSV and count < 4) and speaks_for_itself(
            heading, text
        ):
            self._settle(heading, [text], last_chance)
        elif last_chance or count in (_WIRE_SAMPLES if self._live else _FILE_SAMPLES):
            self._settle(heading, list(map(self._text, self._waiting[self._above :])), last_chance)

    def _settle(self, heading: Heading, sample: list[str], last_chance: bool) -> None:
        try:
            self.rows = Rows(heading, sample, self.options, self._context)
        except InputError as error:
            if last_chance and not self._live:
                raise
            self.problem = str(error)
            return
        lines, self._waiting, self._waiting_bytes, self.problem = self._waiting, [], 0, None
        if self._live:  # Their bytes are out already.
            rows = (self.rows.parse(self._text(line)) for line in lines[:-1])
            self._parsed += [row for row in rows if row is not None]
            lines = lines[-1:]
        for line in lines:
            self._take_line(line)

    def _no_table(self) -> InputError:
        return why_no_table(list(map(self._text, self._waiting[:50])), self.options, self._context)

    def _finish(self) -> None:
        while not self._live and self.rows is None:
            if self.heading is None:
                raise self._no_table()
            if not self._waiting and self.row_count:
                break
            if not self._waiting:
                raise InputError("it has a header but no rows")
            sample = self._waiting[self._above :] or self._waiting
            self._settle(self.heading, list(map(self._text, sample)), last_chance=True)
        self._close_quote()

    def _damaged(self, line: bytes) -> None:
        self._convert(final=True)
        self._out.append(line)

    @property
    def _sectioned(self) -> bool:
        return self.rows is not None and {"section", "time"} <= self.rows.layout.columns.keys()

    def _convert(self, final: bool = False) -> None:
        if not self._parsed or self.rows is None:
            return
        end = len(self._parsed)
        if self._sectioned and not final:  # The last moment's other sections may be yet to come.
            time = list(self.rows.layout.columns).index("time")
            while end and self._parsed[end - 1][time] == self._parsed[-1][time]:
                end -= 1
            end = end or (len(self._parsed) if len(self._parsed) > _MAX_SECTIONS else 0)
        if end:
            self._emit(self.rows.stack(self._parsed[:end]))
            del self._parsed[:end]

    def _emit(self, cells: dict[str, Any]) -> None:
        assert self.rows
        columns = self.rows.layout.convert(cells)
        self.row_count += len(columns["lon"])
        self._out.append(
            merge_sections(columns, header_of_row(columns)) if self._sectioned else columns
        )


def _records(parts: list[Part]) -> list[Record | bytes]:
    items: list[Record | bytes] = []
    for part in parts:
        items += [part] if isinstance(part, bytes) else to_records(part)
    return items
