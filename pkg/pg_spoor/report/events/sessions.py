"""Finds the sessions of a table of events, or takes its own, and says which they are."""

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import rows
from pg_spoor.base.wording import counted
from pg_spoor.report.parts import Study

OWN_SESSION = "own_session"
# Trackers often number each actor's sessions, so two actors may have the same value.
TAKE_OWN = f"""
CREATE TABLE {{sessions}} AS
SELECT id, first_value(id) OVER (PARTITION BY actor, {OWN_SESSION} ORDER BY ts, id) AS session,
       1::real AS confidence
FROM {{events}} WHERE (actor, event, {OWN_SESSION}) IS NOT NULL AND (ts IS NOT NULL OR {{timeless}})
"""
COUNT_OWN = "SELECT count(*) AS placed, count(*) FILTER (WHERE id = session) AS sessions FROM {}"


def find(study: Study) -> tuple[str, str | None]:
    """Returns the terminal's line about them, and any doubt."""
    if "session" in study.choices:
        _take_own(study)
        number = counted(study.found["sessions"], "session")
        return f"Took {number} from {study.choices['session']}.", None
    found = study.find_sessions()
    number = counted(found["sessions"], "session")
    if found["method"] == "actor":
        return "Nothing shows where sessions end, so each actor's events count as one.", None
    if study.doubt:
        return f"Cut the events into {number}, roughly.", (
            f"{study.doubt} If a column holds them, name it with --session. The funnel and"
            " retention do not rest on them."
        )
    return f"Found {number}.", None


def _take_own(study: Study) -> None:
    column = study.choices["session"]
    if any(given not in (None, "auto") for given in study.how.values()):
        raise InputError("--session gives the sessions, so --method, --level and --timeout cannot")
    tables = {"events": study.events, "sessions": study.sessions}
    study.conn.execute(TAKE_OWN.format(**tables, timeless=not study.has_times))
    (counts,) = rows(study.conn, COUNT_OWN.format(study.sessions))
    if not counts["sessions"]:
        raise InputError(f"no event has a value in {column}, beside an actor and a time")
    study.found = {
        "events": study.given.events,
        "sessions": counts["sessions"],
        "unusable": study.given.events - counts["placed"],
        "method": "column",
        "reason": f"the column {column}",
        "expected_f": None,
    }
