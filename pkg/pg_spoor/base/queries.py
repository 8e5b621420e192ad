"""Small helpers for calling SQL from the driver."""

import json
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, TypedDict

import psycopg
from psycopg import sql
from psycopg.abc import Params, QueryNoTemplate
from psycopg.rows import dict_row

Connection = psycopg.Connection[Any]
Row = dict[str, Any]


class Query(TypedDict):
    """Arguments for `pandas.read_sql`."""

    sql: str
    params: dict[str, Any]


def query(function: str, /, **arguments: object) -> Query:
    """A call of `spoor.<function>`, not yet run. None is passed as NULL."""
    return _named_call("SELECT * FROM", function, arguments)


def procedure_call(procedure: str, /, **arguments: object) -> Query:
    return _named_call("CALL", procedure, arguments)


def _named_call(verb: str, routine: str, arguments: Mapping[str, object]) -> Query:
    # An argument of any type, such as predict_row's features, cannot tell that text is JSON.
    named = sql.SQL(", ").join(
        sql.SQL("{} => {}::pg_catalog.jsonb" if isinstance(given, Mapping) else "{} => {}").format(
            sql.Identifier(name), sql.Placeholder(name)
        )
        for name, given in arguments.items()
    )
    call = sql.SQL("{} spoor.{}({})").format(sql.SQL(verb), sql.Identifier(routine), named)
    params = {name: _parameter(given) for name, given in arguments.items()}
    return Query(sql=call.as_string(), params=params)


def rows(conn: Connection, query: QueryNoTemplate, params: Params | None = None) -> list[Row]:
    # A statement that is prepared would be lost, or met again, behind a connection pooler.
    with conn.cursor(row_factory=dict_row, binary=not _prints_readable_times(conn)) as cursor:
        return cursor.execute(query, params, prepare=False).fetchall()


def value(conn: Connection, query: QueryNoTemplate, params: Params | None = None) -> Any:
    """The single value that a query returns."""
    (row,) = rows(conn, query, params)
    (found,) = row.values()
    return found


def call(conn: Connection, function: str, /, **arguments: object) -> list[Row]:
    """Call `spoor.<function>` with named arguments. None is passed as NULL."""
    built = query(function, **arguments)
    return rows(conn, built["sql"].encode(), built["params"])


def result(conn: Connection, function: str, /, **arguments: object) -> Any:
    """The same, for a function that returns one value."""
    built = query(function, **arguments)
    return value(conn, built["sql"].encode(), built["params"])


def call_into(conn: Connection, table: str, function: str, /, **arguments: object) -> int:
    """The same, into a new table. Returns the number of rows."""
    built, name = query(function, **arguments), table_name(conn, table).as_string()
    create = f"CREATE TABLE {name.replace('%', '%%')} AS {built['sql']}"
    return conn.execute(create.encode(), built["params"], prepare=False).rowcount


def table_name(conn: Connection, name: str) -> sql.Identifier:
    """A name as typed in SQL, with or without its schema."""
    return sql.Identifier(*value(conn, "SELECT pg_catalog.parse_ident(%s)", [name]))


def _prints_readable_times(conn: Connection) -> bool:
    """psycopg reads times and intervals as text only in PostgreSQL's default styles."""
    dates, intervals = map(conn.info.parameter_status, ("DateStyle", "IntervalStyle"))
    return (dates or "").startswith("ISO") and intervals == "postgres"


def _parameter(given: Any) -> object:
    """Text, where it can be, so that the server takes the type from the function's signature."""
    if hasattr(given, "fullname"):
        return sql.Identifier(*filter(None, [given.schema, given.name])).as_string()
    if isinstance(given, Mapping):
        return json.dumps(dict(given), default=_in_json)
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | bytearray | memoryview):
        items = list(given)
        # psycopg refuses a list of mixed types, such as [1, 2.5].
        kinds = {type(item) for item in items if item is not None}
        if len(kinds) > 1 and all(issubclass(kind, Real) for kind in kinds):
            return [item if item is None else float(item) for item in items]
        return items
    return str(given) if isinstance(given, Real) else given


def _in_json(given: Any) -> object:
    """What JSON has no type for: numpy's values, tables, times and the like."""
    if hasattr(given, "tolist"):
        return given.tolist()
    converted = _parameter(given)
    return str(given) if converted is given else converted
