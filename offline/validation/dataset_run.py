"""Make one dataset's tables, figures and rasters from its studied fields."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ...stream.errors import InputError
from ...stream.folders import slug
from ..batch.workers import Progress
from ..outputs.records import write_raster
from . import figures, maps, ranking
from .dataset_study import Dataset, Tables, analyse
from .imagery.source import Imagery
from .result import Answer, DatasetResult
from .scoring import Prediction, Scorer, pixel_centres


def rank_levels(
    dataset: Dataset, imagery: Imagery | None, threads: int, progress: Progress
) -> tuple[Tables, Scorer | None, str]:
    """Return the dataset's tables, its model scorer if any, and a note on the imagery."""
    tables = analyse(dataset)
    scorer, about_imagery = None, "no imagery was given (--imagery)"
    if imagery:
        try:
            scorer, about_imagery = _model(dataset, imagery, tables, threads, progress)
        except InputError as error:
            about_imagery = str(error)
    tables["ranking"] = ranking.rank(ranking.evidence(dataset, tables))
    return tables, scorer, about_imagery


def run_dataset(
    dataset: Dataset,
    number: int,
    imagery: Imagery | None,
    folder: Path,
    threads: int,
    progress: Progress,
) -> DatasetResult:
    """Study a dataset and write its files to `folder`, under names that start with `number`."""
    tables, scorer, about_imagery = rank_levels(dataset, imagery, threads, progress)
    answer = Answer(tables["ranking"])

    # The number keeps apart names that differ only in what a path cannot hold.
    stem = f"{number}-{slug(dataset.name)}"
    shown = max(dataset.fields, key=lambda study: study.logged.sum())
    drawings = {
        "maps": partial(maps.picks, shown, answer),
        "levels": partial(figures.levels, answer),
        "distributions": partial(figures.distributions, dataset, tables, answer),
        "bands": partial(figures.transforms_and_bands, tables),
        "radius": partial(figures.radius_sweep, tables),
        "variograms": partial(figures.variograms, tables, answer),
    }
    rasters = []
    if scorer:
        tested = tables["models"].query("split == 'blocks' and part == 'test'")
        tested = tested[tested["level"] == answer.recommended]
        predictions = scorer.predictions(
            answer.recommended, tested["model"][tested["rmse"].idxmin()]
        )
        for place, prediction in enumerate(predictions, 1):
            rasters += _write(
                prediction, folder, f"{stem}_{place}-{slug(prediction.study.field.name)}"
            )
        largest = max(predictions, key=lambda each: np.isfinite(each.predicted_kg_ha).sum())
        drawings["models"] = partial(figures.models, tables, answer)
        drawings["prediction"] = partial(maps.prediction, largest)
    for done, (subject, draw) in enumerate(drawings.items(), 1):
        figures.save(draw, folder, f"{stem}_{subject}")
        progress("Drawing figures", done, len(drawings))
    bases = sorted({study.field.basis for study in dataset.fields})
    notes = [
        f"{name}: left out of the models, as it is not clear on the dates that its dataset shares. "
        "--dataset gives it dates of its own."
        for name in (scorer.fields_without_imagery() if scorer else ())
    ]
    return DatasetResult(
        dataset.name, stem, bases, shown.field.name, tables, about_imagery, rasters, notes
    )


def _model(
    dataset: Dataset, imagery: Imagery, tables: Tables, threads: int, progress: Progress
) -> tuple[Scorer, str]:
    """Fit the models. This adds the table `scenes` and, unless it raises, `models`."""
    fields = [study.field for study in dataset.fields]
    features = imagery.features(fields, pixel_centres(dataset), partial(progress, "Reading scenes"))
    tables["scenes"] = pd.DataFrame(features.log)
    if not features.days:
        raise InputError(features.why_none())
    scorer = Scorer(dataset, features.values, threads)
    tables["models"] = scorer.scores(partial(progress, "Fitting models"))
    bands = dict.fromkeys(band for _, band in features.columns)
    about = (
        f"{len(features.days)} clear date{'s' * (len(features.days) > 1)} "
        f"({features.season}), bands {' '.join(bands)}, on {scorer.coverage()}"
    )
    return scorer, about


def _write(prediction: Prediction, folder: Path, stem: str) -> list[str]:
    if np.isnan(prediction.predicted_kg_ha).all():
        return []
    field = prediction.study.field
    tags = {"field": field.name, "basis": field.basis}
    tags |= {"level": prediction.level, "model": prediction.model}
    images = {"predicted": prediction.predicted_kg_ha, "residuals": prediction.residual_kg_ha}
    for kind, image in images.items():
        write_raster(
            folder / f"{stem}_{kind}.tif", prediction.study.grid, {f"{kind}_kg_ha": image}, tags
        )
    return [f"{stem}_{kind}.tif" for kind in images]
