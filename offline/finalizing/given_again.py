"""Whether a new log is a stored one that is given again: grown, trimmed, or corrected.

If so it takes that log's place. Any other copy is stored beside it, and the rules for copies
choose between the two, as they would in one run.
"""

from collections.abc import Collection
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...stream.arrays import Flags
from ...stream.limits import DAY_S
from ..fields.copies.duplicates import held_by
from ..model.bounds import meet
from ..model.harvest import join_tables, numbers
from .index import LogFile, StoredLog
from .store import LogStore

_TRIMMED_SHARE = 0.1
"""A log that comes again with up to this share of its rows gone was trimmed on purpose."""
_ANOTHER_SEASON_S = 100 * DAY_S
"""No harvest that goes on over New Year takes this long."""
_CHOOSING_COLUMNS = frozenset({"columns", "header", "yield_column"})
_PLACE_AND_YIELD = ["lon", "lat", "yield_kg_ha"]


class GivenAgain(NamedTuple):
    trimmed: int = 0
    """How many of the stored log's records the new one lacks."""
    moved: bool = False
    """Whether the positions were corrected, as by another `--crs`."""
    is_older_copy: bool = False
    """Whether it is an earlier state of a journal, so that the stored records must stay."""


def identities(log: StoredLog) -> set[str]:
    """Return a log's file name and journal ids. Only logs that share one of these are compared."""
    journals = {span["journal"] for span in log.info.journal_spans if span["journal"]}
    return {PurePosixPath(log.info.name).name, *journals}


def replacement(
    store: LogStore, old: StoredLog, new: StoredLog, other_options: Collection[str]
) -> GivenAgain | None:
    """Tell how `new` replaces `old`, or return `None` if both must stay.

    `other_options` are the options for reading in which the two differ.
    """
    is_as_long = old.info.records == new.info.records
    may_share = any(_may_share(one, other) for one in old.files for other in new.files)
    is_thinner = old.info.columns.keys() - new.info.columns.keys()
    if not (may_share or (is_as_long and other_options)):
        return None
    if is_thinner and _CHOOSING_COLUMNS.isdisjoint(other_options):
        return None
    changed = [file for file in old.files if file not in new.files]
    added = [file for file in new.files if file not in old.files]
    gone = sum(_count_gone(store, file, added) for file in changed)
    if gone and old.info.journal_spans:
        # Nobody trims a journal. This is another part of it, or an older copy.
        is_older = not any(_count_gone(store, file, old.files) for file in added)
        return GivenAgain(is_older_copy=True) if is_older else None
    if gone <= _TRIMMED_SHARE * old.info.records:
        return GivenAgain(trimmed=gone)
    if is_as_long:
        tables = _table(store, old.files), _table(store, new.files)
        if _equal_rows(*tables, ["record", "time_s", "yield_kg_ha"]).all():
            if _is_rounded_copy(*tables):
                return GivenAgain()
            return GivenAgain(moved=True) if other_options else None
    return None


def _count_gone(store: LogStore, file: LogFile, others: list[LogFile]) -> int:
    """How many of a stored file's records none of the other files holds."""
    records = store.records(file.name, "old")
    held = np.zeros(len(records), bool)
    if nearby := [other for other in others if _may_share(file, other)]:
        table = _table(store, nearby)
        held = _equal_rows(records, table, _PLACE_AND_YIELD)
        # Guidance repeats a track year after year, so another season must match exactly.
        if not held.all() and not abs(_middle_s(records) - _middle_s(table)) > _ANOTHER_SEASON_S:
            held = held | held_by(records, table)
    return int((~held).sum())


def _is_rounded_copy(records: pd.DataFrame, others: pd.DataFrame) -> bool:
    """Whether the positions differ only by a rounding too coarse for the rules for copies."""
    own, other = (np.nan_to_num(table[["lon", "lat"]].to_numpy()) for table in (records, others))
    return any(
        np.allclose(own, other, rtol=0, atol=10.0**-decimals)
        and any(np.allclose(each, each.round(decimals), rtol=0, atol=1e-9) for each in (own, other))
        for decimals in range(5)
    )


def _may_share(file: LogFile, other: LogFile) -> bool:
    return not (file.bounds and other.bounds) or meet(file.bounds, other.bounds)


def _table(store: LogStore, files: list[LogFile]) -> pd.DataFrame:
    return join_tables([store.records(file.name, "log") for file in files])


def _middle_s(records: pd.DataFrame) -> float:
    return pd.Series(numbers(records, "time_s")).dropna().median()


def _equal_rows(records: pd.DataFrame, others: pd.DataFrame, columns: list[str]) -> Flags:
    own, other = (
        pd.util.hash_pandas_object(table.reindex(columns=columns), index=False)
        for table in (records, others)
    )
    return own.isin(other).to_numpy()
