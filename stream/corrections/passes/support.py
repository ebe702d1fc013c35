"""What the records around say of each corrected yield: its own pass, and the adjoining ones.

A real poor patch or treated strip lies outside any statistical limit too. So the outlier rules
spare a record that the adjoining passes, or a long stretch of its own pass, confirm.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Flags, Floats
from ...reasons import Reason
from ..corrected import Corrected
from ..noise import noise_base_kg_ha, record_noise
from ..removal import Removed
from ..windows import median_of, running_median, window

AGREEMENT_SD, LEAST_TOLERANCE = 3.5, 0.25
"""Two yields agree within this many times a record's noise, and always within this share."""
STRIP_M = 30.0
"""A pass that holds its yield this far to both sides of a record is cutting a real strip."""
STRIP_RATIO = 2.0
"""No treatment makes a strip differ from the adjoining passes by more than this factor."""
HIGH_RUN = 1.5
"""A stretch is suspect at this many times both the field's yield and the adjoining passes'."""
HIGH_RUN_M = 100.0
"""A suspect stretch is kept from this length on. A slug of crop passes through sooner."""


class Support(NamedTuple):
    """What its surroundings say of each record of the track."""

    confirmed: Flags
    """Whether an adjoining pass, or a long stretch of its own, has a similar yield."""
    spikes: Removed
    """Readings that leap from their own pass, and short high runs with nothing like them beside."""


def find_support(corrected: Corrected, kept: Flags) -> Support:
    """Compare each record with its own pass and with the adjoining ones."""
    track, values, typical_kg_ha = corrected.track, corrected.yield_kg_ha, corrected.typical_kg_ha
    tolerance = max(AGREEMENT_SD * record_noise(values, kept), LEAST_TOLERANCE)

    def agrees(reference_kg_ha: Floats) -> Flags:
        base_kg_ha = noise_base_kg_ha(reference_kg_ha, typical_kg_ha)
        return np.abs(values - reference_kg_ha) <= tolerance * base_kg_ha

    # A median of five records, and of 6 m at least.
    reach_m = max(2.2 * median_of(track.step_m[kept], 1.0), 3.0)
    own = running_median(track.along_m, values, reach_m, kept)
    right, left = corrected.abeam.beside(own).T
    confirmed = ((values - right) * (values - left) < 0) | agrees(right) | agrees(left)
    held = running_median(track.along_m, values, STRIP_M, kept, at=~confirmed)
    holds = agrees(held)
    for beside in (right, left):
        strip = (beside < STRIP_RATIO * held) & (held < STRIP_RATIO * beside) | np.isnan(beside)
        confirmed |= strip & holds

    high = kept & (own > HIGH_RUN * np.fmax(np.fmax(right, left), typical_kg_ha))
    first, end = window(track.along_m[high], track.along_m[high], HIGH_RUN_M)
    driven_m = np.append(0.0, np.cumsum(track.step_m[high]))
    high[high] = driven_m[end] - driven_m[first] < HIGH_RUN_M
    spike = track.followed & (high | ~agrees(own))
    low = spike & ~high & (values < own)
    return Support(
        confirmed & track.followed, {Reason.LOCAL_LOW: low, Reason.LOCAL_HIGH: spike & ~low}
    )
