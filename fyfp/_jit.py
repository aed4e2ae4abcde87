"""How kernels are compiled and cached.

A kernel is a plain Python function. Numba compiles it only as part of a driver, on the driver's first
call; with ``NUMBA_DISABLE_JIT=1`` the same source runs as it stands.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Division by zero gives inf, as in NumPy. Without Numba's runtime a kernel cannot allocate, and a slice
# costs no reference count. There is no fastmath: it would erase compensated sums and tests for inf.
_OPTIONS = {"error_model": "numpy", "_nrt": False}

_PACKAGE = Path(__file__).parent
_SOURCES = sorted([Path(__file__), *_PACKAGE.glob("_kernels/*.py"), *_PACKAGE.glob("regularizers/*.py")])
# Numba's cache watches only the driver's own file, so every driver is named after all the kernel sources.
# They are read on import: a later edit must not give its name to the code that is already loaded.
_FINGERPRINT = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:16]


def _watched(function: Function) -> Function:
    if Path(function.__code__.co_filename).parent.name not in ("_kernels", "regularizers"):
        raise RuntimeError(f"{function.__name__} lies outside the sources that the compile cache watches")
    return function


def kernel(function: Function) -> Function:
    """Make a function callable from compiled code."""
    register_jitable(**_OPTIONS)(_watched(function))
    return function


def inlined(function: Function) -> Function:
    """Make a function a kernel that is always inlined, so that a loop around it can be vectorised."""
    register_jitable(forceinline=True, **_OPTIONS)(_watched(function))
    return function


def replaces(plain: Callable[..., Any]) -> Callable[[Function], Function]:
    """Use the decorated function in compiled code wherever the source calls `plain`."""

    def register(tuned: Function) -> Function:
        options = {"forceinline": True, **_OPTIONS}
        overload(plain, jit_options=options, strict=False)(lambda *_: tuned)
        return inlined(tuned)

    return register


def reads(ndim: int, dtype: str = "float64") -> Any:
    """The type of an input array. Writable arrays convert to it, so one compilation serves both."""
    return numba.types.Array(getattr(numba.types, dtype), ndim, "C", readonly=True)


def writes(ndim: int, dtype: str = "float64") -> Any:
    """The type of an output array."""
    return numba.types.Array(getattr(numba.types, dtype), ndim, "C")


SCALAR = numba.types.float64
INTEGER = numba.types.int64


def compile_driver(driver: Function, around: Callable[..., Any], *signature: Any) -> Callable[..., Any]:
    """Compile `driver`, a loop around the kernel `around`, for one signature, or load it from the cache."""
    if numba.config.DISABLE_JIT:
        return np.errstate(all="ignore")(driver)
    owner = around.__module__.rpartition(".")[2]
    driver.__qualname__ = f"{driver.__name__}_{owner}_{around.__name__}_{_FINGERPRINT}"
    options = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    try:
        compiled = numba.njit(cache=True, **options)(_watched(driver))
    except RuntimeError:  # No folder is writable.
        compiled = numba.njit(**options)(driver)
    compiled.compile(signature)
    compiled.disable_compile()
    return compiled  # type: ignore[no-any-return]
