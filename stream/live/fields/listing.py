"""The fields as the operator sees them listed: under names that tell them apart."""

from ...fields import naming
from ...fields.naming import FoundField, NamedGround, NameOrigin, file_stem
from .field import BoxField

UNNAMED = "Field"
"""Stands for the file's name, where records come from a wire."""
_SEASON_DAYS = 200
"""From the first barley to the last maize, and well short of the next year's barley."""


def in_season(field: BoxField, latest: BoxField) -> bool:
    if field.day is not None and latest.day is not None:
        return abs(field.day - latest.day) < _SEASON_DAYS
    return not field.is_past


def field_names(fields: list[BoxField]) -> dict[int, str]:
    """Name the fields as `finalize` does.

    Namesakes that are cut live count in the order begun, so that no number moves to other ground.
    """
    found = [
        FoundField(
            field.name or file_stem(field.source or UNNAMED),
            NameOrigin(field.origin),
            *(field.year, field.crop or None, field.lon, field.lat, field.cut or None),
            None if field.day is None else int(field.day),
        )
        for field in fields
    ]
    grounds = [
        NamedGround._make(field.ground or (field.id, own.name, own.origin, own.lon, own.lat))
        for field, own in zip(fields, found, strict=True)
    ]
    of_grounds = naming.ground_names(found, grounds, all(field.source for field in fields))
    names = naming.field_names(found, of_grounds)
    return {field.id: str(name) for field, name in zip(fields, names, strict=True)}
