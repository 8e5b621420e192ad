"""How well bots are found in real logs: `python benchmarks/bots.py [LOG NAME...]`.

Visitors that claim a browser are model-labelled here, by rules that share no code with the product.
An attacker asks for a path that only probes ask for, posts five times to a login without loading a
style or script, or gets only 404s, on three or more scripts. A person is no attacker, loads three
or more assets with a referrer, and loads the icon. A browser is bot-like if it is an attacker, asks
for robots.txt, sends a HEAD request, or gets only errors.
"""

import sys

import numpy as np
from harness import SHARED_DATA, scratch_database
from sklearn.metrics import brier_score_loss, roc_auc_score

from pg_spoor.base.queries import call, rows, value
from pg_spoor.loader import load
from pg_spoor.readers.records import Options
from pg_spoor.server.connections import open_connection

LOGS = ("wordpress_blog_2016", "small_site_2005_2018", "wordpress_cloudflare_2025")
# A browser that is current in each of these logs.
DISGUISE = "Mozilla/5.0 (X11; Linux x86_64; rv:135.0) Gecko/20100101 Firefox/135.0"
TRUTH = r"""
CREATE TABLE truth AS
SELECT actor, ip, requests, CASE
    WHEN kind <> 'human' THEN 'declared'
    WHEN probes OR logins >= 5 AND NOT code OR only_404 AND scripts >= 3 THEN 'attacker'
    WHEN assets >= 3 AND icon THEN 'person' ELSE 'other' END AS truth, bot_like
FROM (
    SELECT actor, min(ip) AS ip, min(user_agent) AS user_agent, count(*) AS requests,
           bool_or(path ~* '/\.env|/\.git|/\.aws|wp-config|phpunit|phpmyadmin|/etc/passwd')
               AS probes,
           count(*) FILTER (WHERE method = 'POST' AND bare ~* 'login|xmlrpc') AS logins,
           bool_or(bare ~* '\.(css|js)$') AS code, bool_and(status = 404) AS only_404,
           count(DISTINCT bare) FILTER (WHERE bare ~* '\.(php|aspx?|jsp|cgi|pl)$') AS scripts,
           count(referrer) FILTER (WHERE bare ~* '\.(css|js|png|jpe?g|gif|svg|woff2?)$') AS assets,
           bool_or(bare ~* 'favicon') AS icon,
           bool_or(bare = '/robots.txt' OR method = 'HEAD') OR bool_and(status >= 400) AS bot_like
    FROM log, split_part(path, '?', 1) AS bare GROUP BY actor
) AS visitors
JOIN spoor.agent_kinds(ARRAY(SELECT DISTINCT user_agent FROM log)) USING (user_agent)
WHERE kind IS NOT NULL;
ANALYZE truth
"""
SPLIT = f"""
CREATE TABLE seen AS SELECT * FROM log WHERE abs(hashtextextended(ip, {{seed}}) % 10) < 7;
CREATE TABLE hidden AS SELECT * FROM log WHERE abs(hashtextextended(ip, {{seed}}) % 10) >= 7;
UPDATE hidden SET user_agent = '{DISGUISE}'
WHERE actor IN (SELECT actor FROM truth WHERE truth = 'declared');
ANALYZE seen, hidden
"""
# Three requests are in one visit if neither pause between them is over 30 minutes.
SCORED = """
SELECT truth, bot_like, s.requests, probability, behaviour, has_long_visit
FROM scored s JOIN truth USING (actor) JOIN (
    SELECT actor, bool_or(is_third) IS TRUE AS has_long_visit FROM (
        SELECT actor, greatest(ts - lag(ts) OVER w, lag(ts) OVER w - lag(ts, 2) OVER w) <= '30 min'
                      AND lag(ts, 2) OVER w IS NOT NULL
        FROM hidden WINDOW w AS (PARTITION BY actor ORDER BY ts)
    ) AS requests (actor, is_third) GROUP BY actor
) AS visits USING (actor)
"""


def share(conn, holds, among, table="visitors"):
    found, total = conn.execute(
        f"SELECT count(*) FILTER (WHERE {holds}), count(*)"
        f" FROM {table} AS v JOIN truth USING (actor) WHERE {among}"
    ).fetchone()
    return f"{found} of {total}" + (f" ({found / total:.1%})" if total else "")


def reach(conn):
    call(conn, "train_bots", model="m", source="log", visitors="visitors")
    suspect, attackers, people = "verdict = 'suspect'", "truth = 'attacker'", "truth = 'person'"
    print("  attackers that are suspects (95%):", share(conn, suspect, attackers))
    print("  people that are suspects (at most 1%):", share(conn, suspect, people))
    print("  other browsers that are suspects:", share(conn, suspect, "truth = 'other'"))
    long = f"{attackers} AND v.requests >= 3"
    print("  attackers of 3+ requests, model alone (70%):", share(conn, "behaviour >= 0.5", long))
    print("  people, model alone:", share(conn, "behaviour >= 0.5", people))
    call(conn, "judge_visitors", source="log", output="plain")
    print("  attackers, evidence alone:", share(conn, suspect, attackers, "plain"))
    print("  people, evidence alone:", share(conn, suspect, people, "plain"))
    call(conn, "train_bots", model="m", source="log", visitors="again", seed=1)
    overlap = value(
        conn,
        """SELECT avg((a.verdict = b.verdict)::integer) FROM visitors a JOIN again b USING (actor)
           WHERE 'suspect' IN (a.verdict, b.verdict)""",
    )
    print(f"  suspects shared by two seeds, of those of either (90%): {overlap:.1%}")


def in_disguise(conn, seed):
    """Trains on 70% of the addresses, and scores the others with their bots as browsers."""
    conn.execute(SPLIT.format(seed=seed))
    call(conn, "train_bots", model="m", source="seen")
    call(conn, "judge_visitors", source="hidden", output="scored", model="m")
    return rows(conn, SCORED)


def print_disguised(scored):
    truth = np.array([row["truth"] for row in scored])
    long = np.array([row["requests"] >= 3 for row in scored])
    chance = np.array([row["probability"] for row in scored])
    browser = np.isin(truth, ["person", "other"])
    bot_like = np.array([bool(row["bot_like"]) for row in scored])
    for name, others in {
        "people (0.96, aim 0.99)": truth == "person",
        "all browsers but attackers": browser,
        "browsers that are not bot-like": browser & ~bot_like,
    }.items():
        kept = long & (others | (truth == "declared"))
        if min(others[kept].sum(), (~others[kept]).sum()) >= 20:
            print(f"  AUC against {name}: {roc_auc_score(~others[kept], chance[kept]):.3f}")
        else:
            print(f"  AUC against {name}: too few visitors")
    in_visit = np.array([row["has_long_visit"] for row in scored])
    first = roc_auc_score(truth[in_visit] == "declared", chance[in_visit])
    print(f"  AUC as 0.1.0 defined it: visits of 3+, against all browsers (0.96): {first:.3f}")
    known = truth != "other"
    is_bot = truth[known] != "person"
    for column in ("probability", "behaviour"):
        chance = np.array([row[column] for row in scored])[known]
        bins = np.minimum(chance * 10, 9).astype(int)
        error = np.abs(np.bincount(bins, chance - is_bot)).sum() / len(chance)
        brier = brier_score_loss(is_bot, chance)
        print(f"  {column}: calibration error {error:.3f}, Brier score {brier:.3f}")


def measure(conn):
    with conn.transaction(force_rollback=True):
        reach(conn)
    scored = []
    for seed in (21, 22):
        with conn.transaction(force_rollback=True):
            scored += in_disguise(conn, seed)
    print_disguised(scored)


if __name__ == "__main__":
    with scratch_database() as db, open_connection(db) as connection:
        for log in sys.argv[1:] or (*LOGS, "elastic_semicomplete_2015"):
            print(log, flush=True)
            with connection.transaction(force_rollback=True):
                load(connection, [SHARED_DATA / f"weblogs/{log}.log.gz"], "log", Options())
                connection.execute(TRUTH)
                measure(connection)
