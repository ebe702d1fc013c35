"""Motion that the grain flow cannot follow: stops, sharp changes of speed, turns and travel.

A monitor divides the flow by the speed of that moment, but the grain was cut seconds earlier. So
its yield is only right while the machine moves steadily.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Flags, Floats
from ...limits import USUAL_SPEED_M_S, road_speed_m_s
from ...reasons import Reason
from ..log import Log
from ..passes.strips import PARALLEL_COSINE
from ..removal import Removed
from ..settings import CorrectionSettings, Threshold, Thresholds
from ..windows import median_of, near, running_mean, spread_of
from .model import Track

HALT_S, HALT_M = 30.0, 3.0
"""A machine is parked if it moves less than `HALT_M` in `HALT_S`. Position error wanders less."""
MOVING_M_S = 0.1
"""The speed above which a machine is moving. Noise at a standstill reads less."""
CREEPING = 0.4
"""A machine creeps below this share of its usual speed, where speed errors spoil the yield."""
SETTLING_S = 3.0
"""The flow needs about this long to follow a change."""
LEAST_SPEED_CHANGE_PCT = 30.0
"""Changes of speed under this, within `SETTLING_S`, are always kept: the flow follows them."""
LEAST_TURN_DEG_M = 3.0
"""Curves gentler than this are always kept. It is a circle of 19 m radius, on which a wide header's
inner end moves at half the speed of its outer end."""
NOISE_MULTIPLE = 5
"""A limit lies this many standard deviations out, so that noisy positions alone remove little."""


class Motion(NamedTuple):
    """The records that unsteady motion removes, and the limits that were used."""

    removed: Removed
    thresholds: Thresholds

    @property
    def turning(self) -> Flags:
        return self.removed[Reason.TURN]


def parked(log: Log, among: Flags) -> Flags:
    """Mark the middle of long halts, which would otherwise distort what counts as usual."""
    spell = log["time_s"] // HALT_S
    among = among & np.isfinite(spell)
    spell = np.unique(log.machine[among] * 2.0**40 + spell[among], return_inverse=True)[1]
    count, place = np.bincount(spell), log.x_m[among] + 1j * log.y_m[among]
    middle = (np.bincount(spell, place.real) + 1j * np.bincount(spell, place.imag)) / count
    # Where a time is only a date, a spell is a whole field, however near its middle lies.
    away_m = np.bincount(spell, np.abs(place - middle[spell])) / count
    still = np.abs(np.diff(middle, prepend=np.nan, append=np.nan)) < HALT_M
    halted = np.zeros(len(among), bool)
    halted[among] = (still[:-1] & still[1:] & (away_m < HALT_M))[spell]
    return halted


def after_unlogged_turn(points_m: Floats) -> Flags:
    """The records that begin a pass one step after the pass before has ended.

    In a slow log that step is as long as any other, and only a clock would show the pause.
    """
    step = np.diff(points_m[:, 0] + 1j * points_m[:, 1], prepend=np.nan)
    length_m = np.abs(step)
    moving = length_m > max(CREEPING * median_of(length_m), HALT_M)
    way = np.pad(step / np.where(moving, length_m, np.inf), 2)
    earlier, before, after, later = (way[at : at + len(step)] for at in (0, 1, 3, 4))
    cosines = (
        (earlier * before.conj()).real,
        -(before * after.conj()).real,
        (after * later.conj()).real,
    )
    return np.minimum.reduce(cosines) > PARALLEL_COSINE


def judge_motion(track: Track, with_grain: Flags, settings: CorrectionSettings) -> Motion:
    """Find the stops, turns, sharp changes of speed and road travel.

    The limits are learnt from the records `with_grain`, unless the settings fix them. The change of
    speed is 100 |v after − v before| / v, in percent, over `SETTLING_S` to each side.
    """
    followed, speed_m_s = track.followed, track.speed_m_s
    working = with_grain & followed & (speed_m_s > MOVING_M_S)
    usual_m_s = track.machine_medians(speed_m_s, working)
    road_m_s = np.array([road_speed_m_s(v) for v in np.nan_to_num(usual_m_s, nan=np.inf)])
    slowest_m_s = np.fmin.reduce(usual_m_s) if working.any() else USUAL_SPEED_M_S

    reach_s = max(SETTLING_S, median_of(track.interval_s) + 0.1) / 2
    before, after = (
        running_mean(track.time_s, speed_m_s, reach_s, followed, side * reach_s) for side in (-1, 1)
    )
    change_pct = 100 * np.abs(after - before) / np.maximum(speed_m_s, MOVING_M_S)

    slowest = Threshold.choose(settings.min_speed_m_s, CREEPING * slowest_m_s)
    sharpest, greatest = (
        Threshold.choose(setting, NOISE_MULTIPLE * spread_of(values[working], 0.0), least)
        for setting, values, least in (
            (settings.max_turn_deg_m, track.turn_deg_m, LEAST_TURN_DEG_M),
            (settings.max_speed_change_pct, change_pct, LEAST_SPEED_CHANGE_PCT),
        )
    )
    creeping = followed & (speed_m_s < slowest.value)
    return Motion(
        {
            Reason.ROAD: followed & (speed_m_s > road_m_s[track.machine]),
            Reason.NEAR_STOP: near(track.time_s, creeping, SETTLING_S),
            Reason.TURN: track.turn_deg_m > sharpest.value,
            Reason.SPEED_CHANGE: change_pct > greatest.value,
        },
        {"min_speed_m_s": slowest, "max_turn_deg_m": sharpest, "max_speed_change_pct": greatest},
    )
