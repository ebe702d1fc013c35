"""Computes the yield of records that log a flow, from their travel and width."""

import numpy as np

from ...arrays import Floats
from ...crops import dried, yield_from_flow
from .table import Columns, Texts, finite


@np.errstate(all="ignore")
def yield_columns(columns: Columns, standard_pct: Floats, interval_s: float = np.nan) -> Columns:
    """Return the yield and its basis: dry where the moisture and the standard are known, else wet.

    `interval_s` is the usual time between rows, for a log that has distances but no intervals.
    """
    speed_m_s = columns.get("speed_m_s", np.nan)
    if "distance_m" in columns and ("interval_s" in columns or "speed_m_s" not in columns):
        travel_m_s = columns["distance_m"] / columns.get("interval_s", interval_s)
        speed_m_s = np.where(np.isnan(travel_m_s), speed_m_s, travel_m_s)
    wet = finite(yield_from_flow(columns["flow_kg_s"], speed_m_s, columns.get("width_m", np.nan)))
    moisture_pct = columns.get("moisture_pct", np.nan)
    is_dry = np.isfinite(moisture_pct + standard_pct)
    return {
        "yield_kg_ha": finite(np.where(is_dry, dried(wet, moisture_pct, standard_pct), wet)),
        "basis": Texts(is_dry.astype(np.intp), ["wet", "dry"]),
        "standard_moisture_pct": np.where(is_dry, standard_pct, np.nan),
    }
