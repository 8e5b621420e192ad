"""Gets templates from the database, asking as seldom as it can."""

import re
from collections.abc import Sequence

from psycopg import sql

from pg_spoor.base.queries import Connection
from pg_spoor.readers.records import DIALECTS

CACHED_CHARACTERS = 16_000_000
CACHE_ENTRY_CHARACTERS = 100  # What an entry costs besides its text.
LONE_NUMBER = re.compile(r"[0-9](?<!\w[0-9])[0-9]*+(?!\w)")


class Templates:
    def __init__(self, conn: Connection, kind: str, path_rules: Sequence[str]) -> None:
        self._conn = conn
        self._is_sql = kind in DIALECTS
        self._known: dict[str, str] = {}
        self._size = 0
        self._argument = kind if self._is_sql else list(path_rules)
        call = "sql_template(t, %s::text)" if self._is_sql else "path_template(t, %s::text[])"
        self._query = sql.SQL(
            "SELECT ARRAY(SELECT spoor.{} FROM pg_catalog.unnest(%b::text[]) AS t)"
        ).format(sql.SQL(call))

    def of(self, texts: list[str]) -> list[str]:
        if self._size > CACHED_CHARACTERS:
            self._known, self._size = {}, 0
        new = set(texts).difference(self._known)
        if self._is_sql:
            self._learn_from_shapes(new)
        else:
            self._learn_without_queries(new)
        self._ask(new.difference(self._known))
        return list(map(self._known.__getitem__, texts))

    def _learn_from_shapes(self, statements: set[str]) -> None:
        """Most statements differ only in their numbers, so one with each number set to 1 is asked.

        A number that is left in that one's template was part of a name, and then it does not count.
        """
        shapes = {statement: LONE_NUMBER.sub("1", statement) for statement in statements}
        distinct = set(shapes.values())
        self._ask(distinct.difference(self._known))
        sure = {shape for shape in distinct if not LONE_NUMBER.search(self._known[shape])}
        self._remember(
            {text: self._known[shape] for text, shape in shapes.items() if shape in sure}
        )

    def _learn_without_queries(self, urls: set[str]) -> None:
        paths = {url: url.partition("?")[0] for url in urls}
        self._ask(set(paths.values()).difference(self._known))
        self._remember({url: self._known[path] for url, path in paths.items() if url != path})

    def _ask(self, texts: set[str]) -> None:
        if asked := list(texts):
            cursor = self._conn.execute(self._query, [self._argument, asked], binary=True)
            self._remember(dict(zip(asked, cursor.fetchall()[0][0], strict=True)))

    def _remember(self, templates: dict[str, str]) -> None:
        self._known |= templates
        self._size += sum(map(len, templates)) + CACHE_ENTRY_CHARACTERS * len(templates)


class Tags:
    def __init__(self, conn: Connection) -> None:
        self._conn = conn

    def of(self, statements: list[str], dialect: str) -> list[str | None]:
        """As JSON."""
        asked = [each for each in set(statements) if "/*" in each or "--" in each]
        query = "SELECT ARRAY(SELECT spoor.sql_tags(t, %s)::text FROM unnest(%b::text[]) AS t)"
        found = self._conn.execute(query, [dialect, asked], binary=True).fetchall()[0][0]
        return list(map(dict(zip(asked, found, strict=True)).get, statements))
