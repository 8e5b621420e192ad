"""Reads a source as a stream of events, in order and in blocks of bounded size."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from spoor_kernels.arrays import Array, Columns, concatenate, take
from spoor_kernels.bridge import Database, entry
from spoor_kernels.sessions.marks import CUT, FIRST, FREE
from spoor_kernels.sorting import sorted_chunks
from spoor_kernels.threads import ahead

# The parts of spoor._engine_input's columns that are read as they are.
COLUMN_TYPES = {
    "id": "bigint",
    "actor": "bigint",
    "seconds": "float8",
    "duration": "float8",
    "words": "integer",
    "key": "bigint",
}
TIMESTAMPS = {"timestamp without time zone": "timestamp", "timestamp with time zone": "timestamptz"}
MICROS_TO_2000 = 946_684_800_000_000


@dataclass(frozen=True)
class Block:
    """Events of which `core` is this block's to answer for; the others are its margins."""

    events: Columns
    core: slice


@entry
def repeated_id(db: Database, source: str, column: str) -> int | None:
    chunks = db.read(source, {"id": (column, "bigint")}, f"{column} IS NOT NULL")
    last = np.empty(0, np.int64)
    for chunk in sorted_chunks(chunks, ["id"], db.tick, db.scratch_folder):
        ids = np.concatenate([last, chunk["id"]])
        if (repeats := ids[1:][ids[1:] == ids[:-1]]).size:
            return int(repeats[0])
        last = ids[-1:]
    return None


def read_stream(
    db: Database, version_id: int, source: str, columns: Mapping[str, str], purpose: str
) -> Iterator[Columns]:
    """Yield the columns id, token, gap and mark, for "splitting" or for "training"."""
    wanted = {name: (columns[name], kind) for name, kind in COLUMN_TYPES.items() if name in columns}
    if kind := TIMESTAMPS.get(columns.get("ts_type", "")):
        wanted["seconds"] = (columns["ts"], kind)  # Far cheaper than date_part on every row.
    if "label" in columns and purpose == "training":
        wanted["label"] = (f"coalesce({columns['label']}, 0)", "bigint")
        wanted["labelled"] = (f"{columns['label']} IS NOT NULL", "boolean")
    if columns.get("words_in", "both") not in ("both", purpose):
        wanted.pop("words", None)
    known = _vocabulary(db, version_id)
    if known:
        wanted["token"] = (f"hashtextextended({columns['event']}, 0)", "bigint")
    read = db.read(source, wanted, columns["usable"])
    chunks = ahead(
        lambda rows: _tokenised(_in_seconds(rows) if kind else rows, known), read, db.tick
    )
    keys = [key for key in ("actor", "seconds", "id") if key in wanted]
    ordered = sorted_chunks(chunks, keys, db.tick, db.scratch_folder)
    return with_gaps(ordered, starts=columns.get("ts_marks") == "start")


def with_gaps(chunks: Iterable[Columns], starts: bool) -> Iterator[Columns]:
    """What spoor._gaps_query does. `starts` says that a time is an event's start."""
    previous: Columns | None = None
    for chunk in chunks:
        rows = concatenate([previous or take(chunk, slice(1)), chunk])
        size = len(chunk["id"])
        first = np.zeros(size, bool)
        if "actor" in rows:
            first = rows["actor"][1:] != rows["actor"][:-1]
        first[0] |= previous is None
        gap = np.full(size, np.nan)
        if "seconds" in rows:
            gap = np.diff(rows["seconds"])
            if "duration" in rows:
                gap -= rows["duration"][:-1] if starts else rows["duration"][1:]
            gap = np.rint(np.maximum(gap, 0) * 1e6) / 1e6
            gap[first] = np.nan
        mark = np.full(size, FREE, np.int8)
        mark[_known_cuts(rows, first)] = CUT
        mark[first] = FIRST
        previous = {name: values[-1:].copy() for name, values in rows.items()}
        del rows
        yield {"id": chunk["id"], "token": chunk["token"], "gap": gap, "mark": mark}


def blocks(chunks: Iterable[Columns], size: int, margin: int) -> Iterator[Block]:
    held: Columns | None = None
    low = 0
    for chunk in chunks:
        held = concatenate([held, chunk]) if held else chunk
        while len(held["id"]) >= size + 2 * margin:
            yield Block(take(held, slice(size + 2 * margin)), slice(low, size + margin))
            held, low = take(held, slice(size, None)), margin
    if held and len(held["id"]) > low:
        yield Block(held, slice(low, len(held["id"])))


def reporting(db: Database, stream: Iterable[Block], noun: str = "events") -> Iterator[Block]:
    """Says how far the work has come, before each block but the first."""
    done = 0
    for block in stream:
        if done:
            db.progress(f"{done:,} {noun} so far")
        yield block
        done += block.core.stop - block.core.start


def rows_of(db: Database, version_id: int, lifetime: str) -> str:
    """The condition on a version's rows in a shared table, given its columns added_in and so on."""
    base = db.value("SELECT coalesce(spoor._base_version($1), 0)", version_id)
    return f"version_id = {base:d} AND spoor._has_row({version_id:d}, {lifetime})"


def _known_cuts(rows: Columns, first: Array) -> Array:
    """`rows` has one row more than `first`, at its start. Keys are filled forward in place."""
    cuts = np.zeros(len(first), bool)
    if "words" in rows:
        cuts |= (rows["words"][1:] & 1 | rows["words"][:-1] & 2) > 0
    if "label" in rows:
        both = rows["labelled"][1:] & rows["labelled"][:-1]
        cuts |= both & (rows["label"][1:] != rows["label"][:-1])
    if "key" in rows:
        key = rows["key"]
        sets = (key != 0) | np.r_[True, first]
        key[:] = key[np.maximum.accumulate(np.where(sets, np.arange(len(key)), 0))]
        cuts |= (key[1:] != key[:-1]) & (key[:-1] != 0)
    return cuts


def _vocabulary(db: Database, version_id: int) -> Columns | None:
    columns = {"hash": ("hash", "bigint"), "token": ("token", "integer")}
    chunks = list(db.read("spoor._vocabulary", columns, rows_of(db, version_id, "added_in")))
    if not chunks:
        return None
    known = concatenate(chunks)
    return take(known, np.argsort(known["hash"]))


def _in_seconds(chunk: Columns) -> Columns:
    return chunk | {"seconds": (chunk["seconds"] + MICROS_TO_2000) / 1e6}


def _tokenised(chunk: Columns, known: Columns | None) -> Columns:
    if known is None:
        return chunk | {"token": np.zeros(len(chunk["id"]), np.int32)}
    place = np.searchsorted(known["hash"][:-1], chunk["token"])
    return chunk | {"token": known["token"][place] * (known["hash"][place] == chunk["token"])}
