"""Gaps between passes: ground that has no log."""

from typing import NamedTuple

import numpy as np

from ...stream.advice import Advice
from ...stream.arrays import Floats
from ...stream.corrections.corrected import Corrected
from ...stream.corrections.passes.abeam import look_abeam
from ...stream.corrections.passes.strips import find_crossings
from ...stream.corrections.passes.widths import PROBE_LINES
from ...stream.corrections.settings import Threshold, Thresholds
from ...stream.grid import PIXEL_HA, grown, shifted_copies

NOTABLE_SHARE, NOTABLE_HA = 0.03, 0.2
"""Smaller gaps are those of any harvest: poles, rocks, and corners left standing."""
SLIVER = 0.06
"""Where less of the ground around is open, that is position error and no missing pass."""
WHOLE = 0.15
"""A spacing this close to a whole number of headers is one, within position error."""


class CoverageWarning(Advice):
    """A warning about the area and the mass, which does not concern the yields."""


class Gaps(NamedTuple):
    thresholds: Thresholds
    warnings: tuple[str, ...]


def gap_shares(cut_share: Floats) -> Floats:
    """The share of each pixel that lies open between passes, in gaps of up to about 40 m.

    That is a morphological closing by two pixels, which spans three missing passes. Pixels on the
    field's edge are partly open by nature, and do not count.
    """
    padded = np.pad(cut_share > 0, 3)
    interior = ~grown(grown(grown(~grown(grown(padded)))))[3:-3, 3:-3]
    open_share = np.where(interior, 1 - cut_share, 0.0)
    return np.where(shifted_copies(open_share, 0).mean(axis=0) > SLIVER, open_share, 0.0)


def describe_gaps(corrected: Corrected, gap_share: Floats, cut_share: Floats, filled: bool) -> Gaps:
    """Waterways and grass strips are gaps too. Only those that look like passes get a warning."""
    gap_ha, cut_ha = gap_share.sum() * PIXEL_HA, cut_share.sum() * PIXEL_HA
    if gap_ha < max(NOTABLE_HA, NOTABLE_SHARE * cut_ha):
        return Gaps({"filled_ha": Threshold(gap_ha, "estimate")} if filled else {}, ())
    thresholds = {"filled_ha" if filled else "gap_ha": Threshold(gap_ha, "estimate")}
    found = f"{gap_ha:.1f} ha between the passes has no log"
    if filled:
        return Gaps(
            thresholds,
            (CoverageWarning(f"{found}. It was filled in, and counts in the area and mass."),),
        )
    if not corrected.track.in_order or _missing_share(corrected) < NOTABLE_SHARE:
        return Gaps(thresholds, ())
    advice = (
        "The area and mass leave it out. Add the missing log, or give --fill-gaps; or --width-m, "
        "if the header is wider than logged."
    )
    return Gaps(
        thresholds,
        (
            CoverageWarning(
                f"Passes seem to be missing, unless strips were left uncut: {found}. {advice}"
            ),
        ),
    )


def _missing_share(corrected: Corrected) -> float:
    """The ground of missing passes over the ground cut.

    A missing pass leaves a gap of a whole number of headers between parallel passes. Some other
    gaps have such a width by chance, and that share is taken off.
    """
    track, cutting = corrected.track, corrected.footprints.swath_m > 0
    header_m = corrected.widths.full_m * (1 - corrected.overlap.usual)
    crossings = find_crossings(track, header_m, 2 * header_m, cutting, max_lines=PROBE_LINES)
    abeam = look_abeam(crossings, cutting, 2 * header_m, track.when_s)
    spaces = (abeam.spacing_m / header_m[:, None])[cutting]
    spaces = spaces[np.isfinite(spaces)]
    whole = np.abs(spaces - spaces.round()) < WHOLE
    missing = (spaces.round() - 1) * (whole - 2 * WHOLE) / (1 - 2 * WHOLE)
    return float(missing.sum() / max(len(spaces), 1))
