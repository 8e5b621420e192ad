"""The figures that the report shows about sessions."""

from typing import Any

from pg_spoor.base.queries import Connection, rows

TIMELINE_EVENTS, LANE_EVENTS = 240, 70
SPANNING_METHODS = ("linked", "tag", "tasks")

# `stream` is a hash of the actor or, where sessions span actors, the session.
PLACED = """
CREATE TEMP TABLE report_events AS
SELECT id, session, stream, ts, date_part('epoch', ts - lag(ts) OVER w) AS gap,
       duration_ms, confidence, session = id AS starts, actor
FROM (
    SELECT id, session, ts, confidence, duration_ms, {stream} AS stream,
           CASE WHEN session = id THEN actor END AS actor
    FROM (SELECT id, ts, actor, {duration} AS duration_ms FROM {events}) AS e
    JOIN {sessions} USING (id) WHERE session IS NOT NULL OFFSET 0
) AS placed
WINDOW w AS (PARTITION BY stream ORDER BY ts, id ROWS UNBOUNDED PRECEDING);
ANALYZE report_events (session);

CREATE TEMP TABLE report_sessions AS
SELECT session, min(stream) AS stream, min(ts) AS started, max(ts) AS ended, count(*) AS events,
       session AS first_id, max(id) AS last_id, min(confidence) AS confidence, min(actor) AS actor,
       round(sum(duration_ms)::numeric, 3) AS duration_ms
FROM report_events GROUP BY session;
ANALYZE report_sessions (stream, actor)
"""
SESSION_ROWS = """
SELECT session, actor, started, ended, events, first_id, last_id, duration_ms, confidence
FROM report_sessions ORDER BY first_id
"""
# Four bins to a factor of ten, with gaps of zero in the bin of a tenth of a millisecond.
GAPS = """
SELECT floor(4 * log(greatest(gap, 1e-4)) + 1e-6)::integer AS bin,
       count(*) FILTER (WHERE NOT starts) AS inside, count(*) FILTER (WHERE starts) AS between
FROM report_events WHERE gap IS NOT NULL GROUP BY 1
"""
LENGTHS = """
SELECT floor(ln(events) / ln(2) + 1e-9)::integer AS bin, count(*) AS sessions
FROM report_sessions GROUP BY 1
"""
# The actor whose number of sessions best fills the picture.
TIMELINE = """
SELECT actor, event, starts, gap, confidence
FROM (
    SELECT id, ts, starts, gap, confidence FROM report_events
    WHERE stream = (SELECT stream FROM report_sessions GROUP BY stream
                    ORDER BY least(count(*), 8) DESC, least(sum(events) / count(*), 10) DESC,
                             min(actor) LIMIT 1)
    ORDER BY ts, id LIMIT {limit}
) AS shown JOIN (SELECT id, actor, event FROM {events}) AS e USING (id) ORDER BY ts, id
"""
# A stretch from the middle of the log, where sessions may hop between actors.
LANES = """
SELECT actor, event, session, starts
FROM (SELECT id, ts, session, starts FROM report_events
      WHERE id >= (SELECT least((min(id) + max(id)) / 2, max(id) - {limit}) FROM report_events)
      ORDER BY id LIMIT {limit}) AS stretch
JOIN (SELECT id, actor, event FROM {events}) AS e USING (id) ORDER BY ts, id
"""
# Where sessions span actors, some actors start none.
OVERVIEW = """
SELECT (SELECT count(DISTINCT hashtextextended(actor, 0)) FROM {actors}) AS actors,
       min(started) AS started, max(ended) AS ended,
       percentile_disc(0.5) WITHIN GROUP (ORDER BY events) AS median_events
FROM report_sessions
"""


def gather(
    conn: Connection, events: str, sessions: str, timed: bool, method: str
) -> dict[str, Any]:
    """Leaves the temporary tables report_events and report_sessions for later queries."""
    duration = "duration_ms" if timed else "NULL::float8"
    spanning = method in SPANNING_METHODS
    stream = "session" if spanning else "hashtextextended(actor, 0)"
    conn.execute(PLACED.format(events=events, sessions=sessions, duration=duration, stream=stream))
    picture, limit = (LANES, LANE_EVENTS) if spanning else (TIMELINE, TIMELINE_EVENTS)
    return {
        "overview": rows(conn, OVERVIEW.format(actors=events if spanning else "report_sessions"))[
            0
        ],
        "gaps": rows(conn, GAPS),
        "lengths": rows(conn, LENGTHS),
        "spanning": spanning,
        "timeline": rows(conn, picture.format(events=events, limit=limit)),
    }
