import math

import numpy as np
import psycopg
import pytest
from scipy import stats
from support import column

from pg_spoor.base.queries import call, value

pytestmark = pytest.mark.python


def lengths(db, table="b"):
    return np.array(column(db, f"SELECT count(*) FROM {table} GROUP BY basket"))


def repeated_items(db):
    return value(db, "SELECT count(*) - count(DISTINCT (basket, item)) FROM b")


def test_generators_stream_and_follow_their_seed(db):
    db.execute("SET search_path = ''")
    for function in ("generate_quest", "generate_nbd", "generate_sessions"):
        query = f"SELECT * FROM spoor.{function}(100000000000, seed => %s) LIMIT 50"
        first, again, other = (db.execute(query, [seed]).fetchall() for seed in (-1, -1, 2))
        assert first == again != other
        assert value(db, f"SELECT count(*) FROM spoor.{function}(0)") == 0


def test_default_quest_data_is_like_the_published_t10i4(db):
    db.execute("CREATE TABLE b AS SELECT * FROM spoor.generate_quest(30000)")
    assert db.execute("SELECT count(DISTINCT basket), max(basket) FROM b").fetchone() == (
        30000,
        30000,
    )
    assert repeated_items(db) == 0
    assert lengths(db).mean() == pytest.approx(10.10, abs=0.15)
    assert lengths(db).var() == pytest.approx(13.45, abs=1)
    assert value(db, "SELECT count(DISTINCT item) FROM b") == pytest.approx(870, abs=50)


def test_planted_patterns_occur_by_their_weight_and_corruption(db):
    shape = "items => 100000, patterns => 12, correlation => 0, corruption => 0.3, corruption_variance => 0.02"
    db.execute(
        f"CREATE TABLE b AS SELECT * FROM spoor.generate_quest(20000, basket_size => 1, {shape})"
    )
    found = db.execute(f"""
        WITH whole AS MATERIALIZED (SELECT array_agg(item ORDER BY item) AS items FROM b GROUP BY basket)
        SELECT weight, corruption, cardinality(items), (SELECT count(*) FROM whole WHERE whole.items = p.items)
        FROM spoor.quest_patterns({shape}) AS p
    """)
    weight, corruption, size, intact = np.array(found.fetchall()).T
    # A basket of size 1 is the first pattern that keeps an item.
    expected = 20000 * weight * (1 - corruption) / (weight @ (1 - corruption**size))
    assert (abs(intact - expected) < 4 * np.sqrt(expected) + 1).all()


def test_correlated_patterns_share_items_with_the_one_before(db):
    query = "SELECT avg((items && last)::int) FROM (SELECT items, lag(items) OVER () AS last FROM spoor.quest_patterns(correlation => %s)) AS p"
    assert value(db, query, [0]) < 0.06 < 0.6 < value(db, query, [0.5])


def test_quest_ends_when_its_patterns_cannot_fill_a_basket(db):
    db.execute(
        "CREATE TABLE b AS SELECT * FROM spoor.generate_quest(50, 100, patterns => 1, corruption => 0.99)"
    )
    assert len(lengths(db)) == 50


def test_each_items_gamma_parameters_can_be_recovered(db):
    shape = "items => 4, purchases => 12, shape => 0.7, popularity_spread => 0.5"
    db.execute(f"CREATE TABLE b AS SELECT * FROM spoor.generate_nbd(10000, {shape})")
    assert repeated_items(db) == 0
    for item, k, scale in db.execute(f"SELECT * FROM spoor.nbd_items({shape})").fetchall():
        db.execute(
            f"CREATE OR REPLACE VIEW v AS SELECT count(*) FROM b WHERE item = {item} GROUP BY customer"
        )
        (fit,) = call(db, "fit_counts", source="v", families="{truncated_nbd}")
        assert fit["parameters"] == pytest.approx({"shape": k, "scale": scale}, rel=0.15)
        buyers = value(db, "SELECT count(*) FROM v")
        assert buyers / 10000 == pytest.approx(stats.nbinom.sf(0, k, 1 / (1 + scale)), abs=0.02)


def test_gaps_between_purchases_are_exponential(db):
    db.execute(
        "CREATE TABLE b AS SELECT * FROM spoor.generate_nbd(1, 1, shapes => '{1000000}', scales => '{0.005}', period => '5000 hours')"
    )
    hours = np.array(column(db, "SELECT date_part('epoch', ts) / 3600 FROM b ORDER BY basket"))
    assert stats.kstest(np.diff(hours), "expon").pvalue > 0.01


def test_basket_lengths_follow_the_chosen_cut(db):
    for cut, family, expected in (
        ("poisson", "shifted_poisson", {"lambda": 5}),
        ("inverse_gaussian", "inverse_gaussian", {"mu": 6, "lambda": 9}),
    ):
        db.execute(
            f"CREATE TABLE {cut} AS SELECT * FROM spoor.generate_nbd(20, 5000, 3000, shape => 5, cut => '{cut}', basket_size => 6, size_shape => 9)"
        )
        best = call(
            db, "describe_baskets", source=cut, families="{shifted_poisson, inverse_gaussian, lsd}"
        )[0]
        assert (best["family"], best["parameters"]) == (family, pytest.approx(expected, rel=0.05))


def test_regular_intervals_give_a_customer_one_basket_in_each(db):
    db.execute(
        "CREATE TABLE b AS SELECT * FROM spoor.generate_nbd(50, cut => 'interval', basket_interval => '1 day', period => '10 days', start => '2020-02-01 00:00+00')"
    )
    db.execute("SET timezone = 'UTC'")
    query = "SELECT count(DISTINCT basket), count(DISTINCT (basket, customer, ts)), count(DISTINCT (customer, ts::date)), min(ts)::date::text, max(ts)::date::text FROM b"
    baskets, *rest = db.execute(query).fetchone()
    assert rest == [baskets, baskets, "2020-02-01", "2020-02-10"]
    assert repeated_items(db) == 0


def test_pull_brings_related_items_into_one_basket_and_keeps_their_counts(db):
    lifts, counts = [], []
    for pull in (0, 1):
        db.execute(
            f"CREATE TABLE b{pull} AS SELECT * FROM spoor.generate_nbd(1000, 40, 60, 0, 5, 0, related => 2, pull => {pull})"
        )
        rules = call(
            db,
            "association_rules",
            source=f"b{pull}",
            min_support=0.001,
            min_confidence=0,
            max_size=2,
        )
        lifts.append(
            {rule["consequent"][0]: rule["lift"] for rule in rules if rule["antecedent"] == ["1"]}
        )
        counts.append(value(db, f"SELECT count(*) FROM b{pull}"))
    assert lifts[1]["2"] > 2 * max(lifts[0]["2"], lifts[1]["3"])
    assert counts[1] == pytest.approx(counts[0], rel=0.03)


def test_impossible_parameters_are_named(db):
    quest = {
        "baskets": -1,
        "basket_size": 2000,
        "pattern_size": 0.5,
        "patterns": 0,
        "correlation": math.nan,
        "corruption": 1,
        "seed": None,
    }
    nbd = {
        "customers": None,
        "items": 0,
        "shape": 0,
        "cut": "weekly",
        "pull": 2,
        "period": "0",
        "shapes": "{1}",
        "start": "infinity",
        "purchases": 1e9,
    }
    for function, size, cases in (
        ("generate_quest", "baskets", quest),
        ("generate_nbd", "customers", nbd),
    ):
        for name, bad in cases.items():
            with pytest.raises(psycopg.errors.InvalidParameterValue) as raised:
                call(db, function, **{size: 1, name: bad})
            assert name in raised.value.diag.message_primary
