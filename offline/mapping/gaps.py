"""Gaps between passes: ground that has no log."""

from typing import NamedTuple

import numpy as np

from ...stream.advice import Advice, Remedy
from ...stream.arrays import Floats
from ...stream.corrections.corrected import Corrected
from ...stream.corrections.passes.abeam import look_abeam
from ...stream.corrections.passes.strips import find_crossings
from ...stream.corrections.passes.widths import PROBE_LINES
from ...stream.corrections.settings import Threshold, Thresholds
from ...stream.corrections.windows import median_of
from ...stream.grid import PIXEL_HA, grown, shifted_copies

NOTABLE_SHARE, NOTABLE_HA = 0.03, 0.2
"""Gaps are reported from this share and area. Any harvest leaves some at poles and corners."""
SLIVER = 0.06
"""Open ground counts as a gap only above this share of nine pixels. Less is position error."""
WHOLE = 0.15
"""A spacing within this of a whole number of headers counts as that number."""
USUAL_OVERLAP = 0.06
"""Drivers overlap by up to this share, so passes may lie that much closer than the header."""
STEADY_SHARE = 0.6
"""The passes are evenly spaced if this share of the spacings lie close to the usual one."""


class CoverageWarning(Advice):
    """A warning about the area and the mass, which does not concern the yields."""


class Gaps(NamedTuple):
    """What the summary says of the gaps between passes."""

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
    """The gaps' area, with a warning if they look like missing passes or too narrow a width.

    Waterways and grass strips are gaps too, and draw none.
    """
    gap_ha, cut_ha = gap_share.sum() * PIXEL_HA, cut_share.sum() * PIXEL_HA
    thresholds = {"filled_ha" if filled else "gap_ha": Threshold(gap_ha, "estimate")}
    if gap_ha < max(NOTABLE_HA, NOTABLE_SHARE * cut_ha):
        return Gaps(thresholds if filled else {}, ())
    found = f"{gap_ha:.1f} ha between the passes has no log"
    if filled:
        fact = f"{found}. It was filled in, and counts in the area and mass."
        return Gaps(thresholds, (CoverageWarning(fact),))
    if not corrected.track.in_order:
        return Gaps(thresholds, ())
    spaces = _spaces(corrected)
    fill = Remedy("If their log is lost", "fill_gaps", True)
    if (header_m := _wider_header_m(corrected, spaces)) is not None:
        fact = (
            f"The logged width of {median_of(corrected.widths.full_m):.1f} m seems too narrow: the "
            f"passes lie a steady {header_m:.1f} m apart. The yields are then too high and the "
            "area too small, unless another machine cut the passes between."
        )
        fill = fill._replace(condition="If another did, and its log is lost")
        wider = Remedy("If the header is that wide", "width_m", header_m)
        return Gaps(thresholds, (Advice(fact, wider, fill),))
    if _missing_share(spaces) < NOTABLE_SHARE:
        return Gaps(thresholds, ())
    fact = (
        f"Passes seem to be missing, unless strips were left uncut: {found}. The area and mass "
        "leave it out until the log of those passes is added."
    )
    return Gaps(thresholds, (CoverageWarning(fact, fill),))


def _spaces(corrected: Corrected) -> Floats:
    """A sample of the distances between adjoining passes, in working widths."""
    track, cutting = corrected.track, corrected.footprints.swath_m > 0
    header_m = corrected.widths.full_m * (1 - corrected.overlap.usual)
    crossings = find_crossings(track, header_m, 2 * header_m, cutting, max_lines=PROBE_LINES)
    abeam = look_abeam(crossings, cutting, 2 * header_m, track.when_s)
    spaces = (abeam.spacing_m / header_m[:, None])[cutting]
    return spaces[np.isfinite(spaces)]


def _wider_header_m(corrected: Corrected, spaces: Floats) -> float | None:
    """The header that a lone machine's steady, wide spacing points to, if its width was logged."""
    usual, is_logged = median_of(spaces), "width_m" not in corrected.widths.thresholds
    if corrected.track.machine[0] != corrected.track.machine[-1] or not is_logged:
        return None
    if not usual > 1 + WHOLE or np.mean(np.abs(spaces / usual - 1) < WHOLE) < STEADY_SHARE:
        return None
    widening = usual * (1 - corrected.overlap.usual)
    # A header that is a whole multiple of the logged width is likelier than one just short of it.
    widening = round(widening) if abs(round(widening) / widening - 1) < USUAL_OVERLAP else widening
    return round(widening * median_of(corrected.widths.full_m), 2)


def _missing_share(spaces: Floats) -> float:
    """The ground of missing passes over the ground cut.

    A missing pass leaves a gap of a whole number of headers between parallel passes. Some other
    gaps have such a width by chance, and that share is taken off.
    """
    whole = np.abs(spaces - spaces.round()) < WHOLE
    missing = (spaces.round() - 1) * (whole - 2 * WHOLE) / (1 - 2 * WHOLE)
    return float(missing.sum() / max(len(spaces), 1))
