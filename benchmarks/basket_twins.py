"""How like its real data a twin of the same size is, with default settings.

Arguments pick data sets by a part of their name.
"""

import sys

from harness import SHARED_DATA, cpu_clock, scratch_database

from pg_spoor.base.queries import call, value
from pg_spoor.experiments._basket_tables import LONG_BASKETS, Likeness, load_baskets
from pg_spoor.server.connections import open_connection

RECURRING = f"""
SELECT coalesce(sum(n) FILTER (WHERE n > 1), 0) / sum(n)
FROM (SELECT count(*) AS n FROM ({LONG_BASKETS.format("given")}) AS long GROUP BY items) AS d
"""
SUPPORTS = {
    "groceries.csv.gz": 0.005,
    "retail.dat.gz": 0.002,
    "bms_webview1.dat": 0.002,
    "online_retail.csv.gz": 0.01,
    "T10I4D100K.dat.gz": 0.0025,
}

with scratch_database() as db, open_connection(db) as conn:
    clock = cpu_clock(conn)
    for file, support in SUPPORTS.items():
        if not any(part in file for part in sys.argv[1:] or [""]):
            continue
        load_baskets(conn, SHARED_DATA / "baskets" / file, "given")
        started = clock()
        (summary,) = call(
            conn, "train_baskets", model="m", source="given", customer="customer", ts="ts"
        )
        print(f"{file}: trained in {clock() - started:.1f} CPU seconds")
        conn.execute(
            "CREATE TABLE twin AS SELECT * FROM spoor.generate_baskets('m', %(baskets)s)", summary
        )
        likeness = Likeness(conn, "given", "twin")
        real, made, same = likeness.itemsets(support)
        print(f"  KS of lengths {likeness.ks_distance('length'):.4f} (target at most 0.05)")
        print(f"  itemsets at {support:.2%}: {made} against {real}, {same} the same;", end=" ")
        print(f"ratio {made / real:.2f} (target 0.92 to 1.4), {same / real:.0%} of the real ones")
        print(f"  copies among long baskets {likeness.copies():.2%} (target at most 1%);", end=" ")
        print(f"{value(conn, RECURRING):.2%} of the real ones equal another")
        for measure in ("customer_baskets", "repeats") if summary["customers"] else ():
            print(f"  KS of {measure} {likeness.ks_distance(measure):.4f} (target at most 0.05)")
        conn.execute("DROP TABLE given, twin")
