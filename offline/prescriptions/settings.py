"""The options of `prescribe`, read and checked."""

import math
import re
from collections.abc import Mapping, Sequence

from ...stream.errors import SettingsError
from ..model.choices import one_of
from ..zoning.rates import ZoneSettings, zone_settings
from .removal import NUTRIENTS, Replacement, crop_key
from .units import RateUnit

Removal = float | Mapping[str, float] | Sequence[str]
"""One figure for all crops, figures by crop, or texts such as `7.5` and `corn=6.2`."""


def read_method(
    unit: RateUnit,
    rates: Sequence[float] | str,
    zones: int | None,
    nutrient: str | None,
    content_pct: float | None,
    removal_kg_t: Removal,
    min_rate: float | None,
    max_rate: float | None,
) -> ZoneSettings | Replacement:
    """Give the rates by zone or the nutrient to replace, whichever the user asked for."""
    by_zone, removal = zone_settings(zones, rates), _read_removal(removal_kg_t)
    if bool(by_zone.rates) == bool(nutrient):
        raise SettingsError("give either --rates A,B,C for zones, or --replace p2o5 or k2o")
    if nutrient:
        if zones is not None:
            raise SettingsError("--zones goes with --rates: --replace needs no zones")
        limits = min_rate or 0.0, math.inf if max_rate is None else max_rate
        return Replacement(
            one_of(NUTRIENTS, nutrient, "nutrient"), unit, content_pct, removal, *limits
        )
    if removal or (content_pct, min_rate, max_rate) != (None, None, None):
        raise SettingsError(
            "--content-pct, --removal-kg-t, --min-rate and --max-rate go with --replace: "
            "--rates are written as they are given"
        )
    if not any(by_zone.rates):
        raise SettingsError("every rate is 0, so there is nothing to apply")
    for rate in by_zone.rates:
        unit.check(rate)
    return by_zone


def read_years(years: Sequence[int] | str) -> list[int]:
    """Read years such as "2021,2023" or "2021-2023"."""
    text = years if isinstance(years, str) else ",".join(map(str, years))
    found: set[int] = set()
    for piece in text.split(",") if text.strip() else ():
        span = re.fullmatch(r"\s*(\d{4})\s*(?:[-–]\s*(\d{4})\s*)?", piece)
        if not span or not (own := range(int(span[1]), int(span[2] or span[1]) + 1)):
            raise SettingsError(f"--years takes years such as 2023,2024 or 2021-2024, not {text!r}")
        found.update(own)
    return sorted(found)


def _read_removal(given: Removal) -> dict[str | None, float]:
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        texts = [given] if isinstance(given, str | int | float) else given
        pairs = [str(text).rpartition("=")[::2] for text in texts]
    try:
        return {crop_key(crop) if crop else None: float(kg_t) for crop, kg_t in pairs}
    except ValueError:
        raise SettingsError("--removal-kg-t takes a number, or CROP=NUMBER: corn=6.2") from None
