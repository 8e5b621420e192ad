"""Which optional parts of the linker's training stay, with one application left out at a time.

A part stays if it raises the mean session F of the other applications. The one left out is then
scored with the parts that stayed. The kernels run here, outside the server.
"""

from contextlib import ExitStack
from functools import cache
from unittest.mock import patch

import numpy as np
from harness import scratch_database
from pooled_support import load_workload

from pg_spoor.base.queries import rows
from pg_spoor.server.connections import open_connection
from spoor_kernels.linking import estimate, training
from spoor_kernels.linking.statements import VALUE_COLUMNS, pace_of, statements
from spoor_kernels.linking.values import read_values

APPLICATIONS = {
    "Directus": ["directus", "directus_busy"],
    "Oscar": ["oscar"],
    "Redmine": ["redmine", "redmine_pgbouncer"],
    "Vendure": ["vendure"],
    "Wagtail": ["wagtail_requests"],
}
join_ends = training._join_ends_to_starts
WITHOUT = {
    "branches": (training, "_join_branches", lambda log, sessions, tick: sessions),
    "mending": (training, "_join_ends_to_starts", lambda log, sessions, tick, most: (
        join_ends(log, sessions, tick, most) if most == 1 else sessions)),
}  # fmt: skip
STATEMENTS = """
SELECT date_part('epoch', ts) AS seconds, coalesce(duration_ms, 0) / 1000 AS duration,
       hashtextextended(event, 0) AS template, hashtextextended(actor, 0) AS actor,
       CASE spoor._begins_transaction(event) WHEN TRUE THEN 1 WHEN FALSE THEN 2 ELSE 0 END AS part,
       0 AS pool, 0 AS label, 0::float8 AS lifetime, hashtextextended(session, 0) AS truth,
       coalesce('''' || array_to_string(parameters, ''' ''', '') || '''', raw) AS statement
FROM events ORDER BY ts, id
"""


@cache
def recorded(name):
    with db.transaction(force_rollback=True):
        load_workload(db, name)
        logged = rows(db, STATEMENTS)
    text = b"".join(row.pop("statement").encode() + b"\0" for row in logged)
    values = read_values(np.frombuffer(text, np.uint8), len(logged)).view(np.int64)
    columns = {column: np.array([row[column] for row in logged]) for column in logged[0]}
    columns |= dict(zip(VALUE_COLUMNS, values.T, strict=True))
    log, order = statements(columns, pace_of(columns))
    return log, columns["truth"][order]


@cache
def mean_f(application, dropped=()):
    with ExitStack() as stack:
        for part in dropped:
            stack.enter_context(patch.object(*WITHOUT[part]))
        logs = map(recorded, APPLICATIONS[application])
        return np.mean([estimate.session_f(truth, training.train(log, int)) for log, truth in logs])


with scratch_database() as conninfo, open_connection(conninfo) as db:
    gains = {
        part: {each: mean_f(each) - mean_f(each, (part,)) for each in APPLICATIONS}
        for part in WITHOUT
    }
    for part, by_application in gains.items():
        print(f"{part}:", ", ".join(f"{name} {gain:+.3f}" for name, gain in by_application.items()))
    for name in APPLICATIONS:
        dropped = tuple(part for part, gain in gains.items() if sum(gain.values()) <= gain[name])
        print(
            f"{name} left out: F {mean_f(name, dropped):.2f}, and {mean_f(name):.2f} with all"
            f" parts; dropped {', '.join(dropped) or 'none'}"
        )
