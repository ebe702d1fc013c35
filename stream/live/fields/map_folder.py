"""The `--maps` folder: `summary.json`, and `<folder>/yield.tif` for each field."""

import errno
import json
import os
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from ...disk import replace_file
from ...folders import slug
from .drawing import BoxMap
from .geotiff import field_geotiff

Entry = dict[str, Any]
_SUMMARY, _MAP = "summary.json", "yield.tif"
_KEYS = ("name", "folder", "crop", "year", "basis", "area_ha", "mean_kg_ha", "mass_kg", "delay_s")
_REPLACING_SHARE = 0.9
"""Another journal's map of a harvest gives way to one with at least this share of its area."""


class MapFolder:
    """Replaces only what a box wrote, and never a map of more ground from another journal."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).absolute()
        self.own: list[Entry] = []
        """What the box has listed here of its present fields. The caller keeps it between runs."""
        self._revisions: dict[str, tuple[int, int]] = {}

    def check(self) -> None:
        """Raises `OSError` if the folder cannot be used."""
        self.path.mkdir(parents=True, exist_ok=True)
        self._earlier()

    def write(
        self,
        entries: list[Entry],
        map_of: Callable[[int], BoxMap | None],
        covers: Callable[[int, float, float], bool],
    ) -> None:
        """`entries` are all of the box's fields, as an `Overview` has them.

        `covers` tells whether the field with an id holds a place. A field in the folder that was
        begun there may be an earlier state of the same harvest, and is then replaced.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        earlier = self._earlier()

        def is_replaced(old: Entry) -> bool:
            on_it = [
                entry
                for entry in entries
                if entry["year"] == old["year"]
                if (entry["lon"], entry["lat"]) == (old["lon"], old["lat"])
                or covers(entry["id"], old["lon"], old["lat"])
            ]
            if old in self.own:
                # Of the fields that the box has dropped, only those of past seasons keep their map.
                years = (entry["year"] or 0 for entry in entries)
                return bool(on_it) or not 0 < (old["year"] or 0) < max(years, default=0)
            area_ha = sum(e["area_ha"] for e in on_it if old["crop"] in (None, e["crop"]))
            return area_ha >= _REPLACING_SHARE * old["area_ha"]

        kept = [old for old in earlier if not is_replaced(old)]
        ours = {old["folder"]: old for old in earlier if old not in kept}
        taken = {old["folder"] for old in kept}
        written, due = [], []
        for entry in entries:
            folder = self._free_folder(slug(entry["name"]), taken, set(ours))
            taken.add(folder)
            own = {key: (entry | {"folder": folder})[key] for key in (*_KEYS, "lon", "lat")}
            written.append(own)
            is_there = ours.get(folder) == own and (self.path / folder / _MAP).exists()
            if not is_there or self._revisions.get(folder, _revision(entry)) != _revision(entry):
                due.append((folder, entry))
        if not due and kept + written == earlier:
            self.own = written
            return
        # A folder is listed before it is made, so that a kill cannot leave one that looks foreign.
        if any(folder not in ours for folder, _ in due):
            self.own = self.own + written
            self._write_summary(kept + written + [ours[name] for name in set(ours) - taken])
        for folder, entry in due:
            if drawn := map_of(entry["id"]):
                (self.path / folder).mkdir(exist_ok=True)
                replace_file(self.path / folder / _MAP, field_geotiff(drawn, entry))
                self._revisions[folder] = _revision(entry)
        for folder in set(ours) - taken:
            with suppress(OSError):  # The user may keep files of their own there.
                (self.path / folder / _MAP).unlink()
                (self.path / folder).rmdir()
        self._write_summary(kept + written)
        self.own = written

    def _earlier(self) -> list[Entry]:
        try:
            summary = json.loads((self.path / _SUMMARY).read_bytes())
            fields = summary["fields"] if summary["provisional"] else None
            if fields is not None and all({*_KEYS, "lon", "lat"} <= {*f} for f in fields):
                return [entry for entry in fields if entry["folder"] == slug(entry["folder"])]
        except FileNotFoundError:
            return []
        except (ValueError, KeyError, TypeError):
            pass
        raise OSError(errno.EEXIST, f"its {_SUMMARY} was not written by listen or replay")

    def _free_folder(self, base: str, taken: set[str], ours: set[str]) -> str:
        names = (slug(f"{base[:44]}-{number}") if number > 1 else base for number in count(1))
        return next(
            name
            for name in names
            if name not in taken and (name in ours or not os.path.lexists(self.path / name))
        )

    def _write_summary(self, fields: list[Entry]) -> None:
        text = json.dumps({"provisional": True, "fields": fields}, indent=2)
        replace_file(self.path / _SUMMARY, f"{text}\n".encode())


def _revision(entry: Entry) -> tuple[int, int]:
    return entry["id"], entry["revision"]
