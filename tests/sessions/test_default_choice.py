"""What the default chooses without labels, and how far it says to trust the result."""

import math

import numpy as np
import psycopg
import pytest
from shapes import SHAPES, shaped_rows
from support import column, create_table
from trace_support import EVENT_COLUMNS, session_f, sessionize, trace

from pg_spoor.base.queries import call, rows, value


def train(db, source="events", **options):
    """Trains the model `m`, and returns its summary."""
    call(db, "train_sessions", model="m", source=source, **options)
    return value(db, "SELECT summary FROM spoor.models WHERE name = 'm'")


@pytest.mark.python
@pytest.mark.slow
def test_the_default_is_never_far_under_the_fitted_timeout(db):
    shortfalls = {}
    for name in SHAPES:
        for seed in range(3):
            db.execute("DROP TABLE IF EXISTS events")
            create_table(db, "events", EVENT_COLUMNS, shaped_rows(name, seed, sizes=(150, 300)))
            sessionize(db, method="timeout", engine="python")
            fitted = session_f(db)
            sessionize(db, engine="python")
            shortfalls[name, seed] = fitted - session_f(db)
    assert {shape: short for shape, short in shortfalls.items() if short > 0.05} == {}
    assert sum(short < -0.1 for short in shortfalls.values()) >= 4  # It is not just the timeout.


def test_pauses_of_hours_end_visits_among_rare_events_without_em(db):
    db.execute("""
        CREATE TABLE events AS
        SELECT id, actor, session, '/p/' || abs(hashint8(id)) % 20000 AS event,
               sum(CASE WHEN step = 1 THEN 3600 + abs(hashint8(id)) % 72000
                        ELSE 5 + abs(hashint8(-id)) % 55 END) OVER (PARTITION BY actor ORDER BY id)
               + CASE WHEN session = 500 THEN 3e7 ELSE 0 END AS ts
        FROM (SELECT row_number() OVER (ORDER BY s, step) AS id, s % 20 AS actor, s AS session, step
              FROM generate_series(1, 500) AS s, generate_series(1, 2 + abs(hashint4(s)) % 9) AS step) AS steps
    """)
    assert [each["method"] for each in train(db, engine="sql")["considered"]] == ["timeout"]
    sessionize(db, model="m", engine="sql")
    assert session_f(db) == 1


def test_events_that_fire_in_pairs_do_not_hide_the_visits(db):
    rng = np.random.default_rng(0)
    visit = np.cumsum(rng.random(1500) < 0.15)
    starts = np.r_[True, np.diff(visit) > 0]
    pauses = np.where(starts, 1e4 + rng.exponential(5e5, 1500), rng.lognormal(3, 1.2, 1500))
    gaps = np.r_[pauses, rng.uniform(0, 0.03, 1500)].tolist()
    assert 600 < value(db, "SELECT seconds FROM spoor._gap_valley(%s)", [gaps]) < 1e4


def test_events_at_random_times_get_the_usual_timeout_and_no_expected_f(db):
    rng = np.random.default_rng(0)
    actors = rng.zipf(1.5, 1500) % 6
    times = rng.uniform(0, 2e5, 1500)
    table = [(n, int(actors[n]), float(times[n]), "view", 0) for n in range(1500)]
    create_table(db, "events", EVENT_COLUMNS, table)
    summary = train(db, engine="sql")
    assert (summary["timeout"], summary.get("expected_f")) == (1800, None)
    assert "random times" in summary["reason"]


def test_short_actors_with_even_pauses_are_sessions_without_em(db):
    db.execute("""
        CREATE TABLE events AS
        SELECT n AS id, n / 5 AS actor, n / 5 AS session, 'step ' || n % 5 AS event,
               sum(5 + abs(hashint4(n)) % 55) OVER (ORDER BY n) AS ts
        FROM generate_series(0, 2999) AS n
    """)
    assert [each["method"] for each in train(db, engine="sql")["considered"]] == ["timeout"]
    sessionize(db, model="m", engine="sql")
    assert session_f(db) == 1


def test_an_event_on_a_timer_does_not_cut_single_visits(db, engine):
    rng = np.random.default_rng(0)
    table = []
    for actor in range(600):
        seconds = 0
        for step in ["search", "reserve", "collect"][: rng.integers(1, 4)]:
            table.append((len(table), actor, seconds, step, actor))
            seconds += int(rng.integers(5, 60))
            if rng.random() < 0.3:
                table.append((len(table), actor, seconds, "popup", actor))
                seconds += 9
    create_table(db, "events", EVENT_COLUMNS, table)
    sessionize(db, engine=engine)
    assert session_f(db) == 1


@pytest.mark.python
@pytest.mark.parametrize("labels", [None, "session"])
def test_pauses_take_over_when_a_deploy_renames_a_statement(db, labels):
    db.execute("""
        CREATE TABLE whole AS SELECT * FROM spoor.generate_sessions(800, think => '2 s');
        CREATE VIEW earlier AS SELECT * FROM whole WHERE session <= 500
    """)
    train(db, "earlier", method="hidden", labels=labels)
    for renamed in ("preamble_1", "preamble_2", "step_1"):
        db.execute(f"""
            CREATE OR REPLACE VIEW events AS
            SELECT id, actor, ts, session, replace(event, '{renamed}', 'v2') AS event FROM whole WHERE session > 500
        """)
        sessionize(db, model="m")
        assert session_f(db) >= 0.9, renamed


@pytest.mark.slow
def test_an_event_far_later_than_any_seen_starts_a_session_in_any_order(db, engine):
    create_table(db, "training", EVENT_COLUMNS, trace(1))
    train(db, "training", labels="session", method="hidden", engine=engine)
    times = [0, 0.02, 0.04, 0.06, 0.08]
    late = [
        (10 * actor + step, actor, time + 86_400 * (step >= actor), event, 0)
        for actor in range(1, 6)
        for step, (time, event) in enumerate(zip(times, "pcdde", strict=True))
    ]
    create_table(db, "events", EVENT_COLUMNS, late)
    assert {11, 22, 33, 44} <= set(sessions := sessionize(db, model="m", engine=engine))
    assert sessions[-5:] == [50] * 5


@pytest.mark.slow
def test_a_session_that_always_follows_another_at_once_is_found(db, engine):
    """Every sixth request is a redirect, which comes with no more pause than a statement."""
    db.execute("""
        CREATE TABLE events AS
        SELECT id, 1 AS actor, session, event,
               sum(CASE WHEN step = 1 AND session % 6 > 0 THEN 0.5 ELSE 0.01 END
                   * (0.5 + abs(hashint8(id)) % 100 / 100.0)) OVER (ORDER BY id) AS ts
        FROM (SELECT row_number() OVER (ORDER BY session, step) AS id, *
              FROM generate_series(1, 150) AS session,
                   unnest('{ping, token}'::text[] || CASE WHEN session % 6 = 5 THEN '{begin, insert, commit}'
                       WHEN hashint4(session) > 0 THEN '{list, count}' ELSE '{item, stock, price}' END::text[])
                   WITH ORDINALITY AS steps (event, step)) AS events
    """)
    sessionize(db, level=1, engine=engine)
    assert session_f(db) == 1


def test_expected_f_of_independent_gaps(db):
    """Sessions [1, 2] and [3] are right with chances 0.8 * 0.9 and 0.9, of 2.1 that are expected."""
    log_odds = [30.0, math.log(0.2 / 0.8), math.log(0.9 / 0.1)]
    found = value(db, "SELECT spoor._expected_f(%s, %s)", [log_odds, log_odds])
    assert found == pytest.approx(2 * (0.72 + 0.9) / (2 + 2.1))
    wins = "SELECT spoor._wins_disputed_gaps(%s, %s)"
    assert value(db, wins, [[30.0, 5.0], [30.0, -1.0]])
    assert not value(db, wins, [[30.0, 1.0], [30.0, -5.0]])


def test_gaps_that_durations_clip_to_zero_are_no_group_of_their_own(db):
    gaps = [0.0] * 300 + [0.00005] + [0.004 + n / 100_000 for n in range(600)]
    valley = "SELECT seconds FROM spoor._gap_valley(%s)"
    assert value(db, valley, [gaps]) is None
    assert 0.01 < value(db, valley, [gaps + [0.06 + n / 1000 for n in range(50)]]) < 0.06


def test_order_evidence_by_hand(db):
    """In abab..., with long pauses before a, each of 50 gaps in a group is estimated at 49 / 59 of its size."""
    tokens, gaps = [1, 2] * 50 + [1], [None] + [1.0, 9.0] * 50
    (found,) = rows(
        db,
        "SELECT * FROM spoor._order_evidence((%s, %s, NULL, NULL, NULL)::spoor._stream, 5)",
        [tokens, gaps],
    )
    assert found["explained"] == pytest.approx(1 - (10 / 59) ** 2)
    assert found["predictability"] == pytest.approx(2 * 49 / 100 - 49 / 100)


def level(sessions=1000, agreement=0.9, z=10, expected_f=0.9, pause=0.001, supported=True):
    return (
        f"({sessions}, {agreement}, {z}, 0, {expected_f}, {pause}, {supported})::spoor._level_facts"
    )


def timeout(sessions, expected_f=0.95, clear=True):
    parameters = f"jsonb_build_object('is_clear', {clear})"
    return f"({parameters}, '', {sessions}, NULL, NULL, {expected_f}, NULL)::spoor._candidate"


def test_rules_for_levels(db):
    higher = f"_supports_higher_level({{}}, {level()}, 5, 0.6)".format
    steps = f"_joins_steps_of_a_request({{}}, {level(pause=0.01)})".format
    cases = {
        higher(level(300, agreement=0.65)): True,
        higher(level(700, agreement=0.65)): False,
        higher(level(700, agreement=0.8)): True,
        higher(level(300, agreement=0.55)): False,
        higher(level(300, z=2)): False,
        higher(level(300, expected_f=0.3)): False,
        higher(level(12)): False,
        steps(level(pause=0.03)): True,
        steps(level(pause=0.5)): False,
        "_order_cannot_help(0.02, 0.01)": True,
        "_order_cannot_help(0.02, 0.3)": False,
        "_order_cannot_help(0.2, 0.01)": False,
        "_order_cannot_help(0, 0.9)": True,
    }
    assert {rule: value(db, f"SELECT spoor.{rule}") for rule in cases} == cases


def test_rules_for_a_timeout_against_hidden_boundaries(db):
    unsupported = level(supported=False)
    cases = [
        # The timeout, the hidden level and its number, whether it is a query log, and the winner.
        (timeout(950), level(), 1, False, None),
        (timeout(200), level(), 1, False, "timeout"),
        (timeout(200), level(), 1, True, "hidden"),
        (timeout(200, clear=False), level(), 1, False, "hidden"),
        (timeout(10), level(), 1, False, "hidden"),
        (timeout(3000), level(), 1, False, None),
        (timeout(3000), level(), 1, True, "hidden"),
        (timeout(3000), level(), 2, False, "hidden"),
        (timeout(900, "NULL"), level(), 1, False, "hidden"),
        (timeout(5, "NULL"), unsupported, 1, False, "timeout"),
        (timeout(5, "NULL"), unsupported, 1, True, "hidden"),
        (timeout(900, 0.6), unsupported, 1, False, None),
        (timeout(900, 0.3), level(expected_f=0.4, supported=False), 1, False, "timeout"),
    ]
    winners = [
        column(db, "SELECT spoor._winner_by_level({}, {}, {}, 5, {})".format(*case))[0]
        for case in cases
    ]
    assert winners == [case[-1] for case in cases]


def test_level_1_of_a_model_without_levels_is_its_sessions(db):
    create_table(db, "events", EVENT_COLUMNS, trace(1))
    train(db, timeout="100 ms")
    assert sessionize(db, model="m", level=1) == sessionize(db, model="m")
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="has no level 2"):
        sessionize(db, model="m", level=2)


def test_dates_and_events_without_times_claim_no_sessions(db):
    db.execute("""
        SET timezone = 'Europe/Berlin';
        CREATE TABLE events AS
        SELECT n AS id, n % 6 AS actor, 'step ' || abs(hashint4(n)) % 5 AS event, n % 6 || '/' || n / 60 AS session,
               (date '2026-03-20' + n / 60)::timestamptz AS ts
        FROM generate_series(0, 1199) AS n
    """)
    (by_day,) = call(db, "sessionize", source="events", output="found")
    assert (session_f(db), by_day["expected_f"]) == (1, None)
    assert "the times are dates" in by_day["reason"]
    (untimed,) = call(db, "sessionize", source="events", output="untimed", ts=None)
    assert untimed["expected_f"] is None
    assert "nothing shows where sessions end" in untimed["reason"]
