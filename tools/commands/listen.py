"""`yieldstream listen`"""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from ...stream.inputs.read_options import ReadOptions
from ...stream.inputs.wires import Wire
from ..options import option, read_options, with_settings
from ..stream_options import (
    Http,
    Journal,
    Maps,
    NoCorrect,
    Verdicts,
    print_summary,
    rig_options,
    rule_options,
    two_numbers,
    watched,
)

if TYPE_CHECKING:
    from ...stream import FilterSettings, Rig


@with_settings(rig=rig_options, rule=rule_options, reading=read_options)
def listen(
    port: Annotated[
        str,
        typer.Argument(
            metavar="PORT", help="A device, pyserial URL, CAN interface or udp://:30100."
        ),
    ],
    journal: Journal,
    rig: "Rig",
    rule: "FilterSettings",
    reading: ReadOptions,
    wire: Annotated[Wire, typer.Option(help="What the monitor speaks.")] = "csv",
    baud: Annotated[int, typer.Option(metavar="N", help="The port's speed.")] = 115_200,
    gnss: Annotated[str | None, option("PORT", "A separate receiver that speaks NMEA.")] = None,
    gnss_baud: Annotated[int, typer.Option(metavar="N", help="That port's speed.")] = 9600,
    can_bitrate: Annotated[int, typer.Option(metavar="N", help="For SLCAN.")] = 250_000,
    can_acknowledge: Annotated[
        bool,
        typer.Option("--can-acknowledge", help="Acknowledge a YieldFlo that is alone on its bus."),
    ] = False,
    moisture_calibration: Annotated[
        str | None, option("SCALE,OFFSET", "YieldFlo's moisture % is raw × SCALE + OFFSET.")
    ] = None,
    verdicts: Verdicts = None,
    maps: Maps = None,
    no_correct: NoCorrect = False,
    http: Http = None,
    field: Annotated[str | None, option("NAME", "The field's name, from here on.")] = None,
    pin: Annotated[
        str | None,
        option("PIN", "Lets the cab page set field, crop and width, and loads.", "--pin"),
    ] = None,
    peer: Annotated[
        list[str] | None, option("URL", "Another box's cab page, to share a map. Repeatable.")
    ] = None,
) -> None:
    """Journal and flag a monitor's records as they come, until stopped."""
    from ...stream.live import listening
    from ...stream.live.seat import Seat
    from ..cab.pin import PinGuard

    calibration = None
    if moisture_calibration:
        calibration = two_numbers(moisture_calibration, "--moisture-calibration", "0.01,2")
    wiring = listening.Wiring(
        wire, baud, gnss, gnss_baud, can_bitrate, calibration, can_acknowledge
    )
    seat, guard = Seat(), None if pin is None else PinGuard(pin)
    if guard and not http:
        print("Warning: --pin has no effect without --http.", file=sys.stderr)
    with watched(http, is_live=True, seat=seat, guard=guard) as (status, stop):
        summary = listening.listen(
            port,
            journal,
            wiring=wiring,
            rig=rig,
            options=reading,
            rule=rule,
            verdicts=verdicts,
            maps=maps,
            correct=not no_correct,
            field=field,
            peers=peer or (),
            seat=seat,
            status=status,
            stop=stop,
        )
    print_summary(summary, verdicts)
