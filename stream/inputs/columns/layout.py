"""How a table is read, and the arithmetic that turns its columns into records."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats
from ...crops import crop_name, find_crop, is_silage, standard_moisture_pct, variety_name
from ...errors import AmbiguousInputError
from ...limits import DAY_S
from ...record import MoistureBasis
from .cells import Parser, is_blank, label
from .flow_yield import yield_columns
from .positions import ToDegrees, as_they_are, on_earth
from .table import Columns, Texts, finite
from .units import POSSIBLE, Unit, in_inner_unit

_FIELDS = {
    "flow": "flow_kg_s", "speed": "speed_m_s", "width": "width_m", "distance": "distance_m",
    "interval": "interval_s", "time": "time_s", "section": "section", "elevation": "elevation_m",
    "heading": "heading_deg", "standard_moisture": "standard_moisture_pct",
    "zone": "utc_offset_s",
}  # fmt: skip
_BASIS = re.compile(r"(dry|wet|as-logged)\b(?: at (\d\d?(?:\.\d+)?)%)?")
_SERIAL = re.compile(r" ?\((\w*\d{4}\w*)\)$")
"""SMS ends a dataset's name with the monitor's serial number."""
_COUNTS = {"pass": "pass_number", "sequence": "sequence", "fix": "fix_quality"}


class Column(NamedTuple):
    place: int
    name: str
    parse: Parser | None
    """Parses one cell of text into its number. It is `None` for a column of names."""
    unit: Unit | None = None


@dataclass
class Layout:
    columns: dict[str, Column]
    """The column of each quantity. The position is always under `x` and `y`."""
    to_degrees: ToDegrees = as_they_are
    crs: str = "degrees"
    maker: str | None = None
    basis: MoistureBasis = "as-logged"
    """The moisture basis of the yield column."""
    standard_moisture_pct: float | None = None
    """What the yield column was dried to, or what a yield from flow is to be dried to."""
    crop: str | None = None
    """The crop of the rows that name no known one."""
    crop_codes: Mapping[str, str] = field(default_factory=dict)
    crop_is_product: bool = False
    silage: set[str] = field(default_factory=set)
    """The crops that were chopped whole."""
    bushels_kg: dict[str | None, float] = field(default_factory=dict)
    """Each crop's bushel, where the source's own masses show it."""
    given_bushel_kg: float | None = None
    assumed_bushel_kg: float | None = None
    """The crop table's bushel, where it was used although the source names no crop."""
    given_width_m: float | None = None
    """The user's width, for a log of flow that has none."""
    usual_crop: str | None = None
    """The crop whose bushel counts for the rows that name no crop at all."""
    interval_s: float = np.nan
    """The usual time between rows, where no column gives it."""
    saw_grain: bool = False
    """Whether the sample had enough rows with grain to show the units and the bushel."""
    used_options: set[str] = field(default_factory=set)
    """The fields of `ReadOptions` that had a say, or that agree with what the source states."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    _datasets: dict[str | None, int] = field(default_factory=dict)

    @property
    def sectioned(self) -> bool:
        """Whether a row tells of only one section of the header."""
        return {"section", "time"} <= self.columns.keys()

    def describe(self) -> dict[str, dict[str, str | None]]:
        """Return each quantity's column and unit."""
        axes = {"x": "lon", "y": "lat"}
        return {
            axes.get(quantity, quantity): {
                "column": column.name,
                "unit": self.crs if quantity in axes else column.unit and column.unit.name,
            }
            for quantity, column in self.columns.items()
        }

    def adopt_units(self, other: "Layout") -> None:
        """Take over what a larger sample of the same table has shown."""
        shared = self.columns.keys() & other.columns.keys() & {*POSSIBLE, "elevation"}
        self.columns |= {quantity: other.columns[quantity] for quantity in shared}
        self.silage, self.bushels_kg = other.silage, other.bushels_kg

    def convert(self, cells: Mapping[str, Any], needs_bushel: bool = True) -> Columns:
        """Turn parsed columns, by quantity, into record columns. No row depends on its batch.

        Bushels of an unknown crop raise `AmbiguousInputError`, or without `needs_bushel` give
        no yield.
        """
        first = next(iter(cells.values()))
        rows = len(first.codes if isinstance(first, Texts) else first)
        with np.errstate(all="ignore"):
            numbers = {
                quantity: finite(in_inner_unit(values, self.columns[quantity].unit))
                for quantity, values in cells.items()
                if not isinstance(values, Texts)
            }
            texts = {q: values.map(label) for q, values in cells.items() if q not in numbers}
            out: Columns = {_FIELDS[q]: values for q, values in numbers.items() if q in _FIELDS}
            out |= {name: _whole(numbers[q]) for q, name in _COUNTS.items() if q in numbers}
            out["lon"], out["lat"] = self._position(numbers, rows)
            if "header" in numbers:
                out["header_down"] = np.floor(numbers["header"]) % 2
            for quantity in numbers.keys() & {"moisture", "protein"}:
                pct = numbers[quantity]  # Monitors log 0 until the sensor has seen grain.
                out[f"{quantity}_pct"] = np.where((pct > 0) & (pct < 100), pct, np.nan)
            if "speed" not in numbers and {"distance", "interval"} <= numbers.keys():
                out["speed_m_s"] = finite(numbers["distance"] / numbers["interval"])
            self._add_day(out, numbers)
            self._add_names(out, texts)
            words = texts.get("crop") or Texts.same(None, rows)
            out["crop"] = words.map(self._harvested_crop)
            if "yield" in numbers:
                self._add_logged_yield(
                    out, numbers["yield"], words, texts.get("basis"), needs_bushel
                )
            else:
                if self.given_width_m:
                    logged_m = out.get("width_m", np.zeros(rows))
                    out["width_m"] = np.where(logged_m > 0, logged_m, self.given_width_m)
                out |= yield_columns(out, out["crop"].numbers(self._dried_to), self.interval_s)
        return out

    def _position(self, numbers: Mapping[str, Floats], rows: int) -> tuple[Floats, Floats]:
        if "x" not in numbers:
            return np.full(rows, np.nan), np.full(rows, np.nan)
        lon, lat = self.to_degrees(numbers["x"], numbers["y"])
        lon = np.where(numbers.get("east_west", 1) < 0, -np.abs(lon), lon)
        lat = np.where(numbers.get("north_south", 1) < 0, -np.abs(lat), lat)
        usable = on_earth(lon, lat)
        return np.where(usable, lon, np.nan), np.where(usable, lat, np.nan)

    def _add_day(self, out: Columns, numbers: Mapping[str, Floats]) -> None:
        if "date" in numbers:
            midnight = np.floor(numbers["date"] / DAY_S) * DAY_S
            if "time_s" in out:
                out["time_s"] = out["time_s"] + np.where(out["time_s"] <= DAY_S, midnight, 0)
            out["date"] = Texts.of_numbers(midnight).map(_day_name)
        elif "year" in numbers:
            years = Texts.of_numbers(numbers["year"])
            out["date"] = years.map(lambda year: f"{year:.0f}" if 1980 < year < 2200 else None)

    def _add_names(self, out: Columns, texts: Mapping[str, Texts]) -> None:
        out |= {name: texts[name] for name in ("field", "cut", "variety", "load") if name in texts}
        if "variety" in texts:
            out["variety"] = texts["variety"].map(_unless_placeholder)
        elif products := texts.get("product") or (self.crop_is_product and texts["crop"]):
            out["variety"] = products.map(variety_name)
        if "dataset" in texts and "load" not in texts:  # SMS makes a dataset of each load.
            out["load"] = texts["dataset"].map(
                lambda name: (name and _SERIAL.sub("", name)) or None
            )
        if "machine" in texts or "serial" in texts:
            out["machine"] = texts.get("machine") or texts["serial"]
        elif "dataset" in texts:
            out["machine"] = texts["dataset"].map(_serial_in)
        if "dataset" in texts and "sequence" in out:
            # Each dataset counts its rows from 1, and one machine may have several.
            runs, datasets = self._datasets, texts["dataset"]
            out["sequence"] += datasets.numbers(lambda name: runs.setdefault(name, len(runs)) * 1e7)

    def settle_silage(self, crop: str | None, kg_ha: float, moisture_pct: float) -> None:
        """Read a grain as forage if its median yield or moisture shows whole plants."""
        if crop and is_silage(crop, kg_ha, moisture_pct):
            self.silage.add(crop)
            self.used_options.add("crop")
            self.warnings.append(
                f"its {crop} is silage, by its moisture or mass: it is read as forage"
            )

    def decoded(self, word: str | None) -> str | None:
        return self.crop_codes.get(word or "", word)

    def crop_name(self, word: str | None) -> str | None:
        return crop_name(self.decoded(word), self.crop, self.crop_is_product)

    def _harvested_crop(self, word: str | None) -> str | None:
        return "forage" if self.crop_name(word) in self.silage else self.crop_name(word)

    def _bushel_kg(self, word: str | None) -> float | None:
        name = self.crop_name(word) or (None if word else self.usual_crop)
        crop = find_crop(name)
        return self.bushels_kg.get(name) or self.given_bushel_kg or (crop and crop.bushel_kg)

    def _add_logged_yield(
        self, out: Columns, values: Floats, crops: Texts, bases: Texts | None, needs_bushel: bool
    ) -> None:
        unit = self.columns["yield"].unit
        if unit and unit.per_record:
            interval_s = out.get("interval_s", self.interval_s)
            travel_m = out.get("distance_m", out.get("speed_m_s", np.nan) * interval_s)
            values = values * 10_000 / (travel_m * out.get("width_m", np.nan))
        if unit and unit.volume:
            bushel_kg = crops.numbers(self._bushel_kg)
            unknown = crops.codes[np.isnan(bushel_kg) & (values > 0)]
            if len(unknown) and needs_bushel:
                raise AmbiguousInputError(
                    f"the bushel of {crops.labels[unknown[0]]!r} is not known: pass --crop "
                    "with a crop whose bushel weighs the same, or --bushel-lb"
                )
            values = values * bushel_kg
        out["yield_kg_ha"] = finite(values)
        told = (bases or Texts.same(None, len(values))).map(lambda text: _BASIS.match(text or ""))
        out["basis"] = told.map(lambda found: found[1] if found else self.basis)
        standard = told.numbers(lambda f: float(f[2]) if f and f[2] else self.standard_moisture_pct)
        out.setdefault("standard_moisture_pct", standard)

    def _dried_to(self, name: str | None) -> float | None:
        return standard_moisture_pct(name, self.standard_moisture_pct)


def _whole(values: Floats) -> Floats:
    return np.where(np.abs(values) < 2**53, np.trunc(values) + 0.0, np.nan)


def _serial_in(dataset: str | None) -> str | None:
    return next(iter(_SERIAL.findall(dataset or "")), None)


def _unless_placeholder(variety: str | None) -> str | None:
    """Monitors log `---` or `Unknown` where the operator chose no variety."""
    return None if variety is None or is_blank(variety) else variety


def _day_name(midnight_s: float) -> str | None:
    return str(np.datetime64(int(midnight_s // DAY_S), "D")) if 3e8 < midnight_s < 1e10 else None
