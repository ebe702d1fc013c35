"""The rates that a user gives for the zones, read and checked in one place."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from ...stream.errors import SettingsError

CLASS_NAMES = {
    2: ("low", "high"),
    3: ("low", "middling", "high"),
    4: ("very low", "low", "high", "very high"),
    5: ("very low", "low", "middling", "high", "very high"),
    6: ("lowest", "very low", "low", "high", "very high", "highest"),
    7: ("lowest", "very low", "low", "middling", "high", "very high", "highest"),
}
_USUAL_CLASSES = 3
_WIDEST_RATIO = 50
"""Rates that rise and fall by this factor, such as 950,1,100, hold a thousands separator."""
_HOW_TO_WRITE = (
    "Commas part the rates, so write each without a thousands separator and with a decimal "
    "point, as in 28000,32000,36000 or 1.5,2,2.5"
)


class ZoneSettings(NamedTuple):
    classes: int
    """Classes of yield. Unstable ground is one more zone."""
    rates: tuple[float, ...] = ()
    """Rates from the lowest class to the highest, and perhaps one more for unstable ground."""

    @property
    def usual_rate(self) -> float:
        """The median of the classes' rates or, so that it is never 0, their mean."""
        return median(self.rates[: self.classes]) or fmean(self.rates)

    def rate(self, zone: int) -> float | None:
        """A zone's rate, counting from 0. Unstable ground without its own has the median."""
        return (*self.rates, median(self.rates))[zone] if self.rates else None


def zone_settings(classes: int | None, rates: str | Sequence[float] | None) -> ZoneSettings:
    """Check the user's `--zones` and `--rates`. The rates may be text, such as "80,100,120"."""
    numbers = _read_rates(rates)
    classes = (len(numbers) or _USUAL_CLASSES) if classes is None else classes
    _refuse_split_numbers(numbers[:classes])
    if classes not in CLASS_NAMES:
        raise SettingsError(
            f"there can be {min(CLASS_NAMES)} to {max(CLASS_NAMES)} zones, with a rate for each"
        )
    if len(numbers) not in (0, classes, classes + 1):
        raise SettingsError(
            f"{classes} zones need {classes} rates, from the lowest yield to the highest, and may "
            f"have one more for unstable ground; {len(numbers)} were given. {_HOW_TO_WRITE}"
        )
    return ZoneSettings(classes, numbers)


def _read_rates(rates: str | Sequence[float] | None) -> tuple[float, ...]:
    if isinstance(rates, str):
        pieces = [piece.strip() for piece in rates.split(",")] if rates.strip() else []
    else:
        pieces = [] if rates is None else list(rates)
    try:
        numbers = tuple(map(float, pieces))
    except (TypeError, ValueError):
        raise SettingsError(f"--rates takes numbers, not {rates!r}. {_HOW_TO_WRITE}") from None
    if not all(0 <= rate < math.inf for rate in numbers):
        raise SettingsError("each rate must be a number, 0 or more")
    for piece in pieces:
        # Both 000 and 28.000 come from a thousands separator.
        if isinstance(piece, str) and re.fullmatch(r"0\d+(\.\d*)?|[1-9]\d{0,2}\.\d00", piece):
            raise SettingsError(f"--rates {rates} holds the doubtful {piece}. {_HOW_TO_WRITE}")
    return numbers


def _refuse_split_numbers(rates: Sequence[float]) -> None:
    """Refuse what 28,500,32,500 or 1,5,2,5 would be taken for: rates that jump up and down."""
    rising = [after > before for before, after in pairwise(rates) if after != before]
    turns = sum(one != other for one, other in pairwise(rising))
    positive = [rate for rate in rates if rate] or [1.0]
    if turns > 1 or (turns and max(positive) > _WIDEST_RATIO * min(positive)):
        shown = "; ".join(f"{rate:g}" for rate in rates)
        raise SettingsError(f"--rates was read as {shown}, which cannot be meant. {_HOW_TO_WRITE}")
