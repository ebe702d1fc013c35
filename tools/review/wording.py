"""Puts edits, warnings and the effects of an action into the page's words."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...offline.finalizing.drafts import Draft
from ...offline.finalizing.editing import Outcome
from ...offline.outputs.reports.wording import in_units
from ...offline.outputs.saved import SavedField
from ...offline.outputs.units import METRIC, Units, units_for

NUMBER_SETTINGS = {
    "width_m": "the header",
    "min_yield_kg_ha": "the lowest yield",
    "max_yield_kg_ha": "the highest yield",
}
"""The page shows a box for each of these settings while the field has a value for it."""
_BY_MACHINE = {"delay_s": "delay", "gain": "gain"}
_CONTROLS = {
    "delay_s": "Type the delay",
    "gain": "Type the gain",
    "width_m": "Type the header's width",
    "crop": "Type the crop",
}
"""The buttons that lead to a control, for a remedy whose value only the user knows."""
_NO_EFFECT = {
    "remove": "already removed",
    "keep": "already kept, or without a yield",
    "reset": "already as the cleaning judged",
}


def units_of(saved: SavedField) -> Units:
    return units_for(saved.summary["settings"].get("units", "metric"), saved.summary["crop"])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def draft_in_words(draft: Draft, units: Units) -> str:
    edit, stated = draft.edit, draft.edit.stated
    match draft.note.kind:
        case "verdict":
            points = len(edit.feature["geometry"]["coordinates"])
            return f"{edit.action.capitalize()} {counted(points, 'record')}"
        case "settings":
            return _sentence(", ".join(_changes_in_words(draft.note.changes, units)))
        case "rename":
            done = f"Rename to {stated['name']}"
        case "split":
            done = f"Split off {stated['name']}"
        case "join":
            done = f"Join to {stated['name']}" + (
                f", as {stated['crop']}" if "crop" in stated else ""
            )
        case "crop":
            done = f"Correct the crop to {stated['crop']}"
        case "width":
            done = f"Correct the header to {_amount('width_m', stated['width_m'], units)}"
    return f"{done} (on Save)"


def homeless_in_words(draft: Draft) -> str:
    return f"{draft.field_name}: {draft_in_words(draft, METRIC)}"


def no_effect_in_words(action: str, records: int) -> str:
    subject = "the selected record is" if records == 1 else f"all {records:,} selected records are"
    return f"Nothing changed: {subject} {_NO_EFFECT[action]}."


def effect_in_words(before: Outcome, after: Outcome) -> list[str]:
    """Explain an outcome that the user would not expect of an edit."""
    is_same = np.array_equal(before.reasons, after.reasons) and np.allclose(
        before.yield_kg_ha, after.yield_kg_ha, equal_nan=True
    )
    if after.summary["weighed"]:
        return ["This field is weighed, so it was scaled to its total again: the mass stays."]
    if is_same and np.array_equal(before.map.yield_kg_ha, after.map.yield_kg_ha, equal_nan=True):
        return ["The setting is applied, but it changes no record and no pixel of this field."]
    return []


def weighing_in_words(summary: Mapping[str, Any], units: Units) -> str:
    if summary["weighed"]:
        return (
            f"Weighed at {units.mass.text(summary['weighed']['mass_kg'])}. After each edit the "
            "field is scaled to that total again, so a gain only shifts one machine against others."
        )
    if summary.get("calibration"):
        return "Calibrated by weighed loads. Save fits the calibration again to the edited records."
    return ""


def warnings_for_page(summary: Mapping[str, Any], units: Units) -> list[dict[str, Any]]:
    """Give each warning's fact, and its remedies as the page's own buttons."""
    advice = {each["warning"]: each for each in summary["advice"]}
    warnings = [advice.get(text, {"fact": text, "remedies": []}) for text in summary["warnings"]]
    return [
        {
            "text": in_units(warning["fact"], units, summary["name"]),
            "remedies": [_remedy(each, units) for each in warning["remedies"]],
        }
        for warning in warnings
    ]


def _remedy(remedy: Mapping[str, Any], units: Units) -> dict[str, Any]:
    setting, value, condition = remedy["setting"], remedy["value"], remedy["condition"]
    if value is None and setting in _CONTROLS:
        return {"text": f"{condition}:", "button": _CONTROLS[setting], "control": setting}
    if value is not None and setting in (*NUMBER_SETTINGS, *_BY_MACHINE, "skip", "fill_gaps"):
        changes = {setting: dict.fromkeys(value, True) if setting == "skip" else value}
        button = _sentence(", ".join(_changes_in_words(changes, units)))
        return {"text": f"{condition}:", "button": button, "changes": changes}
    given = setting.replace("_", " ") + ("" if value is None else f" {value}")
    return {"text": f"{condition}, finalize its log again with the {given}."}


def _changes_in_words(changes: Mapping[str, Any], units: Units) -> Iterator[str]:
    for name, value in changes.items():
        if name == "skip":
            yield from (f"switch {'off' if off else 'on'} “{step}”" for step, off in value.items())
        elif name == "fill_gaps":
            yield "fill the gaps" if value else "leave the gaps empty"
        elif name in _BY_MACHINE:
            for machine, own in value.items():
                what = f"the {_BY_MACHINE[name]} of {machine or 'every machine'}"
                yield (
                    f"estimate {what}"
                    if own is None
                    else f"set {what} to {_amount(name, own, units)}"
                )
        else:
            what = NUMBER_SETTINGS.get(name, name)
            yield (
                f"estimate {what}"
                if value is None
                else f"set {what} to {_amount(name, value, units)}"
            )


def _amount(setting: str, value: Any, units: Units) -> str:
    if setting not in NUMBER_SETTINGS:
        return f"{value:g}{' s' if setting == 'delay_s' else ''}"
    unit = units.length if setting == "width_m" else units.yields
    return f"{round(unit(value), 2):,g} {unit.name}"


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]
