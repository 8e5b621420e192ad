"""The report on an access log: who the visitors are, what to block, and where people go."""

import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from psycopg import errors

from pg_spoor.base.progress import say
from pg_spoor.base.queries import Connection, Row, call, value
from pg_spoor.base.wording import counted
from pg_spoor.report.access_log import (
    blocklist,
    bots,
    journeys,
    labels,
    shares,
    site_map,
    verification,
)
from pg_spoor.report.access_log.bots import VISITORS
from pg_spoor.report.parts import Part, Study
from pg_spoor.report.spreadsheet import write_csv

LOG, RANGES = "pg_temp.report_log", "pg_temp.report_ranges"
# What the functions raise for too little data, or for the lack of PL/Python.
CANNOT = (errors.NoDataFound, errors.DataError, errors.FeatureNotSupported)

VISIT_ROWS = f"""
SELECT session, actor, s.started, s.ended, events, first_id, last_id, duration_ms, confidence,
       claimed, bot_probability, kind
FROM report_sessions AS s LEFT JOIN (
    SELECT actor, coalesce(label, claimed) AS claimed,
           round(probability::numeric, 4) AS bot_probability,
           CASE verdict WHEN 'declared' THEN coalesce(label, claimed) ELSE verdict END AS kind
    FROM {VISITORS} OFFSET 0
) AS visitors USING (actor) ORDER BY first_id
"""
CLAIMS = f"""
SELECT coalesce(label, claimed, 'unclear'), count(*)
FROM report_sessions JOIN {VISITORS} USING (actor) GROUP BY 1 ORDER BY 2 DESC, 1
"""


def gather(study: Study) -> Part:
    conn = study.conn
    skipped: dict[str, str] = {}
    study.find_sessions()
    conn.execute("SET LOCAL client_min_messages = warning; SET LOCAL enable_nestloop = off")
    warnings = labels.label_log(conn, study.events, LOG, study.choices.get("labels", ()))
    warnings += verification.make_ranges(conn, study.events, RANGES, study.choices)
    model = _judge_visitors(conn, skipped)
    journeys.find_steps(study, VISITORS)
    drawn = _start_map(study, skipped)
    found, traffic = bots.gather(conn, study.events), shares.gather(study, VISITORS)
    warnings += [*found.warnings(), *_idle_ranges(conn, study.choices)]
    write_csv(conn, bots.SUSPECT_ROWS, study.folder / "suspects.csv")
    blocklist.write(study.folder, [entry["address"] for entry in found.blocked])
    study.measure_sessions()
    summary = {
        "leaks": found.leaks,
        "visits_by_kind": dict(conn.execute(CLAIMS).fetchall()),
        "suspects": found.suspect_count,
        "groups": [_group_summary(group) for group in found.groups],
        "blocked": len(found.blocked),
        "not_blocked": found.spared_counts,
        "traffic": traffic.totals,
        "bot_model": model,
        "skipped": skipped,
        "warnings": warnings,
    }
    facts = {
        "bots": found,
        "traffic": traffic,
        "verdicts": shares.VERDICTS,
        "journeys": journeys.commonest(conn),
        "journeys_shown": journeys.JOURNEYS_SHOWN,
        "map": drawn,
    }
    reasons = [f"No {part}: {why}." for part, why in skipped.items()]
    headline, *lines = _lines(summary, traffic)
    return Part(facts, summary, lines, VISIT_ROWS, headline, reasons)


@contextmanager
def _part(conn: Connection, skipped: dict[str, str], name: str) -> Iterator[None]:
    """Notes why a part cannot be made, and lets the rest go on."""
    try:
        with conn.transaction():
            yield
    except CANNOT as error:
        why = str(error.diag.message_primary).removeprefix("pg_spoor: ")
        skipped[name] = why.replace("report_log", "the log").replace(
            "report_mapped", "people's traffic"
        )


def _judge_visitors(conn: Connection, skipped: dict[str, str]) -> Row | None:
    """Makes the table of visitors, with a model if one can be trained and validated."""
    say("Telling people from bots")
    given = {"source": LOG, "labels": "label", "ranges": RANGES}
    model = None
    with _part(conn, skipped, "bot model"):
        (model,) = call(
            conn, "train_bots", model=f"bots {uuid.uuid4()}", visitors=VISITORS, **given
        )
    if model and model["auc"] is None:
        people, known = model["held_out_browsers"], model["held_out_bots"]
        skipped["bot model"] = f"the log has too few clear cases (people: {people}, bots: {known})"
        model = None
    if not model:
        call(conn, "judge_visitors", output=VISITORS, replace=True, **given)
    conn.execute(f"ANALYZE {VISITORS} (actor, verdict, requests)")
    return model


def _start_map(study: Study, skipped: dict[str, str]) -> Future[site_map.SiteMap] | None:
    """The layout runs in the background, while the server does the rest."""
    say("Learning which pages belong together")
    with _part(study.conn, skipped, "map"):
        pages = journeys.embedded_pages(study.conn)
        if len(pages) >= site_map.FEWEST_PATHS:
            return study.background.submit(site_map.lay_out, pages)
        skipped["map"] = f"people's visits link only {counted(len(pages), 'common page')}"
    return None


def _idle_ranges(conn: Connection, choices: Mapping[str, Any]) -> list[str]:
    is_claimed = f"SELECT EXISTS (SELECT FROM {VISITORS} WHERE starts_with(lower(name), lower(%s)))"
    return [
        f"No crawler's name begins with {name!r}, so {file.name} verified nothing. Name its"
        " crawler as the report does, as in --ranges Googlebot=FILE."
        for name, file in choices.get("ranges", ())
        if name.lower() != "proxy" and not value(conn, is_claimed, [name])
    ]


def _group_summary(group: Row) -> Row:
    return {"name": group["group_name"], **{key: group[key] for key in ("addresses", "requests")}}


def _lines(summary: Row, traffic: shares.Shares) -> list[str]:
    parts = traffic.shares["requests"].items()
    groups = f", some in {counted(len(summary['groups']), 'group')}" if summary["groups"] else ""
    leaks = ", ".join(repr(leak["path"]) for leak in summary["leaks"][:3])
    more = " and more" if summary["leaks"][3:] else ""
    return [
        *([f"Leak: scanners were given {leaks}{more}. See the report."] if leaks else []),
        "Requests: "
        + ", ".join(f"{shares.VERDICTS[who]} {share:.0%}" for who, share in parts)
        + ".",
        f"Suspects: {summary['suspects']:,}{groups}. "
        f"Addresses in block.txt: {summary['blocked']:,}.",
        *(f"Warning: {warning}" for warning in summary["warnings"]),
    ]
