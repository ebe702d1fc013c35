"""Draft `field` edits: rename a field, correct its crop or width, split it, or join it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import shapely

from ...stream.arrays import Flags, Floats, Indices
from ...stream.crops import crop_name
from ...stream.errors import SettingsError
from ...stream.geo import offsets_m, to_metres
from ...stream.reasons import Reason
from ..batch.field import BatchField
from ..edits.file import checked_statement
from ..model.bounds import overlapping
from ..model.field import Field
from ..model.shapes import in_degrees
from .draft_outlines import outline, share_on_same_ground
from .drafts import Draft, Kind, home_of, new_draft
from .editing import FieldPreview, anchor_rows, field_feature, rows_on

_JOIN_WITHIN_M = 5_000
_MOST_ON_SAME_GROUND = 0.5
"""A field with more than this share of its records among another's was cut on the same ground."""
_MOST_PIECES = 20
"""A selection that needs more separate outlines is scattered, and not a piece of ground."""
_LONGEST_EDGE_M = 100
"""A longer edge that is straight in metres would bend in degrees."""


def joinable(source: BatchField, fields: Collection[BatchField]) -> list[BatchField]:
    """Return the fields of the same year nearby, the nearest first."""
    own = source.plan
    others = [each for each in fields if each.plan.year == own.year and each.plan.name != own.name]
    away_m = [np.hypot(*offsets_m(f.plan.lon, f.plan.lat, own.lon, own.lat)) for f in others]
    return [others[n] for n in np.argsort(away_m) if away_m[n] <= _JOIN_WITHIN_M]


class FieldDrafter:
    """Makes the `field` drafts of one field, which follow on those that it has already."""

    def __init__(
        self, preview: FieldPreview, fields: Mapping[str, BatchField], drafts: Sequence[Draft]
    ) -> None:
        self._field, self._source = preview.field, preview.source
        self._fields = fields
        self._drafts = [draft for draft in drafts if draft.edit.action == "field"]
        self._own = [each for each in self._drafts if each.home == home_of(preview.source)]

    def rename(self, name: str) -> Draft:
        self._refuse_after_join()
        return self._draft("rename", self._unsplit_rows(), {"name": self._free(name, True)})

    def correct_crop(self, crop: str) -> Draft:
        if not (name := crop_name(None, crop.strip())):
            raise SettingsError("type the crop's name")
        return self._draft("crop", rows_on(self._field), {"crop": name})

    def correct_width(self, width_m: float) -> Draft:
        return self._draft("width", rows_on(self._field), {"width_m": round(width_m, 4)})

    def split(self, rows: Indices, name: str) -> Draft:
        rows = np.intersect1d(rows, rows_on(self._field))
        if not len(rows):
            raise SettingsError("lasso the part to split off first")
        if np.isin(self._unsplit_rows(), rows).all():
            raise SettingsError("the whole field is selected: to rename it, change its name")
        return self._draft("split", rows, {"name": self._free(name)})

    def join(self, folder: str) -> Draft:
        """The joined field has the other's name and crop."""
        self._refuse_after_join()
        other = self._fields.get(folder)
        if not other or not joinable(self._source, [other]):
            raise SettingsError("choose a nearby field of the same year to join")
        if any(draft.note.folder == folder for draft in self._drafts):
            raise SettingsError(f"save or discard the edits of {other.saved.name} first")
        crop = {"crop": other.plan.crop} if other.plan.crop else {}
        is_same_crop = other.plan.crop == self._field.crop and not self._has("crop")
        stated = {"name": name_without_year(other)} | ({} if is_same_crop else crop)
        return self._draft("join", self._unsplit_rows(), stated, other)

    def _has(self, kind: Kind) -> bool:
        return any(draft.note.kind == kind for draft in self._own)

    def _refuse_after_join(self) -> None:
        """A new name for one of two fields that are about to be joined would part them again."""
        joined = {d.edit.stated["name"] for d in self._drafts if d.note.kind == "join"}
        if self._has("join") or name_without_year(self._source) in joined:
            raise SettingsError("this field is about to be joined: save or undo that first")

    def _free(self, name: str, is_own_free: bool = False) -> str:
        """Refuse a name that is in use, since one name in one year makes one field."""
        if not (name := " ".join(name.split())):
            raise SettingsError("type a name for the field")
        year = self._field.year
        same_year = [each for each in self._fields.values() if each.plan.year == year]
        same_year = [f for f in same_year if not (is_own_free and f.plan is self._source.plan)]
        drafts = [
            d
            for d in self._drafts
            if not (d.note.kind == "rename" and is_own_free and d.home == home_of(self._source))
        ]
        taken = [own for each in same_year for own in (each.saved.name, name_without_year(each))]
        taken += [d.edit.stated.get("name", "") for d in drafts if d.edit.year == year]
        if name.casefold() in map(str.casefold, taken):
            raise SettingsError(f"there is already a field {name}: choose another name, or join it")
        return name

    def _unsplit_rows(self) -> Indices:
        rows = rows_on(self._field)
        for split in (draft.edit.shape for draft in self._own if draft.note.kind == "split"):
            rows = rows[~shapely.intersects_xy(split, *_degrees(self._field, rows).T)]
        return rows

    def _draft(
        self, kind: Kind, rows: Indices, stated: dict[str, Any], joined: BatchField | None = None
    ) -> Draft:
        try:
            field, stated = self._field, checked_statement(stated)
        except ValueError as error:
            raise SettingsError(str(error)) from None
        is_whole = len(rows) == len(rows_on(field))
        meant = [_degrees(field, rows)]
        others = [_degrees(field, np.setdiff1d(rows_on(field), rows))]
        others.append(_degrees(field, field.set_aside == Reason.OUTSIDE_BOUNDARY))
        for source in self._neighbours(joined):
            (part,) = source.load()
            on = _degrees(part, rows_on(part))
            others.append(_degrees(part, part.set_aside == Reason.OUTSIDE_BOUNDARY))
            # The parts of one field on several moisture bases share its plan.
            if source.plan.name == self._source.plan.name:
                meant += [on] if is_whole else []
                continue
            if (
                share_on_same_ground(self._metres(meant[0]), self._metres(on))
                > _MOST_ON_SAME_GROUND
            ):
                raise SettingsError(
                    f"{part.name} was cut on the same ground in the same year, "
                    "so no outline can hold one field without the other"
                )
            (meant if joined and source.plan.name == joined.plan.name else others).append(on)
        polygon = self._polygon(np.vstack(meant), np.vstack(others), is_whole)
        rings = shapely.get_rings(shapely.get_parts(polygon))
        if kind == "split" and len(rings) > _MOST_PIECES + len(rows) / 100:
            raise SettingsError("the selection is scattered: lasso one piece of ground")
        feature = {
            "type": "Feature",
            "properties": {"action": "field", **stated},
            "geometry": shapely.geometry.mapping(polygon),
        }
        anchors = field_feature(field, "reset", anchor_rows(rows))
        return new_draft(kind, self._source, feature, anchors=anchors)

    def _neighbours(self, joined: BatchField | None) -> list[BatchField]:
        """Return the other fields whose records an outline with this field's year could take."""
        year, own = self._field.year, self._source
        fields = [
            each
            for each in self._fields.values()
            if each.saved.folder != own.saved.folder
            and (not year or each.plan.year in (year, None))
        ]
        bounds = [each.bounds for each in fields]
        near = {n for each in (own, joined) if each for n in overlapping(each.bounds, bounds)}
        return [fields[n] for n in sorted(near)]

    def _polygon(self, meant: Floats, others: Floats, is_whole: bool) -> Any:
        boundary = self._field.boundary if is_whole else None
        drawn = outline(self._metres(meant), self._metres(others), boundary)
        polygon = in_degrees(drawn.segmentize(_LONGEST_EDGE_M), self._field.epsg)
        polygon = shapely.set_precision(shapely.make_valid(polygon), 1e-9)
        if not shapely.intersects_xy(polygon, *meant.T).all():
            raise SettingsError("no outline holds just these records: draw one in a GIS instead")
        return polygon

    def _metres(self, degrees: Floats) -> Floats:
        return np.column_stack(to_metres(self._field.epsg).transform(*degrees.T))


def _degrees(field: Field, rows: Indices | Flags) -> Floats:
    return np.column_stack([field.numbers("lon")[rows], field.numbers("lat")[rows]])


def name_without_year(field: BatchField) -> str:
    """Return the name to state for a field. The other years of its ground are called after it."""
    plan = field.plan
    return (plan.stem == plan.ground_stem and plan.ground) or plan.name
