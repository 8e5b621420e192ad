"""The figures that the report shows about a table of events."""

from typing import Any

from psycopg import sql

from pg_spoor.base.errors import InputError
from pg_spoor.base.progress import say
from pg_spoor.base.queries import Row, call, rows
from pg_spoor.report.events import cohorts, flow, funnel
from pg_spoor.report.parts import Part, Study

SEGMENTS_SHOWN, PATHS_SHOWN = 15, 10
SUMMARY = "pg_temp.report_summary"
SAVE_SUMMARY = f"""
CREATE TABLE {SUMMARY} AS
SELECT * FROM spoor.session_summary({{source}}, {{sessions}}, ts => {{ts}}, duration => NULL)
"""
SEGMENT_SIZES = f"""
SELECT kind, count(DISTINCT actor) AS actors,
       percentile_disc(0.5) WITHIN GROUP (ORDER BY date_part('epoch', ended - started)) AS seconds
FROM {SUMMARY} WHERE kind <= {SEGMENTS_SHOWN} GROUP BY kind
"""
SESSION_ROWS = f"""
SELECT session, actor, started, ended, events, first_id, last_id, duration_ms,
       confidence::real, kind, kind_name
FROM {SUMMARY} ORDER BY first_id
"""


def gather(study: Study) -> Part:
    study.find_sessions()
    if "within" in study.choices and "funnel" not in study.choices:
        raise InputError("--within needs --funnel")
    say("Following the journeys")
    reading = {
        "source": study.events,
        "sessions": study.sessions,
        "ts": "ts" if study.has_times else None,
    }
    asked = funnel.gather(study) if "funnel" in study.choices else None
    paths = call(study.conn, "paths", **reading, max_size=flow.COLUMNS, fold_repeats=True)
    segments = _segments(study, reading)
    facts = {
        "funnel": asked,
        "flow": flow.lay_out(paths),
        "paths": paths[:PATHS_SHOWN],
        "segments": segments[:SEGMENTS_SHOWN],
        "of_segments": len(segments),
        "retention": cohorts.gather(study) if study.has_times else None,
    }
    summary: dict[str, Any] = {"segments": len(segments)}
    if asked:
        summary["funnel"] = [
            {key: step[key] for key in ("step", "event", "reached", "share", "median_seconds")}
            for step in asked.steps
        ]
    return Part(facts, summary, asked.lines() if asked else [], SESSION_ROWS)


def _segments(study: Study, reading: dict[str, Any]) -> list[Row]:
    study.conn.execute(sql.SQL(SAVE_SUMMARY).format(**reading))
    kinds = call(study.conn, "session_kinds", **reading, duration=None, summary=SUMMARY)
    sizes = {row["kind"]: row for row in rows(study.conn, SEGMENT_SIZES)}
    return [kind | sizes.get(kind["kind"], {}) for kind in kinds]
