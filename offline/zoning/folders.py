"""A folder name for each field, safe on every system whatever the field is called."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path

from ...stream.folders import slug
from ..outputs.staging import MANIFEST


def folder_names(names: Iterable[str], out: Path) -> list[str]:
    """Return a distinct folder name for each name, avoiding the user's own files under `out`."""
    foreign = (path.name for path in out.iterdir() if _is_foreign(path))
    taken = {name.casefold() for name in foreign}
    folders = []
    for name in names:
        base = slug(name)
        candidates = (f"{base}-{number}" if number > 1 else base for number in count(1))
        folders.append(next(folder for folder in candidates if folder not in taken))
        taken.add(folders[-1])
    return folders


def _is_foreign(path: Path) -> bool:
    return path.is_symlink() or not (path / MANIFEST).exists()
