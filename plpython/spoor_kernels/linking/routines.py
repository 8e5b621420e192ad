"""What the SQL functions for linked sessions ask of Python: read, compute, write."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from spoor_kernels.arrays import Columns, Floats, Ints, concatenate
from spoor_kernels.bridge import Database, entry
from spoor_kernels.errors import KernelError
from spoor_kernels.linking import applications
from spoor_kernels.linking.reading import read_statements
from spoor_kernels.linking.statements import BEGINS, ENDS
from spoor_kernels.linking.windows import Windows
from spoor_kernels.sessions.streams import Block, blocks, reporting
from spoor_kernels.sorting import sorted_chunks
from spoor_kernels.threads import ahead, aside

THREADS = 2


@entry
def train(
    db: Database, version_id: int, source: str, columns: dict[str, str], windows: str | None
) -> dict[str, Any]:
    """The parameters and the facts for a summary. `windows` is from spoor._request_windows."""
    rows = concatenate(list(_read(db, version_id, source, columns)))
    trained = aside(partial(applications.train_each, rows, _windows(db, windows)), db.tick)
    sizes, sessions = [each.statements for each in trained], [each.sessions for each in trained]
    return {
        "parameters": applications.stored([each.application for each in trained]),
        "sampled": sum(sizes),
        "sessions": sum(sessions),
        "expected_f": np.average([each.expected_f for each in trained], weights=sessions),
        "hop_share": np.average([each.hop_share for each in trained], weights=sizes),
        "one_request_share": np.average(
            [each.one_request_share for each in trained], weights=sizes
        ),
    }


@entry
def apply(
    db: Database,
    version_id: int,
    parameters: dict[str, Any],
    source: str,
    columns: dict[str, str],
    target: str,
    block_size: int,
    margin: int,
) -> None:
    if not 0 < margin <= block_size:
        raise KernelError(f"a block of {block_size} events cannot have a margin of {margin}")
    models, windows = applications.parsed(parameters), _windows(db, parameters.get("windows"))

    def placed(block: Block) -> tuple[Block, Ints, Floats]:
        return block, *applications.place(block.events, models, windows)

    carried = np.empty(0, np.int64)
    chunks = _read(db, version_id, source, columns)
    stream = reporting(db, blocks(chunks, block_size, margin), "statements")
    for block, firsts, chances in ahead(placed, stream, db.tick, THREADS):
        ids, core = block.events["id"], block.core
        # A session that reaches back into the margin keeps the number that it has there.
        numbers = ids.copy()
        numbers[firsts[: core.start]] = carried
        sessions = numbers[firsts[core]]
        rows = {"id": ids[core], "session": sessions, "confidence": chances[core]}
        db.write(target, rows, chances="confidence")
        carried = sessions[-margin:]


def _windows(db: Database, table: str | None) -> Windows | None:
    if table is None:
        return None
    wanted = {
        "started": ("started", "float8"),
        "ended": ("ended", "float8"),
        "route": ("hashtextextended(route, 0)", "bigint"),
        "request": ("request", "bigint"),
    }
    rows = concatenate(list(db.read(table, wanted)))
    order = np.argsort(rows["request"])
    return Windows(rows["started"][order], rows["ended"][order], rows["route"][order])


def _read(
    db: Database, version_id: int, source: str, columns: Mapping[str, str]
) -> Iterator[Columns]:
    """The statements in order of pool, time and id, each with its part in a transaction."""
    rows = db.rows("SELECT * FROM spoor._transaction_statements($1)", version_id)
    begins, ends = (
        [row["hash"] for row in rows if row["begins"] == each] for each in (True, False)
    )

    def with_parts(chunk: Columns) -> Columns:
        templates = chunk["template"]
        return chunk | {
            "part": BEGINS * np.isin(templates, begins) + ENDS * np.isin(templates, ends)
        }

    others = {name: (columns.get(name, "0"), "bigint") for name in ("actor", "pool", "login")}
    others["lifetime"] = (columns.get("lifetime", "0"), "float8")
    chunks = map(with_parts, read_statements(db, source, columns, others))
    return sorted_chunks(chunks, ["pool", "seconds", "id"], db.tick, db.scratch_folder, 500_000)
