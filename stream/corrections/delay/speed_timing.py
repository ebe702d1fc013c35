"""The flow delay as the changes of speed show it, before any passes adjoin.

When a machine speeds up, slows down or lifts its header, the flow follows one delay later. With
flow F and rate of cutting R = speed × width, each over its median, the delay d minimises

    Σ ρ(ΔF(t + d) − ΔR(t)) − ρ(ΔF(t + d)),    ρ(x) = ln(1 + x² / `NOISE`²)

On real logs this lies about 2 s from the delay that adjoining passes show: drivers also slow down
for a heavy crop, and a lag in the positions goes unseen. So it is only one sign among others.
"""

import numpy as np

from ...arrays import Flags, Floats
from ..track.model import Track
from ..windows import median_of
from .agreement import TICK_S, on_ticks
from .fit import SHIFTS_S, minimum_depth

CHANGE_S = 8.0
"""A change is taken over this time: longer than the mixing, and too short for the crop to vary."""
NOISE = 0.15
"""The share by which the flow changes in that time for other causes than the speed."""
SPELL_S = 60.0
"""Stretches this long share no change of speed, so their errors count as independent."""
TICK_STRIDE, MAX_TICKS = 4, 20_000
"""The smoothed flow is sampled every 2 s, for 11 hours at most. More adds only time."""


def time_speed_changes(
    track: Track, flow_kg_s: Floats, width_m: Floats, own: Flags
) -> tuple[float, float]:
    """The delay of one machine's `own` records, and its minimum's depth in standard errors.

    Only the changes of `width_m` matter, so anything in proportion to it will do.
    """
    interval_s = track.interval_s[own]
    middle_s = track.time_s[own] - interval_s / 2
    span, shifts = round(CHANGE_S / TICK_S), (SHIFTS_S / TICK_S).astype(np.intp)

    def changes_of(rate: Floats) -> Floats:
        even = on_ticks(middle_s - middle_s[0], interval_s, rate[own])
        return (even[span:] - even[:-span]) / median_of(even[even > 0])

    by_speed = changes_of(track.speed_m_s * width_m * track.header_down)
    ticks = np.flatnonzero(np.isfinite(by_speed))[::TICK_STRIDE][:MAX_TICKS]
    spell = np.unique(ticks // (SPELL_S / TICK_S), return_inverse=True)[1]
    by_flow = np.append(changes_of(flow_kg_s), np.full(np.ptp(shifts), np.nan))

    def loss(shift: int) -> Floats:
        later = by_flow[ticks + shift]
        ratio = (NOISE**2 + (later - by_speed[ticks]) ** 2) / (NOISE**2 + later**2)
        return np.bincount(spell, np.nan_to_num(np.log(ratio))).astype(np.float64)

    by_spell = np.array([loss(shift) for shift in shifts])
    best = int(np.argmin(by_spell.sum(axis=1)))
    return SHIFTS_S[best].item(), minimum_depth(by_spell, best, np.ones(len(shifts), bool))
