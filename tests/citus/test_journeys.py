"""Funnels, paths and retention on a table that is spread over several servers."""

import pytest
from citus_support import distribute, rows_to_coordinator

from pg_spoor.base.queries import call

EVENTS = """
CREATE TABLE events AS
SELECT n::bigint AS id, 'u' || n % 50 AS actor, timestamptz '2025-01-01Z' + n / 200 * interval '7 hours' AS ts,
       chr(97 + abs(hashint4(n)) % 4)::varchar AS event, n % 3 AS device
FROM generate_series(1, 10000) AS n
"""
CALLS = [
    ("funnel", {"steps": ["a", "b", "c", "d"], "within": "7 hours", "segment": "device"}),
    ("funnel", {"steps": ["a", "a|b", "a"], "within": "0"}),
    ("funnel_dropouts", {"steps": ["a", "b", "c", "d"], "within": "0"}),
    ("paths", {"max_size": 2}),
    ("paths", {"before": "c", "max_size": 2, "fold_repeats": True}),
    ("retention", {"period": "1 day"}),
    ("retention", {"first_event": "a", "return_event": "b|c"}),
]


def prepare(db, spread, key):
    db.execute(EVENTS)
    db.execute("SET timezone = 'Asia/Tokyo'")
    spread("events", "spread", key)
    for source in ("events", "spread"):
        call(db, "sessionize", source=source, output=f"{source}_visits", timeout="1 hour")


@pytest.mark.slow
@pytest.mark.parametrize("key", ["actor", "id"])
def test_results_equal_those_on_a_plain_table(layout, key):
    db = layout.db
    prepare(db, layout.spread, key)
    for function, options in CALLS:
        for sessions in [{}] if function == "retention" else [{}, {"sessions": "{}_visits"}]:
            plain, spread = (
                call(
                    db,
                    function,
                    source=each,
                    **options,
                    **{k: v.format(each) for k, v in sessions.items()},
                )
                for each in ("events", "spread")
            )
            assert plain == spread != []


@pytest.mark.parametrize("key", ["actor", "id"])
def test_the_workers_send_totals_and_not_events(cluster, key):
    prepare(cluster, lambda *names: distribute(cluster, *names), key)
    # Of 10,000 events, what remains is a row for each actor or for each total of each shard.
    for statement in [
        "spoor.funnel('spread', '{a,b,c}', '1 day')",
        "spoor.paths('spread', 'spread_visits', max_size => 2)",
        "spoor.paths('spread', id => NULL)",
        "spoor.retention('spread')",
    ]:
        assert rows_to_coordinator(cluster, f"SELECT * FROM {statement}") < 700, statement
