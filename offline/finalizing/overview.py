"""The top of a folder of maps: the summary and the page that cover all its fields."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, TypedDict

from ..batch.one_field import unknown_machines
from ..cleaning.settings import CleanSettings
from ..edits.file import EDITS
from ..edits.matching import unmatched_edits
from ..model.harvest import SourceInfo
from ..outputs.publishing import write_json
from ..outputs.saved import SUMMARY
from ..outputs.staging import is_intact, log_warning, read_json, staged
from ..outputs.summary import FieldSummary, as_json, nothing_kept
from ..outputs.task_totals import compare_totals, counted_tasks
from .field_folder import WrittenField
from .folder import MapsFolder
from .options import Given, Options, as_typed
from .planning import natural_order
from .results import TOP_OWNER, earlier_states, note_checksums
from .surveys import version


class FolderSummary(TypedDict):
    """What `summary.json` holds. docs/cleaning.md describes the keys."""

    version: str
    settings: dict[str, Any]
    fields: list[FieldSummary]
    earlier_fields: list[str]
    failed: list[dict[str, str]]
    warnings: list[str]
    task_totals: list[dict[str, Any]]
    sources: list[dict[str, Any]]


def write_overview(
    folder: MapsFolder, made: Mapping[str, list[WrittenField]], own: set[str], given: Given | None
) -> FolderSummary:
    """`own` are the folders of this run's fields, and `given` its options.

    A command that only reads has none. It leaves a summary whose fields are right as it is.
    """
    states = [*(state for parts in made.values() for state in parts), *earlier_states(folder, made)]
    states.sort(key=lambda state: natural_order(state.summary["name"]))
    fields: list[FieldSummary] = [state.summary for state in states]
    own_fields = [state.summary for state in states if state.folders[0] in own]
    logs, batch = folder.index.logs, folder.batch
    latest = folder.index.runs[-1].options if folder.index.runs else {}
    options = Options.of(latest | {"units": folder.units()})
    counted = [task for log in logs for task in counted_tasks(log.name, log.info)]
    sources = {log.name: log.info for log in logs}
    sources |= {info.name: info for info in batch.sources if not info.records}
    summary = FolderSummary(
        version=version(),
        settings=options.as_json(),
        fields=fields,
        earlier_fields=[state.summary["folder"] for state in states if state.folders[0] not in own],
        failed=[*batch.failed, *field_failures(own_fields)],
        warnings=[*batch.warnings, *_idle_edits(folder, states), *_idle(given or {}, own_fields)],
        task_totals=compare_totals(counted, fields, [state.tasks for state in states]),
        sources=[_described(name, info) for name, info in sources.items()],
    )
    summary = as_json(summary)
    is_right = given is None and read_json(folder.path / SUMMARY).get("fields") == summary["fields"]
    if not (is_right and is_intact(folder.path, TOP_OWNER, read_through=False)):
        with staged(folder.path, TOP_OWNER, folder.store.work, log_warning) as stage:
            write_json(stage / SUMMARY, summary)
            if options.output.report and fields:
                from ..outputs.reports.season import season_page

                page = season_page(summary, [state.thumbnail for state in states], folder.path)
                (stage / "report.html").write_text(page, encoding="utf-8")
    note_checksums(folder.path, [field["folder"] for field in fields])
    return summary


def field_failures(fields: Sequence[FieldSummary]) -> list[dict[str, str]]:
    """The fields that have no map, or whose weighed total could not be used."""
    return [
        {"field": field["name"], "error": f"field {field['name']}: {cause}"}
        for field in fields
        if (cause := nothing_kept(field) or field.get("failure"))
    ]


def idle_settings(settings: CleanSettings, fields: Sequence[FieldSummary]) -> list[str]:
    """Warnings for the settings that had no effect."""
    machines = {machine for field in fields for machine in field["delay_s"]}
    return settings.warnings() + unknown_machines(settings, machines)


def _idle(given: Given, fields: Sequence[FieldSummary]) -> Iterator[str]:
    """A field may have its protocol from an earlier run, and settings of its own from an edit."""
    protocols = sorted({field.get("settings", {}).get("protocol", "auto") for field in fields})
    cleanings = (Options.of(given | {"protocol": name}).cleaning for name in protocols)
    yield from dict.fromkeys(text for each in cleanings for text in idle_settings(each, fields))
    for field in fields:
        for name in sorted(given.keys() & (field.get("edits") or {}).get("settings", {})):
            yield (
                f"{as_typed(name, given[name])} had no effect on {field['name']}, whose own "
                f"setting in {EDITS} overrules it: change that in `yieldstream review`."
            )


def _idle_edits(folder: MapsFolder, states: Sequence[WrittenField]) -> list[str]:
    found = [folder.field_edit_records, *(state.edited_records for state in states)]
    drawn = folder.drawn[-1] if folder.drawn else []
    return unmatched_edits(drawn, "--edits", found) + unmatched_edits(folder.edits, EDITS, found)


def _described(name: str, source: SourceInfo) -> dict[str, Any]:
    described = {key: value for key, value in asdict(source).items() if key != "journal_spans"}
    return described | {"name": name}
