"""Scenes on disk: SAFE products and their zips, one file per band, or one stack per date."""

import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from ....stream.errors import InputError, LimitError
from .bands import BANDS, band_named, bands_described, without_band
from .dates import days_named
from .pixels import open_raster
from .scene import (
    BASELINE_OFFSET,
    DN_PER_REFLECTANCE,
    BandFile,
    Catalogue,
    Metadata,
    Offset,
    Scene,
    baseline_offset,
    item_metadata,
    product_metadata,
)

MAX_FILES = 100_000
MAX_METADATA_BYTES = 5_000_000
_RASTERS = (".tif", ".tiff", ".geotiff", ".jp2")
_BASELINE = re.compile(r"_N(0\d\d\d)_")


class _File(NamedTuple):
    path: PurePosixPath
    """The path starts at the name of the user's folder, and leads through any zip."""
    location: str
    open: Callable[[], IO[bytes]]


def find_in_folder(folder: Path, stack_bands: Sequence[str] = ()) -> Catalogue:
    """Find the scenes in a folder. `stack_bands` names the bands of stacks that name none."""
    if not folder.exists():
        raise InputError(f"{folder}: no such folder of imagery")
    unusable: dict[str, str] = {}
    files = []
    for file in _walk(folder.resolve(), unusable):
        files.append(file)
        if len(files) > MAX_FILES:
            raise LimitError(f"{folder}: over {MAX_FILES:,} files; name the season's own folder")
    sidecars: dict[PurePosixPath, list[Metadata]] = defaultdict(list)
    for file in files:
        if metadata := _sidecar(file):
            sidecars[file.path.parent].append(metadata)
    rasters = [file for file in files if file.path.suffix.lower() in _RASTERS]
    days = days_named(str(file.path) for file in rasters)

    parts = []
    for file in rasters:
        try:
            part = _part(file, days[str(file.path)], sidecars, stack_bands)
        except InputError as error:
            unusable[str(file.path)] = str(error)
        else:
            parts += [part] if part else []
    return Catalogue(_join(parts), unusable)


def _walk(root: Path, unusable: dict[str, str]) -> Iterator[_File]:
    for path in sorted(root.rglob("*")) if root.is_dir() else [root]:
        name = PurePosixPath(path.relative_to(root.parent).as_posix())
        if not path.is_file() or path.name.startswith("._"):
            continue
        if path.suffix.lower() != ".zip":
            yield _File(name, str(path), partial(path.open, "rb"))
            continue
        try:
            with zipfile.ZipFile(path) as archive:
                members = sorted(archive.namelist())
        except (zipfile.BadZipFile, OSError) as error:
            unusable[str(name)] = f"cannot be read as a zip: {error}"
            continue
        for member in members:
            if not PurePosixPath(member).name.startswith("._"):
                location = f"/vsizip/{{{path}}}/{member}"
                yield _File(name / member, location, partial(_open_member, path, member))


def _open_member(path: Path, member: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        return archive.open(member)


def _sidecar(file: _File) -> Metadata | None:
    """What a product's XML or a STAC item says of the rasters beside it. No link is followed."""
    is_product = file.path.name.lower() == "mtd_msil2a.xml"
    if not is_product and file.path.suffix.lower() != ".json":
        return None
    try:
        with file.open() as stream:
            content = stream.read(MAX_METADATA_BYTES)
        return product_metadata(content) if is_product else item_metadata(json.loads(content))
    except Exception:  # Any other JSON, or damage: the names and the pixels still tell enough.
        return None


def _part(
    file: _File,
    days: list[date],
    sidecars: dict[PurePosixPath, list[Metadata]],
    stack_bands: Sequence[str],
) -> tuple[float, Scene] | None:
    """The file's cell size, and the file as part of a scene; `None` if it has no band of use."""
    if "MSIL1C" in str(file.path):
        raise InputError("is Level-1C, not corrected for the atmosphere: get the L2A product")
    with open_raster(file.location) as raster:
        bands = _bands(file.path, raster.descriptions, raster.dtypes[0] == "uint8", stack_bands)
        offset, cell_size = raster.offsets[0], raster.res[0]
    layers = {band: BandFile(file.location, index) for index, band in enumerate(bands, 1) if band}
    if not layers:
        return None
    if len(layers) < sum(map(bool, bands)):
        raise InputError("has a band twice: give each day a stack of its own")
    metadata = _metadata(file.path, days, sidecars)
    if metadata.offset is None and offset in (
        BASELINE_OFFSET,
        BASELINE_OFFSET * DN_PER_REFLECTANCE,
    ):
        metadata = Metadata(metadata.day, offset=Offset(BASELINE_OFFSET, "the file's own tags"))
    return cell_size, Scene(str(file.path), metadata, layers)


def _bands(
    path: PurePosixPath,
    descriptions: tuple[str | None, ...],
    is_8_bit: bool,
    stack_bands: Sequence[str],
) -> list[str | None]:
    """Name a file's bands. An 8-bit file is a preview, a mask or the classes, never reflectance."""
    bands = bands_described(descriptions)
    folder = "" if without_band(path.parent.name) else path.parent.name
    by_name = band_named(path.stem) or band_named(folder)
    if len(bands) == 1:
        bands = [bands[0] or by_name]
    elif len(bands) == 2 and by_name and not any(bands) and not stack_bands:
        bands = [by_name, None]  # The second is its mask.
    elif not any(band in BANDS for band in bands) and (stack_bands or not is_8_bit):
        if not stack_bands:
            raise InputError(
                f"does not name its {len(bands)} bands: list them in order, as in "
                f"--bands {','.join(BANDS[: len(bands)])}"
            )
        if len(stack_bands) > len(bands):
            raise InputError(f"has {len(bands)} bands, but --bands names {len(stack_bands)}")
        bands = [band_named(name) for name in stack_bands]
    if is_8_bit and any(band in BANDS for band in bands):
        raise InputError("is an 8-bit picture, not reflectance: export it as 16-bit or float")
    return bands


def _metadata(
    path: PurePosixPath, days: list[date], sidecars: dict[PurePosixPath, list[Metadata]]
) -> Metadata:
    for folder in path.parents:
        fitting = [told for told in sidecars.get(folder, ()) if not days or told.day in days]
        if len(fitting) == 1:
            return fitting[0]
    if len(days) != 1:
        problem = f"may be dated {' or '.join(map(str, days))}" if days else "has no date"
        raise InputError(f"{problem}: put the day in its name as YYYY-MM-DD")
    if named := _BASELINE.search(str(path)):
        baseline = int(named[1]) / 100
        return Metadata(days[0], baseline, baseline_offset(baseline, "the name"))
    return Metadata(days[0])


def _join(parts: list[tuple[float, Scene]]) -> list[Scene]:
    """Join files whose paths differ only in band and resolution, taking each band at its finest."""
    alike: dict[tuple[date, str], list[Scene]] = defaultdict(list)
    for _, part in sorted(parts, key=lambda sized: -sized[0]):
        alike[part.metadata.day, without_band(part.name)].append(part)
    scenes: list[Scene] = []
    for (day, _), files in sorted(alike.items()):
        layers = {band: layer for part in files for band, layer in part.layers.items()}
        last = scenes[-1] if scenes else None
        # So are files of one day that complete each other, such as a stack and its SCL.
        if last and last.metadata.day == day and not layers.keys() & last.layers.keys():
            files, layers = [scenes.pop(), *files], last.layers | layers
        first = min(files, key=lambda part: min(part.layers))
        scenes.append(Scene(first.name, first.metadata, layers))
    return [scene for scene in scenes if scene.layers.keys() & set(BANDS)]
