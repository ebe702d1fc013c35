"""A harvest's year: by its clock, by its file's name, or as the user gives it."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ....stream.arrays import Flags, Indices
from ....stream.errors import SettingsError
from ..groups import total
from .survey import Patches, Survey

_YEAR = r"(?:199|20[0-4])\d"
_YEAR_IN_NAME = re.compile(rf"(?<!\d)({_YEAR})(?:[01]\d[0-3]\d)?(?!\d)")
_YEAR_WITH_SEPARATOR = re.compile(rf"^{_YEAR}(?!\d)[-_. /]*|[-_. /]*(?<!\d){_YEAR}(?!\d)")


def years_in(name: str) -> list[int]:
    """Those in `north 2023.csv` or `north_20230718.csv`."""
    return [int(year) for year in _YEAR_IN_NAME.findall(name)]


def without_year(name: str) -> str:
    return _YEAR_WITH_SEPARATOR.sub("", name)


def given_years(survey: Survey, year: int | None) -> dict[str, int]:
    """The files that one run's `--year` is meant for, each with that year.

    It holds for every file, except in an archive whose names bear several years: there, only for
    the files that bear it or have no year at all.
    """
    if year is None:
        return {}
    named = {label.file: years_in(label.file) for label in survey.labels}
    in_names = {years[-1] for years in named.values() if years}
    if len(in_names) < 2:
        return dict.fromkeys(named, year)
    if not any(year in years for years in named.values()):
        raise SettingsError(
            f"--year {year} would blend the files of {min(in_names)} to {max(in_names)}: "
            f"put {year} in the names of those that it is meant for"
        )
    patches = survey.patches
    dated = {survey.labels[n].file for n in np.unique(patches.label[~np.isnan(patches.year)])}
    return {
        file: year for file, years in named.items() if year in years or not (years or file in dated)
    }


def with_years(
    patches: Patches, file: Indices, files: list[str], given: Mapping[str, int]
) -> tuple[Patches, Flags]:
    """The patches with their years filled in, and where a given year overruled the clock.

    An undated file has the year in its name.
    """
    in_name = np.array([(years_in(name) or [np.nan])[-1] for name in files])[file]
    year = np.where(total(file, ~np.isnan(patches.year)) == 0, in_name, patches.year)
    stated = np.array([given.get(name, np.nan) for name in files])[file]
    overruled = ~np.isnan(stated) & (year != stated)
    return replace(patches, year=np.where(overruled, stated, year)), overruled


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
