"""The one way hot loops are compiled."""

import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable)


def compiled(function: Function) -> Function:
    """Compile on first use, and keep the machine code for later runs.

    numba keeps it beside the source or, for a read-only install, in the user's cache folder.
    Where neither can be written it refuses, and each run compiles anew.
    """
    try:
        return cast(Function, njit(cache=True, nogil=True, error_model="numpy")(function))
    except RuntimeError:
        return cast(Function, njit(nogil=True, error_model="numpy")(function))


def _skip_blas_probe() -> None:
    """numba imports all of scipy.linalg to learn whether its `np.convolve` may use BLAS.

    That is an eighth of a small field's time. Told no, it uses a loop; `np.dot` is not affected.
    """
    blas = "scipy.linalg.cython_blas"
    if blas not in sys.modules:
        sys.modules[blas] = cast(ModuleType, None)
        with suppress(ImportError):
            import_module("numba.np.arraymath")
        del sys.modules[blas]


_skip_blas_probe()
