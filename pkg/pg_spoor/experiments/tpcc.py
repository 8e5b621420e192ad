"""spoor experiment tpcc: whether the entropy rule fails by our trace or by our reading."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from pg_spoor.base.queries import Connection, call
from pg_spoor.commands import db_option
from pg_spoor.experiments import _order_entry
from pg_spoor.experiments._entropy_readings import READINGS, Bools, Floats, session_f
from pg_spoor.experiments._labelled_trace import LabelledTrace, generated_trace
from pg_spoor.experiments._results import Results, beats, out_option
from pg_spoor.server.connections import connect

ORDERS = (2, 3, 4)
TIMEOUTS = np.geomspace(0.01, 100, 81)
KEYING = {True: "inside", False: "first"}
RECORDED = """
SELECT id, actor, to_timestamp(seconds) AS ts, event, actor * 1e9::bigint + session AS session
FROM recorded WHERE keys_inside = {} AND (event <> 'BEGIN' OR {})
"""
STREAM = """
SELECT actor IS DISTINCT FROM lag(actor) OVER stream,
       session IS DISTINCT FROM lag(session) OVER stream,
       coalesce(date_part('epoch', ts - lag(ts) OVER stream), 0)
FROM test WINDOW stream AS (ORDER BY actor, ts, id) ORDER BY actor, ts, id
"""
SURPRISALS = "SELECT surprisal FROM test JOIN bits USING (id) ORDER BY actor, ts, id"


class Scores(NamedTuple):
    sessions: int
    timeout: float
    readings: dict[str, float]
    others: dict[str, float]
    surprise: dict[str, float]


@click.command("tpcc")
@click.option("--sessions", type=click.IntRange(100), default=2000, show_default=True)
@click.option(
    "--speed",
    type=click.FloatRange(1),
    default=100,
    show_default=True,
    help="How many times as fast as real clerks the terminals work.",
)
@click.option("--seed", default=0, show_default=True)
@out_option
@db_option
def command(sessions: int, speed: float, seed: int, out: Path | None, db: str | None) -> None:
    """Record a TPC-C-like workload, and score each reading of the entropy rule on it.

    It needs ten connections, and leaves nothing in the database. The recordings are saved as CSV
    files, which `spoor experiment sessions` can read.
    """
    results = Results("tpcc", out)
    recorded = {
        keys_inside: _order_entry.record(db, sessions, seed, keys_inside, speed)
        for keys_inside in KEYING
    }
    with connect(db) as conn, conn.transaction(force_rollback=True):
        conn.execute("SET LOCAL client_min_messages = warning")
        _store(conn, recorded)
        for keys_inside, keying in KEYING.items():
            _save(
                conn, RECORDED.format(keys_inside, False), results.folder / f"keying-{keying}.csv"
            )
        scores = {name: _score(conn, events) for name, events in _traces(sessions, seed)}
    results.text(
        "Session F on the second half of each actor's events, after training on the first half."
        " Timeouts, thresholds and orders (2 to 4) are the best on that second half."
    )
    readings = {name: {"timeout": x.timeout} | x.readings for name, x in scores.items()}
    _show(results, "Readings of the rule", readings)
    _show(results, "With labels, and other methods", {k: x.others for k, x in scores.items()})
    _show(results, "Where the surprise is, in trigrams", {k: x.surprise for k, x in scores.items()})
    for name, each in scores.items():
        best = max(each.readings.values())
        results.finding(
            f"some reading beats the best timeout on the trace '{name}'",
            beats(best, each.timeout, each.sessions),
            f"F {best:.3f} against {each.timeout:.3f}",
        )


def _show(results: Results, title: str, by_trace: dict[str, dict[str, float]]) -> None:
    rows = ([name, *(round(x, 2) for x in row.values())] for name, row in by_trace.items())
    results.table(title, ["trace", *next(iter(by_trace.values()))], rows)


def _store(conn: Connection, recorded: dict[bool, list[_order_entry.Statement]]) -> None:
    columns = "keys_inside boolean, actor integer, seconds float8, event text, session integer"
    conn.execute(f"CREATE TEMP TABLE recorded ({columns}, id serial)")
    copy_in = "COPY recorded (keys_inside, actor, seconds, event, session) FROM STDIN"
    with conn.cursor().copy(copy_in) as copy:
        for keys_inside, statements in recorded.items():
            for statement in statements:
                copy.write_row((keys_inside, *statement))


def _save(conn: Connection, events: str, path: Path) -> None:
    copy_out = f"COPY ({events}) TO STDOUT (FORMAT csv, HEADER)".encode()
    with conn.cursor().copy(copy_out) as copy, path.open("wb") as file:
        file.writelines(copy)


def _traces(sessions: int, seed: int) -> Iterator[tuple[str, str]]:
    yield "generated", generated_trace(sessions, seed)
    yield "generated, fixed steps", generated_trace(sessions, seed, has_fixed_steps=True)
    for keys_inside, keying in KEYING.items():
        yield f"TPC-C, keying {keying}", RECORDED.format(keys_inside, False)
        yield f"TPC-C, keying {keying}, with BEGIN", RECORDED.format(keys_inside, True)


def _score(conn: Connection, events: str) -> Scores:
    with conn.transaction(force_rollback=True):
        trace = LabelledTrace(conn, events)
        new_actor, starts, pauses = np.array(conn.execute(STREAM).fetchall(), float).T
        true_starts, bits = starts > 0, _surprisals(trace)
        timeout = session_f(
            (pauses[:, None] > TIMEOUTS) | (new_actor[:, None] > 0), true_starts
        ).max()
        by_actor = np.split(bits, np.flatnonzero(new_actor)[1:], axis=1)
        readings = {
            name: max(
                session_f(np.vstack([cut(own[:order]) for own in by_actor]), true_starts).max()
                for order in ORDERS
            )
            for name, cut in READINGS.items()
        }
        others = {
            "rule, as sessionize tunes it": trace.best()["held_out_f"],
            "rule, true training sessions": trace.best("labelled")["held_out_f"],
            "default, no labels": trace.f(),
            "default, with labels": trace.f("labelled", labels="session"),
        }
    return Scores(trace.test_sessions, timeout, readings, others, _surprise(bits[2], true_starts))


def _surprisals(trace: LabelledTrace) -> Floats:
    """Of the test events, with a row for each order from 1."""
    conn, model, found = trace.conn, f"{trace.model} n-grams", []
    for order in range(1, max(ORDERS) + 1):
        call(conn, "train_ngrams", model=model, source="training", ngram_order=order)
        call(conn, "surprisals", model=model, source="test", output="pg_temp.bits")
        found.append([bits for (bits,) in conn.execute(SURPRISALS)])
        conn.execute("DROP TABLE bits")
    return np.array(found)


def _surprise(bits: Floats, true_starts: Bools) -> dict[str, float]:
    """The rule assumes that a session's first event is its most surprising."""
    firsts = np.flatnonzero(true_starts)
    most_inside = np.maximum.reduceat(np.where(true_starts, 0, bits), firsts)
    return {
        "median bits of a first event": float(np.median(bits[firsts])),
        "of the most surprising other": float(np.median(most_inside)),
        "share of sessions where the first is highest": float(np.mean(bits[firsts] > most_inside)),
    }
