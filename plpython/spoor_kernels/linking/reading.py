"""Reads statements with hashes in place of their values."""

from collections.abc import Iterator, Mapping

import numpy as np

from spoor_kernels.arrays import Columns
from spoor_kernels.bridge import Database
from spoor_kernels.linking.statements import VALUE_COLUMNS
from spoor_kernels.linking.values import read_values
from spoor_kernels.threads import ahead


def read_statements(
    db: Database, source: str, columns: Mapping[str, str], others: Mapping[str, tuple[str, str]]
) -> Iterator[Columns]:
    """Chunks in no order. `seconds` is when a statement ended, and a label of 0 is none."""
    wanted = {
        "id": (columns["id"], "bigint"),
        "seconds": (columns["seconds"], "float8"),
        "duration": (columns.get("duration", "0"), "float8"),
        "template": (f"hashtextextended({columns['event']}, 0)", "bigint"),
        "statement": (columns.get("statement", "''"), "joined text"),
        **others,
    }
    if "label" in columns:
        wanted["label"] = (f"coalesce(hashint8extended({columns['label']}, 1), 0)", "bigint")

    def completed(chunk: Columns) -> Columns:
        size = len(chunk["id"])
        values = read_values(chunk.pop("statement"), size).view(np.int64)
        chunk.setdefault("label", np.zeros(size, np.int64))
        if columns.get("ts_marks") == "start":
            chunk["seconds"] = chunk["seconds"] + chunk["duration"]
        return chunk | dict(zip(VALUE_COLUMNS, values.T, strict=True))

    return ahead(completed, db.read(source, wanted, columns["usable"]), db.tick)
