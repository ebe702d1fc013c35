"""What `prescription.json` holds: the settings, each field's rates, and the product to order."""

import math
from collections.abc import Sequence
from typing import Any

from ..zoning.rates import ZoneSettings
from .prescription import Prescription
from .removal import Replacement
from .units import RateUnit, order_unit


def order_summary(
    prescriptions: Sequence[Prescription], on_terminal: Sequence[str], unit: RateUnit, system: str
) -> dict[str, Any]:
    """The fields and their totals. `on_terminal` is what the terminal lists each field as."""
    order = order_unit(unit, system)
    fields = [
        {
            "name": each.name,
            "on_terminal": name,
            "years": each.years,
            "area_ha": sum(area.area_ha for area in each.areas),
            "cut_ha": each.cut_ha,
            "amount": order(unit.base_ha * sum(area.rate * area.area_ha for area in each.areas)),
            "usual_rate": each.usual_rate,
            "flat": len({area.rate for area in each.areas}) == 1,
            "has_boundary": each.boundary is not None,
            "reason": each.reason,
            "rates": [
                {"label": area.label, "rate": area.rate, "area_ha": area.area_ha}
                for area in each.areas
            ],
            "warnings": each.warnings,
        }
        for each, name in zip(prescriptions, on_terminal, strict=True)
    ]
    area_ha, amount = (sum(field[key] for field in fields) for key in ("area_ha", "amount"))
    return {
        "unit": unit.name,
        "area_ha": area_ha,
        "mean_rate": amount * order.size / unit.base_ha / area_ha,
        "amount": amount,
        "amount_unit": order.name,
        "fields": fields,
    }


def method_summary(method: ZoneSettings | Replacement) -> dict[str, Any]:
    """The settings that decided the rates."""
    if isinstance(method, ZoneSettings):
        return {"zones": method.classes, "rates": method.rates}
    return {
        "replace": method.nutrient,
        "content_pct": method.content_pct,
        "min_rate": method.min_rate,
        "max_rate": method.max_rate if math.isfinite(method.max_rate) else None,
    }
