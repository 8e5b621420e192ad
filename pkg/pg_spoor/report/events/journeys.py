"""Reads the events into the compact tables from which every part of the report works.

The public functions of sql/journeys each read their source anew. The report calls the private
steps that they are made of, so that its parts share one reading and still give the same figures.
"""

from dataclasses import dataclass

from psycopg import errors, sql

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Row, rows, value
from pg_spoor.report import session_facts
from pg_spoor.report.parts import Study

SOURCE = sql.SQL("spoor._find_events({}, 'id', 'actor', {}, 'event', sessions => {})")
# The ids here are mostly row numbers, and an export lists the events of one instant in any order.
DEFINE_FUNNEL = sql.SQL("SELECT spoor._define_funnel({}, {}::text[], {}::interval, 'step')::text")
READ_TRAILS = sql.SQL("""
SELECT t::text AS value, sessions::text, vocabulary::text FROM spoor._read_trails({}) AS t
""")
SESSIONS = f"""
CREATE TEMP VIEW report_sessions AS
SELECT session, {{stream}} AS stream, moments[1] AS started, moments[cardinality(moments)] AS ended,
       cardinality(events) AS events, session AS first_id, last_id, confidence, actor,
       events AS codes, moments, ARRAY(
           SELECT {session_facts.BIN.format("gap")}
           FROM (SELECT unnest(moments[2:]) - unnest(moments) AS gap) AS gaps WHERE gap IS NOT NULL
       ) AS pause_bins
FROM {{trails}}
"""
TIMELINE = f"""
SELECT actor, event, place = 1 AS starts, confidence,
       date_part('epoch', ts - lag(ts) OVER (ORDER BY started, session, place)) AS gap
FROM (
    SELECT * FROM report_sessions, unnest(codes, moments) WITH ORDINALITY AS own (code, ts, place)
    WHERE actor = ({session_facts.PICTURED_ACTOR})
    ORDER BY started, session, place LIMIT {{{{limit}}}}
) AS pictured JOIN {{vocabulary}} USING (code) ORDER BY started, session, place
"""


@dataclass(frozen=True)
class Trails:
    """A spoor._trails as text, and the names of its two tables."""

    value: str
    sessions: str
    vocabulary: str


def define_funnel(study: Study) -> str | None:
    """The spoor._funnel that the user asked for, as text."""
    if "funnel" not in study.choices:
        return None
    steps, within = study.choices["funnel"], study.choices.get("within")
    try:
        return str(value(study.conn, DEFINE_FUNNEL.format(_source(study, None), steps, within)))
    except errors.DataError as error:
        why = str(error.diag.message_primary).replace("analyzed_events", "the input")
        raise InputError(f"no funnel: {why}. {error.diag.message_hint or ''}".strip()) from None


def read_trails(study: Study) -> Trails:
    """Also makes the frame's report_sessions, as a view."""
    (made,) = rows(study.conn, READ_TRAILS.format(_source(study, study.sessions)))
    stream = session_facts.stream_of(study.found["method"])
    study.conn.execute(SESSIONS.format(trails=made["sessions"], stream=stream))
    return Trails(**made)


def session_figures(study: Study, trails: Trails) -> Row:
    timeline = TIMELINE.format(vocabulary=trails.vocabulary)
    return session_facts.figures(study.conn, study.events, study.sessions, study.found, timeline)


def _source(study: Study, sessions: str | None) -> sql.Composed:
    return SOURCE.format(study.events, "ts" if study.has_times else None, sessions)
