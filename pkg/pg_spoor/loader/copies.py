"""Stops a load that repeats earlier events in other lines: filtered, sorted, edited or wrapped."""

import itertools

from psycopg import sql

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection
from pg_spoor.loader.history import Load
from pg_spoor.loader.target import Target

FEWEST_REPEATS = 5
# So many events that differ in more than their numbers are no monitor's.
VARIED_EVENTS = 20
# Where two logs overlap in time, one has nothing of its own, or little but for varied events.
# An actor's server and count depend on earlier loads, so only its connection's id is compared.
COPY = r"""
WITH events AS MATERIALIZED (
    SELECT file, id, ts, pg_catalog.hashtextextended(
        raw || coalesce(split_part(split_part(actor, '/', -1), '.', 1), ''), 0) AS content
    FROM unnest({files}::integer[], {ids}::int8range[]) AS files (file, ids),
        LATERAL (SELECT id, ts, actor, raw FROM {table} WHERE id >= lower(ids) AND id < upper(ids)
                 OFFSET 0) AS own
    WHERE ts BETWEEN to_timestamp({start}) AND to_timestamp({stop}) AND raw <> ''
), repeated AS (
    SELECT ts, content, min(file) AS original FROM events GROUP BY 1, 2 HAVING min(file) < max(file)
), pairs AS (
    SELECT file, original, count(DISTINCT (ts, content)) AS repeats, array_agg(id) AS ids
    FROM events JOIN repeated USING (ts, content) WHERE file > original
    GROUP BY 1, 2 HAVING max(id) > {last_id} AND count(DISTINCT (ts, content)) >= {fewest}
), spans AS (
    SELECT file, min(ts) AS first, max(ts) AS last, array_agg(ts) AS times
    FROM (SELECT DISTINCT file, ts, content FROM events WHERE EXISTS (TABLE pairs)) AS e GROUP BY 1
)
SELECT pairs.file, original
FROM pairs JOIN spans AS a ON a.file = pairs.file JOIN spans AS b ON b.file = original,
    least((SELECT count(*) FROM unnest(a.times) AS t WHERE t BETWEEN b.first AND b.last),
          (SELECT count(*) FROM unnest(b.times) AS t WHERE t BETWEEN a.first AND a.last)) AS fewer
WHERE repeats >= fewer OR repeats >= 0.9 * fewer AND {varied} <= (
    SELECT count(DISTINCT translate(raw, '0123456789', '')) FROM {table} WHERE id = ANY(ids))
LIMIT 1
"""


def refuse_copies(conn: Connection, target: Target, loads: list[Load], last_id: int) -> None:
    """Such a log cannot be told from another server's. The rows after `last_id` are new."""
    overlaps = [
        (place, span)
        for (one, new), (other, load) in itertools.product(
            [each for each in enumerate(loads) if not each[1].id], enumerate(loads)
        )
        if one != other and (span := new.outline.time_shared_with(load.outline))
        for place in (one, other)
    ]
    if not overlaps:
        return
    ranges = [(place, ids) for place in dict(overlaps) for ids in loads[place].ids]
    query = sql.SQL(COPY).format(
        table=target.table,
        files=[place for place, _ in ranges],
        ids=[ids for _, ids in ranges],
        start=min(span[0] for _, span in overlaps),
        stop=max(span[1] for _, span in overlaps),
        last_id=last_id,
        fewest=FEWEST_REPEATS,
        varied=VARIED_EVENTS,
    )
    for copy, original in conn.execute(query):
        raise InputError(
            f"{loads[copy].file}: it looks like a filtered or edited copy of "
            f"{loads[original].file}, or the reverse; add only the lines that the table lacks "
            "with --again or, if it is another server's log, name that with --source"
        )
