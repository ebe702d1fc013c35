"""Run one task for each field, and gather the failures."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ..model.harvest import SourceInfo
from .field import BatchField
from .workers import Failure, Progress, Workers

Result = TypeVar("Result")

_WORTH_PROCESSES_RECORDS = 250_000
"""Starting processes takes about a second. For less work than this, one process is faster."""
FIELD_COST_RECORDS = 4_000
"""The time that a field takes however small it is, as a number of records."""


class Batch:
    """The fields that a command works on, and what it has to tell the user."""

    def __init__(self, workers: Workers, progress: Progress | None = None) -> None:
        self.workers = workers
        self.progress: Progress = progress or (lambda stage, done, total: None)
        self.fields: list[BatchField] = []
        self.sources: list[SourceInfo] = []
        """What reading this command's own logs showed."""
        self.notices: list[str] = []
        """What was done to a folder of maps that the user would not expect."""
        self.failed: list[dict[str, str]] = []
        """Each failure has a `source` or a `field`, and an `error` that names it and the cause."""

    @property
    def warnings(self) -> list[str]:
        return [*(text for info in self.sources for text in source_warnings(info)), *self.notices]

    def run(
        self,
        stage: str,
        action: Callable[..., Result],
        fields: Sequence[BatchField] | None = None,
        field_cost_records: int = FIELD_COST_RECORDS,
    ) -> list[tuple[BatchField, Result]]:
        """Call `action(field, threads=N)` for each field. Those that fail go to `failed`."""
        fields = self.fields if fields is None else fields
        results = self.run_tasks(stage, action, fields, fields, field_cost_records)
        return [(fields[place], result) for place, result in results.items()]

    def run_tasks(
        self,
        stage: str,
        action: Callable[..., Result],
        fields: Sequence[BatchField],
        tasks: Sequence[Any],
        field_cost_records: int = FIELD_COST_RECORDS,
    ) -> dict[int, Result]:
        """Call `action` with each field's own task. The results are keyed by the tasks' indices."""
        # The largest first, so that no core is left alone with one at the end.
        order = sorted(range(len(fields)), key=lambda place: -fields[place].records)
        rest = sum(fields[place].records + field_cost_records for place in order[1:])
        ordered, large = [tasks[place] for place in order], rest > _WORTH_PROCESSES_RECORDS
        results = self.workers.results(stage, action, ordered, large, self.progress)
        done = {}
        for place, result in sorted(zip(order, results, strict=True), key=lambda pair: pair[0]):
            if isinstance(result, Failure):
                name, sources = fields[place].plan.name, ", ".join(sorted(fields[place].sources))
                failure = {"field": name, "error": f"field {name} (from {sources}): {result.cause}"}
                self.failed += [failure] * (failure not in self.failed)
            else:
                done[place] = result
        return done


def source_warnings(source: SourceInfo) -> list[str]:
    damage = f"{source.damaged:,} damaged lines or frames could not be read as records."
    return [
        f"{source.name}: {text}" for text in (*source.warnings, *[damage] * bool(source.damaged))
    ]
