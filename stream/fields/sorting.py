"""Sort a survey's patches into fields. The box and `finalize` both come here for the answer.

The steps: settle each patch's year and state, find the harvested areas, tell each area's harvests
apart by date, crop, cut and cover, part those by their names, and list all travel under a field.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Flags, Floats, Indices, Reasons
from ..crops import find_crop
from ..errors import InputError
from ..geo import offsets_m
from .areas import find_areas, with_trusted_states
from .groups import connected, first_rows, mean, median, numbered, rows_by, total
from .harvests import find_seasons
from .lattice import COARSE, Keys, Lattice, fill_from_nearest, sorted_cells
from .naming import FoundField, NameOrigin, file_stem
from .parts import crops_by_ground, cuts_by_ground, fields_by_name
from .recut import harvests_by_cover
from .rims import rim_of
from .survey import Label, Patches, State, Survey
from .travel import assign_unharvested
from .years import with_dates_of_copies, with_years

_DISTRICTS = Lattice(5_000.0)
"""From one field to the next, a combine seldom leaves the neighbouring cells of this size."""


class Sorting(NamedTuple):
    """The fields in the order logged, and arrays with a value for each of the survey's patches."""

    fields: list[FoundField]
    cells: list[Keys]
    """Each field's harvested ground, sorted."""
    field: Indices
    set_aside: Reasons
    harvested: Flags
    """The patch is on its field's harvested ground, and is no mere turn beside it."""
    state: Indices
    redated: Flags
    """The patch's log came again under another date, which holds."""


class _Words(NamedTuple):
    """Each patch's texts as numbers, without regard to letter case. Number 0 is empty."""

    name: Indices
    crop: Indices
    cut: Indices
    stated_name: Indices
    stated_crop: Indices
    cab_name: Indices
    file: Indices

    def of(self, rows: Flags | Indices) -> "_Words":
        return _Words(*(column[rows] for column in self))


def sort_patches(
    survey: Survey,
    outlines: Sequence[str] = (),
    years: Mapping[str, int] | None = None,
    bounded: Collection[str] | None = None,
    runs: Mapping[str, int] | None = None,
) -> Sorting:
    """`outlines` names the user's polygons. The rest is as for `offline.fields`' `plan_fields`."""
    labels, years, runs = survey.labels, years or {}, runs or {}
    files = sorted({each.file for each in labels})
    texts = [[each.cab_name or each.name for each in labels]]
    texts += [[getattr(each, text) for each in labels] for text in _Words._fields[1:-1]]
    file = np.searchsorted(files, [each.file for each in labels])
    by_label = _Words._make([*map(_numbers, texts), file])
    # In this order, no tie between patches is broken by the order or the names of the files.
    kind = numbered(*by_label[:-1])[survey.patches.label]
    order = np.argsort(numbered(survey.patches.cell, kind, survey.patches.day), kind="stable")
    patches = survey.patches[order]
    words = by_label.of(patches.label)

    def by_patch(values: Sequence[object]) -> np.ndarray:
        return np.array(values)[patches.label]

    patches, year_overruled = with_years(patches, words.file, files, years)
    log = numbered(by_label.file, np.array([each.source for each in labels]))[patches.label]
    run = by_patch([runs.get(each.source, 0) for each in labels])
    is_given = by_patch([each.file in years for each in labels])
    patches, redated = with_dates_of_copies(patches, log, run, is_given)
    outing = _outings(patches, words)
    patches = with_trusted_states(patches, outing)
    if not (patches.state >= State.EMPTY).any():
        raise InputError(f"{', '.join(files[:3])}: no record has a usable position")

    excluded = np.zeros(len(patches), bool)
    if outlines:
        is_bounded = by_patch([bounded is None or each.source in bounded for each in labels])
        excluded = _outside_boundaries(patches, words, is_bounded)
    area = _areas(patches, words, outing, excluded)
    on = area >= 0
    is_grain = by_patch([_is_grain(each.crop) for each in labels])
    harvested = np.full(len(patches), -1)
    harvested[on], year = _fields(
        patches[on], words.of(on), area[on], outing[on], is_grain[on], year_overruled[on]
    )
    field, set_aside = assign_unharvested(
        patches, harvested, words.file, outing, numbered(*words[:-1]), excluded
    )

    found = _described(labels, outlines, patches[on], harvested[on], year, redated[on])
    cells = [sorted_cells(own) for own in map(patches.cell[on].take, rows_by(harvested[on]))]
    back = np.argsort(order)
    arrays: list[np.ndarray] = [field, set_aside, on, patches.state, redated]
    return Sorting(found, cells, *(each[back] for each in arrays))


def _numbers(texts: list[str]) -> Indices:
    return numbered(np.array(["", *(text.casefold() for text in texts)]))[1:]


def _is_grain(crop: str) -> bool:
    known = find_crop(crop)
    return known is not None and known.name != "forage"


def _outings(patches: Patches, words: _Words) -> Indices:
    """Number the patches by outing: the files that are judged as one log, however it was cut up.

    Files are joined by a day's work in one place, or under one name on days running in a district.
    """
    file, rows = words.file, np.flatnonzero(patches.state != State.UNPLACED)
    if not file.any():
        return file
    rows = rows[first_rows(numbered(patches.cell[rows], patches.label[rows], patches.day[rows]))]
    lon, lat, name = patches.lon[rows], patches.lat[rows], words.name[rows]
    day = np.nan_to_num(np.where(np.isnan(patches.day), -10 * patches.year, patches.day)[rows])
    meetings = [numbered(day, COARSE.keys(lon, lat))]
    district = _DISTRICTS.pieces(_DISTRICTS.keys(lon, lat), 1)
    whose = numbered(np.where(name > 0, name, -1 - file[rows]), district)
    meetings += [numbered(whose, (day + shift) // 2) for shift in (0, 1)]
    others = np.concatenate([file[rows][first_rows(each)][each] for each in meetings])
    return connected(file.max() + 1, np.tile(file[rows], len(meetings)), others)[file]


def _outside_boundaries(patches: Patches, words: _Words, is_bounded: Flags) -> Flags:
    """Find what is `outside_boundary`: a bounded log's unstated records, and any polygon's rim."""
    placed, inside = patches.state != State.UNPLACED, patches.boundary >= 0
    excluded = placed & ~inside & is_bounded & (words.stated_name == 0) & (words.cab_name == 0)
    rows = placed & ~excluded
    own = patches[rows]
    year = fill_from_nearest(np.where(np.isnan(own.year), -1, numbered(own.year)), own.lon, own.lat)
    excluded[rows] = rim_of(own, inside[rows], year.clip(0)) >= 0
    if excluded[patches.state >= State.EMPTY].all():
        raise InputError("no record lies inside the boundaries: check their CRS and their farm")
    return excluded


def _areas(patches: Patches, words: _Words, outing: Indices, excluded: Flags) -> Indices:
    """Number the patches by harvested area, or -1. Each of the user's polygons is an area."""
    working, stated = (patches.state >= State.EMPTY) & ~excluded, words.stated_name
    area = np.where(working, patches.boundary, -1)
    if (free := working & (area < 0)).any():
        name = np.where(stated > 0, stated + words.name.max(), words.name)
        # An outing with records in a polygon has its field, so its strays need not become one.
        outlined = total(outing, area >= 0) > 0
        found = find_areas(patches[free], outing[free], name[free], outlined[free])
        area[free] = np.where(found < 0, -1, found + area.max() + 1)
    # A stated field stands, however much it looks like a road.
    unlisted = working & (stated > 0) & (total(stated, area >= 0) == 0)
    area[unlisted] = area.max() + stated[unlisted]
    if (area < 0).all():
        # Nothing but travel: it is still listed, as one field.
        area[np.where(working, patches.records, 0).argmax()] = 0
    return area


def _fields(
    patches: Patches,
    words: _Words,
    area: Indices,
    outing: Indices,
    is_grain: Flags,
    year_overruled: Flags,
) -> tuple[Indices, Floats]:
    """Each harvested patch's field and year. Fields count from 0 in the order logged."""
    file, name, area = words.file, words.name, numbered(area)
    stated, stated_crop, crop = words.stated_name, words.stated_crop, words.crop
    season, year = find_seasons(patches, area, file, is_grain, year_overruled)
    if (inside := (stated > 0) | (stated_crop > 0)).any():
        nearest = rim_of(patches, inside, numbered(season, name))
        same_crop = (stated_crop[nearest] > 0) | (crop == crop[nearest]) | (crop == 0)
        like = np.where((nearest >= 0) & same_crop, nearest, np.arange(len(patches)))
        stated, stated_crop, crop = stated[like], stated_crop[like], crop[like]
        area = numbered(np.where(stated > 0, area.max() + stated, area))
        season, year = find_seasons(patches, area, file, is_grain, year_overruled)
    crop = crops_by_ground(patches, season, crop, stated_crop > 0)
    cut = cuts_by_ground(patches, season, words.cut)
    layer = harvests_by_cover(patches, numbered(season, crop, cut), file)
    harvest = numbered(season, crop, cut, layer)
    year[(layer > 0) & (total(harvest, ~np.isnan(patches.year)) == 0)] = np.nan

    part = np.zeros_like(area)
    if (free := (stated == 0) & (patches.boundary < 0)).any():
        columns = area, harvest, numbered(year, crop, cut, layer), outing, name
        typed = words.cab_name[free] > 0
        part[free] = 1 + fields_by_name(patches[free], *(c[free] for c in columns), typed=typed)
    field = numbered(np.where(part > 0, -1, harvest), part)
    first_logged = np.full(field.max() + 1, np.inf)
    np.minimum.at(first_logged, field, file * (patches.record.max() + 1) + patches.record)
    return numbered(first_logged, np.arange(len(first_logged)))[field], year


def _described(
    labels: list[Label],
    outlines: Sequence[str],
    patches: Patches,
    field: Indices,
    year: Floats,
    redated: Flags,
) -> list[FoundField]:
    """What each field is called, by most of its records, and when and where it was cut."""
    first = first_rows(field)
    east_m, north_m = offsets_m(
        patches.lon, patches.lat, patches.lon[first][field], patches.lat[first][field]
    )
    off_m = np.hypot(*(each - mean(field, each, patches.records) for each in (east_m, north_m)))
    cell = numbered(patches.keys(field))
    by_distance = np.argsort(mean(cell, off_m, patches.records).round(), kind="stable")
    middle = by_distance[first_rows(field[by_distance])]
    lon, lat = (mean(cell, each, patches.records)[middle] for each in (patches.lon, patches.lat))
    years = np.full(len(first), np.nan)
    np.fmax.at(years, field, year)
    days = median(field, patches.day, patches.records)[first]

    kind = numbered(field, patches.label, patches.boundary)
    # A log whose date was corrected hardly counts, so that the corrected file names the field.
    records = np.bincount(kind, patches.records * np.where(redated, 1e-6, 1))
    kinds: dict[int, list[tuple[Label, str, float]]] = defaultdict(list)
    for row, count in zip(first_rows(kind).tolist(), records.tolist(), strict=True):
        outline = outlines[number] if (number := int(patches.boundary[row])) >= 0 else ""
        kinds[int(field[row])].append((labels[int(patches.label[row])], outline, count))
    return [
        FoundField(
            *_name(kinds[number]),
            year=None if np.isnan(years[number]) else int(years[number]),
            crop=_commonest([(each.crop, count) for each, _, count in kinds[number]]) or None,
            cut=_commonest([(each.cut, count) for each, _, count in kinds[number]]) or None,
            day=None if np.isnan(days[number]) else int(days[number]),
            lon=round(float(lon[number]), 6),
            lat=round(float(lat[number]), 6),
        )
        for number in range(len(first))
    ]


def _name(kinds: list[tuple[Label, str, float]]) -> tuple[str, NameOrigin]:
    """The user's name for a field, or else the cab's, the log's or its file's."""
    if stated := (
        _commonest([(each.stated_name, count) for each, _, count in kinds])
        or _commonest([(outline, count) for _, outline, count in kinds])
    ):
        return stated, NameOrigin.STATED
    typed = _commonest([(each.cab_name, count) for each, _, count in kinds])
    name = typed or _commonest([(each.name, count) for each, _, count in kinds])
    shown = _commonest(
        [
            (each.shown_name, count)
            for each, _, count in kinds
            if (each.cab_name or each.name).casefold() == name.casefold()
        ]
    )
    if typed:
        return shown or typed, NameOrigin.STATED
    if shown or name:
        return shown or name, NameOrigin.SHOWN if shown else NameOrigin.LOGGED
    return file_stem(_commonest([(each.file, count) for each, _, count in kinds])), NameOrigin.FILE


def _commonest(counted: list[tuple[str, float]]) -> str:
    """The text with the most records, without regard to letter case. Empty if there is none."""
    counts, spelt = defaultdict[str, float](float), {"": ""}
    for text, count in sorted(counted):
        counts[text.casefold()] += count if text else 0
        spelt.setdefault(text.casefold(), text)
    return spelt[max(counts, key=counts.__getitem__, default="")]
