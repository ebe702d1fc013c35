"""The analyses that need no imagery, over the fields of one dataset."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...stream.arrays import Flags, Floats
from ...stream.grid import PIXEL_HA
from ..cleaning.settings import PROTOCOLS
from ..model.statistics import describe
from .distributions import TRANSFORMS, transformed, yield_bands
from .field_study import FieldStudy
from .radius_sweep import sweep_table
from .variograms import PairSums, pair_sums, pooled

Tables = dict[str, pd.DataFrame]
"""Tables are keyed by the name of their CSV file."""

MIN_PIXEL_SHARE = 1 / 3
"""A level that keeps fewer of the pixels is not compared: it would leave too few in common."""


@dataclass(frozen=True)
class Dataset:
    name: str
    fields: list[FieldStudy]

    def pixels(self, level: str) -> int:
        return sum(int(np.isfinite(study.levels[level].map_kg_ha).sum()) for study in self.fields)

    @cached_property
    def compared(self) -> list[str]:
        least = MIN_PIXEL_SHARE * self.pixels("raw")
        return [level for level in PROTOCOLS if self.pixels(level) >= least]

    @cached_property
    def common(self) -> list[Flags]:
        """Return, for each field, the pixels where every compared level has kept records."""
        return [
            np.all([np.isfinite(study.levels[name].map_kg_ha) for name in self.compared], axis=0)
            for study in self.fields
        ]

    def kept_kg_ha(self, level: str) -> Floats:
        return np.concatenate([study.levels[level].kept_kg_ha for study in self.fields])


def analyse(dataset: Dataset) -> Tables:
    fields = pd.DataFrame(_field_rows(dataset))
    variograms = {
        (level, pixels): sums for level in PROTOCOLS for pixels, sums in _variograms(dataset, level)
    }
    return {
        "fields": fields,
        "statistics": _statistics(dataset, fields),
        "transforms": _transforms(dataset),
        "yield_bands": yield_bands(dataset.kept_kg_ha("P0")),
        "radius_sweep": sweep_table([study.sweep for study in dataset.fields]),
        "removed": _removed(fields),
        "variograms": pd.DataFrame(
            {"level": level, "pixels": pixels, **sums.fit()._asdict()}
            for (level, pixels), sums in variograms.items()
        ),
        "variogram_points": pd.DataFrame(
            [
                (*key, *point)
                for key, sums in variograms.items()
                for point in np.transpose(sums.points())
            ],
            columns=["level", "pixels", "lag_m", "semivariance", "pairs"],
        ),
    }


def _field_rows(dataset: Dataset) -> Iterator[dict[str, Any]]:
    for study in dataset.fields:
        records, logged = int(study.levels["raw"].kept.sum()), study.logged
        for name, level in study.levels.items():
            statistics = describe(level.kept_kg_ha)
            yield {
                "field": study.field.name,
                "level": name,
                **statistics._asdict(),
                "normal": statistics.normal,
                "records": records,
                "records_removed": records - statistics.n,
                "pixels": int(logged.sum()),
                "pixels_removed": int((logged & np.isnan(level.plain_kg_ha)).sum()),
                "erased_zones": level.zones,
                "erased_ha": level.erased.sum() * PIXEL_HA,
                **pair_sums(level.plain_kg_ha).fit()._asdict(),
            }


def _statistics(dataset: Dataset, fields: pd.DataFrame) -> pd.DataFrame:
    normal = fields.groupby("level")["normal"].sum()
    return pd.DataFrame(
        {
            "level": level,
            **describe(dataset.kept_kg_ha(level))._asdict(),
            **_normal_share(normal[level], dataset),
        }
        for level in PROTOCOLS
    )


def _transforms(dataset: Dataset) -> pd.DataFrame:
    fields = [transformed(study.levels["P0"].kept_kg_ha) for study in dataset.fields]
    return pd.DataFrame(
        {
            "transform": name,
            **_normal_share(sum(field[name].normal for field in fields), dataset),
            "median_skewness": pd.Series(field[name].skewness for field in fields).median(),
            "median_excess_kurtosis": pd.Series(f[name].excess_kurtosis for f in fields).median(),
        }
        for name in TRANSFORMS
    )


def _normal_share(normal: int, dataset: Dataset) -> dict[str, float]:
    fields = len(dataset.fields)
    return {"fields": fields, "normal_fields": normal, "normal_pct": 100 * normal / fields}


def _removed(fields: pd.DataFrame) -> pd.DataFrame:
    counts = ["records", "records_removed", "pixels", "pixels_removed", "erased_zones", "erased_ha"]
    table = fields.groupby("level", sort=False, as_index=False)[counts].sum()
    for unit in ("records", "pixels"):
        table[f"{unit}_removed_pct"] = 100 * table[f"{unit}_removed"] / table[unit]
    return table


def _variograms(dataset: Dataset, level: str) -> Iterator[tuple[str, PairSums]]:
    """Sum pixel pairs within each field. Plain means are used, as smoothing hides the nugget."""
    maps = [study.levels[level].plain_kg_ha for study in dataset.fields]
    yield "own", pooled([pair_sums(plain) for plain in maps])
    if level in dataset.compared:
        alike = zip(dataset.common, maps, strict=True)
        yield (
            "common",
            pooled([pair_sums(np.where(common, plain, np.nan)) for common, plain in alike]),
        )
