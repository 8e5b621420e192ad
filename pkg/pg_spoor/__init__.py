"""Usage mining inside PostgreSQL: the driver."""

from pg_spoor.api import Spoor
from pg_spoor.base.queries import query

__all__ = ["Spoor", "query"]
