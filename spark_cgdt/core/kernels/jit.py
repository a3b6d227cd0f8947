"""Compiles kernels."""

import inspect
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numba
from numba.extending import register_jitable

from spark_cgdt.core.kernels.cache import cached
from spark_cgdt.core.kernels.linking import LinkedOnly

Kernel = Callable[..., Any]
# Without numba's runtime there is no reference counting, which would dominate the work on small nodes.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_HELPER_OPTIONS = {**_OPTIONS, "pipeline_class": LinkedOnly}


def kernel(function: Kernel) -> Kernel:
    """Compile a function that Python calls."""
    return cached(numba.njit(**_OPTIONS)(function))


def helper(function: Kernel) -> Kernel:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_HELPER_OPTIONS)(function)


def inlined(function: Kernel) -> Kernel:
    """Compile a helper into its callers, where passing the arguments would cost more than the work."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_HELPER_OPTIONS)(function)


def inline_all(module: ModuleType) -> None:
    """Let kernels call the functions of a plain module."""
    for _, function in inspect.getmembers(module, inspect.isfunction):
        if function.__module__ == module.__name__:
            register_jitable(forceinline=True, **_HELPER_OPTIONS)(function)


def switch(functions: Sequence[Kernel]) -> Kernel:
    """Return a helper that calls the function at a place. A pointer to it could not be inlined."""
    first = functions[0]
    if len(functions) == 1:
        return inlined(lambda place, argument: first(argument))
    rest = switch(functions[1:])
    return inlined(lambda place, argument: first(argument) if place == 0 else rest(place - 1, argument))
