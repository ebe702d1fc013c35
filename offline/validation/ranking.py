"""Two orders of the levels: by the study's criteria, and by the evidence for a true map."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...stream.arrays import Floats
from ..cleaning.settings import LEVELS
from .dataset_study import Dataset, Tables

MIN_USEFUL_R2 = 0.1
"""Imagery whose R² is below this under every level cannot tell the levels apart."""
_LEAST_SD = 0.01
"""Floor on a map's SD, as a fraction of the median yield. A flatter map has no pattern."""
_ELIGIBLE = "compared and pixels_removed_pct <= 50"


class Criterion(NamedTuple):
    """Keeps the levels within `margin`, plus `margin_share` of the best value, of the best."""

    column: str
    higher_is_better: bool = False
    margin: float = 0.0
    margin_share: float = 0.0

    def best_of(self, table: pd.DataFrame) -> pd.DataFrame:
        cost = -table[self.column] if self.higher_is_better else table[self.column]
        if cost.isna().all():
            return table
        return table[cost <= cost.min() + self.margin + self.margin_share * abs(cost.min())]


STUDY_CRITERIA = (
    Criterion("random_r2", higher_is_better=True, margin=0.03),
    Criterion("normal_pct", higher_is_better=True),
    Criterion("nugget_pct", margin=1.0, margin_share=0.1),
    Criterion("records_removed_pct"),
)
_AGREES_WITH_IMAGERY = Criterion("blocks_r2", higher_is_better=True, margin=0.03)
NOISE_CRITERIA = (
    # Noise before smoothing comes first, so that a smooth map cannot hide faulty records. Its
    # margin is wide, because a tight local rule smooths too: it removes the extremes.
    Criterion("noise_pct", margin_share=1.0),
    Criterion("map_noise_pct", margin_share=0.05),
    Criterion("records_removed_pct"),
)


def evidence(dataset: Dataset, tables: Tables) -> pd.DataFrame:
    """A row per level, with all that the two orders are made from."""
    table = tables["removed"].set_index("level")
    table = table[["records_removed_pct", "pixels_removed_pct", "erased_zones", "erased_ha"]].copy()
    table["normal_pct"] = tables["statistics"].set_index("level")["normal_pct"]
    nugget = tables["variograms"].query("pixels == 'own'").set_index("level")["nugget"]
    typical_kg_ha = np.mean([study.typical_kg_ha for study in dataset.fields])
    table["nugget_pct"] = 100 * np.sqrt(nugget) / typical_kg_ha
    noises = {name: _noises_pct(dataset, name) for name in dataset.compared}
    table = table.join(pd.DataFrame(noises, ["noise_pct", "map_noise_pct"]).T)
    for split in ("random", "blocks"):
        table[f"{split}_r2"] = np.nan
        if "models" in tables:
            tested = tables["models"].query("part == 'test'")
            table[f"{split}_r2"] = tested[tested["split"] == split].groupby("level")["r2"].max()
    table["compared"] = table.index.isin(dataset.compared)
    return table.reset_index()


def _noises_pct(dataset: Dataset, level: str) -> tuple[float, float]:
    """Two measures of pixel noise, in percent, on the pixels common to all levels.

    The first is the noise of the plain pixel means, over the median yield. The second is the noise
    of the final map, over that map's standard deviation, which flattening a field cannot improve.
    """
    plain, final = [], []
    for study, common in zip(dataset.fields, dataset.common, strict=True):
        scale = np.where(common, 1 / study.typical_kg_ha, np.nan)
        plain.append(scale * study.levels[level].plain_kg_ha)
        final.append(scale * study.levels[level].map_kg_ha)
    sd = _root_mean_square([image - pd.Series(image.ravel()).mean() for image in final])
    return 100 * _noise(plain), 100 * _noise(final) / max(sd, _LEAST_SD)


def _noise(images: Sequence[Floats]) -> float:
    """The standard deviation of the pixels' independent errors, in the images' unit.

    It is RMS(y[i−1] − 2 y[i] + y[i+1]) / √6 along rows and columns. A true slope adds nothing.
    """
    second_differences = [np.diff(image, 2, axis) for image in images for axis in (0, 1)]
    return _root_mean_square(second_differences) / np.sqrt(6)


def _root_mean_square(images: Sequence[Floats]) -> float:
    return np.sqrt(pd.Series(np.concatenate(images, axis=None) ** 2).mean())


def combined(tables: Sequence[pd.DataFrame], fields: Sequence[int]) -> pd.DataFrame:
    """Pool several datasets' evidence, each weighted by its number of fields."""
    every_field = pd.concat(
        t for t, count in zip(tables, fields, strict=True) for _ in range(count)
    )
    table = every_field.groupby("level", sort=False).mean()
    by_level = pd.concat(tables).groupby("level")
    table[["erased_zones", "erased_ha"]] = by_level[["erased_zones", "erased_ha"]].sum()
    table["compared"] = by_level["compared"].all()
    return table.reset_index()


def rank(table: pd.DataFrame) -> pd.DataFrame:
    """Adds `study_rank`, for the study's 20 levels, and `rank`, for levels that erase no zone.

    `raw` erases nothing, so some level always has rank 1.
    """
    table = table.set_index("level")
    table["study_rank"] = _ranks(table.loc[list(LEVELS)], STUDY_CRITERIA)
    table["rank"] = _ranks(
        table.query(f"{_ELIGIBLE} and erased_zones == 0"), _recommending_criteria(table)
    )
    table["study_pick"] = (table["study_rank"] == 1).fillna(False)
    table["recommended"] = (table["rank"] == 1).fillna(False)
    return table.reset_index()


def imagery_decides(table: pd.DataFrame) -> bool:
    return bool(table["blocks_r2"].max() >= MIN_USEFUL_R2)


def best_ignoring_zones(table: pd.DataFrame) -> str:
    return _ranks(table.set_index("level").query(_ELIGIBLE), _recommending_criteria(table)).index[0]


def deciding_step(table: pd.DataFrame) -> tuple[str, str] | None:
    """The column of the last criterion that set any level aside, and the best level that it did.

    `None` if no criterion told the levels apart. `table` comes from `rank`.
    """
    left, step = table.set_index("level").dropna(subset="rank"), None
    for criterion in _recommending_criteria(table):
        best = criterion.best_of(left)
        beaten = left[criterion.column].drop(best.index).dropna()
        if len(beaten):
            step = (
                criterion.column,
                beaten.idxmax() if criterion.higher_is_better else beaten.idxmin(),
            )
        left = best
    return step


def _recommending_criteria(table: pd.DataFrame) -> Sequence[Criterion]:
    return (_AGREES_WITH_IMAGERY, *NOISE_CRITERIA) if imagery_decides(table) else NOISE_CRITERIA


def _ranks(table: pd.DataFrame, criteria: Sequence[Criterion]) -> pd.Series:
    """Pick the best by each criterion in turn, then again among the rest."""
    order = []
    while len(order) < len(table):
        best = table.drop(order)
        for criterion in criteria:
            best = criterion.best_of(best)
        order.append(best.index[0])
    return pd.Series(range(1, len(order) + 1), index=order, dtype="Int64")
