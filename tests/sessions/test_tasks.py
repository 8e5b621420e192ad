"""User tasks, level 2 of a query log."""

import json
import random

import numpy as np
import pytest
from pooled_support import COLUMNS
from psycopg import errors
from support import column, create_table, read_csv, shared
from trace_support import session_f, sessionize

from pg_spoor.base.queries import call, value
from pg_spoor.loader import load
from pg_spoor.readers.records import Options
from spoor_kernels.linking.statements import VALUE_COLUMNS
from spoor_kernels.tasks import model, training
from spoor_kernels.tasks.requests import requests_of

FLOWS = ["lve", "vv", "nv", "lvv", "vee", "l"]


def create_tasks(db, name="events", seed=0, users=4, tasks=160, pooled=False, flows=FLOWS):
    """Users work on one order at a time. Pauses alone tell little: they overlap as people's do.

    In a pool, any connection serves any request, and statements carry the request's id.
    """
    rng, clocks, statements = random.Random(seed), [1000.0] * users, []
    for task in range(tasks):
        user, order = task % users, rng.randrange(700_000, 800_000)
        for step, page in enumerate(rng.choice(flows)):
            clocks[user] += rng.lognormvariate(1 if step else 2, 0.8)
            connection = rng.randrange(5) if pooled else user
            tags = json.dumps({"request_id": f"{task}/{step}"}) if pooled else None
            for table in ("settings", f"{page}_1", f"{page}_2", f"{page}_3"):
                clocks[user] += rng.uniform(0.001, 0.004)
                event = f"select * from {table} where id = ?"
                raw = event.replace("?", "1" if table == "settings" else str(order))
                statements.append((round(clocks[user], 3), connection, event, raw, tags, task))
    rows = [
        (number, f"c{connection}", at, event, raw, 0.1, tags, task)
        for number, (at, connection, event, raw, tags, task) in enumerate(
            sorted(statements, key=lambda statement: statement[0]), start=1
        )
    ]
    create_table(db, name, COLUMNS, rows)


def summary(db, source="events", **options):
    return call(db, "sessionize", source=source, output="found", replace=True, **options)[0]


@pytest.mark.python
def test_a_model_of_tasks_serves_another_log_at_both_levels(db):
    create_tasks(db, "before", seed=1)
    create_tasks(db)
    assert call(db, "train_sessions", model="m", source="before", level=2)[0]["method"] == "tasks"
    found = summary(db, model="m")
    assert session_f(db) > 0.95
    assert found["expected_f"] == pytest.approx(session_f(db), abs=0.15)
    firsts = "SELECT count(*) FROM (SELECT FROM found GROUP BY session HAVING session = min(id)) t"
    assert value(db, firsts) == found["sessions"]
    assert summary(db, model="m", level=1)["sessions"] == found["events"] / 4
    with pytest.raises(errors.InvalidParameterValue, match="no level 3"):
        summary(db, model="m", level=3)

    stored = value(db, "SELECT string_agg(v::text, '') FROM spoor._model_versions v")
    orders = column(db, r"SELECT DISTINCT substring(raw, '\d{6}') FROM before WHERE raw ~ '\d{6}'")
    assert not any(f" {order}," in stored or f'"{order}"' in stored for order in orders)

    db.execute("UPDATE events SET ts = NULL WHERE id = 9; ALTER TABLE events ADD PRIMARY KEY (id)")
    with_ids = sessionize(db, model="m")
    assert with_ids[8] is None
    call(db, "update_sessions", source="events", output="kept", model="m")
    assert column(db, "SELECT session FROM kept ORDER BY id") == with_ids
    db.execute(
        "CREATE TABLE named AS SELECT 'e' || 10000 + id AS id, actor, ts, event, raw, duration_ms FROM events"
    )
    for options in {}, {"id": None}:
        found = summary(db, "named", model="m", **options)
        assert (found["sessions"], found["unusable"]) == (len(set(with_ids)) - 1, 1)


@pytest.mark.python
def test_the_tasks_of_many_users_are_told_apart_in_a_pool(db):
    create_tasks(db, users=100, tasks=400, pooled=True)
    assert "across connections" in summary(db, level=2)["reason"]
    assert session_f(db) > 0.9


@pytest.mark.python
def test_long_tasks_in_a_pool_are_not_cut_to_the_usual_length(db):
    create_tasks(db, users=8, tasks=200, pooled=True, flows=["lvesn", "abcdef", "ghij"])
    summary(db, level=2)
    assert session_f(db) > 0.9


@pytest.mark.python
def test_labels_mean_tasks_when_they_span_requests(db):
    create_tasks(db)
    db.execute("""
        CREATE VIEW labelled AS
        SELECT *, CASE WHEN session < 80 THEN session END AS task,
               CASE WHEN session < 80 THEN session / 4 END AS count_on_connection,
               session * 100 + (row_number() OVER (PARTITION BY session ORDER BY id) - 1) / 4 AS request
        FROM events
    """)
    for labels in "task", "count_on_connection":
        assert summary(db, "labelled", labels=labels)["method"] == "tasks"
        assert session_f(db) > 0.95
    assert summary(db, "labelled", labels="request")["method"] != "tasks"
    assert summary(db, "labelled", labels="task", level=1)["method"] != "tasks"


@pytest.mark.python
def test_small_blocks_give_the_same_tasks_and_a_damaged_model_is_refused(db):
    create_tasks(db)
    call(db, "train_sessions", model="m", source="events", level=2)
    whole = sessionize(db, model="m")
    db.execute("""
        SELECT spoor._apply_tasks(m, task.events, task.cuts, 'public.blocks', 501, 401)
        FROM spoor._session_version('m') AS m, spoor._model_task(m, 'events') AS task
    """)
    in_blocks = column(db, "SELECT session FROM blocks ORDER BY id")
    assert np.mean(np.equal(whole, in_blocks)) > 0.97

    for path, damage in [
        ("{tasks,member_shapes,0}", "10000"),
        ("{tasks,weights}", "[1]"),
        ("{tasks,features}", '"x"'),
        ("{tasks}", "null"),
        ("{requests}", "{}"),
    ]:
        with pytest.raises(errors.DataCorrupted), db.transaction():
            change = "UPDATE spoor._model_versions SET parameters = jsonb_set(parameters, %s, %s)"
            db.execute(change, [path, damage])
            sessionize(db, model="m")


def test_the_sql_engine_keeps_hidden_boundaries_or_says_what_to_do(db):
    create_tasks(db, tasks=40)
    assert summary(db, level=2, engine="sql")["method"] == "hidden"
    create_tasks(db, "pooled", tasks=40, pooled=True)
    with pytest.raises((errors.FeatureNotSupported, errors.InvalidParameterValue)) as raised:
        summary(db, "pooled", level=2, engine="sql")
    has_python = value(db, "SELECT spoor._has_python()")
    assert ("Leave out engine" if has_python else "--local") in raised.value.diag.message_hint


@pytest.mark.python
@pytest.mark.slow
def test_any_few_requests_give_chains_with_chances():
    for seed in range(25):
        rng = np.random.default_rng(seed)
        size, spread = rng.choice([1, 2, 3, 9, 70]), rng.choice([0, 0.01, 1, 5000])
        rows = {
            name: rng.integers(rng.choice([1, 3, 50]), size=size)
            for name in ("request", "connection", "template", "label", *VALUE_COLUMNS)
        }
        rows |= {"seconds": rng.exponential(spread, size).cumsum(), "duration": np.zeros(size)}
        requests = requests_of(rows)
        trained = model.stored(training.train(requests, seed, lambda: None))
        parsed = model.parsed(json.loads(json.dumps(trained, allow_nan=False)))
        before, sureness = model.predecessors(requests, parsed)
        assert (before < np.arange(len(before))).all()
        assert len(set(before[before >= 0])) == np.count_nonzero(before >= 0)
        assert ((sureness >= 0) & (sureness <= 1)).all()


@pytest.mark.python
@pytest.mark.parametrize(
    ("name", "truth", "without_labels", "with_labels"),
    [("django_tasks.csv.gz", "session", 0.74, 0.81), ("redmine.log.gz", "task_id", 0.57, 0.82)],
)
@pytest.mark.public_data
def test_recorded_tasks(db, name, truth, without_labels, with_labels):
    load(db, [shared(f"workloads/{name}")], "log", Options())
    records = read_csv(shared(f"workloads/{name.split('.')[0]}.csv.gz"))
    create_table(
        db, "truth", "id bigint, run text", list(enumerate((r[truth] for r in records), 1))
    )
    db.execute(f"""
        CREATE TABLE events AS
        SELECT *, CASE WHEN min(id) OVER (PARTITION BY run) <= {len(records) // 2} THEN run END AS known
        FROM log JOIN truth USING (id);
        CREATE VIEW second_halves AS SELECT * FROM events WHERE known IS NULL
    """)
    expected = summary(db, level=2)["expected_f"]
    assert session_f(db, truth="run") >= without_labels
    assert expected == pytest.approx(session_f(db, truth="run"), abs=0.15)
    summary(db, labels="known")
    assert session_f(db, "second_halves", truth="run") >= with_labels
