"""Seeded inputs whose truth is known, for the invariants and the benchmarks.

Each kind is a frozen dataclass whose fields are its knobs. A larger input has more distinct
values, and `dataclasses.replace` turns one knob while the rest of the input stays as it was.
"""

from generated.access_logs import AccessLog
from generated.events import Shop
from generated.query_logs import QueryLog

__all__ = ["AccessLog", "QueryLog", "Shop"]
