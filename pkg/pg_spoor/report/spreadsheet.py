"""Writes CSV in which a log's text stays text when a spreadsheet opens it."""

from pathlib import Path

from psycopg import Column, postgres, sql

from pg_spoor.queries import Connection

# By type: an apostrophe goes before what looks like a formula, and times are in ISO 8601.
CELLS = {
    postgres.types["text"].oid: sql.SQL(
        "CASE WHEN {0} ~ '^[[:space:]]*[-=+@]' THEN '''' || {0} ELSE {0} END AS {0}"
    ),
    postgres.types["timestamptz"].oid: sql.SQL("btrim(to_json({0})::text, '\"') AS {0}"),
}


def write_csv(conn: Connection, query: str, path: Path) -> None:
    """Stream a query's rows to `path`."""
    source = sql.SQL("({}) AS source").format(sql.SQL(query))
    columns = conn.execute(sql.SQL("SELECT * FROM {} LIMIT 0").format(source)).description or []
    cells = sql.SQL(", ").join(map(_cell, columns))
    export = sql.SQL("COPY (SELECT {} FROM {}) TO STDOUT (FORMAT csv, HEADER)")
    with conn.cursor().copy(export.format(cells, source)) as copy, path.open("wb") as file:
        file.writelines(copy)


def _cell(column: Column) -> sql.Composable:
    return CELLS.get(column.type_code, sql.SQL("{0}")).format(sql.Identifier(column.name))
