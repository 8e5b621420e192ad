"""Compiles a kernel with numba. Importing this takes most of a second, so do it late."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
R = TypeVar("R")


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """numba checks no bounds: the caller validates every index that came from a table."""
    compiled = numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    return cast("Callable[P, R]", compiled)


def inner_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """A step of a hot loop, which cannot allocate arrays.

    It is inlined and counts no references, so handing it tuples of many arrays costs nothing.
    """
    compiled = numba.njit(cache=True, nogil=True, error_model="numpy", forceinline=True, _nrt=False)
    return cast("Callable[P, R]", compiled(function))


def vector_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """A kernel whose sums may be reordered to use SIMD. It cannot allocate arrays."""
    compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=True, _nrt=False)
    return cast("Callable[P, R]", compiled(function))
