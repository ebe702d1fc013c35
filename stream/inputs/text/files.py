"""Decodes a text file: lines wait until many have shown the layout, and a bad table is refused."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from ...errors import InputError
from ..columns.resolver import Context
from ..columns.table import Columns
from ..read_options import ReadOptions
from .footer import cut_last_lines, is_footer, position_places
from .headings import Heading, header_in, is_empty, why_no_table
from .lines import FileLines, refuse_long
from .opening import MAX_BYTES, Opening
from .row_parser import RowParser
from .tables import TableDecoder

BlockParser = Callable[[bytes, RowParser, str], dict[str, Any] | None]
"""Given whole lines and their encoding, parses them all at once, or declines with `None`."""
MAX_LINES_IN_A_ROW = 20
"""The most lines that line breaks inside quotes may spread one row or header over."""
MAX_LINES_ABOVE_TABLE = 2000
_MAX_SAMPLE_LINES = 200_000
_PLAIN_SAMPLE_ROWS, _SAMPLE_ROWS = 120, (2000, 20_000)
"""The numbers of rows at which the layout is tried."""
_BLOCK_BYTES, _LEAST_BLOCK_BYTES = 2 << 20, 8 << 10


class _FileOpening(Opening):
    def close(self) -> RowParser:
        """Return the parser at the end of the file, or raise why there is none."""
        if self.heading is None:
            raise self._no_table()
        if not self.lines:
            raise InputError("it has a header but no rows")
        return self.parser(self.lines[self._above :] or self.lines)

    def _header_in(self, text: str) -> Heading | None:
        """A spreadsheet may have broken a name in two, so that this line only ends the header."""
        if not self.heading and text.count('"') % 2:
            recent = reversed(range(len(self.lines))[-MAX_LINES_IN_A_ROW:])
            start = next((at for at in recent if self.lines[at].count(b'"') % 2), len(self.lines))
            whole = " ".join([*map(self._text, self.lines[start:]), text])
            if heading := header_in(whole, self._options, self._context):
                del self.lines[start:]
                return heading
        return super()._header_in(text)

    def _try_all_rows(self) -> RowParser:
        return self.parser(self.lines[self._above :])

    def _try_sample(self, text: str) -> RowParser | None:
        is_full = len(self.lines) >= _MAX_SAMPLE_LINES or self._bytes > MAX_BYTES
        if self.heading is None:
            if is_full or len(self.lines) > MAX_LINES_ABOVE_TABLE:
                raise self._no_table()
            return None
        if is_full:
            return self._try_all_rows()
        rows = len(self.lines) - self._above
        if rows in _SAMPLE_ROWS or (rows == _PLAIN_SAMPLE_ROWS and self.heading.is_plain):
            with suppress(InputError):  # More rows may settle it.
                parser = self._try_all_rows()
                return parser if parser.layout.saw_grain else None
        return None

    def _no_table(self) -> InputError:
        return why_no_table(list(map(self._text, self.lines[:50])), self._options, self._context)


class TextDecoder(TableDecoder):
    """Raises `InputError` for a table that cannot be read.

    `title` is the file's name. `positioned=False` accepts rows without coordinates. `bulk` is a
    faster parser for blocks of regular lines.
    """

    _opening: _FileOpening

    def __init__(
        self,
        options: ReadOptions | None = None,
        *,
        title: str = "",
        positioned: bool = True,
        bulk: BlockParser | None = None,
    ) -> None:
        super().__init__(options, Context(title, positioned=positioned))
        self._bulk, self._lines = bulk, FileLines()
        self.footer_lines = 0
        """The number of totals and remarks below the table. They do not come out."""
        self._last_lines = b""
        self._open_quote: list[bytes] = []

    def _new_opening(self) -> _FileOpening:
        return _FileOpening(self._options, self._context, self._text)

    def _text(self, line: bytes) -> str:
        refuse_long(line)
        return line.decode(self._lines.encoding, "replace")

    def _columns(self, cells: dict[str, Any]) -> Columns:
        return self.layouts[-1].convert(cells)

    def _take_bytes(self, data: bytes, final: bool) -> None:
        block = self._lines.feed(data, final)
        if self._context.positioned:  # A footer is told by its lack of a position.
            block, self._last_lines = cut_last_lines(self._last_lines + block)
        self._take_block(block)
        if final:
            self._take_last_lines()
            while not self.parser and (self._opening.lines or not self.row_count):
                self._read_waiting_lines(self._opening.close())
            self._close_quote()

    def _take_block(self, block: bytes, size: int = _BLOCK_BYTES) -> None:
        """Parse pieces of `size`, and ever smaller ones around a line that `bulk` declines."""
        start = 0
        while start < len(block):
            # Until the layout is known, few lines at a time, so that the rest can go in bulk.
            end = block.find(b"\n", start + (size if self.parser else 256)) + 1 or len(block)
            piece, start = block[start:end], end
            if self._bulk and self.parser:
                is_clear = not (self._next_header or self._open_quote)
                if cells := is_clear and self._bulk(piece, self.parser, self._lines.encoding):
                    self._convert()
                    self._emit(cells)
                    continue
                if size > _LEAST_BLOCK_BYTES:
                    self._take_block(piece, size // 4)
                    continue
            for line in piece.splitlines():
                self._take_line(line)

    def _take_last_lines(self) -> None:
        lines = [line for line in self._last_lines.splitlines() if not is_empty(self._text(line))]
        texts, self._last_lines = list(map(self._text, lines)), b""
        axes_of = cache(lambda names: position_places(names, self._options))
        for at, line in enumerate(lines, 1):
            self._take_line(line)
            heading, rest = self.heading, texts[at:]
            if not (heading and rest):
                continue
            if is_footer(rest, texts[at - 1], heading.separator, axes_of(heading.names)):
                self.footer_lines += len(rest)
                return

    def _take_opening_line(self, line: bytes) -> None:
        if parser := self._opening.add(line):
            self._read_waiting_lines(parser)

    def _read_waiting_lines(self, parser: RowParser) -> None:
        self._take_block(b"\n".join([*self._begin_table(parser), b""]))

    def _take_row(self, row: list[Any], line: bytes) -> None:
        self._close_quote()
        self._parsed.append(row)

    def _take_header(self, heading: Heading, line: bytes) -> None:
        self._close_quote()
        super()._take_header(heading, line)

    def _take_other_line(self, line: bytes) -> None:
        """The line is damaged, or is a part of a row that has a line break inside quotes."""
        if not (self.parser and (self._open_quote or line.count(b'"') % 2)):
            self._pass_on(line)
            return
        self._open_quote.append(line)
        if (row := self.parser.parse(" ".join(map(self._text, self._open_quote)))) is not None:
            self._open_quote = []
            self._parsed.append(row)
        elif len(self._open_quote) == MAX_LINES_IN_A_ROW:
            self._close_quote()

    def _close_quote(self) -> None:
        while self._open_quote:
            self._pass_on(self._open_quote.pop(0))
