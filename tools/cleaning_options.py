"""The cleaning options, derived from the settings' declarations."""

from collections.abc import Iterator
from dataclasses import Field
from inspect import Parameter, Signature
from typing import Annotated, Any

import typer

from ..offline.cleaning.settings import CleanSettings
from ..stream.corrections.settings import EVERY_MACHINE, Setting
from ..stream.errors import SettingsError
from .options import option


def clean_settings(**given: Any) -> CleanSettings:
    """Make the settings from the options' values, as typer parsed them."""
    values = {}
    for field, setting in CleanSettings.declared():
        value = given[setting.option or field.name]
        if field.default_factory is dict:
            value = _by_machine(value or [], _flag(field, setting))
        elif field.default == ():
            value = value or ()
        values[field.name] = value
    return CleanSettings(**values)


def _by_machine(texts: list[str], flag: str) -> dict[str, float]:
    values = {}
    for text in texts:
        machine, _, number = text.rpartition("=")
        try:
            values[machine.strip() or EVERY_MACHINE] = float(number)
        except ValueError:
            raise SettingsError(f"{flag} takes MACHINE=NUMBER, not {text!r}") from None
    return values


def _flag(field: Field[Any], setting: Setting) -> str:
    return "--" + (setting.option or field.name).replace("_", "-")


def _parameters() -> Iterator[Parameter]:
    for field, setting in CleanSettings.declared():
        annotation: Any
        if field.default is False:
            annotation = Annotated[bool, typer.Option(_flag(field, setting), help=setting.help)]
        elif field.default is None:
            annotation = Annotated[float | None, option(setting.metavar, setting.help)]
        else:
            annotation = Annotated[list[str] | None, option(setting.metavar, setting.help)]
        yield Parameter(
            setting.option or field.name,
            Parameter.KEYWORD_ONLY,
            default=False if field.default is False else None,
            annotation=annotation,
        )


vars(clean_settings)["__signature__"] = Signature(list(_parameters()))
