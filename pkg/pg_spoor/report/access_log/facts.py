"""The parts of the report that only an access log has: bots, suspects, journeys and the map."""

import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from psycopg import errors, sql

from pg_spoor.base.progress import say
from pg_spoor.base.queries import Connection, Row, call, rows, value
from pg_spoor.report.access_log import site_map
from pg_spoor.report.parts import Part, Study
from pg_spoor.report.spreadsheet import write_csv

SUSPECTS_SHOWN = 50
JOURNEYS_SHOWN = 15
LOG = "pg_temp.report_log"
SCORES = "pg_temp.report_scores"
PATHS = "pg_temp.report_paths"
# What the functions raise for too little data, or for the lack of PL/Python.
CANNOT = (errors.NoDataFound, errors.DataError, errors.FeatureNotSupported)

# The empty tables stand where no bot model can be trained.
VISITS = f"""
CREATE TEMP TABLE report_visits AS
WITH firsts AS MATERIALIZED (
    SELECT session, events, ip, user_agent, label FROM report_sessions JOIN {LOG} ON id = session
)
SELECT session, events, ip, user_agent, coalesce(label, kind) AS claimed
FROM firsts
LEFT JOIN spoor.agent_kinds(ARRAY(SELECT DISTINCT user_agent FROM firsts)) USING (user_agent);
ANALYZE report_visits (session, events, claimed);

CREATE TEMP TABLE report_pages AS
WITH placed AS (
    SELECT id, session FROM {{sessions}} JOIN report_visits USING (session)
    WHERE events > 1 AND (claimed = 'human' OR claimed IS NULL AND user_agent IS NULL)
), requests AS MATERIALIZED (
    SELECT id, session, ts, event, ip FROM {LOG} JOIN placed USING (id)
), types AS MATERIALIZED (
    SELECT event, spoor.resource_type(event) AS type FROM requests GROUP BY event
)
SELECT * FROM requests JOIN types USING (event);

CREATE TABLE {SCORES} (session bigint, probability float8);
CREATE TEMP TABLE report_suspects (
    actor text, ip text, visits bigint, requests bigint, probability float8, kind text,
    reasons text[]
);
ANALYZE report_pages (session)
"""
VISIT_ROWS = f"""
SELECT session, actor, started, ended, events, first_id, last_id, duration_ms, confidence, claimed,
       round(probability::numeric, 4) AS bot_probability
FROM report_sessions JOIN report_visits USING (session, events)
LEFT JOIN (SELECT session, probability FROM {SCORES}) AS scores USING (session)
ORDER BY first_id
"""
SUSPECT_ROWS = """
SELECT ip, actor, visits, requests, round(probability::numeric, 4) AS probability, kind,
       array_to_string(reasons, '; ') AS reasons
FROM report_suspects ORDER BY round(probability::numeric, 1) DESC, requests DESC, actor
"""
KINDS = """
WITH agents AS (
    SELECT claimed, user_agent, sum(events) AS requests FROM report_visits GROUP BY 1, 2
), busiest AS (
    SELECT DISTINCT ON (claimed) claimed, user_agent FROM agents ORDER BY 1, requests DESC, 2
), totals AS (
    SELECT claimed, count(*) AS visits, sum(events)::bigint AS requests,
           count(DISTINCT ip COLLATE "C") AS addresses
    FROM report_visits GROUP BY claimed
)
SELECT totals.*, user_agent AS busiest, requests / sum(requests::float8) OVER () AS share
FROM totals JOIN busiest ON busiest.claimed IS NOT DISTINCT FROM totals.claimed
ORDER BY requests DESC, totals.claimed
"""
JOURNEYS = """
WITH steps AS (
    SELECT *, event IS DISTINCT FROM lag(event) OVER (PARTITION BY session ORDER BY ts, id) AS moves
    FROM report_pages
    WHERE type IN ('home', 'page') AND NOT EXISTS (
        SELECT FROM report_sessions JOIN report_suspects USING (actor)
        WHERE session = report_pages.session)
), journeys AS (
    SELECT min(ip) AS ip, (array_agg(event ORDER BY ts, id))[:3] AS pages
    FROM steps WHERE moves GROUP BY session HAVING count(*) > 1
)
SELECT pages, count(*) AS visits, count(DISTINCT ip) AS addresses
FROM journeys GROUP BY pages ORDER BY addresses DESC, visits DESC, pages LIMIT %s
"""
# Styles, scripts and icons go with every page, and an address counts for at most 200 requests.
MAPPED = f"""
CREATE TABLE {PATHS} AS
SELECT id, session, ts, event
FROM (
    SELECT *, row_number() OVER (PARTITION BY ip COLLATE "C" ORDER BY id) AS turn
    FROM report_pages WHERE type NOT IN ('code', 'icon')
) AS numbered
WHERE turn <= 200
"""


@dataclass
class Traffic:
    kinds: list[Row]
    journeys: list[Row] = field(default_factory=list)
    model: Row | None = None
    suspects: list[Row] = field(default_factory=list)
    suspect_count: int | None = None
    map: site_map.SiteMap | None = None
    skipped: dict[str, str] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        return {
            "visits_by_kind": {row["claimed"] or "unclear": row["visits"] for row in self.kinds},
            "suspects": self.suspect_count,
            "bot_model": self.model,
            "skipped": self.skipped,
        }


def gather(study: Study) -> Part:
    traffic = _traffic(study.conn, study.events, study.sessions, study.choices.get("labels", ()))
    write_csv(study.conn, SUSPECT_ROWS, study.folder / "suspects.csv")
    lines = [f"No {part}: {why}." for part, why in traffic.skipped.items()]
    if (suspects := traffic.suspect_count) is not None:
        lines.insert(0, f"Visitors that claim to be browsers and act like bots: {suspects:,}.")
    return Part({"traffic": traffic}, traffic.summary(), lines, VISIT_ROWS)


def _traffic(
    conn: Connection, events: str, sessions: str, labels: Sequence[tuple[str, str]]
) -> Traffic:
    with ThreadPoolExecutor(1) as background:
        conn.execute("SET LOCAL client_min_messages = warning; SET LOCAL enable_nestloop = off")
        _label(conn, events, labels)
        conn.execute(VISITS.format(sessions=sessions))
        traffic = Traffic(rows(conn, KINDS))
        drawn = None
        with _part(conn, traffic, "map"):
            if len(paths := _embed_paths(conn)) >= site_map.FEWEST_PATHS:
                # While the server looks for bots, this process is free to run t-SNE.
                drawn = background.submit(site_map.lay_out, paths)
            else:
                traffic.skipped["map"] = f"browsers' visits link only {len(paths)} common paths"
        with _part(conn, traffic, "search for suspects"):
            _find_suspects(conn, sessions, traffic)
        traffic.journeys = rows(conn, JOURNEYS, [JOURNEYS_SHOWN])
        traffic.map = drawn.result() if drawn else None
    return traffic


@contextmanager
def _part(conn: Connection, traffic: Traffic, name: str) -> Iterator[None]:
    """Notes why a part cannot be made, and lets the rest go on."""
    try:
        with conn.transaction():
            yield
    except CANNOT as error:
        why = str(error.diag.message_primary).removeprefix("pg_spoor: ")
        why = why.replace("report_log", "the log").replace("report_paths", "browsers' traffic")
        traffic.skipped[name] = why


def _label(conn: Connection, events: str, labels: Sequence[tuple[str, str]]) -> None:
    """A view of the log with the kind of the first label that fits each row."""
    case = sql.SQL("CASE WHEN ip = {1} OR strpos(user_agent, {1}) > 0 THEN {0} END")
    kinds = sql.SQL(", ").join([*(case.format(*each) for each in labels), sql.SQL("NULL::text")])
    view = sql.SQL("CREATE TEMP VIEW {} AS SELECT *, coalesce({}) AS label FROM {}")
    conn.execute(view.format(sql.SQL(LOG), kinds, sql.SQL(events)))


def _embed_paths(conn: Connection) -> list[Row]:
    say("Learning which paths belong together")
    conn.execute(MAPPED)
    model = f"map {uuid.uuid4()}"
    call(conn, "train_embeddings", model=model, source=PATHS, ts="ts", dimensions=32)
    query = "SELECT * FROM spoor.embeddings(%s) LIMIT %s"
    return rows(conn, query, [model, site_map.MOST_PATHS])


def _find_suspects(conn: Connection, sessions: str, traffic: Traffic) -> None:
    say("Looking for bots that claim to be browsers")
    training = {"model": f"bots {uuid.uuid4()}", "sessions": sessions, "labels": "label"}
    scoring = {"output": SCORES, "replace": True, "min_requests": 3}
    (model,) = call(conn, "train_bots", source=LOG, **training, **scoring)
    conn.execute("INSERT INTO report_suspects SELECT * FROM spoor.bot_suspects(%s)", [SCORES])
    traffic.model = model
    traffic.suspects = rows(conn, f"{SUSPECT_ROWS} LIMIT {SUSPECTS_SHOWN}")
    traffic.suspect_count = value(conn, "SELECT count(*) FROM report_suspects")
