"""The results in a folder of maps, read back field by field."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ...stream.errors import InputError
from ..model.grid import YieldMap
from .read_back import read_map, read_records
from .records import FORMATS
from .staging import read_json

SUMMARY = "summary.json"


class SavedField(NamedTuple):
    folder: Path
    summary: dict[str, Any]

    @property
    def name(self) -> str:
        return self.summary["name"]

    def map(self) -> YieldMap:
        return read_map(self.folder / "yield.tif")

    def records(self) -> pd.DataFrame:
        """Its records file: each record with its corrected yield and its reason."""
        stated = self.summary.get("settings", {}).get("format")
        for format in filter(None, (stated, *FORMATS)):
            if (path := self.folder / f"records.{format}").exists():
                return read_records(path)
        raise InputError(f"{self.folder} has lost its records file")


def saved_fields(maps: Path) -> list[SavedField]:
    """The fields that the summary of a folder of maps lists. Empty for any other path."""
    summary = read_json(Path(maps) / SUMMARY)
    # The box writes a summary too, but no settings and no records.
    fields = summary.get("fields", []) if "settings" in summary else []
    named = [field for field in fields if isinstance(field, dict) and "folder" in field]
    return [SavedField(Path(maps) / Path(field["folder"]).name, field) for field in named]
