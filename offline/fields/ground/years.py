"""A harvest's year: by its clock, by its file's name, or as the user gives it."""

import re
from dataclasses import replace

import numpy as np

from ....stream.arrays import Flags, Indices
from ....stream.errors import SettingsError
from ..groups import total
from .survey import Patches

_YEAR = r"(?:199|20[0-4])\d"
_YEAR_IN_NAME = re.compile(rf"(?<!\d)({_YEAR})(?:[01]\d[0-3]\d)?(?!\d)")
_YEAR_WITH_SEPARATOR = re.compile(rf"^{_YEAR}(?!\d)[-_. /]*|[-_. /]*(?<!\d){_YEAR}(?!\d)")


def years_in(name: str) -> list[int]:
    """Those in `north 2023.csv` or `north_20230718.csv`."""
    return [int(year) for year in _YEAR_IN_NAME.findall(name)]


def without_year(name: str) -> str:
    return _YEAR_WITH_SEPARATOR.sub("", name)


def with_years(
    patches: Patches, file: Indices, files: list[str], given: int | None
) -> tuple[Patches, Flags]:
    """The patches with their years filled in, and where `given` overruled the clock.

    An undated file has the year in its name. The given year holds for every file, except in an
    archive whose names bear several years: there, only for files that bear it or have no year.
    """
    named = [years_in(name) for name in files]
    in_name = np.array([years[-1] if years else np.nan for years in named])[file]
    year = np.where(total(file, ~np.isnan(patches.year)) == 0, in_name, patches.year)
    overruled = np.zeros(len(patches), bool)
    if given is not None:
        overruled = year != given
        if len(in_names := {years[-1] for years in named if years}) > 1:
            bears_it = np.array([given in years for years in named])
            if not bears_it.any():
                raise SettingsError(
                    f"--year {given} would blend the files of {min(in_names)} to {max(in_names)}: "
                    f"put {given} in the names of those that it is meant for"
                )
            overruled &= bears_it[file] | np.isnan(year)
        year[overruled] = given
    return replace(patches, year=year), overruled


def year_warning(files: list[str], year: int | None) -> str | None:
    """For a field whose files are named for another year than it is filed under."""
    named = {name: years_in(name) for name in sorted(files)}
    named = {name: years for name, years in named.items() if years}
    if year is None or not named or any(year in years for years in named.values()):
        return None
    name, years = next(iter(named.items()))
    return (
        f"The name of {name} says {years[-1]}, but its dates say {year}. The field is filed under "
        f"{year}: if the monitor's clock was wrong, give --year {years[-1]}."
    )
