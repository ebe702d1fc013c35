"""The one colour scale for yield, used by every map on the combine and after harvest.

The colours are seven even samples of viridis, by Nathaniel J. Smith, Stéfan van der Walt and
Eric Firing (CC0). Its lightness rises steadily from low yield to high, so the order shows to
colour-blind readers and in a grey print.
"""

import math
from itertools import pairwise

import numpy as np

from .arrays import Floats, Indices

YIELD_COLOURS = ("#440154", "#443983", "#31688e", "#21918c", "#35b779", "#90d743", "#fde725")
"""One colour for each yield class, lowest first."""
MARK_COLOUR = "#ff5a1f"
"""The colour of marks over a yield map, such as flagged records. No yield class has this hue."""

_BREAKS = len(YIELD_COLOURS) - 1
_ROUND_STEPS = np.array([1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10])
_NARROWEST_CLASS = 0.01
"""Least width of a class, as a fraction of the yield, so that noise is not painted as a pattern."""


def class_breaks(yields: Floats) -> Floats:
    """The six round, evenly spaced, positive yields that separate the seven classes.

    Pass yields in the unit that the legend shows, so that the breaks are round in that unit.
    They span about the 5th to the 95th percentile, and the two outer classes are open-ended.
    NaN is ignored.

    >>> class_breaks(np.linspace(100, 210, 500)).tolist()
    [100.0, 120.0, 140.0, 160.0, 180.0, 200.0]
    """
    yields = yields[np.isfinite(yields)]
    low, high = np.percentile(yields, [5, 95]) if len(yields) else (0.0, 0.0)
    wanted = max((high - low) / (_BREAKS - 1), _NARROWEST_CLASS * high) or 1.0
    steps = _ROUND_STEPS * 10.0 ** math.floor(math.log10(wanted))
    step = steps[np.abs(np.log(steps / wanted)).argmin()]
    first = max(math.floor((low + high) / 2 / step - (_BREAKS - 1) / 2 + 0.5 - 1e-9), 1)
    return np.round((first + np.arange(_BREAKS)) * step, 9)


def yield_classes(yields: Floats, breaks: Floats) -> Indices:
    """Each yield's index in `YIELD_COLOURS`, or -1 for NaN. A break belongs to the class above."""
    return np.where(np.isnan(yields), -1, np.searchsorted(breaks, yields, side="right"))


def class_labels(breaks: Floats) -> list[str]:
    """A legend's text for each class, lowest first: "< 100", "100–120", ..., "≥ 200"."""
    texts = [f"{value:,.8g}" for value in breaks]
    return [f"< {texts[0]}", *map("–".join, pairwise(texts)), f"≥ {texts[-1]}"]
