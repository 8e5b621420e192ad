"""A twin of half the actors against the other half, and how fast a twin is generated.

Arguments pick data sets by a part of their name, or `speed`. Each figure is followed by the same
for the real half that the twin learnt from, which shows how far two real samples differ.
"""

import sys

from harness import SHARED_DATA, compare, cpu_clock, scratch_database, timings
from psycopg import sql
from tabulate import tabulate
from twin_support import DISTRIBUTIONS, actors, likeness
from xopen import xopen

from pg_spoor.base.queries import call, value
from pg_spoor.loader import load
from pg_spoor.readers.records import Options
from pg_spoor.server.connections import open_connection

SHOP_FUNNEL = ["Product Viewed", "Add to Cart", "Checkout Started", "Purchase"]
# Logs get sessions by a timeout of 30 minutes.
LOGS = [
    "../inputs/event_reports/shop.csv.gz",
    "../inputs/event_reports/invitations.csv.gz",
    "../inputs/event_reports/size_guide.csv.gz",
    "../inputs/event_reports/long_names.csv.gz",
    "../inputs/event_reports/nothing_planted.csv.gz",
    "weblogs/wordpress_blog_2016.log.gz",
    "weblogs/small_site_2005_2018.log.gz",
    "weblogs/elastic_semicomplete_2015.log.gz",
    "weblogs/wordpress_cloudflare_2025.log.gz",
]
# Files with sessions of their own, and their actor, ts, event and session. Where a file has under
# ten actors, each session counts as one.
CASES = "session, NULL::timestamptz, event, session"
TABLES = {
    "baskets/online_retail.csv.gz": "customer, ts::timestamptz, item, basket",
    "baskets/cdnow.csv.gz": "customer, date::timestamptz, cds, customer || ' ' || date",
    "sessions/process_helpdesk.csv": CASES,
    "sessions/process_sepsis.csv": CASES,
    "sessions/hdfs_blocks.csv.gz": CASES,
    "sessions/unix_commands.csv.gz": "actor || session, NULL::timestamptz, event, actor || session",
    "sessions/home_mit.csv": "actor || session, to_timestamp(ts::float8), event, actor || session",
}
HALVES = """
CREATE TABLE learnt AS SELECT * FROM given WHERE hashtext(actor::text) & 1 = 0;
CREATE TABLE held AS SELECT * FROM given WHERE hashtext(actor::text) & 1 = 1;
ANALYZE learnt, held
"""
# Elsewhere than in a shop, a funnel is the commonest first four different events of an actor.
COMMONEST_STEPS = """
WITH firsts AS (
    SELECT DISTINCT ON (actor, event) * FROM learnt ORDER BY actor, event, ts, id
), starts AS (
    SELECT (array_agg(event ORDER BY ts, id))[:4] AS steps FROM firsts
    WHERE event IN (SELECT event FROM firsts GROUP BY event HAVING count(*) >= 5)
    GROUP BY actor HAVING count(*) >= 4
)
SELECT mode() WITHIN GROUP (ORDER BY steps) FROM starts
"""
PERIOD = """
SELECT CASE WHEN max(ts) - min(ts) > '4 weeks' THEN '1 week' WHEN max(ts) - min(ts) > '3 days'
            THEN '1 day' ELSE '1 hour' END FROM given
"""
FITTED = {"lengths": "inverse_gaussian", "sessions": "truncated_nbd"}


def load_given(conn, name):
    conn.execute("DROP TABLE IF EXISTS raw, visits, given, learnt, held, twin CASCADE")
    if name in LOGS:
        load(conn, [SHARED_DATA / name], "raw", Options())
        call(conn, "sessionize", source="raw", output="visits", timeout="30 minutes")
        query = "SELECT id, actor, ts, event, session FROM raw JOIN visits USING (id)"
    else:
        with xopen(SHARED_DATA / name, "rt") as file, conn.cursor() as cursor:
            columns = file.readline().strip().split(",")
            conn.execute(f"CREATE TABLE raw (id serial, {' text, '.join(columns)} text)")
            with cursor.copy(f"COPY raw ({', '.join(columns)}) FROM STDIN (FORMAT csv)") as copy:
                copy.write(file.read())
        query = f"SELECT id, {TABLES[name]} FROM raw"
    conn.execute(f"CREATE TABLE given (id, actor, ts, event, session) AS {query}")
    conn.execute(HALVES)


def measure(conn, name):
    load_given(conn, name)
    ts = "ts" if value(conn, "SELECT count(ts) FROM given") else None
    (summary,) = call(conn, "train_events", model="m", source="learnt", sessions="learnt", ts=ts)
    count = max(actors(conn, "held"), 10_000 * summary["actors"] // summary["sessions"])
    conn.execute("CREATE TABLE twin AS SELECT * FROM spoor.generate_events('m', %s)", [count])
    conn.execute("ANALYZE twin")
    is_shop = value(conn, "SELECT bool_or(event = 'Purchase') FROM given")
    steps, period = SHOP_FUNNEL if is_shop else value(conn, COMMONEST_STEPS), value(conn, PERIOD)
    made, real = (likeness(conn, "held", each, steps, period, ts) for each in ("twin", "learnt"))
    row = {"data": name.split("/")[-1].split(".")[0], "actors": summary["actors"]}
    row["rare"] = f"{summary['rare'] / summary['events']:.0%}"
    for key, figure in made.items():
        digits = 3 if key in DISTRIBUTIONS else 0 if key == "paths" else 1
        row[key] = "" if figure is None else f"{figure:.{digits}f} ({real[key]:.{digits}f})"
    for key, family in FITTED.items():
        conn.execute(f"CREATE TABLE counted (count) AS {DISTRIBUTIONS[key].format('learnt')}")
        (fit,) = call(conn, "fit_counts", source="counted", families=[family])
        row[f"KS of {family}"] = fit["ks"]
        conn.execute("DROP TABLE counted")
    return row


def speed(conn):
    load_given(conn, LOGS[0])
    call(conn, "train_events", model="m", source="given", sessions="given")
    generated = sql.SQL("SELECT * FROM spoor.generate_events('m', {})").format(100_000).as_string()
    count = conn.execute(f"CREATE TABLE twin AS {generated}").rowcount
    ours, theirs = (
        min(
            timings(
                lambda query=query: conn.execute(f"CREATE TABLE made AS {query}"),
                reset=lambda: conn.execute("DROP TABLE IF EXISTS made"),
                clock=cpu_clock(conn),
            )
        )
        for query in (generated, "TABLE twin")
    )
    compare(f"generating {count:,} rows, in CPU time", ours, "copying them", theirs, "4")


def is_wanted(name):
    return any(part in name for part in sys.argv[1:] or [""])


with scratch_database() as db, open_connection(db) as conn:
    found = [measure(conn, name) for name in [*LOGS, *TABLES] if is_wanted(name)]
    print(tabulate(found, "keys", "github", floatfmt=".3f"))
    print("Targets: KS distances 0.05, funnel and retention 3 points, paths 16.")
    if is_wanted("speed"):
        speed(conn)
