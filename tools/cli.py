"""The `yieldstream` command: gathers the commands and turns errors into messages."""

import io
import os
import sys
from typing import Annotated

import typer

from ..stream.errors import SettingsError, YieldstreamError
from .commands import (
    collect,
    demo,
    export,
    finalize,
    inspect,
    listen,
    prescribe,
    replay,
    review,
    simulate,
    trial,
    validate,
    zones,
)

app = typer.Typer(
    help="Clean a combine's yield log as it arrives, and finalize each field to a 10 m map.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    simulate.simulate,
    listen.listen,
    replay.replay,
    collect.collect,
    inspect.inspect,
    finalize.finalize,
    review.review,
    export.export,
    validate.validate,
    zones.zones,
    prescribe.prescribe,
    trial.trial,
):
    app.command()(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib import metadata

        print("yieldstream", metadata.version("yieldstream"))
        raise typer.Exit


@app.callback()
def _own_options(
    _: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_print_version)
    ] = False,
) -> None:
    pass


def main() -> None:
    # Our matrices are small, and idle threads would spin for a sixth of a replay's processor time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # On Windows a pipe has a code page, which cannot hold every field's name.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (YieldstreamError, OSError) as error:
        print(f"yieldstream: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, SettingsError) else 1)
