"""Writing prescriptions into the folders where a terminal looks for them."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from ..outputs.staging import staged, withdraw, written
from .isoxml import MOST_TASK_FILE_BYTES, TASK_FILE, write_tasks
from .prescription import Prescription
from .shapefile import write_shapefile
from .terminals import TERMINALS, Terminal
from .units import RateUnit

COMMAND = "prescribe"


class Stick(NamedTuple):
    names: list[str]
    """What the terminal lists each prescription as."""
    warnings: list[str]


def write_stick(
    out: Path,
    top: Path,
    terminal: Terminal,
    prescriptions: Sequence[Prescription],
    names: Sequence[str],
    product: str,
    unit: RateUnit,
) -> Stick:
    """Write the terminal's files, and remove an earlier run's so that none is loaded by mistake.

    `top` is the stage of `out` itself, for the files that go at the top of the stick.
    `names` are the prescriptions' short names.
    """
    listed_as, warnings = [], []
    with ExitStack() as stages:
        for folder in terminal.folders:
            stage = top
            if folder:
                (out / folder).parent.mkdir(exist_ok=True)
                stage = stages.enter_context(staged(out / folder, COMMAND, out))
            if terminal.format == "isoxml":
                listed_as = write_tasks(stage, prescriptions, names, product, unit)
                if (stage / TASK_FILE).stat().st_size > MOST_TASK_FILE_BYTES:
                    warnings.append(
                        f"{TASK_FILE} is over 2 MB, which some terminals refuse: prescribe for "
                        "fewer fields at a time."
                    )
            else:
                pairs = zip(names, prescriptions, strict=True)
                listed_as = [write_shapefile(stage / name, each, terminal) for name, each in pairs]
    others = {folder for each in TERMINALS.values() for folder in each.folders}
    for folder in (out / name for name in others - {"", *terminal.folders}):
        if written(folder, COMMAND):
            withdraw(folder, COMMAND)
            with suppress(OSError):
                folder.parent.rmdir()
    return Stick(listed_as, warnings)
