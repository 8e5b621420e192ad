import itertools
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest
from kinds import NGRAMS, every_kind, kinds_in_turn
from psycopg import errors
from support import column, user_tables, wait_until

from pg_spoor.base.queries import call, value
from pg_spoor.installation import installer

MODEL_ROWS = "SELECT v::text FROM spoor._model_versions v"


@every_kind
def test_work_that_is_stopped_at_any_point_leaves_the_old_model_and_output_whole(db, kind):
    kind.create(db)
    kind.create(db, "other", rows=800)
    kind.train(db)
    kind.write(db)
    state = f"SELECT ARRAY({MODEL_ROWS}), ARRAY(SELECT r::text FROM result r ORDER BY 1)"

    for work in (kind.train, kind.write):
        before = db.execute(state).fetchall()
        for attempt in itertools.count():
            try:
                with db.transaction():
                    db.execute(f"SET LOCAL statement_timeout = {3**attempt}")
                    work(db, source="other")
                break
            except errors.QueryCanceled:
                assert db.execute(state).fetchall() == before
        assert attempt > 0
        assert db.execute(state).fetchall() != before
    assert user_tables(db) == {"source", "other", "result"}


@pytest.mark.slow
@pytest.mark.superuser
def test_a_backend_killed_in_a_job_leaves_the_old_model_and_output_whole(own_server):
    def log_in():
        with suppress(psycopg.OperationalError):
            return psycopg.connect(own_server.conninfo(), autocommit=True)

    with log_in() as db, log_in() as victim, ThreadPoolExecutor() as pool:
        installer.install(db, sql_only=True)
        NGRAMS.create(db)
        NGRAMS.train(db)
        before = NGRAMS.apply(db)
        # Training stops at this lock with its draft version, vocabulary and work table written.
        NGRAMS.create(db, "other", rows=9)
        NGRAMS.schedule(db, source="other")
        db.execute("BEGIN; LOCK spoor._ngrams IN SHARE MODE")
        future = pool.submit(victim.execute, "CALL spoor.run_job('m')")
        pid = victim.info.backend_pid
        wait_until(lambda: value(db, "SELECT pg_blocking_pids(%s)", [pid]))
        os.kill(pid, signal.SIGKILL)
        assert isinstance(future.exception(), psycopg.OperationalError)
        with pytest.raises(psycopg.OperationalError):
            db.execute("SELECT pg_sleep(30)")

    with wait_until(log_in) as db:
        assert db.execute("SELECT * FROM result ORDER BY 1").fetchall() == before
        assert NGRAMS.apply(db) == before
        assert column(db, "SELECT version FROM spoor._model_versions") == [1]
        assert user_tables(db) == {"source", "other", "result"}
        assert value(db, "SELECT last_status FROM spoor.jobs") == "interrupted"


@pytest.mark.slow
def test_eight_clients_train_and_apply_one_model_into_one_output(db, connect):
    clients = [connect() for _ in range(8)]

    def work(kind, number, conn):
        if number % 2:
            kind.train(conn)
        return kind.apply(conn)

    for kind in kinds_in_turn(db):
        kind.create(db, rows=600)
        kind.train(db)
        call(db, "keep_versions", model="m", versions=2)
        expected = kind.apply(db, output="first")
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(work, [kind] * 8, range(8), clients)) == [expected] * 8
        assert value(db, "SELECT version FROM spoor.models") == 5
        assert user_tables(db) == {"source", "first", "result"}
