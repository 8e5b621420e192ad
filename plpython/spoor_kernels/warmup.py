"""Fills numba's cache at install, so that no user's call waits for the compiler."""

import importlib
from pathlib import Path

from spoor_kernels.bridge import Database


def warm_all(db: Database) -> None:
    """Call `warm()` in the `warmup` module of each package that has one."""
    for path in sorted(Path(__file__).parent.glob("*/warmup.py")):
        # Not db.progress: that calls a function which the schema's owner can replace.
        db.tick()
        importlib.import_module(f"spoor_kernels.{path.parent.name}.warmup").warm()
