"""A raster's values under the fields' 10 m pixels, reading only the fields' windows."""

import hashlib
import re
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
from numpy.typing import NDArray
from pyproj import Transformer
from pyproj.exceptions import ProjError
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.transform import from_bounds, rowcol
from rasterio.windows import Window

from ....stream.arrays import Floats
from ....stream.errors import InputError, LimitError
from .scene import Extent, Scene

Values = NDArray[np.float32]

TIMEOUT_S = 30
RETRIES = 3
RETRY_DELAY_S = 0.5
MAX_WINDOW_CELLS = 50_000_000
# Formats that hold only their own pixels. A VRT could point at any other file or host.
_DRIVERS = ["GTiff", "JP2OpenJPEG"]


class PixelCentres(NamedTuple):
    """The centres of one field's pixels."""

    epsg: int
    x_m: Floats
    y_m: Floats


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def without_secrets(text: str) -> str:
    """Text whose URLs have lost their passwords and queries, where tokens travel."""
    return re.sub(r"(?<=://)[^/\s]*@|\?[^\s'\"]+", "", text)


@contextmanager
def open_raster(location: str) -> Iterator[DatasetReader]:
    options = {}
    if is_url(location):
        location = f"/vsicurl/{location}"
        options = {
            "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
            "GDAL_HTTP_TIMEOUT": TIMEOUT_S,
            "GDAL_HTTP_MAX_RETRY": RETRIES,
            "GDAL_HTTP_RETRY_DELAY": RETRY_DELAY_S,
        }
    try:
        with rasterio.Env(**options), DatasetReader(location, driver=_DRIVERS) as raster:
            yield raster
    except (RasterioError, ProjError) as error:
        cause = without_secrets(str(error.__cause__ or error))
        raise InputError(f"cannot be read as GeoTIFF or JPEG 2000: {cause}") from None


def read_pixels(
    scene: Scene, centres: Sequence[PixelCentres], cache: Path, location: str, indexes: list[int]
) -> Values:
    """Read a row for each band and a column for each pixel, field after field, with NaN for no
    data.

    A pixel takes the cell under its centre, so a 20 m cell fills exactly its four pixels. What
    comes from a URL is kept in `cache`.
    """
    read = partial(_read, indexes=indexes, centres=centres, extent=scene.metadata.extent)
    if not is_url(location):
        return read(location)
    key = hashlib.sha256(repr((without_secrets(location), indexes)).encode())
    for epsg, x_m, y_m in centres:
        key.update(b"%d" % epsg + x_m.tobytes() + y_m.tobytes())
    path = cache / f"{key.hexdigest()}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.load(path)
    values = scene.tokens.read(location, read) if scene.tokens else read(location)
    # A cache that cannot be written costs only time.
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=cache, delete=False) as draft:
            np.save(draft, values)
        Path(draft.name).replace(path)
    return values


def _read(
    location: str, indexes: list[int], centres: Sequence[PixelCentres], extent: Extent | None
) -> Values:
    with open_raster(location) as raster:
        crs, transform = raster.crs, raster.transform
        if not crs or transform.is_identity:
            if extent is None:
                raise InputError("does not say where it lies: it has no CRS or no coordinates")
            crs, transform = extent.crs, from_bounds(*extent.bounds, raster.width, raster.height)
        projections = {
            epsg: Transformer.from_crs(epsg, crs, always_xy=True)
            for epsg in {field.epsg for field in centres}
        }
        places = (projections[epsg].transform(x_m, y_m) for epsg, x_m, y_m in centres)
        with np.errstate(invalid="ignore"):
            cells = [rowcol(transform, *place, op=np.floor) for place in places]
        return np.hstack([_cells(raster, indexes, *cell) for cell in cells])


def _cells(raster: DatasetReader, indexes: list[int], row: Floats, column: Floats) -> Values:
    values = np.full((len(indexes), len(row)), np.nan, np.float32)
    inside = (column >= 0) & (column < raster.width) & (row >= 0) & (row < raster.height)
    if not inside.any():
        return values
    rows, columns = row[inside].astype(int), column[inside].astype(int)
    top, left = rows.min(), columns.min()
    window = Window.from_slices((top, rows.max() + 1), (left, columns.max() + 1))
    if window.width * window.height * len(indexes) > MAX_WINDOW_CELLS:
        raise LimitError(f"has over {MAX_WINDOW_CELLS:,} values on one field: resample it to 10 m")
    cells = raster.read(indexes, window=window, masked=True)[:, rows - top, columns - left]
    # The usual no-data value of 64-bit files is too large for 32 bits.
    with np.errstate(over="ignore"):
        values[:, inside] = cells.astype(np.float32).filled(np.nan)
    return values


# `_read` deals with such files. Scenes are read in threads, where a filter cannot be scoped.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module=__name__)
