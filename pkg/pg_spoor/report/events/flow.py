"""Lays out the flow diagram: a column for each of a session's first steps, joined by bands."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from pg_spoor.base.queries import Row, rows
from pg_spoor.report.events.journeys import Trails
from pg_spoor.report.parts import Study
from pg_spoor.report.plots import COLOURS

COLUMNS, NAMED_PER_COLUMN, PATHS_SHOWN = 4, 6, 10
# Places and sizes are percentages of the plot. The space below a bar leaves room for its label.
BAR_WIDTH, LAST_LEFT, SPACE = 1.4, 78.0, 5.0
OTHER, END = 0, 1
# An event's name, or OTHER or END.
Label = str | int
# What spoor.paths gives with fold_repeats, in codes.
BEGINNINGS = f"""
CREATE TEMP TABLE report_beginnings AS
SELECT ARRAY(
    SELECT event FROM (SELECT unnest(events) AS event, unnest(0 || events) AS previous) AS moves
    WHERE event <> previous LIMIT {COLUMNS}
) AS codes, count(*) AS sessions
FROM {{sessions}} GROUP BY 1
"""
COMMONEST = f"""
SELECT ARRAY(SELECT event FROM unnest(codes) WITH ORDINALITY AS steps (code, step)
             JOIN {{vocabulary}} USING (code) ORDER BY step) AS path, sessions
FROM (TABLE report_beginnings ORDER BY sessions DESC, codes LIMIT {PATHS_SHOWN}) AS commonest
ORDER BY sessions DESC, codes
"""
NAMED = f"""
SELECT code, event FROM (
    SELECT codes[step] AS code,
           row_number() OVER (PARTITION BY step ORDER BY sum(sessions) DESC, codes[step]) AS rank
    FROM (SELECT *, generate_subscripts(codes, 1) AS step FROM report_beginnings) AS steps
    GROUP BY step, codes[step]
) AS ranked JOIN {{vocabulary}} USING (code) WHERE rank <= {NAMED_PER_COLUMN}
"""
# Events that no column names become NULL, which leaves few rows.
ROUTES = """
SELECT (ARRAY[{codes}])[:cardinality(codes)] AS codes, sum(sessions)::bigint AS sessions
FROM report_beginnings GROUP BY 1 ORDER BY 1
""".format(
    codes=", ".join(
        f"CASE WHEN codes[{n + 1}] = ANY(%(named)s) THEN codes[{n + 1}] END" for n in range(COLUMNS)
    )
)


@dataclass(frozen=True)
class Stop:
    """`is_event` is false for the stops that stand for the end, or for all other events."""

    step: int
    label: str
    is_event: bool
    sessions: int
    share: float
    colour: str
    left: float
    top: float
    height: float


@dataclass(frozen=True)
class Band:
    source: Stop
    target: Stop
    sessions: int
    outline: str


@dataclass(frozen=True)
class Flow:
    stops: list[Stop]
    bands: list[Band]
    commonest: Sequence[Row]
    bar_width: float = BAR_WIDTH


def gather(study: Study, trails: Trails) -> Flow:
    conn = study.conn
    conn.execute(BEGINNINGS.format(sessions=trails.sessions))
    named = rows(conn, NAMED.format(vocabulary=trails.vocabulary))
    names = {row["code"]: row["event"] for row in named}
    paths = [
        {"path": [names.get(code) for code in row["codes"]], "sessions": row["sessions"]}
        for row in rows(conn, ROUTES, {"named": list(names)})
    ]
    return lay_out(paths, rows(conn, COMMONEST.format(vocabulary=trails.vocabulary)))


def lay_out(paths: Sequence[Row], commonest: Sequence[Row] = ()) -> Flow:
    """`paths` are those of all sessions, of up to COLUMNS events. A rare event may be None."""
    routes, columns = _routes(paths)
    total = routes.total()
    scale = (100 - SPACE * max(map(len, columns))) / total
    uses = sum(columns, Counter[Label]())
    named = [label for label, _ in uses.most_common() if isinstance(label, str)]
    colours: dict[Label, str] = {label: f"colour{n}" for n, label in enumerate(named[:COLOURS])}
    stops = {}
    for step, column in enumerate(columns):
        left, top = step * LAST_LEFT / (COLUMNS - 1), SPACE / 2
        for label in sorted(column, key=lambda x: (x == END, x == OTHER, -column[x], str(x))):
            text = label if isinstance(label, str) else "(end)" if label == END else "(others)"
            colour = colours.get(label, "ended" if label == END else "plain")
            count = column[label]
            place = left, top, count * scale
            is_event = isinstance(label, str)
            stops[step, label] = Stop(step, text, is_event, count, count / total, colour, *place)
            top += count * scale + SPACE

    moves: Counter[tuple[Stop, Stop]] = Counter()
    for route, count in routes.items():
        for source, target in pairwise(enumerate(route)):
            moves[stops[source], stops[target]] += count
    return Flow(list(stops.values()), _bands(moves, scale), commonest)


def _routes(paths: Sequence[Row]) -> tuple[Counter[tuple[Label, ...]], list[Counter[Label]]]:
    """The paths with each column's rarer events merged, and the sessions at each column's stops."""
    events: list[Counter[str]] = [Counter() for _ in range(COLUMNS)]
    for row in paths:
        for step, event in enumerate(row["path"]):
            if event is not None:
                events[step][event] += row["sessions"]
    named = [dict(column.most_common(NAMED_PER_COLUMN)) for column in events]
    routes: Counter[tuple[Label, ...]] = Counter()
    for row in paths:
        labels = [event if event in named[n] else OTHER for n, event in enumerate(row["path"])]
        routes[(*labels, END)[:COLUMNS]] += row["sessions"]
    columns: list[Counter[Label]] = [Counter() for _ in range(COLUMNS)]
    for route, count in routes.items():
        for step, label in enumerate(route):
            columns[step][label] += count
    return routes, columns


def _bands(moves: Counter[tuple[Stop, Stop]], scale: float) -> list[Band]:
    leaving = {source: source.top for source, _ in moves}
    arriving = {target: target.top for _, target in moves}
    bands = []
    for source, target in sorted(moves, key=lambda move: (move[0].top, move[1].top)):
        height = moves[source, target] * scale
        x0, x1, y0, y1 = source.left + BAR_WIDTH, target.left, leaving[source], arriving[target]
        middle = (x0 + x1) / 2
        outline = (
            f"M{x0:.2f} {y0:.2f}C{middle:.2f} {y0:.2f} {middle:.2f} {y1:.2f} {x1:.2f} {y1:.2f}"
            f"v{height:.2f}C{middle:.2f} {y1 + height:.2f} {middle:.2f} {y0 + height:.2f}"
            f" {x0:.2f} {y0 + height:.2f}z"
        )
        bands.append(Band(source, target, moves[source, target], outline))
        leaving[source] += height
        arriving[target] += height
    return bands
