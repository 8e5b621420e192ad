"""Asks the application's database for plans and facts. Nothing that a log says is executed."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from psycopg import sql

from pg_spoor.base.queries import Connection, rows, value

Plan = dict[str, Any]

# Parallel plans are turned off, as they count rows for each worker.
LIMITS = """
SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = '3s'; SET LOCAL lock_timeout = '500ms';
SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL jit = off;
SET LOCAL client_min_messages = error
"""
# What may hold a $1 that is no parameter comes first, to be skipped.
PARAMETER = re.compile(
    r"""(?sx) --[^\n]* | /\*.*?\*/ | "[^"]*" | [Ee]'(?:[^'\\]|\\.|'')*' | '[^']*' | [^\W\d][\w$]*
    | \$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$ | \$(?P<number>\d+)"""
)
HYPOPG_SCHEMA = """
SELECT max(nspname::text) FROM pg_catalog.pg_extension JOIN pg_catalog.pg_namespace AS n
ON n.oid = extnamespace WHERE extname = 'hypopg'
"""
# A table that was never analysed has no count of rows, so the planner is asked for that.
TABLE = """
SELECT format('%%I.%%I', nspname, relname) AS name,
       (SELECT jsonb_object_agg(quote_ident(attname), atttypid::regtype::text)
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0) AS types,
       (SELECT coalesce(jsonb_agg(array(
            SELECT pg_get_indexdef(indexrelid, place, true) || coalesce((
                SELECT ' ' || opcname FROM pg_opclass
                WHERE oid = indclass[place - 1] AND NOT opcdefault), '')
            FROM generate_series(1, indnkeyatts) AS place ORDER BY place)), '[]')
        FROM pg_index WHERE indrelid = c.oid AND indisvalid AND indpred IS NULL) AS indexes
FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
WHERE nspname = %s AND relname = %s AND relkind IN ('r', 'm') AND nspname <> 'pg_catalog'
"""
ARE_IMMUTABLE = """
SELECT count(DISTINCT proname) = cardinality(%(names)s::text[]) FROM pg_proc
WHERE proname = ANY(%(names)s::text[]) AND provolatile = 'i'
"""


class Table(NamedTuple):
    """Names are quoted as a plan quotes them. `indexes` has the keys of each whole, valid index."""

    name: str
    types: dict[str, str]
    indexes: list[list[str]]
    rows: float


def can_explain(template: str) -> bool:
    """EXPLAIN covers one statement, so any that followed it would be run."""
    return bool(
        re.match(r"\(*(select|with|insert|replace|update|delete|merge|declare)\b[^;]*$", template)
    )


def with_values(raw: str, parameters: Sequence[str | None] | None) -> str:
    """A statement with its bound values in place of $1, $2 and so on."""

    def value(token: re.Match[str]) -> str:
        number = int(token["number"] or 0)
        if not parameters or not 1 <= number <= len(parameters):
            return token[0]
        return sql.quote(parameters[number - 1])

    return PARAMETER.sub(value, raw).strip()


class Planner:
    """Each question has a read-only transaction of its own, which is rolled back."""

    def __init__(self, conn: Connection) -> None:
        self._conn = conn
        self._hypopg: str | None = value(conn, HYPOPG_SCHEMA)

    @property
    def can_check(self) -> bool:
        return self._hypopg is not None

    def plan(self, statement: str, indexes: Sequence[str] = ()) -> Plan:
        """The plan, as if the `indexes`, which are CREATE INDEX statements, had been built."""
        with self._reading(), self._supposing(indexes):
            unbound = max((int(n or 0) for _, n in PARAMETER.findall(statement)), default=0)
            if not unbound:
                return self._explain(statement)
            # The log has no values for these, so the plan is the one for any values.
            self._conn.execute("SET LOCAL plan_cache_mode = force_generic_plan")
            self._one_statement(f"PREPARE spoor_advice AS {statement}")
            try:
                with self._conn.transaction():
                    nulls = ", ".join(["NULL"] * min(unbound, 65_535))
                    return self._explain(f"EXECUTE spoor_advice ({nulls})")
            finally:
                self._conn.execute("DEALLOCATE spoor_advice")

    def table(self, schema: str, name: str) -> Table | None:
        """None for what cannot be given an index, such as a foreign table."""
        with self._reading():
            found = rows(self._conn, TABLE, [schema, name])
        if not found:
            return None
        return Table(**found[0], rows=self.plan(f"SELECT FROM {found[0]['name']}")["Plan Rows"])

    def are_immutable(self, functions: set[str]) -> bool:
        with self._reading():
            return bool(value(self._conn, ARE_IMMUTABLE, {"names": list(functions)}))

    def has_extension(self, name: str) -> bool:
        with self._reading():
            return bool(rows(self._conn, "SELECT FROM pg_extension WHERE extname = %s", [name]))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with self._conn.transaction(force_rollback=True):
            self._conn.execute(LIMITS)
            yield

    @contextmanager
    def _supposing(self, indexes: Sequence[str]) -> Iterator[None]:
        """HypoPG's indexes outlast a rollback, so behind a pooler other clients would get them."""
        if not indexes:
            yield
            return
        schema = sql.Identifier(self._hypopg or "")
        try:
            with self._conn.transaction():
                for index in indexes:
                    create = sql.SQL("SELECT FROM {}.hypopg_create_index(%s)").format(schema)
                    self._conn.execute(create, [index])
                yield
        finally:
            self._conn.execute(sql.SQL("SELECT {}.hypopg_reset()").format(schema))

    def _explain(self, statement: str) -> Plan:
        ((plans,),) = self._one_statement(f"EXPLAIN (VERBOSE, FORMAT JSON) {statement}")
        # A rule can make several statements of one, or none.
        found = [each["Plan"] for each in plans if isinstance(each, dict) and "Plan" in each]
        nothing = {"Node Type": "Result", "Total Cost": 0, "Plan Rows": 0}
        return max(found, key=lambda plan: plan["Total Cost"], default=nothing)

    def _one_statement(self, text: str) -> list[Any]:
        """Binary results need the extended protocol, in which the server takes one statement."""
        cursor = self._conn.execute(text.encode(), binary=True, prepare=False)
        return cursor.fetchall() if cursor.description else []
