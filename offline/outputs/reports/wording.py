"""Keys, settings, reasons and dates as a reader sees them, in the report's units."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from datetime import date
from itertools import cycle
from typing import Any

from ....stream.reasons import Reason
from ...cleaning.settings import CleanSettings
from ..units import METRIC, Shown, Units

_CHOSEN_COLOURS = {
    Reason.KEPT: "#e4e7e1",
    Reason.HEADER_UP: "#66707a",
    Reason.ZERO_YIELD: "#16181a",
    Reason.BELOW_MINIMUM: "#7b4a22",
    Reason.ABOVE_MAXIMUM: "#4b1f8f",
    Reason.POSITION_JUMP: "#ff2fb0",
    Reason.NEAR_STOP: "#9c0f4a",
    Reason.SPEED_CHANGE: "#e58ac4",
    Reason.TURN: "#9163d6",
    Reason.PASS_START: "#2a9d4b",
    Reason.PASS_END: "#a3c93a",
    Reason.FLOW_NOT_LOGGED: "#0d7f7f",
    Reason.OVERLAP: "#e3b505",
    Reason.GLOBAL_LOW: "#f28522",
    Reason.GLOBAL_HIGH: "#4db8ec",
    Reason.LOCAL_LOW: "#d92121",
    Reason.LOCAL_HIGH: "#1746c2",
    Reason.BY_HAND: "#00c2a8",
}
REASON_COLOURS = dict(zip(Reason, cycle(("#a89f8a", "#8aa0a8", "#b08f9f")))) | _CHOSEN_COLOURS

CAUSES = {
    "off_field": ("Off the field", "On the road, outside the boundary, or with no position."),
    "no_crop": ("Header down, no crop", "The monitor counts ground in turns and over stubble."),
    "overlap": ("Ground counted once", "The monitor counts its full width, even over cut ground."),
    "uncounted": (
        "Ground not counted",
        "The track covers more than the logged widths and distances.",
    ),
    "calibration": ("Sensors matched", "Machines, or days, read differently on adjoining passes."),
    "pass_ends": (
        "Grain at the ends of passes",
        "The monitor misses grain that is still in the machine when the header lifts.",
    ),
    "removed": ("Faulty readings replaced", "Their ground has the yield of the ground around it."),
    "track": (
        "Ground as driven",
        "The map follows the positions, which cover a little more or less than the readings.",
    ),
    "readings": ("Readings corrected", "All other changes, such as moving grain to where it grew."),
    "gaps": ("Gaps filled", "Ground between the passes that has no log, at its neighbours' yield."),
    "loads": ("Calibrated by weighed loads", "The loads showed how far the flow sensor is off."),
    "weighbridge": ("Scaled to the weighbridge", "The map holds the mass that was weighed."),
}
"""The title and explanation of each part of the reconciliation."""

_MILE_M = 1609.344
_QUANTITY = re.compile(r"(?<![\w.,-])(\d[\d,]*(?:\.\d+)?) (kg/ha|t/ha|m/s|km|ha|kg|t|m)(?![\w/²])")


def described(values: Mapping[str, Any], units: Units) -> list[tuple[str, str]]:
    """The plain values as labels and texts. A key's ending gives its unit."""
    endings = _key_endings(units)
    rows = []
    for key, value in values.items():
        ending = next((ending for ending in endings if key.endswith(ending)), "")
        unit = endings.get(ending, Shown("", 1))
        if isinstance(value, Mapping):
            texts = [
                f"{name}: {_text(own, unit)}" if name else _text(own, unit)
                for name, own in value.items()
                if isinstance(own, int | float)
            ]
        elif isinstance(value, list | tuple):
            texts = [own for own in value if isinstance(own, str)]
        else:
            texts = [] if value is None else [_text(value, unit)]
        if texts:
            rows.append((_label(key.removesuffix(ending)), ", ".join(texts)))
    return rows


def set_by_user(settings: Mapping[str, Any], units: Units) -> list[tuple[str, str]]:
    """The settings that bear on the yields and were not left to the data."""
    declared = {field.name for field in fields(CleanSettings)}
    cleaning = CleanSettings(**{key: settings[key] for key in declared & settings.keys()})
    hidden = "format", "units", "report", *cleaning.unused()
    shown = {key: own for key, own in settings.items() if key not in hidden and own is not False}
    if shown.get("columns"):
        shown["columns"] = [f"{name}: {column}" for name, column in shown["columns"].items()]
    if "year" in shown:
        shown["year"] = shown["year"] and str(shown["year"])
    return described(shown, units)


def in_units(message: str, units: Units, name: str = "") -> str:
    """A message with its metric quantities converted. The field's `name` is left as it is."""
    if units == METRIC:
        return message
    by_symbol = {
        "kg/ha": (units.yields, 1),
        "t/ha": (units.yields, 1000),
        "m/s": (_key_endings(units)["_m_s"], 1),
        "km": (Shown("miles", _MILE_M), 1000),
        "ha": (units.area, 1),
        "kg": (units.mass, 1),
        "t": (units.mass, 1000),
        "m": (units.length, 1),
    }

    def converted(quantity: re.Match[str]) -> str:
        unit, factor = by_symbol[quantity[2]]
        value = float(quantity[1].replace(",", "")) * factor
        # An area is stated to a tenth of a hectare, and more digits would be made up.
        return unit.text(value) if unit is units.area else _text(value, unit)

    parts = message.split(name) if _QUANTITY.search(name) else [message]
    return name.join(_QUANTITY.sub(converted, part) for part in parts)


def date_range(days: Sequence[str]) -> str:
    """Write the first and last ISO day as `3 Aug 2024`, `3–5 Aug 2024` or `30 Jul – 2 Aug 2024`."""
    first, last = map(date.fromisoformat, days)
    end = f"{last.day} {last:%b %Y}"
    if first.year != last.year:
        return f"{first.day} {first:%b %Y} – {end}"
    if first.month != last.month:
        return f"{first.day} {first:%b} – {end}"
    return end if first == last else f"{first.day}–{end}"


def _key_endings(units: Units) -> dict[str, Shown]:
    """The unit that each ending of a key stands for. The longer of two endings comes first."""
    return {
        "_kg_ha": units.yields,
        "_deg_m": Shown(f"°/{units.length.name}", 1 / units.length.size),
        "_m_s": Shown("m/s", 1) if units == METRIC else units.speed,
        "_pct": Shown("%", 1),
        "_ha": units.area,
        "_kg": units.mass,
        "_m": units.length,
        "_s": Shown("s", 1),
    }


def _label(key: str) -> str:
    return key.replace("_", " ").capitalize().replace("iqrs", "IQRs").replace("Crs", "CRS")


def _text(value: str | float, unit: Shown) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return value
    shown = unit(value)
    digits = f"{shown:,.0f}" if abs(shown) >= 100 else f"{shown:.3g}"
    return f"{digits} {unit.name}".rstrip()
