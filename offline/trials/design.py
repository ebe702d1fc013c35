"""A trial's design: its factors, and the treatment that each polygon or logged point was given."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely

from ...stream.arrays import Flags, Indices
from ...stream.errors import InputError, SettingsError
from ...stream.fields.years import years_in
from ...stream.geo import METRES_PER_DEGREE, offsets_m
from ...stream.words import MONTHS, squeezed, words
from .factors import RATE_NAME, VARIETY_NAME, Factor, Treatment, read_factor, with_controls

_LEAST_PLOT_M2 = 200.0
"""A smaller polygon is one reading of an as-applied log: a combine cannot measure it alone."""
_TREATMENT_NAME = re.compile(rf"treat|trt|trat|product|{RATE_NAME.pattern}|{VARIETY_NAME.pattern}")
_PLOT_NAMES = ("name", "label", "plot", "plotid", "strip", "stripid", "id", "fid", "objectid")
"""Columns that identify a plot, the most readable first."""
_BOOKKEEPING = re.compile(
    r"(o?f?|object|plot|strip)id|(plot|strip|rep|replicate|block)(n[or]|number)?"
    r"|(shape)?(area|leng(th)?)(ha|ac|m2?)?|acres|ha|lat|lon|latitude|longitude"
)
_YEAR_WORDS = {"year", "season", "ano", "anio", "annee", "jahr", "safra"}
_DATE_WORDS = {"date", "time", "timestamp", "isotime", "fecha", "datum"}
_FIRST_AUTUMN_MONTH = 7
"""What is sown or spread from this month on may be for the next year's harvest."""
_LEAST_OVERLAP = 0.1
"""Two files describe the same ground if this share of one's shapes lies under the other."""
_MOST_NAMED = 10


class DesignFile(NamedTuple):
    name: str
    """The file's name without its ending, or "" for a table or the yield files."""
    table: pd.DataFrame
    shapes: Any
    """The geometry of each row, in degrees."""


class Layer(NamedTuple):
    """The shapes that carry one or more of the factors."""

    shapes: Any
    """The plots' polygons in degrees, the largest first, or else a log's points."""
    is_drawn: bool
    """Whether the shapes are plots."""
    treatment: Indices
    """Each shape's number among the combinations of this layer's factors, or -1 if one is blank."""
    sizes: list[int]
    """The number of values of each of this layer's factors."""

    @property
    def combinations(self) -> int:
        return math.prod(self.sizes)


class Design(NamedTuple):
    factors: list[Factor]
    layers: list[Layer]
    harvest_years: dict[str, list[int]]
    """The harvests that each file can be meant for, by its name, where it tells a year."""
    warnings: list[str]

    def values_of(self, treatments: Indices) -> Indices:
        """Split treatment numbers into a column for each factor, with the index of its value."""
        sizes = [len(factor.values) for factor in self.factors]
        return np.column_stack(np.unravel_index(treatments, sizes))

    def year_warnings(self, year: int | None) -> list[str]:
        return [
            f"The design {name} is from {years[0]}, but this harvest is from {year}. "
            "Check that they belong together."
            for name, years in self.harvest_years.items()
            if year and year not in years
        ]


def make_design(
    files: Sequence[DesignFile], factors: Sequence[str] = (), controls: Sequence[Treatment] = ()
) -> Design:
    """Files on the same ground add their factors. Files on different ground add their plots."""
    files = [_with_usable_shapes(file) for file in files]
    years = {file.name: own for file in files if file.name and (own := _harvest_years(file))}
    files = _joined_by_ground(files)
    columns = _factor_columns([file.table for file in files], factors)
    uses = Counter(squeezed(name) for own in columns for name in own)
    found, layers, warnings = [], [], []
    for number, (file, own) in enumerate(zip(files, columns, strict=True), 1):
        stem = file.name if [f.name for f in files].count(file.name) == 1 else f"design {number}"
        names = {
            name: f"{stem} {name}".strip() if uses[squeezed(name)] > 1 else name for name in own
        }
        layer, own_factors, own_warnings = _read_layer(file, names)
        layers.append(layer)
        found += own_factors
        warnings += own_warnings
    return Design(with_controls(found, controls), layers, years, warnings)


def _with_usable_shapes(file: DesignFile) -> DesignFile:
    """Split multi-part shapes, and drop guidance lines and markers that lie among polygons."""
    shapes, row = file.shapes, np.arange(len(file.shapes))
    if (shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT).any():
        shapes, row = shapely.get_parts(shapes, return_index=True)
    dimensions = np.where(shapely.is_empty(shapes), -1, shapely.get_dimensions(shapes))
    usable = dimensions == (2 if (dimensions == 2).sum() > 1 or 0 not in dimensions else 0)
    if not usable.any():
        title = f"the design {file.name}".strip()
        if 1 in dimensions:
            raise InputError(
                f"{title} has lines, which have no width: draw each strip as a polygon"
            )
        raise InputError(f"{title} has no polygons or points")
    table = file.table.reset_index(drop=True).iloc[row[usable]].rename(columns=str)
    return DesignFile(file.name, table, shapes[usable])


def _joined_by_ground(files: list[DesignFile]) -> list[DesignFile]:
    joined: list[DesignFile] = []
    for file in files:
        apart = (n for n, f in enumerate(joined) if not (_covers(f, file) or _covers(file, f)))
        if (at := next(apart, None)) is None:
            joined.append(file)
            continue
        first = joined[at]
        spelled = {squeezed(name): name for name in first.table}
        table = file.table.rename(columns={n: spelled.get(squeezed(n), n) for n in file.table})
        shapes = np.append(first.shapes, file.shapes)
        joined[at] = DesignFile(first.name, pd.concat([first.table, table]), shapes)
    return joined


def _covers(upper: DesignFile, lower: DesignFile) -> bool:
    ground = upper.shapes
    if not _is_drawn(ground):
        ground = [shapely.convex_hull(shapely.multipoints(shapely.centroid(ground)))]
    probes = shapely.point_on_surface(lower.shapes[:: 1 + len(lower.shapes) // 500])
    inside = np.unique(shapely.STRtree(ground).query(probes, predicate="intersects")[0])
    return len(inside) >= _LEAST_OVERLAP * len(probes)


def _is_drawn(shapes: Any) -> bool:
    metres_east = METRES_PER_DEGREE * np.cos(np.radians(shapes[0].bounds[1]))
    return bool(np.median(shapely.area(shapes)) * METRES_PER_DEGREE * metres_east >= _LEAST_PLOT_M2)


def _factor_columns(tables: list[pd.DataFrame], wanted: Sequence[str]) -> list[list[str]]:
    """Choose the columns of treatments in each table: those asked for, or else the likely one."""
    chosen: list[list[str]] = [[] for _ in tables]
    for name in wanted:
        alike = [[own for own in table if squeezed(own) == squeezed(name)] for table in tables]
        if not any(alike):
            choice = _choice([name for table in tables for name in _varying(table)])
            raise SettingsError(f"--factor: the design has no column {name!r}; {choice}")
        for own, names in zip(chosen, alike, strict=True):
            own += [name] if name in names else names[:1]
    return [
        list(dict.fromkeys(own)) or [_likely_column(table)]
        for own, table in zip(chosen, tables, strict=True)
    ]


def _likely_column(table: pd.DataFrame) -> str:
    varying = _varying(table)
    named = [name for name in varying if _TREATMENT_NAME.search(squeezed(name))]
    others = [name for name in varying if not _BOOKKEEPING.fullmatch(squeezed(name))]
    likely = named or others or varying
    if len(likely) != 1:
        raise SettingsError(f"name the treatment's column with --factor; {_choice(varying)}")
    return likely[0]


def _varying(table: pd.DataFrame) -> list[str]:
    def varies(column: pd.Series) -> bool:
        return (column.astype(str) if column.dtype == object else column).nunique() > 1

    return [name for name in table if varies(table[name])]


def _choice(varying: list[str]) -> str:
    return f"the columns that vary are: {', '.join(varying) or 'none'}"


def _read_layer(file: DesignFile, names: dict[str, str]) -> tuple[Layer, list[Factor], list[str]]:
    """`names` gives the factor's name for each chosen column."""
    shapes, is_drawn, points_m = file.shapes, _is_drawn(file.shapes), None
    if not is_drawn:
        shapes = shapely.centroid(shapes) if shapely.get_dimensions(shapes).any() else shapes
        lon, lat = shapely.get_coordinates(shapes).T
        points_m = np.column_stack(offsets_m(lon, lat, lon[0], lat[0]))
    factors, codes, warnings = [], [], []
    for column, name in names.items():
        code, factor, own_warnings = read_factor(column, file.table[column], points_m)
        factors.append(factor._replace(name=name))
        codes.append(code)
        warnings += own_warnings
        if is_drawn and (code < 0).any():
            warnings.append(_blank_warning(file.table, factors[-1], code < 0))
    sizes, is_complete = [len(factor.values) for factor in factors], np.min(codes, axis=0) >= 0
    if not is_complete.any():
        raise InputError(
            f"no plot has a value for each of {', '.join(names)}: give one trial at a time"
        )
    treatment = np.where(is_complete, np.ravel_multi_index(codes, sizes, mode="clip"), -1)
    order = np.argsort(-shapely.area(shapes), kind="stable")
    return Layer(shapes[order], is_drawn, treatment[order], sizes), factors, warnings


def _blank_warning(table: pd.DataFrame, factor: Factor, is_blank: Flags) -> str:
    """Name the plots without a treatment, by their own names or else by their rows in the file."""
    blank = table[is_blank]
    columns = (own for name in _PLOT_NAMES for own in table if squeezed(own) == name)
    column = next((own for own in columns if blank[own].fillna("").astype(str).all()), None)
    cells = blank[column] if column else blank.index + 1
    names = list(dict.fromkeys(str(cell).removesuffix(".0") for cell in cells))
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return (
        f"These plots have an empty {factor.name}, and were left out: {column or 'row'} "
        f"{', '.join(names[:_MOST_NAMED])}{more}. If they got nothing, "
        f"write {'0' if factor.is_rate else 'Untreated'} there."
    )


def _harvest_years(file: DesignFile) -> list[int]:
    """Return the harvests that a file can be for, by a column of years or dates, or by its name."""
    for name, column in file.table.items():
        own, cells = set(words(str(name))), column.dropna()
        is_year = bool(own & _YEAR_WORDS)
        if len(cells) and (is_year or (own & _DATE_WORDS and cells.dtype.kind not in "fiu")):
            text = str(cells.iloc[len(cells) // 2]).removesuffix(".0")
            if years := years_in(text):
                # A season such as 2023/24 ends in the next year, as does the crop of an autumn.
                runs_on = re.fullmatch(r"\d{4}[-/]\d\d", text) if is_year else _may_be_autumn(text)
                return [*years, years[0] + 1] if runs_on else years
    return years_in(file.name)


def _may_be_autumn(date: str) -> bool:
    """Tell whether a date can be in the second half of its year, in any order of day and month."""
    numbers = [int(run) for run in re.findall(r"\d+", date)[:3]]
    named = [n for n, own in enumerate(MONTHS, 1) for w in words(date) if w[:3] in own.split()]
    months = named or [n for n in (numbers[1:2] if numbers[0] > 31 else numbers[:2]) if n <= 12]
    return not months or max(months) >= _FIRST_AUTUMN_MONTH
