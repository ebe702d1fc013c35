"""`clean` and `finalize`, as Python calls them. See docs/python.md."""

from collections.abc import Collection
from os.path import realpath
from pathlib import Path
from typing import Any

import pandas as pd

from ..stream.geo import has_position
from ..stream.reasons import Reason
from .batch.keywords import as_list, split_settings
from .batch.runner import Batch
from .batch.workers import Progress, Workers
from .cleaning.settings import CleanSettings
from .edits.file import Edit, parse_edits, read_drawn_edits, records_feature
from .fields.ground.boundaries import read_boundaries
from .finalizing.folder import NewWeights
from .finalizing.options import given_options
from .finalizing.overview import FolderSummary
from .finalizing.run import Request, run
from .model.harvest import Harvest, numbers
from .outputs.publishing import log_outcome
from .readers import read
from .readers.sources import Inputs
from .readers.weighbridge import WeighedInput, read_weights


def clean(
    harvest: Harvest | Inputs,
    protocol: str = "auto",
    *,
    boundaries: Path | str | None = None,
    weighed: WeighedInput = None,
    edits: Path | str | None = None,
    standard_moisture_pct: float | None = None,
    year: int | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Every record of a harvest, in its order, with its field, corrected yield and reason.

    `settings` are the fields of `CleanSettings`. The table's `attrs["fields"]` holds each
    field's summary, and `attrs["warnings"]` those that concern no one field.
    """
    from .cleaned_table import cleaned_table

    (cleaning,) = split_settings(settings | {"protocol": protocol}, CleanSettings)
    weights, drawn = read_weights(weighed), read_drawn_edits(Path(edits)) if edits else []
    if not isinstance(harvest, Harvest):
        inputs = as_list(harvest)
        drawn += _marked_by_hand(inputs)
        harvest = read(inputs, width_m=cleaning.width_m)
    return cleaned_table(harvest, cleaning, boundaries, weights, drawn, standard_moisture_pct, year)


def finalize(
    inputs: Inputs,
    out: Path | str,
    protocol: str | None = None,
    *,
    boundaries: Path | str | None = None,
    weighed: WeighedInput = None,
    edits: Path | str | None = None,
    prune: bool = False,
    forget: Collection[str] | str = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> FolderSummary:
    """Add logs to the folder of maps `out`, and return what its `summary.json` then holds.

    `options` are `format`, `units`, `report`, and the fields of `CleanSettings` and `ReadOptions`.
    They stay with these logs, or with all the folder's if `inputs` is empty. A bad file or field
    does not stop the rest: it is logged and listed under `failed`. If no input can be read, this
    raises.
    """
    given, inputs = given_options(options | {"protocol": protocol}), as_list(inputs)
    crs, weights = given.get("crs"), None
    if weighed:
        file = Path(weighed).name if isinstance(weighed, str | Path) else ""
        weights = NewWeights(file, read_weights(weighed, given.get("date_order")))
    request = Request(
        inputs,
        given,
        read_boundaries(boundaries, crs) if boundaries else None,
        [*(read_drawn_edits(Path(edits), crs) if edits else ()), *_marked_by_hand(inputs)],
        weights,
        prune,
        [forget] if isinstance(forget, str) else forget,
    )
    with Workers(jobs, scheduler) as workers:
        summary = run(Path(realpath(out)), request, Batch(workers, progress))
    log_outcome(summary)
    return summary


def _marked_by_hand(inputs: list[Any]) -> list[Edit]:
    """Turn the rows that the user marked `by_hand`, in a table from `clean`, into edits."""
    features = []
    for table in inputs:
        if isinstance(table, pd.DataFrame) and {"lon", "lat", "reason"} <= {*table.columns}:
            marked = (table["reason"] == Reason.BY_HAND.label) & has_position(table.lon, table.lat)
            if marked.any():
                logged = read(table).records[marked.to_numpy()]
                located = (numbers(logged, name) for name in ("lon", "lat", "time_s"))
                features.append(records_feature("remove", *located, properties={}))
    return parse_edits(features, "the table")
