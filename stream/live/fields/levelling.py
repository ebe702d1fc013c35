"""Finds one gain for each machine and day from the seams of all of a field's pieces."""

from collections.abc import Sequence

import numpy as np

from ...corrections.gains.levelling import seam_differences, solve_gains
from ...corrections.passes.seams import Seams
from .correcting import PieceFindings
from .pieces import MachineDay

_MOST_DAYS = 100
"""More machines and days than this on one field come from noise in the machines' names."""


def level(
    days: Sequence[MachineDay], findings: Sequence[PieceFindings]
) -> tuple[list[float], list[tuple[int, int, float, float]]]:
    """Returns each day's gain, and the `steps` of `Estimates`."""
    area_m2, parts = np.full(len(days), 1e-9), []
    for piece in findings if 1 < len(days) <= _MOST_DAYS else ():
        place = np.array([days.index(MachineDay(*day)) for day in piece.days], np.intp)
        area_m2[place] += piece.area_m2
        if piece.seams and piece.seams[0]:
            seams = Seams._make(map(np.array, piece.seams))
            passes = seams.passes + (parts[-1].passes.max() + 1 if parts else 0)
            parts.append(seams._replace(sensors=place[seams.sensors], passes=passes))
    if not parts:
        return [1.0] * len(days), []
    machine = np.unique([day.machine for day in days], return_inverse=True)[1]
    unknown = np.full(machine.max() + 1, np.nan)
    seams = Seams._make(map(np.concatenate, zip(*parts, strict=True)))
    differences = seam_differences(seams, machine, np.isfinite(unknown))
    steps = [(*pair, each.log_ratio, each.error) for pair, each in differences.items()]
    return solve_gains(differences, machine, unknown, area_m2)[0].tolist(), steps
