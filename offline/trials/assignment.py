"""Each record's treatment, and the records whose grain all comes from one treatment."""

from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ...stream.arrays import Flags, Floats, Indices
from ...stream.corrections.pipeline import UNORDERED
from ...stream.corrections.windows import median_of
from ...stream.geo import to_metres
from ...stream.limits import MAX_WIDTH_M, USUAL_WIDTH_M, is_plausible_width
from ...stream.reasons import Reason
from ..fields.ground.boundaries import Boundaries
from ..model.cleaned import CleanedField
from ..model.field import Field
from .design import Design

Vectors = NDArray[np.complex128]
"""Positions and directions on the ground as x + iy, so that multiplying turns them."""

HEADER_REACH = 0.4
"""In headers, to each side of the antenna. The outer tenth is allowed for error of position."""
LEAD_IN_M, LEAD_OUT_M = 15.0, 7.0
"""Left out after a plot's start and before its end. The machine mixes grain over about ± 5 s,
which is 9 m, and the part that is threshed twice comes later still."""
_MOST_HEADLAND = 0.3
"""Of the records. If more run across the main direction, the field was cut round and round."""
_PROBES = 2000


class Locator:
    """The design in a field's metres. A point of a log stands for the ground nearest to it."""

    def __init__(self, design: Design, epsg: int) -> None:
        project: Any = to_metres(epsg).transform
        shapes = shapely.transform(design.shapes, project, interleaved=False)
        # A design may cover other fields too, even in zones where this one's metres fail.
        near = np.isfinite(shapely.bounds(shapes)).all(axis=1)
        self._treatment = np.append(design.treatment[near], -1)
        self._polygons = Boundaries([], shapes[near]) if design.is_drawn else None
        if self._polygons is None:
            self._tree = KDTree(shapely.get_coordinates(shapes[near]))
            self._reach_m = _half_width_m(self._tree) if near.any() else 0.0

    def shape_at(self, places_m: Vectors) -> Indices:
        """The number of the shape at each position, or -1."""
        if self._polygons is not None:
            return self._polygons.holding(places_m.real, places_m.imag)
        points_m = np.column_stack([places_m.real, places_m.imag])
        distance_m, nearest = self._tree.query(points_m, distance_upper_bound=self._reach_m)
        return np.where(np.isfinite(distance_m), nearest, -1)

    def treatment_at(self, places_m: Vectors) -> Indices:
        return self._treatment[self.shape_at(places_m)]

    def treatments_of(self, field: Field) -> Indices:
        """At each record's antenna; -1 outside the design."""
        on, treatments = field.set_aside == Reason.KEPT, np.full(len(field.x_m), -1)
        treatments[on] = self.treatment_at(field.x_m[on] + 1j * field.y_m[on])
        return treatments


class TrialRecords(NamedTuple):
    """The kept records within the design, in the order driven."""

    row: Indices
    """In the field's records."""
    place_m: Vectors
    """Metres along the field's main direction of travel, plus i × metres across it."""
    treatment: Indices
    shape: Indices
    usable: Flags
    """Whether the record measures its treatment alone."""
    axis: complex
    """The main direction, as a unit vector east + i × north."""
    width_m: float
    left_out: dict[str, int]
    """How many records are not usable, by reason."""

    def only(self, chosen: Flags) -> "TrialRecords":
        per_record = "row", "place_m", "treatment", "shape", "usable"
        return self._replace(**{name: getattr(self, name)[chosen] for name in per_record})


def trial_records(cleaned: CleanedField, locator: Locator) -> TrialRecords:
    field = cleaned.field
    treatments = locator.treatments_of(field)
    row = field.order[((cleaned.reasons == Reason.KEPT) & (treatments >= 0))[field.order]]
    place_m, treatment = field.x_m[row] + 1j * field.y_m[row], treatments[row]
    ahead, is_directed = _headings(cleaned, row, place_m)
    widths_m = field.numbers("width_m")[row]
    estimated_m = cleaned.estimates.get("width_m", USUAL_WIDTH_M)
    width_m = median_of(widths_m[is_plausible_width(widths_m)], estimated_m)

    def differs(*offsets_m: complex | Floats) -> Flags:
        others = [locator.treatment_at(place_m + ahead * offset_m) for offset_m in offsets_m]
        return np.any(others != treatment, axis=0)

    axis = _main_axis(ahead)
    crossing = np.abs((ahead / axis).imag) > np.sin(np.radians(45))
    lead_out_m = np.where(is_directed, LEAD_OUT_M, LEAD_IN_M)
    rules = {
        "headland": crossing & (crossing.sum() < _MOST_HEADLAND * len(row)),
        "two_treatments": differs(1j * HEADER_REACH * width_m, -1j * HEADER_REACH * width_m),
        "plot_ends": differs(-LEAD_IN_M, -LEAD_IN_M / 2, lead_out_m),
    }
    usable, left_out = np.ones(len(row), bool), {}
    for reason, applies in rules.items():
        left_out[reason] = int((usable & applies).sum())
        usable &= ~applies
    shape = locator.shape_at(place_m)
    return TrialRecords(row, place_m / axis, treatment, shape, usable, axis, width_m, left_out)


def _half_width_m(log: KDTree) -> float:
    """Half the spacing of a log's passes, and a margin: how far one of its points reaches.

    Between passes, the distance to the nearest point is spread evenly from 0 to half the spacing.
    """
    random = np.random.default_rng(0)
    around_m = random.uniform(-MAX_WIDTH_M / 2, MAX_WIDTH_M / 2, (_PROBES, 2))
    distance_m, _ = log.query(random.choice(log.data, _PROBES) + around_m)
    return 2.3 * float(np.median(distance_m))


def _headings(cleaned: CleanedField, row: Indices, place_m: Vectors) -> tuple[Vectors, Flags]:
    """Unit vectors, and where they point forwards rather than just along the pass.

    Where the cleaning gave no heading, a pass runs towards the record's nearest neighbour.
    """
    degrees: Floats = np.full(len(row), np.nan)
    if cleaned.heading_deg is not None and UNORDERED not in cleaned.skipped.values():
        degrees = cleaned.heading_deg[row].astype(np.float64)
    angle, is_directed = np.radians(90 - degrees), np.isfinite(degrees)
    if len(row) > 1 and not is_directed.all():
        tree = KDTree(np.column_stack([place_m.real, place_m.imag]))
        nearest = tree.query(tree.data[~is_directed], [2])[1][:, 0]
        angle[~is_directed] = np.angle(place_m[nearest] - place_m[~is_directed])
    return np.exp(1j * np.nan_to_num(angle)), is_directed


def _main_axis(ahead: Vectors) -> complex:
    """Opposite headings share an axis, so the doubled angles are averaged; headlands are not."""
    axis = np.exp(0.5j * np.angle(np.sum(ahead**2)))
    along = np.abs((ahead / axis).imag) < np.sin(np.radians(30))
    return complex(np.exp(0.5j * np.angle(np.sum(ahead[along] ** 2))) if along.any() else axis)
