"""The figures that the report shows about sessions."""

from typing import Any

from pg_spoor.base.queries import Connection, rows

TIMELINE_EVENTS, LANE_EVENTS = 240, 70
SPANNING_METHODS = ("linked", "tag", "tasks")

PLACED = """
CREATE TEMP TABLE report_events AS
SELECT id, session, confidence, ts, duration_ms, session = id AS starts,
       date_part('epoch', ts - lag(ts) OVER stream) AS gap
FROM (SELECT id, ts, actor, {duration} AS duration_ms FROM {events}) AS e JOIN {sessions} USING (id)
WHERE session IS NOT NULL
WINDOW stream AS (PARTITION BY {stream} ORDER BY ts, id);
ANALYZE report_events (session);

CREATE TEMP TABLE report_sessions AS
SELECT session, first.actor, started, ended, events, session AS first_id, last_id,
       duration_ms, confidence
FROM (
    SELECT session, min(ts) AS started, max(ts) AS ended, count(*) AS events, max(id) AS last_id,
           round(sum(duration_ms)::numeric, 3) AS duration_ms, min(confidence) AS confidence
    FROM report_events GROUP BY session
) AS totals
JOIN (SELECT id, actor FROM {events}) AS first ON first.id = session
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
FROM (SELECT id, ts, actor, event FROM {events}) AS e
JOIN (SELECT id, starts, gap, confidence FROM report_events) AS placed USING (id)
WHERE actor = (SELECT actor FROM report_sessions GROUP BY actor
               ORDER BY least(count(*), 8) DESC, least(sum(events) / count(*), 10) DESC, actor
               LIMIT 1)
ORDER BY ts, id LIMIT {limit}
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
SELECT (SELECT count(DISTINCT actor) FROM {actors}) AS actors,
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
