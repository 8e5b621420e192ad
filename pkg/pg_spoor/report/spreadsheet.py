"""Writes CSV in which a log's text stays text when a spreadsheet opens it."""

import csv
from datetime import datetime
from pathlib import Path

from pg_spoor.queries import Connection

FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(conn: Connection, query: str, path: Path) -> None:
    """Stream a query's rows to `path`. Call it inside a transaction."""
    with conn.cursor("spoor_csv") as cursor, path.open("w", newline="", encoding="utf-8") as file:
        cursor.itersize = 10_000
        cursor.execute(query)
        writer = csv.writer(file)
        writer.writerow(column.name for column in cursor.description or [])
        writer.writerows(map(_cell, row) for row in cursor)


def _cell(content: object) -> object:
    if isinstance(content, str) and content.lstrip().startswith(FORMULA_STARTS):
        return "'" + content
    return content.isoformat() if isinstance(content, datetime) else content
