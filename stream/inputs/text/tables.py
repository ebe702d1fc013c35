"""Turns lines into records, table after table. Files and wires each add their own way to begin."""

from abc import ABC, abstractmethod
from typing import Any

from ...record import Record
from ..columns.layout import Layout
from ..columns.names import check_options
from ..columns.resolver import Context
from ..columns.sections import SectionMerger
from ..columns.table import Columns, to_records
from ..read_options import ReadOptions
from .headings import Heading, header_in, is_empty, split
from .opening import Opening
from .row_parser import RowParser

Part = Columns | bytes
"""A run of records, or a line that is no record."""


class TableDecoder(ABC):
    """Decodes plain CSV, Ag Leader text and any other delimited yield table.

    What comes out does not depend on how the bytes are cut into chunks. A line that is no record
    comes out as its bytes. The header may come late, again, or (with `options.header`) never.
    """

    def __init__(self, options: ReadOptions | None, context: Context) -> None:
        self._options, self._context = check_options(options or ReadOptions()), context
        self._opening = self._new_opening()
        self.parser: RowParser | None = None
        """The current table's parser, once its layout is known."""
        self.layouts: list[Layout] = []
        """The layouts of the last hundred tables."""
        self.row_count = 0
        """The number of rows read, before header sections are merged."""
        self._next_header: tuple[Heading, bytes] | None = None
        self._parsed: list[list[Any]] = []
        self._sections = SectionMerger()
        self._out: list[Part] = []

    @property
    def heading(self) -> Heading | None:
        return self._opening.heading

    def feed(self, data: bytes, final: bool = False) -> list[Record | bytes]:
        parts = self.parts(data, final)
        return [item for p in parts for item in ([p] if isinstance(p, bytes) else to_records(p))]

    def flush(self) -> list[Record | bytes]:
        """Return what is left when the file has ended or the line has broken."""
        return self.feed(b"", final=True)

    def parts(self, data: bytes, final: bool = False) -> list[Part]:
        """Decode like `feed` and `flush`, but return runs of records as columns."""
        self._take_bytes(data, final)
        self._convert(final)
        out, self._out = self._out, []
        return out

    @abstractmethod
    def _new_opening(self) -> Opening: ...

    @abstractmethod
    def _text(self, line: bytes) -> str: ...

    @abstractmethod
    def _take_bytes(self, data: bytes, final: bool) -> None: ...

    @abstractmethod
    def _take_opening_line(self, line: bytes) -> None:
        """Take a line of a table whose layout is not yet known."""

    @abstractmethod
    def _take_row(self, row: list[Any], line: bytes) -> None: ...

    @abstractmethod
    def _columns(self, cells: dict[str, Any]) -> Columns: ...

    def _take_line(self, line: bytes) -> None:
        text = self._text(line)
        if is_empty(text):
            return
        if self._next_header:
            self._settle_next_header(text)
        if self.parser is None:
            self._take_opening_line(line)
        elif (row := self.parser.parse(text)) is not None:
            self._take_row(row, line)
        elif heading := header_in(text, self._options, self._context):
            self._take_header(heading, line)
        else:
            self._take_other_line(line)

    def _take_header(self, heading: Heading, line: bytes) -> None:
        if heading != self.heading:
            self._next_header = heading, line

    def _take_other_line(self, line: bytes) -> None:
        self._pass_on(line)

    def _begin_table(self, parser: RowParser) -> list[bytes]:
        """Return the lines that waited for this parser."""
        self.parser, lines, self._opening.lines = parser, self._opening.lines, []
        self.layouts = [*self.layouts[-99:], parser.layout]
        return lines

    def _settle_next_header(self, text: str) -> None:
        """A new header begins a new table, unless it is the old one with damage in it."""
        assert self._next_header and self.heading
        (heading, line), self._next_header = self._next_header, None
        width, cells = len(heading.names), split(text, heading.separator)
        poorer = width == len(self.heading.names) and len(heading.known) < len(self.heading.known)
        if poorer or len(cells) < width or "".join(cells[width:]).strip():
            self._pass_on(line)
            return
        self._convert(final=True)
        self.parser, self._opening = None, self._new_opening()
        self._opening.add(line)

    def _pass_on(self, line: bytes) -> None:
        """Put out a line that is no record, in its place among the records."""
        if line:
            self._convert(final=True)
            self._out.append(line)

    def _convert(self, final: bool = False) -> None:
        if self._parsed and self.parser:
            self._emit(self.parser.stack(self._parsed))
            self._parsed = []
        if final:
            self._out += self._sections.flush()

    def _emit(self, cells: dict[str, Any]) -> None:
        columns = self._columns(cells)
        self.row_count += len(columns["lon"])
        self._out += self._sections.feed(columns) if self.layouts[-1].sectioned else [columns]
