"""The file of weights: fields' totals and single loads, as a scale or a spreadsheet saves them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ...stream.corrections.gains.calibration_loads import Load, MassUnit
from ...stream.errors import InputError, LimitError
from ...stream.inputs.columns import cells, times
from ...stream.inputs.columns.sample import usual_decimal
from ...stream.limits import DAY_S
from ...stream.words import squeezed
from ..cleaning.settings import Weighed
from ..cleaning.weighed import Total
from .weighbridge_columns import MassColumn, TicketColumns, find_columns, mass_unit

MAX_TICKETS = 50_000
_SPREADSHEET_DAYS_TO_1970 = 25_569
_CLOCK = r"\d:\d\d(?::[\d.,]+)? ?(?:[AP]\.?M\.?)? ?"
_HAS_ZONE = re.compile(_CLOCK + r"(Z|UTC|GMT|[-+]\d\d)", re.I)
_HAS_ZONE_NAME = re.compile(_CLOCK + r"(?!GMT)[A-Z]{2,3}T\b")
_SUM_WORDS = ("total", "totals", "grandtotal", "subtotal", "sum", "summe", "suma", "gesamt")

WeighedInput = Path | str | Mapping[str, Weighed | tuple[float, float | None] | float] | None
"""What `weighed=` takes: a file, or each field's mass in kg, alone or with its moisture."""
_Ticket = TypeVar("_Ticket", Total, Load)


class Weights(NamedTuple):
    """All that the user has weighed."""

    totals: Sequence[Total] = ()
    loads: Sequence[Load] = ()

    def updated(self, later: "Weights") -> "Weights":
        """These and the later weights. A later one replaces that of the same field or records."""
        totals = {total.key: total for total in (*self.totals, *later.totals)}
        loads = {load.key: load for load in (*self.loads, *later.loads)}
        return Weights(list(totals.values()), list(loads.values()))

    def as_json(self) -> dict[str, Any]:
        return {key: [row.as_json() for row in rows] for key, rows in self._asdict().items()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Weights":
        totals = [Total.from_json(row) for row in stored.get("totals", ())]
        return cls(totals, [Load.from_json(row) for row in stored.get("loads", ())])


def read_weights(weighed: WeighedInput, date_order: str | None = None) -> Weights:
    """The totals and loads. Several rows of one field, or of one load's name, are added up."""
    if isinstance(weighed, Mapping):
        return Weights([_given_total(name, given) for name, given in weighed.items()])
    if not weighed:
        return Weights([], [])
    from .sheets import read_rows

    path = Path(weighed)
    columns, rows = find_columns(read_rows(path), path.name)
    if len(rows) > MAX_TICKETS:
        raise LimitError(f"{path.name}: it has more than the limit of {MAX_TICKETS:,} rows")
    reader, tickets = _TicketReader(columns, rows, date_order), []
    for row in rows:
        try:
            tickets.append(reader.ticket(row))
        except ValueError as error:
            shown = ", ".join(filter(None, row))[:100]
            raise InputError(f"{path.name}, in the row {shown!r}: {error}") from None
    totals = [each for each in tickets if isinstance(each, Total)]
    # A row that is pasted twice is one load. Rows of one name are the trucks that took it away.
    timed = dict.fromkeys(t for t in tickets if isinstance(t, Load) and t.start_s is not None)
    named = [each for each in tickets if isinstance(each, Load) and each.start_s is None]
    if not (totals or timed or named):
        raise InputError(f"{path}: it lists no field and no load")
    return Weights(_added_up(totals, path.name), _added_up([*timed, *named], path.name))


def _given_total(name: str, given: Any) -> Total:
    weighed = Weighed(*given) if isinstance(given, Iterable) else Weighed(given)
    if not 0 < weighed.mass_kg < math.inf or not 0 <= (weighed.moisture_pct or 0) < 100:
        raise InputError(f"the total of {name} needs a mass above 0 and a moisture below 100 %")
    moisture_pct = None if weighed.moisture_pct is None else float(weighed.moisture_pct)
    return Total(name, float(weighed.mass_kg), moisture_pct=moisture_pct)


class _TicketReader:
    """Turns rows into tickets. A bad row raises `ValueError` with the cause."""

    def __init__(
        self, columns: TicketColumns, rows: list[list[str]], date_order: str | None
    ) -> None:
        self.columns = columns
        moistures = [columns.cell(row, "moisture") for row in rows]
        self.decimals = {}
        for column in columns.masses:
            masses = [re.sub(r"[^\d.,]", "", row[column.place]) for row in rows]
            self.decimals[column] = usual_decimal([masses, moistures], otherwise="")
        dates = [columns.cell(row, role) for row in rows for role in ("date", "start", "end")]
        self.orders = [date_order] if date_order else _date_orders(dates)
        self.sum_so_far = 0.0

    def ticket(self, row: list[str]) -> Total | Load | None:
        """`None` for a row of sums, and for a load that is not weighed yet."""
        cell = partial(self.columns.cell, row)
        field, name, machine = (cells.label(cell(role)) for role in ("field", "load", "machine"))
        if squeezed(next(filter(None, row), "")) in ("", *_SUM_WORDS):
            return None
        is_timed = not (cells.is_blank(cell("start")) and cells.is_blank(cell("end")))
        column = next((c for c in self.columns.masses if not cells.is_blank(row[c.place])), None)
        if column is None and (is_timed or name or not field):
            return None
        weight = self._weight(row, column)
        if not (is_timed or name or field):
            if math.isclose(weight["mass"], self.sum_so_far, rel_tol=1e-3):
                return None
            raise ValueError("a row needs a field's name, a load's name, or a start and an end")
        self.sum_so_far += weight["mass"]
        if is_timed:
            timed = Load(**weight, machine=machine, field=field, **self._times(row))
            return timed._replace(label=_label(name, _written(timed.start_s or 0), machine))
        if name:
            named = Load(**weight, name=name, machine=machine, field=field)
            return named._replace(label=_label(name, field, machine), year=_year(cell("year")))
        return Total(field or "", **weight, year=_year(cell("year")))

    def _weight(self, row: list[str], column: MassColumn | None) -> dict[str, Any]:
        """The mass, its unit and its moisture, as the arguments of a `Total` or a `Load`."""
        if column is None:
            raise ValueError("a row needs a mass above 0")
        text = row[column.place]
        typed_unit = cells.split_unit(text)
        unit, size = mass_unit(typed_unit or column.unit or self.columns.cell(row, "unit"))
        decimal = self.decimals[column] or _assumed_decimal(text, unit, size)
        mass = _number(text.removesuffix(typed_unit), decimal)
        if column.tare is not None:
            tare = row[column.tare]
            mass -= _number(tare.removesuffix(cells.split_unit(tare)), decimal)
        if not 0 < mass < math.inf:
            raise ValueError("a row needs a mass above 0")
        moisture_pct = _number(self.columns.cell(row, "moisture"), decimal, "moisture", "%")
        if moisture_pct < 1:  # A spreadsheet holds 14.5 % as 0.145.
            moisture_pct *= 100
        if moisture_pct < 0 or moisture_pct >= 100:
            raise ValueError("a moisture must be from 0 to below 100 %")
        known_pct = None if math.isnan(moisture_pct) else moisture_pct
        return {"mass": mass * size, "unit": unit, "moisture_pct": known_pct, "dry": column.dry}

    def _times(self, row: list[str]) -> dict[str, Any]:
        date, start, end, end_date = (
            self.columns.cell(row, role) for role in ("date", "start", "end", "end_date")
        )
        if cells.is_blank(start) or cells.is_blank(end):
            raise ValueError("a load needs both its start and its end")
        if _HAS_ZONE_NAME.search(f"{start} {end}"):
            raise ValueError("write the time zone as its offset, such as -05:00, or leave it out")
        first, *other = (_span_s(date, start, end_date or date, end, o) for o in self.orders)
        if first[1] <= first[0]:
            raise ValueError("a load must end after its start")
        return {
            "start_s": first[0],
            "end_s": first[1],
            "zoned": self.columns.in_utc or bool(_HAS_ZONE.search(start)),
            "swapped_s": other[0][0] - first[0] if other else 0.0,
        }


def _assumed_decimal(cell: str, unit: MassUnit, size_kg: float) -> str:
    """The decimal mark where no cell proves it: 61.250 and 61,250 are 61,250 kg, but 61¼ t."""
    if unit == "bu":
        return "."
    if size_kg > 100:
        return "," if "," in cell else "."
    return "," if "." in cell else "."


def _number(cell: str, decimal: str, *quantity_and_unit: str) -> float:
    try:
        return cells.number(cell.strip(), decimal, *quantity_and_unit)
    except ValueError:
        raise ValueError(f"{cell} is no number") from None


def _year(cell: str) -> int | None:
    if cells.is_blank(cell):
        return None
    if not re.fullmatch(r"(19|20)\d\d(\.0+)?", cell):
        raise ValueError(f"{cell} is no year of four digits")
    return int(cell[:4])


def _date_orders(dates: list[str]) -> list[str]:
    """The orders of day and month that read the most dates. If both do, the logs will decide."""
    if any(re.match(r"\d+\.\d+\.", date) for date in dates):
        return ["dmy"]  # No country writes the month first with points.
    unread = {
        order: sum(math.isnan(cells.or_nan(partial(_time_s, order=order), d)) for d in set(dates))
        for order in ("dmy", "mdy")
    }
    return [order for order, count in unread.items() if count == min(unread.values())]


def _span_s(date: str, start: str, end_date: str, end: str, order: str) -> tuple[float, float]:
    start_s, end_s = (_time_s(cell, order) for cell in (start, end))
    if ":" not in start + end and times.SPREADSHEET_DAYS[0] < start_s < times.SPREADSHEET_DAYS[1]:
        # Half a second is no load, so these are a spreadsheet's days and not a monitor's seconds.
        if end_s - start_s < 0.5:
            start_s, end_s = (
                round((s - _SPREADSHEET_DAYS_TO_1970) * DAY_S) for s in (start_s, end_s)
            )
        return start_s, end_s
    if ":" not in end and end_s > DAY_S * 365 and end_s % DAY_S == 0:
        end_s += DAY_S  # A date alone means all of that day.
    only_clocks = [abs(each) < 2 * DAY_S for each in (start_s, end_s)]
    if only_clocks[0] and date:
        start_s += _midnight_s(date, order)
    if only_clocks[1] and ":" in end:
        # The end is the first such time of day after the start, unless it has a date of its own.
        dated_s = end_s + _midnight_s(end_date, order) if end_date != date else None
        end_s = dated_s or start_s + (end_s - start_s + DAY_S / 2) % DAY_S - DAY_S / 2
    return start_s, end_s


def _midnight_s(date: str, order: str) -> float:
    """The start of a day that is written out, or counted as a spreadsheet does, or as 20240718."""
    if re.fullmatch(r"\d{5}(\.0*)?", date):
        return (float(date) - _SPREADSHEET_DAYS_TO_1970) * DAY_S
    return _time_s(re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", date), order) // DAY_S * DAY_S


def _time_s(cell: str, order: str) -> float:
    try:
        return (
            float(cell) if re.fullmatch(r"\d+(\.\d+)?", cell) else times.written_time(cell, order)
        )
    except ValueError:
        raise ValueError(f"{cell} is no date or time") from None


def _written(time_s: float) -> str:
    if not 0 <= time_s < 1e10:
        raise ValueError("its start is no time of a harvest")
    moment = datetime.fromtimestamp(time_s, UTC)
    return f"{moment:%H:%M}" if time_s < DAY_S else f"{moment:%Y-%m-%d %H:%M}"


def _label(*names: str | None) -> str:
    first, *others = filter(None, names)
    first = f"load {first}" if first.isdigit() else first
    return f"{first} ({', '.join(others)})" if others else first


def _added_up(tickets: Sequence[_Ticket], file: str) -> list[_Ticket]:
    by_key: dict[Any, list[_Ticket]] = {}
    for ticket in tickets:
        by_key.setdefault(ticket.key, []).append(ticket)
    added = []
    for first, *others in by_key.values():
        if any((each.unit, each.dry) != (first.unit, first.dry) for each in others):
            name = first.label if isinstance(first, Load) else first.field
            raise InputError(
                f"{file}: the rows of {name} mix bushels with weights, or dry with wet"
            )
        tested = [(t.mass, t.moisture_pct) for t in (first, *others) if t.moisture_pct is not None]
        tested_mass = sum(mass for mass, _ in tested)
        moisture_pct = sum(mass * pct for mass, pct in tested) / tested_mass if tested else None
        mass = first.mass + sum(each.mass for each in others)
        added.append(first._replace(mass=mass, moisture_pct=moisture_pct) if others else first)
    return added
