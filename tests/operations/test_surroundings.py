"""Poolers, settings, libpq's variables and other clients change nothing."""

import os
import shutil
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pytest
from kinds import NGRAMS
from log_samples import load_hits
from psycopg import errors
from psycopg.conninfo import make_conninfo
from support import INPUTS, ROOT, column, wait_until

from pg_spoor import Spoor
from pg_spoor.base.queries import call, rows, value
from pg_spoor.commands import jobs, psql
from pg_spoor.installation import bundles, installer, sources
from pg_spoor.readers.records import Options
from pg_spoor.report.analysis import analyze
from pg_spoor.server import connections
from pg_spoor.server.account import server_account

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
ODD_SETTINGS = {
    "datestyle": "German, DMY",
    "intervalstyle": "iso_8601",
    "standard_conforming_strings": "off",
    "extra_float_digits": "-10",
    "bytea_output": "escape",
    "transform_null_equals": "on",
    "array_nulls": "off",
}
FUNCTION_VERSIONS = "SELECT xmin::text FROM pg_proc WHERE pronamespace = 'spoor'::regnamespace"


def as_server():
    account = server_account()
    return (
        {} if account.is_caller else {"user": account.uid, "group": account.gid, "extra_groups": []}
    )


@pytest.fixture
def pooled(db):
    """The test's database behind PgBouncer, with one server connection for every client."""
    if PGBOUNCER is None:
        pytest.skip("pgbouncer is not installed")
    account, info = server_account(), db.info
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chown(folder, account.uid, account.gid)
        Path(folder, "ini").write_text(
            f"[databases]\npool = host={info.host} port={info.port} dbname={info.dbname}"
            f" user={info.user}\n[pgbouncer]\nunix_socket_dir = {folder}\nlisten_port = 6432\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\nclient_login_timeout = 10\n"
        )
        with subprocess.Popen([PGBOUNCER, f"{folder}/ini"], **as_server()) as pooler:
            try:
                wait_until(Path(folder, ".s.PGSQL.6432").exists)
                yield make_conninfo(host=folder, port=6432, dbname="pool", user=info.user)
            finally:
                pooler.kill()


def set_odd_settings(db):
    for name, setting in ODD_SETTINGS.items():
        db.execute(f"""ALTER DATABASE "{db.info.dbname}" SET {name} = '{setting}'""")


def report(conninfo, out):
    with connections.connect(conninfo) as conn:
        for log in ("odd_access.log", "odd_postgres.log"):
            analyze(conn, [INPUTS / log], out / log, Options(), {"timeout": "90 min"})
    return {
        path.relative_to(out): path.read_text()
        for pattern in ("*/*.csv", "*/summary.json")
        for path in out.glob(pattern)
    }


def test_the_driver_works_through_pgbouncer_and_leaves_nothing_in_its_connections(db, pooled):
    set_odd_settings(db)
    for loads in range(1, 9):
        with connections.connect(pooled) as conn:
            assert load_hits(conn, 10 * loads) == 10
    NGRAMS.create(db, rows=100)
    with connections.connect(pooled) as conn:
        NGRAMS.schedule(conn)
        conn.execute("CALL spoor.run_job('m')")
        assert timedelta(0) <= rows(conn, jobs.RUNS)[0]["duration"] < timedelta(minutes=9)
        assert value(conn, "SELECT count(*) FROM pg_prepared_statements") == 0
        assert value(conn, "SHOW intervalstyle") == "iso_8601"


@pytest.mark.slow
def test_the_callers_settings_change_no_result(db, connect, tmp_path):
    def results(conn):
        NGRAMS.train(conn)
        return (
            Spoor(conn).call("next_run", schedule="30 2 * * mon", after="2024-01-01 12:00Z"),
            value(conn, "SELECT spoor.resource_type('/blog/feed')"),
            value(conn, "SELECT spoor.path_template('/users/42/a.b?x=1')"),
            value(conn, "SELECT spoor.sql_template('SELECT a.b FROM t WHERE c IN (1, 2.5)')"),
            NGRAMS.write(conn),
            db.execute("SELECT * FROM result ORDER BY 1").fetchall(),
        )

    NGRAMS.create(db, rows=100)
    expected = results(db), report(db.info.dsn, tmp_path / "plain")
    assert expected[0][:2] == ([{"next_run": datetime(2024, 1, 8, 2, 30, tzinfo=UTC)}], "feed")
    set_odd_settings(db)
    assert (results(connect()), report(db.info.dsn, tmp_path / "odd")) == expected


@pytest.mark.superuser
def test_libpqs_variables_do_not_steer_the_embedded_connection(server, monkeypatch):
    started = []
    monkeypatch.setattr(connections, "embedded", lambda: server)
    monkeypatch.setattr(psql, "embedded_for_repairs", lambda: server)
    monkeypatch.setattr(
        os, "execve", lambda _, line, env: started.append(subprocess.check_output(line, env=env))
    )
    with socket.create_server(("127.0.0.1", 0)) as other:
        monkeypatch.setenv("PGHOSTADDR", "127.0.0.1")
        monkeypatch.setenv("PGPORT", str(other.getsockname()[1]))
        with psycopg.connect(server.conninfo()) as conn:
            assert value(conn, "SELECT inet_server_addr()") is None
    monkeypatch.setenv("PGSERVICE", "missing")
    monkeypatch.setenv("PGOPTIONS", "-c default_transaction_read_only=on")
    with connections.connect_unchecked(None) as conn:
        assert value(conn, "SHOW transaction_read_only") == "off"
    psql.command(["-XAt", "--command=SHOW transaction_read_only"], standalone_mode=False)
    assert started == [b"off\n"]
    assert os.environ["PGSERVICE"] == "missing"


@pytest.mark.slow
def test_an_install_does_nothing_if_nothing_changed_and_otherwise_waits(db, connect, monkeypatch):
    busy, before = connect(), column(db, FUNCTION_VERSIONS)
    busy.execute("BEGIN; SELECT FROM spoor._jobs")
    db.execute("SET lock_timeout = '100 ms'")
    assert "Nothing to do" in str(installer.install(db))
    assert column(db, FUNCTION_VERSIONS) == before

    monkeypatch.setattr(sources, "VERSION", "99.0.0")
    with pytest.raises(errors.LockNotAvailable):
        installer.install(db, warm=False)
    db.execute("RESET lock_timeout")
    with ThreadPoolExecutor() as pool:
        upgrade = pool.submit(installer.install, db, warm=False)
        try:
            waits = "SELECT count(*) FROM pg_locks WHERE NOT granted AND pid = %s"
            wait_until(lambda: value(busy, waits, [db.info.backend_pid]))
            NGRAMS.create(busy, rows=50)
            NGRAMS.train(busy)
            assert len(rows(busy, "TABLE spoor.models")) == 1
        finally:
            busy.execute("COMMIT")
        assert upgrade.result().changed
    assert installer.installed_release(db)["version"] == "99.0.0"


@pytest.mark.python
def test_a_dump_after_sql_only_restores_as_a_plain_owner(db, bare_db, server):
    NGRAMS.create(db, rows=100)
    NGRAMS.train(db)
    call(db, "share_model", model="m", role="plain_owner")
    installer.install(db, sql_only=True)
    source = server.conninfo(db.info.dbname)
    dump = subprocess.check_output([server.programs / "pg_dump", "--format=custom", source])
    bare_db.execute(f'ALTER DATABASE "{bare_db.info.dbname}" OWNER TO plain_owner')
    target = make_conninfo(server.conninfo(bare_db.info.dbname), user="plain_owner")
    restore = [server.programs / "pg_restore", "--exit-on-error", "--no-owner", "--dbname", target]
    subprocess.run(restore, input=dump, check=True)
    with psycopg.connect(target, autocommit=True) as owner:
        assert NGRAMS.apply(owner) == NGRAMS.apply(db)
        assert not installer.install(owner).changed


@pytest.mark.superuser
def test_the_images_first_start_needs_no_settings(db, request):
    """The steps of the image's entry point, on a server outside any container."""
    if not value(db, "SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_cron'"):
        pytest.skip("this server has no pg_cron")
    server = request.getfixturevalue("own_server")
    with psycopg.connect(server.conninfo(), autocommit=True) as conn:
        conn.execute("CREATE DATABASE shop")
    with psycopg.connect(server.conninfo("shop"), autocommit=True) as conn:
        conn.execute(bundles.single_file(python=False))
    environment = {
        "PATH": f"{server.programs}:/usr/bin:/bin",
        "PGHOST": server.socket_folder,
        "PGDATA": server.data,
        "POSTGRES_USER": "postgres",
        "POSTGRES_DB": "shop",
    }
    script = (ROOT / "docker/enable_pg_cron.sh").read_text()
    options = {"env": environment, "cwd": "/", "stdout": subprocess.DEVNULL} | as_server()
    subprocess.run(["bash", "-c", script], check=True, **options)
    with psycopg.connect(server.conninfo("shop"), autocommit=True) as conn:
        NGRAMS.create(conn, rows=10)
        job = {"job": "j", "schedule": "*/60 */24 * * *", "action": "train_ngrams"}
        call(conn, "create_job", **job, arguments=NGRAMS.arguments())
        assert value(conn, "SELECT runner FROM spoor.jobs") == "pg_cron"
        assert value(conn, "SELECT schedule FROM cron.job") == "0 0 * * *"
