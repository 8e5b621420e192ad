"""The figures that the report shows about a query log."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import groupby

from psycopg import sql

from pg_spoor.advice import Advice, can_explain, with_values
from pg_spoor.base.errors import InputError
from pg_spoor.base.progress import say
from pg_spoor.base.queries import Row, call, rows
from pg_spoor.base.wording import counted, milliseconds, percent
from pg_spoor.readers.records import DIALECTS
from pg_spoor.report.parts import Part, Study
from pg_spoor.report.query_log import endpoints, plans, trust
from pg_spoor.report.query_log.endpoints import Endpoint
from pg_spoor.report.query_log.examples import read_examples
from pg_spoor.report.query_log.load_plot import load_over_time, series_names
from pg_spoor.report.query_log.statements import printable, shorten
from pg_spoor.report.query_log.waterfall import Waterfall, waterfall

# How many rows of each list get their full form on the page.
SHOWN = {"leaders": 5, "fixes": 5, "kinds": 60, "findings": 60, "statements": 200}
IDLE = "idle in transaction"
# These findings are about all statements, and show one only as an example.
GENERAL = ("planning", "connection set-up", IDLE)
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

SUMMARY = "pg_temp.query_sessions"
SAVE_SUMMARY = f"""
CREATE TABLE {SUMMARY} AS
SELECT * FROM spoor.session_summary(
    {{source}}, {{sessions}}, ts => {{ts}}, duration => {{duration}})
"""
SESSION_ROWS = f"""
SELECT session, actor, started, ended, events, first_id, last_id,
       round(duration_ms::numeric, 3) AS duration_ms, round(confidence::numeric, 6) AS confidence,
       kind, kind_name
FROM {SUMMARY} ORDER BY first_id
"""
# Each request gets the kind of its task.
TASKS_REQUESTS, THEIR_KINDS = "pg_temp.requests_of_tasks", "pg_temp.kinds_of_requests"
SAVE_THEIR_KINDS = f"""
CREATE TABLE {THEIR_KINDS} AS
SELECT DISTINCT ON (requests.session) requests.session, kind, kind_name
FROM {TASKS_REQUESTS} AS requests JOIN {{sessions}} AS tasks USING (id)
JOIN {SUMMARY} AS summary ON summary.session = tasks.session ORDER BY requests.session, id
"""
CALLS = """
SELECT session, event, ts, duration_ms
FROM (SELECT id, event, ts, {duration} AS duration_ms FROM {events}) AS e JOIN {sessions} USING (id)
WHERE session = ANY(%s) AND event IS NOT NULL ORDER BY session, ts, id
"""


@dataclass
class Requests:
    """What is known of the application's requests: nothing, if statements are missing.

    `routes` are the rows of spoor.endpoints, and `files` describe the logs that they come from.
    """

    doubt: str | None = None
    kinds: list[Row] = field(default_factory=list)
    routes: list[Row] = field(default_factory=list)
    files: list[Row] = field(default_factory=list)

    @functools.cached_property
    def endpoints(self) -> list[Endpoint]:
        """Routes do not rest on the sessions, as kinds do."""
        if self.routes:
            return endpoints.of_routes(self.routes)
        return [] if self.doubt else endpoints.of_kinds(self.kinds)


def gather(study: Study) -> Part:
    if study.choices.get("requests_format") and not study.choices.get("requests"):
        raise InputError("--requests-format is for the files of --requests")
    if "explain" in study.choices:
        plans.check_database(study, _dialect(study))
    reading: Row = {
        "source": study.events,
        "ts": "ts" if study.has_times else None,
        "duration": "duration_ms" if study.has_durations else None,
    }
    warnings = [each for file in study.given.summary["files"] for each in file["warnings"]]
    if missing := trust.missing_statements(study.conn, warnings, **reading):
        requests = Requests(_statements_alone(study, missing))
    else:
        requests = _find_requests(study, reading)
        reading |= {"sessions": study.sessions, "summary": SUMMARY}
    say("Looking for what to fix")
    statements = call(study.conn, "statements", **reading)
    advice = plans.plan(study, statements) if "explain" in study.choices else {}
    unindexed = [template for template, plan in advice.items() if plan.index]
    routes = endpoints.FOUND if requests.routes else None
    if _finds_tasks(study) and not missing:
        reading |= _requests_of_tasks(study)
    findings = call(study.conn, "findings", **reading, slow=unindexed, endpoints=routes)
    fixes = [row for row in findings if row["priority"]][: SHOWN["fixes"]]
    examples = _examples(study, findings, statements) if study.choices.get("with_values") else {}
    by_template = {row["template"]: row for row in statements}
    names = {each.number: each.name for each in requests.endpoints}
    locate = _locator(requests)
    indexes = plans.indexes(statements, advice)

    @functools.cache
    def short(template: str, width: int = 170) -> str:
        return shorten(template, by_template[template]["main_table"], width)

    def described(row: Row) -> Row:
        plan = None if row.get("finding") in GENERAL else advice.get(row["template"])
        return row | {
            "endpoints": [names[number] for number in locate(row)],
            "index": plan and plan.index,
            "plan": plan and asdict(plan),
            **({"example": examples.get(row["example_id"])} if examples else {}),
        }

    kinds = [] if requests.doubt else requests.kinds[: SHOWN["kinds"]]
    series = series_names([*names.values()] if kinds else [])
    facts = {
        "timed": study.has_durations,
        "has_routes": bool(requests.routes),
        "endpoints": requests.endpoints,
        "names": names,
        "locate": locate,
        "kinds": {row["kind"]: row for row in kinds},
        "waterfalls": _waterfalls(study, kinds, by_template),
        "findings": [row for row in findings if row["finding"] != IDLE],
        "waits": [row for row in findings if row["finding"] == IDLE],
        "fixes": fixes,
        "general": GENERAL,
        "statements": statements,
        "plans": advice,
        "indexes": indexes,
        "explained": "explain" in study.choices,
        "examples": examples,
        "load": load_over_time(study, SUMMARY, series),
        "series": series,
        "short": short,
        "can_explain": can_explain,
        "shown": SHOWN,
    }
    summary = {
        "complete": not missing,
        "doubt": requests.doubt,
        "expected_f": study.found.get("expected_f"),
        "request_files": requests.files,
        "clock_offset_ms": requests.routes[0]["clock_offset_ms"] if requests.routes else None,
        "endpoints": list(map(_endpoint_figures, requests.endpoints)),
        "kinds": [{key: row[key] for key in KIND_FIGURES} for row in requests.kinds],
        "findings": list(map(described, findings)),
        "statements": list(map(described, statements)),
    }
    lines = _endpoint_lines(requests.endpoints[:3]) if requests.routes else []
    lines += _fix_lines(fixes, short, marks_doubt=bool(requests.doubt))
    lines += _index_lines(indexes, advice)
    return Part(facts, summary, lines, SESSION_ROWS, _headline(study, requests, statements))


def _dialect(study: Study) -> str:
    template = study.options.template
    return template if template in DIALECTS else study.given.layout.template


def _statements_alone(study: Study, missing: str) -> str:
    remedy = trust.LOG_EVERYTHING.get(_dialect(study), trust.LOG_EVERYTHING["postgresql"])
    unused = ", and --requests is not used" if study.choices.get("requests") else ""
    return (
        f"Statements are missing from this log: {missing}. So the report ranks only the statements"
        f" that are there{unused}. To see requests and what they repeat, {remedy}."
    )


def _find_requests(study: Study, reading: Row) -> Requests:
    requests = Requests()
    if study.choices.get("requests"):
        requests.files = [
            {
                "name": f.path.name,
                "events": f.events,
                "rejected": f.rejected,
                "warnings": f.warnings,
            }
            for f in endpoints.load_requests(study).files
        ]
    # The request log guides linking, unless the user has chosen another way to find sessions.
    is_linked = study.how.get("method") in (None, "auto", "linked") and not study.how.get("timeout")
    guide = {"requests": endpoints.REQUESTS} if requests.files and is_linked else {}
    found = study.find_sessions(**guide)
    say("Sorting the sessions into endpoints")
    placed = reading | {"sessions": study.sessions}
    study.conn.execute(sql.SQL(SAVE_SUMMARY).format(**placed))
    if requests.files:
        requests.routes = endpoints.find_endpoints(study, placed, SUMMARY)
    requests.kinds = call(study.conn, "session_kinds", **placed, summary=SUMMARY)
    if trust.is_doubtful(found):
        requests.routes = requests.routes or endpoints.find_tagged_endpoints(study, reading)
        remedies = trust.remedies(
            study.conn, study.events, study.sessions, _dialect(study), not requests.routes
        )
        unclear = "which request each statement belongs to"
        if _finds_tasks(study):
            unclear, remedies = "which task each request is part of", "For requests, omit --level."
        sure = "statements and endpoints" if requests.routes else "statements"
        requests.doubt = (
            f"These sessions are uncertain: the log does not show clearly {unclear}. The figures"
            f" for {sure} hold; what rests on the sessions is left out or marked. {remedies}"
        )
    return requests


def _finds_tasks(study: Study) -> bool:
    return study.how.get("level") not in (None, 1)


def _requests_of_tasks(study: Study) -> Row:
    """Arguments for spoor.findings. A task that repeats a request has no loop."""
    ts = "ts" if study.has_times else None
    duration = "duration_ms" if ts and study.has_durations else None
    how = {**study.how, "level": 1, "ts": ts, "duration": duration}
    call(study.conn, "sessionize", source=study.events, output=TASKS_REQUESTS, **how)
    study.conn.execute(SAVE_THEIR_KINDS.format(sessions=study.sessions))
    return {"sessions": TASKS_REQUESTS, "summary": THEIR_KINDS}


def _locator(requests: Requests) -> Callable[[Row], list[int]]:
    """Gives the numbers of the endpoints in which a statement or a finding occurs."""
    issuers = endpoints.issuers(requests.endpoints)
    known = {each.number for each in requests.endpoints}

    def locate(row: Row) -> list[int]:
        is_every_call = row.get("finding") in (None, "slow statement", "polling")
        if requests.doubt or (requests.routes and is_every_call):
            return [] if row.get("finding") in GENERAL else issuers.get(row["template"], [])
        return [number for number in row["kinds"] if number in known]

    return locate


def _endpoint_figures(endpoint: Endpoint) -> Row:
    figures = ("requests", "calls", "total_ms", "share", "response_ms", "database_part")
    return {
        "endpoint": endpoint.name,
        **{name: getattr(endpoint, name) for name in figures},
        "statements": [vars(use) for use in endpoint.uses],
    }


def _examples(study: Study, findings: Sequence[Row], statements: Sequence[Row]) -> dict[int, str]:
    ids = [row["example_id"] for row in (*findings, *statements[: SHOWN["statements"]])]
    ids += [row["error_id"] for row in statements if row["errors"]]
    return {id_: with_values(*example) for id_, example in read_examples(study, ids).items()}


def _waterfalls(
    study: Study, kinds: Sequence[Row], statements: Mapping[str, Row]
) -> dict[int, Waterfall]:
    if not kinds:
        return {}
    duration = "duration_ms" if study.has_durations else "NULL"
    query = CALLS.format(events=study.events, sessions=study.sessions, duration=duration)
    calls = rows(study.conn, query, [[kind["example_session"] for kind in kinds]])
    return {
        session: waterfall(list(its_calls), statements)
        for session, its_calls in groupby(calls, lambda row: row["session"])
    }


def _headline(study: Study, requests: Requests, statements: Sequence[Row]) -> str:
    if requests.files:
        served = [each.requests for each in requests.endpoints if each.requests]
        return f"Joined {counted(sum(served), 'request')} to {counted(len(served), 'endpoint')}."
    if requests.doubt:
        return f"Found {counted(len(statements), 'distinct statement')}."
    found, expected_f = study.found["sessions"], study.found.get("expected_f")
    noun = "session" if study.how.get("timeout") else "task" if _finds_tasks(study) else "request"
    size = counted(round(study.given.events / found), "statement")
    # An estimate never promises all of them.
    right = f" About {min(expected_f, 0.99):.0%} should be exactly right." if expected_f else ""
    return f"Found {counted(found, noun)}, of about {size} each.{right}"


def _endpoint_lines(leaders: Sequence[Endpoint]) -> list[str]:
    lines = [f"  {each.share:.0%}: {printable(each.name)}" for each in leaders if each.share]
    return ["The endpoints that take most time:", *lines] if lines else []


def _fix_lines(
    fixes: Sequence[Row], short: Callable[[str, int], str], marks_doubt: bool
) -> list[str]:
    lines = ["To fix first:"] if fixes else []
    for row in fixes:
        mark = " (uncertain)" if marks_doubt and not row["certain"] else ""
        cost = f"{row['calls']:,} calls"
        if row["share"] is not None:
            cost = f"{milliseconds(row['total_ms'])} ({percent(row['share'])})"
        lines.append(f"  {row['finding']}{mark}, {cost}: {printable(short(row['template'], 70))}")
    return lines


def _index_lines(indexes: Sequence[plans.Index], advice: Mapping[str, Advice]) -> list[str]:
    lines = ["Indexes to build:"] if indexes else []
    for index in indexes:
        note = advice[index.statements[0]["template"]].note
        share = f"For {percent(index.share)} of the time. " if index.share else ""
        lines += [f"  {printable(index.sql)}", f"    {share}{printable(note)}"]
    return lines
