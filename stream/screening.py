"""What can be told from a record alone, before it is compared with its neighbours."""

import math

from .crops import find_crop
from .reasons import Reason
from .record import Record

CEILING_HEADROOM = 1.5
"""Single readings run well above the best field mean."""
_ROAD_SPEED_M_S = 7.0
_MAX_KG_HA = 1e9


def has_position(record: Record) -> bool:
    lon, lat = record.lon, record.lat
    if lon is None or lat is None or record.fix_quality == 0 or lon == lat == 0:
        return False
    return -180 <= lon <= 180 and -85 <= lat <= 85


def screen(record: Record) -> Reason:
    """Why a record is no reading of the crop, or `KEPT`."""
    yield_kg_ha = record.yield_kg_ha
    if not has_position(record):
        return Reason.NO_POSITION
    if record.header_down is not None and not record.header_down:
        return Reason.HEADER_UP
    if yield_kg_ha is None or not math.isfinite(yield_kg_ha):
        return Reason.NO_YIELD
    if yield_kg_ha <= 0:
        return Reason.ZERO_YIELD
    if (record.speed_m_s or 0) > _ROAD_SPEED_M_S:
        return Reason.ROAD
    crop = find_crop(record.crop)
    if yield_kg_ha > (CEILING_HEADROOM * crop.max_kg_ha if crop else _MAX_KG_HA):
        return Reason.ABOVE_MAXIMUM
    return Reason.KEPT
