"""Checks of a twin that is read back from JSON, since compiled code checks no bounds."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from spoor_kernels.arrays import Array
from spoor_kernels.errors import DamagedModel

LARGEST = 1e12


@contextmanager
def parsing() -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise DamagedModel("a part is missing, or is not a list of numbers") from error


def require(holds: object, fault: str) -> None:
    if not holds:
        raise DamagedModel(fault)


def in_range(name: str, values: Array, low: float, high: float) -> Array:
    require(((low <= values) & (values <= high)).all(), f"{name} is out of range")
    return values


def numbers(name: str, given: list[float], kind: type, low: float, high: float) -> Array:
    return in_range(name, np.fromiter(given, kind), low, high)
