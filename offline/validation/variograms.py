"""Semivariograms of 10 m maps, from every pair of pixels, and the spherical model's fit."""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.optimize import nnls

from ...stream.arrays import Floats
from ...stream.grid import PIXEL_M

MAX_LAG_PIXELS = 30
"""The longest lag is 300 m, which is beyond the range of most fields."""
MIN_PAIRS = 30
"""A lag with fewer pairs is too noisy to fit."""
_MIN_LAGS = 5
"""Fewest lags to fit, since the model has three parameters."""


class SphericalFit(NamedTuple):
    """Nugget and sill in (kg/ha)². The sill includes the nugget."""

    nugget: float = math.nan
    sill: float = math.nan
    range_m: float = math.nan
    reaches_sill: bool = False
    """False if the variogram still rises at its last lag. Sill and range are then lower bounds."""

    def at(self, lag_m: Floats) -> Floats:
        return self.nugget + (self.sill - self.nugget) * _spherical(lag_m, self.range_m)


class PairSums(NamedTuple):
    """Sums over pixel pairs by lag, in rings 10 m wide. Adding several fields' sums pools them."""

    pairs: Floats
    distance_m: Floats
    squared_difference: Floats

    def points(self) -> tuple[Floats, Floats, Floats]:
        """Return the mean lag, the semivariance and the pair count of each lag with enough
        pairs."""
        pairs, distance_m, squares = (sums[self.pairs >= MIN_PAIRS] for sums in self)
        return distance_m / pairs, squares / pairs / 2, pairs

    def fit(self) -> SphericalFit:
        """Least squares weighted by pairs / lag², which lets the short lags set the nugget.

        Given the range the model is linear, so every range is tried and no start is guessed.
        """
        lag_m, semivariance, pairs = self.points()
        if len(lag_m) < _MIN_LAGS:
            return SphericalFit()
        weight = np.sqrt(pairs) / lag_m
        ranges_m = np.linspace(lag_m[1], lag_m[-1], 150)
        fits = [
            nnls(np.column_stack([weight, weight * _spherical(lag_m, r)]), weight * semivariance)
            for r in ranges_m
        ]
        best = int(np.argmin([misfit for _, misfit in fits]))
        nugget, rise = fits[best][0]
        return SphericalFit(nugget, nugget + rise, ranges_m[best], best < len(ranges_m) - 1)


def pair_sums(map_kg_ha: Floats) -> PairSums:
    """Sums over all pairs of pixels with values, as correlations by FFT (Marcotte's method).

    Lags stop at half the map's diagonal: beyond it only opposite corners are compared.
    """
    present = np.isfinite(map_kg_ha)
    centre = np.median(map_kg_ha[present]) if present.any() else 0.0
    values = np.where(present, map_kg_ha - centre, 0.0)
    shape = [fft.next_fast_len(side + 2 * MAX_LAG_PIXELS, real=True) for side in values.shape]
    ones, first, second = (fft.rfft2(part, shape) for part in (present, values, values**2))
    steps = np.arange(-MAX_LAG_PIXELS, MAX_LAG_PIXELS + 1)
    near = np.ix_(steps, steps)
    pairs = np.rint(fft.irfft2(ones * ones.conj(), shape)[near])
    squares = fft.irfft2(2 * (ones * second.conj()).real - 2 * abs(first) ** 2, shape)[near]

    distance = np.hypot(*near)
    ring = np.rint(distance).astype(np.intp)
    last = min(MAX_LAG_PIXELS, max(math.hypot(*values.shape) / 2, _MIN_LAGS))
    used = (ring >= 1) & (ring <= last) & (pairs > 0)
    # Each pair was met in both directions.
    return PairSums(
        *(
            np.bincount(ring[used] - 1, sums[used], MAX_LAG_PIXELS) / 2
            for sums in (pairs, pairs * distance * PIXEL_M, np.maximum(squares, 0))
        )
    )


def pooled(sums: list[PairSums]) -> PairSums:
    return PairSums(*np.sum(sums, axis=0))


def _spherical(lag_m: Floats, range_m: float) -> Floats:
    """The share of the rise from nugget to sill: 1.5 h/r − 0.5 (h/r)³, and 1 beyond the range."""
    reach = np.minimum(lag_m / range_m, 1.0)
    return 1.5 * reach - 0.5 * reach**3
