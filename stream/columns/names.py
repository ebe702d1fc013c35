"""From a column's name to the quantity it may hold, by the table in names.toml."""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ..crops import find_crop
from ..errors import InputError, SettingsError
from ..read_options import ReadOptions
from ..record import MoistureBasis, Record
from ..words import squeezed, words
from .units import SPELLINGS, UNITS, Unit, find_unit, shortened

TABLE = tomllib.loads(Path(__file__).with_name("names.toml").read_text(encoding="utf-8"))
QUANTITIES = tuple(dict.fromkeys(entry["quantity"] for entry in TABLE["column"]))
OWN_NAMES = frozenset(map(squeezed, ("time", "raw_kg_ha", *Record._fields)))
"""Plain CSV's, which mean just what they say."""
MAX_NAME_LENGTH = 80
_SHORTENED_LENGTHS = range(7, 11)
"""Shapefiles cut names to ten characters, and R squeezes them to as few as seven."""
_AXIS_UNITS = re.compile(r"(deg|degrees|dd|decimaldegrees|wgs84|m|ft)$")


class Match(NamedTuple):
    """One way to read a column."""

    quantity: str
    rank: tuple[int, ...]
    """The lower, the better among the columns of this quantity."""
    units: tuple[Unit, ...] = ()
    """The units that it may be in."""
    stated: bool = False
    """Whether the source or the user gave the unit."""
    basis: MoistureBasis = "as-logged"
    name: str = ""
    place: int = -1
    forced: bool = False
    """Whether the user chose the column."""

    def in_unit(self, unit: Unit | None) -> "Match":
        return self._replace(units=(unit,), stated=True) if unit else self


def _known_names() -> dict[str, Match]:
    known: dict[str, Match] = {}
    for group, entry in enumerate(TABLE["column"]):
        quantity = entry["quantity"]
        units = tuple(
            unit for unit in UNITS.get(quantity, ()) if unit.name in entry.get("units", ())
        )
        for place, name in enumerate(entry["names"].split(",")):
            match = Match(quantity, (group, place), units, basis=entry.get("basis", "as-logged"))
            known.setdefault(squeezed(name), match)
    return known


_KNOWN = _known_names()


def _consonants(name: str) -> str:
    return name[:1] + re.sub("[aeiou]", "", name[1:])


_SKELETONS = sorted((_consonants(name), name) for name in _KNOWN)


def _spelled_out(stem: str, cut: bool) -> Iterator[Match]:
    """The known names that give `stem` when stripped of vowels and, if `cut`, cut short."""
    skeleton = _consonants(stem)
    first = bisect_left(_SKELETONS, (skeleton, ""))
    last = bisect_left(_SKELETONS, (skeleton + ("~" if cut else " "), ""))
    for name in sorted((name for _, name in _SKELETONS[first:last]), key=len):
        letters = iter(name)
        if all(letter in letters for letter in stem):
            yield _KNOWN[name]


def _with_suffix(match: Match, suffix: str) -> Match | None:
    """`match`, if what follows its name is nothing or a unit that suits it."""
    if match.quantity in ("lon", "lat", "x", "y"):
        return match if not suffix or _AXIS_UNITS.match(suffix) else None
    if not suffix:
        return match if match.units or match.quantity != "yield" else None
    unit = SPELLINGS.get(match.quantity, {}).get(shortened(suffix))
    return match.in_unit(unit) if unit else None


@lru_cache(maxsize=1024)
def match_name(name: str) -> Match | None:
    """What a name stands for: `Yld Mass(Dry)(tonne/ha)`, `dstnc_f`, `Wheat yield 2019`..."""
    parts = words(name) if len(name) <= MAX_NAME_LENGTH else []
    whole = "".join(parts)
    splits = [(whole[:cut], whole[cut:]) for cut in range(len(whole), 0, -1)]
    readings = [(_KNOWN[stem], suffix) for stem, suffix in splits if stem in _KNOWN]
    if len(name) in _SHORTENED_LENGTHS:
        readings += [
            (match._replace(rank=(*match.rank, 1)), suffix)
            for stem, suffix in splits
            if len(stem) >= 5
            for match in _spelled_out(stem, cut=len(name) == 10 or "_" in name)
        ]
    for match, suffix in readings:
        if found := _with_suffix(match, suffix):
            return found.in_unit(find_unit(found.quantity, "%") if "%" in name else None)
    plain = [part for part in parts if not (find_crop(part) or re.fullmatch(r"\d\d|\d{4}", part))]
    found = match_name(" ".join(plain)) if len(plain) < len(parts) else None
    if found and found.quantity == "yield":
        return found._replace(rank=(*found.rank, 2))
    return None


def match_names(
    names: Sequence[str], options: ReadOptions, units: Mapping[str, str] | None = None
) -> dict[str, list[Match]]:
    """By quantity, the columns that may hold it, best first. `units` are by column name."""
    chosen = _chosen_columns(names, options)
    taken = {match.place for match in chosen.values() if match}
    found: dict[str, list[Match]] = {}
    for place, name in enumerate(names):
        match = match_name(name.strip())
        if match and match.quantity not in chosen and place not in taken:
            found.setdefault(match.quantity, []).append(match._replace(name=name, place=place))
    found |= {quantity: [match] for quantity, match in chosen.items() if match}
    for quantity, matches in found.items():
        matches.sort(key=lambda match: match.rank)
        for at, match in enumerate(matches):
            if units and not match.stated:
                matches[at] = match.in_unit(find_unit(quantity, units.get(match.name, "")))
    return found


def named_unit(quantity: str, text: str) -> Unit:
    """The unit that a user asked for."""
    unit = find_unit(quantity, text)
    if unit is None:
        choices = ", ".join(unit.name for unit in UNITS.get(quantity, ())) or "none: it has no unit"
        raise SettingsError(f"unknown unit {text!r} for {quantity}: choose from {choices}")
    return unit


def check_options(options: ReadOptions) -> ReadOptions:
    """Refuses unknown quantities and units before anything is read."""
    _wishes(options)
    if options.yield_unit:
        named_unit("yield", options.yield_unit)
    return options


def _wishes(options: ReadOptions) -> dict[str, str]:
    """The user's `NAME[:UNIT]` by quantity, which may be given by any of its known names."""
    wished = {}
    for key, value in options.columns.items():
        if key in QUANTITIES:
            wished[key] = value
        elif match := match_name(key):
            unit = f":{match.units[0].name}" if match.stated and value and ":" not in value else ""
            wished[match.quantity] = value + unit
        else:
            raise SettingsError(f"unknown quantity {key!r}: choose from {', '.join(QUANTITIES)}")
    if options.yield_column:
        unit = f":{options.yield_unit}" if options.yield_unit else ""
        wished["yield"] = options.yield_column + unit
    return wished


def _chosen_columns(names: Sequence[str], options: ReadOptions) -> dict[str, Match | None]:
    chosen: dict[str, Match | None] = {}
    for quantity, wish in _wishes(options).items():
        name, _, unit = (wish, "", "") if wish in names or ":" not in wish else wish.rpartition(":")
        alike = (place for place, other in enumerate(names) if squeezed(other) == squeezed(name))
        place = names.index(name) if name in names else next(alike, None)
        if not name:
            chosen[quantity] = None
        elif place is None:
            raise InputError(f"it has no column {name!r}; its columns are {listed(names)}")
        else:
            match = _as_quantity(names[place], quantity)
            match = match._replace(name=names[place], place=place, forced=True)
            chosen[quantity] = match.in_unit(named_unit(quantity, unit) if unit else None)
    return chosen


def _as_quantity(name: str, quantity: str) -> Match:
    """What can be told of a column that the user says holds `quantity`."""
    match = match_name(name)
    if match and match.quantity == quantity:
        return match
    usual = (
        unit for known in _KNOWN.values() if known.quantity == quantity for unit in known.units
    )
    parts = words(name)
    endings = (find_unit(quantity, "".join(parts[at:])) for at in range(len(parts)))
    return Match(quantity, (0,), tuple(dict.fromkeys(usual))).in_unit(
        next(filter(None, endings), None)
    )


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:MAX_NAME_LENGTH]) for name in names[:40])
    return shown + ("..." if len(names) > 40 else "")
