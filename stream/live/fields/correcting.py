"""Runs `finalize`'s corrections on one piece of a field."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...arrays import Flags, Floats, Indices, Reasons
from ...corrections.log import COLUMNS, Log
from ...corrections.passes.footprints import cover
from ...corrections.passes.support import find_support
from ...corrections.pipeline import Corrected, correct
from ...corrections.settings import CorrectionSettings
from ...corrections.windows import changes, median_of
from ...geo import to_metres
from ...grid import PIXEL_M
from ...reasons import Reason
from .drawing import SUMS, Sums
from .field import Field
from .levelling import note_steps
from .rows import ROW, Rows, is_cutting
from .store import Block

_LONGEST_INTERVAL_S = 5.0
_SAME_PLACE_M = 0.8
"""Degrees cut to five decimals move a position by up to this."""
_COPY_SHARE = 0.8
_FAR_IQRS, _FAR_SHARE = 2.5, 0.5
"""`finalize`'s field rule, and at least half the median, since no disc is asked here."""


class Sampled(NamedTuple):
    log: Log
    sample: Indices
    """Each row's place in the log."""
    first: Indices
    """Each sample's first row."""
    block: Indices
    """Each sample's block, by its place."""


class Result(NamedTuple):
    reasons: Reasons
    corrected_kg_ha: Floats
    """These two are per row. Like the sums, the yields are not yet divided by any gain."""
    sums: dict[int, bytes]
    """By block id, an array of `SUMS`."""
    width_m: float | None
    is_width_logged: bool


def interval_s(rows: Rows) -> float:
    """The usual time between one machine's records, also if its clock ticks more slowly."""
    steps_s = np.diff(rows["time_s"])
    steps_s = steps_s[(steps_s >= 0) & (steps_s <= _LONGEST_INTERVAL_S)]
    return max(float(steps_s.mean()), 0.01) if np.count_nonzero(steps_s) > 2 else 1.0


def sampled(field: Field, blocks: Sequence[Block], rows: Rows, stride: int) -> Sampled:
    """The rows as a log. Each `stride` of them are averaged into one, so that a piece of a fast
    log still spans several passes."""
    names = sorted({block.machine for block in blocks})
    sizes = [block.size for block in blocks]
    machine = np.repeat([names.index(block.machine) for block in blocks], sizes)
    columns = {"yield_kg_ha": np.array(rows["yield_kg_ha"])} | {
        name: rows[name].astype(np.float64)
        for name in COLUMNS
        if name in (ROW.names or ()) and not np.isnan(rows[name]).all()
    }
    starts = np.ones(len(rows), bool)
    if stride > 1:
        place = np.arange(len(rows)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        pause = np.abs(np.diff(rows["time_s"], prepend=np.nan)) > _LONGEST_INTERVAL_S
        starts = (place % stride == 0) | changes(rows["header_down"] == 0) | pause
    first = np.flatnonzero(starts)
    count = np.diff(first, append=len(rows))
    last = first + count - 1
    for name, values in columns.items() if stride > 1 else ():
        if name in ("interval_s", "distance_m"):
            columns[name] = np.add.reduceat(values, first)
        elif name in ("yield_kg_ha", "flow_kg_s", "speed_m_s"):
            columns[name] = np.add.reduceat(values, first) / count
        else:
            columns[name] = values[last]
    x_m, y_m = to_metres(field.epsg).transform(rows["lon"][last], rows["lat"][last])
    yield_kg_ha = columns.pop("yield_kg_ha")
    log = Log(x_m, y_m, yield_kg_ha, machine[last], names, columns, field.crop or None)
    return Sampled(
        log, np.cumsum(starts) - 1, first, np.repeat(np.arange(len(blocks)), sizes)[first]
    )


def correct_piece(
    field: Field, blocks: Sequence[Block], rows: Rows, stride: int, settings: CorrectionSettings
) -> Result:
    """Also notes the steps between its sensors in `field`."""
    log, sample, first, block = samples = sampled(field, blocks, rows, stride)
    reasons, corrected = correct(log, settings, copies(blocks, samples))
    corrected_kg_ha = np.full(len(log), np.nan)
    if corrected is None:
        return Result(reasons[sample], corrected_kg_ha[sample], {}, None, False)
    record = corrected.track.record
    note_steps(field, blocks, block[record], corrected.gains)
    corrected_kg_ha[record] = as_read_kg_ha = corrected.yield_kg_ha * corrected.gains.per_record
    cutting = is_cutting(rows)[first][record]
    sums, owner = _pixel_sums(corrected, as_read_kg_ha, block[record], cutting)
    edges = np.searchsorted(owner, np.arange(len(blocks) + 1))
    return Result(
        reasons[sample],
        corrected_kg_ha[sample],
        {each.id: sums[edges[at] : edges[at + 1]].tobytes() for at, each in enumerate(blocks)},
        median_of(corrected.widths.full_m),
        "width_m" not in corrected.widths.thresholds,
    )


def copies(blocks: Sequence[Block], samples: Sampled) -> Reasons:
    """Sets aside the blocks that retrace an earlier file record by record: a second export."""
    log, block = samples.log, samples.block
    found = np.zeros(len(log), bool)
    sources = list(dict.fromkeys(each.source for each in blocks))
    if len(sources) == 1:
        return np.zeros(len(log), np.int8)
    source = np.array([sources.index(each.source) for each in blocks])[block]
    place = log.x_m + 1j * log.y_m
    # Rounding moves a position into one of the nine squares around it at most.
    square = np.floor(log.x_m / _SAME_PLACE_M) * 2**26 + np.floor(log.y_m / _SAME_PLACE_M)
    steps = np.add.outer([-(2**26), 0, 2**26], [-1, 0, 1]).ravel()
    for later in range(1, len(sources)):
        earlier, own = np.flatnonzero(source < later), np.flatnonzero(source == later)
        earlier = earlier[np.argsort(square[earlier])]
        twin = earlier.take(
            np.searchsorted(square[earlier], square[own, None] + steps), mode="clip"
        )
        found[own] = (np.abs(place[twin] - place[own, None]) < _SAME_PLACE_M).any(axis=1)
    is_copy = np.bincount(block, found) > _COPY_SHARE * np.bincount(block)
    return np.where(is_copy[block], Reason.DUPLICATE, Reason.KEPT).astype(np.int8)


def _for_the_map(corrected: Corrected) -> Flags:
    """The kept records, less spikes and what lies far above the piece with nothing like it beside.

    The 40 m rule is not used here, as it would also take out real poor patches.
    """
    yield_kg_ha = corrected.yield_kg_ha
    kept = (corrected.reasons == Reason.KEPT) & np.isfinite(yield_kg_ha)
    if not kept.any():
        return kept
    support = find_support(corrected, kept)
    lower, median, upper = np.percentile(yield_kg_ha[kept], [25, 50, 75])
    reach_kg_ha = max(_FAR_IQRS * (upper - lower), _FAR_SHARE * median)
    is_far = ~support.confirmed & (yield_kg_ha > median + reach_kg_ha)
    return kept & ~np.logical_or.reduce([is_far, *support.spikes.values()])


def _pixel_sums(
    corrected: Corrected, yield_kg_ha: Floats, block: Indices, cutting: Flags
) -> tuple[Sums, Indices]:
    """What each block adds to each pixel, and the block of each entry. Arrays follow the track."""
    track, kept = corrected.track, _for_the_map(corrected)
    grid = track.grid(corrected.widths.full_m.max() + PIXEL_M)
    if track.in_order:
        middles_m, record, pixel, area_m2 = cover(track, corrected.footprints, grid)
        cut_m2 = area_m2
    else:  # The steps between such records say nothing of the ground that they stand for.
        middles_m, record = track.points_m, np.flatnonzero(corrected.footprints.swath_m > 0)
        pixel, area_m2 = grid.pixel_of(*middles_m[record].T), np.ones(len(record))
        cut_m2 = 0 * area_m2
    keys = [block[record] * grid.size + pixel, block * grid.size + grid.pixel_of(*middles_m.T)]
    key, entry = np.unique(np.concatenate(keys), return_inverse=True)
    of_pair, of_record = entry[: len(record)], entry[len(record) :]
    owner, pixel = np.divmod(key, grid.size)
    sums = np.empty(len(key), SUMS)
    sums["east"], sums["north"] = (metres // PIXEL_M for metres in grid.centres_m(pixel))
    for name, where, values in (
        ("cut_m2", of_pair, cut_m2),
        ("kept_m2", of_pair, area_m2 * kept[record]),
        ("kept_kg", of_pair, area_m2 * np.where(kept, yield_kg_ha, 0)[record] / 10_000),
        ("kept", of_record, kept),
        ("removed", of_record, cutting & ~kept),
    ):
        sums[name] = np.bincount(where, values, len(key))
    used = (sums["cut_m2"] > 0) | (sums["kept_m2"] > 0) | (sums["removed"] > 0)
    return sums[used], owner[used]
