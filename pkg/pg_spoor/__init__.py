"""Usage mining inside PostgreSQL: the driver."""

from typing import TYPE_CHECKING

from pg_spoor.base.queries import query

if TYPE_CHECKING:
    from pg_spoor.api import Spoor

__all__ = ["Spoor", "query"]


def __getattr__(name: str) -> object:
    """Making Spoor's methods reads every SQL file, which the command need not wait for."""
    if name != "Spoor":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pg_spoor.api import Spoor

    return Spoor
