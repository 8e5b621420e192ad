"""What the PL/Python functions for sessions do: read, compute, write."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from spoor_kernels.arrays import Array, Ints
from spoor_kernels.bridge import Database, entry
from spoor_kernels.errors import KernelError
from spoor_kernels.sessions import ngrams, scoring, streams, traces
from spoor_kernels.threads import ahead
from spoor_kernels.wire import array_literal, unpack_array

EPOCH_OF_TRACES = 1_767_225_600  # 2026-01-01 UTC


def fit_level(
    db: Database, tokens: bytes, bins: bytes, marks: bytes, order: int, rounds: int, gated: bool
) -> object:
    from spoor_kernels.sessions import hidden

    if not 2 <= order <= 8 or rounds < 0:
        raise KernelError(f"cannot fit order {order} in {rounds} rounds")
    return hidden.fit(*_unpack_stream(tokens, bins, marks), order, rounds, gated, db.tick)


def level_scores(db: Database, level: str, tokens: bytes, bins: bytes, marks: bytes) -> object:
    from spoor_kernels.sessions import hidden

    stream = _unpack_stream(tokens, bins, marks)
    return hidden.level_scores(hidden.Level.parse(json.loads(level)), *stream).tolist()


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
) -> dict[str, int] | None:
    if not 0 <= margin <= block_size or block_size < 1:
        raise KernelError(f"a block of {block_size} events cannot have a margin of {margin}")
    stream = streams.read_stream(db, version_id, source, columns, "splitting")
    blocks = streams.reporting(db, streams.blocks(stream, block_size, margin))
    if parameters.get("method") == "surprisal":
        model = scoring.backoff_model(db, version_id, parameters)
        _write_surprisals(db, model, blocks, target)
        return None
    score, session, unknown = scoring.scorer(db, version_id, parameters), 0, 0
    for block, scores in ahead(lambda block: (block, score(block)), blocks, db.tick):
        unknown += int(np.count_nonzero(block.events["token"][block.core] == 0))
        ids = block.events["id"][block.core]
        rows = scoring.sessions_of(ids, scores, parameters.get("slope"), session)
        db.write(target, rows, chances="confidence")
        session = rows["session"][-1]
    return {"unknown_events": 0 if parameters["method"] == "timeout" else unknown}


@entry
def count_ngrams(
    db: Database, version_id: int, source: str, columns: dict[str, str], order: int, target: str
) -> None:
    stream = streams.read_stream(db, version_id, source, columns, "training")
    runs, counts = np.empty((0, order + 1), np.int64), np.empty(0, np.int64)
    run = ", ".join(f"c{k}" for k in range(order))

    def flush() -> None:
        rows = {f"c{k}": runs[:, k] for k in range(order + 1)} | {"count": counts}
        db.insert(target, rows, f"ARRAY[{run}], c{order} = 1, count")

    for block in streams.reporting(db, streams.blocks(stream, 500_000, order)):
        found, seen = ngrams.count_runs(
            block.events["token"], block.events["mark"] > 0, block.core, order
        )
        runs, counts = ngrams.distinct_rows(list(np.r_[runs, found].T), np.r_[counts, seen])
        if len(runs) > 200_000:  # The caller adds up what is written more than once.
            flush()
            runs, counts = runs[:0], counts[:0]
    flush()


def generate(db: Database, given: dict[str, int]) -> Iterator[list[str]]:
    checked = db.value("SELECT spoor._trace_shape($1::jsonb)", json.dumps(given))
    shape = traces.Shape(**json.loads(checked))
    names = np.array(traces.event_names(shape), object)
    done = 0
    for chunk in traces.generate(given["sessions"], shape, given["seed"]):
        size = len(chunk["event"])
        micros = np.rint((chunk["seconds"] + EPOCH_OF_TRACES) * 1e6).astype(np.int64)
        yield [
            array_literal(np.arange(done + 1, done + size + 1)),
            array_literal(chunk["actor"]),
            array_literal(micros),
            "{" + ",".join(names[chunk["event"]].tolist()) + "}",
            array_literal(chunk["session"]),
        ]
        done += size


def _write_surprisals(
    db: Database, model: ngrams.BackoffModel, blocks: Iterator[streams.Block], target: str
) -> None:
    carried = np.zeros(2)
    for block in blocks:
        events, core = block.events, block.core
        bits = model.surprisals(events["token"], events["mark"])[-1][core]
        entropy = ngrams.running_means(bits, events["mark"][core] > 0, carried)
        db.write(target, {"id": events["id"][core], "surprisal": bits, "entropy": entropy})


def _unpack_stream(tokens: bytes, bins: bytes, marks: bytes) -> tuple[Ints, Ints, Array]:
    """SQL counts bins from 1."""
    stream = unpack_array(tokens, "bigint"), *(unpack_array(x, "integer") for x in (bins, marks))
    if (
        len({len(each) for each in stream}) != 1
        or not 1 <= stream[1].min() <= stream[1].max() <= 25
    ):
        raise KernelError("a stream needs a token, a bin from 1 to 25 and a mark for each event")
    return stream[0], stream[1].astype(np.int64) - 1, stream[2]
