"""Functions that read a distributed table on the coordinator give a plain table's results."""

import subprocess
import sys

import pytest
from citus_support import distribute
from spread_support import assert_same_output, create_events, nearly, on_both, table
from support import shared

from pg_spoor.base.queries import call


def load(db, path, name):
    command = [sys.executable, "-m", "pg_spoor", "load", path, "--table", name, "--db", db.info.dsn]
    subprocess.run(command, check=True, capture_output=True)


@pytest.mark.parametrize("key", ["basket", "customer", "item"])
def test_baskets(cluster, key):
    cluster.execute("CREATE TABLE sales AS SELECT * FROM spoor.generate_nbd(60, 30)")
    distribute(cluster, "sales", "spread", key)
    assert on_both(cluster, "sales", "frequent_itemsets", min_support=0.02)
    assert on_both(cluster, "sales", "association_rules", min_support=0.01, min_confidence=0.1)
    assert on_both(cluster, "sales", "basket_histogram")
    assert on_both(cluster, "sales", "describe_baskets", customer="customer")
    assert on_both(cluster, "sales", "fit_counts", counts="item")
    on_both(cluster, "sales", "train_baskets", model="{}", customer="customer", ts="ts")
    plain, spread = (
        call(cluster, "generate_baskets", model=m, baskets=50) for m in ("sales", "spread")
    )
    assert spread == nearly(plain)


def test_itemsets_of_sessions(cluster):
    create_events(cluster)
    distribute(cluster, "events", "spread")
    on_both(cluster, "events", "sessionize", output="{}_out", method="timeout")
    given = {"min_support": 0.05, "item": "event", "sessions": "{}_out"}
    assert on_both(cluster, "events", "frequent_itemsets", **given)


def test_a_log_loaded_into_a_distributed_table_and_its_bots(cluster):
    path = shared("weblogs/elastic_semicomplete_2015.log.gz")
    load(cluster, path, "log")
    cluster.execute("CREATE TABLE spread (LIKE log)")
    cluster.execute("SELECT create_distributed_table('spread', 'actor')")
    load(cluster, path, "spread")
    load(cluster, path, "spread")
    assert table(cluster, "spread") == table(cluster, "log")

    on_both(cluster, "log", "train_bots", model="{}")
    on_both(cluster, "log", "score_bots", model="{}", output="{}_out")
    assert_same_output(cluster, "log", "*")
    on_both(cluster, "log", "sessionize", output="{}_visits")
    on_both(
        cluster,
        "log",
        "score_bots",
        model="{}",
        output="{}_out",
        sessions="{}_visits",
        replace=True,
    )
    assert_same_output(cluster, "log", "*")
