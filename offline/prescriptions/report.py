"""The page of `prescribe`: what to order, how to load it, and each field's map."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..outputs.reports.areas import blank_map, blend, drawn_area
from ..outputs.reports.maps import MapFrame
from ..outputs.reports.page import render
from ..outputs.units import units_for
from .prescription import UNMAPPED, Prescription
from .terminals import Terminal
from .units import RateUnit, order_unit

_TEMPLATE = Path(__file__).with_name("templates") / "prescription.html"
_RATE_COLOURS = ("#fbeedd", "#eeb36b", "#c86b2b", "#6f2f12")
"""Browns from the lowest rate to the highest, since the yield's colours mean yield."""


def prescription_page(
    summary: dict[str, Any],
    prescriptions: Sequence[Prescription],
    terminal: Terminal,
    unit: RateUnit,
) -> str:
    system = summary["settings"]["units"]
    rates = [area.rate for each in prescriptions for area in each.areas]
    low, high = min(rates), max(rates)

    def colour(rate: float) -> str:
        """One scale serves all the fields."""
        share = (rate - low) / (high - low) if high > low else 0.5
        return blend(_RATE_COLOURS, share * (len(_RATE_COLOURS) - 1))

    def drawn(prescription: Prescription) -> dict[str, Any]:
        frame = MapFrame(prescription.grid)
        areas = [
            drawn_area(frame, a.shape, rate_text(a.rate), colour(a.rate), a.label == UNMAPPED)
            | {"name": a.label, "area_ha": a.area_ha, "amount": a.area_ha * a.rate * unit.base_ha}
            for a in prescription.areas
        ]
        return {"blank": blank_map(frame), "areas": areas}

    fields = zip(summary["fields"], prescriptions, strict=True)
    return render(
        _TEMPLATE,
        summary=summary,
        fields=[about | drawn(each) for about, each in fields],
        terminal=terminal,
        unit=unit,
        order=order_unit(unit, system),
        units=units_for(system, None),
        rate_text=rate_text,
    )


def rate_text(rate: float) -> str:
    return f"{rate:,.10g}"
