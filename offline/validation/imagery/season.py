"""The days whose scenes show the crop that was harvested."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from ....stream.errors import InputError, SettingsError
from ...model.dates import harvest_dates
from ...model.field import Field
from .dates import could_be_seen

_SUMMER_CROPS = ("corn", "soybean", "sunflower", "sorghum", "rice", "millet", "cotton", "peanuts")
_SUMMER_DAYS, _WINTER_DAYS = 210, 300
_LONGEST_DAYS = 400


@dataclass(frozen=True)
class Season:
    first: date
    last: date
    origin: str = "as set"

    def __str__(self) -> str:
        return f"{self.first}/{self.last}, {self.origin}"

    @classmethod
    def parse(cls, text: str) -> "Season":
        try:
            first, last = sorted(date.fromisoformat(part.strip()) for part in text.split("/"))
        except ValueError:
            raise SettingsError(
                f"the season must be two days, as in 2023-10-01/2024-07-15, not {text!r}"
            ) from None
        return cls(first, last)


def season_before_harvest(fields: Sequence[Field]) -> Season | None:
    """Return the growing season, or `None` if the logs have no date on which Sentinel-2 flew."""
    harvests = (harvest_dates(field, field.raw_kg_ha > 0) for field in fields)
    days = sorted(first for first, _ in filter(None, harvests) if could_be_seen(first))
    if days:
        length = _SUMMER_DAYS if fields[0].crop in _SUMMER_CROPS else _WINTER_DAYS
        # From the first harvest on, some fields show stubble and others a crop.
        harvest = days[len(days) // 10]
        origin = f"the {length} days before the harvest"
        return Season(harvest - timedelta(length), harvest - timedelta(1), origin)
    year = fields[0].year
    if year and could_be_seen(date(year, 1, 1)):
        return Season(date(year - 1, 9, 1), date(year, 12, 31), "as the log tells only its year")
    return None


def season_of_scenes(days: Sequence[date]) -> Season:
    """Take all the user's scenes as the season of an undated log, if they can be one season."""
    first, last = min(days, default=date.min), max(days, default=date.min)
    if (last - first).days > _LONGEST_DAYS:
        raise InputError(
            f"the log has no usable date and the scenes run from {first} to {last}: "
            "choose the crop's days with --season FIRST/LAST"
        )
    return Season(first, last, "all the scenes, as the log has no usable date")
