"""Linked sessions: the requests of a query log whose statements hop between connections."""
