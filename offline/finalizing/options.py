"""The options of `finalize`: which were given, and which hold for a field of several runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

from ...stream.corrections.settings import EVERY_MACHINE
from ...stream.inputs.read_options import ReadOptions
from ..batch.keywords import split_settings
from ..cleaning.settings import CleanSettings
from ..model.choices import one_of
from ..outputs.records import FORMATS
from ..outputs.summary import as_json
from ..outputs.units import SYSTEMS

Given = dict[str, Any]
"""Options as JSON values under their Python names, without those that were left out."""

READING = {each.name for each in fields(ReadOptions)} - {
    each.name for each in fields(CleanSettings)
}
"""The options that act only while a log is read."""
_NOT_GIVEN = (None, {}, [], "")


@dataclass(frozen=True)
class OutputOptions:
    format: str = "gpkg"
    units: str = "metric"
    report: bool = True

    def __post_init__(self) -> None:
        for name, known in (("format", FORMATS), ("units", SYSTEMS)):
            object.__setattr__(self, name, one_of(known, getattr(self, name), name))


class Options(NamedTuple):
    """Every option with its value, given or default."""

    reading: ReadOptions
    cleaning: CleanSettings
    output: OutputOptions

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        values = {name: tuple(v) if isinstance(v, list) else v for name, v in given.items()}
        return cls(*split_settings(values, ReadOptions, CleanSettings, OutputOptions))

    def as_json(self) -> dict[str, Any]:
        return as_json(vars(self.cleaning) | vars(self.reading) | vars(self.output))


def given_options(keywords: Mapping[str, Any]) -> Given:
    """Check the keywords of a call, and keep those that say something."""
    keywords = {name: value for name, value in keywords.items() if value is not None}
    checked, defaults = Options.of(keywords).as_json(), Options.of({}).as_json()
    # The defaults of these can be asked for, to overrule an earlier run.
    choices = "protocol", "format", "units", "report"
    return {n: checked[n] for n in keywords if n in choices or checked[n] != defaults[n]}


def only_set(options: Mapping[str, Any]) -> Given:
    return {name: value for name, value in options.items() if value not in _NOT_GIVEN}


def combined(runs: Sequence[Given]) -> tuple[Given, list[str]]:
    """The options of several runs, the oldest first, and a phrase for each that is overruled."""
    joined: Given = {}
    overruled = []
    for given in runs:
        for name, value in given.items():
            before = joined.get(name, value)
            if isinstance(value, dict) and EVERY_MACHINE not in value:
                joined[name] = before | value
                before = {
                    key: before.get(key, before.get(EVERY_MACHINE, v)) for key, v in value.items()
                }
            else:
                joined[name] = value
            if (
                before != value
                and name != "report"
                and (name not in READING or name == "standard_moisture_pct")
            ):
                overruled.append(f"{as_typed(name, value)} overrules {as_typed(name, before)}")
    joined["report"] = runs[-1].get("report", True) if runs else True
    return joined, overruled


def as_typed(name: str, value: Any) -> str:
    """An option as it is written on the command line."""
    spelled = {each.name: setting.option for each, setting in CleanSettings.declared()}
    spelled |= {"columns": "column", "header": "columns"}
    flag = "--" + (spelled.get(name) or name).replace("_", "-")
    if isinstance(value, bool):
        return flag if value else flag.replace("--", "--no-")
    if isinstance(value, dict):
        return " ".join(f"{flag} {key}{'=' * bool(key)}{_text(v)}" for key, v in value.items())
    return f"{flag} {','.join(value) if isinstance(value, list) else _text(value)}"


def _text(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
