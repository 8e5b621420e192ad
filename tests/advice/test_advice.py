"""Index advice on a real schema, with and without HypoPG. benchmarks/indexes.py times the indexes."""

import psycopg
import pytest
from planted_indexes import MISSING, NEEDLESS, SCHEMA
from second_servers import DEBIAN, HYPOPG, second_server
from support import column

from pg_spoor.advice import Statement, advise

LOOKUP = "SELECT * FROM orders WHERE customer_id = 4711"
SMALL = """
CREATE TABLE orders AS SELECT n AS id, n AS customer_id, 'note ' || n AS note FROM generate_series(1, 5000) AS n;
CREATE SEQUENCE calls;
ANALYZE orders
"""


def advice_for(conn, *statements, parameters=None):
    given = [Statement(each.lower(), each, parameters) for each in statements]
    return list(advise(conn.info.dsn, given).values())


def check_planted_cases(conn):
    conn.execute(SCHEMA)
    found = advice_for(conn, *MISSING, *NEEDLESS)
    wanted = [f"CREATE INDEX CONCURRENTLY ON {each};" for each in MISSING.values()]
    assert [each.index for each in found] == wanted + [None] * len(NEEDLESS)
    assert all(each.step for each in found)
    assert "4711" not in "".join(f"{each.step}{each.index}{each.note}" for each in found)
    assert found[0].step == "It reads all of orders, about 50,000 rows, to filter on customer_id."
    return found[: len(MISSING)]


@pytest.mark.slow
def test_planted_indexes_are_found_and_used_once_built(bare_db):
    found = check_planted_cases(bare_db)
    assert all(not each.checked and each.note.startswith("Unchecked") for each in found)
    for index in {each.index for each in found}:
        bare_db.execute(index)
    bare_db.execute("ANALYZE")
    for statement, again in zip(MISSING, advice_for(bare_db, *MISSING), strict=True):
        assert again.index is None, statement
        assert "Seq Scan" not in "".join(column(bare_db, f"EXPLAIN {statement}")), statement


@pytest.mark.slow
@pytest.mark.embedded
@pytest.mark.skipif(not HYPOPG.exists(), reason="postgresql-15-hypopg is not installed")
def test_hypopg_checks_each_index():
    with second_server(DEBIAN) as server, psycopg.connect(server.conninfo(), autocommit=True) as db:
        db.execute("CREATE SCHEMA extensions; CREATE EXTENSION hypopg SCHEMA extensions")
        for each in check_planted_cases(db):
            assert each.checked == ("gin" not in each.index)
            assert not each.checked or each.cost_after < each.cost_before / 2

        db.execute("ALTER SYSTEM SET random_page_cost = 10000")
        db.execute("SELECT pg_reload_conf(), pg_sleep(0.1)")
        (unused,) = advice_for(db, LOOKUP)
        assert unused.index is None and "would not use" in unused.note


@pytest.mark.parametrize("parameters", [["4711"], None])
def test_a_statement_is_planned_with_its_parameters_or_without(bare_db, parameters):
    bare_db.execute(SMALL)
    statements = ["SELECT * FROM orders WHERE customer_id = $1", "SELECT FROM orders WHERE id = $1"]
    assert [each.index for each in advice_for(bare_db, *statements, parameters=parameters)] == [
        "CREATE INDEX CONCURRENTLY ON public.orders (customer_id);",
        "CREATE INDEX CONCURRENTLY ON public.orders (id);",
    ]


@pytest.mark.parametrize(
    "raw",
    [
        "DELETE FROM orders",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT nextval('calls') FROM gone",
        "SELECT 1; COMMIT; DELETE FROM orders; SELECT nextval('calls')",
        "SELECT $1; COMMIT; DELETE FROM orders",
        "ANALYZE SELECT nextval('calls')",
        "SELECT * FROM orders WHERE id = mislabelled()",
    ],
)
def test_nothing_in_a_log_is_executed(bare_db, raw):
    bare_db.execute(SMALL)
    bare_db.execute("""CREATE FUNCTION mislabelled() RETURNS bigint IMMUTABLE LANGUAGE plpgsql
                       AS $$ BEGIN RETURN nextval('calls'); END $$""")
    advise(bare_db.info.dsn, [Statement("select ?", raw)])
    assert column(bare_db, "SELECT count(*) FROM orders") == [5000]
    assert column(bare_db, "SELECT is_called FROM calls") == [False]


def test_a_failure_says_why_without_values_and_stops_nothing(bare_db):
    bare_db.execute(SMALL + "; CREATE TABLE busy (id integer)")
    with bare_db.transaction():
        bare_db.execute("LOCK busy")
        *failed, last = advice_for(
            bare_db,
            "SELECT * FROM orders WHERE id = 'secret'",
            "SELECT * FROM secret",
            "SELECT * FROM busy",
            "VACUUM secret",
            LOOKUP,
        )
    reasons = [
        "invalid text representation",
        "undefined table",
        "lock not available",
        "not a single",
    ]
    for advice, reason in zip(failed, reasons, strict=True):
        assert reason in advice.note and "secret" not in advice.note and advice.index is None
    assert last.index


def test_an_expression_with_a_value_gets_no_index(bare_db):
    bare_db.execute(SMALL)
    (advice,) = advice_for(bare_db, "SELECT * FROM orders WHERE note || 'secret' = 'note 1secret'")
    assert advice.index is None and "secret" not in str(advice)


def test_a_join_that_needs_two_indexes_gets_both(bare_db):
    bare_db.execute(
        SMALL + "; CREATE TABLE lines AS SELECT id AS order_id FROM orders; ANALYZE lines"
    )
    (advice,) = advice_for(
        bare_db, "SELECT * FROM orders JOIN lines ON order_id = id WHERE customer_id = 7"
    )
    assert advice.index == "CREATE INDEX CONCURRENTLY ON public.orders (customer_id);"
    assert advice.note.endswith("also needs: CREATE INDEX CONCURRENTLY ON public.lines (order_id);")
