"""Keeps one spelling of each event in a table, when its rules or the templates change."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from psycopg import sql

from pg_spoor.base.progress import say
from pg_spoor.base.queries import Connection
from pg_spoor.loader.history import History
from pg_spoor.loader.results import Respelled
from pg_spoor.loader.target import Target, among
from pg_spoor.loader.templates import template_call
from pg_spoor.readers.records import EVENT_TABLE, QUERY_LOG, Layout, Options

TEMPLATE_FILES = Path(__file__).parents[1] / "sql" / "templates"
# A rule has a part such as {slug} or *, which the path itself lacks.
RULES_IN_USE = r"""
SELECT event FROM {table}
WHERE event LIKE '/%' AND event ~ '[*]|[{{](?!id[}}]|email[}}])\w+[}}]' AND {text} !~ '[*{{]'
GROUP BY event ORDER BY length(regexp_replace(event, '[{{]\w+[}}]|[*]', '', 'g')) DESC, event
"""
SAVED_COLUMN = "previous_event"
# An earlier release's templates cannot be made again, but they have no word that their text lacks.
# An event that has one was edited, or else its text was overwritten.
MAY_BE_TEMPLATE = r"""
regexp_split_to_array(lower(regexp_replace(was, '[{]\w+[}]', ' ', 'g') COLLATE "C"), '[^a-z]+')
    <@ regexp_split_to_array(lower(t COLLATE "C") || ' ', '[^a-z]+')
"""
RESPELL = """
WITH texts AS (
    SELECT {text} AS t, {malformed} AS m, event AS was, count(*) AS uses FROM {table}
    WHERE {loaded} AND {text} <> '' GROUP BY 1, 2, 3
),
templates AS MATERIALIZED (SELECT *, {call} AS template FROM texts),
differing AS (SELECT *, {is_template} AS is_template FROM templates WHERE was <> template),
changed AS (
    UPDATE {table} AS earlier SET {save} event = now.template FROM differing AS now
    WHERE (earlier.{text}, {malformed}, earlier.event) = (now.t, now.m, now.was)
        AND now.is_template AND {loaded}
    RETURNING 1
)
SELECT (SELECT count(*) FROM changed), coalesce(sum(uses), 0)::bigint
FROM differing WHERE NOT is_template
"""


def templates_used(layout: Layout, options: Options) -> dict[str, object]:
    """All that decides how an event is spelled."""
    is_chosen = layout.name == EVENT_TABLE.name and not layout.by_value
    return {
        "template": options.template if is_chosen else None,
        "path_rules": list(options.path_rules),
        "version": _version(),
    }


def _version() -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(TEMPLATE_FILES.glob("*.sql"))))


def rules_in_use(conn: Connection, target: Target, layout: Layout) -> Sequence[str]:
    """Release 0.1.0 did not keep a table's path rules, but they stand in it as events."""
    query = sql.SQL(RULES_IN_USE).format(
        table=target.table, text=sql.Identifier(layout.template_of)
    )
    return [rule for (rule,) in conn.execute(query)]


def respell(
    conn: Connection, target: Target, history: History, layout: Layout, rules: Sequence[str]
) -> Respelled:
    """Makes the loaded rows' events again from their text, but for those that were edited."""
    say(f"Bringing the events of {target.name} up to date with its templates")
    earlier = history.templates
    is_template: sql.Composable = sql.SQL(MAY_BE_TEMPLATE)
    if is_certain := earlier.get("version") == _version():
        was = layout
        if layout.name == EVENT_TABLE.name:
            chosen = earlier["template"]
            was = replace(layout, template=chosen or "none", by_value=chosen in (None, "auto"))
        is_template = sql.SQL("was = ") + template_call(was, earlier["path_rules"], malformed="m")
    # An edit may pass for an earlier release's template, so what is replaced then is saved.
    is_added = not is_certain and SAVED_COLUMN not in target.columns
    if is_added:
        conn.execute(sql.SQL(f"ALTER TABLE {{}} ADD {SAVED_COLUMN} text").format(target.table))
    query = sql.SQL(RESPELL).format(
        table=target.table,
        loaded=among(history.all_ids),
        text=sql.Identifier(layout.template_of),
        malformed=sql.SQL("malformed IS TRUE" if layout.name == QUERY_LOG.name else "0 = 1"),
        call=template_call(layout, rules, malformed="m"),
        is_template=is_template,
        save=sql.SQL("" if is_certain else f"{SAVED_COLUMN} = earlier.event,"),
    )
    ((changed, edited),) = conn.execute(query)
    if is_added and not changed:
        conn.execute(sql.SQL(f"ALTER TABLE {{}} DROP {SAVED_COLUMN}").format(target.table))
    return Respelled(changed, edited, SAVED_COLUMN if changed and not is_certain else None)
