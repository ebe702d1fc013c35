"""A field as a task is given it: small enough to send to a worker, which loads its records."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..cleaning.settings import CleanSettings
from ..cleaning.weighed import Total
from ..edits.file import Edit
from ..fields.ground.plan import FieldPlan
from ..model.bounds import Bounds
from ..model.cleaned import CleanedField, FieldCalibration
from ..model.field import Field
from ..model.grid import YieldMap
from ..outputs.saved import SavedField
from ..outputs.units import METRIC
from .one_field import FinishedField, finish_field


class FieldMap(NamedTuple):
    name: str
    crop: str | None
    year: int | None
    basis: str
    map: YieldMap
    warnings: tuple[str, ...] = ()


class BatchField(NamedTuple):
    """A field and all that was said about it. Its methods return one item for each moisture
    basis."""

    plan: FieldPlan
    records: int
    sources: set[str]
    load: Callable[[], list[Field]]
    bounds: Bounds = (0, 0, 0, 0)
    """The bounds of its harvested ground, to about 20 m."""
    records_digest: str = ""
    """A hash that changes whenever `load` would give other records."""
    settings: CleanSettings = CleanSettings()
    """The options that its logs were given with."""
    edits: Sequence[Edit] = ()
    totals: Sequence[Total] = ()
    calibration: FieldCalibration | None = None
    results: SavedField | None = None
    """Its files, if it is in a folder of maps. They are up to date."""

    @property
    def saved(self) -> SavedField:
        assert self.results, "it is not from a folder of maps"
        return self.results

    def finished(
        self, parts: Sequence[Field], settings: CleanSettings, threads: int
    ) -> list[FinishedField]:
        """Clean what `load` gave. Those `settings` that are not the defaults overrule its own."""
        defaults = vars(CleanSettings())
        given = {name: own for name, own in vars(settings).items() if own != defaults[name]}
        own = replace(self.settings, **given)
        return finish_field(parts, own, self.totals, self.edits, threads, self.calibration)

    def finish(
        self, parts: Sequence[Field], settings: CleanSettings, threads: int
    ) -> list[CleanedField]:
        return [each.cleaned for each in self.finished(parts, settings, threads)]

    def cleaned(self, settings: CleanSettings, threads: int) -> list[CleanedField]:
        return self.finish(self.load(), settings, threads)

    def maps(self, settings: CleanSettings, threads: int) -> list[FieldMap]:
        """A saved map is only read, unless other settings are asked for."""
        if self.results and settings == CleanSettings():
            made = [(self.results.summary, self.results.map())]
        else:
            finished = self.finished(self.load(), settings, threads)
            made = [(each.summary("", METRIC), each.cleaned.map) for each in finished]
        return [
            FieldMap(
                own["name"], own["crop"], own["year"], own["basis"], drawn, (*own["warnings"],)
            )
            for own, drawn in made
        ]
