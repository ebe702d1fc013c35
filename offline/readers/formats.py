"""The formats: which reader takes which file, and what to export in place of a closed one."""

import importlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

from ...stream.inputs.columns.table import Columns
from ...stream.inputs.read_options import ReadOptions
from ...stream.inputs.text import TEXT_SUFFIXES
from ..model.harvest import SourceInfo

Reader = Callable[[Path, ReadOptions, SourceInfo], Iterator[Columns]]
"""Yields a file's records in batches, and writes what it learns into the `SourceInfo`."""

READERS = {
    "text": TEXT_SUFFIXES,
    "sheets": (".xlsx", ".xlsm"),
    "shapes": (".shp", ".gpkg", ".geojson", ".json", ".parquet", ".geoparquet", ".kml", ".kmz"),
    "isoxml": (".xml",),
    "journal": (".ysj",),
}
"""The file endings that each reader module of this package takes."""

_AG_LEADER = "an Ag Leader monitor's own file: in SMS, export a shapefile or advanced text"
_DEERE = "a John Deere monitor's own file: in Operations Center, export the harvest as a shapefile"
_CNH = "a Case IH or New Holland monitor's own file: export ISOXML, or a shapefile from FieldOps"
_PLANTING = "a Precision Planting file: export the harvest as a shapefile from FieldView or SMS"
_CLAAS = "a CLAAS monitor's own file: export ISOXML TaskData from the terminal or Telematics"
CLOSED = {
    **dict.fromkeys((".yld", ".ilf", ".agdata", ".pfl"), _AG_LEADER),
    **dict.fromkeys((".jdl", ".gsd", ".gsy", ".fdd", ".fdl", ".ver"), _DEERE),
    **dict.fromkeys((".cn1", ".vy1", ".vyg"), _CNH),
    ".2020": _PLANTING,
    ".aft": _CLAAS,
    **dict.fromkeys((".xls", ".ods", ".numbers"), "a spreadsheet to save as .xlsx or .csv first"),
    **dict.fromkeys(
        (".7z", ".rar", ".tar", ".gz", ".tgz"), "an archive to unpack first, or to zip"
    ),
}


def reader_name(path: PurePath) -> str | None:
    name = path.name.lower()
    return next((reader for reader, endings in READERS.items() if name.endswith(endings)), None)


def load_reader(name: str) -> Reader:
    """Import a reader only when it is needed, since each brings its own heavy library."""
    return importlib.import_module(f".{name}", __package__).read
