"""Small helpers for calling SQL from the driver."""

from typing import Any

import psycopg
from psycopg import sql
from psycopg.abc import Params, QueryNoTemplate
from psycopg.rows import dict_row

Connection = psycopg.Connection[Any]
Row = dict[str, Any]


def rows(conn: Connection, query: QueryNoTemplate, params: Params | None = None) -> list[Row]:
    with conn.cursor(row_factory=dict_row) as cursor:
        return cursor.execute(query, params).fetchall()


def value(conn: Connection, query: QueryNoTemplate, params: Params | None = None) -> Any:
    """The single value that a query returns."""
    ((found,),) = conn.execute(query, params).fetchall()
    return found


def call(conn: Connection, function: str, **arguments: object) -> list[Row]:
    """Call `spoor.<function>` with named arguments. None is passed as NULL."""
    named = sql.SQL(", ").join(
        sql.SQL("{} => {}").format(sql.Identifier(name), sql.Literal(argument))
        for name, argument in arguments.items()
    )
    return rows(conn, sql.SQL("SELECT * FROM spoor.{}({})").format(sql.Identifier(function), named))


def table_name(conn: Connection, name: str) -> sql.Identifier:
    """A name as typed in SQL, with or without its schema."""
    return sql.Identifier(*value(conn, "SELECT pg_catalog.parse_ident(%s)", [name]))
