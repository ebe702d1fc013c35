"""`yieldstream demo`"""

import sys
import tempfile
from pathlib import Path

from ..options import Out


def demo(out: Out = Path("yieldstream-demo")) -> None:
    """Stream a simulated harvest through a port, finalize it, and print the report's path."""
    from ...firmware_sim.harvest import simulate
    from ...firmware_sim.monitor import Monitor
    from ...firmware_sim.scenario import Scenario
    from ...offline import finalize
    from ..cab.terminal import summary_text

    scenario = Scenario()
    _say(f"Harvesting {scenario.hectares:g} ha of simulated {scenario.crop} through a port...")
    with tempfile.TemporaryDirectory() as folder:
        journal = Path(folder, "journal")
        _say(summary_text(Monitor("frames").rehearse(simulate(scenario).records(), journal)))
        _say("Finalizing. The first run also compiles the filters...")
        finalize([journal], out=out)
    print((out / "report.html").resolve())


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
