"""What the cab page fetches besides its status: a map to draw, and files to take home."""

import base64
import json
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...stream.colours import MARK_COLOUR, YIELD_COLOURS, class_breaks, yield_classes
from ...stream.folders import slug
from ...stream.journal.copying.offer import copy_folders
from ...stream.journal.format import segment_paths
from ...stream.live.fields.drawing import BoxMap
from ...stream.live.fields.geotiff import field_geotiff
from ...stream.live.status import Status

_DRAWN_SHARE = 0.25
"""A pixel is drawn once this share of it is cut. Less would make the field look too wide."""


def map_picture(drawn: BoxMap, kg_ha_per_unit: float) -> dict[str, Any]:
    """Encodes each pixel's colour class as a byte, row by row from the north; 255 is none."""
    yields = np.where(drawn.cut_share >= _DRAWN_SHARE, drawn.yield_kg_ha, np.nan) / kg_ha_per_unit
    breaks = class_breaks(yields)
    classes = yield_classes(yields, breaks).astype(np.uint8)
    return vars(drawn.grid) | {
        "classes": base64.b64encode(classes.tobytes()).decode(),
        "breaks": breaks.tolist(),
        "colours": YIELD_COLOURS,
        "mark_colour": MARK_COLOUR,
    }


def write_journal_zip(journal: Path, out: IO[bytes]) -> None:
    with _zip(out) as archive:
        folders = [journal, *copy_folders(journal)]
        for path in (path for folder in folders for path in segment_paths(folder)):
            with (
                suppress(FileNotFoundError),
                path.open("rb") as file,
                archive.open(f"journal/{path.relative_to(journal).as_posix()}", "w") as packed,
            ):
                shutil.copyfileobj(file, packed)


def write_maps_zip(status: Status, out: IO[bytes]) -> None:
    """Writes the maps in the layout of a `--maps` folder."""
    entries = []
    with _zip(out) as archive:
        for entry in status.snapshot()["fields"]:
            if drawn := status.field_map(entry["id"]):
                folder = slug(entry["name"])
                if any(folder == other["folder"] for other in entries):
                    folder += f"-{entry['id']}"
                entries.append(entry | {"folder": folder})
                archive.writestr(f"{folder}/yield.tif", field_geotiff(drawn, entry))
        archive.writestr("summary.json", json.dumps({"fields": entries}, indent=2))


def _zip(out: IO[bytes]) -> zipfile.ZipFile:
    return zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
