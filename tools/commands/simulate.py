"""`yieldstream simulate`"""

import signal
import sys
from contextlib import ExitStack, closing
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ...stream.crops import CROPS, find_crop
from ...stream.errors import SettingsError
from ...stream.inputs.pace import check_rate
from ...stream.inputs.wires import Wire
from ...stream.reasons import Reason
from ..options import option, pairs, with_settings

if TYPE_CHECKING:
    from ...firmware_sim.faults import Faults
    from ...firmware_sim.real_route import RealRoute
    from ...firmware_sim.scenario import Scenario

_RANGES = {
    "mean_kg_ha": (0, 300_000),
    "lon": (-180, 180),
    "lat": (-80, 84),
    "machines": (1, 8),
    "delay_s": (-120, 120),
    "noise_pct": (0, 200),
    "drift_m": (0, 100),
    "strip_effect_pct": (-100, 1000),
    "mixing_s": (0, 30),
    "returns_pct": (0, 50),
    "fast_error_pct": (0, 100),
    "slow_error_pct": (0, 100),
    "gain_drift_pct": (0, 100),
    "day_step_pct": (-90, 1000),
    "uncut_strips": (0, 20),
    "calibration_error_pct": (-90, 1000),
    "bend": (-0.5, 0.5),
    "calibration_loads": (0, 20),
}
"""The allowed ranges of the options that `Scenario` does not check itself."""
_OF_MACHINES = ("delay_s", "mixing_s", "returns_pct")
_SET_BY_A_ROUTE = (
    *("hectares", "lon", "lat", "machines", "rate_hz", "drift_m"),
    *("uncut_strips", "calibration_loads"),
)


def scenario_options(
    seed: Annotated[int, option("N", "Draws the field, and all that is not set below.")] = 0,
    realistic: Annotated[
        bool, typer.Option("--realistic", help="Draw errors like those of real monitors.")
    ] = False,
    hectares: Annotated[float | None, option("H", "The field's size.")] = None,
    crop: Annotated[str | None, option("NAME", "The crop.")] = None,
    mean_kg_ha: Annotated[float | None, option("KG_HA", "Its usual yield.")] = None,
    lon: Annotated[float | None, option("DEGREES", "The field's longitude.")] = None,
    lat: Annotated[float | None, option("DEGREES", "Its latitude.")] = None,
    machines: Annotated[int | None, option("N", "Combines that share the field.")] = None,
    delay_s: Annotated[float | None, option("S", "The flow's lag, in all of them.")] = None,
    width_m: Annotated[float | None, option("W", "The header's width.")] = None,
    rate_hz: Annotated[float | None, option("HZ", "Records a second.")] = None,
    noise_pct: Annotated[float | None, option("PCT", "The flow sensor's white noise.")] = None,
    drift_m: Annotated[float | None, option("M", "The position's drift; 0 is RTK.")] = None,
    strip_effect_pct: Annotated[float | None, option("PCT", "A strip trial's effect.")] = None,
    mixing_s: Annotated[float | None, option("S", "How long grain blends in a combine.")] = None,
    returns_pct: Annotated[float | None, option("PCT", "Grain that goes round again.")] = None,
    fast_error_pct: Annotated[float | None, option("PCT", "Flow error lasting seconds.")] = None,
    slow_error_pct: Annotated[float | None, option("PCT", "Flow error lasting 30 s.")] = None,
    gain_drift_pct: Annotated[float | None, option("PCT", "Drift of the sensor's gain.")] = None,
    days: Annotated[int | None, option("N", "Days that the harvest takes.")] = None,
    day_step_pct: Annotated[
        float | None, option("PCT", "How much higher the sensor reads on the second day.")
    ] = None,
    unlogged_pct: Annotated[float | None, option("PCT", "Passes cut but not logged.")] = None,
    uncut_strips: Annotated[int | None, option("N", "Strips of grass left uncut.")] = None,
    calibration_error_pct: Annotated[
        float | None, option("PCT", "How much too high all sensors read.")
    ] = None,
    bend: Annotated[float | None, option("B", "The sensors read flow ** (1 + B).")] = None,
    calibration_loads: Annotated[
        int | None, option("N", "Loads that each combine cuts at different speeds.")
    ] = None,
) -> dict[str, Any]:
    fixed = {name: value for name, value in locals().items() if value is not None}
    for name, (low, high) in _RANGES.items():
        if not low <= fixed.get(name, low) <= high:
            raise SettingsError(f"--{name.replace('_', '-')} must be from {low} to {high:,}")
    return fixed


@with_settings(fixed=scenario_options)
def simulate(
    fixed: dict[str, Any],
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE.csv]", help="Where to write the log.")
    ] = None,
    serial: Annotated[
        bool, typer.Option("--serial", help="Play on a port instead, and print its name.")
    ] = False,
    route: Annotated[
        Path | None, option("LOG", "Cut the crop along the route of this real yield log.")
    ] = None,
    truth: Annotated[Path | None, option("FILE", "Write the true map as a GeoTIFF.")] = None,
    tickets: Annotated[
        Path | None, option("FILE.csv", "Write the weighed loads, for --weighed.")
    ] = None,
    tanks: Annotated[
        int | None, option("N", "Ordinary tanks on the tickets: 4, or 0 beside calibration loads.")
    ] = None,
    scenes: Annotated[Path | None, option("DIR", "Write a season of satellite scenes.")] = None,
    wire: Annotated[Wire, typer.Option(help="What the monitor speaks.")] = "csv",
    can_dialect: Annotated[
        Literal["isobus", "deere", "case"], typer.Option(help="Whose CAN messages.")
    ] = "isobus",
    rate: Annotated[float, option("X", "Times real speed, 1 by default; 0 is flat out.")] = 1,
    socket: Annotated[
        bool, typer.Option("--socket", help="A loopback socket, not a pseudo-terminal.")
    ] = False,
    udp: Annotated[
        bool, typer.Option("--udp", help="UDP on loopback, for --wire yieldflo; implies --nmea.")
    ] = False,
    nmea: Annotated[
        bool, typer.Option("--nmea", help="Send the position on a second port, for --gnss.")
    ] = False,
    fault: Annotated[
        list[str] | None,
        option("KIND=CHANCE", "Per record: flip, drop, noise, restart, silence, unplug."),
    ] = None,
) -> None:
    """Harvest a simulated field whose true yield is known, into a file or down a port."""
    if serial == (file is not None):
        raise SettingsError("give either a file to write, or --serial")
    if udp and not (serial and wire == "yieldflo" and rate):
        raise SettingsError("--udp needs --serial, --wire yieldflo and a --rate above 0")
    for name in _SET_BY_A_ROUTE:
        if route and name in fixed:
            raise SettingsError(f"--{name.replace('_', '-')} cannot be given: --route sets it")
    if route and route.resolve() in (path.resolve() for path in (file, truth, tickets) if path):
        raise SettingsError(f"{route} cannot be both read and written")
    if tanks is not None and not (tickets and tanks >= 0):
        raise SettingsError("--tanks needs --tickets, and a number from 0 up")
    check_rate(rate)
    faults = _faults(fault)
    from ...firmware_sim import harvest
    from ...firmware_sim.monitor import Monitor
    from ...firmware_sim.ports import UdpLine, open_line

    # A wire comes from one machine.
    one_machine = (serial or wire != "csv") and "machines" not in fixed
    real_route = _read_route(route, fixed, one_machine) if route else None
    asked: dict[str, Any] = ({"machines": 1} if one_machine else {}) | fixed
    if wire == "yieldflo":
        asked = {"rate_hz": 1.0, "logs_header_up": True} | asked  # It sends all the time.
    if route and not fixed.get("day_step_pct"):
        asked.setdefault("days", 1)  # It keeps its own nights, and gets no others.
    simulated = harvest.simulate(_scenario(**asked), real_route)
    scenario = simulated.scenario
    monitor = Monitor(wire, can_dialect, 1 / scenario.rate_hz, faults, scenario.seed)
    for path in filter(None, (file, truth, tickets)):
        path.parent.mkdir(parents=True, exist_ok=True)
    if truth:
        simulated.write_truth(truth)
    if tickets:
        tanks = (0 if scenario.calibration_loads else 4) if tanks is None else tanks
        simulated.tickets(tanks).to_csv(tickets, index=False, lineterminator="\n")
    if scenes:
        from ...firmware_sim.scenes import write_scenes

        write_scenes(simulated, scenes)
    summary = f"{len(simulated.log):,} records of {scenario.crop} on {scenario.hectares:g} ha"
    if file is None:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        with ExitStack() as stack:
            line = stack.enter_context(closing(UdpLine() if udp else open_line(socket)))
            gnss = stack.enter_context(closing(open_line(socket))) if nmea or udp else None
            print(*(each.name for each in (line, gnss) if each), sep="\n", flush=True)
            print(f"{summary} will play once `listen --wire {wire}` opens it.", file=sys.stderr)
            monitor.play(simulated.records(), line, rate, gnss)
        return
    if wire == "csv" and not fault:
        simulated.write_csv(file)
    else:
        monitor.capture(simulated.records(), file)
    print(f"{file}: {summary}")


def _scenario(seed: int, realistic: bool, machines: int | None = None, **fixed: Any) -> "Scenario":
    from ...firmware_sim.scenario import Scenario

    if "crop" in fixed:
        if (crop := find_crop(fixed["crop"])) is None:
            raise SettingsError(f"unknown crop {fixed['crop']!r}: choose from {', '.join(CROPS)}")
        fixed = {"mean_kg_ha": 0.4 * crop.max_kg_ha} | fixed | {"crop": crop.name}
    of_machines = {name: fixed.pop(name) for name in _OF_MACHINES if name in fixed}
    drawn = (Scenario.realistic if realistic else Scenario.random)(seed, **fixed)
    if fixed.get("day_step_pct") and "days" not in fixed:
        drawn = replace(drawn, days=max(drawn.days, 2))
    fleet = drawn.with_machines(machines or len(drawn.machines)).machines
    return replace(drawn, machines=tuple(replace(machine, **of_machines) for machine in fleet))


def _read_route(path: Path, fixed: dict[str, Any], one_machine: bool) -> "RealRoute":
    """The route of the log's largest field."""
    from ...firmware_sim.real_route import RealRoute
    from ...offline.fields import split_fields
    from ...offline.readers import read

    found = split_fields(read(path, crop=fixed.get("crop")))
    field = max(found, key=lambda each: len(each.records))
    if len(found) > 1:
        print(f"{path} holds {len(found)} fields: following {field.name}.", file=sys.stderr)
    numbers, names = field.machines
    used = (field.set_aside == Reason.KEPT) & ((numbers == 0) | (not one_machine))
    records = field.records.assign(machine=[names[number] for number in numbers])
    return RealRoute(records[used], fixed.get("width_m"))


def _faults(given: list[str] | None) -> "Faults":
    from ...firmware_sim.faults import Faults

    try:
        return Faults(**{kind: float(chance) for kind, chance in pairs(given, "--fault").items()})
    except (TypeError, ValueError):
        kinds = ", ".join(field.name for field in fields(Faults))
        raise SettingsError(f"--fault takes one of {kinds}, as in flip=0.01") from None
