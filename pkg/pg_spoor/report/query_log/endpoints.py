"""The endpoints of a query log: those of the web server's log, or else the kinds of session."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from psycopg import errors

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Row, call_into, rows
from pg_spoor.loader import Loaded, load
from pg_spoor.readers.records import ACCESS_LOG, Options
from pg_spoor.report.parts import Study

REQUESTS, FOUND = "pg_temp.analyzed_requests", "pg_temp.found_endpoints"
NUMBERED = f"""
SELECT *, row_number() OVER (ORDER BY total_ms DESC NULLS LAST, calls DESC, endpoint) AS number
FROM {FOUND}
"""
FIGURES = f"""
SELECT number, endpoint, requests, calls, total_ms, share, response_ms, database_ms, database_part,
       background, clock_offset_ms, templates, template_calls, template_ms
FROM ({NUMBERED}) AS endpoints ORDER BY number
"""
# A session that belongs to no endpoint gets the kind after the last.
RENAME_KINDS = f"""
UPDATE {{summary}} AS saved
SET kind = coalesce(number, (SELECT count(*) + 1 FROM {FOUND})),
    kind_name = coalesce(endpoint, '(in no request)')
FROM (SELECT session FROM {{summary}}) AS sessions
LEFT JOIN (SELECT number, endpoint, unnest(session_ids) AS session FROM ({NUMBERED}) AS endpoints)
    AS placed USING (session)
WHERE saved.session = sessions.session
"""


@dataclass(frozen=True)
class Use:
    """What an endpoint spends on one statement."""

    template: str
    calls: float
    ms: float | None


@dataclass(frozen=True)
class Endpoint:
    """`number` is also that of its kind of session."""

    number: int
    name: str
    requests: int | None
    calls: int
    total_ms: float | None
    share: float | None
    p95_ms: float | None = None
    response_ms: float | None = None
    database_part: float | None = None
    uses: Sequence[Use] = field(default_factory=list)


def load_requests(study: Study) -> Loaded:
    """Loads the files of --requests into the table REQUESTS."""
    files, given = study.choices["requests"], study.options
    options = Options(
        log_format=study.choices.get("requests_format"),
        path_rules=given.path_rules,
        timezone=given.timezone,
        year=given.year,
    )
    loaded = load(study.conn, files, REQUESTS, options, left_empty=["raw"])
    if loaded.layout.name != ACCESS_LOG.name:
        raise InputError(
            f"--requests needs a web server's access log, but {files[0]} reads as:"
            f" {loaded.layout.name}"
        )
    return loaded


def find_endpoints(study: Study, reading: Mapping[str, object], summary: str) -> list[Row]:
    """The rows of spoor.endpoints. They also become the kinds in the table `summary`."""
    call_into(study.conn, FOUND, "endpoints", **reading, requests=REQUESTS)
    study.conn.execute(f"ANALYZE {summary} (session)")
    study.conn.execute(RENAME_KINDS.format(summary=summary))
    return rows(study.conn, FIGURES)


def find_tagged_endpoints(study: Study, reading: Mapping[str, object]) -> list[Row]:
    """The same from the statements' own route tags, without sessions; no rows if none has one."""
    with suppress(errors.InvalidParameterValue), study.conn.transaction():
        call_into(study.conn, FOUND, "endpoints", **reading)
        return rows(study.conn, FIGURES)
    return []


def of_routes(found: Sequence[Row]) -> list[Endpoint]:
    return [
        Endpoint(
            row["number"],
            row["endpoint"],
            row["requests"],
            row["calls"],
            row["total_ms"],
            row["share"],
            response_ms=row["response_ms"],
            database_part=row["database_part"],
            uses=list(map(Use, row["templates"], row["template_calls"], row["template_ms"])),
        )
        for row in found
    ]


def of_kinds(kinds: Sequence[Row]) -> list[Endpoint]:
    return [
        Endpoint(
            row["kind"],
            row["name"],
            row["count"],
            round(row["count"] * row["mean_events"]),
            row["total_ms"],
            row["share"],
            row["p95_ms"],
        )
        for row in kinds
    ]


def issuers(endpoints: Sequence[Endpoint]) -> dict[str, list[int]]:
    """For each template, the endpoints that issue it, the one that spends most on it first."""
    uses: dict[str, list[tuple[Use, Endpoint]]] = defaultdict(list)
    for endpoint in endpoints:
        for use in endpoint.uses:
            uses[use.template].append((use, endpoint))
    found = {}
    for template, users in uses.items():
        all_calls = sum(use.calls for use, _ in users)
        users.sort(key=lambda user: (-(user[0].ms or 0), -user[0].calls))
        found[template] = [each.number for use, each in users if _is_own(use, each, all_calls)]
    return found


def _is_own(use: Use, endpoint: Endpoint, all_calls: float) -> bool:
    """The shares are estimates, which give every busy endpoint a few of the others' calls.

    So a small part of a statement's calls counts only if many of the endpoint's requests have one.
    """
    is_usual = use.calls >= (endpoint.requests or 0) / 5
    return use.calls >= all_calls * (0.02 if is_usual else 0.2)
