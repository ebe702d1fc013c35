"""Choose the days that are clear over the fields, and stack them as the models' features."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ....stream.arrays import Flags, Floats
from ....stream.errors import InputError
from .bands import BANDS
from .pixels import PixelCentres, Values, read_pixels
from .reflectance import SceneSample, remove_offsets, rescale_full_range, sample_scene
from .scene import Catalogue, Scene
from .season import Season

MAX_CLOUD_SHARE = 0.02
MAX_MASKED_SHARE = 0.10
"""Most of a field that may be cloudy, missing, dark, water or unclassified on a clear day."""
MAX_LASTING_SHARE = 0.15
"""Most of a field that roofs, tracks and ponds, masked day after day, are taken to cover."""
_LEAST_LASTING_DAYS = 3
_READING_THREADS = 6


@dataclass(frozen=True)
class Features:
    values: Values
    """A row per pixel, field after field, and a column per day and band. NaN where masked."""
    columns: list[tuple[date, str]]
    season: Season
    log: list[dict[str, Any]]
    """What became of each scene or file, and why."""

    @property
    def days(self) -> list[date]:
        return sorted({day for day, _ in self.columns})

    def why_none(self) -> str:
        """Explain from the log why no clear day is left."""
        if not self.log:
            return f"no Sentinel-2 scene shows the fields in the season ({self.season})"
        first = {row["outcome"].partition(":")[0]: row for row in reversed(self.log)}
        counts = Counter(row["outcome"].partition(":")[0] for row in self.log)
        causes = (
            f"{first[kind]['scene']} {first[kind]['outcome']}"
            + (f" ({count - 1} more like it)" if count > 1 else "")
            for kind, count in counts.most_common(3)
        )
        any_dated = any("date" in row for row in self.log)
        problem = "no clear date over the fields" if any_dated else "no scene can be used"
        return f"{problem}: {'; '.join(causes)}"


class _FieldSums:
    """Counts and shares by field, for flags that run over all fields' pixels."""

    def __init__(self, centres: Sequence[PixelCentres]) -> None:
        self.sizes = np.array([len(field.x_m) for field in centres])
        self.of_pixel = np.repeat(np.arange(len(centres)), self.sizes)

    def count(self, flags: Flags) -> Floats:
        return np.bincount(self.of_pixel, flags).astype(np.float64)

    def share(self, flags: Flags, among: Flags) -> Floats:
        """Return each field's flagged share of `among`, or 1 where it has no such pixel."""
        total = self.count(among)
        return np.where(total > 0, self.count(flags & among) / np.maximum(total, 1), 1.0)

    def may_be_clear(self, sample: SceneSample) -> bool:
        cloud = self.share(sample.cloudy(), sample.covered())
        return bool((cloud <= MAX_CLOUD_SHARE + MAX_LASTING_SHARE).any())


def clear_features(
    catalogue: Catalogue,
    centres: Sequence[PixelCentres],
    season: Season,
    cache: Path,
    progress: Callable[[int, int], None],
) -> Features:
    fields = _FieldSums(centres)

    def read(scene: Scene) -> SceneSample | str:
        if not season.first <= scene.metadata.day <= season.last:
            return f"lies outside the season: {season} (to choose another: --season FIRST/LAST)"
        try:
            read_bands = partial(read_pixels, scene, centres, cache)
            sample = sample_scene(scene, read_bands, fields.may_be_clear)
        except InputError as error:
            return str(error)
        return sample or "shows another place: it has no data on the fields"

    log: list[dict[str, Any]] = [
        {"scene": name, "outcome": why} for name, why in catalogue.unusable.items()
    ]
    samples = []
    scenes = sorted(catalogue.scenes, key=lambda scene: scene.metadata.day)
    with ThreadPoolExecutor(_READING_THREADS) as pool:
        for done, (scene, result) in enumerate(zip(scenes, pool.map(read, scenes), strict=True), 1):
            progress(done, len(scenes))
            if isinstance(result, SceneSample):
                samples.append(result)
            else:
                log.append({"scene": scene.name, "date": scene.metadata.day, "outcome": result})
    rescale_full_range(samples)
    remove_offsets(samples)

    shown = _usually_shown(samples, fields)
    shown &= ~_always_masked(samples, shown, fields)
    cloud = [fields.share(sample.cloudy(), shown & sample.covered()) for sample in samples]
    masked = [fields.share(~sample.valid(), shown) for sample in samples]
    chosen = _best_of_each_day(samples, cloud, masked, len(centres))
    days, modelled = _shared_days(chosen, fields.sizes)
    values, columns = _stack(samples, {day: chosen[day] for day in days}, modelled, fields)

    for number, sample in enumerate(samples):
        day, least = sample.scene.metadata.day, int(np.argmin(masked[number]))
        if day in days and number in chosen[day][modelled]:
            outcome = "used"
        elif cloud[number][least] > MAX_CLOUD_SHARE:
            outcome = f"is cloudy: {cloud[number][least]:.0%} of the field"
        elif masked[number][least] > MAX_MASKED_SHARE:
            outcome = f"is incomplete: {masked[number][least]:.0%} of the field missing or masked"
        elif day in days:
            outcome = "is spare: another scene of that day is as clear"
        else:
            outcome = "is clear over too few of the dataset's fields"
        log.append(_log_row(sample, outcome))
    log.sort(key=lambda row: row.get("date", date.max))
    return Features(values, columns, season, log)


def _usually_shown(samples: Sequence[SceneSample], fields: _FieldSums) -> Flags:
    """The pixels that most scenes cover. Scenes clipped to a boundary all miss a field's edge."""
    covering, touching = np.zeros(len(fields.of_pixel)), np.zeros(len(fields.sizes))
    for sample in samples:
        covered = sample.covered()
        covering += covered
        touching += fields.count(covered) > 0
    return covering > touching[fields.of_pixel] / 2


def _always_masked(samples: Sequence[SceneSample], shown: Flags, fields: _FieldSums) -> Flags:
    """Find roofs, tracks and ponds: the pixels masked on most of a field's clearest days."""
    masked_days, days = np.zeros(len(shown)), np.zeros(len(fields.sizes))
    for day in {sample.scene.metadata.day for sample in samples}:
        valid = [sample.valid() for sample in samples if sample.scene.metadata.day == day]
        masked = ~np.any(valid, axis=0)
        good = fields.share(masked, shown) <= MAX_LASTING_SHARE
        masked_days += masked & good[fields.of_pixel]
        days += good
    lasting = masked_days > 0.75 * days[fields.of_pixel]
    return lasting & (days >= _LEAST_LASTING_DAYS)[fields.of_pixel]


def _best_of_each_day(
    samples: Sequence[SceneSample], cloud: list[Floats], masked: list[Floats], field_count: int
) -> dict[date, np.ndarray]:
    """Choose for each day and field the clear scene with the most valid pixels, or -1 for none.

    A tie goes to the scene with more bands, and then to the newest processing baseline.
    """
    chosen: dict[date, np.ndarray] = {}
    for field in range(field_count):
        clear = (
            (-masked[number][field], len(sample.bands), sample.scene.metadata.baseline, number)
            for number, sample in enumerate(samples)
            if cloud[number][field] <= MAX_CLOUD_SHARE
            and masked[number][field] <= MAX_MASKED_SHARE
            and sample.bands
        )
        for *_, number in sorted(clear):
            day = samples[number].scene.metadata.day
            chosen.setdefault(day, np.full(field_count, -1))[field] = number
    return chosen


def _shared_days(chosen: dict[date, np.ndarray], sizes: np.ndarray) -> tuple[list[date], Flags]:
    """The days and fields that give the most pixels × days, since all must share their days."""
    by_area = sorted(chosen, key=lambda day: (-sizes[chosen[day] >= 0].sum(), day))
    if not by_area:
        return [], np.zeros(len(sizes), bool)
    clear_so_far = np.logical_and.accumulate([chosen[day] >= 0 for day in by_area])
    last = int(np.argmax(clear_so_far @ sizes * np.arange(1, len(by_area) + 1)))
    return sorted(by_area[: last + 1]), clear_so_far[last]


def _stack(
    samples: Sequence[SceneSample],
    chosen: dict[date, np.ndarray],
    modelled: Flags,
    fields: _FieldSums,
) -> tuple[Values, list[tuple[date, str]]]:
    columns = [
        (day, band)
        for day, numbers in chosen.items()
        for band in BANDS
        if all(band in samples[number].bands for number in numbers[modelled])
    ]
    values = np.full((len(fields.of_pixel), len(columns)), np.nan, np.float32)
    for day, numbers in chosen.items():
        for number in set(numbers[modelled]):
            sample = samples[number]
            here = (modelled & (numbers == number))[fields.of_pixel] & sample.valid()
            for column, (its_day, band) in enumerate(columns):
                if its_day == day:
                    values[here, column] = sample.bands[band][here]
    return values, columns


def _log_row(sample: SceneSample, outcome: str) -> dict[str, Any]:
    offset, evidence = sample.offset or (None, None)
    return {
        "scene": sample.scene.name,
        "date": sample.scene.metadata.day,
        "outcome": outcome,
        "bands": " ".join(sample.bands),
        "stored_as": sample.stored_as,
        "offset": offset,
        "offset_evidence": evidence,
        "clouds_by": "brightness" if sample.classes is None else "SCL",
    }
