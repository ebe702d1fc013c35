"""Lasting names. Once a folder of maps has given a name or a subfolder, it stays on that ground.

The plan names all fields afresh in every run, so a new field can shift the numbers of others.
Here a field takes its earlier name again, for as long as the words that it was made from stay
the same. A new name is numbered on until it is one that no other ground has had.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import NamedTuple

import msgspec

from ...stream.fields.naming import NameOrigin
from ...stream.folders import slug
from .ground_lookup import LEAST_SHARE, fields_on, marking_points
from .index import GivenName
from .planning import PlannedField


class Named(NamedTuple):
    fields: list[PlannedField]
    """The fields under their lasting names."""
    folders: list[str]
    register: list[GivenName]


class _Earlier(NamedTuple):
    """A name that was given on a field's ground. The likeliest to be the field's sorts first."""

    is_other_year: bool
    is_other_log: bool
    days_apart: float
    missed_share: float
    entry: int


class _Claim(NamedTuple):
    again: list[tuple[_Earlier, str]]
    """The earlier names that still fit."""
    fresh: Iterable[str]
    on_ground: Collection[int]
    """The entries of the register that are on its ground, whose names it may therefore take."""
    is_stated: bool = False
    """A name that the user states is given even if other ground has had it."""


def with_lasting_names(
    fields: Sequence[PlannedField], register: Sequence[GivenName], foreign: Collection[str]
) -> Named:
    """`foreign` are the names of the files and folders that are in the way."""
    earlier: list[list[_Earlier]] = [[] for _ in fields]
    for entry, held in enumerate(fields_on([given.points for given in register], fields)):
        given = register[entry]
        for place, points in held.items():
            field, share = fields[place], len(points) / len(given.points)
            if share >= LEAST_SHARE:
                differs = given.year != field.plan.year, given.source not in field.mapped_sources
                days = abs(given.day - (field.plan.day or 0))
                earlier[place].append(_Earlier(*differs, days, 1 - share, entry))
    grounds = _ground_names(fields, earlier, register)
    keys = [_name_key(field, ground) for field, ground in zip(fields, grounds, strict=True)]
    names = _allot(
        [_name_claim(*each, register) for each in zip(fields, grounds, keys, earlier, strict=True)],
        [given.name if given.points else None for given in register],
    )
    folders = _allot(
        [_folder_claim(name, own, register) for name, own in zip(names, earlier, strict=True)],
        [given.folder if given.points else None for given in register],
        foreign,
    )
    updated, named = list(register), []
    for field, ground, key, own, name, folder in zip(
        fields, grounds, keys, earlier, names, folders, strict=True
    ):
        plan = field.plan
        named.append(field._replace(plan=replace(plan, name=name, ground=ground)))
        source, points = min(field.mapped_sources), marking_points(field.lon, field.lat)
        entry = GivenName(name, folder, ground, plan.year, points, source, int(plan.day or 0), key)
        entry.ground_key = plan.ground_stem
        same = [
            n for *_, n in sorted(own) if (register[n].name, register[n].folder) == (name, folder)
        ]
        if same:
            # The points stay where the name was first given, or it could creep across a farm.
            updated[same[0]] = msgspec.structs.replace(entry, points=register[same[0]].points)
        else:
            updated.append(entry)
    return Named(named, folders, updated)


def _ground_names(
    fields: Sequence[PlannedField], earlier: list[list[_Earlier]], register: Sequence[GivenName]
) -> list[str]:
    members = defaultdict(list)
    for place, field in enumerate(fields):
        members[field.plan.ground].append(place)
    claims = []
    for planned, places in members.items():
        stem = fields[places[0]].plan.ground_stem
        is_stated = any(_is_stated(fields[n]) and fields[n].plan.stem == stem for n in places)
        own = [each for place in places for each in earlier[place]]
        again = [
            (each, given.ground)
            for each in own
            if (given := register[each.entry]).ground_key == stem
            or (given.ground_key is None and not is_stated)
        ]
        if is_stated and planned == stem:
            again = []
        claims.append(_Claim(again, _numbered(planned, stem, " "), _entries(own), is_stated))
    names = _allot(claims, [given.ground if given.points else None for given in register])
    lasting = dict(zip(members, names, strict=True))
    return [lasting[field.plan.ground] for field in fields]


def _name_claim(
    field: PlannedField, ground: str, key: str, own: list[_Earlier], register: Sequence[GivenName]
) -> _Claim:
    plan, is_stated = field.plan, _is_stated(field)
    again = [
        (each, given.name)
        for each in own
        if ((given := register[each.entry]).name_key == key or not (given.name_key or is_stated))
        and not (each.is_other_year and str(given.year) in given.name)
    ]
    name = plan.name
    if plan.stem == plan.ground_stem:
        name = ground + name.removeprefix(plan.ground or "")
    return _Claim(again, _numbered(name, name, " "), _entries(own), is_stated)


def _folder_claim(name: str, own: list[_Earlier], register: Sequence[GivenName]) -> _Claim:
    again = [
        (each, given.folder)
        for each in own
        if (given := register[each.entry]).name == name
        or not (given.name_key or each.is_other_year)
    ]
    return _Claim(again, _numbered(slug(name), slug(name), "-"), _entries(own))


def _allot(
    claims: Sequence[_Claim], given: Sequence[str | None], foreign: Collection[str] = ()
) -> list[str]:
    """A different name for each claim. `given` is the name of each entry of the register."""
    holders = defaultdict(set)
    for entry, name in enumerate(given):
        holders[name and name.casefold()].add(entry)
    taken, names = {name.casefold() for name in foreign}, {}
    for is_stated in (True, False):
        places = [n for n, claim in enumerate(claims) if claim.is_stated == is_stated]
        for _, name, place in sorted((*each, n) for n in places for each in claims[n].again):
            if place not in names and name.casefold() not in taken:
                names[place] = name
                taken.add(name.casefold())
        for place in (place for place in places if place not in names):
            names[place] = next(
                name
                for name in claims[place].fresh
                if name.casefold() not in taken
                and (is_stated or holders[name.casefold()].issubset(claims[place].on_ground))
            )
            taken.add(names[place].casefold())
    return [names[place] for place in range(len(claims))]


def _name_key(field: PlannedField, ground: str) -> str:
    """The words of a name, without the year and the number that only tell it from others."""
    plan = field.plan
    words = [str(mark.value) for mark in plan.marks if mark.kind in ("crop", "cut")]
    return " ".join([ground if plan.stem == plan.ground_stem else plan.stem, *words])


def _numbered(first: str, stem: str, separator: str) -> Iterable[str]:
    return chain([first], (f"{stem}{separator}{number}" for number in count(2)))


def _entries(earlier: list[_Earlier]) -> set[int]:
    return {each.entry for each in earlier}


def _is_stated(field: PlannedField) -> bool:
    return field.plan.origin == NameOrigin.STATED
