"""One small example of every kind of model, for tests that must hold for them all."""

import json
import os
from dataclasses import dataclass, field, replace

import pytest
from psycopg import sql

from pg_spoor.base.queries import call, value

# Sessions of five events, from six tasks with events of their own, on four actors.
EVENTS = """
    SELECT n AS id, n / 5 % 4 AS actor, n + n / 5 * 3 + abs(hashint4(n) % 100) / 120.0 AS ts,
           'task ' || abs(hashint4(n / 5) % 6) || ' step ' || n % 5 AS event, n / 5 AS session
    FROM generate_series(0, {rows} - 1) n
"""
# Tasks of three requests of four events, with a second between requests and more between tasks.
TASKS = """
    SELECT n AS id, n / 12 % 4 AS actor, n / 4 + n / 12 * 3 + abs(hashint4(n / 4) % 50) / 99.0 + n % 4 / 200.0 AS ts,
           'page ' || abs(hashint4(-n / 4) % 6) || ' step ' || n % 4 AS event, n / 12 AS session
    FROM generate_series(0, {rows} - 1) n
"""
POINTS = """
    SELECT n AS id, 'class ' || n % 2 AS label,
           n % 2 * 3 + hashint4(n) % 1000 / 999::float8 AS x, hashint4(-n) % 1000 / 999::float8 AS y
    FROM generate_series(0, {rows} - 1) n
"""
# Visits of five requests, each from an address of its own. Every other one is a bot's.
REQUESTS = """
    SELECT n AS id, to_timestamp(n * (1 + n / 5 % 2)) AS ts, 'visitor ' || n / 5 AS actor, 'address ' || n / 5 AS ip,
           'GET ' || path AS event, 'GET' AS method, path, 200 AS status, 100 AS bytes,
           (ARRAY['https://example.org/', '-'])[n / 5 % 2 + 1] AS referrer,
           (ARRAY['Mozilla/5.0 (X11; Linux x86_64; rv:120.0) Gecko/20100101 Firefox/120.0', 'Googlebot/2.1'])[n / 5 % 2 + 1] AS user_agent
    FROM generate_series(0, {rows} - 1) n,
         LATERAL (SELECT ('{{/,/a.css,/a.png,/b.png,/about,/robots.txt,/a,/b,/c,/about}}'::text[])[n % 10 + 1]) AS pages (path)
"""
SWAPPED_AGENTS = """user_agent = (SELECT user_agent FROM source other WHERE other.id = 5 - source.id / 5 % 2 * 5)"""
BASKETS = f"SELECT id, session AS basket, event AS item FROM ({EVENTS}) AS events"
MANY_ACTORS = f"SELECT id, id / 10 AS actor, ts, event, session FROM ({EVENTS}) AS events"
OWN_EVENT = "event = 'other ' || abs(hashint4(id) % 30), session = abs(hashint4(id) % 90)"
DROP_ALL = """DO $$ BEGIN
    PERFORM spoor.drop_job(name) FROM spoor.jobs WHERE owner = current_user;
    PERFORM spoor.drop_model(name) FROM spoor.models WHERE owner = current_user;
    DELETE FROM spoor._session_outputs;
    EXECUTE coalesce((SELECT 'DROP TABLE ' || string_agg(quote_ident(tablename), ', ')
                      FROM pg_tables WHERE schemaname = current_schema), '');
END $$"""
STREAM = {name: name for name in ("id", "actor", "ts", "event")}


@dataclass(frozen=True)
class Kind:
    name: str
    query: str
    train_function: str
    apply_function: str
    # The trainer's arguments that name columns, and its others.
    columns: dict
    options: dict = field(default_factory=dict)
    # The SET list of an UPDATE after which the rows teach nothing that was true of them.
    spoil: str = OWN_EVENT
    needs_python: bool = False
    engine: str | None = None
    apply_columns: dict = field(default_factory=dict)

    def create(self, db, table="source", rows=1000):
        db.execute(f"CREATE TABLE {table} AS {self.query.format(rows=rows)}; ANALYZE {table}")

    def arguments(self, model="m", source="source"):
        engine = {"engine": self.engine} if self.engine else {}
        return {"model": model, "source": source} | self.columns | self.options | engine

    def train(self, db, model="m", source="source"):
        return call(db, self.train_function, **self.arguments(model, source))[0]

    def schedule(self, db, model="m", source="source"):
        """A job, named for the model, that retrains it."""
        arguments = json.dumps(self.arguments(model, source))
        job = {"job": model, "schedule": "@yearly", "action": self.train_function}
        call(db, "create_job", **job, arguments=arguments)

    def write(self, db, model="m", source="source", output="result"):
        given = {"model": model, "source": source, "output": output, "replace": True}
        if self.engine and self.apply_function != "predict":
            given["engine"] = self.engine
        return call(db, self.apply_function, **given, **self.apply_columns)[0]

    def apply(self, db, model="m", source="source", output="result"):
        """What the model says of the source, as a list that can be compared."""
        self.write(db, model, source, output)
        return db.execute(f"SELECT * FROM {output} ORDER BY 1, 2", prepare=False).fetchall()

    def with_suffix(self, db, table, suffix):
        """Renames the columns that arguments name, and returns a kind that uses the new names."""
        for name in self.columns.values():
            names = sql.Identifier(name), sql.Identifier(name + suffix)
            db.execute(sql.SQL("ALTER TABLE {} RENAME {} TO {}").format(sql.SQL(table), *names))
        return replace(
            self,
            columns={argument: name + suffix for argument, name in self.columns.items()},
            apply_columns={
                argument: name + suffix for argument, name in self.apply_columns.items()
            },
        )


class Twin(Kind):
    def write(self, db, model="m", source="source", output="result"):
        """Twins have no function with an output, so their rows go through the shared one."""
        generated = sql.SQL(f"SELECT * FROM spoor.{self.apply_function}({{}}, {{}})")
        size = value(db, sql.SQL("SELECT count(*) FROM {}").format(sql.SQL(source)))
        where = {
            "default_schema": value(db, "SELECT current_schema"),
            "replace": True,
            "source": source,
        }
        target = call(db, "_output_table", output=output, **where)[0]["_output_table"]
        query = generated.format(model, size).as_string()
        call(db, "_write_output", target=target, query=query, replace=True)


def in_both_engines(kind):
    python = replace(kind, name=f"{kind.name}_python", engine="python", needs_python=True)
    return [replace(kind, engine="sql"), python]


KINDS = [
    *in_both_engines(
        Kind("hidden", EVENTS, "train_sessions", "sessionize", STREAM | {"labels": "session"}, {"method": "hidden"})
    ),
    *in_both_engines(
        Kind("entropy", EVENTS, "train_sessions", "sessionize", STREAM | {"labels": "session"}, {"method": "entropy", "rule": "absolute", "ngram_order": 2})
    ),
    Kind("linked", EVENTS, "train_sessions", "sessionize", STREAM | {"labels": "session"}, {"method": "linked"}, needs_python=True),
    Kind("tasks", TASKS, "train_sessions", "sessionize", STREAM | {"labels": "session"}, {"method": "linked", "level": 2}, "session = -1 - id / 480 * 4 - actor", needs_python=True),
    *in_both_engines(Kind("ngrams", EVENTS, "train_ngrams", "surprisals", STREAM)),
    *in_both_engines(
        Kind("bkm", POINTS, "train_bkm", "predict", {"id": "id", "label": "label"}, {"k": 2}, "label = 'class ' || (id + 1) % 2", apply_columns={"id": "id"})
    ),
    Kind("embeddings", EVENTS, "train_embeddings", "embed_sessions", {"id": "id", "session": "session", "event": "event"}, {"dimensions": 8, "epochs": 20}, "session = abs(hashint4(id) % 500)", needs_python=True),
    Twin("events", MANY_ACTORS, "train_events", "generate_events", STREAM, needs_python=True),
    Kind("bots", REQUESTS, "train_bots", "score_bots", {}, spoil=SWAPPED_AGENTS, needs_python=True),
    Twin("baskets", BASKETS, "train_baskets", "generate_baskets", {"basket": "basket", "item": "item"}, spoil="item = 'other ' || id % 30", needs_python=True),
]  # fmt: skip
NGRAMS = next(kind for kind in KINDS if kind.name == "ngrams")

# An SQL engine that has a Python twin takes its turn in the run without PL/Python.
TESTED = [
    kind
    for kind in KINDS
    if kind.engine != "sql" or kind is NGRAMS or os.environ.get("SPOOR_TEST_SQL_ONLY") == "1"
]
every_kind = pytest.mark.parametrize(
    "kind",
    [
        pytest.param(kind, id=kind.name, marks=[pytest.mark.python] if kind.needs_python else [])
        for kind in TESTED
    ],
)


def kinds_in_turn(*connections):
    """Every kind, for a test whose connections would spend most of their time in loading kernels.

    After each kind, the connections' jobs, models and tables are dropped.
    """
    for kind in usable_kinds(connections[0]):
        if kind in TESTED:
            print("Testing", kind.name)
            yield kind
            for conn in connections:
                conn.execute(DROP_ALL)


def usable_kinds(db):
    has_python = value(db, "SELECT spoor._has_python()")
    return [kind for kind in KINDS if has_python or not kind.needs_python]


def train_all(db, rows=600):
    """A model of each kind that this server can train, and its source, both named for the kind."""
    kinds = usable_kinds(db)
    for kind in kinds:
        kind.create(db, kind.name, rows)
        kind.train(db, kind.name, kind.name)
    return kinds


def apply_all(db, kinds):
    return {kind.name: kind.apply(db, kind.name, kind.name, f"{kind.name}_out") for kind in kinds}
