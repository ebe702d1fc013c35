"""`finalize`: give a folder of maps more logs and statements, and bring its results up to date."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...stream.errors import InputError
from ..batch.runner import Batch
from ..edits.file import Edit
from ..fields.ground.boundaries import Boundaries
from ..outputs.saved import SUMMARY, saved_fields
from ..outputs.staging import keep_copy, refuse_foreign, written
from ..readers import Source
from ..readers.reading import nothing_read
from .field_folder import FIELD_OWNER
from .finding import find_logs
from .folder import MapsFolder, NewWeights, locked
from .index import Run
from .intake import amend_runs, enter_run, forget, read_logs
from .options import Given
from .overview import FolderSummary, write_overview
from .polygons import store_boundaries, store_edits
from .results import repair, update_fields


class Request(NamedTuple):
    """All that one call of `finalize` says."""

    inputs: list[Any]
    options: Given
    boundaries: Boundaries | None = None
    edits: Sequence[Edit] = ()
    weights: NewWeights | None = None
    prune: bool = False
    forget: Collection[str] = ()


def run(out: Path, request: Request, batch: Batch) -> FolderSummary:
    if not (request.inputs or out.is_dir()):
        raise InputError(f"give the logs to finalize: {out} holds none yet")
    with locked(out) as store:
        folder = MapsFolder(store, batch)
        repair(folder)
        refuse_foreign(out, [SUMMARY, *["report.html"] * request.options.get("report", True)])
        sources = find_logs(request.inputs, out)
        if not (sources or folder.index.logs):
            raise InputError(f"give the logs to finalize: {out} holds none yet")
        forget(folder.index, request.forget, batch)
        trimmed = take_in(folder, request, sources)
        folder.plan(request.weights, has_new_logs=bool(sources))
        _keep_untrimmed(folder, trimmed)
        folder.commit()
        own = folder.latest if sources else {task.folder for task in folder.tasks}
        return write_overview(folder, update_fields(folder, own), own, request.options)


def take_in(folder: MapsFolder, request: Request, sources: Sequence[Source]) -> dict[str, int]:
    """Enter the request in the folder's index. Returns the records lost by each trimmed log."""
    store, index, batch = folder.store, folder.index, folder.batch
    boundaries, edits = (
        store_boundaries(store, request.boundaries),
        store_edits(store, request.edits),
    )
    new = Run([], dict(request.options), boundaries, edits)
    if not sources:
        if request.prune:
            raise InputError("--prune needs the logs that are to stay")
        amend_runs(store, index, new, batch)
        return {}
    read_logs(store, new, sources, batch)
    if not new.logs:
        errors = [failure["error"] for failure in batch.failed]
        raise InputError("\n".join(errors)) if errors else nothing_read(batch.sources)
    if request.prune and batch.failed:
        batch.notices.append("Nothing was pruned, since a file could not be read.")
    is_pruning = request.prune and not batch.failed
    trimmed = enter_run(store, index, new, batch, is_pruning)
    if is_pruning:
        index.weighed = []
    return {} if is_pruning else trimmed


def _keep_untrimmed(folder: MapsFolder, trimmed: dict[str, int]) -> None:
    """The rows that a log has lost are nowhere else, so the results that hold them are kept."""
    counts = {task.folder: task.field.records for task in folder.tasks}
    for name, count in trimmed.items():
        kept = [
            str(keep_copy(saved.folder, [n for n in names if (saved.folder / n).exists()]))
            for saved in saved_fields(folder.path)
            if name in saved.summary["sources"]
            and saved.summary["records"] != counts.get(saved.folder.name)
            and (names := [n for n in written(saved.folder, FIELD_OWNER) if n[0] != "."])
        ]
        where = f" The earlier results are kept in {', '.join(kept)}." if kept else ""
        folder.batch.notices.append(f"{count:,} records are gone from {name}.{where}")
