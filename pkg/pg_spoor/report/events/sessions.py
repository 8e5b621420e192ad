"""Finds the sessions of a table of events, or takes its own, and says which they are."""

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import rows
from pg_spoor.base.wording import counted
from pg_spoor.report.parts import Study

OWN_SESSION = "own_session"
DOUBTFUL_F = 0.5
REMEDY = (
    "If a column holds the sessions, name it with --session; if you know how long a pause ends"
    " one, give it with --timeout."
)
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
    number, expected_f = counted(found["sessions"], "session"), found["expected_f"]
    if found["method"] == "actor":
        return f"Nothing shows where sessions end, so each actor's events are one: {number}.", None
    if expected_f is not None and expected_f < DOUBTFUL_F:
        return f"Cut the events into {number}, roughly.", (
            f"These sessions are uncertain: only about {expected_f:.0%} of them are expected to be"
            " exactly right, and the flow and the segments rest on them. The funnel and retention"
            f" do not. {REMEDY}"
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
