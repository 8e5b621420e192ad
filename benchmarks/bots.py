"""The AUC of bot detection on real logs, for addresses that training never saw.

Their user agents are replaced with a browser's. An actor's score is the mean over its visits of
three or more requests. Agents that are neither clearly a browser nor clearly a bot are left out.
"""

from harness import SHARED_DATA, scratch_database
from sklearn.metrics import roc_auc_score

from pg_spoor.base.queries import call
from pg_spoor.demos.shop_log import BROWSERS
from pg_spoor.loader import load
from pg_spoor.readers.records import Options
from pg_spoor.server.connections import open_connection

SPLIT = """
CREATE TABLE seen AS SELECT * FROM log WHERE abs(hashtextextended(ip, {seed}) % 10) < 7;
CREATE TABLE hidden AS SELECT * FROM log WHERE abs(hashtextextended(ip, {seed}) % 10) >= 7;
UPDATE hidden SET user_agent = '{browser}', actor = md5(actor), raw = NULL;
ANALYZE seen, hidden
"""
ACTORS = """
SELECT agents.kind <> 'human', avg(probability)
FROM scores JOIN log ON id = session
JOIN spoor.agent_kinds(ARRAY(SELECT DISTINCT user_agent FROM log)) AS agents USING (user_agent)
WHERE requests >= 3 AND agents.kind IS NOT NULL GROUP BY scores.actor, 1
"""


def auc(conn, seed):
    with conn.transaction(force_rollback=True):
        conn.execute(SPLIT.format(seed=seed, browser=BROWSERS[0]))
        call(conn, "train_bots", model="m", source="seen")
        call(conn, "score_bots", model="m", source="hidden", output="scores")
        return roc_auc_score(*zip(*conn.execute(ACTORS), strict=True))


with scratch_database() as db, open_connection(db) as connection:
    for name in ("wordpress_blog_2016", "small_site_2005_2018"):
        with connection.transaction(force_rollback=True):
            load(connection, [SHARED_DATA / f"weblogs/{name}.log.gz"], "log", Options())
            found = ", ".join(f"{auc(connection, seed):.3f}" for seed in range(21, 26))
        print(f"{name}: AUC {found} on five splits (target at least 0.95)", flush=True)
