"""What happens to one field, under every command: clean, edit, calibrate, scale to its total."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ...stream.advice import Advice, Remedy
from ...stream.corrections.settings import EVERY_MACHINE
from ..cleaning.calibration.applying import calibrate
from ..cleaning.settings import CleanSettings, Weighed
from ..cleaning.weighed import Total, inexplicable, on_basis_kg, scale_to_weighed, total_for
from ..edits.file import Edit, with_settings
from ..edits.matching import FieldEdits, match_edits
from ..model.cleaned import CleanedField, FieldCalibration
from ..model.field import Field
from ..outputs.summary import FieldSummary, field_summary
from ..outputs.units import Units


class FinishedField(NamedTuple):
    cleaned: CleanedField
    settings: CleanSettings
    """The run's settings, overruled by the field's own."""
    weighed: Weighed | None
    """The total that it was scaled to."""
    edits: FieldEdits
    by_hand: dict[str, int]
    """How many records the edits removed and kept against the protocol's verdict."""
    warnings: tuple[str, ...] = ()
    failure: str | None = None
    """Why its weighed total could not be used. The run must then end as failed."""

    def summary(self, folder: str, units: Units) -> FieldSummary:
        own = with_settings(CleanSettings(self.settings.protocol), self.edits.settings)
        warnings = [*self.edits.warnings, *self.warnings, *own.warnings()]
        warnings += unknown_machines(own, self.cleaned.delay_s)
        summary = field_summary(self.cleaned, folder, self.weighed, units, warnings, self.failure)
        edits = self.by_hand | {"settings": self.edits.settings}
        summary["edits"] = edits if self.edits.edits else None
        return summary

    def calibrated(self, calibration: FieldCalibration | None) -> "FinishedField":
        """A machine whose gain the user has set keeps that gain."""
        if calibration is None:
            return self
        warnings = [
            f"The gain of machine {name} is set, so the weighed loads do not calibrate it here."
            for name in calibration["machines"]
            if name in self.settings.gain
        ]
        cleaned = calibrate(self.cleaned, calibration, self.settings.gain)
        return self._replace(cleaned=cleaned, warnings=(*self.warnings, *warnings))

    def scaled_to(self, weighed: Weighed | None) -> "FinishedField":
        if weighed is None:
            return self
        if failure := inexplicable(self.cleaned, weighed):
            return self._replace(failure=failure)
        return self._replace(cleaned=scale_to_weighed(self.cleaned, weighed), weighed=weighed)


def finish_field(
    parts: Sequence[Field],
    settings: CleanSettings,
    totals: Sequence[Total],
    edits: Sequence[Edit],
    threads: int,
    calibration: FieldCalibration | None = None,
) -> list[FinishedField]:
    """Clean, edit and scale one field. It has several `parts` if its moisture bases differ."""
    return apply_weights(clean_parts(parts, settings, edits, threads), totals, calibration)


def clean_parts(
    parts: Sequence[Field], settings: CleanSettings, edits: Sequence[Edit], threads: int
) -> list[FinishedField]:
    """The first half of `finish_field`. Its results are what calibration measures."""
    # Imported here, so that a rerun that finds everything done does not load the compiler.
    from ..cleaning.protocols import clean_field

    finished = []
    for part in parts:
        matched = match_edits(part, edits)
        own = with_settings(settings, matched.settings)
        finished.append(apply_edits(clean_field(part, own, threads=threads), own, matched))
    return finished


def apply_weights(
    parts: Sequence[FinishedField], totals: Sequence[Total], calibration: FieldCalibration | None
) -> list[FinishedField]:
    """The second half of `finish_field`. The weighed total comes last, and has the last word."""
    parts = [part.calibrated(calibration) for part in parts]
    fields = [part.cleaned.field for part in parts]
    given = [total_for(totals, field.name, field.year) for field in fields]
    weighed = [total and total.weighed(fields[0].crop) for total in given]
    for place, (total, in_kg) in enumerate(zip(given, weighed, strict=True)):
        if total and not in_kg:
            failure = Advice(
                "The weighbridge total is in bushels, but the crop's bushel is not known, so the "
                "field was not scaled. Give the mass in kg or lb.",
                Remedy("If the log lacks the crop's name", "crop"),
            )
            parts[place] = parts[place]._replace(failure=failure)
    warnings = []
    if len(parts) > 1:
        warnings.append(
            f"The yields of {fields[0].name} are on moisture bases that cannot be converted, "
            "so each basis has its own map."
        )
        if weighed[0] and not any(weighed[1:]):
            weighed = _shares(weighed[0], [part.cleaned for part in parts])
            warnings.append("Their weighbridge total is divided so that all are scaled alike.")
    return [
        part.scaled_to(total)._replace(warnings=(*part.warnings, *warnings))
        for part, total in zip(parts, weighed, strict=True)
    ]


def apply_edits(judged: CleanedField, settings: CleanSettings, edits: FieldEdits) -> FinishedField:
    """Overrule the protocol's verdicts, and draw the map again if any changed."""
    reasons = edits.verdicts(judged) if edits.edits else judged.reasons
    changed = reasons[reasons != judged.reasons]
    by_hand = {"removed": int((changed > 0).sum()), "kept": int((changed == 0).sum())}
    cleaned = judged.redrawn(reasons) if len(changed) else judged
    return FinishedField(cleaned, settings, None, edits, by_hand)


def unknown_machines(settings: CleanSettings, machines: Collection[str]) -> list[str]:
    """Warnings for the delays and gains that were set for a machine which is not there."""
    known = ", ".join(sorted(machines)[:20])
    return [
        f"The settings name a machine {name!r}, but the machines are: {known}."
        for name in sorted({*settings.delay_s, *settings.gain} - {*machines, EVERY_MACHINE})
    ]


def _shares(total: Weighed, parts: list[CleanedField]) -> list[Weighed | None]:
    """Divide a total in proportion to the parts' masses, each brought to the weighed moisture."""
    masses = [(part.mass_kg or 0) / on_basis_kg(total, part.field) for part in parts]
    return [
        total._replace(mass_kg=total.mass_kg * mass / sum(masses)) if mass else None
        for mass in masses
    ]
