"""Keeps one spelling of each event in a table, when its rules or the templates change."""

import zlib
from collections.abc import Sequence
from pathlib import Path

from psycopg import sql

from pg_spoor.base.progress import say
from pg_spoor.base.queries import Connection
from pg_spoor.loader.history import History
from pg_spoor.loader.target import Target
from pg_spoor.loader.templates import template_call
from pg_spoor.readers.records import EVENT_TABLE, QUERY_LOG, Layout, Options

TEMPLATE_FILES = Path(__file__).parents[1] / "sql" / "templates"
# A rule has a part such as {slug} or *, which the path itself lacks.
RULES_IN_USE = r"""
SELECT event FROM {table}
WHERE event LIKE '/%' AND event ~ '[*]|[{{](?!id[}}]|email[}}])\w+[}}]' AND {text} !~ '[*{{]'
GROUP BY event ORDER BY length(regexp_replace(event, '[{{]\w+[}}]|[*]', '', 'g')) DESC, event
"""
# People blank or overwrite the logged text, and then the event is all that is left. Such text is
# empty, stands for many events, or is no statement though its event is one.
RESPELL = """
WITH loaded AS (SELECT pg_catalog.range_agg(r) AS ids FROM unnest({ids}::int8range[]) AS r),
texts AS (
    SELECT {text} AS t, {malformed} AS m FROM {table}
    WHERE id <@ (TABLE loaded) AND {text} <> '' GROUP BY 1, 2 HAVING count(DISTINCT event) <= 2
),
templates (t, m, template) AS MATERIALIZED (SELECT t, m, {call} FROM texts)
UPDATE {table} AS earlier SET event = now.template FROM templates AS now
WHERE (earlier.{text}, {malformed}) = (now.t, now.m) AND earlier.id <@ (TABLE loaded)
    AND earlier.event <> now.template
    AND (now.template <> '?' OR strpos(lower(now.t), split_part(earlier.event, ' ', 1)) > 0)
"""


def templates_used(layout: Layout, options: Options) -> dict[str, object]:
    """All that decides how an event is spelled."""
    is_chosen = layout.name == EVENT_TABLE.name and not layout.by_value
    scripts = b"".join(path.read_bytes() for path in sorted(TEMPLATE_FILES.glob("*.sql")))
    return {
        "template": options.template if is_chosen else None,
        "path_rules": list(options.path_rules),
        "version": zlib.crc32(scripts),
    }


def rules_in_use(conn: Connection, target: Target, layout: Layout) -> Sequence[str]:
    """Release 0.1.0 did not keep a table's path rules, but they stand in it as events."""
    query = sql.SQL(RULES_IN_USE).format(
        table=target.table, text=sql.Identifier(layout.template_of)
    )
    return [rule for (rule,) in conn.execute(query)]


def respell(
    conn: Connection, target: Target, history: History, layout: Layout, rules: Sequence[str]
) -> int:
    """Makes the loaded rows' events again from their text. Returns how many have changed."""
    say(f"Bringing the events of {target.name} up to date with its templates")
    query = sql.SQL(RESPELL).format(
        table=target.table,
        ids=history.all_ids,
        text=sql.Identifier(layout.template_of),
        malformed=sql.SQL("malformed IS TRUE" if layout.name == QUERY_LOG.name else "0 = 1"),
        call=template_call(layout, rules, malformed="m"),
    )
    return conn.execute(query).rowcount
