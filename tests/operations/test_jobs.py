import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from kinds import REQUESTS
from psycopg import errors, sql
from support import column, user_tables, wait_until

from pg_spoor.base.queries import call, rows, value

EVENTS = """
    CREATE TABLE e AS
    SELECT n AS id, 1 AS actor, n + n / 5 * 100 AS ts, 'step ' || n % 5 AS event FROM generate_series(0, 999) n
"""
MORE_EVENTS = """
    INSERT INTO e SELECT n, 1, n + n / 5 * 100, 'step ' || n % 5 FROM generate_series(1000, 1499) n
"""
# Reading this view waits for whoever holds advisory lock 1.
GATED = "CREATE VIEW gated AS SELECT e.* FROM e, pg_advisory_xact_lock_shared(1)"
SESSIONIZE = {"source": "e", "output": "s", "timeout": "10 s"}


@pytest.fixture(autouse=True)
def events(db):
    db.execute(EVENTS)


def create(db, action="sessionize", arguments=SESSIONIZE, job="j", **options):
    given = {"job": job, "schedule": "@yearly", "action": action} | options
    return call(db, "create_job", arguments=json.dumps(arguments), **given)[0]


def run(db, job="j"):
    db.execute("CALL spoor.run_job(%s)", [job])
    return last_run(db)


def last_run(db):
    return next(iter(rows(db, "SELECT * FROM spoor.job_runs ORDER BY run DESC")), {})


def make_due(db):
    db.execute("UPDATE spoor._jobs SET next_run = now() - interval '3 years'")


def wait_at_gate(db):
    query = """SELECT max(pid) FROM pg_stat_activity
        WHERE wait_event = 'advisory' AND datname = current_database()"""
    return wait_until(lambda: value(db, query))


@pytest.mark.slow
def test_the_command_runs_a_job_once_when_it_is_due(db, spoor):
    assert create(db)["runner"] == "spoor jobs run"
    assert spoor("jobs", "run").stdout == ""
    make_due(db)
    assert "succeeded" in spoor("jobs", "run").stdout
    db.execute("CALL spoor.run_due_jobs()")
    assert value(db, "SELECT count(DISTINCT session) FROM s") == 200
    assert db.execute(
        "SELECT status, rows, duration > '0', error FROM spoor.job_runs"
    ).fetchall() == [("succeeded", 1000, True, None)]
    assert "@yearly" in spoor("jobs", "list").stdout


@pytest.mark.slow
def test_a_failure_is_recorded_and_the_other_jobs_still_run(db, spoor):
    create(db, arguments=SESSIONIZE | {"actor": "who", "output": "t"}, job="bad")
    create(db, job="good")
    make_due(db)
    assert "no column who" in spoor("jobs", "run", status=1).stderr
    assert column(db, "SELECT last_status FROM spoor.jobs ORDER BY name") == ["failed", "succeeded"]
    assert "no column who" in spoor("jobs", "history", "bad").stdout
    with pytest.raises(errors.UndefinedColumn, match="job 'bad' failed"):
        run(db, "bad")
    assert user_tables(db) == {"e", "s"}


def test_a_paused_or_dropped_job_does_not_run(db):
    create(db)
    call(db, "alter_job", job="j", active=False)
    make_due(db)
    db.execute("CALL spoor.run_due_jobs()")
    assert last_run(db) == {}
    call(db, "alter_job", job="j", active=True, schedule="* * * * *")
    assert value(db, "SELECT next_run - now() BETWEEN '-5 s' AND '1 min' FROM spoor.jobs")
    call(db, "drop_job", job="j")
    for statement in ("CALL spoor.run_job('j')", "SELECT spoor.alter_job('j', active => false)"):
        with pytest.raises(errors.UndefinedObject, match="no job"):
            db.execute(statement)


def test_tables_are_found_on_the_path_that_the_job_was_made_with(db):
    db.execute("""
        CREATE SCHEMA "it's"; CREATE TABLE "it's"."E" AS TABLE e LIMIT 7; SET search_path = "it's"
    """)
    create(db, arguments=SESSIONIZE | {"source": '"E"'})
    db.execute("RESET search_path")
    run(db)
    run(db)
    assert value(db, """SELECT count(*) FROM "it's".s""") == 7


@pytest.mark.slow
@pytest.mark.parametrize(
    ("action", "arguments", "message"),
    [
        ("drop_model", {"model": "m"}, "unknown action"),
        ("sessionize", [], "JSON object"),
        ("sessionize", {"source": "e"}, "needs the argument output"),
        ("sessionize", SESSIONIZE | {"timeuot": 1}, "unknown argument of sessionize 'timeuot'"),
        ("sessionize", SESSIONIZE | {"timeout": "soon"}, "soon"),
        ("sessionize", SESSIONIZE | {"source": "missing"}, "missing"),
        ("sessionize", SESSIONIZE | {"source": "passing"}, "temporary"),
        ("sessionize", SESSIONIZE | {"output": "pg_temp.s"}, "temporary"),
        ("sessionize", SESSIONIZE | {"output": "words"}, "already exists"),
        ("update_ngrams", {"model": "m", "source": "words"}, "tells its new rows"),
    ],
)
def test_a_mistake_shows_when_the_job_is_made(db, action, arguments, message):
    db.execute("CREATE TEMP TABLE passing AS TABLE e; CREATE TABLE words (event text)")
    with pytest.raises(errors.Error, match=message):
        create(db, action, arguments)


def test_a_job_is_replaced_only_on_request_and_keeps_its_history(db):
    create(db)
    run(db)
    with pytest.raises(errors.DuplicateObject):
        create(db, arguments=SESSIONIZE | {"output": "t"})
    create(db, arguments=SESSIONIZE | {"timeout": "1 day"}, replace=True)
    run(db)
    assert column(db, "SELECT result -> 'sessions' FROM spoor.job_runs ORDER BY run") == [200, 1]


def test_a_job_never_runs_twice_at_once_and_blocks_no_reader(db, connect):
    db.execute(GATED)
    call(db, "train_ngrams", model="m", source="e")
    create(db, "train_ngrams", {"model": "m", "source": "gated"})
    db.execute("SELECT pg_advisory_lock(1); SET lock_timeout = '2 s'")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(run, connect())
        try:
            wait_at_gate(db)
            assert value(db, "SELECT last_status FROM spoor.jobs") == "running"
            with pytest.raises(errors.LockNotAvailable, match="already running"):
                run(db)
            assert call(db, "cross_entropy", model="m", source="e")[0]["events"] == 1000
        finally:
            db.execute("SELECT pg_advisory_unlock(1)")
        assert first.result()["status"] == "succeeded"


def test_runners_that_start_together_run_a_due_job_once(db, connect):
    create(db)
    make_due(db)
    with ThreadPoolExecutor(4) as pool:
        runners = [connect() for _ in range(4)]
        list(pool.map(lambda conn: conn.execute("CALL spoor.run_due_jobs()"), runners))
    assert column(db, "SELECT status FROM spoor.job_runs") == ["succeeded"]


@pytest.mark.parametrize(("signal", "status"), [("cancel", "failed"), ("terminate", "interrupted")])
def test_a_stopped_run_shows_and_does_not_hold_up_the_next(db, connect, signal, status):
    db.execute(GATED)
    create(db, arguments=SESSIONIZE | {"source": "gated"})
    db.execute("SELECT pg_advisory_lock(1)")
    with ThreadPoolExecutor() as pool:
        stopped = pool.submit(run, connect())
        db.execute(f"SELECT pg_{signal}_backend(%s)", [wait_at_gate(db)])
        assert isinstance(stopped.exception(), errors.OperationalError)
    wait_until(lambda: last_run(db)["status"] == status)
    assert run(db)["status"] == "succeeded"


def test_a_job_runs_only_on_its_owners_own_connection(db, new_user):
    user = new_user()
    user.execute(EVENTS)
    create(user)
    make_due(db)
    db.execute("CALL spoor.run_due_jobs()")
    with pytest.raises(errors.InsufficientPrivilege, match="logged in as"):
        run(db)
    assert last_run(db) == {}
    user.execute("CALL spoor.run_due_jobs()")
    assert value(user, "SELECT tableowner FROM pg_tables WHERE tablename = 's'") == user.info.user


@pytest.mark.superuser
@pytest.mark.parametrize("switch", ["ROLE", "SESSION AUTHORIZATION"])
def test_a_superuser_cannot_run_a_job_by_posing_as_its_owner(db, new_user, switch):
    db.execute(sql.SQL(f"SET {switch} {{}}").format(sql.Identifier(new_user().info.user)))
    db.execute(EVENTS)
    create(db)
    with pytest.raises(errors.InsufficientPrivilege, match="logged in as"):
        run(db)


def test_an_update_job_learns_each_row_once(db):
    call(db, "train_ngrams", model="m", source="e")
    db.execute(MORE_EVENTS)
    create(db, "update_ngrams", {"model": "m", "source": "e"})
    assert [run(db)["rows"], run(db)["rows"]] == [500, 0]
    db.execute("INSERT INTO e VALUES (2000, 1, 1e6, 'step 0')")
    assert run(db)["rows"] == 1
    assert db.execute(
        "SELECT version, source, summary -> 'events' FROM spoor.models"
    ).fetchall() == [(3, "public.e", 1501)]


def test_a_trial_is_measured_on_new_rows_that_it_has_not_seen(db):
    call(db, "train_ngrams", model="m", source="e")
    create(db, "train_ngrams", {"model": "m", "source": "e"})
    db.execute(MORE_EVENTS)
    db.execute("UPDATE e SET event = 'step ' || abs(hashint4(id)) % 5 WHERE id < 1350")
    rejected = run(db)
    assert rejected["status"] == "rejected"
    assert rejected["previous_quality"] > 0.9
    assert rejected["quality"] == pytest.approx(1 / 5, abs=0.05)
    assert column(db, "SELECT version FROM spoor.model_versions") == [1]
    assert user_tables(db) == {"e"}


def test_a_holdout_table_and_a_tolerance_decide(db):
    db.execute("CREATE TABLE golden AS TABLE e")
    teach = {"action": "train_ngrams", "arguments": {"model": "m", "source": "e"}}
    create(db, **teach, holdout="golden")
    assert run(db)["previous_quality"] is None
    db.execute("UPDATE e SET event = 'step ' || abs(hashint4(id)) % 5")
    assert run(db)["status"] == "rejected"
    create(db, **teach, holdout="golden", tolerance=1, replace=True)
    assert run(db)["status"] == "succeeded"


def test_session_models_without_labels_are_judged_by_their_boundaries(db):
    call(db, "train_sessions", model="m", source="e", timeout="10 s")
    create(db, "train_sessions", {"model": "m", "source": "e", "timeout": "0.5 s"})
    rejected = run(db)
    assert (rejected["status"], rejected["measure"]) == ("rejected", "boundary clarity")
    assert (rejected["quality"], rejected["previous_quality"]) == (0, 1)


@pytest.mark.parametrize(
    "breakage",
    ["UPDATE spoor._model_versions SET parameters = '{}'", "ALTER TABLE e DROP who"],
)
def test_a_version_that_no_longer_works_is_replaced(db, breakage):
    db.execute("ALTER TABLE e ADD who int DEFAULT 1")
    call(db, "train_sessions", model="m", source="e", actor="who", timeout="10 s")
    create(db, "train_sessions", {"model": "m", "source": "e", "timeout": "10 s"})
    db.execute(breakage)
    assert run(db)["result"]["version"] == 2


# Only the first 800 rows have their label yet.
POINTS = """
    CREATE TABLE p AS SELECT n AS number, CASE WHEN n <= 800 THEN n % 2 END AS y, n % 2 * 50 + n % 7 AS x
    FROM generate_series(1, 1000) n
"""
CLASSIFIER = {"model": "m", "source": "p", "label": "y", "id": "number", "k": 1}


def test_a_classifier_is_judged_on_its_newest_labelled_rows(db):
    db.execute(POINTS)
    create(db, "train_bkm", CLASSIFIER)
    assert run(db)["quality"] == 1
    db.execute("UPDATE p SET y = 1 - y WHERE number <= 700")
    assert run(db)["status"] == "rejected"


def test_a_balanced_classifier_is_judged_by_the_mean_over_its_classes(db):
    db.execute(POINTS + "; UPDATE p SET x = 0, y = (number % 10 = 0)::integer")
    create(db, "train_bkm", CLASSIFIER | {"balanced": True})
    outcome = run(db)
    assert (outcome["measure"], outcome["quality"]) == ("balanced accuracy", 0.5)


def test_an_update_waits_for_the_labels_of_the_newest_rows(db):
    db.execute(POINTS)
    call(db, "train_bkm", **CLASSIFIER)
    create(db, "update_bkm", {"model": "m", "source": "p"})
    assert run(db)["rows"] == 0
    db.execute("UPDATE p SET y = number % 2")
    assert run(db)["result"]["rows"] == 1000
    db.execute("ALTER TABLE p ALTER x TYPE real; INSERT INTO p VALUES (1001, 0, 'NaN')")
    with pytest.raises(errors.NumericValueOutOfRange, match=r"column x of public\.p holds NaN"):
        run(db)


def test_an_update_goes_on_from_a_retraining_though_old_rows_are_deleted(db):
    create(db, "train_ngrams", {"model": "m", "source": "e"}, job="nightly")
    create(db, "update_ngrams", {"model": "m", "source": "e"})
    run(db, "nightly")
    db.execute(MORE_EVENTS + "; DELETE FROM e WHERE id < 600")
    assert run(db)["rows"] == 500


@pytest.mark.parametrize("procedure", ["run_job('j')", "run_due_jobs()"])
def test_a_job_that_is_run_inside_a_transaction_is_refused(db, procedure):
    arguments = {"model": "m", "source": "e"}
    call(db, "create_job", job="j", schedule="@daily", action="train_ngrams", arguments=arguments)
    db.execute("UPDATE spoor._jobs SET next_run = now()")
    with pytest.raises(errors.InvalidTransactionTermination, match="autocommit"), db.transaction():
        db.execute(f"CALL spoor.{procedure}")
    db.execute(f"DO $$ BEGIN CALL spoor.{procedure}; END $$")
    assert column(db, "SELECT status FROM spoor.job_runs") == ["succeeded"]


NOISY = "UPDATE p SET y = abs(hashint4(number)) % 2 WHERE abs(hashint4(-number)) % 100 < %s"


@pytest.mark.parametrize("k", [1, 16])
def test_a_first_model_no_better_than_chance_is_rejected_and_announced(db, connect, k):
    db.execute(POINTS + "; UPDATE p SET x = hashint4(number + 5000) % 1000")
    create(db, "train_bkm", CLASSIFIER | {"k": k, "variance_floor": 0, "shrinkage": 0})
    listener = connect()
    listener.execute("LISTEN spoor_jobs")
    outcome = run(db)
    assert "no better than chance" in outcome["error"]
    assert column(db, "SELECT name FROM spoor.models") == []
    (heard,) = listener.notifies(timeout=10, stop_after=1)
    assert json.loads(heard.payload) == {"job": "j", "run": outcome["run"], "status": "rejected"}
    assert column(db, "SELECT problem FROM spoor.job_alerts") == ["rejected"]
    db.execute("UPDATE p SET x = y * 50 + number % 7")
    assert run(db)["status"] == "succeeded"
    assert column(db, "SELECT problem FROM spoor.job_alerts") == []


@pytest.mark.slow
def test_a_model_cannot_slide_far_under_its_best_by_small_steps(db):
    db.execute(POINTS)
    create(db, "train_bkm", CLASSIFIER)
    for percent in range(0, 60, 10):
        db.execute(NOISY.replace("%s", str(percent)))
        if (outcome := run(db))["status"] != "succeeded":
            break
    assert "far under this job's best" in outcome["error"]
    assert 0.75 < outcome["quality"] < 0.9
    create(db, "train_bkm", CLASSIFIER, replace=True)
    assert run(db)["status"] == "succeeded"


def test_ngrams_are_rejected_when_the_newest_events_are_noise_to_both_versions(db):
    create(db, "train_ngrams", {"model": "m", "source": "e"})
    assert run(db)["status"] == "succeeded"
    db.execute(
        MORE_EVENTS + "; UPDATE e SET event = 'step ' || abs(hashint4(id)) % 5 WHERE id >= 1000"
    )
    assert "far under this job's best" in run(db)["error"]


@pytest.mark.slow
def test_visitors_are_judged_by_a_job_without_a_model(db):
    db.execute(f"CREATE TABLE hits AS {REQUESTS.format(rows=100)}")
    create(db, "judge_visitors", {"source": "hits", "output": "verdicts"})
    assert [run(db)["status"], run(db)["status"]] == ["succeeded"] * 2
    assert value(db, "SELECT count(*) FROM verdicts") == 20


@pytest.mark.slow
@pytest.mark.python
def test_a_second_output_goes_where_the_job_was_made(db):
    db.execute(f"CREATE TABLE hits AS {REQUESTS.format(rows=200)}")
    create(db, "train_bots", {"model": "m", "source": "hits", "visitors": "verdicts"})
    assert [run(db)["status"], run(db)["status"]] == ["succeeded"] * 2
    assert value(db, "SELECT count(*) FROM public.verdicts") == 40
