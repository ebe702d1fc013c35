"""Give fields names that tell them apart: `Home`, `Home 2024`, `Home wheat`, `Home 2`."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from ..geo import offsets_m

MarkKind = Literal["year", "crop", "cut", "number"]
_Traits = Mapping[MarkKind, Sequence[str | int | None]]
_PLACEHOLDER = re.compile(
    r"[\W_0]*|f\d+:|\W*(n/?a|nan|none|null|unknown|unnamed|untitled|default|no name|no field"
    r"|default field|not specified|sin nombre|sem nome|sans nom|unbekannt)\W*"
)


class NameOrigin(IntEnum):
    """Where a field's name came from, from the weakest claim to the strongest."""

    FILE = 0
    """No record names the field, so it is called after a file."""
    LOGGED = 1
    SHOWN = 2
    """The box listed the field under this name while it was cut."""
    STATED = 3
    """The user said so, in the cab or in an edit."""


class Mark(NamedTuple):
    """A word that is added to a name to tell it from its namesakes."""

    kind: MarkKind
    value: str | int


class Name(NamedTuple):
    """A field's name in its parts. `str` gives it as users see it."""

    stem: str
    marks: tuple[Mark, ...] = ()

    def __str__(self) -> str:
        return " ".join([self.stem, *(str(mark.value) for mark in self.marks)])

    def marked(self, kind: MarkKind, value: str | int) -> "Name":
        return Name(self.stem, (*self.marks, Mark(kind, value)))


class FoundField(NamedTuple):
    """What a field's own records say of it."""

    name: str
    origin: NameOrigin
    year: int | None
    crop: str | None
    lon: float
    lat: float
    """A place on the field, near its middle."""
    cut: str | None = None
    day: int | None = None
    """The middle day of its harvest, since 1970."""


class NamedGround(NamedTuple):
    """A piece of ground that one or more fields were harvested on."""

    id: int
    stem: str
    origin: NameOrigin
    lon: float
    lat: float


@lru_cache(maxsize=256)
def field_name(text: str) -> str:
    """A logged name with its spacing tidied. A placeholder such as "None" becomes empty."""
    name = " ".join(text.split())
    return "" if _PLACEHOLDER.fullmatch(name.casefold()) else name


def file_stem(file: str) -> str:
    """The name of a field that only its file names: `north` for `north.csv` or `north.csv (2)`."""
    return re.sub(r"(?<=.)\.\w{1,8}( \(\d+\))?$", "", file)


def ground_names(
    fields: Sequence[FoundField], grounds: Sequence[NamedGround], by_place: bool = True
) -> list[Name]:
    """The name of each field's ground, which no other ground has.

    Namesakes count from west to east or, if they lie more that way, from north to south, so that
    their numbers are the same whichever was cut first. Without `by_place` they count by their ids.
    """
    members: dict[NamedGround, list[FoundField]] = {}
    for field, ground in zip(fields, grounds, strict=True):
        members.setdefault(ground, []).append(field)
    names = [Name(ground.stem) for ground in members]
    # Year and crop can tell grounds apart only if each was harvested once.
    for_years = {ground.stem for ground, own in members.items() if len(own) > 1}
    once = [None if ground.stem in for_years else own[0] for ground, own in members.items()]
    order = np.array([ground.id for ground in members], float)
    lon, lat = np.reshape([(ground.lon, ground.lat) for ground in members], (-1, 2)).T
    for own in _namesakes(names) if by_place else ():
        east_m, north_m = offsets_m(lon[own], lat[own], lon[own[0]], lat[own[0]])
        order[own] = east_m if np.ptp(east_m) >= np.ptp(north_m) else -north_m
    traits: _Traits = {kind: [getattr(e, kind, None) for e in once] for kind in ("year", "crop")}
    names = _told_apart(names, traits, order.tolist(), [ground.origin for ground in members])
    return list(map(dict(zip(members, names, strict=True)).__getitem__, grounds))


def field_names(fields: Sequence[FoundField], grounds: Sequence[Name]) -> list[Name]:
    """Call each field after its ground, unless the user gave or saw another name.

    Undated harvests of one ground keep their own names, if nothing else tells them apart.
    """
    kinds = [
        (ground, field.year, field.crop, field.cut)
        for field, ground in zip(fields, grounds, strict=True)
    ]
    alike, names = Counter(kinds), list(grounds)
    for place, field in enumerate(fields):
        is_own = field.origin > NameOrigin.LOGGED or (field.day is None and alike[kinds[place]] > 1)
        if is_own and field.name != grounds[place].stem:
            names[place] = Name(field.name)
    traits: _Traits = {kind: [getattr(f, kind) for f in fields] for kind in ("year", "crop", "cut")}
    days = [field.day or 0 for field in fields]
    return _told_apart(names, traits, days, [field.origin for field in fields])


def _told_apart(
    names: Sequence[Name],
    traits: _Traits,
    order: Sequence[float],
    origins: Sequence[NameOrigin],
) -> list[Name]:
    """Mark equal names with each trait in which they differ, and number the rest by `order`.

    A name that the user stated or was shown stays as it is, unless another has as good a claim.
    """
    names = list(names)
    claims = [origin if origin > NameOrigin.LOGGED else 0 for origin in origins]
    for kind, values in traits.items() if _namesakes(names) else ():
        for own in _namesakes(names):
            if len({values[place] for place in own}) > 1:
                for place in _yielding(own, claims):
                    if value := values[place]:
                        names[place] = names[place].marked(kind, value)
    taken = {str(name).casefold() for name in names}
    for own in _namesakes(names):
        yielding = sorted(_yielding(own, claims), key=order.__getitem__)
        number = len(own) - len(yielding)
        for place in yielding:
            name = names[place]
            while str(names[place]).casefold() in taken:
                number += 1
                names[place] = name.marked("number", number)
            taken.add(str(names[place]).casefold())
    return names


def _namesakes(names: Sequence[Name]) -> list[list[int]]:
    """The places of each name that is used more than once."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(str(name).casefold(), []).append(place)
    return [own for _, own in sorted(places.items()) if len(own) > 1]


def _yielding(places: list[int], claims: Sequence[int]) -> list[int]:
    """All of these namesakes, but for one whose claim is stronger than any other's."""
    strongest, count = max(Counter(claims[place] for place in places).items())
    return [place for place in places if count > 1 or claims[place] < strongest]
