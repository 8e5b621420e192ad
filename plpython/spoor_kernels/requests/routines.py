"""What sql/requests and spoor.endpoints call: reading the two logs, and writing the shares."""

import numpy as np
from scipy import sparse

from spoor_kernels import bridge
from spoor_kernels.arrays import Array, Columns, Ints, take
from spoor_kernels.bridge import Database
from spoor_kernels.errors import BadData
from spoor_kernels.requests import clocks
from spoor_kernels.requests.sharing import route_chances
from spoor_kernels.requests.windows import Units, Windows, units_of


@bridge.entry
def clock_offset(db: Database, statements: str, windows: str) -> float | None:
    """`statements` has the columns `started` and `label`, and `windows` is as in _read_windows."""
    found = _read(db, statements, started="float8", label="bigint")
    found = take(found, np.lexsort((found["label"], found["started"])))
    units = Units(found["started"], found["started"], found["label"], 0 * found["label"])
    return clocks.clock_offset(units, _read_windows(db, windows)[0], db.tick)


@bridge.entry
def share_statements(
    db: Database, statements: str, windows: str, uses: str, sessions: str | None
) -> None:
    """Fills `uses` (route_id, template, calls, ms) and `sessions` (session, route_id).

    Work outside requests has the route_id 0.
    """
    found = _read(
        db,
        statements,
        "is_covered",
        **dict.fromkeys(["started", "ms"], "float8"),
        **dict.fromkeys(["id", "actor", "template", "label", "session"], "bigint"),
        **dict.fromkeys(["begins", "closes", "has_session"], "boolean"),
    )
    found = _in_order(found)
    requests, route_ids = _read_windows(db, windows)
    units, unit = units_of(
        found["started"], found["actor"], found["label"], found["begins"], found["closes"], requests
    )
    templates, template = np.unique(found["template"], return_inverse=True)
    session_ids, session = np.unique(found["session"], return_inverse=True)
    # What each unit adds to: its templates' calls, their times, and its sessions' statements.
    unit_calls = sparse.csr_matrix((np.ones(len(unit), np.float32), (unit, template)))
    unit_ms = sparse.csr_matrix((found["ms"], (unit, template)))
    unit_votes = sparse.csr_matrix((found["has_session"].astype(np.float32), (unit, session)))
    del found, unit, template, session
    calls = ms = sparse.csr_matrix((len(templates), len(route_ids) + 1))
    # A session gets the route with most votes in one stretch. Few sessions span two.
    most_votes, winners = np.zeros(len(session_ids)), np.zeros(len(session_ids), int)
    for stretch, chances in route_chances(units, requests, len(route_ids), db.tick):
        calls = calls + unit_calls[stretch].T @ chances
        ms = ms + unit_ms[stretch].T @ chances
        votes = (unit_votes[stretch].T @ chances).tocoo()
        most_first = np.lexsort((votes.col, -votes.data, votes.row))
        best = most_first[np.unique(votes.row[most_first], return_index=True)[1]]
        best = best[votes.data[best] > most_votes[votes.row[best]]]
        most_votes[votes.row[best]], winners[votes.row[best]] = votes.data[best], votes.col[best]

    route_ids = np.append(route_ids, 0)
    rows, routes = calls.nonzero()
    totals = {
        name: np.asarray(sums[rows, routes]).ravel()
        for name, sums in [("calls", calls), ("ms", ms)]
    }
    db.write(uses, {"route_id": route_ids[routes], "template": templates[rows]} | totals)
    if sessions:
        voted = most_votes > 0
        db.write(sessions, {"session": session_ids[voted], "route_id": route_ids[winners[voted]]})


def _read(db: Database, source: str, where: str = "true", **types: str) -> Columns:
    chunks = list(db.read(source, {name: (name, kind) for name, kind in types.items()}, where))
    if not chunks:
        raise BadData("there are no statements or no requests to join")
    found = {name: np.concatenate([chunk.pop(name) for chunk in chunks]) for name in types}
    if not all(np.isfinite(values).all() for values in found.values()):
        raise BadData("a time or a duration is not finite")
    return found


def _read_windows(db: Database, source: str) -> tuple[Windows, Ints]:
    """Reads (started, ended, route_id). Returns the windows, and the route_id of each route."""
    found = _read(db, source, started="float8", ended="float8", route_id="bigint")
    found = take(found, np.lexsort((found["route_id"], found["ended"], found["started"])))
    if (found["ended"] <= found["started"]).any():
        raise BadData("a request does not end after it starts")
    route_ids, routes = np.unique(found["route_id"], return_inverse=True)
    return Windows(found["started"], found["ended"], routes), route_ids


def _in_order(statements: Columns) -> Columns:
    """By start. Times are rounded, so one that seems to overtake its connection's last is held.

    This empties `statements` column by column, to save memory.
    """
    ends = statements["started"] + statements["ms"] / 1000
    order = np.lexsort((statements["id"], ends.round(5), statements["actor"]))
    starts: Array = statements["started"][order]
    follows = np.flatnonzero(np.diff(statements["actor"][order]) == 0) + 1
    starts[follows] = np.maximum(starts[follows], ends[order][follows - 1].round(5))
    by_start = np.argsort(starts, kind="stable")
    order = order[by_start]
    del statements["id"]
    ordered = {name: statements.pop(name)[order] for name in list(statements)}
    return ordered | {"started": starts[by_start]}
