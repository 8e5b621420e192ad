import itertools
import statistics
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from support import create_table, user_tables

from pg_spoor.base.queries import call


def reached(db, steps, source="events", **options):
    return [row["reached"] for row in call(db, "funnel", source=source, steps=steps, **options)]


def best_attempt(events, steps, within):
    """By trying every choice of events: the longest, and among those the earliest."""
    for size in range(len(steps), 0, -1):
        for chosen in itertools.combinations(events, size):
            fits = all(e.event in s.split("|") for e, s in zip(chosen, steps, strict=False))
            if fits and (within is None or chosen[-1].ts - chosen[0].ts <= within):
                return chosen
    return ()


def test_funnels_and_dropouts_equal_a_search_of_every_attempt(db, log):
    cases = [("a b c", None), ("a b c d", 5), ("d c", 0), ("a a b", 2), ("a|b b|c a", 1), ("d", 3)]
    for (text, within), sessions in itertools.product(cases, (None, "visits")):
        steps = text.split()
        segments = defaultdict(list)
        for events in log.sessions if sessions else log.actors:
            if attempt := best_attempt(events, steps, within):
                segments[attempt[0].device].append(attempt)
        options = {"source": "events", "steps": steps, "sessions": sessions, "segment": "device"}
        options["within"] = None if within is None else timedelta(seconds=within)

        found = call(db, "funnel", **options)
        assert len(found) == len(segments) * len(steps)
        for row in found:
            step, attempts = row["step"], segments[row["segment"]]
            there = [each for each in attempts if len(each) >= step]
            assert (row["reached"], row["share"]) == (len(there), len(there) / len(attempts))
            took = [each[step - 1].ts - each[step - 2].ts for each in there if step > 1]
            median = timedelta(seconds=statistics.median(took)) if took else None
            assert row["median_time"] == median
            if step > 1:
                assert row["dropped"] == sum(len(each) == step - 1 for each in attempts)

        listed = [
            (r["actor"] or "", r["session"], r["missed"], r["stopped"].timestamp())
            for r in call(db, "funnel_dropouts", **options)
        ]
        assert sorted(listed) == sorted(
            (each[0].actor or "", sessions and each[0].session, steps[len(each)], each[-1].ts)
            for each in itertools.chain(*segments.values())
            if len(each) < len(steps)
        )
    assert user_tables(db) == {"events", "visits"}


def test_steps_may_be_patterns_and_sets_but_a_name_is_a_name(db):
    names = ["/blog/a", "/blog/b", "Home | Shop", "100%", "1000", "a_b", "axb", "it's", "x*y", "xy"]
    create_table(
        db, "events", "id int, actor int, event text", [(n, n, e) for n, e in enumerate(names)]
    )
    expected = {"/blog/*": 2, "Home | Shop": 1, "100%": 1, "*0%": 1, "a_*": 1, "it's | /blog/a": 2}
    expected |= {"x*y": 1, "x**y": 2, r"*\**": 1, r"* \| *": 1, "*": 10}
    assert {step: reached(db, [step])[0] for step in expected} == expected


def test_ties_go_by_id_and_without_ids_by_step(db):
    noon = datetime(2025, 1, 1, 12, tzinfo=UTC)
    columns = "id uuid, user_id int, created_at timestamptz, event_name varchar(9)"
    create_table(db, "events", columns, [("1" * 32, 7, noon, "buy"), ("2" * 32, 7, noon, "view")])
    db.execute("CREATE VIEW bare AS SELECT user_id, created_at, event_name FROM events")
    assert reached(db, ["view", "buy"]) == [1, 0]
    assert reached(db, ["view", "buy"], ties="step") == [1, 1]
    assert reached(db, ["view", "buy"], "bare") == reached(db, ["buy", "view"], "bare") == [1, 1]


def test_blanks_are_cleaned_as_the_loader_does(db, copied):
    steps = ["Product Viewed", "Add to Cart", "Checkout Started", "Purchase"]
    assert reached(db, steps, copied("blanks")) == [215, 114, 45, 20]
    cohorts = [row for row in call(db, "retention", source="blanks") if row["period"] == 0]
    actors = db.execute("SELECT count(DISTINCT actor) FROM blanks WHERE actor <> ''").fetchone()
    assert (sum(row["actors"] for row in cohorts),) == actors


@pytest.mark.slow
@pytest.mark.parametrize("padded", ["{} ", " {}", "{}\t", "{}\n", "{}\xa0", "\xa0{}"])
def test_any_one_blank_is_noticed(db, padded):
    rows = [("ann", 1, "view"), (padded.format("ann"), 2, "cart"), ("ann", 3, "buy")]
    create_table(db, "actors", "actor text, ts int, event text", rows)
    rows[1] = ("ann", 2, padded.format("cart"))
    create_table(db, "events", "actor text, ts int, event text", rows)
    for source in ("actors", "events"):
        assert reached(db, ["view", "cart", "buy"], source) == [1, 1, 1]
        for first in (None, "cart"):
            (cohort,) = call(db, "retention", source=source, first_event=first)
            assert cohort["actors"] == 1


def test_bad_input_gives_the_right_result_or_names_the_cause(db, log):
    db.execute("CREATE TABLE empty (LIKE events)")
    assert reached(db, ["a", "b*"], "empty") == [0, 0]
    assert (
        call(db, "paths", source="empty", after="a") == call(db, "retention", source="empty") == []
    )
    db.execute("INSERT INTO events VALUES (0, 'u', 0, 'checkout')")
    for function, options, message in [
        ("funnel", {"steps": ["a", "chekout"]}, r"no event 'chekout'\nHINT:.* are 'checkout'"),
        ("funnel", {"steps": ["a|e"]}, "no event 'e'"),
        ("funnel", {"steps": ["z*"]}, r"no event 'z\*'"),
        ("funnel", {"steps": [""]}, "no event ''"),
        ("funnel", {"steps": []}, "at least one event"),
        ("funnel", {"steps": None}, "at least one event"),
        ("funnel", {"steps": ["a", None]}, "must not be NULL"),
        ("funnel", {"steps": ["a"], "within": "-1 s"}, "must not be negative"),
        ("funnel", {"steps": ["a"], "within": "1 s", "ts": None}, "needs a ts column"),
        ("funnel", {"steps": ["a"], "segment": "country"}, "no column country"),
        ("paths", {"after": "e"}, "no event 'e'"),
        ("paths", {"after": "a", "before": "b"}, "not both"),
        ("paths", {"max_size": 0}, "max_size must be between"),
        ("retention", {"return_event": "e"}, "no event 'e'"),
        ("retention", {"period": "1 month 1 day"}, "whole months"),
        ("retention", {"period": "0"}, "whole months"),
        ("retention", {"period": None}, "whole months"),
        ("retention", {"ts": None}, "needs an actor and a ts"),
    ]:
        with pytest.raises(psycopg.DatabaseError, match=message):
            call(db, function, source="events", **options)


def test_a_choice_between_a_users_and_a_visitors_id_is_said(db):
    columns = "user_id text, anonymous_id text, ts int, event text"
    create_table(db, "events", columns, [(None, "v", 1, "a"), ("u", "v", 2, "b")])
    said = []
    db.add_notice_handler(lambda notice: said.append(notice.message_primary))
    assert reached(db, ["a", "b"], "events") == [1, 1]
    assert said == ["the actor is anonymous_id, and visitors are not tied to users"]
