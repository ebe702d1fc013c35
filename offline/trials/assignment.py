"""Find each record's treatment, and the records whose grain all comes from one treatment."""

from typing import NamedTuple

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
from ..model.shapes import in_metres
from .design import Design, Layer

Vectors = NDArray[np.complex128]
"""Positions and directions on the ground as x + iy, so that multiplying turns them."""

HEADER_REACH = 0.4
"""The share of a header's width, to each side of the antenna, that must lie in one treatment.
The outer tenth is allowed for error of position."""
MAX_SHIFT_M = 3.0
"""How far a design may lie from the passes when either was logged without RTK."""
_WIDEST_NARROW_STRIP = 1.2
"""A strip up to this many headers wide is meant to be cut in one pass."""
LEAD_IN_M, LEAD_OUT_M = 15.0, 7.0
"""The distances left out after a plot's start and before its end. The machine mixes grain over
about ± 5 s, which is 9 m, and the part that is threshed twice comes later still."""
_MOST_HEADLAND = 0.3
"""If a larger share of the records runs across the main direction, the field was cut in laps."""
_PROBES = 2000


class _LayerLocator:
    """One layer of the design in a field's metres. A log's point stands for the nearest ground."""

    def __init__(self, layer: Layer, epsg: int) -> None:
        self.is_drawn, self.combinations = layer.is_drawn, layer.combinations
        self.axis: complex | None = None
        # A design may cover other fields too, even in zones where this one's metres fail.
        if layer.is_drawn:
            shapes = in_metres(layer.shapes, epsg)
            near = np.isfinite(shapely.bounds(shapes)).all(axis=1)
            self._polygons, self.axis = Boundaries([], shapes[near]), _edge_axis(shapes[near])
        else:
            lon, lat = shapely.get_coordinates(layer.shapes).T
            points_m = np.column_stack(to_metres(epsg).transform(lon, lat))
            near = np.isfinite(points_m).all(axis=1)
            self._tree = KDTree(points_m[near], balanced_tree=False)
            self._reach_m = _half_width_m(self._tree) if near.any() else 0.0
        self.treatment = np.append(layer.treatment[near], -1)

    def shape_at(self, places_m: Vectors) -> Indices:
        """Return the number of the shape at each position, or -1."""
        if self.is_drawn:
            return self._polygons.holding(places_m.real, places_m.imag)
        points_m = np.column_stack([places_m.real, places_m.imag])
        distance_m, nearest = self._tree.query(points_m, distance_upper_bound=self._reach_m)
        return np.where(np.isfinite(distance_m), nearest, -1)

    def treatment_at(self, places_m: Vectors) -> Indices:
        return self.treatment[self.shape_at(places_m)]

    def strip_at(self, places_m: Vectors) -> Indices:
        """Return a number that changes at a strip's edge: the polygon's, or a log's treatment."""
        return self.shape_at(places_m) if self.is_drawn else self.treatment_at(places_m)


class Locator:
    """Finds the treatment at positions given in a field's metres."""

    def __init__(self, design: Design, epsg: int) -> None:
        self.layers = [_LayerLocator(layer, epsg) for layer in design.layers]

    def treatment_at(self, places_m: Vectors) -> Indices:
        """Return the number that `Design.values_of` takes, or -1 where any layer has none."""
        number = np.zeros(len(places_m), np.intp)
        for layer in self.layers:
            own = layer.treatment_at(places_m)
            number = np.where((own < 0) | (number < 0), -1, number * layer.combinations + own)
        return number

    def treatments_of(self, field: Field) -> Indices:
        """Return the treatment at each record's antenna, or -1 outside the design."""
        on, treatments = field.set_aside == Reason.KEPT, np.full(len(field.x_m), -1)
        treatments[on] = self.treatment_at(field.x_m[on] + 1j * field.y_m[on])
        return treatments


class TrialRecords(NamedTuple):
    """The kept records within the design, in the order driven."""

    row: Indices
    """The record's row in the field's table."""
    place_m: Vectors
    """Metres along the field's main direction of travel, plus i × metres across it."""
    treatment: Indices
    shape: Indices
    """A column for each layer, with the number of the record's polygon. A log's are all 0."""
    stretch: Indices
    """A column for each layer. Records that follow each other along one pass, under one of the
    layer's treatments, share a number."""
    usable: Flags
    """Whether the record measures its treatment alone."""
    off_centre_m: Floats
    """How far the pass lay from a one-header strip that it was matched to, or 0 if it fitted."""
    axis: complex
    """The main direction, as a unit vector east + i × north."""
    design_axes: list[complex]
    """The direction of each layer's rows or columns of plots. A log's is the main direction."""
    width_m: float
    left_out: dict[str, int]
    """How many records are not usable, by reason."""

    def only(self, chosen: Flags) -> "TrialRecords":
        per_record = "row", "place_m", "treatment", "shape", "stretch", "usable", "off_centre_m"
        return self._replace(**{name: getattr(self, name)[chosen] for name in per_record})


def trial_records(cleaned: CleanedField, locator: Locator) -> TrialRecords:
    """`cleaned.field.treatments` must come from the same locator."""
    field, treatments = cleaned.field, cleaned.field.treatments
    assert treatments is not None
    row = field.order[((cleaned.reasons == Reason.KEPT) & (treatments >= 0))[field.order]]
    place_m, treatment = field.x_m[row] + 1j * field.y_m[row], treatments[row]
    ahead, is_directed = _headings(cleaned, row, place_m)
    widths_m = field.numbers("width_m")[row]
    estimated_m = cleaned.estimates.get("width_m", USUAL_WIDTH_M)
    width_m = median_of(widths_m[is_plausible_width(widths_m)], estimated_m)

    axis = _main_axis(ahead)
    crossing = np.abs((ahead / axis).imag) > np.sin(np.radians(45))
    # NaN marks a header that spans two treatments of any layer.
    by_layer = np.unravel_index(treatment, [layer.combinations for layer in locator.layers])
    shifts_m = [
        _header_shift_m(layer, own, place_m, ahead, width_m)
        for layer, own in zip(locator.layers, by_layer, strict=True)
    ]
    off_centre_m = np.abs(shifts_m).max(axis=0)
    at_end = np.zeros(len(row), bool)
    for offset_m in (-LEAD_IN_M, -LEAD_IN_M / 2, np.where(is_directed, LEAD_OUT_M, LEAD_IN_M)):
        at_end |= locator.treatment_at(place_m + ahead * offset_m) != treatment
    rules = {
        "headland": crossing & (crossing.sum() < _MOST_HEADLAND * len(row)),
        "two_treatments": np.isnan(off_centre_m),
        "plot_ends": at_end,
    }
    usable, left_out = np.ones(len(row), bool), {}
    for reason, applies in rules.items():
        left_out[reason] = int((usable & applies).sum())
        usable &= ~applies
    shapes, stretches = np.zeros((2, len(row), len(locator.layers)), np.intp)
    for number, layer in enumerate(locator.layers):
        if layer.is_drawn:
            shapes[:, number] = layer.shape_at(place_m)
            stretches[:, number] = _stretches(layer, place_m, shapes[:, number], axis, width_m)
    return TrialRecords(
        row,
        place_m / axis,
        treatment,
        shapes,
        stretches,
        usable,
        off_centre_m,
        axis,
        [layer.axis or axis for layer in locator.layers],
        width_m,
        left_out,
    )


def _header_shift_m(
    layer: _LayerLocator, own: Indices, place_m: Vectors, ahead: Vectors, width_m: float
) -> Floats:
    """Return how far each header must move sideways to lie in one treatment: 0, a little, or NaN.

    `own` is the layer's treatment at each antenna.

    A wider strip always holds a whole pass, so only a strip one header wide is worth a shift. The
    pass that lies mostly in such a strip is taken to have cut it, and the design to lie off. No
    yield is looked at, so this cannot make an effect appear.
    """
    left_m = 1j * ahead * width_m
    ends = [layer.treatment_at(place_m + side * HEADER_REACH * left_m) for side in (1, -1)]
    shift_m = np.where((ends[0] == own) & (ends[1] == own), 0.0, np.nan)
    rows = np.flatnonzero((ends[0] == own) != (ends[1] == own))
    # Positions are counted in headers, towards the end that lies inside the strip.
    place_m, inward_m = place_m[rows], np.where(ends[0] == own, left_m, -left_m)[rows]
    strip = layer.strip_at(place_m)
    narrow = layer.strip_at(place_m + _WIDEST_NARROW_STRIP * inward_m) != strip
    rows, place_m, inward_m, strip = rows[narrow], place_m[narrow], inward_m[narrow], strip[narrow]

    def edge(outside: float) -> Floats:
        """Bisect between the antenna and a position that lies outside the strip."""
        found, step = np.full(len(rows), outside / 2), outside / 2
        for _ in range(6):
            step /= 2
            found += np.where(layer.strip_at(place_m + found * inward_m) == strip, step, -step)
        return found

    near, far = edge(-HEADER_REACH), edge(_WIDEST_NARROW_STRIP)
    middle_m = (near + far) / 2 * width_m
    fits = (far - near >= 2 * HEADER_REACH) & (far - near <= _WIDEST_NARROW_STRIP)
    fits &= middle_m <= min(MAX_SHIFT_M, HEADER_REACH * width_m)
    shift_m[rows[fits]] = middle_m[fits]
    return shift_m


def _stretches(
    layer: _LayerLocator, place_m: Vectors, shape: Indices, axis: complex, width_m: float
) -> Indices:
    """Number the stretches of one pass under one treatment. A gap in the log does not end one."""
    step_m, treatment = np.diff(place_m), layer.treatment[shape]
    follows = (np.diff(treatment) == 0) & (np.abs((step_m / axis).imag) < width_m / 2)
    gaps = np.flatnonzero(follows & (np.abs(step_m) > LEAD_IN_M))
    for share in (0.25, 0.5, 0.75):
        between = layer.treatment_at(place_m[gaps] + share * step_m[gaps])
        follows[gaps] &= between == treatment[gaps]
    return np.cumsum(np.append(False, ~follows))[: len(place_m)]


def _edge_axis(polygons: np.ndarray) -> complex:
    """Average the directions of the edges. Four times the angle is the same for all four sides."""
    corners_m, ring = shapely.get_coordinates(shapely.get_rings(polygons), return_index=True)
    edges_m = np.diff(corners_m @ [1, 1j])[np.diff(ring) == 0]
    return complex(np.exp(0.25j * np.angle(np.abs(edges_m) @ np.exp(4j * np.angle(edges_m)))))


def _half_width_m(log: KDTree) -> float:
    """Estimate how far a log's point reaches: half the spacing of its passes, and a margin.

    Between passes, the distance to the nearest point is spread evenly from 0 to half the spacing.
    """
    random = np.random.default_rng(0)
    around_m = random.uniform(-MAX_WIDTH_M / 2, MAX_WIDTH_M / 2, (_PROBES, 2))
    distance_m, _ = log.query(random.choice(log.data, _PROBES) + around_m)
    return 2.3 * float(np.median(distance_m))


def _headings(cleaned: CleanedField, row: Indices, place_m: Vectors) -> tuple[Vectors, Flags]:
    """Return unit vectors of travel, and whether each points forwards or just along the pass.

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
    """Average the headings, without the headlands. Doubling the angles makes opposites agree."""
    axis = np.exp(0.5j * np.angle(np.sum(ahead**2)))
    along = np.abs((ahead / axis).imag) < np.sin(np.radians(30))
    return complex(np.exp(0.5j * np.angle(np.sum(ahead[along] ** 2))) if along.any() else axis)
