"""The grain flow as a signal in time, and moving it back to where the grain was cut."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...arrays import Flags, Floats, compact
from ...reasons import Reason
from ...threads import in_threads
from ..removal import Removed
from ..track.model import Track
from ..windows import median_of, running_mean, spread_of, stretch_ends

SLOWEST_M_S = 0.2
"""The lowest speed that a flow is divided by. Below it the result is noise, not a yield."""
CREEPING_M_S = 0.6
"""Below about 2 km/h, many monitors log a yield that no longer follows from their flow."""
STEADY_RATIO, ODD_RATIO = 0.15, 0.25
"""The logged flow is used if its ratio to the yields' flow varies by less than `STEADY_RATIO`,
which moisture explains. A record whose ratio is off by `ODD_RATIO` has a yield that is not
trusted."""
SPEED_MIXING_S = 2.0
"""The speed is averaged this long each way, since the machine evens out the grain as much."""


def rebuild_flow(track: Track, yield_kg_ha: Floats, width_m: Floats, wet_kg_s: Floats) -> Floats:
    """Flow in kg/s on the yields' own moisture basis; NaN where it cannot be told.

    Yield × speed × width gives it, but not at a standstill, nor where the monitor logs no yield
    with the header up. The logged flow fills those in.
    """
    flow_kg_s = np.maximum(yield_kg_ha, 0) * track.speed_m_s * width_m / 10_000
    both = (flow_kg_s > 0) & (wet_kg_s > 0) & (track.speed_m_s > SLOWEST_M_S)
    ratio = np.where(both, flow_kg_s / np.where(both, wet_kg_s, 1), np.nan)
    usual = track.by_machine(ratio, both)
    if spread_of(ratio / usual - 1) < STEADY_RATIO:
        odd = ~(np.abs(ratio / usual - 1) < ODD_RATIO) & (wet_kg_s >= 0) & np.isfinite(usual)
        odd &= ~both | ~track.header_down | (track.speed_m_s < CREEPING_M_S)
        flow_kg_s = np.where(odd, wet_kg_s * usual, flow_kg_s)
    # Some monitors write zero as soon as the header is up, whatever still flows.
    if (flow_kg_s[~track.header_down] > 0).sum() < 0.02 * (~track.header_down).sum():
        flow_kg_s[~track.header_down] = np.nan
    return flow_kg_s


class MovedFlow(NamedTuple):
    """The yields after the delay is taken off. Arrays have an entry per record of the track."""

    yield_kg_ha: Floats
    """The moved flow over the logged width and the speed, before overlap and gain."""
    speed_m_s: Floats
    """The speed that this yield was computed with."""
    ahead_s: Floats
    """How far ahead of its position the record's ground lies, in seconds of travel."""
    removed: Removed

    @classmethod
    def as_logged(cls, track: Track, yield_kg_ha: Floats) -> "MovedFlow":
        return cls(yield_kg_ha, track.speed_m_s, np.broadcast_to(0.0, len(track)), {})


def move_flow(
    track: Track,
    logged_kg_ha: Floats,
    flow_kg_s: Floats,
    width_m: Floats,
    delay_s: Floats,
    ahead_s: Floats,
) -> MovedFlow:
    """Compute yield(t) = flow(t + delay) / (speed(t) × width(t)), where a machine has a delay.

    `delay_s` and `ahead_s`, the footprints' offset where there is no delay, are by machine.
    """
    ahead_s, time_s = ahead_s[track.machine], track.time_s
    for machine in np.flatnonzero(delay_s).tolist():
        if (own := track.machine == machine).any():
            ahead_s[own] = _remainder_s(track, own, delay_s[machine].item())
    moved = (delay_s[track.machine] != 0) & track.followed
    if not moved.any():
        return MovedFlow(logged_kg_ha, track.speed_m_s, compact(ahead_s), {})
    even_m_s = running_mean(time_s, track.speed_m_s, SPEED_MIXING_S, np.ones(len(track), bool))
    even_m_s = np.interp(time_s + ahead_s, time_s, even_m_s)
    rate_ha_s = np.where(even_m_s > SLOWEST_M_S, even_m_s * width_m / 10_000, np.nan)
    later_kg_s = _flow_later(track, flow_kg_s, delay_s[track.machine] + ahead_s)
    return MovedFlow(
        np.where(moved, later_kg_s / rate_ha_s, logged_kg_ha),
        np.where(moved, even_m_s, track.speed_m_s),
        compact(ahead_s),
        {
            Reason.FLOW_NOT_LOGGED: moved & np.isnan(later_kg_s),
            Reason.NEAR_STOP: moved & np.isnan(rate_ha_s),
        },
    )


def running_total(track: Track, rate: Floats) -> Callable[[Floats], Floats]:
    """The integral of a rate up to any time. It stands still during gaps in the log."""
    amount = rate * track.interval_s
    total = np.cumsum(amount)
    bounds_s = np.column_stack([_start_s(track), track.time_s]).ravel()
    at_bounds = np.column_stack([total - amount, total]).ravel()
    return lambda time_s: np.interp(time_s, bounds_s, at_bounds)


def _start_s(track: Track) -> Floats:
    """When each record's interval began: a hair late, so that the intervals never overlap."""
    return track.time_s - 0.999 * track.interval_s


def _remainder_s(track: Track, own: Flags, delay_s: float) -> float:
    """What is left of a delay after whole records.

    Readings move by whole records, which neither blurs them nor smears a spike. The footprints
    take up the rest.
    """
    interval_s = median_of(track.interval_s[own])
    return round(delay_s / interval_s) * interval_s - delay_s


def _flow_later(track: Track, flow_kg_s: Floats, later_s: Floats) -> Floats:
    """Each record's mean flow over its interval, `later_s` later; NaN across a gap in the log."""
    known, start_s = np.isfinite(flow_kg_s), _start_s(track)

    def amount(rate: Floats) -> Floats:
        total = running_total(track, rate)
        return total(track.time_s + later_s) - total(start_s + later_s)

    known_s, grain_kg = in_threads(amount, [known * 1.0, np.where(known, flow_kg_s, 0.0)])
    first, last = stretch_ends(track.starts_run)
    middle_s = track.time_s - track.interval_s / 2 + later_s
    in_run = (middle_s > start_s[first]) & (middle_s < track.time_s[last])
    enough = in_run & (known_s > 0.5 * track.interval_s)
    mean_kg_s = grain_kg / np.where(enough, known_s, np.nan)
    # Sums leave rounding errors, and a zero must stay a zero.
    return np.round(mean_kg_s, 7)
