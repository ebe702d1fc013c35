"""Weighbridge totals: which field each belongs to, and scaling the field to it."""

import dataclasses
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from functools import partial
from typing import Any, NamedTuple

from ...stream.arrays import Reasons
from ...stream.corrections.gains.calibration import SCALE_ERROR
from ...stream.corrections.gains.calibration_loads import (
    MassUnit,
    basis_moisture_pct,
    in_kg,
    is_explicable,
    name_key,
)
from ...stream.crops import dried, find_crop
from ...stream.words import squeezed
from ..model.cleaned import CleanedField
from ..model.field import Field
from .settings import Weighed

_MOST_NAMED = 20


class Total(NamedTuple):
    """A field's whole harvest, as the user gave it."""

    field: str
    mass: float
    unit: MassUnit = "kg"
    moisture_pct: float | None = None
    year: int | None = None
    dry: bool = False
    """The mass is already shrunk to the crop's standard moisture."""

    @property
    def key(self) -> tuple[str, int | None]:
        """Equal for two totals of one harvest, so that a corrected one replaces the first."""
        return name_key(self.field), self.year

    def as_json(self) -> dict[str, Any]:
        return self._asdict()

    @classmethod
    def from_json(cls, row: Mapping[str, Any]) -> "Total":
        return cls(**row)

    def weighed(self, crop_name: str | None) -> Weighed | None:
        """The total in kg, or `None` for bushels of a crop whose bushel is not known."""
        mass_kg, crop = in_kg(self.mass, self.unit, crop_name), find_crop(crop_name)
        moisture_pct = crop and crop.standard_moisture_pct if self.dry else self.moisture_pct
        return None if mass_kg is None else Weighed(mass_kg, moisture_pct)


def total_for(totals: Sequence[Total], name: str, year: int | None) -> Total | None:
    """The field's total: the last one of its year, or else the last one without a year."""
    own = {total.year: total for total in totals if name_key(total.field) == name_key(name)}
    return own.get(year, own.get(None))


class TotalsCheck(NamedTuple):
    """The outcome of comparing the totals' names with the fields' names."""

    message: str | None
    """Names every total that matches no field."""
    is_error: bool
    """Whether such a total most likely belongs to one of the fields."""
    usable: list[Total]
    """The totals, without those that a misspelt row leaves incomplete."""


def check_totals(
    totals: Sequence[Total],
    fields: Sequence[tuple[str, int | None]],
    other_fields: Sequence[tuple[str, int | None]] = (),
) -> TotalsCheck:
    """Fields are given by name and year.

    `other_fields` may have a total, but need none: the fields of earlier runs, and the parts of a
    field that are on another moisture basis.
    """
    every = list(dict.fromkeys([*fields, *other_fields]))
    known = {(name_key(name), each) for name, year in every for each in (year, None)}
    spare = [total for total in totals if total.key not in known]
    if not spare:
        return TotalsCheck(None, False, list(totals))
    doubted = {
        name
        for name, year in every
        if any(total.year in (None, year) and _misspelt(total.field, name) for total in spare)
    }
    given = {total.key for total in totals}
    unlisted = {
        name for name, year in fields if given.isdisjoint((name_key(name), y) for y in (year, None))
    }
    # A row of another year is no sign that a field of this one was meant.
    years = {None, *(year for _, year in fields)}
    unscaled = sorted(doubted | unlisted if any(t.year in years for t in spare) else doubted)
    rows = [f"{total.field} ({total.year})" if total.year else total.field for total in spare]
    message = f"these weighbridge rows match no field: {', '.join(rows)}."
    if unscaled:
        more = f" and {len(unscaled) - _MOST_NAMED} more" if len(unscaled) > _MOST_NAMED else ""
        message += f" These fields were left unscaled: {', '.join(unscaled[:_MOST_NAMED])}{more}."
    incomplete = set(map(name_key, doubted))
    usable = [total for total in totals if name_key(total.field) not in incomplete]
    return TotalsCheck(message, bool(unscaled), usable)


def scale_to_weighed(cleaned: CleanedField, weighed: Weighed) -> CleanedField:
    """The field with its mass equal to the weighed one, on the yields' moisture basis."""
    if not cleaned.mass_kg:
        skipped = cleaned.skipped | {"weighed": "no yield is left to scale"}
        return dataclasses.replace(cleaned, skipped=skipped)
    factor = on_basis_kg(weighed, cleaned.field) / cleaned.mass_kg
    return dataclasses.replace(
        cleaned.scaled(factor, factor, factor),
        mass_error=SCALE_ERROR,
        estimates=cleaned.estimates | {"weighbridge_factor": round(factor, 4)},
        redraw=partial(_redrawn_and_scaled, cleaned, weighed),
    )


def inexplicable(cleaned: CleanedField, weighed: Weighed) -> str | None:
    """Why the field cannot be scaled to this total, if no calibration explains the difference."""
    mapped_kg, weighed_kg = cleaned.mass_kg, on_basis_kg(weighed, cleaned.field)
    if not mapped_kg or is_explicable(mapped_kg, weighed_kg):
        return None
    advice = (
        "Is it one load? Then give its start and end, or its name in the log. Otherwise check its "
        "unit, and that no ticket is missing."
        if weighed_kg < mapped_kg
        else "Check its unit and the yield's, and that all of the field's logs were given."
    )
    return (
        f"The weighbridge total is {weighed_kg:,.0f} kg, but the log shows {mapped_kg:,.0f} kg. "
        f"No calibration explains that, so the field was not scaled. {advice}"
    )


def on_basis_kg(weighed: Weighed, field: Field) -> float:
    """The weighed mass at the moisture of the field's yields."""
    basis_pct = None if weighed.moisture_pct is None else field_basis_pct(field)
    if basis_pct is None:
        return weighed.mass_kg
    return dried(weighed.mass_kg, weighed.moisture_pct, basis_pct)


def _redrawn_and_scaled(unscaled: CleanedField, weighed: Weighed, reasons: Reasons) -> CleanedField:
    return scale_to_weighed(unscaled.redrawn(reasons), weighed)


def field_basis_pct(field: Field) -> float | None:
    """The moisture that the field's yields were dried to, or `None` if they stand as harvested."""
    return basis_moisture_pct(field.numbers, set(field.records["basis"].unique()), field.crop)


def _misspelt(row: str, name: str) -> bool:
    """True of `Norht` for `North`, but not of `North 2` for `North 1`, nor of `West` for `East`."""
    if squeezed(row) == squeezed(name):
        return True
    typed, meant = name_key(row).split(), name_key(name).split()
    return len(typed) == len(meant) and all(map(_alike, typed, meant))


def _alike(typed: str, meant: str) -> bool:
    if not (typed + meant).isalpha():
        return typed == meant
    return sorted(typed) == sorted(meant) or SequenceMatcher(None, typed, meant).ratio() >= 0.8
