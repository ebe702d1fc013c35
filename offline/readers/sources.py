"""Finds the sources inside the files, folders and zips that the user gave."""

import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

import pandas as pd

from ...stream.errors import InputError, LimitError, NoYieldError
from ...stream.journal import is_journal_file
from ...stream.journal.copying.protocol import JOURNAL_KEY
from ...stream.journal.folder import LAST_NAME
from . import limits
from .formats import CLOSED, reader_name
from .journal_parts import journal_ids, one_folder, sharing_groups

Input = str | os.PathLike[str] | pd.DataFrame
Inputs = Input | Iterable[Input]

OWN_MARK = ".yieldstream.json"
_SHAPEFILE_PARTS = (".dbf", ".shx", ".prj", ".cpg", "-deere-metadata.json", ".shp.xml", ".qpj",
                    ".sbn", ".sbx", ".qix", ".qmd")  # fmt: skip
_BYPRODUCTS = re.compile(
    r"(summary|field)\.json|report\.html|yield\.tif|.*\.gpkg-(wal|shm)|thumbs\.db|desktop\.ini|~\$.*"
)
"""Matches our own results and what programs leave behind, which are passed over silently."""
_PAPERS = re.compile(r"(read ?me|licen[cs]e|copying|notice|le[ei]a?me|lisez.?moi|liesmich)\b.*")
_BAD_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError, ValueError)


@dataclass(frozen=True)
class Source:
    """One thing to read. Finding it opens nothing but folders and zips."""

    name: str
    """A name that is unique among the sources found together."""
    path: Path
    """The file or journal folder on disk; for a source inside a zip, the zip."""
    members: tuple[str, ...] = ()
    """The source's path inside the zip, through any zips within."""
    reader: str | None = None
    size_bytes: int = 0
    given: bool = False
    """Whether the user named it, rather than a folder or zip that holds it."""
    problem: InputError | None = None
    """The error that reading it will raise."""
    frame: pd.DataFrame | None = field(default=None, compare=False, repr=False)
    """The table, for a source that is no file."""
    other_parts: tuple["Source", ...] = ()
    """Further folders with parts or copies of this journal, which are read with it."""

    @property
    def is_journal(self) -> bool:
        return self.reader == "journal"

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """Give the source's path, with the files that belong to it beside it: unpacked, if it is in
        a zip."""
        if self.other_parts:
            with ExitStack() as stack:
                parts = replace(self, other_parts=()), *self.other_parts
                yield stack.enter_context(
                    one_folder(stack.enter_context(p.on_disk()) for p in parts)
                )
            return
        if not self.members:
            yield self.path
            return
        with ExitStack() as stack, _zip_errors():
            archive = stack.enter_context(zipfile.ZipFile(self.path))
            for inner in self.members[:-1]:
                archive = stack.enter_context(_inner_zip(archive, inner))
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="yieldstream-")))
            main = _member_path(self.members[-1])
            for member in archive.filelist:
                other = _member_path(member.filename)
                if not member.is_dir() and other.parent == main.parent and self._needs(main, other):
                    with archive.open(member) as packed, (folder / _safe(other)).open("wb") as out:
                        shutil.copyfileobj(packed, out)
            unpacked = stack.pop_all()
        with unpacked:
            yield folder if self.is_journal else folder / _safe(main)

    def _needs(self, main: PurePath, other: PurePath) -> bool:
        name = other.name.lower()
        if self.reader == "isoxml":
            return name.endswith((".xml", ".bin"))
        if self.is_journal:
            return name.endswith(".ysj") or name == LAST_NAME
        return other == main or _whole_of(other) == main.name.lower()


def find_sources(inputs: Inputs) -> list[Source]:
    """Return each source in the inputs once, in order. A bad one has a `problem`."""
    given: Any = inputs
    given = [given] if isinstance(given, str | os.PathLike | pd.DataFrame) else list(given)
    found: dict[tuple[str, tuple[str, ...]], Source] = {}
    for path in (item for item in given if not isinstance(item, pd.DataFrame)):
        for source in _in_input(Path(os.path.abspath(path))):  # noqa: PTH100 (keeps a link's name)
            found.setdefault((os.path.realpath(source.path), source.members), source)
    frames = [item for item in given if isinstance(item, pd.DataFrame)]
    return _named_apart(_journals_joined(list(found.values()))) + [
        Source(f"table {number}" if len(frames) > 1 else "table", Path(), given=True, frame=frame)
        for number, frame in enumerate(frames, 1)
    ]


def readable_sources(path: Path, readers: tuple[str, ...]) -> Iterator[Source]:
    """Yield the sources that one of these readers takes. A missing or damaged one raises."""
    for source in find_sources(path):
        if source.problem and not isinstance(source.problem, NoYieldError):
            raise type(source.problem)(f"{source.name}: {source.problem}")
        if source.reader in readers:
            yield source


def _in_input(path: Path) -> list[Source]:
    try:
        size_bytes = path.stat().st_size
        if path.is_dir():
            sources = _chosen(list(_in_folder(path)))
        elif not path.is_file():
            raise InputError("it is a device or a pipe, not a file")
        else:
            sources = _in_given_file(path, size_bytes)
        if all(isinstance(source.problem, NoYieldError) for source in sources):
            raise InputError("it holds no yield file or journal")
    except (InputError, OSError) as error:
        return [Source(path.name, path, given=True, problem=_as_problem(error))]
    return sources


def _as_problem(error: InputError | OSError) -> InputError:
    if isinstance(error, FileNotFoundError):
        return InputError(f"no such file or folder: it was not found at {error.filename}")
    return error if isinstance(error, InputError) else InputError(str(error.strerror).lower())


def _in_given_file(path: Path, size_bytes: int) -> list[Source]:
    if path.suffix.lower() == ".zip":
        return _chosen(_in_zip_file(path))
    if whole := _whole_of(path):
        for other in path.parent.iterdir():
            if other.name.lower() == whole:
                return _in_given_file(other, size_bytes)
    problem = _closed(path) or _orphan(path) or (None if size_bytes else InputError("it is empty"))
    return [Source(path.name, path, (), _reader_of(path) or "text", size_bytes, True, problem)]


def _reader_of(path: Path) -> str | None:
    """A journal's file may have been given any name, such as `000002.ysj.bak`."""
    return reader_name(path) or ("journal" if is_journal_file(path) else None)


def _whole_of(path: PurePath) -> str | None:
    """Return the name, in lower case, of the source that this file would be a part of."""
    name = path.name.lower()
    if re.fullmatch(r"[a-z]{3}\d+\.(xml|bin)|linklist\.xml", name):
        return "taskdata.xml"
    ending = next((ending for ending in _SHAPEFILE_PARTS if name.endswith(ending)), None)
    return name.removesuffix(ending) + ".shp" if ending else None


def _orphan(path: PurePath) -> InputError | None:
    if path.suffix.lower() in (".dbf", ".bin") and (whole := _whole_of(path)):
        return InputError(f"it is a part of {whole}, which is missing")
    return None


def _closed(path: PurePath) -> InputError | None:
    what = CLOSED.get(path.suffix.lower())
    return InputError(f"this format is not read: it is {what}") if what else None


def _hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _in_folder(top: Path) -> Iterator[Source]:
    if problem := _closed(top):
        raise problem
    unlisted: list[OSError] = []
    count = 0
    for where, folders, files in os.walk(top, onerror=unlisted.append):
        folder = Path(where)
        count += len(files)
        limits.refuse_above(count, limits.MAX_FILES, "files or more")
        limits.refuse_above(len(folder.parts) - len(top.parts), limits.MAX_FOLDER_DEPTH, "levels")
        folders[:] = sorted(name for name in folders if not _hidden(name))
        own = OWN_MARK in files and not (top / OWN_MARK).exists()
        if (
            problem := NoYieldError("it holds yieldstream's own results")
            if own
            else _closed(folder)
        ):
            folders.clear()
            yield Source(folder.name, folder, problem=problem)
            continue
        for path in (folder / name for name in sorted(files) if not _hidden(name)):
            if path.is_file() and path.suffix.lower() == ".zip":
                yield from _in_zip_file(path)
            elif path.is_file():
                yield Source(path.name, path, size_bytes=path.stat().st_size)
    for error in unlisted:
        yield Source(Path(error.filename).name, Path(error.filename), problem=_as_problem(error))


def _in_zip_file(path: Path) -> list[Source]:
    try:
        with _zip_errors(), zipfile.ZipFile(path) as archive:
            return list(_in_zip(archive, Source(path.name, path), [0]))
    except (InputError, OSError) as error:
        return [Source(path.name, path, problem=_as_problem(error))]


def _in_zip(archive: zipfile.ZipFile, outer: Source, unpacked: list[int]) -> Iterator[Source]:
    """`unpacked` gathers the sizes of the zips opened so far, which share one limit."""
    limits.refuse_above(len(outer.members) + 1, limits.MAX_ZIP_DEPTH, "zips nested in each other")
    unpacked.append(limits.unpacked_bytes(archive))
    limits.refuse_above(len(unpacked), limits.MAX_FILES // 10, "zips or more")
    limits.check_unpacked(sum(unpacked), outer.path.stat().st_size)
    for member in sorted(archive.filelist, key=lambda member: member.filename):
        path = _member_path(member.filename)
        if member.is_dir() or any(_hidden(part) for part in path.parts if part != ".."):
            continue
        source = Source(path.name, outer.path, (*outer.members, member.filename))
        if path.suffix.lower() != ".zip":
            yield replace(source, size_bytes=member.file_size)
            continue
        try:
            with _zip_errors(), _inner_zip(archive, member.filename) as inner:
                yield from _in_zip(inner, source, unpacked)
        except LimitError:
            raise
        except InputError as error:
            yield replace(source, problem=error)


@contextmanager
def _zip_errors() -> Iterator[None]:
    try:
        yield
    except _BAD_ZIP as error:
        raise InputError(f"the zip is damaged, cut short or locked ({error})") from None


@contextmanager
def _inner_zip(archive: zipfile.ZipFile, member: str) -> Iterator[zipfile.ZipFile]:
    with tempfile.TemporaryFile() as copy, archive.open(member) as packed:
        shutil.copyfileobj(packed, copy)
        with zipfile.ZipFile(copy) as inner:
            yield inner


def _member_path(member: str) -> PurePosixPath:
    return PurePosixPath(member.replace("\\", "/"))


def _safe(member: PurePath) -> str:
    return re.sub(r'[<>:"|?*!\x00-\x1f]', "_", member.name)


def _place(source: Source) -> PurePath:
    """Return a source's whole path, as if zips were folders."""
    inside = (part for member in source.members for part in _member_path(member).parts)
    return PurePath(source.path, *(part for part in inside if part not in ("/", "..")))


def _chosen(files: list[Source]) -> list[Source]:
    """Give each file found its reader, or the reason to pass it over."""
    chosen: dict[PurePath, Source] = {}
    present = {(place.parent, place.name.lower()) for place in map(_place, files)}
    for source in files:
        place = _place(source)
        name, reader = (
            place.name.lower(),
            reader_name(place) if source.members else _reader_of(source.path),
        )
        if source.problem or _closed(place):
            chosen[place] = replace(source, problem=source.problem or _closed(place))
        elif reader == "journal":
            size_bytes = source.size_bytes + getattr(chosen.get(place.parent), "size_bytes", 0)
            path = source.path if source.members else source.path.parent
            chosen[place.parent] = Source(
                place.parent.name, path, source.members, reader, size_bytes
            )
        elif whole := _whole_of(place):
            if (place.parent, whole) not in present and (problem := _orphan(place)):
                chosen[place] = replace(source, problem=problem)
        elif _BYPRODUCTS.fullmatch(name):
            continue
        elif reader is None or _PAPERS.fullmatch(name):
            chosen[place] = replace(source, problem=NoYieldError("it is of no yield format"))
        else:
            chosen[place] = replace(source, reader=reader)
    return list(chosen.values())


def _journals_joined(sources: list[Source]) -> list[Source]:
    """Make one source of those that share a journal, named after an original if there is one."""
    journals = [source for source in sources if source.is_journal and not source.problem]
    if len(journals) < 2:
        return sources
    copied_keys = {source.name for source in journals if JOURNAL_KEY.fullmatch(source.name)}
    journals.sort(key=lambda source: source.name in copied_keys)
    ids: list[set[str]] = [set() for _ in journals]
    for own, source in zip(ids, journals, strict=True):
        with suppress(InputError, OSError), source.on_disk() as path:
            own |= journal_ids(path, copied_keys)
    joined: dict[Source, Source | None] = {}
    for first, *others in ([journals[at] for at in group] for group in sharing_groups(ids)):
        size_bytes = sum(part.size_bytes for part in (first, *others))
        joined |= dict.fromkeys(others)
        joined[first] = replace(first, size_bytes=size_bytes, other_parts=tuple(others))
    return [kept for source in sources if (kept := joined.get(source, source))]


def _named_apart(sources: list[Source]) -> list[Source]:
    """Put as many folders before the sources' names as make them unique."""
    places = [
        _place(source).parent if source.is_journal and source.members else _place(source)
        for source in sources
    ]
    names = [source.name for source in sources]
    for depth in range(2, 2 + max((len(place.parts) for place in places), default=0)):
        counts = Counter(names)
        names = [
            name if counts[name] == 1 else "/".join(place.parts[1:][-depth:])
            for name, place in zip(names, places, strict=True)
        ]
    # A name that the file system could not decode must still go into JSON and pages.
    return [
        replace(source, name=name.encode(errors="replace").decode())
        for source, name in zip(sources, names, strict=True)
    ]
