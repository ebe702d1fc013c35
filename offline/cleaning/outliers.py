"""The judging steps of `auto`: median ± n·IQR, for the field and then for a small disc."""

from typing import NamedTuple

import numpy as np

from ...stream.arrays import Flags, Floats, Reasons
from ...stream.corrections.corrected import Corrected
from ...stream.corrections.passes.support import Support, find_support
from ...stream.corrections.removal import Removed, mark
from ...stream.corrections.settings import Threshold, Thresholds
from ...stream.corrections.windows import median_of
from ...stream.reasons import Reason
from .discs import disc_quartiles
from .limits import field_quartiles, iqr_limits
from .settings import CleanSettings

FIELD_IQRS = 2.5
"""The field rule is the study's loosest, 3.4 standard deviations. The local rule does the rest."""
LOCAL_IQRS = 2.0
"""The local rule's reach is 2.7 standard deviations, which under 1% of sound records exceed."""
LOCAL_RADIUS_M, LOCAL_RADIUS_HEADERS = 15.0, 1.4
"""The disc is as small as it can be while it still reaches the adjoining passes."""
LEAST_RATIO = 1.35
"""A local outlier must also differ from its disc's median by this factor, as a crop itself can."""


class Verdicts(NamedTuple):
    """The result of the outlier rules."""

    reasons: Reasons
    """Each track record's reason, from the corrections or from these rules."""
    thresholds: Thresholds


def judge_outliers(corrected: Corrected, settings: CleanSettings) -> Verdicts:
    """Remove the records that lie far from the field or their disc, and that nothing confirms."""
    reasons, values = corrected.reasons.copy(), corrected.yield_kg_ha
    kept = reasons == Reason.KEPT
    reach_m = LOCAL_RADIUS_HEADERS * median_of(corrected.widths.full_m)
    radius = Threshold.choose(settings.local_radius_m, reach_m, LOCAL_RADIUS_M)
    thresholds = {"local_radius_m": radius}
    support = find_support(corrected, kept)
    suspect = ~support.confirmed | np.any(list(support.spikes.values()), axis=0)
    discs = np.full((3, len(values)), np.nan)
    x_m, y_m = corrected.track.points_m[kept].T
    discs[:, kept] = disc_quartiles(x_m, y_m, values[kept], radius.value, at=suspect[kept])
    if "field" not in corrected.skipped:
        mark(reasons, _field_rule(values, kept, suspect, discs))
    if "local" not in corrected.skipped:
        thresholds["local_iqrs"] = iqrs = Threshold.choose(settings.local_iqrs, constant=LOCAL_IQRS)
        mark(reasons, _local_rule(values, support, discs, iqrs.value))
        # At a zone's edge the disc's IQR is wide enough to hide a spike; its own pass is not.
        mark(reasons, support.spikes)
    return Verdicts(reasons, thresholds)


def _field_rule(values: Floats, kept: Flags, suspect: Flags, discs: Floats) -> Removed:
    low, high = iqr_limits(field_quartiles(values[kept]), FIELD_IQRS)
    # Where the track cannot be followed, the disc alone can confirm a record.
    disc_low, disc_high = iqr_limits(discs, LOCAL_IQRS)
    return {
        Reason.GLOBAL_LOW: suspect & (values < np.minimum(low, disc_low)),
        Reason.GLOBAL_HIGH: suspect & (values > np.maximum(high, disc_high)),
    }


def _local_rule(values: Floats, support: Support, discs: Floats, iqrs: float) -> Removed:
    (low, high), median = iqr_limits(discs, iqrs), discs[1]
    return {
        Reason.LOCAL_LOW: ~support.confirmed & (values < np.minimum(low, median / LEAST_RATIO)),
        Reason.LOCAL_HIGH: ~support.confirmed & (values > np.maximum(high, median * LEAST_RATIO)),
    }
