"""Tell logs from results among a command's inputs."""

from functools import cache
from os.path import realpath
from pathlib import Path
from typing import Any

import pandas as pd

from ..edits.file import EDITS, UNSAVED_EDITS
from ..outputs.saved import saved_fields
from ..outputs.staging import FIELD_STATE, all_written, is_kept
from ..readers import Source, find_sources
from .index import INDEX, LOGS


def maps_folder_of(path: Path) -> tuple[Path, str | None] | None:
    """Return the folder of maps that a path is or lies in, and the field's subfolder if it is
    one."""
    path = path.resolve()
    if not path.is_dir():
        return None
    if (path / INDEX).exists() or saved_fields(path) or any(path.glob(f"*/{FIELD_STATE}")):
        return path, None
    is_listed = any(saved.folder == path for saved in saved_fields(path.parent))
    return (path.parent, path.name) if is_listed or (path / FIELD_STATE).exists() else None


def find_logs(inputs: list[Any], out: Path | None = None) -> list[Source]:
    """The sources in the inputs, without what yieldstream has stored or written among them.

    The records files of a folder of maps are read only if that folder is given, and is not `out`.
    """
    given = {Path(realpath(each)) for each in inputs if not isinstance(each, pd.DataFrame)}
    has_index = cache(lambda folder: (folder / INDEX).exists())
    written_in = cache(all_written)

    def is_ours(path: Path) -> bool:
        if is_kept(path) or path.name in (EDITS, UNSAVED_EDITS):
            return True
        if out and path.is_relative_to(out) and path.name in written_in(path.parent):
            return True
        maps = next((folder for folder in path.parents[1:3] if has_index(folder)), None)
        if maps is None or path.parent == maps / LOGS:
            return maps is not None
        return path.stem == "records" and (maps == out or given.isdisjoint((maps, path.parent)))

    sources = find_sources(inputs)
    return [each for each in sources if each.given or not is_ours(Path(realpath(each.path)))]
