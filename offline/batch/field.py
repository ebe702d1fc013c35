"""A field that a task can be given: from logs that were just read, or from a folder of maps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...stream.arrays import Floats
from ...stream.geo import METRES_PER_DEGREE
from ..cleaning.settings import CleanSettings
from ..edits.file import Edit, parse_edits
from ..edits.matching import match_edits
from ..fields.ground.plan import FieldPlan
from ..model.cleaned import CleanedField
from ..model.field import Field
from ..model.grid import YieldMap
from ..outputs.saved import SavedField
from .one_field import finish_field
from .spill import SpilledField

Bounds = tuple[float, float, float, float]
"""West, south, east and north, in degrees."""

MARGIN_M = 50.0
"""How far a field's records may lie outside the bounds of its survey."""


class FieldMap(NamedTuple):
    name: str
    crop: str | None
    year: int | None
    basis: str
    map: YieldMap
    warnings: tuple[str, ...] = ()


class BatchField(NamedTuple):
    """Small enough to send to a worker. Each method gives one item for each moisture basis."""

    plan: FieldPlan
    records: int
    sources: set[str]
    origin: SpilledField | SavedField
    edits: Sequence[Edit] = ()

    @classmethod
    def of_spilled(cls, spilled: SpilledField) -> "BatchField":
        return cls(spilled.plan, spilled.records, spilled.sources, spilled)

    @classmethod
    def of_saved(cls, saved: SavedField, edits: Sequence[Edit]) -> "BatchField":
        """`edits` are those of its folder. Those that `--edits` gave it come first."""
        summary = saved.summary
        about = {key: summary[key] for key in ("name", "crop", "year", "lon", "lat")}
        plan = FieldPlan(**about, ground=summary.get("ground"))
        drawn = parse_edits(saved.state.get("drawn_edits", ()))
        own = [*drawn, *edits_within(saved_bounds(saved), edits)]
        return cls(plan, summary["records"], set(summary["sources"]), saved, own)

    @property
    def saved(self) -> SavedField:
        assert isinstance(self.origin, SavedField), "it is not from a folder of maps"
        return self.origin

    @property
    def spilled(self) -> SpilledField:
        assert isinstance(self.origin, SpilledField), "it is from a folder of maps"
        return self.origin

    def load(self) -> list[Field]:
        origin = self.origin
        return [origin.field()] if isinstance(origin, SavedField) else origin.load()

    def cleaned(self, settings: CleanSettings, threads: int) -> list[CleanedField]:
        return self.finish(self.load(), settings, threads)

    def finish(
        self, parts: Sequence[Field], settings: CleanSettings, threads: int
    ) -> list[CleanedField]:
        """Clean what `load` gave. A saved field has its own settings, weighed total and edits.

        Of `settings`, only those that differ from the defaults overrule a saved field's.
        """
        totals = {}
        if isinstance(saved := self.origin, SavedField):
            defaults = vars(CleanSettings())
            given = {name: own for name, own in vars(settings).items() if own != defaults[name]}
            settings = replace(saved.settings(), **given)
            totals = {saved.name: saved.weighed} if saved.weighed else {}
        return [each.cleaned for each in finish_field(parts, settings, totals, self.edits, threads)]

    def maps(self, settings: CleanSettings, threads: int) -> list[FieldMap]:
        """A saved map is only read, unless the settings or its edits have changed."""
        saved = self.origin
        if isinstance(saved, SavedField) and settings == CleanSettings() and self.is_up_to_date():
            about = (saved.summary[key] for key in ("name", "crop", "year", "basis"))
            return [FieldMap(*about, map=saved.map(), warnings=tuple(saved.summary["warnings"]))]
        return [
            FieldMap(
                each.field.name, each.field.crop, each.field.year, each.field.basis, each.map
            )._replace(warnings=(*each.field.warnings, *each.warnings))
            for each in self.cleaned(settings, threads)
        ]

    def is_up_to_date(self) -> bool:
        """Whether it is a saved field whose files were made with the edits as they are now."""
        if not isinstance(saved := self.origin, SavedField):
            return False
        digest = match_edits(saved.field(), self.edits).digest if self.edits else ""
        return digest == saved.state.get("edits_digest", "")


def saved_bounds(saved: SavedField) -> Bounds:
    """Version 0.1.0 stored none, so those of its fields are a generous guess."""
    lon, lat = saved.summary["lon"], saved.summary["lat"]
    return saved.state.get("bounds") or widened((lon, lat, lon, lat), saved.reach_m)


def widened(bounds: Bounds, margin_m: float = MARGIN_M) -> Bounds:
    west, south, east, north = bounds
    tall = margin_m / METRES_PER_DEGREE
    wide = tall / np.cos(np.radians(north))
    return west - wide, south - tall, east + wide, north + tall


def overlapping(bounds: Bounds, others: Sequence[Bounds] | Floats) -> list[int]:
    """The places of those of `others` that meet `bounds`."""
    west, south, east, north = np.reshape(others, (-1, 4)).T
    meet = (west <= bounds[2]) & (east >= bounds[0]) & (south <= bounds[3]) & (north >= bounds[1])
    return np.flatnonzero(meet).tolist()


def edits_within(bounds: Bounds, edits: Sequence[Edit]) -> list[Edit]:
    return [edits[n] for n in overlapping(widened(bounds), [edit.bounds for edit in edits])]
