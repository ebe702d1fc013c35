"""One gain for each machine and day across a whole field, though it is corrected in pieces.

A piece tells the steps on the seams that it holds. The blocks are stored as they were read, and
divided by their gains when they are drawn or settled, so a new gain needs no new correction.
"""

from collections.abc import Sequence

import numpy as np

from ...arrays import Floats, Indices
from ...corrections.gains.evidence import Difference
from ...corrections.gains.levelling import Gains, solve_gains
from .field import Field
from .store import Block

_MOST_SENSORS = 100
"""More machines and days than this on one field come from a broken clock."""


def note_steps(field: Field, blocks: Sequence[Block], block: Indices, gains: Gains) -> None:
    """Keeps, for each two sensors, the step from the longest seam and with the least error.

    `block` is per record of the track.
    """

    def name(sensor: int) -> str:
        return blocks[int(np.bincount(block[gains.sensor == sensor]).argmax())].sensor

    for (first, second), step in gains.differences.items():
        known = field.steps.setdefault(name(first), {})
        before = Difference(*known.get(name(second), step))
        if step.length_m / step.error >= before.length_m / before.error:
            known[name(second)] = list(step)


def update_gains(field: Field, blocks: Sequence[Block]) -> None:
    """From the steps noted so far, with all of the field's blocks."""
    days = sorted({(block.machine, block.day, block.sensor) for block in blocks})
    number = {name: at for at, (_, _, name) in enumerate(days)}
    differences = {
        (number[first], number[second]): Difference(*step)
        for first, known in field.steps.items()
        for second, step in known.items()
        if first != second and {first, second} <= number.keys()
    }
    if not differences or len(days) > _MOST_SENSORS:
        field.gain = {}
        return
    machine = np.unique([machine for machine, _, _ in days], return_inverse=True)[1]
    sizes = np.bincount(
        [number[b.sensor] for b in blocks], [block.size for block in blocks]
    ).astype(np.float64)
    gain = solve_gains(differences, machine, np.full(machine.max() + 1, np.nan), sizes)[0]
    field.gain = dict(zip(number, gain.tolist(), strict=True))


def gains_of(field: Field, blocks: Sequence[Block]) -> Floats:
    return np.array([field.gain.get(block.sensor, 1.0) for block in blocks])
