from importlib.util import find_spec

import numpy as np
import psycopg
import pytest
from click.testing import CliRunner
from support import column, create_table, shared, user_tables

from pg_spoor.base.queries import call, value
from pg_spoor.experiments import _miners, baskets
from pg_spoor.experiments._basket_tables import Likeness, load_baskets

pytestmark = pytest.mark.python


def twin_of(db, source="b", **options):
    (summary,) = call(db, "train_baskets", model="m", source=source, **options)
    db.execute(
        "CREATE TABLE t AS SELECT * FROM spoor.generate_baskets('m', %s)", [summary["baskets"]]
    )
    return Likeness(db, source, "t")


@pytest.mark.public_data
@pytest.mark.parametrize(
    ("file", "support"), [("groceries.csv.gz", 0.005), ("bms_webview1.dat", 0.002)]
)
def test_a_twin_of_public_data_has_its_lengths_and_itemsets_but_not_its_baskets(db, file, support):
    load_baskets(db, shared(f"baskets/{file}"), "b")
    likeness = twin_of(db)
    real, made, same = likeness.itemsets(support)
    assert same >= 0.9 * real and 0.92 * real <= made <= 1.15 * real
    assert likeness.ks_distance("length") <= 0.05
    assert likeness.copies() <= 0.01
    assert (
        value(
            db,
            "SELECT count(*) - count(DISTINCT (basket, item)) + count(customer) + count(ts) FROM t",
        )
        == 0
    )


def test_a_basket_with_every_item_is_filled_with_each_once(db):
    db.execute("""
        CREATE TABLE b AS SELECT basket, item::text FROM spoor.generate_quest(300, 5, items => 50)
        UNION ALL SELECT 0, generate_series(0, 2999)::text
    """)
    twin_of(db)
    longest = "SELECT count(*), count(DISTINCT item) FROM t GROUP BY basket ORDER BY 1 DESC"
    assert db.execute(longest).fetchone() == (3000, 3000)


def test_a_twin_keeps_planted_patterns(db):
    db.execute(
        "CREATE TABLE b AS SELECT basket, item::text FROM spoor.generate_quest(5000, 8, patterns => 100)"
    )
    real, made, same = twin_of(db).itemsets(0.02)
    assert 0.7 * real <= same <= made <= 1.4 * real


def test_customers_give_gamma_parameters_repeats_and_times(db):
    shape = "items => 300, purchases => 30, shape => 0.1, shape_spread => 0.3"
    db.execute(
        f"CREATE TABLE b AS SELECT * FROM spoor.generate_nbd(2000, {shape}, period => '100 days')"
    )
    db.execute("INSERT INTO b SELECT -n, NULL, NULL, 1 + n % 7 FROM generate_series(1, 1000) AS n")
    likeness = twin_of(db, customer="customer", ts="ts")
    assert likeness.ks_distance("repeats") < 0.04
    assert likeness.ks_distance("customer_baskets") < 0.03
    assert value(db, "SELECT count(*) FROM t WHERE customer IS NULL") == pytest.approx(
        1000, rel=0.05
    )
    assert value(
        db,
        "SELECT min(ts) >= (SELECT min(ts) FROM b) - interval '1 ms' AND max(ts) <= (SELECT max(ts) FROM b) FROM t",
    )
    query = f"""
        SELECT ln(found.shape / true_.shape), found.scale / found.scale_per_day
        FROM spoor.twin_items('m') AS found JOIN spoor.nbd_items({shape}) AS true_ ON true_.item::text = found.item
        ORDER BY true_.item
    """
    errors, days = np.array(db.execute(query).fetchall()).T
    assert days == pytest.approx(100, abs=0.5)
    assert errors[:30].std() < 0.15
    # Alone, many of the rarest items would have no finite shape: nobody bought them twice.
    assert abs(errors[-50:]).max() < 1.5


def test_the_twin_depends_on_the_seed_but_not_on_row_order_or_ids(db):
    db.execute(
        "CREATE TABLE b AS SELECT 'receipt' || basket AS basket, 'person' || customer AS who, item FROM spoor.generate_nbd(40, 30)"
    )
    db.execute(
        "CREATE VIEW shuffled AS SELECT * FROM b UNION ALL SELECT * FROM (TABLE b ORDER BY md5(basket || item) LIMIT 99) AS again ORDER BY 3, 1 DESC"
    )
    for source in ("b", "shuffled"):
        call(db, "train_baskets", model=source, source=source, customer="who")
    first, again, other = (
        call(db, "generate_baskets", model=m, baskets=200, seed=s)
        for m, s in (("b", 1), ("shuffled", 1), ("b", 2))
    )
    assert first == again != other
    assert {row["basket"] for row in first} == set(range(1, 201))
    for table in ("_model_versions", "_basket_items", "_basket_blocks", "_basket_groups"):
        assert (
            value(db, f"SELECT count(*) FROM spoor.{table} AS r WHERE r::text ~ 'receipt|person'")
            == 0
        )
    assert user_tables(db) == {"b"}


def test_odd_names_survive_and_unusable_rows_are_counted(db):
    names = ['say "hi"', "back\\slash", "NULL", "", "{a,b}", " é "]
    create_table(
        db, "b", "basket int, item text", [*((1, name) for name in names), (None, "x"), (2, None)]
    )
    (summary,) = call(db, "train_baskets", model="m", source="b")
    assert (summary["baskets"], summary["items"], summary["unusable"]) == (1, 6, 2)
    assert sorted(column(db, "SELECT item FROM spoor.generate_baskets('m', 3)")) == sorted(
        names * 3
    )


def test_a_large_source_is_sampled_by_whole_baskets(db, make_baskets):
    make_baskets("b", ["abcd"] * 1000)
    (summary,) = call(db, "train_baskets", model="m", source="b", max_rows=400)
    assert 100 <= summary["baskets"] <= 102
    assert value(db, "SELECT count(*) FROM spoor.generate_baskets('m', 50)") == 200


def test_sources_that_make_no_twin_are_refused(db):
    create_table(db, "b", "basket int, item int, who int", [(5, 1, 1), (5, 2, 2)])
    db.execute("CREATE VIEW nothing AS SELECT * FROM b WHERE false")
    for options, message in (
        ({"source": "nothing"}, "no row"),
        ({"source": "b", "customer": "who"}, "'5' has more than one customer"),
    ):
        with pytest.raises(psycopg.DataError, match=message):
            call(db, "train_baskets", model="m", **options)
    with pytest.raises(psycopg.errors.UndefinedObject):
        call(db, "generate_baskets", model="m", baskets=1)


def test_an_ordinary_role_gets_a_clear_error_from_a_damaged_model(db, make_baskets):
    make_baskets("b", ["ab", "cd", "ef", "gh"] * 10)
    db.execute(
        "GRANT USAGE ON SCHEMA spoor TO plain_owner; GRANT SELECT ON b TO plain_owner; SET ROLE plain_owner"
    )
    call(db, "train_baskets", model="m", source="b")
    assert len(call(db, "generate_baskets", model="m", baskets=5)) == 10
    for damage in (
        "UPDATE spoor._basket_groups SET blocks[1] = 999",
        "UPDATE spoor._basket_groups SET blocks[1] = NULL",
        "UPDATE spoor._basket_groups SET blocks = ARRAY[blocks]",
        "UPDATE spoor._basket_groups SET weights[1] = 'NaN'",
        "UPDATE spoor._basket_groups SET weights = weights || 0.5::float8",
        "UPDATE spoor._basket_groups SET blocks = '{0}', weights = '{1}'",
        "UPDATE spoor._basket_groups SET anonymous = false",
        "UPDATE spoor._basket_blocks SET items = '{-1}'",
        "UPDATE spoor._basket_blocks SET items = '{}'",
        "DELETE FROM spoor._basket_items WHERE number = 2",
        "DELETE FROM spoor._basket_groups",
        "UPDATE spoor._model_versions SET parameters = '[]'",
    ):
        with pytest.raises(psycopg.errors.DataCorrupted, match="damaged"), db.transaction():
            db.execute(damage)
            call(db, "generate_baskets", model="m", baskets=5)


def test_long_work_can_be_cancelled(db):
    db.execute("CREATE TABLE b AS SELECT * FROM spoor.generate_quest(20000, 20, items => 100)")
    for query in (
        "SELECT spoor.train_baskets('m', 'b')",
        "SELECT count(*) FROM spoor.frequent_itemsets('b', 0.0001, max_itemsets => 10000000000)",
        "SELECT count(*) FROM spoor.generate_nbd(1000000000, purchases => 0.001)",
    ):
        db.execute("SET statement_timeout = '300 ms'")
        with pytest.raises(psycopg.errors.QueryCanceled):
            db.execute(query)
    db.execute("RESET statement_timeout")
    assert user_tables(db) == {"b"}
    assert value(db, "SELECT count(*) FROM spoor._model_versions") == 0


@pytest.mark.slow
def test_the_experiment_draws_its_plots_and_leaves_nothing(db, tmp_path, monkeypatch):
    with (
        (tmp_path / "sales.csv").open("wb") as file,
        db.cursor().copy(
            "COPY (SELECT * FROM spoor.generate_nbd(30, 60, 40)) TO STDOUT CSV HEADER"
        ) as copy,
    ):
        file.writelines(copy)
    monkeypatch.setattr(_miners, "REPEATS", 1)
    monkeypatch.setattr(_miners, "SUPPORTS", (0.1, 0.05))
    arguments = [str(tmp_path / "sales.csv"), "--out", str(tmp_path), "--db", db.info.dsn]
    printed = CliRunner().invoke(baskets.command, arguments, catch_exceptions=False).output
    assert ("pyfim closed FP-growth" in printed) == bool(find_spec("fim"))
    assert "twin data ranks the miners" in printed
    assert "real" not in printed  # The file is generated, and the command cannot know.
    assert {path.stem for path in tmp_path.glob("*.png")} == {
        "length",
        "item-frequency",
        "customer-baskets",
        "repeats",
        "mining",
    }
    assert column(db, "SELECT name FROM spoor.models") == []
