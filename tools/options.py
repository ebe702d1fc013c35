"""Options that several commands share, and the settings file that can stand in for any option."""

import difflib
import functools
import inspect
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from ..stream.errors import SettingsError
from ..stream.inputs.read_options import ReadOptions

Command = Callable[..., None]


def option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


Inputs = Annotated[
    list[Path],
    typer.Argument(metavar="INPUT...", help="Journals, yield files, zips or folders of them."),
]
Out = Annotated[Path, option("DIR", "The folder for the results.", "--out")]
Jobs = Annotated[int | None, option("N", "Cores to use; all by default.")]
Boundaries = Annotated[
    Path | None, option("FILE", "Field polygons, which override names and ground.")
]


def read_options(
    crop: Annotated[str | None, option("NAME", "The crop, where the data does not tell.")] = None,
    crs: Annotated[
        str | None, option("EPSG:N", "The coordinates' system, if not degrees.", "--crs")
    ] = None,
    yield_column: Annotated[str | None, option("NAME", "The column that holds the yield.")] = None,
    yield_unit: Annotated[str | None, option("UNIT", "kg/ha, t/ha, bu/ac, lb/ac...")] = None,
    bushel_lb: Annotated[
        float | None, option("LB", "The monitor's bushel, if not the crop's usual one.")
    ] = None,
    standard_moisture_pct: Annotated[
        float | None, option("PCT", "What dry means; by default the crop's trade standard.")
    ] = None,
    column: Annotated[
        list[str] | None, option("QUANTITY=NAME[:UNIT]", "Say what a column holds. Repeatable.")
    ] = None,
    columns: Annotated[
        str | None, option("NAME,...", "The columns, in order, of text with no header line.")
    ] = None,
    date_order: Annotated[str | None, option("dmy|mdy|ymd", "How to read 03/04/2024.")] = None,
    year: Annotated[
        int | None, option("YYYY", "The harvest year, where the clock was wrong or missing.")
    ] = None,
) -> ReadOptions:
    return ReadOptions(
        crop=crop,
        crs=crs,
        yield_column=yield_column,
        yield_unit=yield_unit,
        standard_moisture_pct=standard_moisture_pct,
        columns=pairs(column, "--column"),
        header=tuple(name.strip() for name in columns.split(",")) if columns else (),
        date_order=date_order,
        year=year,
        bushel_lb=bushel_lb,
    )


def pairs(given: Iterable[str] | None, flag: str) -> dict[str, str]:
    """The values of a repeatable NAME=VALUE option."""
    found = {}
    for text in given or ():
        name, equals, value = text.partition("=")
        if not equals:
            raise SettingsError(f"{flag} takes NAME=VALUE, not {text!r}")
        found[name.strip()] = value.strip()
    return found


def with_settings(**groups: Callable[..., Any]) -> Callable[[Command], Command]:
    """Give a command `--settings`, and whole groups of options.

    A group is a function of options, such as `read_options`. The command line shows the group's
    options, and the command's parameter of the group's name gets what the function returns.
    """

    def decorate(command: Command) -> Command:
        members = {name: inspect.signature(group).parameters for name, group in groups.items()}

        @functools.wraps(command)
        def run(**values: Any) -> None:
            del values["settings"]
            made = {
                name: group(**{member: values.pop(member) for member in members[name]})
                for name, group in groups.items()
            }
            command(**values, **made)

        own = inspect.signature(command).parameters
        keyword = inspect.Parameter.KEYWORD_ONLY
        shown = [
            *(own[name] for name in own if name not in groups),
            *(parameter for group in members.values() for parameter in group.values()),
            inspect.Parameter("settings", keyword, default=None, annotation=_SettingsFile),
        ]
        vars(run)["__signature__"] = inspect.Signature([p.replace(kind=keyword) for p in shown])
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
        return run

    return decorate


def _load_settings(context: typer.Context, path: Path | None) -> None:
    """Make the file's values the defaults, so that they are checked like typed ones."""
    if path is None:
        return
    from ..stream.inputs.text.lines import encoding_of

    try:
        data = path.read_bytes()
        table = tomllib.loads(data.decode(encoding_of(data), "replace").lstrip("\ufeff"))
    except (OSError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(f"cannot read the settings in {path}: {error}") from None
    own = _by_flag(context.command)
    # One file can serve all commands, so only a key that none of them knows is a mistake.
    commands = getattr(context.find_root().command, "commands", {}).values()
    known = set(own).union(*map(_by_flag, commands))
    context.default_map = {}
    for key, value in table.items():
        flag = key.lower().replace("_", "-")
        if flag not in known:
            close = difflib.get_close_matches(flag, known, n=1)
            hint = f": did you mean {close[0]!r}?" if close else ""
            raise SettingsError(f"{path}: no option is named {key!r}{hint}")
        if flag in own:
            context.default_map[own[flag].name] = _as_typed(own[flag], value, path)


def _by_flag(command: Any) -> dict[str, Any]:
    return {
        flag.removeprefix("--"): parameter
        for parameter in command.params
        for flag in parameter.opts
        if flag.startswith("--")
    }


def _as_typed(parameter: Any, value: Any, path: Path) -> str | list[str]:
    if isinstance(value, dict):
        value = [f"{name}={entry}" for name, entry in value.items()]
    texts = [str(entry) for entry in (value if isinstance(value, list) else [value])]
    if parameter.metavar in ("FILE", "DIR") and texts != ["-"]:
        texts = [str(path.parent / text) for text in texts]
    if parameter.multiple:
        return texts
    if isinstance(value, list):
        return ",".join(texts)
    return texts[0]


_SettingsFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="A TOML file whose keys are option names. Typed options win.",
        callback=_load_settings,
        is_eager=True,
    ),
]
