"""Yield predicted from reflectance, with the study's two models and settings."""

import warnings
from typing import Literal, NamedTuple

import numpy as np
import xgboost
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error
from sklearn.model_selection import train_test_split

from ...stream.arrays import Flags, Floats, Indices
from .imagery.pixels import Values

Model = Literal["plsr", "xgboost"]
MODELS: dict[Model, str] = {"plsr": "PLSR", "xgboost": "XGBoost"}
FOLDS = 4
PLSR_COMPONENTS = 30
XGBOOST_TREES = 50
XGBOOST_SETTINGS = {"max_depth": 3, "learning_rate": 0.05, "seed": 0, "nthread": 1}
XGBOOST_BINS, FOLD_BINS = 256, 64
"""The study's split uses XGBoost's default bins. A quarter as many make the folds 3× as fast."""


class Score(NamedTuple):
    r2: float
    mae: float
    rmse: float
    """The mean absolute error and the RMSE are in kg/ha."""

    @classmethod
    def of(cls, measured: Floats, predicted: Floats) -> "Score":
        # R² has no meaning for a map without variation.
        r2 = r2_score(measured, predicted) if np.ptp(measured) > 0 else np.nan
        mae = mean_absolute_error(measured, predicted)
        return cls(float(r2), float(mae), float(root_mean_squared_error(measured, predicted)))


class Split:
    """Training and test pixels, prepared once for any number of maps to be fitted on them."""

    def __init__(
        self, features: Values, train: Indices, test: Indices, bins: int = FOLD_BINS
    ) -> None:
        self.features, self.train, self.test = features, train, test
        training = features[train]
        # Days or bands that repeat each other leave fewer components than columns.
        covariance = np.atleast_2d(np.cov(training, rowvar=False))
        rank = np.linalg.matrix_rank(covariance, rtol=1e-10, hermitian=True)
        self._components = min(PLSR_COMPONENTS, int(rank))
        self._binned = xgboost.QuantileDMatrix(training, max_bin=bins, nthread=1)
        self._settings = XGBOOST_SETTINGS | {"max_bin": bins}

    @classmethod
    def at_random(cls, features: Values) -> "Split":
        """Split the pixels at random, 80% for training and 20% for testing, as the study does."""
        train, test = train_test_split(np.arange(len(features)), test_size=0.2, random_state=0)
        return cls(features, train, test, XGBOOST_BINS)

    @classmethod
    def holding_out(cls, features: Values, test: Flags) -> "Split":
        return cls(features, np.flatnonzero(~test), np.flatnonzero(test))

    def predict(self, model: Model, yield_kg_ha: Floats) -> Floats:
        """Predict every pixel with a model that was fitted on the training pixels only."""
        target = yield_kg_ha[self.train]
        if self._components == 0 or np.ptp(target) == 0:
            return np.full(len(self.features), target.mean())
        if model == "xgboost":
            self._binned.set_label(target)
            trees = xgboost.train(self._settings, self._binned, XGBOOST_TREES)
            return trees.inplace_predict(self.features).astype(np.float64)
        plsr = PLSRegression(self._components, scale=False)
        return plsr.fit(self.features[self.train].astype(np.float64), target).predict(self.features)


def block_folds(blocks: Indices, scored: Indices) -> Indices:
    """Each pixel's fold: whole blocks are dealt out at random, the same way in every run.

    Blocks with `scored` pixels are dealt first, so that every fold gets its share of them.
    """
    names, block_of_pixel = np.unique(blocks, return_inverse=True)
    turn = np.random.default_rng(0).random(len(names)) + ~np.isin(names, blocks[scored])
    return (turn.argsort().argsort() % FOLDS)[block_of_pixel]


# A perfect fit with fewer components is no fault.
warnings.filterwarnings("ignore", message="y residual is constant")
