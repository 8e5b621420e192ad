"""The report on an access log: who the visitors are, what to block, and where people go."""

import importlib
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from psycopg import errors

from pg_spoor.base.progress import say
from pg_spoor.base.queries import Connection, Row, call, rows, value
from pg_spoor.base.wording import counted
from pg_spoor.report.access_log import blocklist, bots, labels, shares, site_map, verification
from pg_spoor.report.access_log.bots import VISITORS
from pg_spoor.report.parts import Part, Study
from pg_spoor.report.spreadsheet import write_csv

JOURNEYS_SHOWN = 15
LOG, RANGES = "pg_temp.report_log", "pg_temp.report_ranges"
REQUESTS = "pg_temp.report_requests"
PAGES, MAPPED = "pg_temp.report_pages", "pg_temp.report_mapped"
# What the functions raise for too little data, or for the lack of PL/Python.
CANNOT = (errors.NoDataFound, errors.DataError, errors.FeatureNotSupported)

VISIT_ROWS = f"""
SELECT session, actor, s.started, s.ended, events, first_id, last_id, duration_ms, confidence,
       coalesce(label, claimed) AS claimed, round(probability::numeric, 4) AS bot_probability,
       CASE verdict WHEN 'declared' THEN coalesce(label, claimed) ELSE verdict END AS kind
FROM report_sessions AS s LEFT JOIN {VISITORS} USING (actor) ORDER BY first_id
"""
CLAIMS = f"""
SELECT coalesce(label, claimed, 'unclear'), count(*)
FROM report_sessions JOIN {VISITORS} USING (actor) GROUP BY 1 ORDER BY 2 DESC, 1
"""
# One pass over the log gives what the page needs of each request. `suspect` is an actor or a group.
# A browser at a busy bot's address is often that bot's other half, so it is no clear person.
# A form's post is answered with a redirect. Other posts are a page's scripts at work, and no step.
JUDGED_REQUESTS = f"""
CREATE TABLE {REQUESTS} AS
SELECT id, ts, log.bytes, status, verdict, CASE WHEN is_shown THEN event END AS event, suspect,
       is_clear AND (method <> 'POST' OR status IN (302, 303)) IS NOT FALSE AS is_step, address
FROM {{events}} AS log JOIN (
    SELECT actor, hashtext(ip) AS address, verdict, verdict IN ('person', 'suspect') AS is_shown,
           CASE verdict WHEN 'suspect' THEN coalesce(group_name, actor) END AS suspect,
           verdict = 'person' AND requests > 1 AND (label IS NOT NULL OR evidence <= {{clear}}
               AND ip NOT IN (SELECT ip FROM {VISITORS} WHERE verdict = 'declared'
                              AND requests >= 20 AND proxy IS NULL AND ip IS NOT NULL)) AS is_clear
    FROM {VISITORS} OFFSET 0
) AS visitors USING (actor) WHERE ts IS NOT NULL
"""
# Journeys are of the people who load pages with their assets, since a bot can follow links too.
# Where the log shows few of those, they are of all people.
CLEAR_EVIDENCE = f"""
SELECT CASE WHEN avg((evidence <= -3)::integer) >= 0.2 THEN -3 ELSE 0 END
FROM {VISITORS} WHERE verdict = 'person' AND requests > 1
"""
# Styles, scripts and icons go with every page. On the map an address counts at most 200 times.
PEOPLES_REQUESTS = f"""
CREATE TEMP TABLE report_people AS
WITH requests AS MATERIALIZED (
    SELECT id, ts, event, address FROM {REQUESTS}
    WHERE is_step AND (status >= 400 OR status IN (301, 308)) IS NOT TRUE
), types AS MATERIALIZED (
    SELECT event, spoor.resource_type(event) AS type FROM requests GROUP BY event
)
SELECT id, session, ts, event, type, row_number() OVER (PARTITION BY address ORDER BY id) AS turn
FROM requests JOIN types USING (event) JOIN {{sessions}} USING (id)
WHERE type IN ('home', 'page', 'image');
CREATE VIEW {PAGES} AS SELECT id, session, ts, event FROM report_people WHERE type <> 'image';
CREATE TABLE {MAPPED} AS SELECT id, session, ts, event FROM report_people WHERE turn <= 200
"""


def gather(study: Study) -> Part:
    study.find_sessions()
    conn = study.conn
    skipped: dict[str, str] = {}
    conn.execute("SET LOCAL client_min_messages = warning; SET LOCAL enable_nestloop = off")
    warnings = labels.label_log(conn, study.events, LOG, study.choices.get("labels", ()))
    warnings += verification.make_ranges(conn, study.events, RANGES, study.choices)
    # While the server works, this process is free to import scikit-learn and to run t-SNE.
    if study.found["events"] >= site_map.LIKELY_REQUESTS:
        study.background.submit(importlib.import_module, "sklearn.manifold")
    model = _judge_visitors(conn, skipped)
    conn.execute(JUDGED_REQUESTS.format(events=study.events, clear=value(conn, CLEAR_EVIDENCE)))
    conn.execute(PEOPLES_REQUESTS.format(sessions=study.sessions))
    paths = _embed_paths(conn, skipped)
    drawn = study.background.submit(site_map.lay_out, paths) if paths else None
    found, traffic = bots.gather(conn, REQUESTS), shares.gather(conn, REQUESTS, VISITORS)
    warnings += [*filter(None, [found.proxy_warning()]), *_idle_ranges(conn, study.choices)]
    write_csv(conn, bots.SUSPECT_ROWS, study.folder / "suspects.csv")
    blocklist.write(study.folder, found.blocked)
    study.measure_sessions()
    summary = {
        "visits_by_kind": dict(conn.execute(CLAIMS).fetchall()),
        "suspects": found.suspect_count,
        "groups": [_group_summary(group) for group in found.groups],
        "blocked": len(found.blocked),
        "not_blocked": found.spared,
        "traffic": traffic.totals,
        "bot_model": model,
        "skipped": skipped,
        "warnings": warnings,
    }
    facts = {
        "bots": found,
        "traffic": asdict(traffic) | {"verdicts": shares.VERDICTS},
        "journeys": _journeys(conn),
        "map": drawn,
    }
    return Part(facts, summary, _lines(summary, traffic), VISIT_ROWS)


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


def _embed_paths(conn: Connection, skipped: dict[str, str]) -> list[Row]:
    say("Learning which paths belong together")
    model = f"map {uuid.uuid4()}"
    with _part(conn, skipped, "map"):
        call(conn, "train_embeddings", model=model, source=MAPPED, ts="ts", dimensions=32)
        query = "SELECT * FROM spoor.embeddings(%s) LIMIT %s"
        paths = rows(conn, query, [model, site_map.MOST_PATHS])
        if len(paths) >= site_map.FEWEST_PATHS:
            return paths
        skipped["map"] = f"people's visits link only {counted(len(paths), 'common path')}"
    return []


def _journeys(conn: Connection) -> list[Row]:
    how = {"fold_repeats": True, "min_size": 2, "top": JOURNEYS_SHOWN}
    if not value(conn, f"SELECT EXISTS (TABLE {PAGES})"):
        return []
    return call(conn, "paths", source=PAGES, actor="session", **how)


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
    return [
        "Requests: "
        + ", ".join(f"{shares.VERDICTS[who]} {share:.0%}" for who, share in parts)
        + ".",
        f"Suspects: {summary['suspects']:,}{groups}. "
        f"Addresses in block.txt: {summary['blocked']:,}.",
        *(f"No {part}: {why}." for part, why in summary["skipped"].items()),
        *(f"Warning: {warning}" for warning in summary["warnings"]),
    ]
