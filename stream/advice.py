"""Warnings that carry their remedies as data.

The command line prints such a warning as it is, with the option to give. A page shows the fact, and
points to its own control for each remedy's setting.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self


class Remedy(NamedTuple):
    """A setting that mends what a warning reports, and the case in which it does."""

    condition: str
    """The start of a sentence, such as "If the header is 9.1 m wide"."""
    setting: str
    """The setting's name in Python and in the edits file, such as `width_m`."""
    value: Any = None
    """The value to set, as JSON. It is `None` where only the user can know it."""

    @property
    def options(self) -> list[str]:
        """The words that give the setting on the command line."""
        option = "--" + self.setting.removesuffix("_kg_ha").replace("_", "-")
        if self.value is None or self.value is True:
            return [option]
        if isinstance(self.value, Mapping):
            return [word for key, each in self.value.items() for word in (option, f"{key}={each}")]
        return [option, ",".join(self.value) if isinstance(self.value, list) else str(self.value)]


class Advice(str):
    """A warning's text, which also keeps the fact and the remedies that it was made from.

    >>> Advice("The passes lie 9.1 m apart.", Remedy("If that is the header", "width_m", 9.1))
    'The passes lie 9.1 m apart. If that is the header, give --width-m 9.1.'
    """

    fact: str
    remedies: tuple[Remedy, ...]

    def __new__(cls, fact: str, *remedies: Remedy) -> Self:
        sentences = (f"{each.condition}, give {_typed(each.options)}." for each in remedies)
        advice = super().__new__(cls, " ".join([fact, *sentences]))
        advice.fact, advice.remedies = fact, remedies
        return advice

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), (self.fact, *self.remedies)

    def as_json(self) -> dict[str, Any]:
        remedies = [each._asdict() for each in self.remedies]
        return {"warning": str(self), "fact": self.fact, "remedies": remedies}


def _typed(words: list[str]) -> str:
    """Double quotes keep a machine's name together in the shells of Windows and Unix alike."""
    return " ".join(f'"{word}"' if " " in word else word for word in words)
