"""The user's `--year`: which files it is meant for, and when to ask for it."""

from collections.abc import Iterator, Mapping

import numpy as np

from ....stream.advice import Advice, Remedy
from ....stream.errors import SettingsError
from ....stream.fields.survey import Survey
from ....stream.fields.years import years_in
from ..recordings import file_list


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


def year_warnings(
    files: set[str], misdated: set[str], year: int | None, given: Mapping[str, int]
) -> Iterator[str]:
    """Warn where a field's files are named for another year, or came again under another date."""
    if misdated and files:
        yield (
            f"The records of {file_list(misdated)} come again in {file_list(files)}, under another "
            "date. They count once, under the date of the latter."
        )
    named = {name: years for name in sorted(files) if (years := years_in(name))}
    if year and named and not any(year in (*years_in(name), given.get(name)) for name in files):
        name, years = next(iter(named.items()))
        yield Advice(
            f"The name of {name} says {years[-1]}, but its dates say {year}. The field is filed "
            f"under {year}.",
            Remedy("If the monitor's clock was wrong", "year", years[-1]),
        )
