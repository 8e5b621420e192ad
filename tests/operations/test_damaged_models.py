"""Any role can write its own model rows, so nothing in them may crash the server or run as SQL."""

import copy
import json
import random

import psycopg
from kinds import every_kind
from psycopg import sql
from support import column

from pg_spoor.base.queries import call, value

# Each ends a different kind of hole in a query, and then fails in a way that cannot be missed.
PLANTED = "spoor_planted()"
INJECTIONS = [PLANTED, *(f"1{end}; SELECT {PLANTED}; --" for end in ("", "'", '"', ")"))]
BAD_JSON = [None, -1, 0, 2**31 - 1, -(2**40), 1e300, [], {}, [[1], [2, 3]], "NaN", *INJECTIONS]
BAD_COLUMNS = {
    "integer": ["-{0} - 7", "{0} + 2000000000", "{0} * 2"],
    "bigint": ["-{0}", "0", "9e18"],
    "double precision": ["'NaN'", "-1", "0", "1e300"],
    "text": ["'same'"],
    "bytea": ["''", "{0} || {0}"],
    "ARRAY": ["{0} || {0} || {0}", "{0}[2:]", "ARRAY[{0}, {0}]", "array_append({0}[2:], NULL)", "array_append({0}[2:], '2000000000')"],
}  # fmt: skip
UPDATES = {f"train_{name}": f"update_{name}" for name in ("bkm", "embeddings", "ngrams")}


def places(node, path=()):
    """The path of every member of an object, and of the ends of every array."""
    keys = node if isinstance(node, dict) else {0, len(node) - 1} if node and isinstance(node, list) else ()  # fmt: skip
    for key in keys:
        yield (*path, key)
        yield from places(node[key], (*path, key))


def with_value(document, path, bad):
    document = parent = copy.deepcopy(document)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = bad
    return document


def damages(db):
    """Statements that each spoil one thing in the stored model."""
    for name in ("parameters", "settings"):
        for number, document in db.execute(f"SELECT id, {name} FROM spoor._model_versions"):
            update = sql.SQL(f"UPDATE spoor._model_versions SET {name} = {{}} WHERE id = {number}")
            for path in places(document):
                for bad in BAD_JSON:
                    yield (path, bad), update.format(json.dumps(with_value(document, path, bad)))
    columns = """
        SELECT table_name, quote_ident(column_name), data_type FROM information_schema.columns
        WHERE table_schema = 'spoor' AND column_name <> 'version_id' AND is_generated = 'NEVER' AND table_name IN (
            SELECT table_name FROM information_schema.columns WHERE table_schema = 'spoor' AND column_name = 'version_id')
        ORDER BY 1, 2
    """
    for table, name, kind in db.execute(columns):
        if value(db, f"SELECT count(*) FROM spoor.{table}"):
            changes = [f"UPDATE spoor.{table} SET {name} = {bad.format(name)}" for bad in BAD_COLUMNS.get(kind, [])]  # fmt: skip
            for change in [*changes, f"DELETE FROM spoor.{table}"]:
                for rows in ("", " WHERE (ctid::text::point)[1]::int % 3 = 0"):
                    yield change + rows, change + rows


@every_kind
def test_damaged_rows_give_a_result_or_an_error_and_nothing_worse(db, new_user, kind, request):
    user = new_user()
    kind.create(user, rows=600)
    kind.create(user, "few", rows=60)
    kind.train(user)
    expected = kind.apply(user, source="few")
    cases = list(damages(db))
    user.execute("SET statement_timeout = '20 s'")
    update = UPDATES.get(kind.train_function)
    rng, refused = random.Random(0), 0
    for what, damage in rng.sample(cases, min(len(cases), request.config.option.damages)):
        try:
            with user.transaction(force_rollback=True):
                user.execute(damage)
                if update and rng.random() < 0.5:
                    call(user, update, model="m", source="few")
                kind.write(user, source="few", output="pg_temp.damaged")
        except psycopg.errors.UniqueViolation:
            continue  # The table's key refuses this damage.
        except psycopg.Error as error:
            refused += 1
            assert not user.closed, what
            assert not isinstance(error, psycopg.errors.QueryCanceled), what
            assert error.sqlstate != "42601", what
            if kind.apply_function not in ("sessionize", "surprisals") and "_ngrams" not in str(
                what
            ):
                # A column's name that was changed cannot be told from one that the source lacks.
                assert error.sqlstate == "XX001" or "few has no column" in str(error), what
            assert f"function {PLANTED}" not in str(error), what
    assert refused > 0
    assert kind.apply(user, source="few") == expected
    assert column(user, "SELECT version FROM spoor.models") == [1]
