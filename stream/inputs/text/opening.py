"""The first lines of a table, kept until they show how it is to be read."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from ..columns.resolver import Context
from ..read_options import ReadOptions
from .headings import Heading, header_in, row_form
from .row_parser import RowParser

MAX_BYTES = 8 << 20


class Opening(ABC):
    """Collects a table's first `lines`. `add` returns their parser once the layout is known."""

    def __init__(
        self, options: ReadOptions, context: Context, text: Callable[[bytes], str]
    ) -> None:
        self._options, self._context, self._text = options, context, text
        self.heading: Heading | None = None
        self.lines: list[bytes] = []
        self._bytes = 0
        self._above = 0
        """How many of the lines came before the heading."""

    def add(self, line: bytes) -> RowParser | None:
        text = self._text(line)
        first_row = len(self.lines) == self._above
        heading = self._header_in(text)
        if heading is None and self.heading and first_row:
            heading = self.heading.with_units(text)
        if heading and self.heading and not first_row and heading != self.heading:
            # Another table begins, so this one's sample is complete.
            if parser := self._try_all_rows():
                self.lines.append(line)
                return parser
            self.lines, self._bytes = [], 0
        if heading:
            if heading != self.heading:
                self.heading, self._above = heading, len(self.lines)
            return None
        if self.heading is None:
            self.heading, self._above = row_form(text, self._options), len(self.lines)
        self.lines.append(line)
        self._bytes += len(line)
        return self._try_sample(text)

    def parser(self, sample: list[bytes]) -> RowParser:
        """Raises `InputError` if these rows do not show the layout."""
        assert self.heading
        return RowParser(self.heading, list(map(self._text, sample)), self._options, self._context)

    def _header_in(self, text: str) -> Heading | None:
        return header_in(text, self._options, self._context)

    @abstractmethod
    def _try_all_rows(self) -> RowParser | None:
        """Return the parser of a table that will get no more rows."""

    @abstractmethod
    def _try_sample(self, text: str) -> RowParser | None:
        """Return the parser if the rows so far, of which `text` is the last, are enough."""
