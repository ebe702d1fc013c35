"""The checks on a record alone, before it is compared with its neighbours."""

import math

from ..geo import has_position
from ..limits import SURELY_ROAD_M_S, crop_ceiling_kg_ha
from ..reasons import Reason
from ..record import Record

_MAX_KG_HA = 1e9


def has_fix(record: Record) -> bool:
    lon, lat = record.lon, record.lat
    return not (lon is None or lat is None or record.fix_quality == 0) and has_position(lon, lat)


def screen(record: Record) -> Reason:
    """Tells why a record is no reading of the crop, or `KEPT`."""
    yield_kg_ha = record.yield_kg_ha
    if not has_fix(record):
        return Reason.NO_POSITION
    if record.header_down is not None and not record.header_down:
        return Reason.HEADER_UP
    if yield_kg_ha is None or not math.isfinite(yield_kg_ha):
        return Reason.NO_YIELD
    if yield_kg_ha <= 0:
        return Reason.ZERO_YIELD
    if (record.speed_m_s or 0) > SURELY_ROAD_M_S:
        return Reason.ROAD
    if yield_kg_ha > min(crop_ceiling_kg_ha(record.crop), _MAX_KG_HA):
        return Reason.ABOVE_MAXIMUM
    return Reason.KEPT
