"""spoor.frequent_itemsets on T10I4D100K at 0.25%, beside exporting the baskets to pyfim."""

import fim
from harness import SHARED_DATA, compare, scratch_database, seconds

from pg_spoor.experiments._basket_tables import load_baskets
from pg_spoor.server.connections import open_connection

ITEMSETS = 7703


def ours(conn, table, method="eclat"):
    query = "SELECT * FROM spoor.frequent_itemsets(%s, 0.0025, method => %s)"
    assert len(conn.execute(query, [table, method]).fetchall()) == ITEMSETS


def theirs(conn, table):
    rows = conn.execute(f"SELECT array_agg(item) FROM {table} GROUP BY basket", binary=True)
    assert len(fim.fpgrowth([items for (items,) in rows], supp=0.25)) == ITEMSETS


def in_new_connection(work):
    with open_connection(db) as fresh:
        work(fresh, "numbers")


with scratch_database() as db, open_connection(db) as conn:
    load_baskets(conn, SHARED_DATA / "baskets/T10I4D100K.dat.gz", "loaded")
    conn.execute("CREATE TABLE numbers AS SELECT basket::integer, item::integer FROM loaded")
    conn.execute("CREATE TABLE words AS SELECT basket, item FROM loaded")
    conn.execute("VACUUM ANALYZE numbers, words")
    for what, run in (
        ("integer columns", lambda work: work(conn, "numbers")),
        ("text columns", lambda work: work(conn, "words")),
        ("a connection's first call", in_new_connection),
    ):
        times = [seconds(lambda run=run, work=work: run(work)) for work in (ours, theirs)]
        compare(f"frequent_itemsets, {what}", times[0], "export and pyfim", times[1], "at most 1.5")
    print(f"Apriori, integer columns: {seconds(lambda: ours(conn, 'numbers', 'apriori')):.2f} s")
