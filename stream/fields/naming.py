"""Give fields names that tell them apart: `Home`, `Home 2024`, `Home wheat`, `Home 2`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Literal, NamedTuple

MarkKind = Literal["year", "crop", "cut", "number"]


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


def told_apart(
    names: Sequence[Name],
    traits: Mapping[MarkKind, Sequence[str | int | None]],
    order: Sequence[float],
    origins: Sequence[NameOrigin],
) -> list[Name]:
    """Mark equal names with each trait in which they differ, and number the rest by `order`.

    A name that the user stated or was shown stays as it is, unless another has as good a claim.
    """
    names = list(names)
    claims = [origin if origin > NameOrigin.LOGGED else 0 for origin in origins]
    for kind, values in traits.items():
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
