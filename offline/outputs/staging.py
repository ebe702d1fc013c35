"""Results appear whole or not at all, and replace only what yieldstream itself wrote.

Each folder of results holds a manifest: its files by the command that wrote them, and their
checksums. A result that no longer has its checksum is the user's work. It is moved to a folder
`kept-N` instead of being replaced or removed.
"""

import json
import logging
import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ...stream.errors import OutputError

MANIFEST = ".yieldstream.json"
FIELD_STATE = ".field.json"
_REPLACED = "~replaced"
_KEPT = re.compile(r"kept-\d+")
_OPEN_DATABASE = ("-wal", "-shm", "-journal")
"""While a GeoPackage is open, SQLite holds its latest changes in files with these endings."""

Tell = Callable[[str], object]


class _Manifest(NamedTuple):
    files: dict[str, list[str]]
    """The names of the files that each command wrote."""
    checksums: dict[str, list[int]]
    """The checksum of each file. While a file is being replaced it has two: the old and the new."""


def log_warning(message: str) -> None:
    logging.getLogger(__name__).warning("yieldstream: %s", message)


@contextmanager
def staged(
    folder: Path,
    command: str,
    scratch: Path | None = None,
    tell: Tell = log_warning,
    keep_earlier: bool = False,
) -> Iterator[Path]:
    """An empty folder to write files into. If all goes well they are moved to `folder`.

    What `command` wrote there earlier and has not written again is removed, unless
    `keep_earlier`. `scratch` is where the files wait; it must be on the same disk, and is `folder`
    itself by default. `tell` is given a message if a changed result had to be moved aside.
    """
    with writing_to(folder), _stage_in(scratch or folder) as stage:
        yield stage
        _publish(stage, folder, command, tell, keep_earlier)


@contextmanager
def staged_whole(folder: Path, command: str, scratch: Path, tell: Tell) -> Iterator[Path]:
    """Stage a folder that replaces `folder` in one piece, so that no kill can mix old and new
    files.

    Whatever else lay in the old folder is then moved over. After a kill, `finish_replacing` does
    that.
    """
    if folder.is_symlink():
        raise OutputError(f"{folder} is a link, and cannot be replaced: move the link away")
    with writing_to(folder), _stage_in(scratch) as stage:
        yield stage
        new = _checksums(stage)
        _save(stage, _Manifest({command: list(new)}, new))
        if folder.exists():
            refuse_foreign(folder, (name for name in new if name[0] != "."))
            _keep_changed(folder, {*written(folder, command), *new}, tell)
            folder.replace(folder.with_name(folder.name + _REPLACED))
        stage.replace(folder)
        _finish_one(folder, command)


def finish_replacing(parent: Path, command: str) -> None:
    """Complete or undo each `staged_whole` of a subfolder that was cut short."""
    for old in parent.glob(f"*{_REPLACED}/"):
        _finish_one(parent / old.name.removesuffix(_REPLACED), command)


def _finish_one(folder: Path, command: str) -> None:
    old = folder.with_name(folder.name + _REPLACED)
    if not old.exists():
        return
    if not folder.exists():
        old.replace(folder)
        return
    ours = {*written(old, command), *written(folder, command), MANIFEST}
    others = _manifest(old)
    if others.files.keys() - {command}:
        files, checksums = _manifest(folder)
        _save(folder, _Manifest(others.files | files, others.checksums | checksums))
    for path in sorted(old.iterdir(), key=lambda path: path.name == MANIFEST):
        if path.name in ours:
            path.unlink()
        else:
            path.replace(folder / path.name)
    old.rmdir()


@contextmanager
def _stage_in(parent: Path) -> Iterator[Path]:
    # Not one of `tempfile`: on Windows, files keep its private permissions when they are moved.
    stage = parent / f".unfinished-{os.urandom(6).hex()}"
    stage.mkdir(parents=True)
    try:
        yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write to {folder}: {error.strerror or error}") from None


def refuse_foreign(folder: Path, names: Iterable[str]) -> None:
    """Raise if writing these files would replace one that is not ours."""
    ours = all_written(folder)
    for name in names:
        if name not in ours and (folder / name).exists():
            raise OutputError(
                f"{folder / name} is in the way and was not written by yieldstream: "
                "move it, or choose another folder"
            )


def written(folder: Path, command: str) -> list[str]:
    return _manifest(folder).files.get(command, [])


def all_written(folder: Path) -> set[str]:
    """Return the names of the files that any command wrote in this folder."""
    return {name for listed in _manifest(folder).files.values() for name in listed}


def is_intact(folder: Path, command: str, read_through: bool = True) -> bool:
    """Whether all that `command` wrote is there and, if the files are read, unchanged."""
    files, checksums = _manifest(folder)
    return command in files and all(
        (folder / name).is_file()
        and (not read_through or checksums.get(name) == [_checksum(folder / name)])
        for name in files[command]
    )


def claim(folder: Path, command: str, checksums: Mapping[str, list[int]]) -> None:
    """Give a folder that has lost its manifest a new one, which lists these files as ours."""
    if checksums:
        _save(folder, _Manifest({command: sorted(checksums)}, dict(checksums)))


def listed_checksums(folder: Path, command: str) -> dict[str, list[int]]:
    files, checksums = _manifest(folder)
    return {name: checksums.get(name, []) for name in files.get(command, [])}


def is_kept(path: Path) -> bool:
    """Whether this file is a result that was moved aside."""
    return bool(_KEPT.fullmatch(path.parent.name)) and (path.parents[1] / MANIFEST).exists()


def keep_copy(folder: Path, names: Iterable[str]) -> Path:
    """Copy these files to a new folder `kept-N` beside them, which is returned."""
    kept = _new_kept_folder(folder)
    for name in names:
        shutil.copy2(folder / name, kept)
    return kept


def withdraw(folder: Path, command: str, tell: Tell = log_warning) -> None:
    """Remove what `command` wrote in a folder, and the folder if nothing else is in it."""
    with writing_to(folder):
        stale = set(written(folder, command))
        _keep_changed(folder, stale, tell)
        _settle(folder, command, {}, stale)
    with suppress(OSError):
        folder.rmdir()


def _publish(stage: Path, folder: Path, command: str, tell: Tell, keep_earlier: bool) -> None:
    new = _checksums(stage)
    if not folder.exists():
        _save(stage, _Manifest({command: list(new)}, new))
        shutil.move(stage, folder)
        return
    refuse_foreign(folder, new)
    stale = set() if keep_earlier else set(written(folder, command)) - set(new)
    _keep_changed(folder, {*stale, *new}, tell)
    # Claim the new files first, so that a run cut short leaves none that looks like the user's.
    files, old = _manifest(folder)
    claimed = files | {command: sorted({*files.get(command, []), *new})}
    _save(folder, _Manifest(claimed, old | {name: old.get(name, []) + new[name] for name in new}))
    for name in new:
        (stage / name).replace(folder / name)
    _settle(folder, command, new, stale)


def _keep_changed(folder: Path, names: set[str], tell: Tell) -> None:
    checksums = _manifest(folder).checksums
    own = [path for path in sorted(folder.iterdir()) if path.name in names]
    changed = [
        path
        for path in own
        if not path.name.startswith(".")
        and (_checksum(path) not in checksums.get(path.name, []) or _database_files(path))
    ]
    if not changed:
        return
    # A shapefile is of use only with all its parts.
    layers = {path.stem for path in own if path.suffix == ".shp"} & {path.stem for path in changed}
    kept = _new_kept_folder(folder)
    for path in (path for path in own if path in changed or path.stem in layers):
        for part in (*_database_files(path), path):
            part.replace(kept / part.name)
    how = "changed" if all(checksums.get(path.name) for path in changed) else "may have changed"
    listed = ", ".join(path.name for path in changed)
    them, versions = ("it", "that version is") if len(changed) == 1 else ("them", "those are")
    tell(f"{listed} {how} after yieldstream wrote {them}, so {versions} kept in {kept}.")


def _database_files(path: Path) -> list[Path]:
    return [part for end in _OPEN_DATABASE if (part := path.with_name(path.name + end)).exists()]


def _new_kept_folder(folder: Path) -> Path:
    kept = next(path for n in count(1) if not (path := folder / f"kept-{n}").exists())
    kept.mkdir()
    return kept


def _settle(folder: Path, command: str, new: dict[str, list[int]], stale: set[str]) -> None:
    """Remove the stale files, and list the new ones under `command` alone."""
    for path in folder.iterdir():
        if path.name in stale:
            path.unlink()
    files, checksums = _manifest(folder)
    files = {owner: sorted(set(names) - stale - set(new)) for owner, names in files.items()}
    files[command] = sorted([*files.get(command, []), *new])
    checksums = {name: sums for name, sums in (checksums | new).items() if name not in stale}
    _save(folder, _Manifest({owner: names for owner, names in files.items() if names}, checksums))


def _checksums(folder: Path) -> dict[str, list[int]]:
    return {path.name: [_checksum(path)] for path in sorted(folder.iterdir())}


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _manifest(folder: Path) -> _Manifest:
    files = read_json(folder / MANIFEST)
    if "checksums" in files:
        return _Manifest(files, files.pop("checksums"))
    # Version 0.1.0 kept checksums only of a field's files, in the field's state.
    in_state = read_json(folder / FIELD_STATE).get("files", {})
    return _Manifest(files, {name: [checksum] for name, checksum in in_state.items()})


def read_json(path: Path) -> dict:
    """One of our own JSON files. Empty if it is missing or damaged."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _save(folder: Path, manifest: _Manifest) -> None:
    if not manifest.files:
        (folder / MANIFEST).unlink(missing_ok=True)
        return
    draft = folder / f"{MANIFEST}.new"
    text = json.dumps(manifest.files | {"checksums": manifest.checksums}, sort_keys=True)
    draft.write_text(text, encoding="utf-8")
    draft.replace(folder / MANIFEST)
