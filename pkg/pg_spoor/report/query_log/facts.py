"""The figures that the report shows about a query log."""

from pg_spoor.base.queries import rows
from pg_spoor.report.parts import Part, Study

KINDS_SHOWN = 25
LOOPS_SHOWN = 15

# Kinds often begin alike, so each is named by its template that the fewest other sessions have.
TOP_KINDS = """
WITH spread AS (
    SELECT kind, template, place, sum(count) OVER (PARTITION BY template) AS sessions
    FROM report_kinds, unnest(templates) WITH ORDINALITY AS parts (template, place)
), names AS (
    SELECT DISTINCT ON (kind) kind, template AS telling FROM spread
    ORDER BY kind, strpos(template, ' ') = 0, sessions, place
)
SELECT *, count(*) OVER () AS of_kinds, total_ms / nullif(sum(total_ms) OVER (), 0) AS share
FROM report_kinds JOIN names USING (kind) ORDER BY kind LIMIT %s
"""
LOOPS = """
SELECT template, max(most_repeats) AS most_repeats, sum(l.total_ms) AS total_ms,
       sum(count) AS sessions, min(kind) AS kind
FROM report_kinds,
     jsonb_to_recordset(loops) AS l (template text, most_repeats bigint, total_ms float8)
GROUP BY template ORDER BY 3 DESC NULLS LAST, 4 DESC, 1 LIMIT %s
"""


def gather(study: Study) -> Part:
    conn = study.conn
    ts, duration = ("ts", "duration_ms") if study.has_times else (None, None)
    conn.execute(
        "CREATE TEMP TABLE report_kinds AS"
        " SELECT * FROM spoor.session_kinds(%s, %s, ts => %s, duration => %s)",
        [study.events, study.sessions, ts, duration],
    )
    kinds = {"top": rows(conn, TOP_KINDS, [KINDS_SHOWN]), "loops": rows(conn, LOOPS, [LOOPS_SHOWN])}
    return Part({"kinds": kinds, "of_statements": True})
