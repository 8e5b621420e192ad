"""The figures that the report shows about a query log."""

import functools
from collections.abc import Iterable, Sequence
from itertools import groupby

from psycopg import sql

from pg_spoor.base.progress import say
from pg_spoor.base.queries import Row, call, rows
from pg_spoor.base.wording import milliseconds, percent
from pg_spoor.report.parts import Part, Study
from pg_spoor.report.query_log.load_plot import KINDS_APART, load_over_time
from pg_spoor.report.query_log.statements import can_explain, printable, shorten, with_values
from pg_spoor.report.query_log.waterfall import WORK, Waterfall, waterfall

KINDS_SHOWN = 60
FINDINGS_SHOWN = 60
STATEMENTS_SHOWN = 200
FIXES = 5
COSTLIEST = 3
COSTLY_SHARE = 0.05
LEAST_SHARE = 0.001
KIND_FIGURES = (
    "kind",
    "name",
    "count",
    "mean_events",
    "total_ms",
    "share",
    "p95_ms",
    "example_session",
)
PLAN_ADVICE = "Look at its plan with EXPLAIN, or run it less often."
WRITE_ADVICE = (
    f"{PLAN_ADVICE} Its time includes waits for locks and, outside a transaction, its commit."
)
DRIVER_ADVICE = (
    "It has no plan to improve. The driver or the pool sends it, as a ping, a setting or part of a"
    " transaction: see whether their options can spare it."
)
COMMIT_ADVICE = (
    "A commit waits for the disk and for any synchronous standby: write in fewer transactions, or"
    " set synchronous_commit = off for writes that a crash may lose."
)

SUMMARY = "pg_temp.query_sessions"
SAVE_SUMMARY = f"""
CREATE TABLE {SUMMARY} AS
SELECT * FROM spoor.session_summary({{}}, {{}}, ts => {{}}, duration => {{}})
"""
SESSION_ROWS = f"""
SELECT session, actor, started, ended, events, first_id, last_id,
       round(duration_ms::numeric, 3) AS duration_ms, round(confidence::numeric, 6) AS confidence,
       kind, kind_name
FROM {SUMMARY} ORDER BY first_id
"""
CALLS = """
SELECT session, event, ts, duration_ms
FROM (SELECT id, event, ts, {duration} AS duration_ms FROM {events}) AS e JOIN {sessions} USING (id)
WHERE session = ANY(%s) AND event IS NOT NULL ORDER BY session, ts, id
"""
# A table of statements may have no column of parameters, or one of its own by that name.
EXAMPLES = """
SELECT id, raw,
       jsonb_path_query_array(to_jsonb(e), 'strict $.parameters[*]', silent => true) AS bound
FROM {events} AS e WHERE id = ANY(%s)
"""


def gather(study: Study) -> Part:
    study.find_sessions()
    say("Sorting the sessions into kinds, and looking for what to fix")
    arguments = {
        "source": study.events,
        "sessions": study.sessions,
        "ts": "ts" if study.has_times else None,
        "duration": "duration_ms" if study.has_durations else None,
    }
    study.conn.execute(sql.SQL(SAVE_SUMMARY).format(*arguments.values()))
    kinds, statements, findings = (
        call(study.conn, function, **arguments, summary=SUMMARY)
        for function in ("session_kinds", "statements", "findings")
    )
    by_template = {row["template"]: row for row in statements}
    failing = sorted((row for row in statements if row["errors"]), key=lambda row: -row["errors"])

    @functools.cache
    def short(template: str, width: int = 170) -> str:
        return shorten(template, by_template[template]["main_table"], width)

    wanted = [row["example_id"] for row in findings + statements[:STATEMENTS_SHOWN]]
    wanted += [row["error_id"] for row in failing[:STATEMENTS_SHOWN]]
    examples = _examples(study, wanted) if study.choices.get("with_values") else {}
    fixes = _first_fixes(findings)
    costliest = _costliest_statements(statements, fixes)
    facts = {
        "timed": study.has_durations,
        "kinds": kinds,
        "names": {row["kind"]: row["name"] for row in kinds},
        "waterfalls": _waterfalls(study, kinds[:KINDS_SHOWN], by_template),
        "findings": findings,
        "fixes": fixes,
        "statements": statements,
        "by_template": by_template,
        "failing": failing,
        "examples": examples,
        "load": load_over_time(study),
        "short": short,
        "can_explain": can_explain,
        "costliest": costliest,
        "shown": {
            "kinds": KINDS_SHOWN,
            "findings": FINDINGS_SHOWN,
            "statements": STATEMENTS_SHOWN,
            "kinds_apart": KINDS_APART,
        },
    }
    summary = {
        "kinds": [{key: row[key] for key in KIND_FIGURES} for row in kinds],
        "findings": [
            row | ({"example": examples.get(row["example_id"])} if examples else {})
            for row in findings
        ],
    }
    lines = [_fix_line(row, short(row["template"], 70)) for row in fixes]
    lines = ["To fix first:", *lines] if lines else []
    lines += ["The statements that take most time:"] if costliest else []
    lines += [_statement_line(row, short(row["template"], 70)) for row in costliest]
    return Part(facts, summary, lines, SESSION_ROWS)


def _first_fixes(findings: Sequence[Row]) -> list[Row]:
    """A loop is often a duplicate too, and one fix mends both."""
    firsts: dict[object, Row] = {}
    for row in findings:
        finding = "loop" if row["finding"] == "duplicate" else row["finding"]
        if row["share"] is None or row["share"] >= LEAST_SHARE:
            firsts.setdefault((finding, row["template"]), row)
    return list(firsts.values())[:FIXES]


def _costliest_statements(statements: Sequence[Row], fixes: Sequence[Row]) -> list[Row]:
    """Those that take more time than the best fix saves, as one that lacks an index may."""
    best_saving = max((row["saving_ms"] or 0 for row in fixes), default=0)
    return [
        row | {"advice": _statement_advice(row)}
        for row in statements[:COSTLIEST]
        if (row["share"] or 0) >= COSTLY_SHARE
        and row["total_ms"] > best_saving
        and row["template"] not in {fix["template"] for fix in fixes if fix["finding"] == "loop"}
    ]


def _statement_advice(row: Row) -> str:
    if row["role"] in WORK:
        return WRITE_ADVICE if row["role"] == "write" else PLAN_ADVICE
    return COMMIT_ADVICE if row["template"].startswith(("commit", "end")) else DRIVER_ADVICE


def _fix_line(row: Row, statement: str) -> str:
    cost = f"{row['calls']:,} calls" if row["total_ms"] is None else milliseconds(row["total_ms"])
    if row["share"] is not None and row["finding"] != "idle in transaction":
        cost += f" ({percent(row['share'])})"
    return f"  {row['finding']}, {cost}: {printable(statement)}"


def _statement_line(row: Row, statement: str) -> str:
    return f"  {row['share']:.0%}, {milliseconds(row['total_ms'])}: {printable(statement)}"


def _waterfalls(
    study: Study, kinds: Sequence[Row], statements: dict[str, Row]
) -> dict[int, Waterfall]:
    duration = "duration_ms" if study.has_durations else "NULL"
    query = CALLS.format(events=study.events, sessions=study.sessions, duration=duration)
    calls = rows(study.conn, query, [[kind["example_session"] for kind in kinds]])
    return {
        session: waterfall(list(its_calls), statements)
        for session, its_calls in groupby(calls, lambda row: row["session"])
    }


def _examples(study: Study, ids: Iterable[int]) -> dict[int, str]:
    found = rows(study.conn, EXAMPLES.format(events=study.events), [list(ids)])
    return {row["id"]: with_values(row["raw"], row["bound"]) for row in found if row["raw"]}
