"""Session F with one set of defaults, on recorded logs and on generated traces."""

import pytest
from support import column, create_table
from trace_support import EVENT_COLUMNS, RECORDED_LOGS, load_recorded, session_f, sessionize, trace

from pg_spoor.base.queries import call, rows, value


@pytest.mark.python
@pytest.mark.parametrize(
    ("name", "without_labels", "with_labels"),
    RECORDED_LOGS,
)
@pytest.mark.public_data
def test_recorded_logs(db, name, without_labels, with_labels):
    ts = load_recorded(db, name)
    if without_labels:
        call(db, "train_sessions", model="m", source="events")
        sessionize(db, model="m")
        found = session_f(db)
        assert found >= without_labels
        if name.startswith("workloads"):
            expected = value(db, "SELECT summary -> 'expected_f' FROM spoor.models")
            assert expected == pytest.approx(found, abs=0.15)
    sessionize(db, labels="known", ts=ts)
    assert session_f(db, "second_halves", ts=ts) >= with_labels


@pytest.mark.public_data
def test_the_sql_engine_learns_pgbench_without_labels(db):
    load_recorded(db, "workloads/pgbench_mix.csv.gz")
    sessionize(db, engine="sql")
    assert session_f(db) >= 0.98


def generate(db, **shape):
    arguments = "".join(f", {name} => '{given}'" for name, given in shape.items())
    db.execute(f"CREATE TABLE events AS SELECT * FROM spoor.generate_sessions(800{arguments})")


@pytest.mark.python
@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"preamble": 0, "seed": 1},
        {"transactions": True, "think": "500 ms", "seed": 2},
        {"steps": 40, "vocabulary": 200, "think": "300 ms", "seed": 3},
        {"steps": 2, "preamble": 0, "seed": 4},
        {"self_repeat": 0.95, "seed": 5},
        {"loops": 0.6, "seed": 6},
        {"noise": 0.1, "seed": 7},
        {"vocabulary": 6, "preamble": 0, "seed": 8},
        {"kinds": 1, "seed": 9},
        {"noise": 0.05, "steps": 30, "seed": 10},
        {"steps": 80, "vocabulary": 100, "seed": 14},
    ],
    ids=str,
)
@pytest.mark.slow
def test_the_default_beats_a_timeout_tuned_on_the_truth(db, shape):
    generate(db, **shape)
    sessionize(db, method="timeout", labels="session")
    tuned = session_f(db)
    sessionize(db)
    assert session_f(db) > max(tuned, 0.9)


@pytest.mark.python
def test_events_in_no_order_get_a_fitted_timeout(db):
    generate(db, kinds=5000, preamble=0, loops=0, vocabulary=500, gap="20 s", think="5 h")
    sessionize(db)
    assert session_f(db) > 0.97


@pytest.mark.python
@pytest.mark.public_data
def test_levels_run_from_requests_to_tasks_and_can_be_asked_for(db):
    load_recorded(db, "workloads/django_tasks.csv.gz")
    assert "level 2" in call(db, "train_sessions", model="m", source="events")[0]["reason"]
    requests, tasks = (set(sessionize(db, model="m", level=level)) for level in (1, None))
    assert tasks < requests
    assert len(requests) > 2 * len(tasks)


@pytest.mark.python
@pytest.mark.parametrize(
    "options", [{}, {"labels": "session"}, {"method": "timeout", "labels": "session"}], ids=str
)
def test_confidence_is_about_the_share_of_right_decisions(db, options):
    generate(db, noise=0.1, preamble=0, vocabulary=8, optional=0.6)
    sessionize(db, **options)
    groups = rows(db, """
        SELECT avg(confidence) AS said, avg(((found.session = id) = starts)::int)::float8 AS was
        FROM (SELECT id, session IS DISTINCT FROM lag(session) OVER (ORDER BY id) AS starts FROM events) AS truth
        JOIN found USING (id) GROUP BY confidence > 0.9 ORDER BY 1
    """)  # fmt: skip
    assert [group["said"] for group in groups] == pytest.approx(
        [group["was"] for group in groups], abs=0.15
    )
    assert groups[0]["was"] < groups[1]["was"] - 0.1


@pytest.mark.slow
@pytest.mark.parametrize("known", ["session % 4 = 0", "id % 3 > 0", "session < 45"])
def test_partial_labels_of_any_pattern_are_enough(db, known):
    create_table(db, "events", EVENT_COLUMNS, trace(1))
    db.execute(
        f"CREATE VIEW partly AS SELECT *, CASE WHEN {known} THEN session END AS known FROM events"
    )
    sessionize(db, "partly", labels="known", ts=None)
    assert session_f(db) > 0.9


@pytest.mark.python
@pytest.mark.slow
def test_a_large_source_is_trained_on_a_bounded_sample(db):
    db.execute("CREATE TABLE events AS SELECT * FROM spoor.generate_sessions(8000, actors => 1)")
    call(db, "train_sessions", model="m", source="events")
    assert 30_000 < value(db, "SELECT summary -> 'sampled' FROM spoor.models") < 50_000
    sessionize(db, model="m")
    assert session_f(db) > 0.8


@pytest.mark.python
def test_generated_traces_are_seeded_and_have_the_asked_pauses(db):
    digest = "SELECT md5(string_agg(t::text, '')) FROM spoor.generate_sessions(50, seed => %s) AS t"
    assert value(db, digest, [1]) == value(db, digest, [1]) != value(db, digest, [2])
    generate(db, gap="2 s", think="1 min", actors=3)
    medians = column(db, """
        SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY gap) FROM (
            SELECT date_part('epoch', ts - lag(ts) OVER w) AS gap, session <> lag(session) OVER w AS starts
            FROM events WINDOW w AS (PARTITION BY actor ORDER BY id)) AS gaps
        WHERE gap IS NOT NULL GROUP BY starts ORDER BY starts
    """)  # fmt: skip
    assert medians == pytest.approx([2, 60], rel=0.15)
    assert value(db, "SELECT count(DISTINCT session) FROM events") == 800


@pytest.mark.python
@pytest.mark.public_data
def test_a_clock_of_whole_seconds_still_gives_requests(db):
    load_recorded(db, "workloads/trac_requests.csv.gz")
    db.execute("UPDATE events SET ts = floor(ts)")
    sessionize(db)
    assert session_f(db) > 0.8


@pytest.mark.python
@pytest.mark.public_data
def test_expected_f_shows_a_kind_of_boundary_that_whole_seconds_hide(db):
    load_recorded(db, "workloads/pgbench_mix.csv.gz")
    db.execute("UPDATE events SET ts = floor(ts)")
    call(db, "train_sessions", model="m", source="events")
    sessionize(db, model="m")
    expected = value(db, "SELECT summary -> 'expected_f' FROM spoor.models")
    assert expected == pytest.approx(session_f(db), abs=0.15)


@pytest.mark.python
@pytest.mark.slow
def test_a_clock_that_ticks_at_only_some_boundaries_still_gives_them_all(db):
    db.execute("""
        CREATE TABLE events AS
        SELECT id, actor, date_trunc('second', ts) AS ts, event, session
        FROM spoor.generate_sessions(3000, think => '300 ms', transactions => TRUE)
    """)
    sessionize(db)
    assert session_f(db) > 0.9


@pytest.mark.slow
def test_clients_that_never_pause_give_their_transactions(db):
    db.execute("""
        CREATE TABLE events AS
        SELECT n AS id, 1 AS actor, (n + 2) / 100 AS ts, n / 4 AS session,
               ('{begin, select ?, update t, commit}'::text[])[n % 4 + 1] AS event
        FROM generate_series(0, 1399) AS n
    """)
    sessionize(db)
    assert session_f(db) == 1
    call(db, "train_sessions", model="m", source="events", ngram_order=2)
    assert value(db, "SELECT parameters #> '{levels, 0, order}' FROM spoor._model_versions") == 2


@pytest.mark.python
def test_copies_of_a_log_do_not_pass_for_a_higher_level(db):
    db.execute("""
        CREATE TABLE events AS
        SELECT id + copy * 100000 AS id, actor || '/' || copy AS actor, ts, event, session + copy * 100000 AS session
        FROM spoor.generate_sessions(600, kinds => 60, think => '200 ms'), generate_series(1, 6) AS copy
    """)
    sessionize(db)
    assert session_f(db) > 0.8


def test_gaps_are_compared_with_their_neighbours_and_not_across_busy_and_quiet_spells(db):
    """Boundaries are likelier in the quiet spell, but in neither do they have the longer gaps."""
    gaps = [1.0, 2.0] * 25 + [10.0, 20.0] * 25
    scores = [9.0] * 10 + [-9.0] * 40 + [9.0] * 40 + [-9.0] * 10
    agreement = "SELECT agreement FROM spoor._gap_agreement(%s, %s)"
    assert value(db, agreement, [gaps, scores]) == pytest.approx(0.5)
    assert value(db, agreement, [gaps, [-20.0, 20.0] * 50]) == pytest.approx(1)


def as_query_log(db, ts="ts"):
    db.execute(f"""
        CREATE TABLE log AS
        SELECT id, actor, {ts} AS ts, event, event AS raw, 0::float8 AS duration_ms FROM events
    """)


@pytest.mark.python
@pytest.mark.public_data
def test_a_query_log_gives_requests_and_at_level_2_tasks(db):
    load_recorded(db, "workloads/django_tasks.csv.gz")
    as_query_log(db)
    assert call(db, "train_sessions", model="m", source="log")[0]["method"] == "hidden"
    sessionize(db, "log", model="m", level=2)
    assert session_f(db) >= 0.7
    sessionize(db, "log", model="m")
    # Requests have no labels here, but only they are followed by a simulated think time.
    db.execute("""
        CREATE TABLE requests AS
        SELECT id, actor, ts, count(*) FILTER (WHERE starts) OVER (ORDER BY actor, ts, id) AS session
        FROM (SELECT *, ts - lag(ts) OVER (PARTITION BY actor ORDER BY ts, id) < 0.3 IS NOT TRUE AS starts
              FROM events) AS gaps
    """)
    assert session_f(db, "requests") > 0.9


@pytest.mark.python
@pytest.mark.public_data
def test_a_query_logs_transactions_are_not_taken_for_its_requests(db):
    """Whole seconds hide the pauses that tell Trac's requests from its transactions."""
    load_recorded(db, "workloads/trac_requests.csv.gz")
    as_query_log(db, "floor(ts)")
    call(db, "train_sessions", model="m", source="log")
    sessionize(db, "log", model="m")
    assert session_f(db) >= 0.93
