"""Pools the weaker signs of a flow delay, where adjoining passes alone do not settle it.

A small or even field gives several rough estimates: a shallow minimum of the passes' disagreement,
the ends of the passes, the changes of speed, and the other machines' delays. Each may be right, or
may be chance. Estimates that come from chance seldom agree, so Bayes' rule tells which to trust.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...arrays import Floats
from ..windows import normal_density

DELAYS_S = np.arange(-15.0, 30.01, 0.1)
"""The delays for which the posterior is computed."""
PRIOR = ((0.45, 0.0, 2.0), (0.4, 11.0, 4.0), (0.15, 7.0, 15.0))
"""The share, mean and standard deviation of the delays that a monitor has corrected, of those that
it has not (8 to 14 s: Beal and Tian 2001), and of the rest."""
LONG_S = 3.0
"""A shorter delay moves the map by less than a pixel, and rough estimates cannot tell it from 0."""
ALIKE_CHANCE, ALIKE_S = 0.8, 2.5
"""Machines on one field are mostly of one make and set alike, so their delays are this close."""


class Witness(NamedTuple):
    """One rough estimate of a machine's delay."""

    delay_s: float
    error_s: float
    trust: float
    """The chance that it shows the delay at all."""

    @classmethod
    def of_minimum(cls, delay_s: float, depth: float, error_s: float) -> "Witness":
        """A curve's minimum, whose `depth` is in standard errors. Noise alone often reaches 2."""
        return cls(delay_s, error_s, float(np.interp(depth, [1, 2, 3, 4], [0, 0.5, 0.85, 0.95])))

    def likelihood(self) -> Floats:
        density = normal_density(DELAYS_S - self.delay_s, self.error_s)
        return self.trust * density * np.ptp(DELAYS_S) + 1 - self.trust


class Belief(NamedTuple):
    """A summary of one machine's posterior."""

    chance_long: float
    delay_s: float
    error_s: float
    """The mean and standard deviation of the delay, given that it is a long one."""


def pool_witnesses(by_machine: Sequence[Sequence[Witness]]) -> list[Belief]:
    """Each machine's delay, from its own witnesses and those of the other machines."""
    prior = sum(share * normal_density(DELAYS_S - mean_s, sd_s) for share, mean_s, sd_s in PRIOR)
    own = np.ones((len(by_machine), len(DELAYS_S)))
    for machine, witnesses in enumerate(by_machine):
        for witness in witnesses:
            own[machine] *= witness.likelihood()
    own /= (own @ prior / np.sum(prior))[:, None]
    near = normal_density(DELAYS_S - DELAYS_S[:, None], ALIKE_S)
    log_told = np.log(ALIKE_CHANCE * own @ (near / near.sum(axis=0)) + 1 - ALIKE_CHANCE)
    from_others = log_told.sum(axis=0) - log_told
    from_others = np.exp(from_others - from_others.max(axis=1, keepdims=True))
    return [_summary(posterior) for posterior in prior * own * from_others]


def _summary(posterior: Floats) -> Belief:
    long = posterior * (np.abs(DELAYS_S) > LONG_S) + 1e-300
    mean_s = np.average(DELAYS_S, weights=long)
    error_s = np.sqrt(np.average((DELAYS_S - mean_s) ** 2, weights=long))
    return Belief(float(long.sum() / posterior.sum()), round(float(mean_s), 1), float(error_s))
