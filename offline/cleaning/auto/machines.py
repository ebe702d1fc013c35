"""Machines: level their flow sensors by how their yields compare where their passes adjoin.

The ratio of whole means would erase a real difference between the parts that each one cut.
"""

import numpy as np

from ...field import Floats, Indices
from .windows import running_mean, spread_of
from .work import Work

CLEAR = 2.5
"""Standard errors by which two machines must differ."""
LEAST_DIFFERENCE = 0.015
MIN_SEAM_M = 30.0
LARGEST_AT_ONE_SEAM = np.log(1.23)
"""A larger step along one line is sooner two varieties than two calibrations."""


def level_machines(work: Work, passes: Indices) -> Floats:
    """Divide each machine's yields by its gain, and return the gains. The field's mass stays."""
    count = len(work.machine_names)
    fixed = np.array([work.settings.gain.get(name, np.nan) for name in work.machine_names])
    equations, targets = [], []
    if np.isnan(fixed).any():
        for (ours, theirs), (difference, error) in _differences(work, passes).items():
            equations.append((np.eye(count)[ours] - np.eye(count)[theirs]) / error)
            targets.append(difference / error)
    linked = np.any(equations, axis=0) if equations else np.zeros(count, bool)
    for machine in np.flatnonzero(np.isfinite(fixed)):
        equations.append(np.eye(count)[machine] * 1e6)
        targets.append(np.log(fixed[machine]) * 1e6)
    if not equations:
        return np.ones(count)
    gains = np.exp(np.linalg.lstsq(np.array(equations), np.array(targets))[0])
    if not np.isfinite(fixed[linked]).any() and linked.any():
        mass = np.where(work.kept, work.yield_kg_ha * work.cut_m * work.track.step_m, 0.0)
        mass = np.bincount(work.track.machine, mass, count)[linked]
        gains[linked] *= (mass / gains[linked]).sum() / mass.sum()
    gains = np.where(np.isfinite(fixed), fixed, gains.round(3))
    for machine in np.flatnonzero(linked & np.isnan(fixed)):
        work.note(machine, gain=float(gains[machine]))
    work.yield_kg_ha = work.yield_kg_ha / gains[work.track.machine]
    return gains


def _differences(work: Work, passes: Indices) -> dict[tuple[int, int], tuple[float, float]]:
    """The log ratio and its error for each two machines that adjoin; empty if none is clear."""
    track = work.track
    level = running_mean(track.along_m, work.yield_kg_ha, 8.0, work.kept)
    level = np.log(np.where(work.kept & (level > 0.2 * work.typical_kg_ha), level, np.nan))
    steps = level[:, None] - work.beside(level)
    steps[work.abeam.spacing_m > 1.6 * work.full_width_m[:, None]] = np.nan
    record, side = np.nonzero(np.isfinite(steps))
    other = work.abeam.neighbour[record, side]

    # Take out the field's own slope, which shows between each machine's passes on either side.
    within = np.where(work.beside(track.machine) == track.machine[:, None], steps, np.nan)
    far_side = np.where((track.ahead[record] * track.ahead[other]).sum(axis=1) > 0, side, 1 - side)
    slope = np.nan_to_num((within[other, far_side] - within[record, 1 - side]) / 2)
    crossing = track.machine[record] != track.machine[other]
    step = steps[record, side] - np.where(crossing & (np.abs(slope) < 0.08), slope, 0.0)

    once = track.machine[record] <= track.machine[other]
    record, other, step = record[once], other[once], step[once]
    seam = passes[record] * (passes.max() + 1) + passes[other]
    order = np.argsort(seam, kind="stable")
    seams: dict[tuple[int, int], list[tuple[float, float]]] = {}
    step_m = track.step_m[record]
    for part in np.split(order, np.flatnonzero(np.diff(seam[order])) + 1):
        if (length_m := step_m[part].sum()) >= MIN_SEAM_M:
            couple = int(track.machine[record[part[0]]]), int(track.machine[other[part[0]]])
            seams.setdefault(couple, []).append((float(np.median(step[part])), length_m))

    alike = [ratio for (a, b), found in seams.items() if a == b for ratio, _ in found]
    usual_spread = spread_of(np.array(alike), 0.0)
    differences = {}
    for couple, found in seams.items():
        if couple[0] != couple[1]:
            differences[couple] = _pooled(*np.array(found).T, usual_spread)
    clear = (abs(d) > max(CLEAR * error, LEAST_DIFFERENCE) for d, error in differences.values())
    return {c: d for c, d in differences.items() if np.isfinite(d[1])} if any(clear) else {}


def _pooled(ratios: Floats, lengths_m: Floats, usual_spread: float) -> tuple[float, float]:
    """A mean over seams that a treated strip beside one of them does not sway."""
    order = np.argsort(ratios)
    centre = ratios[order][np.searchsorted(np.cumsum(lengths_m[order]), lengths_m.sum() / 2)]
    spread = max(spread_of(ratios - centre), 0.01) if len(ratios) > 3 else 0.01
    spread = max(spread, min(usual_spread, 0.04))
    agreeing = np.abs(ratios - centre) < 3 * spread
    weights = lengths_m[agreeing]
    seams = weights.sum() ** 2 / (weights**2).sum()
    difference = float(np.average(ratios[agreeing], weights=weights))
    if seams < 2 and abs(difference) > LARGEST_AT_ONE_SEAM:
        return difference, np.inf
    return difference, spread / np.sqrt(seams)
