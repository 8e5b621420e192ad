"""How alike two tables of (id, actor, ts, event, session) are, by the public functions for journeys."""

import numpy as np
from scipy.stats import ks_2samp
from support import column

from pg_spoor.base.queries import call, value

DISTRIBUTIONS = {
    "lengths": "SELECT count(*) FROM {} GROUP BY session",
    "pauses": """
        SELECT date_part('epoch', ts - lag(ts) OVER (PARTITION BY session ORDER BY ts, id)) FROM {}""",
    "sessions": "SELECT count(DISTINCT session) FROM {} GROUP BY actor",
}


def ks_distance(db, measure, *tables):
    """None where a table has no such values."""
    query = f"SELECT x::float8 FROM ({DISTRIBUTIONS[measure]}) AS given (x) WHERE x IS NOT NULL"
    samples = [column(db, query.format(table)) for table in tables]
    return ks_2samp(*samples, method="asymp").statistic if all(samples) else None


def actors(db, table):
    return value(db, f"SELECT count(DISTINCT actor) FROM {table}")


def funnel(db, table, steps, ts="ts"):
    """In points: the share of actors that take the first step, and of those that take each other."""
    found = call(db, "funnel", source=table, steps=steps, ts=ts)
    return 100 * np.array([found[0]["reached"] / actors(db, table), *(row["share"] for row in found[1:])])  # fmt: skip


def retention(db, table, period):
    """In points: the share of all actors that are back in each of the three periods after their first."""
    found = call(db, "retention", source=table, period=period)
    back = [sum(row["actors"] for row in found if row["period"] == n) for n in (1, 2, 3)]
    return 100 * np.array(back) / actors(db, table)


def paths(db, table, ts="ts"):
    found = call(db, "paths", source=table, sessions=table, top=20, ts=ts)
    return {tuple(row["path"]) for row in found}


def likeness(db, real, made, steps, period="1 week", ts="ts"):
    """KS distances, the widest gaps in points, and how many of the 20 commonest paths are shared."""
    found = {name: ks_distance(db, name, real, made) for name in DISTRIBUTIONS}
    found["funnel"] = steps and abs(funnel(db, real, steps, ts) - funnel(db, made, steps, ts)).max()
    found["retention"] = ts and abs(retention(db, real, period) - retention(db, made, period)).max()
    return found | {"paths": len(paths(db, real, ts) & paths(db, made, ts))}
