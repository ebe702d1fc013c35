"""Correct readings for the crop or the header's width that the user states.

The grain that was logged never changes: only the ground that it is spread over, and the moisture
that it is reported at.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Flags, Floats
from ..crops import dried, find_crop, yield_from_flow
from ..limits import is_plausible_width

COLUMNS = (
    *("yield_kg_ha", "width_m", "standard_moisture_pct"),
    *("flow_kg_s", "speed_m_s", "moisture_pct"),
)
"""The fields of `Record` that `restate` reads."""
_FULL_WIDTH_QUANTILE = 0.9
"""At least a tenth of a machine's records are cut with its whole header."""
FLOW_AGREES = (0.75, 1.15)
"""Yield × speed × width over the flow, if the monitor used that width. Drying takes up to 25%."""
NARROWEST_HEADER_M = 3.5
"""A narrower logged width may be that of one section. Real headers start at about 3 m."""
_LEAST_SECTIONS = 2.5
"""A header that is logged by section has more than two of them."""
_LEAST_WIDENING = 1.25
"""The flow tells two widths apart only if they differ by more than drying does."""


class Restated(NamedTuple):
    yield_kg_ha: Floats
    width_m: Floats
    standard_moisture_pct: Floats
    is_dry: Flags


def restate(
    columns: Mapping[str, Any],
    is_dry: Flags | bool,
    logged_crop: str | None,
    *,
    crop: str | None = None,
    header_m: float | None = None,
    logged_header_m: float | None = None,
    assumed_bushel_kg: float | None = None,
    is_wet: Flags | bool = False,
) -> Restated:
    """The readings of one machine and one logged crop, had the monitor been set rightly.

    `columns` holds arrays or single values under the names in `COLUMNS`; any may be missing, NaN or
    `None`. `crop` and `header_m` are what the user states. `logged_header_m` is the header that the
    monitor was set to. It is otherwise taken from these widths, so give it with a small batch.
    A record without a width gets the stated one, and keeps its yield or gets one from its flow.
    A stated crop also dries the yields that have a flow and whose basis `is_wet`.

    Bushels that were read with the monitor's own crop gave the right mass, whatever that crop was.
    `assumed_bushel_kg` is for a log that named no crop, whose bushel the reader had to assume.

    >>> restate({"yield_kg_ha": 6000, "width_m": [6, 3]}, False, None, header_m=12)[:2]
    (array([3000., 3000.]), array([12.,  6.]))
    """
    yield_kg_ha, width_m, standard_pct, flow_kg_s, speed_m_s, moisture_pct = np.broadcast_arrays(
        *(np.asarray(columns.get(name), np.float64) for name in COLUMNS)
    )
    is_dry = np.broadcast_to(is_dry, yield_kg_ha.shape)
    lacks_yield = np.isnan(yield_kg_ha) & np.isnan(width_m)
    if header_m is not None:
        has_width = is_plausible_width(width_m)
        logged_header_m = logged_header_m or full_width_m(width_m)
        widening = header_m / logged_header_m
        of_flow = share_of_flow(yield_kg_ha, speed_m_s, width_m, flow_kg_s)
        is_scaled = not is_part_of_header(logged_header_m, header_m, of_flow)
        wet_kg_ha = yield_from_flow(flow_kg_s, np.where(speed_m_s > 0, speed_m_s, np.nan), header_m)
        from_flow = np.where(is_dry, dried(wet_kg_ha, moisture_pct, standard_pct), wet_kg_ha)
        yield_kg_ha = np.where(has_width & is_scaled, yield_kg_ha / widening, yield_kg_ha)
        yield_kg_ha = np.where(lacks_yield, from_flow, yield_kg_ha)
        # A width of 0 says that every section was off, under any header.
        width_m = np.select([has_width, width_m == 0], [width_m * widening, 0], header_m)

    before, after = find_crop(logged_crop), find_crop(crop)
    if crop is not None and after != before:
        if assumed_bushel_kg:
            bushel_kg = (after and after.bushel_kg) or assumed_bushel_kg
            yield_kg_ha = yield_kg_ha * (bushel_kg / assumed_bushel_kg)
        elif before and before.standard_moisture_pct is not None:
            is_unknown = is_dry & np.isnan(standard_pct)
            standard_pct = np.where(is_unknown, before.standard_moisture_pct, standard_pct)
        if after and (wanted_pct := after.standard_moisture_pct) is not None:
            # A yield that was made from the flow stayed wet only for want of a crop.
            is_flow = (is_wet | lacks_yield) & (flow_kg_s >= 0)
            from_pct = np.select([is_dry, is_flow], [standard_pct, moisture_pct], np.nan)
            known = ~np.isnan(from_pct)
            yield_kg_ha = np.where(known, dried(yield_kg_ha, from_pct, wanted_pct), yield_kg_ha)
            standard_pct, is_dry = np.where(known, wanted_pct, standard_pct), is_dry | known
    return Restated(yield_kg_ha, width_m, standard_pct, is_dry)


def is_part_of_header(logged_m: float, header_m: float, of_flow: float) -> bool:
    """Whether the monitor computed its yields with `header_m`, although it logged `logged_m`.

    The flow tells, where `of_flow` is its `share_of_flow` under the logged width. Otherwise a
    monitor is taken to use the width that it logs, unless that is as narrow as one section.
    """
    widening = header_m / logged_m
    if fits_flow(of_flow):
        return False
    if max(widening, 1 / widening) > _LEAST_WIDENING and fits_flow(of_flow * widening):
        return True
    return logged_m < NARROWEST_HEADER_M and widening > _LEAST_SECTIONS


def share_of_flow(
    yield_kg_ha: Floats, speed_m_s: Floats, width_m: Floats, flow_kg_s: Floats
) -> float:
    """The median of yield × speed × width over the logged flow. NaN without a flow."""
    implied_kg_s = yield_kg_ha * speed_m_s * width_m / 10_000
    known = (implied_kg_s > 0) & (flow_kg_s > 0)
    return float(np.median(implied_kg_s[known] / flow_kg_s[known])) if known.any() else math.nan


def fits_flow(of_flow: float) -> bool:
    """Whether this `share_of_flow` shows that the monitor used that width."""
    return FLOW_AGREES[0] < of_flow < FLOW_AGREES[1]


def full_width_m(width_m: Floats) -> float:
    """The whole header, among one machine's logged widths. NaN if none is plausible."""
    logged_m = width_m[is_plausible_width(width_m)]
    if not len(logged_m):
        return math.nan
    return float(np.quantile(logged_m, _FULL_WIDTH_QUANTILE, method="higher"))
