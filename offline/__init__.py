"""After harvest: read, sort into fields, clean, grid, export, validate, report."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import clean, finalize
    from .exports.run import export
    from .prescriptions.run import prescribe
    from .readers import read
    from .readers.inspection import inspect_inputs as inspect
    from .trials.run import trial
    from .validation.run import validate
    from .zoning.run import zones

__all__ = [
    "clean",
    "export",
    "finalize",
    "inspect",
    "prescribe",
    "read",
    "trial",
    "validate",
    "zones",
]

_HOMES = {
    "clean": (".api", "clean"),
    "export": (".exports.run", "export"),
    "finalize": (".api", "finalize"),
    "inspect": (".readers.inspection", "inspect_inputs"),
    "prescribe": (".prescriptions.run", "prescribe"),
    "read": (".readers", "read"),
    "trial": (".trials.run", "trial"),
    "validate": (".validation.run", "validate"),
    "zones": (".zoning.run", "zones"),
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts fast."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, attribute = _HOMES[name]
    return getattr(import_module(module, __name__), attribute)
