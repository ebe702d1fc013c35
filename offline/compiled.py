"""Compiles the hot loops with numba, and loads them quickly on later runs."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

Function = TypeVar("Function", bound=Callable)


class _LeanCache(FunctionCache):
    """Loads machine code without first setting up the compiler, as numba's own cache does.

    That set-up imports scipy.linalg and much else, which is a sixth of a small field's whole run.
    The code needs only numba's memory allocator. If none is cached, compiling does the set-up.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with suppress(OSError):
            return self._load_overload(sig, target_context)


def compiled(function: Function) -> Function:
    """Compile on first use, and keep the machine code for later runs.

    numba keeps it beside the source or, for a read-only install, in the user's cache folder.
    Where neither can be written it refuses, and each run compiles anew.
    """
    dispatcher: Any = njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):
        dispatcher.enable_caching()
        if hasattr(FunctionCache, "_load_overload"):  # numba does not promise to keep this.
            dispatcher._cache = _LeanCache(function)
    return dispatcher
