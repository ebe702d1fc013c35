"""Finds the sources that hold parts or copies of one journal, so that they are read as one.

Each record then counts once, and a statement reaches its records in whichever folder they lie.
"""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ...stream.errors import InputError
from ...stream.journal.copying.protocol import journal_key
from ...stream.journal.format import SUFFIX, segment_paths
from ...stream.journal.pieces import describe_file


def journal_ids(path: Path, copied_keys: set[str]) -> set[str]:
    """Finds the ids of the journals in a file or folder.

    A journal of 0.1.0 has none. Its key stands in if it is among the `copied_keys`, the names of
    the folders that `collect` and `--peer` have filled.
    """
    ids: set[str] = set()
    for file in segment_paths(path):
        with suppress(InputError, OSError):  # Reading it will say what is wrong.
            if settings := describe_file(file).settings:
                ids |= (
                    {settings.journal}
                    if settings.journal
                    else {journal_key(settings)} & copied_keys
                )
    return ids


def sharing_groups(ids: Sequence[set[str]]) -> list[list[int]]:
    """Groups the places of the sets that share an id, directly or through others."""
    groups: list[tuple[set[str], list[int]]] = []
    for place, own in enumerate(ids):
        linked = [group for group in groups if group[0] & own]
        groups = [group for group in groups if not group[0] & own]
        places = sorted([place, *(other for _, others in linked for other in others)])
        groups.append((own.union(*(known for known, _ in linked)), places))
    return [places for _, places in groups]


@contextmanager
def one_folder(paths: Iterable[Path]) -> Iterator[Path]:
    """Makes a temporary folder with links to the journal files of all these files and folders."""
    with TemporaryDirectory(prefix="yieldstream-") as folder:
        for number, file in enumerate(file for path in paths for file in segment_paths(path)):
            link = Path(folder, f"{number:06d}{SUFFIX}")
            try:
                link.symlink_to(file)
            except OSError:  # Windows grants links to few users.
                shutil.copyfile(file, link)
        yield Path(folder)
