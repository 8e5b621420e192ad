"""What a capture must change on a server, and the reasons why it may not."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pg_spoor.base.errors import SpoorError
from pg_spoor.base.queries import Connection, Row, rows
from pg_spoor.capture import manual

# Holds what postgresql.auto.conf said before a capture, until that capture has put it back.
NOTE = "spoor.before_capture"
SETTINGS = "SELECT name, setting, source FROM pg_settings"
SAVED = """
SELECT name, setting FROM pg_file_settings WHERE sourcefile LIKE '%postgresql.auto.conf'
ORDER BY seqno
"""
# Entries that differ from the running settings, in files that have changed since the last reload.
# A file's time is in whole seconds. What needs a restart is not applied by a reload.
EDITS = """
SELECT coalesce(name, file.sourcefile || ':' || file.sourceline) AS name, file.setting AS wanted,
       coalesce(running.setting, current_setting(name, TRUE)) AS setting, unit, error
FROM pg_file_settings AS file LEFT JOIN pg_settings AS running USING (name)
WHERE context IS DISTINCT FROM 'postmaster' AND (error IS NOT NULL OR applied
    AND coalesce(source, 'default') IN ('default', 'configuration file', 'environment variable')
    AND (pg_stat_file(file.sourcefile)).modification > pg_conf_load_time() - interval '1 s')
"""
REMOVED = """
SELECT name FROM pg_settings WHERE source = 'configuration file' AND context <> 'postmaster'
AND lower(name) NOT IN (SELECT lower(name) FROM pg_file_settings WHERE name IS NOT NULL)
"""
EDITED_ACCESS_FILES = """
SELECT setting AS name FROM pg_settings WHERE name IN ('hba_file', 'ident_file')
AND (pg_stat_file(setting, TRUE)).modification > pg_conf_load_time()
"""
OVERRIDES = """
SELECT concat_ws(' in ', 'role ' || rolname, 'database ' || datname) AS name
FROM pg_db_role_setting LEFT JOIN pg_roles ON pg_roles.oid = setrole
LEFT JOIN pg_database ON pg_database.oid = setdatabase, unnest(setconfig) AS entry
WHERE entry ~ '^log_min_duration_statement=[^0]' ORDER BY 1
"""
UNITS: dict[str, float] = {
    "": 1,
    "b": 1,
    "kb": 2**10,
    "8kb": 2**13,
    "mb": 2**20,
    "gb": 2**30,
    "tb": 2**40,
}
UNITS |= {"us": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86_400}
BOOLEANS = {"true": "on", "yes": "on", "1": "on", "false": "off", "no": "off", "0": "off"}


class Change(NamedTuple):
    """`saved` is what postgresql.auto.conf said before, if anything."""

    name: str
    before: str
    during: str
    saved: str | None

    @property
    def do(self) -> str:
        return manual.alter_system(self.name, self.during)

    @property
    def undo(self) -> str:
        return manual.alter_system(self.name, self.saved)


class Plan(NamedTuple):
    changes: list[Change]
    destination: str  # csvlog, jsonlog or stderr
    file_names: str  # log_filename
    exempt: list[str]  # Roles and databases with a threshold of their own.
    left_on: list[str]  # Settings that an earlier capture could not restore. They are in `changes`.


def require_access(conn: Connection) -> None:
    if conn.info.parameter_status("is_superuser") != "on":
        roles = {row["rolname"] for row in rows(conn, "SELECT rolname FROM pg_roles")}
        settings = {row["name"]: row for row in rows(conn, SETTINGS)}
        raise SpoorError(manual.without_rights(roles, settings))
    # A pooler would hand the session, with its locks, to another client.
    if rows(conn, "SELECT WHERE pg_backend_pid() <> %s", [conn.info.backend_pid]):
        raise SpoorError("nothing was changed. Connect to PostgreSQL itself, not to a pooler.")


def plan(conn: Connection) -> Plan:
    """Raises an error with the steps to take instead, if the server cannot be captured."""
    settings = {row["name"]: row for row in rows(conn, SETTINGS)}
    current = {name: row["setting"] for name, row in settings.items()}

    given = {each.strip().lower() for each in current["log_destination"].split(",")}
    destination = next((each for each in ("csvlog", "jsonlog", "stderr") if each in given), None)
    wanted = manual.wanted_settings(current, is_text=destination in ("stderr", None))
    saved = saved_settings(conn)
    left_on = _left_on(saved)
    changes = [Change(name, current[name], to, saved.get(name)) for name, to in wanted.items()]
    changes += [each for each in left_on if each.name not in wanted]
    is_fixed = any(settings[name]["source"] == "command line" for name in wanted)
    if is_fixed or (changes and current.get("allow_alter_system") == "off"):
        raise SpoorError(manual.with_fixed_settings(current, wanted))
    if current["logging_collector"] != "on" or not destination:
        steps = [each.do for each in changes], [each.undo for each in changes]
        raise SpoorError(manual.without_collector(*steps))
    if changes and (pending := _pending_edits(conn)):
        raise SpoorError(
            "nothing was changed. A capture reloads the configuration, which has edits that are not"
            f" in effect, or errors: {', '.join(pending)}.\nTake them back, or apply them with"
            " SELECT pg_reload_conf(); and run this again. See also the view pg_file_settings."
        )
    exempt = [row["name"] for row in rows(conn, OVERRIDES)]
    return Plan(changes, destination, current["log_filename"], exempt, [c.name for c in left_on])


def with_note(changes: Sequence[Change]) -> list[Change]:
    """The changes, after one that records on the server how to undo them."""
    note = {each.name: [each.during, each.saved] for each in changes}
    return [Change(NOTE, "", json.dumps(note), None), *changes]


def _left_on(saved: Mapping[str, str]) -> list[Change]:
    """The changes of a capture that lost both client and script, unless changed again since."""
    note = json.loads(saved.get(NOTE, "{}"))
    return [
        Change(name, saved[name], *note[name])
        for name in (manual.THRESHOLD, manual.PREFIX)
        if name in note and saved.get(name) == note[name][0]
    ]


def saved_settings(conn: Connection) -> dict[str, str]:
    """What ALTER SYSTEM has written."""
    return {row["name"].lower(): row["setting"] for row in rows(conn, SAVED)}


def _pending_edits(conn: Connection) -> list[str]:
    edited = [row for row in rows(conn, EDITS) if row["error"] or _differs(row)]
    return [row["name"] for row in edited + rows(conn, REMOVED) + rows(conn, EDITED_ACCESS_FILES)]


def _differs(row: Row) -> bool:
    """Whether a file's value is another than the running one, however it is spelt."""
    wanted, setting = (re.sub(r"\s", "", row[key] or "").lower() for key in ("wanted", "setting"))
    if BOOLEANS.get(wanted, wanted) == BOOLEANS.get(setting, setting):
        return False
    amounts = [_amount(each, (row["unit"] or "").lower()) for each in (wanted, setting)]
    return amounts[0] is None or amounts[1] is None or not math.isclose(amounts[0], amounts[1])


def _amount(text: str, unit: str) -> float | None:
    """Bytes or seconds. A bare number is in the setting's own unit."""
    found = re.fullmatch(r"(-?\d*\.?\d+)([a-z]*)", text)
    scale = UNITS.get(found[2] or unit) if found else None
    return float(found[1]) * scale if found and scale else None
