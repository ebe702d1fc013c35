"""On the combine: records, wire decoders, the rolling filter and the journal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .flags.filter import FilterSettings as FilterSettings
    from .flags.filter import StreamFilter as StreamFilter
    from .flags.sketch import Sketch as Sketch
    from .flags.verdict import Verdict as Verdict
    from .inputs.read_options import ReadOptions as ReadOptions
    from .inputs.rig import Rig as Rig
    from .journal import JournalReader as JournalReader
    from .journal.copying.collecting import collect as collect
    from .live.listening import Wiring as Wiring
    from .live.listening import listen as listen
    from .live.replaying import replay as replay
    from .live.seat import Seat as Seat
    from .live.status import Status as Status
    from .record import Record as Record

# Each name is imported when it is first used, so that `--help` loads no numpy.
_MODULES = {
    "FilterSettings": "flags.filter",
    "JournalReader": "journal",
    "ReadOptions": "inputs.read_options",
    "Record": "record",
    "Rig": "inputs.rig",
    "Seat": "live.seat",
    "Sketch": "flags.sketch",
    "Status": "live.status",
    "StreamFilter": "flags.filter",
    "Verdict": "flags.verdict",
    "Wiring": "live.listening",
    "collect": "journal.copying.collecting",
    "listen": "live.listening",
    "replay": "live.replaying",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
