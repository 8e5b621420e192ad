"""Digests of 64 bits, by which an event is known again wherever it stands."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from pg_spoor.readers.arrays import TEXT, Flags, Integers, microseconds, per_distinct
from pg_spoor.readers.connections import parts_of
from pg_spoor.readers.records import ACCESS_LOG, EVENT_TABLE, QUERY_LOG, Layout
from pg_spoor.readers.tables.columns import first_id

Digests = NDArray[np.uint64]

# These bits stand for an event table's other columns, and the rest for time, actor and event.
OTHER_BITS = np.uint64((1 << 24) - 1)
SAMPLED_TEXTS = 2000


def identifying_texts(rows: pa.RecordBatch, layout: Layout) -> list[pa.Array]:
    """The event's text and whose it is, in a form that no other load can change."""
    if layout.name == ACCESS_LOG.name:
        return [rows["raw"]]
    if layout.name == QUERY_LOG.name:
        return [rows["raw"], per_distinct(rows["actor"], lambda actor: parts_of(actor)[0], TEXT)]
    return [rows[name] for name in ("raw", *([*layout.users, *layout.visitors] or ["actor"]))]


def digests_of(rows: pa.RecordBatch, layout: Layout, compared: Sequence[str]) -> Digests:
    """Of the columns that are `compared` too, one that the rows lack counts as empty."""
    times, texts = microseconds(rows["ts"]).view(np.uint64), identifying_texts(rows, layout)
    if layout.name == EVENT_TABLE.name:
        # One id stands for the row, so a column of ids that is blank or new changes nothing.
        ids = sorted([*layout.users, *layout.visitors], key=lambda name: name not in compared)
        texts = [rows["raw"], first_id([rows[name] for name in (*ids, "actor")], [])]
    main = _with_texts(scrambled(times), texts)
    others = (rows[name] if name in rows.schema.names else pa.nulls(len(rows)) for name in compared)
    return (main & ~OTHER_BITS) | (_with_texts(main, others) & OTHER_BITS)


def _with_texts(digests: Digests, columns: Iterable[pa.Array]) -> Digests:
    for column in columns:
        digests = scrambled(digests ^ _hashes(column.cast(TEXT).fill_null("").cast(pa.binary())))
    return digests


def _hashes(texts: pa.Array) -> Digests:
    """Texts that repeat are hashed once each. For a log's whole lines that would be slower."""
    first, places = texts[:SAMPLED_TEXTS], None
    if 2 * len(first.unique()) < len(first):
        encoded = texts.dictionary_encode()
        texts, places = encoded.dictionary, np.asarray(encoded.indices)
    hashes = np.fromiter(map(xxh3_64_intdigest, texts.to_numpy(zero_copy_only=False)), np.uint64)
    return hashes if places is None else hashes[places]


def scrambled(values: Digests) -> Digests:
    """The last step of SplitMix64, after which each bit depends on all."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))


def found_in(asked: Digests, known: Digests) -> Flags:
    """Each known digest answers for one that is asked, the first, so equal events stay apart."""
    found = np.zeros(len(asked), bool)
    if len(known):
        order = np.argsort(asked, kind="stable")
        asked, known = asked[order], np.sort(known)
        equals_before: Integers = np.arange(len(asked)) - asked.searchsorted(asked)
        equals_known = known.searchsorted(asked, "right") - known.searchsorted(asked)
        found[order] = equals_before < equals_known
    return found
