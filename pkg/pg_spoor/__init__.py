"""Usage mining inside PostgreSQL: the driver."""

from pg_spoor.api import Spoor, query

__all__ = ["Spoor", "query"]
