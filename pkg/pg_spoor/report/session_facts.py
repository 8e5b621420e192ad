"""The figures that the report shows about sessions."""

from typing import Any

from pg_spoor.base.queries import Connection, Row, rows

TIMELINE_EVENTS, LANE_EVENTS = 240, 70
SAMPLE_SIZE = 10_000
SPANNING_METHODS = ("linked", "tag", "tasks")

# Four bins to a factor of ten, with pauses of zero in the bin of a tenth of a millisecond.
BIN = "floor(4 * log(greatest(date_part('epoch', {}), 1e-4)) + 1e-6)::integer"
# `stream` is a hash of the actor or, where sessions span actors, the session.
SESSIONS = f"""
ANALYZE {{sessions}} (id, session);
CREATE TEMP TABLE report_sessions AS
SELECT session, min({{stream}}) AS stream, min(ts) AS started, max(ts) AS ended, count(*) AS events,
       session AS first_id, max(id) AS last_id, min(confidence) AS confidence, min(actor) AS actor,
       round(sum(duration_ms)::numeric, 3) AS duration_ms,
       array_agg({BIN.format("gap")}) FILTER (WHERE gap IS NOT NULL) AS pause_bins
FROM (
    SELECT *, ts - lag(ts) OVER (PARTITION BY session ORDER BY ts ROWS UNBOUNDED PRECEDING) AS gap
    FROM (
        SELECT id, session, ts, confidence, duration_ms,
               CASE WHEN session = id THEN actor END AS actor
        FROM (SELECT id, ts, actor, {{duration}} AS duration_ms FROM {{events}}) AS e
        JOIN {{sessions}} USING (id) WHERE session IS NOT NULL OFFSET 0
    ) AS placed
) AS paused
GROUP BY session;
ANALYZE report_sessions (stream, actor)
"""
SESSION_ROWS = """
SELECT session, actor, started, ended, events, first_id, last_id, duration_ms, confidence
FROM report_sessions ORDER BY first_id
"""
# In a large input, the pauses are counted in every so many sessions or streams, and scaled up.
GAPS = f"""
SELECT bin, count(*) FILTER (WHERE is_inside) * {{stride}} AS inside,
       count(*) FILTER (WHERE NOT is_inside) * {{stream_stride}} AS between
FROM (
    SELECT unnest(pause_bins), TRUE FROM report_sessions WHERE hashint8(session) % {{stride}} = 0
    UNION ALL
    SELECT {BIN.format("gap")}, FALSE
    FROM (SELECT started - lag(ended) OVER w AS gap FROM report_sessions
          WHERE hashint8(stream) % {{stream_stride}} = 0
          WINDOW w AS (PARTITION BY stream ORDER BY started, ended ROWS UNBOUNDED PRECEDING)) AS s
    WHERE gap IS NOT NULL
) AS pauses (bin, is_inside)
GROUP BY bin
"""
LENGTHS = """
SELECT floor(ln(events) / ln(2) + 1e-9)::integer AS bin, count(*) AS sessions
FROM report_sessions GROUP BY 1
"""
# The actor whose number of sessions best fills the picture.
PICTURED_ACTOR = """
SELECT min(actor) FROM report_sessions GROUP BY stream
ORDER BY least(count(*), 8) DESC, least(sum(events) / count(*), 10) DESC, min(actor) LIMIT 1
"""
TIMELINE = f"""
SELECT actor, event, session = id AS starts, confidence,
       date_part('epoch', ts - lag(ts) OVER (ORDER BY ts, id)) AS gap
FROM (SELECT id, ts, actor, event FROM {{events}}) AS e JOIN {{sessions}} USING (id)
WHERE session IS NOT NULL AND actor = ({PICTURED_ACTOR})
ORDER BY ts, id LIMIT {{limit}}
"""
# A stretch from the middle of the log, where sessions may hop between actors.
LANES = """
SELECT actor, event, session, session = id AS starts
FROM (SELECT id, session FROM {sessions} WHERE session IS NOT NULL
      AND id >= (SELECT least((min(first_id) + max(last_id)) / 2, max(last_id) - {limit})
                 FROM report_sessions)
      ORDER BY id LIMIT {limit}) AS stretch
JOIN (SELECT id, ts, actor, event FROM {events}) AS e USING (id) ORDER BY ts, id
"""
# Where sessions span actors, some actors start none.
OVERVIEW = """
SELECT (SELECT count(*) FROM (SELECT DISTINCT {actors}) AS each_actor) AS actors,
       min(started) AS started, max(ended) AS ended,
       percentile_disc(0.5) WITHIN GROUP (ORDER BY events) AS median_events
FROM report_sessions
"""


def stream_of(method: str) -> str:
    return "session" if method in SPANNING_METHODS else "hashtextextended(actor, 0)"


def gather(conn: Connection, events: str, sessions: str, timed: bool, found: Row) -> dict[str, Any]:
    """Leaves the temporary table report_sessions for later queries."""
    duration = "duration_ms" if timed else "NULL::float8"
    stream = stream_of(found["method"])
    conn.execute(
        SESSIONS.format(events=events, sessions=sessions, duration=duration, stream=stream)
    )
    return figures(conn, events, sessions, found)


def figures(
    conn: Connection, events: str, sessions: str, found: Row, timeline: str = TIMELINE
) -> dict[str, Any]:
    """From report_sessions. A report that makes its own may have a quicker `timeline` too."""
    spanning = found["method"] in SPANNING_METHODS
    tables = {"events": events, "sessions": sessions}
    actors = (
        f"actor FROM {events} WHERE actor IS NOT NULL"
        if spanning
        else "stream FROM report_sessions"
    )
    picture, limit = (LANES, LANE_EVENTS) if spanning else (timeline, TIMELINE_EVENTS)
    (overview,) = rows(conn, OVERVIEW.format(actors=actors))
    strides = {
        "stride": 1 + found["sessions"] // SAMPLE_SIZE,
        "stream_stride": 1 + overview["actors"] // SAMPLE_SIZE,
    }
    return {
        "overview": overview,
        "gaps": rows(conn, GAPS.format(**strides)),
        "lengths": rows(conn, LENGTHS),
        "spanning": spanning,
        "timeline": rows(conn, picture.format(**tables, limit=limit)),
    }


def overview_of_events(conn: Connection, events: str) -> Row:
    """For a report without sessions."""
    figures = "count(DISTINCT actor) AS actors, min(ts) AS started, max(ts) AS ended"
    return rows(conn, f"SELECT {figures} FROM {events}")[0]
