import itertools
import math
from collections import Counter

import numpy as np
import pandas as pd
import psycopg
import pytest
from mlxtend import frequent_patterns
from support import create_table, shared, user_tables

from pg_spoor.base.queries import call, value
from pg_spoor.experiments._basket_tables import load_baskets
from spoor_kernels.baskets.lists import Lists
from spoor_kernels.baskets.mining import eclat
from spoor_kernels.baskets.mining.itemsets import Search

pytestmark = pytest.mark.python
METHODS = ("eclat", "apriori")


def itemsets(db, source="b", **options):
    found = call(db, "frequent_itemsets", source=source, **options)
    counts = {frozenset(row["items"]): row["count"] for row in found}
    assert len(counts) == len(found)
    return counts


def random_baskets(seed, baskets, items):
    rng = np.random.default_rng(seed)
    held = rng.random((baskets, items)) < rng.random(items) * 0.8
    held[:, 0] = held[:, 1] | ~held[:, 1:].any(axis=1)
    return [[f"i{item}" for item in np.flatnonzero(row)] for row in held]


def subset_counts(baskets):
    return Counter(
        frozenset(s) for b in baskets for k in range(1, 10) for s in itertools.combinations(b, k)
    )


@pytest.mark.parametrize("max_size", [2, 3, 9])
def test_the_compiled_descent_agrees_with_counting_every_subset(max_size):
    baskets = [[int(item[1:]) for item in basket] for basket in random_baskets(7, 300, 9)]
    search = Search.of(Lists.joining([np.array(basket) for basket in baskets]), 0.01, max_size, 511)
    levels = eclat.mine(search, lambda: None).levels
    found = {
        frozenset(s): n
        for level in levels
        for s, n in zip(search.items[level.items], level.counts, strict=True)
    }
    assert found == {
        s: n for s, n in subset_counts(baskets).items() if n >= 3 and len(s) <= max_size
    }


def test_both_miners_agree_with_counting_every_subset(db, make_baskets):
    for seed, size in enumerate((1, 20, 64, 65, 200)):
        baskets = random_baskets(seed, size, 9)
        make_baskets(f"b{seed}", baskets)
        counts = subset_counts(baskets)
        for method, percent, (low, high) in itertools.product(
            METHODS, (2, 30, 100), ((1, 9), (2, 2), (1, 1), (2, 3))
        ):
            expected = {
                s: n
                for s, n in counts.items()
                if 100 * n >= percent * size and low <= len(s) <= high
            }
            options = {"method": method, "min_size": low, "max_size": high}
            assert itemsets(db, f"b{seed}", min_support=percent / 100, **options) == expected


@pytest.mark.public_data
@pytest.mark.parametrize(
    ("file", "counts"),
    [
        ("T10I4D100K.dat.gz", {0.01: 385, 0.005: 1073, 0.0025: 7703}),
        ("retail.dat.gz", {0.01: 159, 0.001: 7589}),
        ("groceries.csv.gz", {0.01: 333, 0.001: 13492}),
    ],
)
def test_counts_on_public_data_are_the_known_ones(db, file, counts):
    load_baskets(db, shared(f"baskets/{file}"), "b")
    baskets = value(db, "SELECT max(basket::integer) FROM b")
    found = itemsets(db, min_support=min(counts))
    for support, count in counts.items():
        assert sum(n / baskets >= support for n in found.values()) == count
    assert itemsets(db, min_support=0.005, method="apriori") == {
        s: n for s, n in found.items() if n / baskets >= 0.005
    }


def test_rules_equal_those_of_mlxtend(db, make_baskets):
    baskets = random_baskets(1, 300, 10)
    make_baskets("b", baskets)
    table = pd.DataFrame([dict.fromkeys(basket, True) for basket in baskets]).notna()
    frequent = frequent_patterns.apriori(table, 0.05, use_colnames=True)
    measures = ["support", "confidence", "lift", "conviction"]
    with np.errstate(all="ignore"):
        theirs = frequent_patterns.association_rules(frequent, min_threshold=0.4321)
    expected = {
        (r["antecedents"], r["consequents"]): [r[m] for m in measures] for _, r in theirs.iterrows()
    }
    assert any(math.isinf(each[-1]) for each in expected.values())

    def rules(**options):
        found = call(
            db, "association_rules", source="b", min_support=0.05, min_confidence=0.4321, **options
        )
        return {
            (frozenset(r["antecedent"]), frozenset(r["consequent"])): [r[m] for m in measures]
            for r in found
        }

    assert rules() == {rule: pytest.approx(each) for rule, each in expected.items()}
    assert set(
        rules(min_lift=1.111, min_size=3, max_size=4, max_consequent=1, method="apriori")
    ) == {
        (left, right)
        for (left, right), each in expected.items()
        if each[2] >= 1.111 and len(left) in (2, 3) and len(right) == 1
    }


def test_a_support_that_is_met_exactly_counts(db, make_baskets):
    make_baskets("b", [["a"]] * 7 + [["b"]] * 93)
    assert itemsets(db, min_support=0.07) == {frozenset("a"): 7, frozenset("b"): 93}


def test_repeats_count_once_and_nulls_are_no_items(db):
    odd = 'a "b", \\ {é}'
    rows = [
        ("x", odd),
        ("x", odd),
        ("x", ""),
        ("x", None),
        ("y", odd),
        ("z", None),
        ("", "NULL"),
        (None, odd),
    ]
    create_table(db, "b", '"my basket" text, "Item" text', rows)
    found = call(
        db, "frequent_itemsets", source="b", min_support=0.25, basket="my basket", item="Item"
    )
    assert [tuple(row.values()) for row in found] == [
        ([odd], 0.5, 2), ([""], 0.25, 1), (["NULL"], 0.25, 1), (["", odd], 0.25, 1)
    ]  # fmt: skip


def test_sources_without_items_have_no_itemsets_or_rules(db, make_baskets):
    make_baskets("empty", [])
    make_baskets("nulls", [[None]], "integer")
    for source, method in itertools.product(("empty", "nulls"), METHODS):
        for function in ("frequent_itemsets", "association_rules"):
            assert call(db, function, source=source, min_support=0.5, method=method) == []


def test_found_sessions_are_baskets(db):
    events = [(1, 1, 0, 10), (2, 1, 1, 9), (3, 1, 500, 9), (4, 2, 0, 10), (5, 2, 1, 9)]
    create_table(db, "e", "id integer, actor integer, ts integer, event bigint", events)
    call(db, "sessionize", source="e", output="s", timeout="60 s")
    (rule,) = call(
        db,
        "association_rules",
        source="e",
        min_support=0.5,
        min_confidence=0.9,
        item="event",
        sessions="s",
    )
    assert (rule["antecedent"], rule["consequent"], rule["support"]) == (["10"], ["9"], 2 / 3)
    assert user_tables(db) == {"e", "s"}


def test_an_explosion_is_refused_at_a_limit_that_can_be_raised(db, make_baskets):
    make_baskets("b", [range(8)] * 2, "integer")
    make_baskets("wide", [range(300)] * 500, "integer")
    for method in METHODS:
        assert len(itemsets(db, min_support=1, method=method, max_itemsets=255)) == 255
        for options in ({"max_itemsets": 254}, {"source": "wide"}):
            with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="raise max_itemsets"):
                itemsets(db, min_support=1, method=method, **options)
    query = "SELECT count(*) FROM spoor.association_rules('b', 1, max_rules => %s)"
    assert value(db, query, [6050]) == 3**8 - 2**9 + 1
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="raise max_rules"):
        value(db, query, [6049])


def test_impossible_arguments_are_named(db, make_baskets):
    make_baskets("b", ["ab"])
    for name, bad in [("min_support", 0), ("min_support", 5), ("min_support", math.nan), ("min_support", None),
                      ("min_confidence", 80), ("max_size", 1), ("method", "fp"), ("max_rules", 0)]:  # fmt: skip
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=name):
            call(db, "association_rules", **{"source": "b", "min_support": 0.5, name: bad})


def test_equal_numbers_are_one_basket_or_item_however_they_are_spelt(db):
    db.execute("CREATE TABLE spelt (basket numeric, item numeric)")
    db.execute("INSERT INTO spelt VALUES (1, 7), (1.0, 8.5), (2.0, 7.0), (2.00, 8.50)")
    found = db.execute("SELECT items, count FROM spoor.frequent_itemsets('spelt', 1) ORDER BY 1")
    assert found.fetchall() == [(["7"], 2), (["7", "8.5"], 2), (["8.5"], 2)]


def test_items_stay_in_order_among_more_names_than_one_sort_takes(db):
    db.execute("""
        CREATE VIEW many AS SELECT n % 2 AS basket, md5(n::text) AS item FROM generate_series(1, 110000) n
        UNION ALL SELECT basket, item FROM generate_series(0, 1) basket, unnest('{z, 8x, !}'::text[]) item
    """)
    found = call(db, "frequent_itemsets", source="many", min_support=1, min_size=3)
    assert [row["items"] for row in found] == [["!", "8x", "z"]]


def test_every_basket_function_reads_found_sessions_of_a_table_with_or_without_an_id(db):
    db.execute("""
        CREATE TABLE keyed AS SELECT n AS number, n % 2 AS user_id, to_timestamp(n + n / 6 * 999) AS created_at,
                                     'step ' || n % 6 AS event_name FROM generate_series(0, 599) n;
        ALTER TABLE keyed ADD PRIMARY KEY (number);
        CREATE TABLE keyed_found AS SELECT number AS id, number / 6 * 2 + user_id AS session FROM keyed;
        CREATE TABLE bare AS SELECT user_id, created_at, event_name FROM keyed;
        CREATE TABLE bare_found AS SELECT user_id AS actor, created_at AS ts, event_name AS event, session
        FROM keyed JOIN keyed_found ON id = number
    """)
    for source in ("keyed", "bare"):
        given = {"source": source, "sessions": f"{source}_found"}
        found = call(db, "frequent_itemsets", **given, min_support=0.5, min_size=3)
        assert sorted((row["items"], row["count"]) for row in found) == [
            (["step 0", "step 2", "step 4"], 100),
            (["step 1", "step 3", "step 5"], 100),
        ]
        assert call(db, "basket_histogram", **given) == [{"value": 3, "frequency": 200}]
        fits = call(db, "describe_baskets", **given, families=["poisson"])
        assert [sum(fit["observed"]) for fit in fits] == [200, 6]
        (twin,) = call(db, "train_baskets", model="m", **given, customer="user_id", ts="created_at")
        assert (twin["baskets"], twin["items"], twin["customers"]) == (200, 6, 2)
    job = {"job": "j", "schedule": "@daily", "action": "train_baskets"}
    call(db, "create_job", **job, arguments={"model": "m", **given})
    db.execute("CALL spoor.run_job('j')")
    assert value(db, "SELECT quality FROM spoor.job_runs") > 0.8
    assert user_tables(db) == {"keyed", "keyed_found", "bare", "bare_found"}


@pytest.mark.parametrize(
    "asked",
    ["train_baskets('m', 'e')", "frequent_itemsets('e', 0.5)", "basket_histogram('e')", "describe_baskets('e')"],
)  # fmt: skip
def test_a_table_of_events_gets_a_hint_at_sessions(db, asked):
    db.execute("CREATE TABLE e AS SELECT 1 AS id, 1 AS actor, now() AS ts, 'view' AS event")
    with pytest.raises(psycopg.errors.UndefinedColumn, match=r"no column basket\n.*sessions =>"):
        db.execute(f"SELECT * FROM spoor.{asked}")
