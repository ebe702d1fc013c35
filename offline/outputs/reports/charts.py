"""The geometry of small charts, which the templates draw as SVG."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ....stream.arrays import Floats
from ....stream.colours import YIELD_COLOURS, yield_classes

LEFT, RIGHT, TOP, BOTTOM = 46.0, 380.0, 10.0, 210.0
"""The plot's edges, in a picture of 400 by 250."""
_BARS = 50


class Axis(NamedTuple):
    """Maps the values from `low` to `high` onto the picture, from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    def at(self, value: Any) -> Any:
        share = (value - self.low) / ((self.high - self.low) or 1)
        return np.round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> list[tuple[float, str]]:
        # Labels of five digits and more need the room of fewer ticks.
        most = 6 if max(abs(self.low), abs(self.high)) < 50_000 else 4
        step = round_step(((self.high - self.low) or 1) / most)
        steps = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self.at(n * step), f"{n * step:,.8g}") for n in steps]


def round_step(least: float) -> float:
    """The smallest round step (1, 2, 5, 10, 20...) that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least * 0.999)


def histograms(samples: Sequence[Floats], high: float, breaks: Floats) -> list[dict[str, Any]]:
    """Histograms on the same axes, from 0 to `high`. The end bars hold all that lies beyond."""
    edges = np.linspace(0, high, _BARS + 1)
    counts = [np.histogram(sample.clip(0, high), edges)[0] for sample in samples]
    x, y = Axis(0, high, LEFT, RIGHT), Axis(0, max(np.max(counts), 5), BOTTOM, TOP)
    colours = np.array(YIELD_COLOURS)[yield_classes((edges[1:] + edges[:-1]) / 2, breaks)]
    return [
        {
            "x": x,
            "y": y,
            "bar_width": round((RIGHT - LEFT) / _BARS - 0.8, 1),
            "bars": list(zip(x.at(edges[:-1]), y.at(count), colours, strict=True)),
        }
        for count in counts
    ]


def curve(xs: Sequence[float], ys: Sequence[float | None]) -> dict[str, Any] | None:
    """A line through the finite points; `None` if there are fewer than two."""
    points = np.array([xs, ys], dtype=float)
    across, up = points[:, np.isfinite(points).all(axis=0)]
    if len(across) < 2:
        return None
    x, y = axes_around(across, up)
    return {"x": x, "y": y, "line": svg_points(x.at(across), y.at(up))}


def axes_around(across: Floats, up: Floats, x_margin: float = 0.0) -> tuple[Axis, Axis]:
    """Axes that hold these values. `x_margin` is a share of their range."""
    side, top = x_margin * np.ptp(across), np.ptp(up) / 10 or 1
    x = Axis(across.min() - side, across.max() + side, LEFT, RIGHT)
    return x, Axis(up.min() - top, up.max() + top, BOTTOM, TOP)


def svg_points(xs: Floats, ys: Floats) -> str:
    return " ".join(f"{x},{y}" for x, y in zip(xs, ys, strict=True))
