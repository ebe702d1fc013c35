"""The one resolver: column names, a sample of rows and the user's options give a `Layout`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...arrays import Floats
from ...errors import AmbiguousInputError, InputError, NoYieldError
from ...words import squeezed, words
from ..read_options import ReadOptions
from .cells import or_nan, point_axis
from .checks import drop_misnamed
from .layout import Column, Layout
from .names import GUESSED, TABLE, Match, match_names, named_units, names_other_work, quoted_names
from .positions import agrees_with, find_degrees, region_of
from .sample import ENOUGH_ROWS, ColumnSample, RawColumn, parsed, sample_column, usual_decimal
from .times import utc_offset, written_time
from .unit_choice import Choice, UnitChooser, narrowed
from .units import NORTH_AMERICA, POSSIBLE, US
from .yield_meaning import YieldMeaning
from .yields import choose_yield, system_of_twins

_AXES = ("lon", "lat", "x", "y")
_INCIDENTAL = ("elevation", "heading", "protein")
"""An unreadable cell of these quantities does not cost the row."""
_ROWS_TO_SHOW_UNITS = 20
"""With fewer rows, only the track can show that a format is not in its usual units."""


Matches = dict[str, list[Match]]
ColumnAt = Callable[[int], RawColumn]
"""Gives the sample of the column at a place."""


class Context(NamedTuple):
    """What is known of a table from outside its columns."""

    title: str = ""
    """The file's name."""
    crop: str | None = None
    units: Mapping[str, str] = {}
    """The units that metadata states, by column name."""
    geometry: tuple[int, int] | None = None
    """The places of two columns that hold the shapes' x and y."""
    crs: str | None = None
    positioned: bool = True
    """False when positions come from elsewhere, so that the table need have none."""
    format_units: Sequence[str] = ()
    """The sets of units that its format is written in, the usual one first."""


def missing(matches: Mapping[str, object], context: Context) -> str | None:
    """Return what a table with these quantities lacks to be a yield log, and how to supply it."""
    has = matches.keys()
    has_travel = not context.positioned or has & {"distance", "speed"}
    if "yield" not in has and not ("flow" in has and has_travel):
        return "a yield (nor flow, width and distance): name it with --yield-column NAME"
    placed = context.geometry or "point" in has or {"lon", "lat"} <= has or {"x", "y"} <= has
    if context.positioned and not placed:
        return "a position: name them with --column lon=NAME --column lat=NAME"
    return None


def refuse_other_work(names: Sequence[str], matches: Mapping[str, object]) -> None:
    """Refuse the logs of other operations and sensors, which a season's export also holds."""
    if "yield" in matches:
        return
    if names_other_work(names):
        raise NoYieldError("it is a log of sowing, spreading or spraying, not of a harvest")
    measures = set(words(TABLE["other_measures"]))
    others = [name for name in names if measures & {*words(name)} and "fuel" not in squeezed(name)]
    if others and "flow" not in matches:
        raise NoYieldError(
            f"it holds {quoted_names(others)}, and no known yield (see --yield-column)"
        )


def resolve_layout(
    names: Sequence[str], column: ColumnAt, options: ReadOptions, context: Context
) -> Layout:
    matches = match_names(names, options, context.units)
    refuse_other_work(names, matches)
    if lack := missing(matches, context):
        own = names[: context.geometry[0]] if context.geometry else names
        raise InputError(f"no column is known to hold {lack}. Its columns are {quoted_names(own)}")
    layout = (resolver := Resolver(matches, column, options, context)).layout
    for maker in TABLE["makers"]:
        if {*map(squeezed, names)} & {*maker["columns"]}:
            layout.maker, layout.crop_codes = maker["name"], maker.get("crop_codes", {})
    with np.errstate(all="ignore"):
        resolver.settle_columns(*resolver.settle_position())
    return layout


class Resolver:
    """Fills `layout` in, step by step."""

    def __init__(
        self, matches: Matches, column: ColumnAt, options: ReadOptions, context: Context
    ) -> None:
        self.matches, self.column, self.options, self.context = matches, column, options, context
        numeric = (column(m[0].place) for q, m in matches.items() if q in (*_AXES, *POSSIBLE))
        self.decimal = usual_decimal(c[:50] for c in numeric if not isinstance(c, np.ndarray))
        self.region: str | None = None
        self.layout = Layout({})

    def settle_position(self) -> tuple[Floats, Floats]:
        """Choose the coordinates, and returns the sample's in degrees."""
        pairs: list[tuple[ColumnSample, ColumnSample, str | None]] = []
        if places := self.context.geometry:
            matches = (Match("x", (), name="geometry", place=place) for place in places)
            x, y = (ColumnSample(match, float, self.column(match.place)) for match in matches)
            pairs.append((x, y, self.context.crs))
        for across, up in (map(self._samples, axes) for axes in (("lon", "lat"), ("x", "y"))):
            pairs += [(across[0], up[0], None)] if across and up else []
        for match in self.matches.get("point", ()):
            parsers = (partial(point_axis, axis=axis) for axis in (0, 1))
            x, y = (ColumnSample(match, p, parsed(self.column(match.place), p)) for p in parsers)
            pairs += [(x, y, None)] if np.isfinite(x.values).any() else []
        pairs.sort(key=lambda pair: (not pair[0].match.forced, np.isnan(pair[0].values).all()))
        layout, wanted, questions = self.layout, self.options.crs, []
        for x, y, crs in pairs:
            try:
                found = find_degrees(x.values, y.values, crs, wanted, x.match.quantity == "lon")
            except AmbiguousInputError as question:
                questions.append(question)
                continue
            layout.to_degrees, layout.crs = found
            if wanted and agrees_with(wanted, layout.to_degrees, x.values, y.values):
                layout.used_options.add("crs")
            layout.columns |= {"x": x.column(), "y": y.column()}
            return layout.to_degrees(x.values, y.values)
        if self.context.positioned:
            raise questions[0] if questions else InputError("its coordinates are not numbers")
        nowhere = np.full(len(self.column(next(iter(self.matches.values()))[0].place)), np.nan)
        return nowhere, nowhere

    def settle_columns(self, lon: Floats, lat: Floats) -> None:
        """Choose the other columns and their units, and finds what the yield means."""
        layout, self.region = self.layout, region_of(lon, lat)
        found: dict[str, ColumnSample] = {}
        for quantity in (q for q in self.matches if q not in (*_AXES, "point", "yield")):
            for sample in self._samples(quantity):
                found.setdefault(sample.true_quantity(), sample)
        if yields := self._samples("yield"):
            moisture = found["moisture"].values if "moisture" in found else lon * np.nan
            found["yield"] = self._yield(yields, moisture)
        elif "yield" in self.matches:
            raise InputError(f"the column {self.matches['yield'][0].name!r} does not hold numbers")
        if found.keys() & {"yield", "flow"}:
            layout.notes += drop_misnamed(found)
        if lack := missing({**found, "x": None, "y": None}, self.context):
            raise InputError("; ".join([*layout.warnings, f"no column has the numbers for {lack}"]))
        layout.warnings += [sample.warning for sample in found.values() if sample.warning]
        meaning = YieldMeaning(layout, found, self.options, self.context.crop)
        chooser = UnitChooser(found, lon, lat, meaning.crop, self.options.width_m)
        if self.context.positioned and not yields:
            self._settle_width(chooser)
        choice = chooser.settle(self._unit_choices(chooser, system_of_twins(yields)))
        self._add_columns(found, choice)
        layout.used_options |= self._used_options(found)
        layout.interval_s = chooser.usual_interval_s
        layout.saw_grain = (chooser.grain > 0).sum() >= ENOUGH_ROWS
        if yields:
            meaning.settle_conversion(yields, chooser, choice, self.context.title)
        else:
            layout.standard_moisture_pct = self.options.standard_moisture_pct
            timed = {"speed", "interval"} & layout.columns.keys() or layout.interval_s > 0
            if self.context.positioned and not timed:
                raise InputError("flow gives a yield only with a speed, an interval or a time")
            layout.notes.append("the yield is computed from flow, travel and width")
        meaning.settle_silage(chooser, choice)

    def _settle_width(self, chooser: UnitChooser) -> None:
        """Use `--width-m` where the monitor left its width out, empty or at 0."""
        if "width" in chooser.found:
            shows_grain = (chooser.grain > 0).sum() >= ENOUGH_ROWS
            if chooser.medians["width"] > 0 or not shows_grain:
                return
        if not self.options.width_m:
            raise AmbiguousInputError(
                "it logs a flow, but no yield and no width: give the header's with --width-m"
            )
        self.layout.given_width_m = self.options.width_m
        self.layout.notes.append("it logs no width, so --width-m was used")

    def _used_options(self, found: Mapping[str, ColumnSample]) -> set[str]:
        parsers = {getattr(sample.parse, "func", None) for sample in found.values()}
        return {"columns", "yield_column", *["date_order"] * (written_time in parsers)}

    def _samples(self, quantity: str) -> list[ColumnSample]:
        """Return the columns that do hold a quantity, those with values first."""
        orders = ("mdy", "dmy") if self.region == NORTH_AMERICA else ("dmy", "mdy")
        orders = (self.options.date_order,) if self.options.date_order else orders
        found = []
        for match in self.matches.get(quantity, ()):
            raw, sets = self.column(match.place), self.context.format_units
            names = " ".join(sets).split()
            usual = tuple(unit for unit in match.units if unit.name in names and not match.stated)
            match = match._replace(units=usual or match.units)
            if sample := sample_column(match, raw, self.decimal, orders):
                found.append(sample)
            elif match.forced:
                raise InputError(f"the column {match.name!r} cannot be read as {quantity}")
            else:
                told = self.layout.warnings if quantity in POSSIBLE else self.layout.notes
                told.append(f"{match.name!r} could not be read as {quantity}")
        return sorted(found, key=lambda s: bool(s.parse) and not (np.abs(s.values) > 0).any())

    def _yield(self, yields: list[ColumnSample], moisture_pct: Floats) -> ColumnSample:
        wanted = named_units("yield", self.options.yield_unit) if self.options.yield_unit else ()
        best = choose_yield(yields, wanted, moisture_pct)
        if {*wanted} & {*best.match.units}:
            self.layout.used_options.add("yield_unit")
        if best.match.rank == GUESSED:
            self.layout.warnings.append(f"{best.match.name!r} was taken for the yield, by its name")
        local = narrowed(best.match.units, lambda unit: unit.is_used_in(self.region))
        return best._replace(match=best.match._replace(units=tuple(local)))

    def _unit_choices(self, chooser: UnitChooser, system: str | None) -> list[Choice]:
        """Return the likely choices. Only in North America does a tie go to the usual units."""
        sets = self.context.format_units
        if sets and len(chooser.grain) < _ROWS_TO_SHOW_UNITS:
            return [chooser.nearest_to_track(sets[:2])]
        choices = chooser.choices(system)
        for count in (2, 1) if self.region == NORTH_AMERICA else (2,):
            names = {"s", "%", *" ".join(sets[:count]).split()}
            choices = [c for c in choices if {u.name for u in c.values()} <= names] or choices
        return choices

    def _states_zone(self, time: Column) -> bool:
        cells = self.column(time.place)
        cell = "" if isinstance(cells, np.ndarray) else cells[len(cells) // 2]
        return ":" in cell[:-6] and abs(utc_offset(cell)) > 0

    def _add_columns(self, found: Mapping[str, ColumnSample], choice: Choice) -> None:
        systems = {unit.system for unit in choice.values()} - {None}
        for quantity, sample in found.items():
            column = sample.column(choice.get(quantity))
            if quantity == "elevation" and not sample.match.stated:
                is_us = systems == {US} if systems else self.region == NORTH_AMERICA
                column = sample.column(named_units(quantity, "ft" if is_us else "m")[0])
            if quantity in _INCIDENTAL and column.parse:
                column = column._replace(parse=partial(or_nan, column.parse))
            if quantity == "time" and self._states_zone(column):
                self.layout.columns["zone"] = column._replace(parse=utc_offset, unit=None)
            if quantity in choice or quantity not in POSSIBLE:
                self.layout.columns[quantity] = column
            elif (sample.values > 0).any():
                option = f'--column "{quantity}={column.name}:UNIT"'
                self.layout.warnings.append(f"{column.name!r} is not read without {option}")
