"""The fields as the operator sees them listed: under names that tell them apart."""

import re
from collections import Counter

from ...names import with_differences
from .field import Field

_SEASON_DAYS = 200
"""From the first barley to the last maize, and well short of the next year's barley."""


def in_season(field: Field, latest: Field) -> bool:
    if field.days and latest.days:
        return abs(field.days[1] - latest.days[1]) < _SEASON_DAYS
    return not field.is_past


def field_names(fields: list[Field]) -> dict[int, str]:
    """Fields of one name are told apart by year, then by crop, then by a number."""
    names = [f.name or re.sub(r"(?<=.)\.\w{1,8}$", "", f.source) or "Field" for f in fields]
    names = with_differences(names, ([f.year for f in fields], [f.crop for f in fields]))
    uses, seen = Counter(names), Counter[str]()
    for place, name in enumerate(names):
        seen[name] += 1
        if uses[name] > 1:
            names[place] = f"{name} {seen[name]}"
    return {field.id: name for field, name in zip(fields, names, strict=True)}
