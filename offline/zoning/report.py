"""The pages of `zones`: one for each ground, and an index of several."""

from pathlib import Path
from typing import Any

import numpy as np

from ...stream.colours import YIELD_COLOURS
from ..outputs.reports.areas import blank_map, blend, drawn_area
from ..outputs.reports.maps import MapFrame
from ..outputs.reports.page import render
from ..outputs.units import Shown, units_for
from .ground import UNSTABLE, Zone, ZonedGround

_TEMPLATES = Path(__file__).with_name("templates")
_PERCENT = Shown("% of the mean", 0.01)
_BREAKS_PCT = np.arange(75.0, 126, 10)
"""One scale serves every map of every field, with the field's mean in its middle colour."""
_UNSTABLE_COLOUR = "#e8e4da"
"""A pale grey is no yield's colour. The zone is hatched too, for a grey print."""
_SMALL_MAP_PX = 380


def ground_page(ground: ZonedGround, system: str, warnings: list[str]) -> str:
    stack, summary = ground.stack, ground.summary()
    frame, small = MapFrame(stack.grid), MapFrame(stack.grid, _SMALL_MAP_PX)
    relative = np.where(
        stack.cut_share > 0, stack.yield_kg_ha / ground.field_mean_kg_ha[:, None], np.nan
    )
    harvests = [
        about
        | {
            "view": small.yield_map(stack.raster(values), _BREAKS_PCT, _PERCENT),
            "unit": units_for(system, about["crop"]).yields,
        }
        for about, values in zip(summary["harvests"], relative, strict=True)
    ]
    zones = [
        zone._asdict()
        | drawn_area(frame, zone.outline, str(zone.number), _colour(zone), zone.name == UNSTABLE)
        for zone in ground.zones
    ]
    return render(
        _TEMPLATES / "ground.html",
        ground=summary,
        years_tested=ground.years_tested,
        zones=zones,
        blank=blank_map(frame),
        expected=zones and frame.yield_map(stack.raster(ground.expected), _BREAKS_PCT, _PERCENT),
        breaks=_BREAKS_PCT,
        harvests=harvests,
        units=units_for(system, None),
        warnings=warnings,
    )


def index_page(summary: dict[str, Any]) -> str:
    units = units_for(summary["settings"]["units"], None)
    return render(_TEMPLATES / "index.html", summary=summary, units=units)


def _colour(zone: Zone) -> str:
    """The colour on the maps' scale, blended so that two zones within one class still differ."""
    if zone.name == UNSTABLE:
        return _UNSTABLE_COLOUR
    step_pct = _BREAKS_PCT[1] - _BREAKS_PCT[0]
    return blend(YIELD_COLOURS, 0.5 + (_PERCENT(zone.expected) - _BREAKS_PCT[0]) / step_pct)
