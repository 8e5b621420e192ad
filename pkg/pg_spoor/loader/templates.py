"""Gets templates and tags from the database, asking as seldom as it can."""

import re
from collections.abc import Iterable, Sequence
from itertools import compress, filterfalse

from psycopg import sql

from pg_spoor.base.queries import Connection
from pg_spoor.readers.records import DIALECTS, Layout

CACHED_CHARACTERS = 16_000_000
CACHE_ENTRY_CHARACTERS = 100  # What an entry costs besides its text.
LONE_NUMBER = re.compile(r"[0-9](?<!\w[0-9])[0-9]*+(?!\w)")
PLAIN_STRING = re.compile(r"""'(?<=[ (,=]')[^'\\"`*$\n]*+'(?![^ ,):;\n])""")
USUAL_STATEMENT = re.compile(r"(?i)\s*(?:select|insert|update|delete|with)\s")
STAND_IN, STAND_IN_TAGS = "/*stand=in*/", '{"stand": "in"}'


def template_call(layout: Layout, rules: Sequence[str], malformed: str = "false") -> sql.Composed:
    """The SQL that gives the template of the text t."""
    if layout.template == "auto":
        call = "spoor.event_template(t, {rules}::text[])"
    elif layout.template in DIALECTS:
        call = "spoor.sql_template(t, {dialect}, {malformed})"
    else:
        call = "t" if layout.template == "none" else "spoor.path_template(t, {rules}::text[])"
    return sql.SQL(call).format(
        rules=list(rules), dialect=layout.template, malformed=sql.SQL(malformed)
    )


class Answers(dict[str, str]):
    """What an SQL expression of t gives for each text that it was asked about."""

    def __init__(self, conn: Connection, expression: sql.Composable) -> None:
        self._conn, self._size = conn, 0
        call = expression.as_bytes(conn).replace(b"%", b"%%")
        self._query = b"SELECT ARRAY(SELECT " + call + b" FROM pg_catalog.unnest(%b::text[]) AS t)"

    def unknown(self, texts: Iterable[str]) -> set[str]:
        """Call this first for each batch."""
        if self._size > CACHED_CHARACTERS:
            self.clear()
            self._size = 0
        return set(filterfalse(self.__contains__, texts))

    def ask(self, texts: Iterable[str]) -> None:
        if asked := list(set(filterfalse(self.__contains__, texts))):
            ((answers,),) = self._conn.execute(self._query, [asked], binary=True)
            self.remember(dict(zip(asked, answers, strict=True)))

    def remember(self, answers: dict[str, str]) -> None:
        self.update(answers)
        self._size += sum(map(len, answers)) + CACHE_ENTRY_CHARACTERS * len(answers)


class Templates:
    def __init__(self, conn: Connection, path_rules: Sequence[str]) -> None:
        self._conn, self._rules = conn, path_rules
        self._answers: dict[str, Answers] = {}

    def of(self, layout: Layout, texts: Sequence[str]) -> list[str]:
        known = self._known(template_call(layout, self._rules))
        new = known.unknown(texts)
        if layout.template in DIALECTS and not self._rules:
            _learn_from_shapes(known, new, layout.template)
        elif layout.template == "auto" and not self._rules:
            _learn_from_shapes(known, set(filter(USUAL_STATEMENT.match, new)), "postgresql")
        elif layout.template == "path" and not any("?" in rule for rule in self._rules):
            _learn_without_queries(known, new)
        known.ask(new)
        return list(map(known.__getitem__, texts))

    def with_tags(
        self, layout: Layout, statements: Sequence[str], malformed: Sequence[bool]
    ) -> tuple[list[str], list[str | None]]:
        """The templates, and the tags as JSON.

        A request's id makes each statement unique, so its comment and the rest are asked about
        apart. A stand-in for the comment shows whether it was one, and not part of a string.
        """
        known = self._known(sql.SQL("spoor.sql_tags(t, {})::text").format(layout.template))
        commented = [each for each in set(statements) if "/*" in each or "--" in each]
        parts = dict(zip(commented, map(_split_at_comment, commented), strict=True))
        known.ask(known.unknown(rest for rest, _ in parts.values()))
        rests, tag_holders = {}, {}
        for text, (rest, comment) in parts.items():
            was_comment = known[rest] == STAND_IN_TAGS
            rests[text], tag_holders[text] = (rest, comment) if was_comment else (text, text)
        known.ask(tag_holders.values())
        tags = {text: known[holder] for text, holder in tag_holders.items()}
        labels = self.of(layout, list(map(rests.get, statements, statements)))
        if damaged := dict(compress(enumerate(statements), malformed)):
            known = self._known(template_call(layout, self._rules, malformed="true"))
            known.ask(known.unknown(damaged.values()))
            for row, text in damaged.items():
                labels[row] = known[text]
        return labels, list(map(tags.get, statements))

    def _known(self, expression: sql.Composed) -> Answers:
        return self._answers.setdefault(
            expression.as_string(self._conn), Answers(self._conn, expression)
        )


def _split_at_comment(statement: str) -> tuple[str, str]:
    """With a stand-in for what seems to be its last comment, and that comment."""
    before, start, after = statement.rpartition("/*")
    inside, end, after = after.partition("*/")
    is_plain = start and end and not inside.startswith(("!", "M!")) and not inside.endswith("/")
    if not is_plain or STAND_IN in statement:
        return statement, statement
    return before + STAND_IN + after, f"/*{inside}*/"


def _learn_from_shapes(known: Answers, statements: set[str], dialect: str) -> None:
    """Most statements differ only in their values, so one with the same values for all is asked.

    A number or quote that is left in that one's template was no value, and then it does not count.
    """
    shapes = {statement: _shape(statement, dialect) for statement in statements}
    known.ask(distinct := set(shapes.values()))
    sure = {s for s in distinct if "'" not in known[s] and not LONE_NUMBER.search(known[s])}
    known.remember({text: known[shape] for text, shape in shapes.items() if shape in sure})


def _shape(statement: str, dialect: str) -> str:
    """SQL Server's drivers send statements inside strings, so its strings stay."""
    if "'" in statement and dialect != "sqlserver":
        blanked, count = PLAIN_STRING.subn("''", statement)
        statement = blanked if 2 * count == statement.count("'") else statement
    return LONE_NUMBER.sub("1", statement)


def _learn_without_queries(known: Answers, urls: set[str]) -> None:
    paths = {url: url.partition("?")[0] for url in urls}
    known.ask(paths.values())
    known.remember({url: known[path] for url, path in paths.items() if url != path})
