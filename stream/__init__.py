"""On the combine: records, wire decoders, the rolling filter and the journal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .filter import FilterSettings as FilterSettings
    from .filter import StreamFilter as StreamFilter
    from .journal import JournalReader as JournalReader
    from .listening import Wiring as Wiring
    from .listening import listen as listen
    from .read_options import ReadOptions as ReadOptions
    from .record import Record as Record
    from .replaying import replay as replay
    from .rig import Rig as Rig
    from .sketch import Sketch as Sketch
    from .status import Status as Status
    from .verdict import Verdict as Verdict

# Each name is imported when it is first used, so that `--help` loads no numpy.
_MODULES = {
    "FilterSettings": "filter",
    "JournalReader": "journal",
    "ReadOptions": "read_options",
    "Record": "record",
    "Rig": "rig",
    "Sketch": "sketch",
    "Status": "status",
    "StreamFilter": "filter",
    "Verdict": "verdict",
    "Wiring": "listening",
    "listen": "listening",
    "replay": "replaying",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
