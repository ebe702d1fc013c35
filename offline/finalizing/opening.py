"""The fields of logs and of folders of maps, for the commands that work on finished fields."""

import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from os import W_OK, access
from pathlib import Path
from typing import Any

import pandas as pd

from ...stream.errors import InputError
from ...stream.inputs.read_options import ReadOptions
from ..batch.field import BatchField
from ..batch.keywords import as_list
from ..batch.runner import Batch
from ..batch.workers import Progress, Workers
from ..cleaning.weighed import Total
from ..fields.ground.boundaries import read_boundaries
from ..model.field import Field
from ..outputs.saved import SavedField
from ..readers.sources import Inputs
from .finding import find_logs, maps_folder_of
from .folder import MapsFolder, locked
from .options import given_options
from .overview import write_overview
from .planning import natural_order
from .results import repair, update_fields
from .run import Request, take_in
from .store import WORK

_WAIT_S = 600
"""How long a command that only reads waits for a run to finish."""


@contextmanager
def open_batch(
    inputs: Inputs,
    reading: ReadOptions | None = None,
    *,
    boundaries: Path | str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Iterator[Batch]:
    """The fields of any mix of logs and folders of maps. Raises if there is not one."""
    reading = reading or ReadOptions()
    polygons = read_boundaries(boundaries, reading.crs) if boundaries else None
    logs, folders = [], {}
    for each in as_list(inputs):
        if isinstance(each, pd.DataFrame) or not (found := maps_folder_of(Path(each))):
            logs.append(each)
        else:
            folders.setdefault(found[0], set()).add(found[1])
    with ExitStack() as stack:
        batch = Batch(stack.enter_context(Workers(jobs, scheduler)), progress)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="yieldstream-")))
        if logs:
            # Logs are planned as a folder of maps that is never committed.
            folder = MapsFolder(stack.enter_context(locked(scratch / "logs")), batch)
            take_in(folder, Request(logs, given_options(vars(reading)), polygons), find_logs(logs))
            folder.plan()
            batch.fields += [task.field for task in folder.tasks]
        for number, (maps, chosen) in enumerate(folders.items()):
            if not access(maps, W_OK):
                maps = _writable_copy(maps, scratch / str(number))
            fields = updated_fields(maps, batch, chosen)
            batch.fields += [
                f for f in fields if not chosen.isdisjoint((None, f.saved.folder.name))
            ]
        if not batch.fields:
            errors = [failure["error"] for failure in batch.failed]
            raise InputError("\n".join(errors or batch.notices) or "the folder holds no field")
        yield batch


def updated_fields(
    maps: Path,
    batch: Batch,
    checked: Collection[str | None] = (None,),
    wait_s: float = _WAIT_S,
    first: Callable[[], object] = lambda: None,
) -> list[BatchField]:
    """Bring a folder's results up to date. Returns one field for each of its subfolders.

    The files of the `checked` subfolders are read, to find any that were altered; `None` stands
    for all. `first` is called once no other command can use the folder.
    """
    with locked(maps, wait_s) as store:
        first()
        folder = MapsFolder(store, batch)
        repair(folder)
        folder.plan()
        if not folder.tasks:
            return []
        folder.commit()
        made = update_fields(
            folder, {t.folder for t in folder.tasks if {None, t.folder} & {*checked}}
        )
        write_overview(folder, made, folder.latest, None)
    fields = [
        _as_saved(task.field, SavedField(maps / state.summary["folder"], state.summary), len(parts))
        for task in folder.tasks
        for parts in [made.get(task.folder, [])]
        for state in parts
    ]
    return sorted(fields, key=lambda field: natural_order(field.saved.name))


def require_maps(path: Path) -> tuple[Path, str | None]:
    """Return what `maps_folder_of` does, or raise for a path that is not a folder of maps."""
    if found := maps_folder_of(path):
        return found
    raise InputError(f"{path} is not a folder of maps: give the --out of `yieldstream finalize`")


def _as_saved(field: BatchField, saved: SavedField, parts: int) -> BatchField:
    """A field's part on one moisture basis has its own folder, and its share of the total."""
    if parts == 1:
        return field._replace(results=saved)
    weighed: Any = saved.summary["weighed"]
    totals = (
        [Total(saved.name, weighed["mass_kg"], "kg", weighed["moisture_pct"])] if weighed else []
    )
    load = partial(_load_part, field.load, saved.name)
    return field._replace(load=load, records=saved.summary["records"], totals=totals, results=saved)


def _load_part(load: Callable[[], list[Field]], name: str) -> list[Field]:
    return [part for part in load() if part.name == name]


def _writable_copy(maps: Path, copy: Path) -> Path:
    shutil.copytree(maps, copy, ignore=shutil.ignore_patterns(WORK), copy_function=shutil.copyfile)
    for folder in (copy, *copy.rglob("*/")):
        folder.chmod(0o700)
    return copy
