"""Reads sessions, trains skip-gram vectors on them and stores those."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import fields
from typing import Any

import numpy as np

from spoor_kernels.arrays import Array, Bools, Columns, concatenate, take
from spoor_kernels.bridge import Database, entry
from spoor_kernels.embeddings import corpus, literals, skipgram
from spoor_kernels.errors import BadData, DamagedModel
from spoor_kernels.sorting import sorted_chunks
from spoor_kernels.wire import array_literal, unpack_array

ROWS_IN_MEMORY = 500_000
VALUES_AT_ONCE = 300_000
LARGEST_WEIGHT = 1e4

STORE = """
INSERT INTO spoor._embeddings (version_id, token, event, count, norm, vector, context)
SELECT $1, token, event, count, norm, vector::real[],
       substr($5, (place::integer - 1) * $6::integer + 1, $6::integer)
FROM ROWS FROM (unnest($2::integer[]), unnest($3::float8[]), string_to_table($4, E'\\n'))
    WITH ORDINALITY AS given (token, norm, vector, place)
JOIN {vocabulary} USING (token)
"""
EARLIER = "SELECT * FROM spoor._next_embeddings($1, $2, $3)"


@entry
def train(
    db: Database,
    version_id: int,
    earlier: int | None,
    given: dict[str, Any],
    source: str,
    columns: dict[str, str],
    vocabulary: str,
) -> dict[str, int]:
    """Tokens are the ranks of the rows of `vocabulary`, in which those of `earlier` come first."""
    db.rows("SELECT spoor._check_embedding_settings($1::jsonb)", json.dumps(given))
    settings = skipgram.Settings(*(given[field.name] for field in fields(skipgram.Settings)))
    known = _vocabulary(db, vocabulary)
    size = len(known["count"])
    rows = _tokens(db, source, columns, known["hash"], settings.seed)
    packed, trained, sessions = corpus.pack(rows, size)
    if not sessions and earlier is None:
        raise BadData(
            "no session has two events to learn from",
            f"Only events that reach min_count {given['min_count']} count. "
            "Check that the session column groups the rows.",
        )

    matrices = skipgram.initial_matrices(size, settings, db.tick)
    if earlier is not None:
        trained[: _restore(db, earlier, matrices, settings.dimensions)] = True
    if sessions:
        reported = time.monotonic()
        with closing(skipgram.train(packed, known["count"] * trained, matrices, settings)) as spans:
            for epoch in spans:
                db.tick()
                if time.monotonic() > reported + 2:
                    db.progress(f"epoch {epoch + 1} of {settings.epochs}")
                    reported = time.monotonic()
    _store(db, version_id, vocabulary, known["token"], trained, matrices, settings.dimensions)
    return {"used": len(packed), "sessions": sessions, "vocabulary": int(trained.sum())}


def _vocabulary(db: Database, table: str) -> Columns:
    columns = {
        "token": ("token", "integer"),
        "hash": ("hashtextextended(event, 0)", "bigint"),
        "count": ("count", "bigint"),
    }
    chunks = list(db.read(table, columns))
    if not chunks or min(chunk["count"].min() for chunk in chunks) < 1:
        raise DamagedModel("it has no events, or a count below one")
    known = concatenate(chunks)
    return take(known, np.argsort(known["token"]))


def _tokens(
    db: Database, source: str, columns: Mapping[str, str], hashes: Array, seed: int
) -> Iterator[Columns]:
    """The known events in order, with the sessions shuffled by the seed."""
    wanted = {"session": (columns["actor"], "bigint")}
    if "seconds" in columns:
        wanted["seconds"] = (columns["seconds"], "float8")
    wanted["id"] = (columns["id"], "bigint")
    wanted["token"] = (f"hashtextextended({columns['event']}, 0)", "bigint")
    tokens = np.argsort(hashes).astype(np.int32)
    hashes = hashes[tokens]
    # Multiplying by an odd number permutes 64-bit integers, so no two sessions merge.
    shuffle = np.random.default_rng([seed % 2**64, 2]).integers(2**63) | 1

    def known_rows() -> Iterator[Columns]:
        for chunk in db.read(source, wanted, columns["usable"]):
            place = np.searchsorted(hashes[:-1], chunk["token"])
            if (is_known := hashes[place] == chunk["token"]).any():
                chunk |= {"token": tokens[place], "session": chunk["session"] * shuffle}
                yield take(chunk, is_known)

    return sorted_chunks(known_rows(), list(wanted), db.tick, db.scratch_folder, ROWS_IN_MEMORY)


def _restore(db: Database, version_id: int, matrices: tuple[Array, Array], dimensions: int) -> int:
    """Copy a version's rows to the top of the matrices, and count them."""
    size, last = 0, -(2**31) - 1
    while rows := db.rows(EARLIER, version_id, last, VALUES_AT_ONCE // dimensions):
        for row in rows:
            try:
                vector = unpack_array(row["vector"], "real")
            except BadData as error:
                raise DamagedModel("a vector is not a list of numbers") from error
            if len(vector) != dimensions or len(row["context"]) != 4 * dimensions:
                raise DamagedModel(f"a vector does not have {dimensions} dimensions")
            if size == len(matrices[0]) - 1:
                raise DamagedModel("it has more vectors than events")
            both = np.stack([vector, np.frombuffer(row["context"], "<f4")])
            if not (np.abs(both) < LARGEST_WEIGHT).all():
                raise DamagedModel("a vector holds a number that is huge or not finite")
            matrices[0][size, :dimensions], matrices[1][size, :dimensions] = both
            size, last = size + 1, row["token"]
    return size


def _store(
    db: Database,
    version_id: int,
    vocabulary: str,
    tokens: Array,
    trained: Bools,
    matrices: tuple[Array, Array],
    dimensions: int,
) -> None:
    db.rows(f"CREATE INDEX ON {vocabulary} (token)")
    step = VALUES_AT_ONCE // max(dimensions, 30)
    for rows in np.split(np.flatnonzero(trained), range(step, trained.sum(), step)):
        vectors, contexts = (np.ascontiguousarray(each[rows, :dimensions]) for each in matrices)
        if not (np.abs(vectors) < LARGEST_WEIGHT).all():
            raise BadData("training diverged", "Use a smaller window_size or fewer negatives.")
        db.rows(
            STORE.format(vocabulary=vocabulary),
            version_id,
            array_literal(tokens[rows]),
            array_literal(np.linalg.norm(vectors.astype(np.float64), axis=1)),
            literals.array_lines(vectors).tobytes().decode(),
            contexts.astype("<f4").tobytes(),
            4 * dimensions,
        )
