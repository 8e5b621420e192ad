"""Makes a table's events again when its rules or the templates change, so that all agree."""

from dataclasses import asdict, dataclass, replace

from psycopg import sql

from pg_spoor.base.progress import say
from pg_spoor.loader.history import History
from pg_spoor.loader.results import Retemplated
from pg_spoor.loader.target import Target, among
from pg_spoor.loader.templates import template_call
from pg_spoor.readers.records import DIALECTS, EVENT_TABLE, QUERY_LOG, Layout, Options

# Raise a number when that kind of template changes for any text. The next load then makes a table's
# events again. tests/driver/test_released_loads.py notices such a change.
VERSIONS = {"auto": 3, "path": 2, "none": 2, **dict.fromkeys(DIALECTS, 2)}
SAVED_COLUMN = "previous_event"
# Whether the event `was` can be an older template of the text t, and not a user's edit.
# An earlier version's templates cannot be made again. But such a template has no word that its text
# lacks, and it is a statement, or masks something, or is the text up to its query string.
MAY_BE_TEMPLATE = r"""
was = ANY({rules}::text[]) OR (
    regexp_split_to_array(
        lower(regexp_replace(was, '[{{](id|email)[}}]', ' ', 'g') COLLATE "C"), '[^a-z]+')
        <@ regexp_split_to_array(lower(t COLLATE "C") || ' ', '[^a-z]+')
    AND ({is_statement} OR was ~ '[?{{]' OR starts_with(t || '?', was || '?')))
"""
# t is a logged text, m whether it was malformed, and `was` the event that it has so far.
RETEMPLATE = """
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


@dataclass(frozen=True)
class TemplatesUsed:
    """All that decides what a text's event is. `template` is None for the layout's own."""

    template: str | None
    path_rules: list[str]
    version: int


def templates_used(layout: Layout, options: Options) -> TemplatesUsed:
    is_chosen = layout.name == EVENT_TABLE.name and layout.template != EVENT_TABLE.template
    rules = list(filter(None, options.path_rules))
    return TemplatesUsed(layout.template if is_chosen else None, rules, VERSIONS[layout.template])


def retemplate(target: Target, history: History, layout: Layout, now: TemplatesUsed) -> Retemplated:
    """Makes the loaded rows' events again from their text, but for those that were edited."""
    if history.templates in ({}, asdict(now)):
        return Retemplated()
    say(f"Bringing the events of {target.name} up to date with its templates")
    conn = target.conn
    earlier, was = TemplatesUsed(**history.templates), layout
    if layout.name == EVENT_TABLE.name:
        was = replace(layout, template=earlier.template or EVENT_TABLE.template)
    if is_certain := earlier.version == VERSIONS[was.template]:
        is_template = sql.SQL("was = ") + template_call(was, earlier.path_rules, malformed="m")
    else:
        is_template = sql.SQL(MAY_BE_TEMPLATE).format(
            rules=earlier.path_rules, is_statement=was.template in DIALECTS
        )
    # An edit may pass for an earlier version's template, so what is replaced then is saved.
    is_added = not is_certain and SAVED_COLUMN not in target.columns
    if is_added:
        conn.execute(sql.SQL(f"ALTER TABLE {{}} ADD {SAVED_COLUMN} text").format(target.table))
    query = sql.SQL(RETEMPLATE).format(
        table=target.table,
        loaded=among(history.all_ids),
        text=sql.Identifier(layout.template_of),
        malformed=sql.SQL("malformed IS TRUE" if layout.name == QUERY_LOG.name else "0 = 1"),
        call=template_call(layout, now.path_rules, malformed="m"),
        is_template=is_template,
        save=sql.SQL("" if is_certain else f"{SAVED_COLUMN} = earlier.event,"),
    )
    ((changed, edited),) = conn.execute(query)
    if is_added and not changed:
        conn.execute(sql.SQL(f"ALTER TABLE {{}} DROP {SAVED_COLUMN}").format(target.table))
    return Retemplated(changed, edited, SAVED_COLUMN if changed and not is_certain else None)
