import itertools
from collections import Counter

from support import create_table

from pg_spoor.base.queries import call


def test_paths_equal_a_count_in_python(db, log):
    anchors = [{}, {"after": "c"}, {"before": "d"}, {"after": "c|d"}]
    for anchor, fold, sessions in itertools.product(anchors, (False, True), ("visits", None)):
        counts = Counter()
        wanted = "".join(anchor.values()) or "abcd"
        for events in log.sessions if sessions else log.actors:
            trail = [each.event for each in events]
            trail = [name for name, _ in itertools.groupby(trail)] if fold else trail
            for place in [n for n, name in enumerate(trail) if name in wanted][:1]:
                path = trail[: place + 1][-3:] if "before" in anchor else trail[place : place + 3]
                counts[tuple(path)] += 1
        expected = [
            {"path": list(path), "sessions": count, "share": count / counts.total()}
            for path, count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        ]
        options = {"source": "events", "sessions": sessions, "fold_repeats": fold, **anchor}
        assert call(db, "paths", **options) == expected
        longest = [row for row in expected if len(row["path"]) == 3]
        assert call(db, "paths", **options, min_size=3, top=2) == longest[:2]


def test_without_ids_events_at_one_instant_are_in_the_order_of_the_rows(db):
    rows = [(actor, actor, event) for actor in range(9) for event in ("view", "cart", "buy")]
    create_table(db, "oldest_first", "actor int, ts int, event text", rows)
    create_table(db, "newest_first", "actor int, ts int, event text", rows[::-1])
    db.execute("""
        CREATE VIEW viewed AS TABLE newest_first;
        CREATE TABLE timeless AS SELECT actor, event FROM oldest_first;
        CREATE TABLE empty_times AS SELECT actor, NULL::timestamptz AS ts, event FROM oldest_first
    """)
    call(db, "sessionize", source="newest_first", output="visits", timeout="1 hour")
    sources = ["oldest_first", "newest_first", "viewed", "timeless", "empty_times"]
    for source, sessions in [*((each, None) for each in sources), ("newest_first", "visits")]:
        (path,) = call(db, "paths", source=source, sessions=sessions)
        assert (path["path"], path["sessions"]) == (["view", "cart", "buy"], 9), source
    funnel = call(db, "funnel", source="timeless", steps=["view", "buy", "cart"])
    assert [step["reached"] for step in funnel] == [9, 9, 0]


def grid(db, source="events", **options):
    return [
        (f"{row['cohort']:%m-%d %H}", row["period"], row["actors"], row["share"])
        for row in call(db, "retention", source=source, **options)
    ]


def test_cohorts_follow_the_callers_calendar_across_a_change_of_clocks(db):
    events = [
        ("ann", "2024-03-04 03:00Z", "sign up"),  # Still Sunday in New York.
        ("ann", "2024-03-11 04:30Z", "buy"),  # Monday there, in summer time.
        ("ann", "2024-04-01 02:00Z", None),
        ("bob", "2024-03-01 12:00Z", "buy"),
        ("bob", "2024-03-12 12:00Z", "sign up"),
        ("bob", "infinity", "buy"),
        (None, "2024-01-01 12:00Z", "buy"),
    ]
    create_table(db, "events", "actor text, ts timestamptz, event text", events)
    db.execute("SET timezone = 'UTC'")
    assert grid(db, period="1 month") == [("03-01 00", 0, 2, 1), ("03-01 00", 1, 1, 0.5)]
    assert grid(db, period="3 months") == [("01-01 00", 0, 2, 1), ("01-01 00", 1, 1, 0.5)]
    db.execute("SET timezone = 'America/New_York'")
    assert grid(db, period="1 month") == [("03-01 00", 0, 2, 1)]
    assert grid(db) == [("02-26 00", 0, 2, 1), ("02-26 00", 2, 2, 1), ("02-26 00", 4, 1, 0.5)]
    assert grid(db, first_event="sign up", return_event="buy") == [
        ("02-26 00", 0, 1, 1),
        ("02-26 00", 2, 1, 1),
        ("03-11 00", 0, 1, 1),
    ]
    assert grid(db, period="6 hours", first_event="sign up")[:2] == [
        ("03-03 18", 0, 1, 1),
        ("03-03 18", 29, 1, 1),
    ]


def test_every_date_is_in_the_period_that_date_trunc_gives(db):
    db.execute("""
        SET timezone = 'America/Sao_Paulo';
        CREATE TABLE days AS SELECT n AS actor, date '1895-01-01' + 17 * n AS day_of
        FROM generate_series(0, 4000) AS n
    """)
    query = "SELECT date_trunc(%s, day_of::timestamp)::timestamptz, count(*) FROM days GROUP BY 1"
    for unit, period in [("week", "7 days"), ("month", "1 month"), ("year", "1 year")]:
        found = call(db, "retention", source="days", ts="day_of", period=period)
        assert {r["cohort"]: r["actors"] for r in found} == dict(
            db.execute(query, [unit]).fetchall()
        )
