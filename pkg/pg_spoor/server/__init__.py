"""A private PostgreSQL with PL/Python, set up on first use."""

from pg_spoor.server.cluster import EmbeddedServer, default_home

__all__ = ["EmbeddedServer", "default_home"]
