"""Funnels, paths and retention against hand-written queries, and sequences against prefixspan.

Every answer is checked against its peer's.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click
from harness import compare, cpu_clock, scratch_database, timings

from pg_spoor.base.queries import Connection
from pg_spoor.server.connections import open_connection

# Sessions of 1 to about 100 events, 10 on average, among 40 kinds. A third of the events are
# the one that usually follows the one before.
GENERATE = """
SELECT setseed(0.5);
CREATE TEMP TABLE generated AS
WITH visits AS (
    SELECT visit, 'user-' || floor(random() ^ 1.5 * {events} / 25) AS actor,
           timestamptz '2025-01-01' + random() * interval '120 days' AS started,
           1 + floor(-9.5 * ln(1 - random()))::integer AS size,
           floor(8 * random())::integer AS habit
    FROM generate_series(1, {events} / 10) AS visit
), steps AS (
    SELECT visit, actor, date_trunc('second', started + place * interval '20 s') AS ts,
           CASE WHEN random() < 0.33 THEN (habit + place) % 12
                ELSE floor(40 * random() ^ 2.5) END AS kind
    FROM visits, generate_series(1, size) AS place
)
SELECT row_number() OVER (ORDER BY ts, visit) AS id, visit, actor, ts,
       coalesce(('{{view,home,search,cart,list,checkout,help,buy}}'::text[])[kind + 1],
                'page ' || kind) AS event
FROM steps;
CREATE TABLE events AS SELECT id, actor, ts, event FROM generated ORDER BY id;
CREATE TABLE sessions AS
SELECT id, min(id) OVER (PARTITION BY visit) AS session, 1::real AS confidence
FROM generated ORDER BY 2, 1;
ALTER TABLE events ADD PRIMARY KEY (id)
"""
ONE_ACTOR = """
DROP TABLE IF EXISTS one_actor;
CREATE TABLE one_actor AS
SELECT n AS id, 1 AS actor, to_timestamp(n) AS ts,
       ('{{view,cart,checkout,buy}}'::text[])[1 + n % 4] AS event
FROM generate_series(1, {events}) AS n;
ANALYZE one_actor
"""
STEPS = "ARRAY['view', 'cart', 'checkout', 'buy']"
# This gives only the counts, without the median times that spoor.funnel also works out.
FUNNEL_BY_WINDOWS = """
WITH one AS (
    SELECT actor, ts, id, event, max(ts) FILTER (WHERE event = 'view') OVER earlier AS start
    FROM (SELECT actor COLLATE "C", ts, id, event FROM events WHERE event = ANY({steps})) AS steps
    WINDOW earlier AS (PARTITION BY actor ORDER BY ts, id ROWS UNBOUNDED PRECEDING)
), two AS (
    SELECT *, max(start) FILTER (WHERE event = 'cart') OVER earlier AS carted FROM one
    WINDOW earlier AS (PARTITION BY actor ORDER BY ts, id ROWS UNBOUNDED PRECEDING)
), three AS (
    SELECT *, max(carted) FILTER (WHERE event = 'checkout') OVER earlier AS checked FROM two
    WINDOW earlier AS (PARTITION BY actor ORDER BY ts, id ROWS UNBOUNDED PRECEDING)
), levels AS (
    SELECT max(CASE WHEN event = 'view' THEN 1
                    WHEN event = 'cart' AND ts - start <= {within} THEN 2
                    WHEN event = 'checkout' AND ts - carted <= {within} THEN 3
                    WHEN event = 'buy' AND ts - checked <= {within} THEN 4 END) AS level
    FROM three GROUP BY actor
)
SELECT count(*) FROM levels, generate_series(1, level) AS step GROUP BY step ORDER BY step
"""
# Ids rise with time here, which this query relies on and spoor.funnel cannot.
NEXT_STEP = """
SELECT actor, min(e.id) AS id, min(e.ts) AS ts, min(e.ts) - min(done.ts) AS took
FROM events AS e JOIN {} AS done USING (actor) WHERE event = '{}' AND e.id > done.id GROUP BY actor
"""
TOTALS = "SELECT count(*), percentile_cont(0.5) WITHIN GROUP (ORDER BY took) FROM {}"
FUNNEL_BY_JOINS = f"""
WITH one AS (SELECT actor, min(id) AS id, min(ts) AS ts
             FROM events WHERE event = 'view' GROUP BY 1),
     two AS ({NEXT_STEP.format("one", "cart")}), three AS ({NEXT_STEP.format("two", "checkout")}),
     four AS ({NEXT_STEP.format("three", "buy")})
SELECT count(*), NULL FROM one
UNION ALL {" UNION ALL ".join(map(TOTALS.format, ("two", "three", "four")))}
"""
JOINED = "events JOIN sessions USING (id)"
TRAILS = (
    f"SELECT array_agg(event ORDER BY ts, id) AS trail FROM {JOINED} GROUP BY session",
    f"SELECT array_agg(event) AS trail FROM (SELECT * FROM {JOINED} ORDER BY session, ts, id) AS e"
    " GROUP BY session",
)
FROM_START = "SELECT trail[:3], count(*) FROM ({}) AS trails GROUP BY 1 ORDER BY 2 DESC, 1"
AFTER_CART = (
    "SELECT trail[place:place + 2], count(*) FROM ({}) AS trails,"
    " array_position(trail, 'cart') AS place WHERE place > 0 GROUP BY 1 ORDER BY 2 DESC, 1"
)
FROM_START_BY_WINDOW = f"""
SELECT array_remove(ARRAY[event, second, third], NULL), count(*) FROM (
    SELECT event, row_number() OVER w AS place, lead(event) OVER w AS second,
           lead(event, 2) OVER w AS third
    FROM {JOINED} WINDOW w AS (PARTITION BY session ORDER BY ts, id)
) AS steps WHERE place = 1 GROUP BY 1 ORDER BY 2 DESC, 1
"""
WEEKS = "SELECT actor, date_trunc('week', ts) AS week FROM events GROUP BY 1, 2"
RETENTION = (
    f"""SELECT cohort, (week::date - cohort::date) / 7, count(*) FROM (
        SELECT week, min(week) OVER (PARTITION BY actor COLLATE "C") AS cohort
        FROM ({WEEKS}) AS weeks
    ) AS visits GROUP BY cohort, week""",
    f"""WITH weeks AS ({WEEKS}),
         cohorts AS (SELECT actor, min(week) AS cohort FROM weeks GROUP BY 1)
    SELECT cohort, (week::date - cohort::date) / 7, count(*) FROM weeks JOIN cohorts USING (actor)
    GROUP BY cohort, week""",
    """SELECT weeks[1], (week::date - weeks[1]::date) / 7, count(*) FROM (
        SELECT array_agg(DISTINCT date_trunc('week', ts)) AS weeks
        FROM events GROUP BY actor COLLATE "C"
    ) AS actors, unnest(weeks) AS week GROUP BY weeks[1], week""",
)


@dataclass(frozen=True)
class Run:
    conn: Connection
    clock: Callable[[], float]
    supports: tuple[float, ...]

    def timed(self, query: str) -> tuple[float, list[Any]]:
        """The fastest of three runs, and the answer."""
        rows: list[Any] = []
        times = timings(lambda: rows.extend(self.conn.execute(query)), rows.clear, clock=self.clock)
        return min(times), sorted(rows)


def race(run: Run, what: str, ours: str, *theirs: str) -> None:
    times, answers = zip(*map(run.timed, (ours, *theirs)), strict=True)
    assert all(answer == answers[0] for answer in answers), what
    compare(what, times[0], f"the best of {len(theirs)} by hand", min(times[1:]), "1")


def funnels(run: Run) -> None:
    ours = f"SELECT reached FROM spoor.funnel('events', {STEPS}, within => '1 hour')"
    race(
        run,
        "funnel within an hour",
        ours,
        FUNNEL_BY_WINDOWS.format(steps=STEPS, within="'1 hour'"),
    )
    ours = f"SELECT reached, median_time FROM spoor.funnel('events', {STEPS})"
    race(run, "funnel at any time", ours, FUNNEL_BY_JOINS)


def growth(run: Run) -> None:
    """Each attempt of this one actor runs out of time, so every one is tried."""
    times = []
    for events in (100_000, 400_000):
        run.conn.execute(ONE_ACTOR.format(events=events))
        query = f"SELECT reached FROM spoor.funnel('one_actor', {STEPS}, within => '2 s')"
        took, answer = run.timed(query)
        assert answer == [(0,), (1,), (1,), (1,)]
        times.append(took)
    compare("funnel within 2 s, one actor's 400,000 events", times[1], "100,000", times[0], "5")


def paths(run: Run) -> None:
    ours = "SELECT path, sessions FROM spoor.paths('events', 'sessions', after => {})"
    theirs = [*map(FROM_START.format, TRAILS), FROM_START_BY_WINDOW]
    race(run, "paths from the start", ours.format("NULL"), *theirs)
    race(run, "paths after an event", ours.format("'cart'"), *map(AFTER_CART.format, TRAILS))


def retention(run: Run) -> None:
    ours = "SELECT cohort, period, actors FROM spoor.retention('events')"
    race(run, "weekly retention", ours, *RETENTION)


def sequences(run: Run) -> None:
    from prefixspan import PrefixSpan

    for support in run.supports:
        ours, found = run.timed(
            f"SELECT count, events FROM spoor.frequent_sequences('events', {support}, 'sessions')"
        )
        started = run.clock()
        trails = [trail for (trail,) in run.conn.execute(TRAILS[0])]
        expected = PrefixSpan(trails).frequent(math.ceil(support * len(trails) - 1e-9))
        theirs = run.clock() - started
        assert found == sorted(expected)
        compare(f"{len(found):,} sequences at {support:.1%}", ours, "prefixspan", theirs, "0.05")


PARTS: dict[str, Callable[[Run], None]] = {
    part.__name__: part for part in (funnels, growth, paths, retention, sequences)
}


@click.command(help=__doc__)
@click.argument("events", default=2_000_000)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option(
    "--support",
    "supports",
    multiple=True,
    default=[0.1, 0.05],
    show_default=True,
    help="May be repeated. At 0.03 prefixspan takes several minutes.",
)
@click.option("--cpu", is_flag=True, help="Count CPU time, with the server's, on a busy machine.")
def main(events: int, parts: tuple[str, ...], supports: tuple[float, ...], cpu: bool) -> None:
    with scratch_database() as conninfo, open_connection(conninfo) as conn:
        conn.execute(GENERATE.format(events=events))
        conn.execute("VACUUM ANALYZE events, sessions")
        run = Run(conn, cpu_clock(conn) if cpu else time.perf_counter, supports)
        for name in parts or PARTS:
            PARTS[name](run)


if __name__ == "__main__":
    main()
