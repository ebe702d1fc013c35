"""Finds the quantity that a column's name stands for, by the table in names.toml."""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ...crops import find_crop
from ...errors import InputError, SettingsError
from ...record import MoistureBasis, Record
from ...words import squeezed, words
from ..read_options import ReadOptions
from .units import METRIC, UNITS, Unit, find_units

TABLE = tomllib.loads(Path(__file__).with_name("names.toml").read_text(encoding="utf-8"))
QUANTITIES = tuple(dict.fromkeys(kind.split()[0] for kind, _, _ in TABLE["columns"]))
OWN_NAMES = frozenset(map(squeezed, ("time", "raw_kg_ha", *Record._fields)))
"""The column names of plain CSV, whose meaning is never second-guessed."""
MAX_NAME_LENGTH = 80
GUESSED = (len(TABLE["columns"]),)
"""The rank of a yield whose name is not known, but holds a word for yield."""
_SHORTENED_LENGTHS = range(7, 11)
"""Shapefiles cut names to ten characters, and R abbreviates them to as few as seven."""
_AXIS_UNITS = re.compile(
    r"(degrees?|degres?|degr?|grad(os|en|i)?|graus|dd|dec|decimal(es)?|dezimal|"
    r"wgs(19)?84|epsg4326|4326|m|meters|metres|ft)*"
)
_FILLER, _NOT_YIELD = (frozenset(words(TABLE[key])) for key in ("filler", "not_yield"))
_OTHER_WORK = tuple(squeezed(name)[:9] for name in TABLE["other_work"].split(","))
_SYNONYMS = {word: same for same, others in TABLE["synonyms"].items() for word in words(others)}


class Match(NamedTuple):
    """One way to read a column."""

    quantity: str
    rank: tuple[int, ...]
    """Orders the columns of one quantity. The lowest rank is the best."""
    units: tuple[Unit, ...] = ()
    """The units that it may be in."""
    stated: bool = False
    """Whether the source or the user named the unit."""
    basis: MoistureBasis = "as-logged"
    name: str = ""
    place: int = -1
    forced: bool = False
    """Whether the user chose the column."""

    @property
    def unit(self) -> Unit | None:
        return self.units[0] if len(self.units) == 1 else None

    def in_units(self, units: Sequence[Unit]) -> "Match":
        return self._replace(units=tuple(units), stated=True) if units else self


def _gist(parts: Sequence[str]) -> frozenset[str]:
    return frozenset(_SYNONYMS.get(part, part) for part in parts if part not in _FILLER)


def _consonants(name: str) -> str:
    return name[:1] + name[1:].translate(dict.fromkeys(b"aeiou"))


def _index() -> tuple[dict[str, list[Match]], dict[frozenset[str], list[Match]]]:
    by_name, by_gist = {}, {}
    for group, (kind, unit_names, names) in enumerate(TABLE["columns"]):
        quantity, basis, *_ = *kind.split(), "as-logged"
        units = tuple(unit for unit in UNITS.get(quantity, ()) if unit.name in unit_names.split())
        for place, parts in enumerate(map(words, names.split(","))):
            match = Match(quantity, (group, place), units, basis=basis)
            by_name.setdefault("".join(parts), []).append(match)
            # "Grain type" is the crop and "mass" the flow, but "type" and "actual mass" are not.
            if len(gist := _gist(parts)) > 1 or (len(parts) == 1 and parts != ["mass"]):
                by_gist.setdefault(gist, []).append(match)
    return by_name, by_gist


_BY_NAME, _BY_GIST = _index()
_SKELETONS = sorted((_consonants(name), name) for name in _BY_NAME)


@lru_cache(maxsize=1024)
def match_name(name: str) -> Match | None:
    """Return what a name stands for: `Yld Mass(Dry)(tonne/ha)`, `dstnc_f`, `Wheat yield 2019`..."""
    if len(name) > MAX_NAME_LENGTH:
        return None
    parts = words(re.sub("(?<=[a-z]{2})(?=[A-Z])", " ", name))
    whole = "".join(parts)
    splits = [(whole[:cut], whole[cut:]) for cut in range(len(whole), 0, -1)]
    exact = ((match, rest) for stem, rest in splits for match in _BY_NAME.get(stem, ()))
    for match, rest in chain(exact, _by_abbreviation(name, splits), _by_words(parts)):
        if found := _with_unit(match, rest):
            return found.in_units(find_units(found.quantity, "%") if "%" in name else ())
    return None


def _with_unit(match: Match, rest: str) -> Match | None:
    """Return `match` if the rest of the name is a unit that suits it, or it needs none."""
    if match.quantity in ("lon", "lat", "x", "y"):
        return match if _AXIS_UNITS.fullmatch(rest) else None
    if not rest:
        return match if match.units or match.quantity not in UNITS.keys() - {"time"} else None
    # `Rinde_t` is no short ton, since that name is only used with metric units.
    is_metric = {unit.system for unit in match.units} == {METRIC}
    units = find_units(match.quantity, rest)
    metric = [unit for unit in units if is_metric and unit.system == METRIC]
    is_vague = not match.units and rest in ("t", "dt", "sc")  # `Prod_t` may be a total.
    return match.in_units(metric or units) if units and not is_vague else None


def _by_abbreviation(name: str, splits: list[tuple[str, str]]) -> Iterator[tuple[Match, str]]:
    """Yield the known names that give the start of `name` when stripped of vowels, or cut short."""
    end = "~" if len(name) == 10 or "_" in name else " "
    for stem, rest in splits if len(name) in _SHORTENED_LENGTHS else ():
        first = bisect_left(_SKELETONS, (_consonants(stem), ""))
        last = bisect_left(_SKELETONS, (_consonants(stem) + end, ""))
        names = sorted((known for _, known in _SKELETONS[first:last] if len(stem) >= 5), key=len)
        found = [m for known in names if re.match(".*".join(stem), known) for m in _BY_NAME[known]]
        for match in found:
            # The cut may have taken the word that told wet from dry.
            bases = {other.basis for other in found if other.quantity == match.quantity}
            basis = "as-logged" if {"dry", "wet"} <= bases else match.basis
            yield match._replace(rank=(*match.rank, 1), basis=basis), rest


def _by_words(parts: list[str]) -> Iterator[tuple[Match, str]]:
    """Yield the known names that these words paraphrase, each with what may be its unit."""
    undated = [part for part in parts if not re.fullmatch(r"\d\d|\d{4}", part)]
    plain = [part for part in undated if not find_crop(part)]
    allowed = ["yield"] if undated != parts else UNITS if plain != parts else QUANTITIES
    for cut in range(1, len(plain) + 1):
        for match in _BY_NAME.get("".join(plain[:cut])) or _BY_GIST.get(_gist(plain[:cut]), ()):
            if match.quantity in allowed:
                yield match._replace(rank=(*match.rank, 2)), "".join(plain[cut:])
    for cut in range(len(plain) + 1):
        head, rest = plain[:cut], "".join(plain[cut:])
        stems = [stem for stem in words(TABLE["yield_stems"]) if stem in "".join(head)]
        if (stems and not _NOT_YIELD & {*head}) or (not head and len(plain) > 1):  # As in `bu_ac`.
            basis = next((word for word in ("dry", "wet") if word in _gist(head)), "as-logged")
            known = _BY_NAME.get(stems[0] if stems else "", _BY_NAME["yield"])[0]
            yield known._replace(rank=GUESSED, basis=basis), rest


def _as_twin(name: str, earlier: Sequence[str]) -> Match | None:
    """Match `Masa_de__1`, a shapefile's name for the second of two columns cut to `Masa_de_re`."""
    twin = re.fullmatch(r"(.{8})\D\d", name)
    firsts = (n for n in earlier if twin and re.fullmatch(re.escape(twin[1]) + r".\D", n))
    match = match_name(next(firsts, ""))
    return match._replace(rank=(*match.rank, 3)) if match and match.quantity == "yield" else None


def match_names(
    names: Sequence[str], options: ReadOptions, units: Mapping[str, str] | None = None
) -> dict[str, list[Match]]:
    """Return each quantity's possible columns, best first. `units` are by column name."""
    chosen = {q: _chosen_column(names, q, wish) for q, wish in _wishes(options).items()}
    taken = {match.place for matches in chosen.values() for match in matches}
    found: dict[str, list[Match]] = {}
    for place, name in enumerate(names):
        match = _as_twin(name, names[:place]) or match_name(name.strip())
        if match and match.quantity not in chosen and place not in taken:
            found.setdefault(match.quantity, []).append(match._replace(name=name, place=place))
    known = [match for match in found.get("yield", ()) if match.rank != GUESSED]
    if known or found.keys() >= {"flow", "width"} or names_other_work(names):
        found["yield"] = known
    return {
        quantity: [
            m if m.stated else m.in_units(find_units(quantity, (units or {}).get(m.name, "")))
            for m in sorted(matches, key=lambda match: match.rank)
        ]
        for quantity, matches in (found | chosen).items()
        if matches
    }


def names_other_work(names: Sequence[str]) -> bool:
    """Whether a column tells of sowing, spreading or spraying."""
    return any(squeezed(name).startswith(_OTHER_WORK) for name in names)


def named_units(quantity: str, text: str) -> tuple[Unit, ...]:
    """Return the units that a user's spelling may mean."""
    if not (units := find_units(quantity, text)):
        choices = ", ".join(unit.name for unit in UNITS.get(quantity, ())) or "none: it has no unit"
        raise SettingsError(f"unknown unit {text!r} for {quantity}: choose from {choices}")
    return units


def check_options(options: ReadOptions) -> ReadOptions:
    """Refuse unknown quantities and units before anything is read."""
    _wishes(options)
    if options.yield_unit:
        named_units("yield", options.yield_unit)
    return options


def _wishes(options: ReadOptions) -> dict[str, str]:
    """Return the user's `NAME[:UNIT]` by quantity, which may be given by any of its known names."""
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
    return wished | ({"product": ""} if "crop" in wished else {})


def _chosen_column(names: Sequence[str], quantity: str, wish: str) -> list[Match]:
    """Return the column that the user gave for a quantity; none for an empty name."""
    name, _, unit = (wish, "", "") if wish in names or ":" not in wish else wish.rpartition(":")
    if not name:
        return []
    alike = (other for other in names if squeezed(other) == squeezed(name))
    if (found := name if name in names else next(alike, None)) is None:
        raise InputError(f"it has no column {name!r}; its columns are {quoted_names(names)}")
    match = match_name(found)
    if not match or match.quantity != quantity:
        usual = " ".join(units for kind, units, _ in TABLE["columns"] if quantity in kind.split())
        names_of_units = {name for name in usual.split() if not name.startswith("bale")}
        units = [unit for unit in UNITS.get(quantity, ()) if unit.name in names_of_units]
        endings = (find_units(quantity, "".join(words(found)[at:])) for at in range(len(found)))
        match = Match(quantity, (0,), tuple(units)).in_units(next(filter(None, endings), ()))
    match = match._replace(name=found, place=names.index(found), forced=True, rank=(0,))
    return [match.in_units(named_units(quantity, unit) if unit else ())]


def quoted_names(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:MAX_NAME_LENGTH]) for name in names[:40])
    return shown + ("..." if len(names) > 40 else "")
