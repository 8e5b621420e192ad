"""Against the real pg_cron, where the server has it."""

import psycopg
import pytest
from psycopg import sql
from support import column, wait_until

from pg_spoor.base.queries import call, value
from pg_spoor.installation import installer

pytestmark = pytest.mark.superuser

JOB = """
    CREATE TABLE e AS SELECT n AS id, 1 AS actor, n AS ts FROM generate_series(1, 3) n;
    SELECT spoor.create_job('ann''s', '* * * * *', 'sessionize', '{"source": "e", "output": "s", "timeout": "5 s"}')
"""


def log_in(server, user="postgres"):
    return psycopg.connect(server.conninfo(), user=user, autocommit=True)


def restart(server, **settings):
    with log_in(server) as conn:
        for name, setting in settings.items():
            conn.execute(sql.SQL(f"ALTER SYSTEM SET cron.{name} = {{}}").format(setting))
    server.stop()
    server.start()


@pytest.fixture
def cron_server(db, request):
    if not value(db, "SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_cron'"):
        pytest.skip("this server has no pg_cron")
    server = request.getfixturevalue("own_server")
    with log_in(server) as conn:
        conn.execute("ALTER SYSTEM SET shared_preload_libraries = 'pg_cron'")
    restart(server)
    restart(server, host=str(server.socket_folder))
    with log_in(server) as conn:
        installer.install(conn, sql_only=True)
        conn.execute(
            "CREATE EXTENSION pg_cron; CREATE ROLE ann LOGIN; CREATE SCHEMA AUTHORIZATION ann"
        )
        call(conn, "grant_usage", role="ann")
    with log_in(server, "ann") as ann:
        ann.execute(JOB)
    return server


def finished_run(conn):
    query = "SELECT started_by, status, rows FROM spoor.job_runs WHERE duration IS NOT NULL"
    return wait_until(lambda: conn.execute(query).fetchone(), seconds=90)


def test_pg_cron_runs_a_job_as_its_owner_and_follows_its_changes(cron_server):
    with log_in(cron_server, "ann") as ann, log_in(cron_server) as admin:
        assert value(ann, "SELECT runner FROM spoor.jobs") == "pg_cron"
        assert finished_run(ann) == ("pg_cron", "succeeded", 3)
        assert value(ann, "SELECT tableowner FROM pg_tables WHERE tablename = 's'") == "ann"

        call(ann, "alter_job", job="ann's", schedule="@daily")
        assert column(ann, "SELECT schedule FROM cron.job") == ["0 0 * * *"]
        call(ann, "alter_job", job="ann's", active=False)
        assert column(ann, "TABLE cron.job") == []
        call(ann, "alter_job", job="ann's", active=True)
        installer.uninstall(admin, force=True)
        assert column(admin, "TABLE cron.job") == []


def test_background_workers_run_jobs_and_clear_the_entry_of_a_dropped_one(cron_server):
    with log_in(cron_server) as admin:
        admin.execute("UPDATE cron.job SET schedule = '@reboot'")
    restart(cron_server, use_background_workers="on")
    with log_in(cron_server) as admin:
        assert finished_run(admin) == ("pg_cron", "succeeded", 3)
        call(admin, "drop_job", job="ann's")
    restart(cron_server)
    with log_in(cron_server) as admin:
        wait_until(lambda: column(admin, "SELECT jobid FROM cron.job") == [])
