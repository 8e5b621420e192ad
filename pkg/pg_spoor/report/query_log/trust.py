"""Says how far a query log and its sessions can be trusted, and what would help."""

from pg_spoor.base.queries import Connection, Row, call, rows
from pg_spoor.readers.postgres.statements import NOT_ALL
from pg_spoor.report.parts import DOUBTFUL_F

LOG_EVERYTHING = {
    "postgresql": "log every statement for a minute: spoor capture does that, or set"
    " log_min_duration_statement = 0",
    "mysql": "log every statement for a minute, with long_query_time = 0",
    "sqlserver": "trace every statement for a minute, with no filter on duration",
}
SIGNS = """
SELECT NOT EXISTS (SELECT FROM {events} WHERE ts IS NOT NULL) AS has_no_times,
       NOT EXISTS (SELECT FROM {events} WHERE ts <> date_trunc('second', ts)) AS has_whole_seconds,
       (SELECT avg(hops::integer) > 0.05
        FROM (SELECT min(actor) < max(actor) AS hops
              FROM (SELECT id, actor FROM {events}) AS e JOIN {sessions} USING (id)
              WHERE session IS NOT NULL GROUP BY session) AS sessions) AS hops
"""


def missing_statements(conn: Connection, warnings: list[str], **reading: object) -> str | None:
    """Why statements seem to be missing. Only the reader sees durations that have no statement."""
    (found,) = call(conn, "completeness", **reading)
    if found["complete"] and NOT_ALL.text in warnings:
        return "it has the durations of statements whose text was not logged"
    return None if found["complete"] else str(found["reason"])


def is_doubtful(found: Row) -> bool:
    """`found` is the summary of spoor.sessionize."""
    return found.get("expected_f") is not None and found["expected_f"] < DOUBTFUL_F


def remedies(
    conn: Connection, events: str, sessions: str, dialect: str, offer_requests: bool
) -> str:
    """Sentences on how to get surer sessions from this log's application."""
    (signs,) = rows(conn, SIGNS.format(events=events, sessions=sessions))
    is_postgresql = dialect == "postgresql"
    said = []
    if signs["has_whole_seconds"]:
        how = " (%m in log_line_prefix)" if is_postgresql else ""
        said.append(f"Log times in milliseconds{how}.")
    if signs["hops"] and is_postgresql:
        said.append(
            "If the pool is PgBouncer, set application_name_add_host = 1 there, and put %a in"
            " log_line_prefix."
        )
    if offer_requests and not signs["has_no_times"]:
        said.append("For real endpoints, give the web server's log with --requests.")
    said.append("A request id in each statement's comment (sqlcommenter) makes sessions exact.")
    return " ".join(said)
