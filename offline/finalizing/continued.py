"""Whether a run's logs continue the harvest of a field that an earlier run finalized."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...stream.arrays import Indices
from ..batch.field import overlapping, saved_bounds, widened
from ..batch.runner import Batch
from ..batch.spill import Chunk, SpilledField
from ..fields.ground.cells import COARSE, FINE, Keys
from ..fields.ground.survey import State
from ..outputs.saved import SavedField

_REACH_M = 2 * COARSE.size_m
"""The farthest that two parts of one field can lie apart, as across a lane or a stream."""
_NEARLY_ALL = 0.9
"""Of an earlier field's grain records. If `--boundaries` would leave out more, it stays apart."""
_SAME_GROUND_SHARE = 0.6
"""Of the smaller harvest's cells. Two days side by side share only those along their edge."""


def may_be_continued(earlier: Sequence[SavedField], batch: Batch) -> Iterator[SavedField]:
    """Those that lie beside or under a field of the batch, in the same season."""
    fields = [field.spilled for field in batch.fields]
    bounds = np.array([field.bounds for field in fields])
    for saved in earlier:
        year, last_day = saved.summary["year"], (saved.summary.get("harvest_dates") or [""])[-1]
        years = {year}
        # `--year` would overrule the earlier records' dates too, and so blend two seasons.
        if last_day[5:7] in ("12", "01") and year and not batch.reading.year:
            years |= {year - 1, year + 1}
        if any(
            fields[n].plan.year in years
            # A field that the user outlined keeps its extent until boundaries are given again.
            and (fields[n].plan.boundary is not None or not saved.state.get("boundary"))
            for n in overlapping(widened(saved_bounds(saved), _REACH_M), bounds)
        ):
            yield saved


def is_continued(earlier: Chunk, own: Sequence[Chunk], fields: Sequence[SpilledField]) -> bool:
    """`fields` were planned from the run's `own` records together with the `earlier` field's."""
    patches, chunks = earlier.survey.patches, {chunk.path: chunk for chunk in own}
    mapped = joined = 0.0
    for field in fields:
        on = {part.path: part.patches[part.set_aside == 0] for part in field.parts}
        if earlier.path not in on:
            continue
        grain = patches.grain[on[earlier.path]].sum()
        mapped += grain
        cells = [_cut_cells(chunks[path], rows) for path, rows in on.items() if path in chunks]
        if not sum(map(len, cells)):
            continue
        new, old = np.unique(np.concatenate(cells)), _cut_cells(earlier, on[earlier.path])
        cut_again = np.isin(old, new).sum() > _SAME_GROUND_SHARE * min(len(old), len(new))
        # Without a date, the same ground cut again is likelier another year than a second machine.
        joined += 0 if cut_again and field.plan.year is None else grain
    return joined > mapped / 2 and mapped >= _NEARLY_ALL * _cut_grain(earlier)


def _cut_cells(chunk: Chunk, rows: Indices) -> Keys:
    patches = chunk.survey.patches[rows]
    patches = patches[patches.state == State.CUTTING]
    return np.unique(FINE.keys(patches.lon, patches.lat))


def _cut_grain(chunk: Chunk) -> float:
    patches = chunk.survey.patches
    return patches.grain[patches.state == State.CUTTING].sum()
