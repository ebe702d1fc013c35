"""Ask the field rules about a few of the box's fields, and find which rows they sort otherwise."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice

import numpy as np

from ...arrays import Indices
from ...fields.sorting import sort_patches
from ...fields.survey import COLUMNS, Label, State, Survey, merged, survey_patches
from ...reasons import Reason
from .listing import UNNAMED
from .rows import Rows, Stretch, TrackKey, join

_BATCH_STRETCHES = 100
"""About 12,000 rows are held at a time."""


class Comparison:
    """Sets the fields that the rules find, the *parts*, against the box's fields, the *holders*.

    Both are counted by their places. The last part, `road`, is all that lies off every field.
    """

    def __init__(self, surveys: Sequence[Survey]) -> None:
        """`surveys` has one for each holder."""
        survey = merged(surveys)
        self.sorting = sorting = sort_patches(survey)
        self.road = len(sorting.fields)
        part = np.where(sorting.set_aside == Reason.KEPT, sorting.field, self.road)
        sizes = [len(each.patches) for each in surveys]
        self.parts = np.split(part, np.cumsum(sizes)[:-1])
        """For each holder, the part of each of its patches."""
        grain = survey.patches.grain * (survey.patches.state == State.CUTTING)
        self.readings = np.zeros((len(surveys), self.road + 1))
        """By holder and part."""
        np.add.at(self.readings, (np.repeat(np.arange(len(sizes)), sizes), part), grain)

    def keepers(self) -> dict[int, int]:
        """By part, the holder of most of its readings. A holder keeps only its earliest part."""
        keepers, free = {}, self.readings.copy()
        for part in range(self.road):
            if free[:, part].any():
                keepers[part] = int(free[:, part].argmax())
                free[keepers[part]] = 0
        return keepers


def survey_of(stretches: Iterable[Stretch]) -> Survey:
    return merged([survey for _, _, survey, _ in _surveyed(stretches)])


def ranks_by_target(
    stretches: Iterable[Stretch], target: Indices
) -> dict[tuple[int, TrackKey], Indices]:
    """The rows' sorted ranks on each track, given a `target` for each patch of their survey."""
    ranks: dict[tuple[int, TrackKey], list[Indices]] = defaultdict(list)
    for track, rows, survey, patch in _surveyed(stretches):
        own, target = np.split(target, [len(survey.patches)])
        for each in set(own.tolist()):
            ranks[each, track].append(rows["rank"][own[patch] == each])
    return {key: np.sort(np.concatenate(parts)) for key, parts in ranks.items()}


def _surveyed(stretches: Iterable[Stretch]) -> Iterator[tuple[TrackKey, Rows, Survey, Indices]]:
    """Batches of one track's rows, each with its survey and each row's patch in that."""
    for track, on_track in groupby(stretches, lambda stretch: stretch.label.track):
        while batch := list(islice(on_track, _BATCH_STRETCHES)):
            rows, labels = join([stretch.rows for stretch in batch]), list(map(_label, batch))
            places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
            label = np.repeat([places[each] for each in labels], [len(each.rows) for each in batch])
            columns = {n: rows["number" if n == "record" else n].astype(float) for n in COLUMNS}
            day, year = rows["day"].astype(float), np.full(len(rows), np.nan)
            patches, patch = survey_patches(columns, label, day, year, np.full(len(rows), -1))
            yield track, rows, Survey(list(places), patches), patch


def _label(stretch: Stretch) -> Label:
    told = stretch.label
    label = Label(told.journal, told.source or UNNAMED, told.name, told.crop, told.cut)
    return label._replace(cab_name=told.name) if told.is_stated else label
