"""Writes CSV in which a log's text stays text when a spreadsheet opens it."""

from pathlib import Path

from psycopg import Column, postgres, sql

from pg_spoor.base.queries import Connection

# Unicode's blanks are listed, since \s follows the database's locale.
FORMULA = (
    r"^[\t-\r\u001c-\u0020\u0085\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]*[-=+@]"
)
# By type: an apostrophe goes before what looks like a formula, and times are in ISO 8601.
# Most text starts with a letter or a digit, which is quicker to see than to match.
CELLS = {
    postgres.types["text"].oid: sql.SQL(
        "CASE WHEN ascii({0}) BETWEEN 65 AND 122 OR ascii({0}) BETWEEN 48 AND 57 THEN {0}"
        " WHEN {0} ~ {formula} THEN '''' || {0} ELSE {0} END AS {0}"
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
    cell = CELLS.get(column.type_code, sql.SQL("{0}"))
    return cell.format(sql.Identifier(column.name), formula=FORMULA)
