"""Which of a field's records each edit means, and the verdicts that follow."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...stream.arrays import Flags, Floats, Indices, Reasons
from ...stream.corrections.settings import EVERY_MACHINE
from ...stream.geo import to_metres
from ...stream.reasons import Reason
from ..model.cleaned import CleanedField
from ..model.field import Field
from .file import Edit

_SAME_PLACE_M, _SAME_TIME_S = 1.0, 1.0
"""Another export of a log may round degrees to five decimals, and times to whole seconds."""
_SAME_PLACE_UNTIMED_M = 0.1
"""Tolerance for records without times. It is tight, as other harvests run on the same lines."""
_ON_FIELD_M = 2.0
"""A point this near a record is on that field's ground, even if it belongs to another harvest."""
_NO_USE = (Reason.NO_POSITION, Reason.NO_YIELD, Reason.DUPLICATE)


class FieldEdits(NamedTuple):
    """The edits that apply to one field, in order, each with its records."""

    edits: list[tuple[Edit, Indices]]
    warnings: list[str]

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for edit, _ in self.edits for name, value in edit.settings.items()}

    @property
    def record_counts(self) -> dict[str, int]:
        """How many records each edit found, by its digest."""
        return {edit.digest: len(rows) for edit, rows in self.edits}

    def verdicts(self, cleaned: CleanedField) -> Reasons:
        """The protocol's reasons, overruled. The last edit of a record decides.

        A record that the protocol removed as well keeps the protocol's reason.
        """
        reasons = cleaned.reasons.copy()
        usable = ~np.isin(reasons, _NO_USE) & np.isfinite(cleaned.yield_kg_ha)
        removed = np.where(reasons == Reason.KEPT, Reason.BY_HAND, reasons)
        for edit, rows in self.edits:
            if edit.action == "keep":
                reasons[rows[usable[rows]]] = Reason.KEPT
            elif edit.action == "remove":
                reasons[rows] = removed[rows]
            elif edit.action == "reset":
                reasons[rows] = cleaned.reasons[rows]
        return reasons


def match_edits(field: Field, edits: Sequence[Edit]) -> FieldEdits:
    """Find each edit's records. Those that are set aside, as on the road, are never edited.

    `field` edits are passed over: they were applied before the field was found.
    """
    matched, edits = FieldEdits([], []), [edit for edit in edits if edit.action != "field"]
    if not edits:
        return matched
    import shapely

    on = np.flatnonzero(field.set_aside == Reason.KEPT)
    lon, lat, time_s = (field.numbers(name)[on] for name in ("lon", "lat", "time_s"))
    for edit in edits:
        west, south, east, north = np.add(edit.bounds, [-1e-4, -1e-4, 1e-4, 1e-4])
        near = np.flatnonzero((lon >= west) & (lon <= east) & (lat >= south) & (lat <= north))
        timed = edit.time_s is not None and np.isfinite(time_s).any()
        # A record's own time is surer than the year, which `--year` can change.
        other_year = not timed and edit.year and field.year and edit.year != field.year
        if not len(near) or other_year:
            continue
        if shapely.get_dimensions(edit.shape) == 2:
            found = near[shapely.intersects_xy(edit.shape, lon[near], lat[near])]
            applies = len(found) > (len(on) / 2 if edit.action == "settings" else 0)
            is_missed = not applies
        else:
            found = near[_at_points(field, on[near], edit, time_s[near] if timed else None)]
            # Points on other ground do not count against it: the field may have been split.
            here = 0 if timed and len(found) else _points_on(field, on[near], edit)
            applies = len(found) > here / 2
            is_missed = here > shapely.get_num_coordinates(edit.shape) / 2
        if applies:
            if edit.settings and shapely.get_dimensions(edit.shape) == 0:
                edit = edit._replace(settings=for_machines(edit.settings, edit, field))
            matched.edits.append((edit, on[found]))
        elif is_missed and _was_made_for(edit, field):
            matched.warnings.append(
                f"An edit ({edit.action}) was made on this field, but its records are not in this "
                "log at the same place and time, so it was not applied."
            )
    return matched


def unmatched_edits(
    edits: Sequence[Edit], file_name: str, record_counts: Iterable[Mapping[str, int]]
) -> list[str]:
    """Warnings for the edits that found no record, or only some, in all the fields together."""
    found = sum(map(Counter, record_counts), Counter[str]())
    idle = [str(number) for number, edit in enumerate(edits, 1) if not found[edit.digest]]
    warnings = [
        f"{file_name}, feature {number}: only {found[edit.digest]:,} of its {len(edit.time_s):,} "
        "points match a record in place and time."
        for number, edit in enumerate(edits, 1)
        if edit.action != "settings"
        and edit.time_s is not None
        and 0 < found[edit.digest] < len(edit.time_s)
    ]
    if idle:
        warnings.append(
            f"These features of {file_name} match no record: {', '.join(idle)}. "
            "Check their position and CRS, their `year` and their `time_s`."
        )
    return warnings


def for_machines(settings: Mapping[str, Any], edit: Edit, field: Field) -> dict[str, Any]:
    """Fit an edit's delays and gains to the machines that the field has now.

    The edit's property `machines` lists those that it was made for. A lone machine may be named
    after a file that has been renamed, and a part that was split off may lack some machines.
    """
    machines, fitted = field.machines[1], dict(settings)
    earlier = edit.feature["properties"].get("machines")
    earlier = list(map(str, earlier)) if isinstance(earlier, list) else []
    for key in ("delay_s", "gain"):
        values = settings.get(key)
        if not isinstance(values, Mapping) or EVERY_MACHINE in values:
            continue
        if set(machines) < set(earlier):
            gone = set(earlier) - set(machines)
            fitted[key] = {name: value for name, value in values.items() if name not in gone}
        elif len(values) == len(machines) == 1 and len(earlier) <= 1:
            fitted[key] = dict(zip(machines, values.values(), strict=True))
    return fitted


def _was_made_for(edit: Edit, field: Field) -> bool:
    return edit.feature["properties"].get("field") == field.name and edit.year == field.year


def _points_on(field: Field, rows: Indices, edit: Edit) -> int:
    """Count the edit's points that lie on the ground of these records."""
    from scipy.spatial import KDTree

    points = _points_m(field, edit)
    tree = KDTree(np.column_stack([field.x_m[rows], field.y_m[rows]]), balanced_tree=False)
    away_m = tree.query(points[np.isfinite(points).all(axis=1)], distance_upper_bound=_ON_FIELD_M)
    return int(np.isfinite(away_m[0]).sum())


def _points_m(field: Field, edit: Edit) -> Floats:
    import shapely

    return np.column_stack(to_metres(field.epsg).transform(*shapely.get_coordinates(edit.shape).T))


def _at_points(field: Field, rows: Indices, edit: Edit, time_s: Floats | None) -> Flags:
    """Flag the record nearest to each point in place and time, and any that tie with it."""
    from scipy.spatial import KDTree

    points = [_points_m(field, edit)]
    records, reach = [field.x_m[rows], field.y_m[rows]], _SAME_PLACE_UNTIMED_M
    if time_s is not None and edit.time_s is not None:
        points.append(edit.time_s * _SAME_PLACE_M / _SAME_TIME_S)
        records.append(np.nan_to_num(time_s, nan=-1e12) * _SAME_PLACE_M / _SAME_TIME_S)
        reach = _SAME_PLACE_M * np.sqrt(2)
    wanted = np.column_stack(points)
    wanted = wanted[np.isfinite(wanted).all(axis=1)]
    tree = KDTree(np.column_stack(records), balanced_tree=False, compact_nodes=False)
    nearest = tree.query(wanted, distance_upper_bound=reach)[1]
    taken = KDTree(tree.data[nearest[nearest < tree.n]], balanced_tree=False)
    return np.isfinite(taken.query(tree.data, distance_upper_bound=1e-6)[0])
