"""What other threads may know of the fields: an immutable picture, replaced whole."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...crops import find_crop
from .estimates import DelayOrigin, Estimates
from .field import BoxField
from .lifecycle import FieldStage
from .listing import field_names, in_season
from .mapper import Mapper

_STATES = {FieldStage.RESTING: "resting", FieldStage.FINISHED: "finished"}
_ORIGINS: tuple[DelayOrigin, ...] = "first passes", "last field", "this field"


class Overview(NamedTuple):
    fields: list[dict[str, Any]] = []  # noqa: RUF012 (never changed)
    """The fields that have a map, in the order begun, as plain JSON values."""
    spans: Mapping[int, list[tuple[int, int]]] = {}
    estimates: Mapping[int, Estimates] = {}
    """These two are by the field's id."""
    loads: Mapping[int, dict[str, Any]] = {}
    """What became of the box's own weighed loads, by their key."""
    next_number: int = 0
    """The number of the first of the box's own records that is not yet in the `spans`."""


def overview_of(mapper: Mapper) -> Overview:
    fields, states = mapper.tracker.fields, mapper.states
    mapped = [fields[id] for id in sorted(states) if states[id].estimates.totals]
    shown = [field for field in mapped if field.is_listed] or mapped[-1:]
    spans = {field.id: mapper.spans(field.id) for field in shown}
    # The box's own machine's last field, or else the last that any machine has cut.
    current = max(shown, key=lambda f: (spans[f.id][-1:], f.visited), default=None)
    names, loads = field_names(shown), mapper.calibration.loads
    entries = [
        _entry(field, names[field.id], states[field.id].estimates)
        | {
            "state": _STATES.get(states[field.id].stage, "cutting"),
            "revision": states[field.id].revision,
            "is_current": field is current,
            "in_season": in_season(field, current or field),
        }
        for field in shown
    ]
    for entry in entries:
        if entry["calibration"]:
            crop = fields[entry["id"]].crop
            used = (each for each in loads.values() if each["is_used"] and each["field"] in fields)
            entry["calibration"]["loads"] = sum(fields[e["field"]].crop == crop for e in used)
    return Overview(
        entries,
        spans,
        {field.id: states[field.id].estimates for field in shown},
        {key: load for (journal, key), load in loads.items() if journal == mapper.journal},
        mapper.next_numbers[mapper.journal],
    )


def _entry(field: BoxField, name: str, estimates: Estimates) -> dict[str, Any]:
    origins = {delay.origin for delay in estimates.delays.values()}
    calibrated = [each["gain"] for each in estimates.calibrations if each]
    # Each machine's last day comes last, and so is the one that is listed.
    gains = {
        day.machine: each["gain"] if each else level
        for day, level, each in zip(
            estimates.days,
            estimates.levels,
            estimates.calibrations or [None] * len(estimates.days),
            strict=True,
        )
    }

    def by_machine(values: Mapping[str, float]) -> dict[str, float]:
        return {machine or field.source or name: value for machine, value in values.items()}

    return {
        "id": field.id,
        "name": name,
        "crop": field.crop or None,
        "year": field.year,
        "basis": field.basis,
        "bushel_kg": getattr(find_crop(field.crop), "bushel_kg", None),
        **estimates.totals,
        "delay_s": by_machine({machine: d.seconds for machine, d in estimates.delays.items()}),
        "delay_from": next((origin for origin in _ORIGINS if origin in origins), None),
        "gain": by_machine({machine: round(gain, 3) for machine, gain in gains.items()}),
        "calibration": {"factor": float(1 / np.mean(calibrated))} if calibrated else None,
        "width_m": estimates.width_m or field.width_m,
        "is_width_logged": estimates.is_width_logged,
        "epsg": estimates.epsg,
        "lon": field.lon,
        "lat": field.lat,
    }
