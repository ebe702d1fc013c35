"""Tells the treated passes of a strip trial from the others, so that no strip passes for a gain.

The edges of the strips show between one sensor's own passes. A pass beside an edge lies half of the
treatment's effect above or below the middle, and a pass without one shares its neighbours' level.
That predicts the step on a seam between two sensors, had they read alike.
"""

import numpy as np

from ...arrays import Floats, Indices

ODD_STEP = 0.02
"""The density of steps that are neither 0 nor the effect, relative to the peak of those at 0."""
LEAK = 0.03
"""The weight that pulls a pass toward "unknown", against 1 for a seam. It limits the reach."""
SURE = 0.5
"""A pass's level is known if its vote, from −1 for low to 1 for high, is further from 0."""
ITERATIONS = 60
"""Jacobi's method needs about this many for a level to cross a strip eight passes wide."""


def strip_levels(passes: Indices, step: Floats, sd: Floats, effect: float, count: int) -> Floats:
    """Each of `count` passes' treatment effect as a log ratio, or NaN if no edge nearby shows it.

    The seams each join two `passes` of one sensor. `sd` is the noise of each one's `step`, and
    `effect` is a first guess of the step at a strip's edge.
    """

    def chances(effect: float) -> Floats:
        """The chance that each seam lies within a treatment, and that it is an edge."""
        plain, edge = (np.exp(-0.5 * ((np.abs(step) - at) / sd) ** 2) for at in (0, effect))
        return np.array([plain, edge / 2]) / (plain + edge / 2 + ODD_STEP)

    for _ in range(10):
        edge = chances(effect)[1]
        effect = float((edge @ np.abs(step) + effect) / (edge.sum() + 1))
    own, other = passes.T.ravel(), passes.T[::-1].ravel()
    # Squaring leaves little say to a seam that may or may not be an edge.
    link, anchor = np.tile(chances(effect) ** 2, 2)
    told = np.bincount(own, anchor * np.sign(np.append(step, -step)), count)
    total = np.bincount(own, anchor + link, count) + LEAK
    side = np.zeros(count)
    for _ in range(ITERATIONS):
        side = (told + np.bincount(own, link * side[other], count)) / total
    return np.where(np.abs(side) > SURE, np.sign(side) * effect / 2, np.nan)
