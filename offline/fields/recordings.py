"""A field's records by recording: what one file holds under one machine's name, or under none."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ...stream.arrays import Flags, Floats, Indices
from ...stream.fields.lattice import Keys, Lattice
from ..model.harvest import numbers
from .columns import files, texts


class Recording(NamedTuple):
    file: str
    machine: str
    """It is empty where the file names none."""


@dataclass(frozen=True)
class Readings:
    """The columns by which copies and machines are told apart."""

    recording: Indices
    x_m: Floats
    y_m: Floats
    lon: Floats
    lat: Floats
    time_s: Floats
    interval_s: Floats
    yield_kg_ha: Floats

    def __len__(self) -> int:
        return len(self.recording)

    def __getitem__(self, rows: Flags | Indices) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    def cells(self, lattice: Lattice, rows: Indices | slice = slice(None)) -> Keys:
        return lattice.keys(self.lon[rows], self.lat[rows])

    def apart_m(self, these: Indices, those: Indices) -> Floats:
        return np.hypot(self.x_m[these] - self.x_m[those], self.y_m[these] - self.y_m[those])

    def steps_m(self, rows: Indices) -> Floats:
        """The distance from each of the rows to the next."""
        return np.hypot(np.diff(self.x_m[rows]), np.diff(self.y_m[rows]))


def by_recording(
    records: pd.DataFrame, x_m: Floats, y_m: Floats
) -> tuple[list[Recording], Readings]:
    (names, file), (machines, machine) = files(records), texts(records, "machine")
    recording, codes = pd.factorize(file * len(machines) + machine)
    found = [Recording(names[n], machines[m]) for n, m in (divmod(c, len(machines)) for c in codes)]
    columns = (
        numbers(records, name) for name in ("lon", "lat", "time_s", "interval_s", "yield_kg_ha")
    )
    return found, Readings(recording, x_m, y_m, *columns)


def file_list(files: set[str]) -> str:
    """The files' names, for a message."""
    shown = ", ".join(sorted(files)[:3])
    return shown if len(files) <= 3 else f"{shown} and {len(files) - 3} more files"
