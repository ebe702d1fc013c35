"""Decodes text from a serial line: nothing waits for later lines, and nothing is raised."""

from contextlib import suppress
from typing import Any

from ...errors import InputError
from ..columns.names import match_names
from ..columns.resolver import Context
from ..columns.table import Columns
from ..columns.times import SPREADSHEET_DAYS, any_time
from ..columns.units import POSSIBLE
from ..read_options import ReadOptions
from .headings import split
from .lines import cut_whole_lines
from .opening import MAX_BYTES, Opening
from .row_parser import RowParser
from .tables import TableDecoder

MAX_LINE_BYTES = 4096
MAX_WAITING_LINES = 20_000
_SAMPLE_ROWS = (30, 120, 600, 3000)
"""The numbers of rows at which the layout is tried, if the first row did not show it."""
_TRACK_ROWS, _GRAIN_ROWS = (2, 3, 5, 9, 17), 120
"""The sample sizes at which the units are chosen again. A few steps of the track tell inches from
centimetres, but only minutes of grain show a swath in feet, a bushel or silage."""


class _WireOpening(Opening):
    """When the buffer is full the oldest lines are dropped, and `problem` says why."""

    problem: str | None = None

    def _try_all_rows(self) -> RowParser | None:
        return self._try_rows(self.lines[self._above :])

    def _try_sample(self, text: str) -> RowParser | None:
        is_full, parser = len(self.lines) >= MAX_WAITING_LINES or self._bytes > MAX_BYTES, None
        if self.heading is None:
            self.problem = "no header line has come: give the columns with --columns"
        elif is_full or len(self.lines) - self._above in _SAMPLE_ROWS:
            parser = self._try_all_rows()
        elif self._one_row_suffices(text):
            parser = self._try_rows(self.lines[-1:])
        if is_full and parser is None:
            self.lines = self.lines[len(self.lines) // 2 :]
            self._bytes, self._above = sum(map(len, self.lines)), 0
        return parser

    def _try_rows(self, sample: list[bytes]) -> RowParser | None:
        try:
            return self.parser(sample)
        except InputError as error:
            self.problem = str(error)
            return None

    def _one_row_suffices(self, text: str) -> bool:
        """Whether each unit is stated and each cell plainly written."""
        assert self.heading
        cells = split(text, self.heading.separator)
        if self.heading.form or len(cells) != len(self.heading.names):
            return self.heading.form is not None
        try:
            for quantity, (match, *_) in match_names(self.heading.names, self._options).items():
                cell = cells[match.place]
                if quantity in ("time", "date"):
                    if SPREADSHEET_DAYS[0] < any_time(cell) < SPREADSHEET_DAYS[1]:
                        return False
                elif quantity in (*POSSIBLE, "lon", "lat", "x", "y"):
                    float(cell or 0)
                    told = match.unit or (quantity == "yield" and self._options.yield_unit)
                    if match.units and not told:
                        return False
        except (ValueError, InputError):
            return False
        return True


class WireTextDecoder(TableDecoder):
    """A line that cannot be read yet comes out as bytes at once, `problem` says why, and its record
    follows when it can be read. The layout is kept when the line breaks.

    `positioned=False` accepts rows without coordinates or a width.
    """

    _opening: _WireOpening

    def __init__(self, options: ReadOptions | None = None, *, positioned: bool = True) -> None:
        super().__init__(options, Context(positioned=positioned))
        self._rest, self._is_overlong = b"", False
        self._unit_sample: list[bytes] | None = None
        """The rows that the units are chosen by, until there are enough of them."""

    @property
    def problem(self) -> str | None:
        return None if self.parser else self._opening.problem

    def _new_opening(self) -> _WireOpening:
        return _WireOpening(self._options, self._context, self._text)

    def _text(self, line: bytes) -> str:
        return line.decode(errors="replace")

    def _columns(self, cells: dict[str, Any]) -> Columns:
        return self.layouts[-1].convert(cells, needs_bushel=False)

    def _take_bytes(self, data: bytes, final: bool) -> None:
        block, self._rest = cut_whole_lines(self._rest + data)
        for line in block.splitlines():
            if self._is_overlong or len(line) >= MAX_LINE_BYTES:
                self._pass_on_in_pieces(line)
            else:
                self._take_line(line)
            self._is_overlong = False
        # A line that broke off at "42" may have meant 4200, and an endless one must fill no buffer.
        lost = len(self._rest) - (0 if final else len(self._rest) % MAX_LINE_BYTES)
        self._pass_on_in_pieces(self._rest[:lost])
        self._rest, self._is_overlong = (
            self._rest[lost:],
            not final and (self._is_overlong or lost > 0),
        )

    def _pass_on_in_pieces(self, line: bytes) -> None:
        for start in range(0, len(line), MAX_LINE_BYTES):
            self._pass_on(line[start : start + MAX_LINE_BYTES])

    def _take_opening_line(self, line: bytes) -> None:
        if parser := self._opening.add(line):
            *passed_on, last = self._begin_table(parser)
            self._unit_sample = None if parser.layout.saw_grain else []
            self._parsed += filter(None, (parser.parse(self._text(each)) for each in passed_on))
            self._take_line(last)
        elif self._opening.lines and self._opening.lines[-1] is line:
            self._pass_on(line)

    def _take_row(self, row: list[Any], line: bytes) -> None:
        if self._unit_sample is not None:
            self._check_units(self._unit_sample, row, line)
        self._parsed.append(row)

    def _check_units(self, sample: list[bytes], row: list[Any], line: bytes) -> None:
        """Choose the units as for a file, from a growing sample, without holding a row back."""
        layout, has_form = self.layouts[-1], self.heading and self.heading.form
        cells = dict(zip(layout.columns, row, strict=True))
        has_grain = cells.get("yield", cells.get("flow", 0)) > 0
        shows_track = len(sample) < _TRACK_ROWS[-1] and cells.get("distance", 0) > 0
        if sample and not (has_grain or shows_track):
            return
        sample.append(line)
        is_complete = len(sample) == _TRACK_ROWS[-1] + _GRAIN_ROWS
        if is_complete or (has_form and len(sample) in _TRACK_ROWS):
            self._convert()
            with suppress(InputError):
                layout.adopt_units(self._opening.parser(sample).layout)
        if is_complete:
            self._unit_sample = None
