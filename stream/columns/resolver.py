"""The one resolver: column names, a sample of rows and the user's options give a `Layout`."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..crops import CROPS, POUND_KG, Crop, crop_in_title, find_crop
from ..errors import AmbiguousInputError, InputError
from ..read_options import ReadOptions
from ..words import squeezed
from .cells import DAY_S, label
from .evidence import Evidence, Reading, Track, find_making
from .layout import Layout
from .names import TABLE, Match, listed, match_names, named_unit
from .positions import find_degrees
from .sample import NAMES, Cells, Sampled, sample_column, usual_decimal
from .table import Floats, typical
from .units import US

ENOUGH_TO_DOUBT = 100
"""With fewer rows, a column is believed to be what its name says."""


class Context(NamedTuple):
    """What is known of a table from outside its columns."""

    title: str = ""
    """The file's name."""
    crop: str | None = None
    units: Mapping[str, str] = {}
    """By column name."""
    geometry: tuple[int, int] | None = None
    """The places of two columns that hold the shapes' x and y."""
    crs: str | None = None
    positioned: bool = True
    """False when positions come from elsewhere, so that the table need have none."""


def missing(matches: Mapping[str, object], context: Context) -> str | None:
    """What a table with these quantities lacks to be a yield log, with the way to supply it."""
    has = matches.keys()
    if "yield" not in has and not ({"flow", "width"} <= has and {"distance", "speed"} & has):
        return "a yield (nor flow, width and distance): name it with --yield-column NAME"
    if context.positioned and not (context.geometry or {"lon", "lat"} <= has or {"x", "y"} <= has):
        return "a position: name them with --column lon=NAME --column lat=NAME"
    return None


def resolve(
    names: Sequence[str], column: Callable[[int], Cells], options: ReadOptions, context: Context
) -> Layout:
    """`column` gives the sample of the column at a place."""
    matches = match_names(names, options, context.units)
    if lack := missing(matches, context):
        raise InputError(f"no column is known to hold {lack}. Its columns are {listed(names)}")
    with np.errstate(all="ignore"):
        return _Resolver(matches, column, options, context).layout(names)


class _Resolver:
    def __init__(
        self,
        matches: dict[str, list[Match]],
        column: Callable[[int], Cells],
        options: ReadOptions,
        context: Context,
    ) -> None:
        self.matches, self.column, self.options, self.context = matches, column, options, context
        numeric = (column(found[0].place) for q, found in matches.items() if q in _MEASURES)
        self.decimal = usual_decimal(c[:50] for c in numeric if not isinstance(c, np.ndarray))
        self.orders: Sequence[str] = ()
        self.result = Layout({})

    def layout(self, names: Sequence[str]) -> Layout:
        result = self.result
        spelled = {squeezed(name) for name in names}
        for maker in TABLE["maker"]:
            if spelled & {*maker["columns"]}:
                result.maker, result.crop_codes = maker["name"], maker.get("crop_codes", {})
        position = self._position()
        found = self._other_columns()
        yields = self._sampled("yield")
        if "yield" in self.matches and not yields:
            raise InputError(f"the column {self.matches['yield'][0].name!r} does not hold numbers")
        if yields:
            found["yield"] = self._choose_yield(yields)
        if lack := missing({**found, "x": None, "y": None}, self.context):
            raise InputError(f"no column has the numbers for {lack}")
        crop = self._crop(found)
        track = _track(position, found)
        evidence = Evidence(found, track, crop)
        reading = evidence.settle(evidence.readings(_system_of_twins(yields)))
        self._drop_unbelievable(found)
        for quantity, sampled in found.items():
            if quantity in reading or quantity not in evidence.found:
                result.columns[quantity] = sampled.column(reading.get(quantity))
            elif typical(sampled.values) > 0:
                result.notes.append(
                    f"{sampled.match.name!r} was left unread, as nothing tells its unit: "
                    f'pass --column "{quantity}={sampled.match.name}:UNIT"'
                )
        if yields:
            self._explain_yield(found["yield"], yields, evidence, reading)
        else:
            self._prepare_flow(track)
        return result

    def _sampled(self, quantity: str) -> list[Sampled]:
        """The columns that do hold a quantity, those with values first."""
        found = []
        for match in self.matches.get(quantity, ()):
            sampled = sample_column(match, self.column(match.place), self.decimal, self.orders)
            if sampled is None and match.forced:
                raise InputError(f"the column {match.name!r} cannot be read as {quantity}")
            if sampled is None:
                self.result.notes.append(f"{match.name!r} could not be read as {quantity}")
            else:
                found.append(sampled)
        if quantity in NAMES:
            return found
        return sorted(found, key=lambda sampled: not (np.abs(sampled.values) > 0).any())

    def _position(self) -> tuple[Floats, Floats] | None:
        """Settles the coordinates, and returns the sample's in degrees."""
        pairs = [
            (across[0], up[0], None)
            for axes in (("lon", "lat"), ("x", "y"))
            for across, up in [map(self._sampled, axes)]
            if across and up
        ]
        if self.context.geometry:
            x, y = (
                Sampled(Match("x", (), name="geometry", place=at), float, self.column(at))
                for at in self.context.geometry
            )
            pairs.insert(0, (x, y, self.context.crs))
        pairs.sort(key=lambda pair: (not pair[0].match.forced, np.isnan(pair[0].values).all()))
        questions = []
        for x, y, crs in pairs:
            named = x.match.quantity == "lon"
            try:
                convert, words = find_degrees(x.values, y.values, crs, self.options.crs, named)
            except AmbiguousInputError as question:
                questions.append(question)
                continue
            self.result.to_degrees, self.result.crs = convert, words
            self.result.columns |= {"x": x.column(), "y": y.column()}
            lon, lat = convert(x.values, y.values)
            month_first = np.mean((lon < -52) & (lat > 24)) > 0.5  # North America
            self.orders = ("mdy", "dmy") if month_first else ("dmy", "mdy")
            return lon, lat
        if self.context.positioned:
            raise questions[0] if questions else InputError("its coordinates are not numbers")
        self.orders = ("dmy", "mdy")
        return None

    def _other_columns(self) -> dict[str, Sampled]:
        if self.options.date_order:
            self.orders = (self.options.date_order,)
        found: dict[str, Sampled] = {}
        for quantity in self.matches:
            if quantity not in ("lon", "lat", "x", "y", "yield"):
                for sampled in self._sampled(quantity):
                    found.setdefault(_true_quantity(sampled), sampled)
        self.result.notes += {sampled.doubt for sampled in found.values() if sampled.doubt}
        return found

    def _choose_yield(self, yields: list[Sampled]) -> Sampled:
        if self.options.yield_unit:
            unit = named_unit("yield", self.options.yield_unit)
            suited = [sampled for sampled in yields if unit in sampled.match.units]
            if suited or not yields[0].match.stated:
                best = (suited or yields)[0]
                return best._replace(match=best.match.in_unit(unit))
            self.result.notes.append("--yield-unit was not used: the yield column states its unit")
        best = yields[0]
        rivals = [sampled for sampled in yields if sampled.match.rank == best.match.rank]
        if (
            len(
                {
                    typical(sampled.values)
                    for sampled in rivals
                    if sampled.match.units == best.match.units
                }
            )
            > 1
        ):
            lines = [
                f'  --yield-column "{rival.match.name}" has a median of {typical(rival.values):,.6g}'
                for rival in rivals
            ]
            raise AmbiguousInputError("\n".join(["it has several yields. Pass one of:", *lines]))
        return best

    def _crop(self, found: dict[str, Sampled]) -> Crop | None:
        """Settles the crop of rows that name none, and returns the sample's commonest."""
        result = self.result
        word = found["crop"].values.map(label).commonest() if "crop" in found else None
        own = find_crop(result.crop_name(word)) or find_crop(self.context.crop)
        wished = find_crop(self.options.crop)
        result.crop = find_crop(self.context.crop) and self.context.crop or self.options.crop
        if own and self.options.crop and own != wished:
            result.notes.append(f"--crop was not used where the source names its crop ({own.name})")
        if not (own or result.crop or (word and not word.isdigit())):
            titled = crop_in_title(self.context.title)
            result.crop = titled.name if titled else self.context.crop
            result.notes += [f"the crop, {titled.name}, is from the file's name"] if titled else []
        known = find_crop(result.crop)
        result.crop = known.name if known else result.crop
        return find_crop(result.crop_name(word))

    def _drop_unbelievable(self, found: dict[str, Sampled]) -> None:
        """Leaves out columns that do not mean what their names mean elsewhere."""
        grain = found["yield" if "yield" in found else "flow"].values > 0
        if "serial" in found and not found["serial"].match.forced:
            codes = found["serial"].values.codes
            if len(codes) < ENOUGH_TO_DOUBT or len(set(codes.tolist())) > 12:
                del found["serial"]
        if "dataset" in found and "sequence" in found and len(found["dataset"].values.labels) > 999:
            del found["dataset"]
        for quantity in ("header", "fix"):
            if quantity in found and not found[quantity].match.forced:
                values = found[quantity].values[grain]
                off = values % 2 == 0 if quantity == "header" else values == 0
                if len(values) >= ENOUGH_TO_DOUBT and off.mean() > 0.7:
                    name = found.pop(quantity).match.name
                    self.result.notes.append(
                        f"{name!r} was left unread: it is off while grain flows"
                    )

    def _prepare_flow(self, track: Track) -> None:
        result = self.result
        result.standard_moisture_pct = self.options.standard_moisture_pct
        result.interval_s = track.interval_s
        if not ({"speed", "interval"} & result.columns.keys() or result.interval_s > 0):
            raise InputError("flow gives a yield only with a speed, an interval or a time")
        result.notes.append("the yield is computed from flow, travel and width")

    def _explain_yield(
        self, chosen: Sampled, yields: list[Sampled], evidence: Evidence, reading: Reading
    ) -> None:
        """Finds the bushel and the drying behind the yield column, from the masses beside it."""
        result, unit, crop = self.result, reading["yield"], evidence.crop
        result.basis = chosen.match.basis
        logged = chosen.values * unit.factor
        masses = [evidence.wet_kg_ha(reading)] + [
            other.values * other_unit.factor
            for other in sorted(yields, key=lambda other: other.match.basis != "wet")
            for other_unit in other.match.units
            if other is not chosen and not other_unit.volume and other_unit.system == unit.system
        ]
        moisture = np.full(len(logged), np.nan)
        if "moisture" in reading:
            moisture = evidence.values["moisture"] * reading["moisture"].factor
        makings = (find_making(logged, unit.volume, mass, moisture, crop) for mass in masses)
        making = next(filter(None, makings), None)
        if making and making.dried_to_pct and result.basis != "wet":
            result.basis, result.standard_moisture_pct = "dry", making.dried_to_pct
        if not unit.volume:
            return
        if making:
            result.bushels_kg[crop] = making.bushel_kg
            if not crop or making.bushel_kg != crop.bushel_kg:
                pounds = making.bushel_kg / POUND_KG
                result.notes.append(f"its own masses show that it counts {pounds:.0f} lb a bushel")
        elif not (crop and crop.bushel_kg):
            lines = [
                f"  --crop {known.name} gives a median of {typical(logged) * known.bushel_kg:,.0f} kg/ha"
                for known in CROPS.values()
                if known.bushel_kg
            ]
            question = (
                f"{chosen.match.name!r} is a volume, whose mass depends on the crop. Pass one of:"
            )
            raise AmbiguousInputError("\n".join([question, *lines]))


_MEASURES = ("lon", "lat", "x", "y", "yield", "flow", "speed", "width", "distance", "moisture")


def _true_quantity(sampled: Sampled) -> str:
    """Exports often put a date under `Time`, or a full time under `Date`."""
    quantity = sampled.match.quantity
    if quantity not in ("time", "date"):
        return quantity
    seconds = sampled.values * (sampled.match.units[0].factor if sampled.match.units else 1)
    seconds = seconds[np.isfinite(seconds)]
    if len(seconds) < 2 or np.median(seconds) <= DAY_S:
        return quantity
    # A spreadsheet that saved only the minutes has left too little to order the rows by.
    coarse = len(np.unique(seconds)) * 10 < len(seconds) and not (seconds % 60).any()
    return "date" if coarse or not (seconds % DAY_S).any() else "time"


def _track(position: tuple[Floats, Floats] | None, found: Mapping[str, Sampled]) -> Track:
    rows = len(found["yield" if "yield" in found else "flow"].values)
    lon, lat = position or (np.full(rows, np.nan),) * 2
    time_s = np.full(rows, np.nan)
    if "time" in found:
        units = found["time"].match.units
        time_s = found["time"].values * (units[0].factor if units else 1)
    keys = [found[q].values for q in ("sequence", "time", "section") if q in found]
    keys += [found[q].values.codes for q in ("dataset", "machine", "field") if q in found]
    order = np.lexsort([np.arange(rows), *keys])
    east_m = np.diff(lon[order]) * np.cos(np.radians(lat[order][1:])) * 111_320
    step_m, step_s = np.full(rows, np.nan), np.full(rows, np.nan)
    step_m[order[1:]] = np.hypot(east_m, np.diff(lat[order]) * 111_130)
    step_s[order[1:]] = np.diff(time_s[order])
    shared = "section" in found and "time" in found
    return Track(step_m, step_s, rows / len(np.unique(time_s)) if shared else 1.0)


def _system_of_twins(yields: list[Sampled]) -> str | None:
    """A mass that is 24 to 64 times the volume beside it counts pounds to the bushel."""
    masses = [s.values for s in yields if not any(unit.volume for unit in s.match.units)]
    volumes = [s.values for s in yields if all(unit.volume for unit in s.match.units)]
    return US if masses and volumes and 24 < typical(masses[0] / volumes[0]) < 64 else None
