"""What the PL/Python function for sequences does: read, search, rank."""

import itertools
import json
import math
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from spoor_kernels.arrays import Columns
from spoor_kernels.bridge import Database
from spoor_kernels.journeys.trails import Trails
from spoor_kernels.sorting import sorted_chunks
from spoor_kernels.threads import Tick, aside

ROWS_PER_TICK = 10_000
# Grouping by event names each event once, however often it occurs.
READ = """
SELECT event, string_agg(int8send(journey), '') AS journey, string_agg(int8send(id), '') AS id,
       string_agg(float8send(seconds), '') AS seconds
FROM ({}) AS events GROUP BY event
"""
WIRE = {"journey": ">i8", "seconds": ">f8", "id": ">i8"}


class Effect(NamedTuple):
    """The outcome's share among the sessions with a pattern, and among the others."""

    rate: float | None = None
    other_rate: float | None = None
    lift: float | None = None
    sure_difference: float = 0.0


def frequent_sequences(db: Database, query: str, given: str) -> Iterator[Any]:
    settings = json.loads(given)
    groups = sorted(db.parallel_rows(READ.format(query)), key=lambda group: group["event"])
    if not groups:
        return
    from spoor_kernels.journeys.search import Pattern, Search

    names = [group["event"] for group in groups]
    rows = aside(lambda tick: _rows(groups, tick), db.tick)
    trails = aside(lambda _: _trails(rows, names, settings, whole=False), db.tick)
    total, successes = len(trails.starts), int(trails.succeeded.sum())
    least = max(math.ceil(settings["min_support"] * total - 1e-9), 1)
    search = Search(trails, least, settings["max_size"], settings["closed"], db.tick)
    found = search.patterns(settings["max_patterns"])

    # Cutting sessions at the outcome blames whatever comes late in them. So a pattern lowers the
    # outcome's chance only as far as it does in whole sessions, where it never counts as raising.
    lowering = [each.events for each in found if each.successes * total < successes * each.sessions]
    in_whole = {}
    if lowering:
        whole = aside(lambda _: _trails(rows, names, settings, whole=True), db.tick)
        in_whole = Search(whole, least, None, False, db.tick).successes(lowering)

    def effect_of(pattern: Pattern) -> Effect:
        own: float = pattern.successes
        failures = pattern.sessions - pattern.successes
        if pattern.events in in_whole:
            own = min(in_whole[pattern.events], failures * successes / (total - successes))
        return _effect(own, own + failures, successes, total)

    def ranked(_: object) -> list[tuple[Any, Effect]]:
        wanted = [pattern for pattern in found if len(pattern.events) >= settings["min_size"]]
        wanted.sort(key=lambda pattern: (-pattern.sessions, len(pattern.events), pattern.events))
        if settings["outcome"] is None:
            return list(zip(wanted, itertools.repeat(Effect())))
        effects = map(effect_of, wanted)
        return sorted(zip(wanted, effects, strict=True), key=lambda pair: -pair[1].sure_difference)

    for number, (pattern, effect) in enumerate(aside(ranked, db.tick)):
        if number % ROWS_PER_TICK == 0:
            db.tick()
        events = [names[event] for event in pattern.events]
        yield events, pattern.sessions, pattern.sessions / total, *effect[:3]


def _rows(groups: list[Any], tick: Tick) -> Columns:
    """The events in order, each as the number of its group."""
    rows = {
        name: np.frombuffer(b"".join(group[name] for group in groups), wire).astype(wire[1:])
        for name, wire in WIRE.items()
    }
    sizes = [len(group["id"]) // 8 for group in groups]
    rows["event"] = np.repeat(np.arange(len(groups), dtype=np.int32), sizes)
    groups.clear()
    # Ids mostly rise with time, and then the second sort needs only its first key.
    for keys in (["id"], list(WIRE)):
        (rows,) = sorted_chunks([rows], keys, tick, run_size=sys.maxsize)
    return rows


def _trails(rows: Columns, names: list[str], settings: dict[str, Any], whole: bool) -> Trails:
    outcome = set(settings["outcome"] or ())
    return Trails.of(
        np.concatenate([[True], rows["journey"][1:] != rows["journey"][:-1]]),
        rows["event"],
        rows["seconds"],
        np.array([name in outcome for name in names]),
        settings["max_gap"],
        settings["max_pause"],
        whole,
    )


def _effect(successes: float, sessions: float, all_successes: int, all_sessions: int) -> Effect:
    """The sure difference is that of the two rates less two standard errors (Agresti and Caffo)."""
    rate, others = successes / sessions, all_sessions - sessions
    lift = rate * all_sessions / all_successes if all_successes else None
    if not others:
        return Effect(rate, None, lift, -math.inf)
    inside = (successes + 1) / (sessions + 2)
    outside = (all_successes - successes + 1) / (others + 2)
    variance = inside * (1 - inside) / (sessions + 2) + outside * (1 - outside) / (others + 2)
    sure = abs(inside - outside) - 2 * math.sqrt(variance)
    return Effect(rate, (all_successes - successes) / others, lift, sure)
