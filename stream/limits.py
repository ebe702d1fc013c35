"""What a harvester can plausibly do. The box and `finalize` use the same limits."""

import math
from functools import lru_cache
from typing import Any

from .crops import find_crop

MIN_WIDTH_M, MAX_WIDTH_M = 0.2, 40.0
"""Less than one row, and twice the widest header made. A width outside them is a fault."""
USUAL_WIDTH_M = 8.0
"""A mid-sized header, for a log that tells no width and shows no passes."""
USUAL_SPEED_M_S = 1.8
"""6.5 km/h, a usual cutting speed, for a log that tells none."""
SURELY_ROAD_M_S = 7.0
"""25 km/h. Not even a forage harvester cuts this fast."""
DAY_S = 86_400
EARLIEST_S, LATEST_S = 631_152_000, 4_102_444_800
"""A clock between 1990 and 2100 knows the date. Any other only counts seconds."""
CEILING_HEADROOM = 1.5
"""Single readings run well above the best field mean."""


def is_plausible_width(width_m: Any) -> Any:
    """For a number or an array. NaN is not plausible."""
    return (width_m > MIN_WIDTH_M) & (width_m < MAX_WIDTH_M)


def road_speed_m_s(cutting_m_s: float) -> float:
    """Above this speed a machine that usually cuts at `cutting_m_s` is travelling.

    Drivers speed up in a thin crop, but not to 2.5 times their usual speed, and no harvester's
    road gear is slower than 18 km/h.
    """
    return min(max(2.5 * cutting_m_s, 5.0), SURELY_ROAD_M_S)


@lru_cache(maxsize=64)
def crop_ceiling_kg_ha(crop: str | None) -> float:
    """The highest believable reading. An unknown crop has none: it may be forage at 60 t/ha."""
    known = find_crop(crop)
    return CEILING_HEADROOM * known.max_kg_ha if known else math.inf
