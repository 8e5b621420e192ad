"""Finds the sessions of a table of events, or takes its own, and says which they are."""

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import rows
from pg_spoor.base.wording import counted
from pg_spoor.report.events.options import OWN_SESSION
from pg_spoor.report.parts import Study

NO_TIMES = (
    "The events have no times, so nothing shows where sessions end, and all of an actor's events"
    " count as one. If a column holds the sessions, name it with --session."
)
ONLY_DATES = (
    "The times are dates, so nothing shows where sessions end, and an actor's events of one day"
    " count as one. If a column holds the sessions, name it with --session."
)
GROUP = """
CREATE TABLE {sessions} AS
SELECT id, first_value(id) OVER (PARTITION BY {key} ORDER BY ts, id) AS session,
       1::real AS confidence
FROM {events} WHERE {is_usable} AND ({key}) IS NOT NULL
"""
COUNT = """
SELECT count(*) AS placed, count(*) FILTER (WHERE id = session) AS sessions,
       (SELECT count(*) FROM {events} WHERE {is_usable}) AS usable
FROM {sessions}
"""


def find(study: Study) -> tuple[str, str | None]:
    """Returns the terminal's line about them, and any doubt."""
    is_method_given = any(given not in (None, "auto") for given in study.how.values())
    if column := study.choices.get("session"):
        if is_method_given:
            raise InputError("--session cannot go with --method, --level or --timeout")
        # Trackers often number each actor's sessions, so two actors may have the same value.
        _group(study, f"actor, {OWN_SESSION}", "column", f"the column {column}")
        said = f"Took {counted(study.found['sessions'], 'session')} from {column}."
        if without := study.found["without_session"]:
            said += f" It is empty in {counted(without, 'event')}, which only a funnel counts."
        return said, None
    if not study.has_times and not is_method_given:
        _group(study, "actor", "actor", "actor: without times, nothing shows where sessions end")
        return f"Followed {counted(study.found['sessions'], 'actor')}.", NO_TIMES

    found = study.find_sessions()
    number = counted(found["sessions"], "session")
    if "the times are dates" in found["reason"]:
        return f"Followed {counted(found['sessions'], 'day')} of single actors.", ONLY_DATES
    if study.doubt:
        remedy = "If a column holds them, name it with --session."
        return f"Cut the events into {number}, roughly.", f"{study.doubt} {remedy}"
    return f"Found {number}.", None


def _group(study: Study, key: str, method: str, reason: str) -> None:
    """Makes a session of the events that have the same values in the columns `key`."""
    is_usable = f"(actor, event{', ts' if study.has_times else ''}) IS NOT NULL"
    parts = {"events": study.events, "sessions": study.sessions, "is_usable": is_usable}
    study.conn.execute(GROUP.format(**parts, key=key))
    (counts,) = rows(study.conn, COUNT.format(**parts))
    if not counts["sessions"]:
        raise InputError("no event has an actor and a session; see --actor and --session")
    study.found = {
        "events": study.given.events,
        "sessions": counts["sessions"],
        "unusable": study.given.events - counts["usable"],
        "without_session": counts["usable"] - counts["placed"],
        "method": method,
        "engine": "sql",
        "reason": reason,
        "expected_f": None,
        "unknown_events": None,
    }
