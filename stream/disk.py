"""Writing that outlasts a kill or a power cut."""

import os
from pathlib import Path


def replace_file(path: Path, data: bytes) -> None:
    """Replaces a file in one step, so that a reader or a power cut never finds a part of it."""
    draft = path.with_name(f".{path.name}.new")
    with draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def sync_folder(folder: Path) -> None:
    """Syncs a folder, so that a new file in it outlives a power cut. Windows cannot do that."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
