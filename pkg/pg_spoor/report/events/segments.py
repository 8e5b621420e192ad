"""The segments of the sessions, with their sizes."""

from dataclasses import dataclass

from pg_spoor.base.queries import Row, rows
from pg_spoor.report.events.journeys import Trails
from pg_spoor.report.parts import Study

FIND = """
SELECT members, segments::text FROM spoor._find_segments(%s::spoor._trails, %s::spoor._funnel)
"""
MEMBERS = """
CREATE TEMP TABLE report_members AS
SELECT session, stream, actor, started, ended, events, first_id, last_id, confidence, segment
FROM report_sessions JOIN ({members}) AS members USING (session)
"""
SIZES = """
SELECT * FROM (
    SELECT segment, count(*) AS sessions, count(*) / sum(count(*)) OVER ()::float8 AS share,
           count(DISTINCT stream) AS actors, avg(events)::float8 AS mean_events,
           percentile_disc(0.5) WITHIN GROUP (ORDER BY date_part('epoch', ended - started))
           AS seconds
    FROM report_members GROUP BY segment
) AS sizes JOIN {segments} USING (segment) ORDER BY segment
"""
SESSION_ROWS = """
SELECT session, actor, started, ended, m.events, first_id, last_id, NULL::float8 AS duration_ms,
       confidence, segment AS kind, left(name, 300) AS kind_name
FROM report_members AS m JOIN {segments} USING (segment) ORDER BY first_id
"""


@dataclass(frozen=True)
class Segments:
    """`session_rows` is the query for sessions.csv."""

    rows: list[Row]
    session_rows: str


def gather(study: Study, trails: Trails, funnel: str | None) -> Segments:
    (found,) = rows(study.conn, FIND, [trails.value, funnel])
    study.conn.execute(MEMBERS.format(**found))
    return Segments(rows(study.conn, SIZES.format(**found)), SESSION_ROWS.format(**found))
