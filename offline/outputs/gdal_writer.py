"""Writes rows from Arrow to a file of shapes through GDAL, here or in a process of its own.

pyogrio holds Python's interpreter lock while GDAL writes, so a thread would gain nothing. Run as a
script, this module writes the Arrow stream on its standard input, and imports nothing else of ours.
"""

import json
import struct
import sys
import warnings
from pathlib import Path
from typing import Any

import pyarrow as pa

_DRIVERS = {".gpkg": "GPKG", ".shp": "ESRI Shapefile"}


def write_rows(rows: Any, path: Path, options: dict[str, Any]) -> str | None:
    """Return GDAL's complaint, if it fails. The column `geometry` holds WKB."""
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        with warnings.catch_warnings():
            # A dBASE number has 24 characters, so a large one loses the last of its 15 decimals.
            warnings.filterwarnings("ignore", "Value .* not successfully written")
            driver = _DRIVERS[path.suffix]
            pyogrio.write_arrow(rows, path, driver=driver, geometry_name="geometry", **options)
    except (DataSourceError, DataLayerError) as error:
        return str(error)
    return "the disk is full" if path.suffix == ".shp" and not _is_whole(path) else None


def _is_whole(shapefile: Path) -> bool:
    """GDAL lets a failed write of a shapefile pass, so compare each part's size with its header."""
    for suffix in (".shp", ".shx", ".dbf"):
        with (part := shapefile.with_suffix(suffix)).open("rb") as file:
            head = file.read(28).ljust(28, b"\xff")
        rows, header_bytes, row_bytes = struct.unpack_from("<IHH", head, 4)
        table_bytes, shape_bytes = (
            header_bytes + rows * row_bytes + 1,
            2 * int.from_bytes(head[24:]),
        )
        if part.stat().st_size != (table_bytes if suffix == ".dbf" else shape_bytes):
            return False
    return True


if __name__ == "__main__":
    # pyogrio would import these if it found them, which takes longer than all else at the start.
    sys.modules.update(dict.fromkeys(("pandas", "shapely", "pyproj")))  # pyright: ignore
    stream = pa.ipc.open_stream(sys.stdin.buffer)
    sys.exit(write_rows(stream, Path(sys.argv[1]), json.loads(sys.argv[2])))
