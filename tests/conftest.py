"""A run gets a real server of its own once a test needs it, and each test a fresh database on it.

SPOOR_TEST_PROGRAMS names another PostgreSQL's bin folder to run instead of the embedded one.
SPOOR_TEST_SQL_ONLY=1 installs and tests as a plain database owner, without PL/Python, by default
on the oldest PostgreSQL that is supported.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psycopg
import pytest
from filelock import FileLock
from psycopg.conninfo import make_conninfo
from pytest_postgresql import factories

from pg_spoor.installation import installer
from pg_spoor.installation.doctor import OLDEST_SERVER
from pg_spoor.server import EmbeddedServer, default_home
from pg_spoor.server.cluster import PORT, SUPERUSER
from pg_spoor.server.runtime import ensure_runtime

SQL_ONLY = os.environ.get("SPOOR_TEST_SQL_ONLY") == "1"
OWNER = "plain_owner" if SQL_ONLY else SUPERUSER


def server_of_this_run():
    programs = os.environ.get("SPOOR_TEST_PROGRAMS") or EmbeddedServer(default_home()).programs
    return EmbeddedServer(Path(os.environ["SPOOR_TEST_HOME"]), Path(programs))


def pytest_addoption(parser):
    parser.addoption("--damages", type=int, default=25, help="ways to damage each kind of model")


def pytest_configure(config):
    config.addinivalue_line("markers", "python: needs PL/Python, and so a superuser")
    config.addinivalue_line("markers", "superuser: connects or installs as a superuser")
    config.addinivalue_line("markers", "embedded: starts servers of its own; runs once in CI")
    config.addinivalue_line("markers", "slow: takes about a second or more; not in `make check`")
    config.addinivalue_line("markers", "public_data: reads ../shared/data; `make test-public`")
    if not hasattr(config, "workerinput"):
        make_home(config)
    config.option.postgresql_host = str(server_of_this_run().socket_folder)


def make_home(config):
    os.environ.pop("SPOOR_DB", None)
    default_home().mkdir(parents=True, exist_ok=True)
    if SQL_ONLY and "SPOOR_TEST_PROGRAMS" not in os.environ:
        oldest = default_home() / f"postgresql-{OLDEST_SERVER}"
        ensure_runtime(oldest, [f"postgresql {OLDEST_SERVER}.*"])
        os.environ["SPOOR_TEST_PROGRAMS"] = str(oldest / "bin")
    ensure_runtime(EmbeddedServer(default_home()).runtime)
    os.environ["SPOOR_TEST_HOME"] = tempfile.mkdtemp(prefix="spoor-test-", dir="/tmp")
    server = server_of_this_run()
    config.add_cleanup(lambda: shutil.rmtree(server.home))
    config.add_cleanup(server.stop)


def pytest_collection_modifyitems(items):
    for item in items:
        if SQL_ONLY and any(map(item.get_closest_marker, ("python", "superuser"))):
            item.add_marker(pytest.mark.skip("this run is a plain owner's, without PL/Python"))
        if "SPOOR_TEST_PROGRAMS" in os.environ and item.get_closest_marker("embedded"):
            item.add_marker(pytest.mark.skip("this run is on another server"))


def connect_as_owner(**where):
    with psycopg.connect(**where, user=SUPERUSER, autocommit=True) as conn:
        conn.execute(f'ALTER DATABASE "{where["dbname"]}" OWNER TO {OWNER}')
    return psycopg.connect(**where, user=OWNER, autocommit=True)


def install_template(host, port, dbname, **_):
    with connect_as_owner(host=host, port=port, dbname=dbname) as conn:
        installer.install(conn, warm=False)


installed_server = factories.postgresql_noproc(
    port=PORT, user=SUPERUSER, dbname="installed", load=[install_template]
)
bare_server = factories.postgresql_noproc(port=PORT, user=SUPERUSER, dbname="bare")
installed_database = factories.postgresql("installed_server")
bare_database = factories.postgresql("bare_server")


def owner_connection(conn):
    return connect_as_owner(host=conn.info.host, port=conn.info.port, dbname=conn.info.dbname)


@pytest.fixture
def db(server, installed_database):
    """An autocommit connection to a database with pg_spoor installed."""
    with owner_connection(installed_database) as conn:
        yield conn


@pytest.fixture
def bare_db(server, bare_database):
    """The same, with nothing installed."""
    with owner_connection(bare_database) as conn:
        yield conn


@pytest.fixture(scope="session")
def server():
    """The first of the run's processes to ask for it starts it."""
    server = server_of_this_run()
    with FileLock(server.home / "tests.lock"):
        if not server.is_running():
            server.start()
            with psycopg.connect(server.conninfo(), autocommit=True) as conn:
                conn.execute("ALTER SYSTEM SET fsync = off")
                conn.execute("SELECT pg_reload_conf()")
                conn.execute("CREATE ROLE plain_owner LOGIN")
    return server


@pytest.fixture(params=["sql", pytest.param("python", marks=pytest.mark.python)])
def engine(request):
    return request.param


@pytest.fixture
def spoor(db):
    """Runs the command against `db`, and checks its exit status."""

    def run(*arguments, status=0, **options):
        result = subprocess.run(
            [sys.executable, "-m", "pg_spoor", *map(str, arguments)],
            env=os.environ | {"SPOOR_DB": make_conninfo(db.info.dsn)},
            capture_output=True,
            text=True,
            **options,
        )
        assert "Traceback" not in result.stderr
        assert result.returncode == status, result.stderr
        return result

    return run
