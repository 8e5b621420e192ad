"""Where people go: their commonest journeys, and the vectors for the map of pages."""

import uuid

from pg_spoor.base.queries import Connection, Row, call, rows, value
from pg_spoor.report.access_log import site_map
from pg_spoor.report.parts import Study

JOURNEYS_SHOWN, MOST_VIEWS_OF_A_PERSON = 15, 200
VIEWS, STEPS, MAPPED = "pg_temp.report_views", "pg_temp.report_steps", "pg_temp.report_mapped"
# One busy person must not shape the map.
VISITS = f"""
CREATE TABLE {STEPS} AS
SELECT id, session, ts, event,
       row_number() OVER (PARTITION BY hashtextextended(actor, 0) ORDER BY ts, id) AS turn
FROM {VIEWS} JOIN {{sessions}} USING (id);
CREATE VIEW {MAPPED} AS SELECT * FROM {STEPS} WHERE turn <= {MOST_VIEWS_OF_A_PERSON}
"""


def find_steps(study: Study, visitors: str) -> None:
    call(study.conn, "page_views", source=study.events, visitors=visitors, output=VIEWS)
    study.conn.execute(VISITS.format(sessions=study.sessions))


def commonest(conn: Connection) -> list[Row]:
    """One more than is shown, to tell whether the list is cut."""
    if not value(conn, f"SELECT EXISTS (TABLE {STEPS})"):
        return []
    how = {"fold_repeats": True, "min_size": 2, "top": JOURNEYS_SHOWN + 1}
    return call(conn, "paths", source=STEPS, actor="session", **how)


def embedded_pages(conn: Connection) -> list[Row]:
    model = f"map {uuid.uuid4()}"
    call(conn, "train_embeddings", model=model, source=MAPPED, ts="ts", dimensions=32)
    return rows(conn, "SELECT * FROM spoor.embeddings(%s) LIMIT %s", [model, site_map.MOST_PATHS])
