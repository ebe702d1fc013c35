"""Runs `finalize`'s corrections on one piece of a field. It touches no store, so any thread may."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...arrays import Flags, Floats, Indices, Reasons
from ...corrections.corrected import Corrected
from ...corrections.gains.levelling import NIGHT_S
from ...corrections.log import COLUMNS, Log
from ...corrections.passes.footprints import cover
from ...corrections.passes.seams import Seams, measure_seams
from ...corrections.passes.support import find_support
from ...corrections.pipeline import correct
from ...corrections.settings import CorrectionSettings
from ...corrections.windows import changes, median_of, running_mean, spread_of
from ...geo import to_metres
from ...grid import PIXEL_M
from ...reasons import Reason
from .drawing import SUMS, Sums
from .pieces import FieldPiece, MachineDay
from .rows import ROW, Rows, TrackKey, is_cutting

_PAUSE_S = 5.0
_NOISE_LAG_M, _LEAST_NOISE_PAIRS = 30.0, 50
"""Errors that last for less than this distance count as noise, if so many pairs show them."""
_SAME_PLACE_M = 0.8
"""Degrees cut to five decimals move a position by up to this."""
_COPY_SHARE = 0.8
_FAR_IQRS, _FAR_SHARE = 2.5, 0.5
"""A far outlier breaks `finalize`'s field rule, and lies at least half the median above it."""


class LoadedPiece(NamedTuple):
    """A piece with all that its corrections need."""

    piece: FieldPiece
    rows: Rows
    tracks: list[TrackKey]
    days: list[MachineDay]
    """These two have an entry for each block."""
    epsg: int
    crop: str


class Sampled(NamedTuple):
    log: Log
    sample: Indices
    """Each row's place in the log."""
    first: Indices
    """Each sample's first row."""
    block: Indices
    """Each sample's block, by its place."""


class PieceFindings(NamedTuple):
    """What a piece's core tells about the whole field, as plain JSON values."""

    days: list[MachineDay]
    area_m2: list[float]
    """The ground cut on each of the `days`."""
    seams: list[list]
    """The columns of `Seams`, whose sensors are places in `days`. Empty if not asked for."""
    noise_share: float | None
    width_m: float | None
    is_width_logged: bool


def sampled(loaded: LoadedPiece) -> Sampled:
    """Makes a log of the rows. A fast log is averaged, so that a piece still spans some passes."""
    rows, sizes = loaded.rows, [block.size for block in loaded.piece.blocks]
    block = np.repeat(np.arange(len(sizes)), sizes)
    names, machine = np.unique([day.machine for day in loaded.days], return_inverse=True)
    columns = {"yield_kg_ha": np.array(rows["yield_kg_ha"])} | {
        name: rows[name].astype(np.float64)
        for name in COLUMNS
        if name in (ROW.names or ()) and not np.isnan(rows[name]).all()
    }
    if "time_s" not in columns and "interval_s" in columns and len(names) > 1:
        # Which of two machines cut first is judged by the time since each began, in any piece.
        columns["time_s"] = rows["rank"] * median_of(columns["interval_s"])
    starts = np.ones(len(rows), bool)
    if is_averaged := max(loaded.piece.strides) > 1:
        place = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[block]
        starts = place % np.take(loaded.piece.strides, block) == 0
        starts |= np.abs(np.diff(rows["time_s"], prepend=np.nan)) > _PAUSE_S
        starts |= changes(rows["header_down"] == 0)
    first = np.flatnonzero(starts)
    count = np.diff(first, append=len(rows))
    last = first + count - 1
    for name, values in columns.items() if is_averaged else ():
        if name in ("interval_s", "distance_m"):
            columns[name] = np.add.reduceat(values, first)
        elif name in ("yield_kg_ha", "flow_kg_s", "speed_m_s"):
            columns[name] = np.add.reduceat(values, first) / count
        else:
            columns[name] = values[last]
    x_m, y_m = to_metres(loaded.epsg).transform(rows["lon"][last], rows["lat"][last])
    yield_kg_ha, block = columns.pop("yield_kg_ha"), block[first]
    log = Log(x_m, y_m, yield_kg_ha, machine[block], names.tolist(), columns, loaded.crop or None)
    return Sampled(log, np.cumsum(starts) - 1, first, block)


def correct_piece(
    loaded: LoadedPiece, settings: CorrectionSettings, wants_seams: bool
) -> tuple[dict[int, bytes], PieceFindings]:
    """Writes the results into the rows. Returns the `SUMS` of each core block, by its id."""
    piece, rows = loaded.piece, loaded.rows
    log, sample, first, block = samples = sampled(loaded)
    reasons, corrected = correct(log, settings, copies(loaded, samples))
    rows["reason"] = reasons[sample]
    rows["corrected_kg_ha"] = rows["sensed_kg_s"] = np.nan
    rows["cut_m2"] = rows["is_mapped"] = 0
    if corrected is None:
        return {}, PieceFindings([], [], [], None, None, False)
    track = corrected.track
    block, mapped = block[track.record], _for_the_map(corrected)
    sensed_kg_s = corrected.flow.yield_kg_ha * track.speed_m_s * corrected.widths.logged_m / 10_000
    cut_m2 = corrected.swath_m * track.step_m
    place = np.full(len(log), -1)
    place[track.record] = np.arange(len(track))
    on_track = np.flatnonzero(place[sample] >= 0)
    for name, values in (
        ("corrected_kg_ha", corrected.yield_kg_ha),
        ("sensed_kg_s", sensed_kg_s),
        ("cut_m2", cut_m2 / np.bincount(sample)[track.record]),
        ("is_mapped", mapped),
    ):
        rows[name][on_track] = values[place[sample[on_track]]]
    in_core = np.array([each.id in piece.core for each in piece.blocks])[block]
    cutting = is_cutting(rows)[first][track.record]
    sums, owner = _pixel_sums(corrected, block, in_core, mapped, cutting, sensed_kg_s)
    edges = np.searchsorted(owner, np.arange(len(piece.blocks) + 1))
    days = sorted(set(loaded.days))
    day = np.array([days.index(each) for each in loaded.days])[block]
    # A block can span a night, and its two parts must not pass for one sensor's seam.
    time_s = log["time_s"][track.record]
    is_timed = ~np.isnan(rows["time_s"][first][track.record])
    for at, (before, after) in enumerate(pairwise(days)):
        if before.machine == after.machine:
            either, midnight_s = is_timed & np.isin(day, [at, at + 1]), after.from_s - NIGHT_S / 2
            day[either & (time_s < midnight_s)] = at
            day[either & (time_s >= midnight_s)] = at + 1
    findings = PieceFindings(
        days,
        np.bincount(day, cut_m2 * in_core, len(days)).tolist(),
        [column.tolist() for column in _core_seams(corrected, day, in_core)] if wants_seams else [],
        _noise_share(corrected),
        median_of(corrected.widths.full_m),
        "width_m" not in corrected.widths.thresholds,
    )
    by_block = {
        each.id: sums[edges[at] : edges[at + 1]].tobytes() for at, each in enumerate(piece.blocks)
    }
    return by_block, findings


def _noise_share(corrected: Corrected) -> float | None:
    """Estimates the share of the variance between pixels that is the sensor's noise.

    A pass's departure from its two neighbours holds little of the crop. Its change along the pass
    also leaves out what is constant there, such as a treated strip or another machine's gain.
    """
    along_m, kept = corrected.track.along_m, corrected.kept
    smooth = running_mean(along_m, corrected.relative_yield(kept), PIXEL_M / 2, kept)
    smooth[~kept] = np.nan
    departure = smooth - corrected.abeam.beside(smooth).mean(axis=1)
    change = (
        departure.take(np.searchsorted(along_m, along_m + _NOISE_LAG_M), mode="clip") - departure
    )
    if np.count_nonzero(np.isfinite(change)) < _LEAST_NOISE_PAIRS:
        return None
    # A departure has 1.5 times the noise's variance, and a change of it twice that.
    return float(spread_of(change) ** 2 / 3 / max(np.nanvar(smooth), 1e-12))


def _core_seams(corrected: Corrected, day: Indices, in_core: Flags) -> Seams:
    """Measures the seams whose first pass lies mostly in the core, so that none counts twice."""
    passes, relative = corrected.passes, corrected.relative_yield(corrected.kept)
    seams = measure_seams(corrected.track, corrected.abeam, passes, relative, day)
    is_own = (2 * np.bincount(passes, in_core) > np.bincount(passes))[seams.passes[:, 0]]
    return Seams._make(column[is_own] for column in seams)


def copies(loaded: LoadedPiece, samples: Sampled) -> Reasons:
    """Sets aside the blocks that retrace an earlier file record by record: a second export."""
    log, block = samples.log, samples.block
    found = np.zeros(len(log), bool)
    firsts = (block.first for block in loaded.piece.blocks)
    in_order = sorted(zip(loaded.tracks, firsts, strict=True), key=lambda b: (b[0].journal, b[1]))
    sources = list(dict.fromkeys(track[:2] for track, _ in in_order))
    if len(sources) == 1:
        return np.zeros(len(log), np.int8)
    source = np.array([sources.index(track[:2]) for track in loaded.tracks])[block]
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
    """Chooses the kept records, less spikes and far outliers with nothing like them beside.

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
    corrected: Corrected,
    block: Indices,
    in_core: Flags,
    kept: Flags,
    cutting: Flags,
    sensed_kg_s: Floats,
) -> tuple[Sums, Indices]:
    """Returns what each block adds to each pixel, and the block of each entry."""
    track, footprints = corrected.track, corrected.footprints
    footprints = footprints._replace(swath_m=footprints.swath_m * in_core)
    grid = track.grid(corrected.widths.full_m.max() + PIXEL_M)
    if track.in_order:
        middles_m, record, pixel, area_m2 = cover(track, footprints, grid)
        cut_m2 = area_m2
    else:  # The steps between such records say nothing of the ground that they stand for.
        middles_m, record = track.points_m, np.flatnonzero(footprints.swath_m > 0)
        pixel, area_m2 = grid.pixel_of(*middles_m[record].T), np.ones(len(record))
        cut_m2 = 0 * area_m2
    keys = [block[record] * grid.size + pixel, block * grid.size + grid.pixel_of(*middles_m.T)]
    key, entry = np.unique(np.concatenate(keys), return_inverse=True)
    of_pair, of_record = entry[: len(record)], entry[len(record) :]
    owner, pixel = np.divmod(key, grid.size)
    sums = np.empty(len(key), SUMS)
    sums["east"], sums["north"] = (metres // PIXEL_M for metres in grid.centres_m(pixel))
    kept_kg = area_m2 * np.where(kept, corrected.yield_kg_ha, 0)[record] / 10_000
    for name, where, values in (
        ("cut_m2", of_pair, cut_m2),
        ("kept_m2", of_pair, area_m2 * kept[record]),
        ("kept_kg", of_pair, kept_kg),
        ("sensed_kg_s", of_pair, kept_kg * np.where(kept, sensed_kg_s, 0)[record]),
        ("kept", of_record, kept),
        ("removed", of_record, cutting & ~kept),
    ):
        sums[name] = np.bincount(where, values, len(key))
    sums["sensed_kg_s"] /= np.maximum(sums["kept_kg"], 1e-9)
    used = (sums["cut_m2"] > 0) | (sums["kept_m2"] > 0) | (sums["removed"] > 0)
    return sums[used], owner[used]
