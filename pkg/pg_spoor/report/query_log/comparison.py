"""Runs `spoor compare`: from two query logs to what changed, in temporary tables."""

from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from psycopg import sql

from pg_spoor.base.errors import InputError
from pg_spoor.base.progress import say
from pg_spoor.base.queries import Connection, Row, call, rows
from pg_spoor.base.wording import counted, milliseconds, number
from pg_spoor.loader import load
from pg_spoor.readers.records import Options
from pg_spoor.report import folder, page
from pg_spoor.report.inputs import kind_of
from pg_spoor.report.query_log import trust
from pg_spoor.report.query_log.statements import printable, shorten
from pg_spoor.report.scratch import scratch_transaction

EVENTS, LATER_EVENTS = "pg_temp.compared_events", "pg_temp.later_events"
FOUND, SESSIONS = "pg_temp.found_sessions", "pg_temp.compared_sessions"
PAUSE_BETWEEN_LOGS = timedelta(seconds=10)
UNCHECKED = {
    "only after": "only in the later log",
    "only before": "only in the earlier log",
    "too few sessions": "with too few sessions to show any but a very large change",
}
NAMES_SHOWN = 5

EXTENT = "SELECT min(ts) AS started, max(ts) AS ended, max(id) AS last_id FROM {}"
SHARED_COLUMNS = f"""
SELECT attname, atttypid = 'float8'::regtype AS is_number FROM pg_attribute
WHERE attrelid IN ('{EVENTS}'::regclass, '{LATER_EVENTS}'::regclass)
AND attnum > 0 AND NOT attisdropped AND attname NOT IN ('id', 'actor', 'ts')
GROUP BY attname, atttypid HAVING count(*) = 2
"""
APPEND = f"""
INSERT INTO {EVENTS} (id, actor, ts, {{0}}) OVERRIDING SYSTEM VALUE
SELECT id + %s, 'after ' || actor, ts + %s, {{0}} FROM {LATER_EVENTS}
"""
# Both logs may use the same request ids.
SPLIT_SESSIONS = f"""
CREATE TABLE {SESSIONS} AS SELECT id, min(id) OVER (PARTITION BY session, id > {{}}) AS session
FROM {FOUND} WHERE session IS NOT NULL
"""


@dataclass(frozen=True)
class Comparison:
    """`growth` is the largest of any kind, as a share; 0 if nothing got worse."""

    growth: float
    has_checked_any: bool
    lines: list[str]

    def __str__(self) -> str:
        return "\n".join(self.lines)


def compare(
    conn: Connection,
    before: Path,
    after: Path,
    options: Options,
    out: Path | None = None,
    timeout: str | None = None,
) -> Comparison:
    with folder.replacing(out) if out else nullcontext() as draft:
        with scratch_transaction(conn):
            logs = {
                "before": _load(conn, before, EVENTS, options),
                "after": _load(conn, after, LATER_EVENTS, options),
            }
            found, kinds = _compare_kinds(conn, logs["before"], logs["after"], timeout)
            warnings = _warnings(conn, logs, found, kinds)
            tables = {
                row["template"]: row["main_table"]
                for row in call(conn, "statements", source=EVENTS)
            }
        for side, log in logs.items():
            log["sessions"] = sum(kind[f"sessions_{side}"] for kind in kinds)
            if not log["sessions"]:
                raise InputError(f"{log['name']} has no statement with a connection; see --actor")
        changes = [kind for kind in kinds if kind["changes"]]
        causes = {kind["kind"]: _causes(kind, tables) for kind in changes}
        unchecked = _unchecked(kinds)
        if draft:
            summary = {
                **logs,
                **{name: found.get(name) for name in ("method", "reason", "expected_f")},
                "warnings": warnings,
                "unchecked": unchecked,
                "changes": changes,
                "kinds": kinds,
            }
            words = {"number": number, "mean": _mean, "milliseconds": milliseconds}
            facts = {"summary": summary, "causes": causes, "words": words}
            page.write(draft / "report.html", str(__package__), "compare.html", **facts)
            folder.write_summary(draft, summary)
    lines = [f"Warning: {warning}" for warning in warnings]
    lines += [line for kind in changes for line in _change_lines(kind, causes[kind["kind"]])]
    changed = f"{len(changes):,} changed" if changes else "nothing changed"
    checked = sum(not kind["unchecked"] for kind in kinds)
    lines.append(
        f"Checked {checked:,} of {counted(len(kinds), 'kind')} of session: {changed} beyond noise."
    )
    lines += unchecked
    lines += [f"The report is {out / 'report.html'}"] if out else []
    growth = max(kind["growth"] or 0 for kind in kinds)
    return Comparison(growth, checked > 0, [printable(line) for line in lines])


def _load(conn: Connection, path: Path, table: str, options: Options) -> Row:
    loaded = load(conn, [path], table, options)
    if kind_of(conn, table, loaded.layout) != "query_log":
        raise InputError(
            f"{path} is not a query log but an {loaded.layout.name};"
            " if it is a table of statements, name their dialect with --template"
        )
    (extent,) = rows(conn, EXTENT.format(table))
    if extent["started"] is None:
        raise InputError(f"{path} has no times, which a comparison needs")
    warnings = [warning for file in loaded.files for warning in file.warnings]
    if missing := trust.missing_statements(conn, warnings, source=table):
        raise InputError(
            f"statements are missing from {path}: {missing}; to compare requests,"
            f" {trust.LOG_EVERYTHING[loaded.layout.template]}"
        )
    counts = {
        "dialect": loaded.layout.template,
        "events": loaded.events,
        "rejected": loaded.rejected,
    }
    return {"name": path.name, **counts, **extent, "warnings": warnings}


def _compare_kinds(
    conn: Connection, before: Row, after: Row, timeout: str | None
) -> tuple[Row, list[Row]]:
    """The logs become one, so that the same model cuts both and they share their kinds."""
    since = before["ended"].replace(microsecond=0) + PAUSE_BETWEEN_LOGS
    shift = since - after["started"].replace(microsecond=0)
    columns = dict(conn.execute(SHARED_COLUMNS).fetchall())
    append = sql.SQL(APPEND).format(sql.SQL(", ").join(map(sql.Identifier, columns)))
    conn.execute(append, [before["last_id"], shift])
    conn.execute(f"ANALYZE {EVENTS} (id, actor, ts)")
    duration = "duration_ms" if columns.get("duration_ms") else None
    say(f"Finding the sessions among {counted(before['events'] + after['events'], 'event')}")
    (found,) = call(
        conn, "sessionize", source=EVENTS, output=FOUND, duration=duration, timeout=timeout
    )
    conn.execute(sql.SQL(SPLIT_SESSIONS).format(before["last_id"]))
    return found, call(
        conn, "compare_kinds", source=EVENTS, sessions=SESSIONS, since=since, duration=duration
    )


def _unchecked(kinds: list[Row]) -> list[str]:
    """A sentence for each reason that kept some kinds from being checked."""
    sentences = []
    for reason, words in UNCHECKED.items():
        if its_kinds := [kind for kind in kinds if kind["unchecked"] == reason]:
            names = [_name_and_size(kind) for kind in its_kinds[:NAMES_SHOWN]]
            names += ["others"] if its_kinds[NAMES_SHOWN:] else []
            sentences.append(
                f"Not checked: {counted(len(its_kinds), 'kind')} {words}: {' | '.join(names)}."
            )
    return sentences


def _name_and_size(kind: Row) -> str:
    statements = round(kind["events_after"] or kind["events_before"])
    return f"{kind['name']} ({counted(statements, 'statement')})"


def _warnings(conn: Connection, logs: dict[str, Row], found: Row, kinds: list[Row]) -> list[str]:
    warnings = [f"{log['name']}: {each}." for log in logs.values() for each in log["warnings"]]
    warnings += [
        f"{log['name']}: rejected {counted(log['rejected'], 'line')}."
        for log in logs.values()
        if log["rejected"]
    ]
    warnings += [
        f"{log['name']} has no durations, so times were not checked."
        for side, log in logs.items()
        if all(kind[f"ms_{side}"] is None for kind in kinds)
    ]
    if trust.is_doubtful(found):
        dialect = logs["after"]["dialect"]
        remedies = trust.remedies(conn, EVENTS, SESSIONS, dialect, offer_requests=False)
        warnings.append(f"The sessions are uncertain, which may hide or feign a change. {remedies}")
    if all(kind["unchecked"] for kind in kinds):
        warnings.append(
            "No kind has ten sessions in each log, which it takes to tell a change from noise."
            " Record the same requests for longer."
        )
    return warnings


def _mean(amount: float | None) -> str:
    return "" if amount is None else f"{amount:,.1f}"


def _causes(kind: Row, tables: dict[str, str]) -> dict[str, str]:
    """The statements behind a kind's change, each with its short form."""
    templates = filter(None, (kind["slow_template"], kind["loop_template"]))
    return {template: shorten(template, tables[template]) for template in templates}


def _change_lines(kind: Row, causes: dict[str, str]) -> list[str]:
    figures = f"{_mean(kind['events_before'])} to {_mean(kind['events_after'])} statements"
    if kind["ms_before"] is not None and kind["ms_after"] is not None:
        figures += f", {milliseconds(kind['ms_before'])} to {milliseconds(kind['ms_after'])}"
    line = f"{kind['name']}: {', '.join(kind['changes'])} ({figures})"
    return [line, *(f"  {short}" for short in causes.values())]
