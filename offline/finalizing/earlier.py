"""What becomes of the fields that earlier runs left in a folder of maps.

An earlier field stays unless this run's fields hold its records, or continue its harvest. Then
whatever this run lacks of it is read from its records file and joins the run, so that nothing is
lost or counted twice.
"""

from collections.abc import Collection
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...stream.arrays import Flags
from ...stream.errors import InputError
from ...stream.inputs.columns.units import DAY_S
from ...stream.reasons import Reason
from ..batch.field import overlapping, saved_bounds, widened
from ..batch.runner import Batch
from ..batch.spill import SpilledField
from ..batch.workers import Failure
from ..fields.copies.duplicates import held_by
from ..model.harvest import join_tables, numbers
from ..outputs.saved import FIELD_OWNER, SavedField
from ..outputs.staging import keep_copy, written
from .continued import is_continued, may_be_continued

_LEAST_SHARED_RECORDS = 10
"""Fewer records in common than this may be chance."""
_TRIMMED_SHARE = 0.1
"""A log that is given again with up to this share of its rows gone was trimmed on purpose."""
_ANOTHER_SEASON_S = 100 * DAY_S
"""No harvest that goes on over New Year takes this long."""


class Replaced(NamedTuple):
    fields: list[SavedField]
    """The earlier fields whose records the batch now holds."""
    taken_over: list[SavedField]
    """Those of them that gave the batch records which its logs lack."""


class _Pair(NamedTuple):
    earlier: SavedField
    nearby: list[SpilledField]
    sources: set[str]
    """All of this run's."""
    other_crs: bool
    """Whether `--crs` has changed, which moves a log's records."""


class _Overlap(NamedTuple):
    missing: pd.DataFrame
    """The earlier field's records that must join this run."""
    trimmed: int
    """How many others are gone from their logs."""


def take_over(batch: Batch, earlier: list[SavedField], warnings: list[str]) -> Replaced:
    """The batch is planned again if it gains records."""
    held, taken_over = _held_by_logs(batch, earlier, warnings)
    gone = {saved.folder for saved in held}
    joined = _join_continued(batch, [each for each in earlier if each.folder not in gone], warnings)
    return Replaced([*held, *joined], [*taken_over, *joined])


def _held_by_logs(batch: Batch, earlier: list[SavedField], warnings: list[str]) -> Replaced:
    fields = [field.spilled for field in batch.fields]
    digests, bounds = {field.digest for field in fields}, [field.bounds for field in fields]
    sources = {source.name for source in batch.sources}
    held, taken_over, pairs = [], [], []
    for saved in earlier:
        other_crs = saved.summary["settings"].get("crs") != batch.reading.crs
        if saved.state.get("digest") in digests:
            held.append(saved)
        elif places := {
            *overlapping(widened(saved_bounds(saved)), bounds),
            *(_from_same_rows(saved, fields) if other_crs else ()),
        }:
            pairs.append(_Pair(saved, [fields[n] for n in sorted(places)], sources, other_crs))
    if not pairs:
        return Replaced(held, [])
    stage, large = "Comparing with earlier fields", len(pairs) > 50
    overlaps = batch.workers.results(stage, _overlap, pairs, large, batch.progress)
    for (saved, nearby, *_), overlap in zip(pairs, overlaps, strict=True):
        if isinstance(overlap, Failure):
            named = saved.name, saved.summary["year"]
            if any((field.plan.name, field.plan.year) == named for field in nearby):
                held.append(saved)
                warnings.append(f"{overlap.cause}. {_kept(saved)}")
        elif overlap is not None:
            held.append(saved)
            if overlap.trimmed:
                gone = f"{overlap.trimmed:,} records of the earlier {saved.name} are gone"
                warnings.append(f"{gone} from its log. {_kept(saved)}")
            if len(overlap.missing):
                taken_over.append(saved)
                batch.chunks.append(batch.spill(_with_own_sources(overlap.missing, sources)))
                warnings.append(
                    f"This run's logs hold only a part of the earlier {saved.name}, so its other "
                    f"{len(overlap.missing):,} records were taken over. To leave them out, delete "
                    f"{saved.folder.name}/ and run again."
                )
    if taken_over:
        batch.plan()
    return Replaced(held, taken_over)


def _join_continued(
    batch: Batch, staying: list[SavedField], warnings: list[str]
) -> list[SavedField]:
    """Plan this run together with its earlier neighbours, and keep those that become part of one
    of its fields. So the rules that sort one run's logs into fields decide here too."""
    own, planned_alone = list(batch.chunks), batch.fields
    sources = {name for field in batch.fields for name in field.sources}
    neighbours = []
    for saved in may_be_continued(staying, batch):
        try:
            records = _with_own_sources(saved.field().records, sources)
        except InputError:
            continue  # Without its records file it stays as it is.
        sources |= set(records["source"].cat.categories)
        neighbours.append((saved, batch.spill(records)))
    # Leaving a neighbour out can part others from the run's fields, so the plan is made again.
    while neighbours:
        batch.chunks = [*own, *(chunk for _, chunk in neighbours)]
        batch.plan()
        fields = [field.spilled for field in batch.fields]
        joined = [pair for pair in neighbours if is_continued(pair[1], own, fields)]
        if len(joined) == len(neighbours):
            warnings += [
                f"This run's logs continue the earlier {saved.name} ({saved.folder.name}/), so its "
                f"{saved.summary['records']:,} records and theirs are now one field."
                for saved, _ in joined
            ]
            return [saved for saved, _ in joined]
        neighbours = joined
    batch.chunks, batch.fields = own, planned_alone
    return []


def _with_own_sources(records: pd.DataFrame, in_use: Collection[str]) -> pd.DataFrame:
    """A monitor may give every day's log the same name. The earlier one becomes `day.csv (2)`."""
    source = records["source"].cat.remove_unused_categories()
    taken = {*in_use, *source.cat.categories}
    renamed = {
        name: next(free for n in count(2) if (free := f"{name} ({n})") not in taken)
        for name in source.cat.categories
        if name in in_use
    }
    return records.assign(source=source.cat.rename_categories(renamed))


def _from_same_rows(saved: SavedField, fields: list[SpilledField]) -> list[int]:
    origin = saved.summary["records"], set(saved.summary["sources"])
    return [n for n, field in enumerate(fields) if (field.records, field.sources) == origin]


def _kept(saved: SavedField) -> str:
    names = written(saved.folder, FIELD_OWNER)
    visible = [name for name in names if name[0] != "." and (saved.folder / name).exists()]
    return f"Its earlier results are kept in {keep_copy(saved.folder, visible)}."


def _overlap(pair: _Pair, threads: int) -> _Overlap | None:
    """`None` if the earlier field has nothing in common with this run's."""
    field = pair.earlier.field()
    records, on = field.records, field.set_aside == Reason.KEPT
    tables = [
        table
        for each, table in ((each, each.table()[0]) for each in pair.nearby)
        if each.plan.year == field.year or not _is_another_season(records, table)
    ]
    if not tables:
        return None
    others = join_tables(tables)
    held = held_by(records, others)
    if not held[on].all():
        held = held | _read_another_way(records, others, on, pair.other_crs)
    if (held & on).sum() < min(_LEAST_SHARED_RECORDS, on.sum()):
        return None
    source, names = records["source"].cat.codes.to_numpy(), records["source"].cat.categories
    held_share = np.bincount(source, held & on) / np.bincount(source, on).clip(1)
    given_again = names.isin(pair.sources) & (held_share > 0)
    trimmed = (given_again & (held_share >= 1 - _TRIMMED_SHARE))[source]
    # Travel is listed under whichever field is nearest, so it goes or stays with its source.
    only_travel = np.bincount(source, on) == 0
    left_out = (held_share == 0) & ~(only_travel & names.isin(pair.sources))
    travel = ~on & (field.set_aside != Reason.DUPLICATE) & left_out[source]
    missing = records[~held & (travel | (on & ~trimmed))]
    return _Overlap(missing, int((on & ~held & trimmed).sum()))


def _is_another_season(records: pd.DataFrame, others: pd.DataFrame) -> bool:
    """Guidance repeats a track year after year, so only the clock tells such harvests apart."""
    own_s, other_s = (pd.Series(numbers(t, "time_s")).dropna().median() for t in (records, others))
    return bool(abs(own_s - other_s) > _ANOTHER_SEASON_S)


def _read_another_way(records: pd.DataFrame, others: pd.DataFrame, on: Flags, moved: bool) -> Flags:
    """The same rows of the same files, with other yields or positions: a unit or CRS was mended."""
    names = ["source", "record", "time_s", "date", *(["yield_kg_ha"] if moved else ["lon", "lat"])]
    own, other = (
        pd.util.hash_pandas_object(table.reindex(columns=names), index=False)
        for table in (records, others)
    )
    same = own.isin(other).to_numpy()
    return same & (same[on].mean() >= 1 - _TRIMMED_SHARE)
