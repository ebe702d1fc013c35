"""What `listen` and `replay` share: their options, and the status display and signals."""

import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated

import typer

from ..stream.errors import SettingsError
from .options import option

if TYPE_CHECKING:
    from ..stream import FilterSettings, Rig, Status
    from ..stream.live.seat import Seat
    from ..stream.live.session import SessionCounts
    from .cab.pin import PinGuard

Journal = Annotated[Path, option("DIR", "The folder that keeps every record.", "--journal")]
Verdicts = Annotated[Path | None, option("FILE", "Write verdicts as JSON Lines; - is stdout.")]
Maps = Annotated[Path | None, option("DIR", "Keep each field's map and totals in this folder.")]
NoCorrect = Annotated[
    bool, typer.Option("--no-correct", help="Judge and map the yields as they were logged.")
]
Http = Annotated[
    str | None, option("[HOST:]PORT", "Serve the cab page; on loopback unless a host is given.")
]


def rig_options(
    machine: Annotated[
        str | None, option("NAME", "The machine, where the data does not name it.")
    ] = None,
    width_m: Annotated[
        float | None, option("W", "The header's width, where the data does not give it.")
    ] = None,
    antenna_offset_m: Annotated[
        str, option("X,Y", "The antenna is X m right of the header's middle, and Y m ahead.")
    ] = "0,0",
    flow_factor: Annotated[float, option("X", "Multiplies the flow from CAN or YieldFlo.")] = 1.0,
) -> "Rig":
    from ..stream import Rig

    offset_m = two_numbers(antenna_offset_m, "--antenna-offset-m", "0,-3.5")
    return Rig(machine, width_m, offset_m, flow_factor)


def two_numbers(text: str, flag: str, example: str) -> tuple[float, float]:
    try:
        first, second = map(float, text.split(","))
    except ValueError:
        raise SettingsError(f"{flag} takes two numbers, as in {example}, not {text!r}") from None
    return first, second


def rule_options(
    radius_m: Annotated[float, option("M", "Neighbours lie within this; 40 by default.")] = 40.0,
    iqrs: Annotated[float, option("N", "Flag outside median ± N IQR; 2.5 by default.")] = 2.5,
) -> "FilterSettings":
    from ..stream import FilterSettings

    return FilterSettings(radius_m, iqrs)


@contextmanager
def watched(
    http: str | None, is_live: bool, seat: "Seat | None" = None, guard: "PinGuard | None" = None
) -> Iterator[tuple["Status | None", Event]]:
    """Gives the status that the page and the terminal show, and the event that a signal sets."""
    from ..stream import Status
    from .cab.terminal import show_status

    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    status = Status() if http or is_live or sys.stderr.isatty() else None
    with ExitStack() as stack:
        if status and http:
            from .cab.server import serve_cab, serve_cab_when_free

            if is_live:
                stack.enter_context(serve_cab_when_free(http, status, seat, guard, _print_address))
            else:
                _print_address(stack.enter_context(serve_cab(http, status)))
        if status:
            stack.enter_context(show_status(status, log_alerts=is_live))
        yield status, stop


def _print_address(url: str) -> None:
    print(f"Cab page: {url}", file=sys.stderr)


def print_summary(summary: "SessionCounts", verdicts: Path | None) -> None:
    from .cab.terminal import summary_text

    print(summary_text(summary), file=sys.stderr if str(verdicts) == "-" else sys.stdout)
