"""Score each level's map against the imagery, on a random split and on held-out blocks."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy import ndimage
from threadpoolctl import threadpool_limits

from ...stream.arrays import Floats, Indices
from ...stream.errors import InputError
from ...stream.grid import PIXEL_M
from ..cleaning.settings import PROTOCOLS
from .dataset_study import Dataset
from .field_study import FieldStudy
from .imagery.pixels import PixelCentres, Values
from .models import FOLDS, MODELS, Model, Score, Split, block_folds

MIN_PIXELS = 150
"""A fold's test score is mostly chance in a dataset with fewer pixels."""
MAX_PIXELS = 50_000
"""A larger dataset is scored on a random sample, the same for all levels."""
BLOCK_PIXELS, SMALL_BLOCK_PIXELS = 10, 5
"""The side of a held-out block: 100 m, or 50 m where that would leave too few blocks."""
SMALL_DATASET_PIXELS = 1000
COLUMNS = ["level", "model", "split", "part", *Score._fields, "pixels"]


def pixel_centres(dataset: Dataset) -> list[PixelCentres]:
    return [
        PixelCentres(study.grid.epsg, *study.grid.centres_m(np.flatnonzero(study.logged)))
        for study in dataset.fields
    ]


@dataclass(frozen=True)
class Prediction:
    """One field's map by a model that never saw the block that it predicts."""

    study: FieldStudy
    level: str
    model: Model
    predicted_kg_ha: Floats

    @property
    def residual_kg_ha(self) -> Floats:
        return self.study.levels[self.level].map_kg_ha - self.predicted_kg_ha


class Scorer:
    """Fits and scores the models. `features` has a row for each of `pixel_centres(dataset)`."""

    def __init__(self, dataset: Dataset, features: Values, threads: int) -> None:
        self._dataset, self._features, self._threads = dataset, features, threads
        self._clear = np.isfinite(features.sum(axis=1))
        order = np.random.default_rng(0).permutation(np.flatnonzero(self._clear))
        self._sample = np.sort(order[:MAX_PIXELS])
        self._common = self._sample[self._logged_pixels(dataset.common)[self._sample]]
        small = len(self._common) < SMALL_DATASET_PIXELS
        self._block_pixels = SMALL_BLOCK_PIXELS if small else BLOCK_PIXELS
        blocks = self._blocks()
        if len(self._common) < MIN_PIXELS or len(np.unique(blocks[self._common])) < 2 * FOLDS:
            raise InputError(
                f"too small for the models: {len(self._common)} pixels are clear on every date "
                f"and kept by every level, where they need {MIN_PIXELS} in {2 * FOLDS} blocks"
            )
        self._folds = block_folds(blocks, self._common)

    def coverage(self) -> str:
        return (
            f"{len(self._sample):,} of {len(self._clear):,} pixels; {len(self._common):,} are "
            f"common to all levels, in blocks of {self._block_pixels * PIXEL_M:.0f} m"
        )

    def fields_without_imagery(self) -> list[str]:
        fields = self._dataset.fields
        parts = zip(fields, self._by_field(self._clear), strict=True)
        return [study.field.name for study, clear in parts if not clear.any()]

    def scores(self, progress: Callable[[int, int], None]) -> pd.DataFrame:
        targets = {level: self._target(level) for level in PROTOCOLS}
        compared = [self._equally_smoothed(level)[self._common] for level in self._dataset.compared]
        # Progress counts each level on each fold, and each level's random split.
        total = FOLDS * len(compared) + len(targets)
        steps = iter(range(1, total + 1))

        def on_fold(fold: int) -> list[tuple[Floats, Score]]:
            split = Split.holding_out(
                self._features[self._common], self._folds[self._common] == fold
            )
            results = []
            for target in compared:
                for model in MODELS:
                    predicted = split.predict(model, target)
                    training = Score.of(target[split.train], predicted[split.train])
                    results.append((predicted[split.test], training))
                progress(next(steps), total)
            return results

        def at_random(level: str) -> list[tuple]:
            rows = list(self._random_rows(level, targets[level]))
            progress(next(steps), total)
            return rows

        with threadpool_limits(1), ThreadPoolExecutor(self._threads) as pool:
            by_fold = pool.map(on_fold, range(FOLDS))
            rows = [row for level_rows in pool.map(at_random, PROTOCOLS) for row in level_rows]
            by_fit = zip(*by_fold, strict=True)

        in_fold_order = np.argsort(self._folds[self._common], kind="stable")
        for ((level, target), model), fits in zip(
            product(zip(self._dataset.compared, compared, strict=True), MODELS), by_fit, strict=True
        ):
            held_out, training = zip(*fits, strict=True)
            test = Score.of(target[in_fold_order], np.concatenate(held_out))
            for part, score in (("train", np.mean(training, axis=0)), ("test", test)):
                rows.append((level, model, "blocks", part, *score, len(self._common)))
        rows.sort(key=lambda row: PROTOCOLS.index(row[0]))
        return pd.DataFrame(rows, columns=COLUMNS)

    def predictions(self, level: str, model: Model) -> list[Prediction]:
        """Predict each field's map, including the pixels that the level left empty."""
        target = self._target(level)
        known = self._sample[np.isfinite(target[self._sample])]
        predicted = np.full(len(target), np.nan)
        for fold in range(FOLDS):
            held_out = np.flatnonzero(self._clear & (self._folds == fold))
            split = Split(self._features, known[self._folds[known] != fold], held_out)
            predicted[held_out] = split.predict(model, target)[held_out]
        results = []
        for study, values in zip(self._dataset.fields, self._by_field(predicted), strict=True):
            image = np.full(study.grid.shape, np.nan)
            image[study.logged] = values
            results.append(Prediction(study, level, model, image))
        return results

    def _random_rows(self, level: str, target: Floats) -> Iterator[tuple]:
        own = self._sample[np.isfinite(target[self._sample])]
        if len(own) < MIN_PIXELS:
            return
        split, target = Split.at_random(self._features[own]), target[own]
        for model in MODELS:
            predicted = split.predict(model, target)
            for part, pixels in (("train", split.train), ("test", split.test)):
                score = Score.of(target[pixels], predicted[pixels])
                yield level, model, "random", part, *score, len(pixels)

    def _target(self, level: str) -> Floats:
        return self._logged_pixels(
            [study.levels[level].map_kg_ha for study in self._dataset.fields]
        )

    def _equally_smoothed(self, level: str) -> Floats:
        """The plain means of the kept records, averaged over 3 × 3 pixels under every level.

        Smoothing alone raises a map's agreement with imagery, so the levels' own maps, of which
        only some are smoothed, could not be compared.
        """
        maps = []
        for study in self._dataset.fields:
            result = study.levels[level]
            # `auto` also maps a pixel that a header covered but that holds no record's position.
            plain_kg_ha = np.where(
                np.isnan(result.plain_kg_ha), result.map_kg_ha, result.plain_kg_ha
            )
            total, count = (
                ndimage.uniform_filter(image, 3, output=float, mode="constant")
                for image in (np.nan_to_num(plain_kg_ha), np.isfinite(plain_kg_ha))
            )
            # Rounded, so that a flat field stays exactly flat.
            maps.append(np.round(total / np.where(np.isnan(plain_kg_ha), np.nan, count), 6))
        return self._logged_pixels(maps)

    def _logged_pixels(self, maps: list[np.ndarray]) -> np.ndarray:
        pairs = zip(maps, self._dataset.fields, strict=True)
        return np.concatenate([image[study.logged] for image, study in pairs])

    def _by_field(self, values: np.ndarray) -> list[np.ndarray]:
        ends = np.cumsum([study.logged.sum() for study in self._dataset.fields])
        return np.split(values, ends[:-1])

    def _blocks(self) -> Indices:
        maps, used = [], 0
        for study in self._dataset.fields:
            row, column = np.indices(study.grid.shape) // self._block_pixels
            maps.append(used + row * study.grid.columns + column)
            used += study.grid.size
        return self._logged_pixels(maps)
