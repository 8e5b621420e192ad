import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import psycopg
import pytest
from support import INPUTS, ROOT

from pg_spoor.base.queries import value
from pg_spoor.installation import installer, sources
from pg_spoor.server import EmbeddedServer, default_home
from pg_spoor.server.runtime import ensure_runtime

pytestmark = pytest.mark.embedded


@pytest.fixture
def own_server():
    """A new home, with a name too long for a socket, that borrows the programs already fetched."""
    server = EmbeddedServer(Path(tempfile.mkdtemp(prefix="spoor home " + "x" * 80, dir="/tmp")))
    server.runtime.symlink_to(EmbeddedServer(default_home()).runtime)
    yield server
    server.stop()
    shutil.rmtree(server.home)
    shutil.rmtree(server.socket_folder, ignore_errors=True)


def query(server, statement):
    with psycopg.connect(server.conninfo(), autocommit=True) as conn:
        return value(conn, statement)


@pytest.mark.slow
def test_two_starts_at_once_give_one_private_server(own_server):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: EmbeddedServer(own_server.home).start(), range(2)))
    assert query(own_server, "SHOW listen_addresses") == ""
    assert own_server.socket_folder.stat().st_mode & 0o077 == 0


@pytest.mark.slow
def test_data_outlives_a_crash_and_a_pid_file_that_names_another_program(own_server):
    own_server.start()
    with psycopg.connect(own_server.conninfo()) as conn:
        conn.execute("CREATE TABLE kept AS SELECT 7 AS n")
    pid_file = own_server.data / "postmaster.pid"
    pid, *rest = pid_file.read_text().splitlines()
    os.kill(int(pid), signal.SIGQUIT)
    while pid_file.exists() and psutil.pid_exists(int(pid)):
        time.sleep(0.05)
    pid_file.write_text("\n".join([str(os.getpid()), *rest]))
    own_server.start()
    assert query(own_server, "TABLE kept") == 7


@pytest.mark.slow
def test_a_view_that_blocks_an_upgrade_can_be_dropped_with_the_command(own_server, monkeypatch):
    def spoor(*arguments):
        environment = os.environ | {"SPOOR_HOME": str(own_server.home)}
        command = [sys.executable, "-m", "pg_spoor", *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    own_server.start()
    with psycopg.connect(own_server.conninfo(), autocommit=True) as conn:
        with monkeypatch.context() as earlier:
            earlier.setattr(sources, "VERSION", "0.0.9")
            installer.install(conn, warm=False)
        conn.execute("""
            CREATE FUNCTION spoor.retired() RETURNS integer RETURN 1;
            CREATE VIEW public.mine AS SELECT spoor.retired()
        """)
    url = spoor("server", "url")
    assert (url.stdout.strip(), "upgrade failed" in url.stderr) == (own_server.conninfo(), True)
    assert "cannot keep the view public.mine" in url.stderr
    assert spoor("server", "start").returncode == 1
    assert spoor("psql", "-c", "DROP VIEW mine").stdout == "DROP VIEW\n"


@pytest.mark.slow
def test_an_interrupted_download_is_done_again(tmp_path):
    debris = tmp_path / "runtime/lib/half-written"
    debris.parent.mkdir(parents=True)
    debris.touch()
    ensure_runtime(tmp_path / "runtime", ["tzdata"])
    assert not debris.exists()
    assert (tmp_path / "runtime/share/zoneinfo/UTC").exists()
    assert any((tmp_path / "downloads/packages").glob("tzdata*"))


@pytest.mark.slow
def test_a_wheel_analyses_a_log_away_from_the_checkout(db, tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
    subprocess.run([*pip, tmp_path / "site", ROOT], check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "SPOOR_DB": db.info.dsn}

    def run(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, env=environment, cwd=tmp_path, text=True)

    listed = run(
        "-c", "from pg_spoor.installation.sources import *; print(SQL.resolve(), fingerprint())"
    )
    assert listed.split() == [
        str(tmp_path / "site/pg_spoor/sql"),
        value(db, "SELECT spoor._installation() ->> 'fingerprint'"),
    ]
    assert "11 events" in run(
        "-m", "pg_spoor", "analyze", INPUTS / "odd_access.log", "--out", "out"
    )
