"""What a field's report says about its weights: what the monitor got wrong, and how sure it is."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...model.cleaned import DayCalibration, FieldCalibration

_ALIKE = 0.005
"""A sensor closer than this to the scale is said to agree with it."""
_ENOUGH_LOADS = 4
_MOST = 0.8
"""Loads that hold this share of a field's grain are as good as its total."""


def calibration_sentences(field: Mapping[str, Any]) -> list[str]:
    """Say how the field's sensors erred, how sure its mass is, and what would make it surer."""
    if not field["mass_kg"]:
        return []
    calibration: FieldCalibration | None = field["calibration"]
    machines = calibration["machines"] if calibration else {}
    sentences = [
        _machine_sentence(
            f"Machine {name}" if len(field["gain"]) > 1 else "The monitor", gain, days
        )
        for name, gain in field["gain"].items()
        if (days := machines.get(name))
    ]
    if factor := field["estimates"].get("weighbridge_factor"):
        subject = "After that, the map" if machines else "The monitor"
        sentences.append(f"{subject} {_reads(1 / factor)} by the field's weighed total.")
    error_pct = 100 * field["mass_standard_error_kg"] / field["mass_kg"]
    opening = "" if sentences else "No weight has checked the flow sensor. "
    sentences.append(f"{opening}The harvest has a standard error of {error_pct:.2g}%.")
    return [*sentences, *_advice(field, calibration)]


def _machine_sentence(subject: str, gain: float, days: Sequence[DayCalibration]) -> str:
    source = "its passes beside a weighed machine's" if days[0]["across_seams"] else "the loads"
    sentence = f"{subject} {_reads(gain)}, going by {source}."
    if curve := days[0]["curve"]:
        change = abs(math.pow(0.5, curve["bend"]) - 1)
        side = "lower" if curve["bend"] > 0 else "higher"
        sentence += f" At half the flow it read {change:.0%} {side}, and that is corrected too."
    return sentence


def _reads(gain: float) -> str:
    if abs(gain - 1) < _ALIKE:
        return "read right"
    return f"read {abs(gain - 1):.1%} too {'high' if gain > 1 else 'low'}"


def _advice(field: Mapping[str, Any], calibration: FieldCalibration | None) -> Iterator[str]:
    """The one step that would make the result surest."""
    machines = calibration["machines"] if calibration else {}
    used = [load for load in calibration["loads"] if load["used"]] if calibration else []
    unweighed = [name for name in field["gain"] if name not in machines]
    unweighed += [name for name, days in machines.items() if days[0]["across_seams"]]
    has_curve = any(days[0]["curve"] for days in machines.values())
    curve = (
        "Five small loads, each cut at another speed, would show any error that varies with flow."
    )
    if field["weighed"] or sum(load["weighed_kg"] for load in used) > _MOST * field["mass_kg"]:
        yield from () if has_curve else [curve]
    elif not machines:
        yield "Weigh four tanks, or the whole field, and give them with --weighed."
    elif unweighed:
        yield f"A weighed load from machine {' and '.join(unweighed)} would make it surer."
    elif len(used) < _ENOUGH_LOADS:
        yield f"{'More loads' if used else 'Loads'} from this field would make it surer."
    else:
        yield "The field's weighed total would make it surer."
        yield from () if has_curve else [curve]
