"""What the SQL functions for linked sessions ask of Python: read, compute, write."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from spoor_kernels.arrays import Columns, Floats, Ints, concatenate, take
from spoor_kernels.bridge import Database, entry
from spoor_kernels.errors import DamagedModel, KernelError
from spoor_kernels.keys import number
from spoor_kernels.linking import storage, training
from spoor_kernels.linking.model import Model
from spoor_kernels.linking.reading import read_statements
from spoor_kernels.linking.statements import BEGINS, ENDS, statements
from spoor_kernels.sessions.streams import Block, blocks, reporting
from spoor_kernels.sorting import sorted_chunks
from spoor_kernels.threads import Tick, ahead, aside

FIRST_LOOK = 12_000  # Statements that show whether sessions hop.
THREADS = 2


@entry
def train(
    db: Database, version_id: int, source: str, columns: dict[str, str], only_if_hopping: bool
) -> dict[str, Any] | None:
    """The parameters and the facts for a summary; None if sessions keep their connections."""
    rows = concatenate(list(_read(db, version_id, source, columns)))
    return aside(partial(_trained, rows, only_if_hopping), db.tick)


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
    model, trust = storage.parsed(parameters.get("links", {})), parameters.get("trust")
    if not isinstance(trust, int | float) or not 0 <= trust <= 1:
        raise DamagedModel("its trust is no share")
    carried = np.empty(0, np.int64)
    chunks = _read(db, version_id, source, columns)
    stream = reporting(db, blocks(chunks, block_size, margin), "statements")
    for block, firsts, chances in ahead(partial(_placed, model), stream, db.tick, THREADS):
        ids, core = block.events["id"], block.core
        # A session that reaches back into the margin keeps the number that it has there.
        numbers = ids.copy()
        numbers[firsts[: core.start]] = carried
        sessions = numbers[firsts[core]]
        confidence = chances[core] * np.where(sessions == ids[core], trust, 1)
        rows = {"id": ids[core], "session": sessions, "confidence": confidence}
        db.write(target, rows, chances="confidence")
        carried = sessions[-margin:]


def _trained(rows: Columns, only_if_hopping: bool, tick: Tick) -> dict[str, Any] | None:
    middle = max(len(rows["id"]) - FIRST_LOOK, 0) // 2
    look = take(rows, slice(middle, middle + FIRST_LOOK))
    if only_if_hopping and not training.sessions_hop(statements(look)[0], tick):
        return None
    log = statements(rows)[0]
    model, sessions, chances = training.train(log, tick)
    trust = training.trust(log, sessions)
    whole = np.exp(np.bincount(number(sessions)[0], np.log(chances + 1e-9)))
    return {
        "parameters": {"method": "linked", "trust": trust, "links": storage.stored(model)},
        "hop_share": training.hop_share(log, sessions),
        "sampled": len(sessions),
        "sessions": len(whole),
        "expected_f": trust * whole.mean(),
    }


def _placed(model: Model, block: Block) -> tuple[Block, Ints, Floats]:
    """For each row, the first row of its session and the chance of its link."""
    log, order = statements(block.events)
    sessions, chances = training.sessions_of(log, model)
    places = np.argsort(order)
    numbers, firsts, _ = number(sessions[places])
    return block, firsts[numbers], chances[places]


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

    others = {name: (columns.get(name, "0"), "bigint") for name in ("actor", "pool")}
    chunks = map(with_parts, read_statements(db, source, columns, others))
    return sorted_chunks(chunks, ["pool", "seconds", "id"], db.tick, db.scratch_folder, 500_000)
