"""Finds YieldFlo's zero: the share of the time for which the paddles alone block its beam."""

import math
from collections import deque
from statistics import median
from typing import Any

import numpy as np

from ..record import Record

USUAL_EMPTY_SHARE = 0.06
"""The zero that is usual at any shaft speed, by `module_design_notes.md` of SK21/YieldFlo."""
_WINDOW_S = 5
_STEADY = 0.01
"""The paddles alone repeat this closely from second to second. An even crop can do so too."""
_DRIFT = 0.02
"""A steady level this little above the zero is dirt on the paddles, not grain."""
_DEEP_DIP = 0.25
"""A level is far below the crop if it holds under this share of the highest flow so far."""
_STANDING_M_S, _EMPTIED_S = 0.1, 25
"""A machine that has stood this long has threshed all that it had cut."""
_PROVEN_S = 1800
"""A level that nothing has undercut for this long has outlasted several turns."""


def flow_kg_s(blocked_share: Any, empty_share: Any, full_flow_kg_s: Any) -> Any:
    """Return the flow for numbers or arrays. A level below the zero is no flow."""
    return np.maximum(blocked_share - empty_share, 0) * full_flow_kg_s


class EmptyElevator:
    """Starts from the zero of the last run, or the usual one.

    Any lasting level below the zero lowers it. Raising it needs evidence, since a steady level may
    be an even crop: the machine stands, or the level is far below the crop's.
    """

    def __init__(self, share: float | None = None) -> None:
        self.share = share or USUAL_EMPTY_SHARE
        self.is_measured = False
        """Whether this run has surely seen the empty elevator. Until then the zero is a guess."""
        self.has_evidence = False
        """Whether it is measured, or else a level far below the crop's."""
        self._recent: deque[float] = deque(maxlen=_WINDOW_S)
        self._lowest = self._lowest_steady = math.inf
        self._highest = 0.0
        self._standing_s = _EMPTIED_S - _WINDOW_S  # One that stands at the start is empty.
        self._unchallenged_s = 0

    def zeroed(self, record: Record) -> Record:
        """Take in one second's record, and return it with its flow above the zero."""
        if record.speed_m_s is not None:
            self._standing_s = self._standing_s + 1 if record.speed_m_s < _STANDING_M_S else 0
        if record.blocked_share is None or record.full_flow_kg_s is None:
            self._recent.clear()  # The elevator stands, or the sensor has failed.
            return record
        self._recent.append(record.blocked_share)
        if len(self._recent) == _WINDOW_S:
            self._learn(median(self._recent), max(self._recent) - min(self._recent) <= _STEADY)
        return record._replace(
            flow_kg_s=float(flow_kg_s(record.blocked_share, self.share, record.full_flow_kg_s)),
            empty_share=self.share,
            empty_is_measured=self.is_measured,
        )

    def _learn(self, level: float, is_steady: bool) -> None:
        self._unchallenged_s = 0 if level < self._lowest - _STEADY else self._unchallenged_s + 1
        self._lowest = min(self._lowest, level)
        self._highest = max(self._highest, min(self._recent[-1], self._recent[-2]))  # No spike.
        self.share = min(self.share, level)
        if is_steady:
            self._lowest_steady = min(self._lowest_steady, level)
            is_usual = level < min(self.share + _STEADY, USUAL_EMPTY_SHARE + _DRIFT)
            if self._standing_s >= _EMPTIED_S or (is_usual and not self.is_measured):
                self.share, self.is_measured, self.has_evidence = level, True, True
            elif level < self.share + _DRIFT and self._is_far_below_crop(level):
                self.share += (level - self.share) / 10
        is_floor = self._lowest_steady < self._lowest + _STEADY
        if not self.is_measured and is_floor and self._is_far_below_crop(self._lowest_steady):
            self.share, self.has_evidence = max(self.share, self._lowest), True
            self.is_measured = self._unchallenged_s >= _PROVEN_S

    def _is_far_below_crop(self, level: float) -> bool:
        base = min(self.share, USUAL_EMPTY_SHARE)
        return level - base < _DEEP_DIP * (self._highest - base)
