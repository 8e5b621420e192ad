"""On real logs, funnels and retention equal ClickHouse's, and sequences those of prefixspan."""

import csv
import io
import math
import random
from collections import defaultdict

import pytest
from support import create_table, read_csv, shared

from pg_spoor.base.queries import call

COLUMNS = "id bigint, actor text, ts bigint, event text"


def damaged(rows):
    """In no order, and with a NULL in one row of thirty."""
    rng = random.Random(0)
    rows = [[n, *row] for n, row in enumerate(rows, start=1)]
    for row in rng.sample(rows, len(rows) // 30):
        row[rng.randrange(1, 4)] = None
    rng.shuffle(rows)
    return rows


def cases(name):
    """Each case is an actor. Where the log has no times, three events share each minute."""
    rows = read_csv(shared(f"sessions/{name}"))
    return damaged(
        (row["session"], int(row["ts"] or 60 * (n // 3)), row["event"])
        for n, row in enumerate(rows)
    )


@pytest.fixture
def clickhouse(db, tmp_path):
    """Gives rows to both databases, and returns a function that queries ClickHouse."""
    chdb = pytest.importorskip("chdb")

    def load(rows):
        db.execute("DROP TABLE IF EXISTS events")
        create_table(db, "events", COLUMNS, rows)
        with (tmp_path / "events.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        types = "id UInt64, a Nullable(String), t Nullable(UInt64), e Nullable(String)"
        events = f"""(SELECT id, assumeNotNull(a) AS actor, assumeNotNull(t) AS ts, assumeNotNull(e) AS event
                      FROM file('{tmp_path}/events.csv', CSV, '{types}')
                      WHERE a IS NOT NULL AND t IS NOT NULL AND e IS NOT NULL)"""

        def ask(query):
            answer = chdb.query(query.format(events=events), "CSV").bytes().decode()
            return list(csv.reader(io.StringIO(answer)))

        return ask

    return load


@pytest.mark.public_data
def test_funnels_equal_window_funnel(db, clickhouse):
    funnels = {
        "process_sepsis.csv": ["ER Triage", "Leucocytes", "CRP", "Admission NC", "Release *"],
        "process_helpdesk.csv": ["A1", "A8", "A9", "A8", "A6"],
        "home_mit.csv": ["*Kitchen,Refrigerator*", "*Kitchen,Cabinet*", "*Kitchen,Drawer*"],
    }
    for name, steps in funnels.items():
        ask = clickhouse(cases(name))
        tests = ", ".join(f"event LIKE '{step.replace('*', '%')}'" for step in steps)
        # ClickHouse puts ties in the order of the steps, unless the id is made part of the time.
        ways = [("id", "ts * 100000 + id", "{} * 100000 + 50000, 'strict_once'")]
        ways += [("step", "ts", "{}")] if len(set(steps)) == len(steps) else []
        for ties, time, window in ways:
            for within in (0, 120, 10**6):
                levels = ask(
                    f"SELECT windowFunnel({window.format(within)})({time}, {tests})"
                    " FROM {events} GROUP BY actor"
                )
                found = call(
                    db, "funnel", source="events", steps=steps, within=f"{within} s", ties=ties
                )
                expected = [sum(int(x) >= row["step"] for (x,) in levels) for row in found]
                assert [row["reached"] for row in found] == expected, (name, ties, within)
            assert expected[0] > expected[-1] > 0


@pytest.mark.public_data
def test_retention_equals_clickhouses(db, clickhouse):
    rows = read_csv(shared("sessions/home_mit.csv"))
    # Which sensors fire again on later days? The event is the activity that set one off.
    ask = clickhouse(damaged((r["event"], int(r["ts"]), r["session"].split(":")[1]) for r in rows))
    for zone, period, start, first, again in [
        ("UTC", "day", "toDate", "*", "*"),
        ("America/New_York", "day", "toDate", "Preparing*", "Toileting"),
        ("Asia/Tokyo", "week", "toMonday", "*", "Preparing*"),
        ("America/New_York", "month", "toStartOfMonth", "*", "*"),
    ]:
        joins, returns = (f"event LIKE '{each.replace('*', '%')}'" for each in (first, again))
        later = ", ".join(
            f"{returns} AND day = cohort + INTERVAL {n} {period}" for n in range(1, 32)
        )
        days = f"(SELECT *, {start}(toDateTime(ts, '{zone}')) AS day FROM {{events}})"
        answer = ask(f"""
            SELECT cohort, sumForEach(flags) FROM (
                SELECT cohort, retention({joins} AND day = cohort, {later}) AS flags FROM {days} AS days
                JOIN (SELECT actor, min(day) AS cohort FROM {days} WHERE {joins} GROUP BY actor) AS firsts
                USING actor GROUP BY actor, cohort
            ) GROUP BY cohort""")
        expected = {
            (cohort, n): int(count)
            for cohort, counts in answer
            for n, count in enumerate(counts.strip("[]").split(","))
            if int(count)
        }
        db.execute(f"SET timezone = '{zone}'")
        events = {"first_event": first, "return_event": again}
        found = call(db, "retention", source="events", period=f"1 {period}", **events)
        assert {(f"{r['cohort']:%F}", r["period"]): r["actors"] for r in found} == expected
        assert any(n for _, n in expected)


@pytest.mark.public_data
@pytest.mark.python
def test_sequences_equal_prefixspans(db):
    prefixspan = pytest.importorskip("prefixspan")
    supports = {"process_sepsis.csv": 0.45, "process_helpdesk.csv": 0.002, "home_mit.csv": 0.02}
    for name, support in supports.items():
        rows = cases(name)
        db.execute("DROP TABLE IF EXISTS events")
        create_table(db, "events", COLUMNS, rows)
        trails = defaultdict(list)
        for _, actor, _, event in sorted(
            (r for r in rows if None not in r), key=lambda r: (r[2], r[0])
        ):
            trails[actor].append(event)
        peer = prefixspan.PrefixSpan(list(trails.values()))
        every = {tuple(p): n for n, p in peer.frequent(math.ceil(support * len(trails)))}
        # Its own closed=True keeps some sequences that have a longer one with the same count.
        absorbed = {(p[:k] + p[k + 1 :], n) for p, n in every.items() for k in range(len(p))}
        for closed, expected in [(False, every.items()), (True, every.items() - absorbed)]:
            options = {"min_support": support, "closed": closed}
            found = call(db, "frequent_sequences", source="events", **options)
            assert sorted((tuple(row["events"]), row["count"]) for row in found) == sorted(expected)
            assert len(found) > 30
