"""spoor capture, on servers of its own. Every way of stopping it must leave the settings as they were."""

import itertools
import os
import signal
import stat
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from second_servers import second_server
from support import column, wait_until

from pg_spoor.base.errors import SpoorError
from pg_spoor.capture import capture
from pg_spoor.loader import load
from pg_spoor.readers.records import Options

pytestmark = [pytest.mark.slow, pytest.mark.superuser]
SETTINGS = """
logging_collector = on
log_filename = 'postgresql-%Y-%m-%d_%H%M%S.log'
log_line_prefix = '%t '
fsync = off
"""


@pytest.fixture(scope="module")
def collecting(server):
    with second_server(server.programs, SETTINGS) as second:
        yield second


@pytest.fixture
def target(collecting):
    """The server, with a threshold that was saved by ALTER SYSTEM. It is checked afterwards."""
    run(collecting, "ALTER SYSTEM RESET ALL", "ALTER SYSTEM SET log_min_duration_statement = '2s'")
    reload(collecting)
    return collecting


def connected(server):
    return psycopg.connect(server.conninfo(), autocommit=True, prepare_threshold=None)


def run(server, *statements):
    with connected(server) as conn:
        return [conn.execute(each) for each in statements][-1]


def reload(server):
    (before,) = run(server, "SELECT pg_conf_load_time()").fetchone()
    run(server, "SELECT pg_reload_conf()")
    wait_until(lambda: run(server, "SELECT pg_conf_load_time()").fetchone()[0] > before)


def state(server):
    running = run(server, "SELECT name, setting, source FROM pg_settings WHERE name ~ '^log_'")
    return running.fetchall(), sorted(
        (server.data / "postgresql.auto.conf").read_text().splitlines()
    )


@contextmanager
def application(server):
    """Sends numbered statements over one connection, which is open before the capture starts."""
    done = threading.Event()

    def work(conn):
        for number in itertools.count():
            conn.execute(f"SELECT {number},\n'{'x' * 100}'")
            if done.wait(0.002):
                return

    with connected(server) as conn:
        worker = threading.Thread(target=work, args=[conn])
        worker.start()
        try:
            yield
        finally:
            done.set()
            worker.join()


@contextmanager
def command(server, out, *options):
    arguments = ["capture", "--db", server.conninfo(), "--out", str(out), *options]
    with subprocess.Popen(
        [sys.executable, "-m", "pg_spoor", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A shell's background job ignores Ctrl-C, and its children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            said = "".join(
                itertools.takewhile(lambda line: "Recording" not in line, process.stdout)
            )
            assert "log_min_duration_statement changes from '2000' to '0'" in said
            yield process
        finally:
            process.kill()


def numbers_in(db, log):
    loaded = load(db, [log], "queries", Options())
    assert not loaded.rejected
    query = r"SELECT substring(raw FROM '^SELECT (\d+),')::integer FROM queries WHERE raw ~ 'xxx' ORDER BY id"
    return column(db, query)


@pytest.mark.parametrize("destination", ["stderr", "csvlog"])
def test_a_stretch_is_fetched_whole_across_rotations(target, db, tmp_path, destination):
    run(
        target,
        f"ALTER SYSTEM SET log_destination = '{destination}'",
        "ALTER SYSTEM SET log_rotation_size = '10kB'",
    )
    reload(target)
    before, files, out = state(target), set((target.data / "log").iterdir()), tmp_path / "q.log"
    out.touch(0o644)
    with application(target):
        done = capture(target.conninfo(), out, 1.5, 10**8)
    assert done.stopped_by == "time" and state(target) == before
    assert set((target.data / "log").iterdir()) > files
    numbers = numbers_in(db, out)
    assert len(numbers) > 50 and numbers == list(range(numbers[0], numbers[-1] + 1))
    assert column(db, "SELECT count(*) FROM queries WHERE raw ~ 'pg_'") == [0]
    assert stat.S_IMODE(out.stat().st_mode) == 0o600 and list(tmp_path.iterdir()) == [out]


def test_it_stops_at_the_size_between_two_records(target, db, tmp_path):
    before = state(target)
    with application(target):
        done = capture(target.conninfo(), tmp_path / "q.log", 60, 5000)
    assert done.stopped_by == "size" and done.seconds < 10 and state(target) == before
    assert 4500 < (tmp_path / "q.log").stat().st_size <= 5000
    assert len(numbers_in(db, tmp_path / "q.log")) == column(db, "SELECT count(*) FROM queries")[0]


def test_ctrl_c_keeps_what_was_logged_even_of_a_connection_that_was_idle(target, tmp_path):
    before = state(target)
    with connected(target) as idle, command(target, tmp_path / "q.log") as process:
        time.sleep(0.3)
        idle.execute("SELECT 'at last'")
        wait_until(
            lambda: any(b"at last" in each.read_bytes() for each in (target.data / "log").iterdir())
        )
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert "stopped early. The settings are as they were" in process.stdout.read()
        assert process.wait() == 0
    assert "at last" in (tmp_path / "q.log").read_text()
    wait_until(lambda: state(target) == before, 2)


def test_the_server_restores_the_settings_after_kill_9(target, tmp_path):
    before = state(target)
    with command(target, tmp_path / "q.log") as process:
        assert state(target) != before
        process.kill()
    wait_until(lambda: state(target) == before, 5)


def test_the_server_restores_the_settings_if_the_client_falls_silent(target, tmp_path):
    before = state(target)
    with command(target, tmp_path / "q.log", "--seconds", "0.5") as process:
        os.kill(process.pid, signal.SIGSTOP)
        assert state(target) != before
        wait_until(lambda: state(target) == before, 10)


@pytest.mark.parametrize("loss", ["both connections", "the waiting one", "a restart"])
def test_the_settings_come_back_after_a_lost_connection(target, tmp_path, loss):
    before = state(target)
    with command(target, tmp_path / "q.log") as process:
        if loss == "a restart":
            target.stop()
            target.start()
        else:
            which = "wait_event = 'advisory'" if loss == "the waiting one" else "TRUE"
            ours = f"FROM pg_stat_activity WHERE application_name = 'spoor' AND {which}"
            run(target, f"SELECT pg_terminate_backend(pid) {ours}")
        assert "the connection was lost" in process.stdout.read() and process.wait() == 1
    wait_until(lambda: state(target) == before, 2)


def test_the_next_capture_restores_what_a_killed_client_and_script_left(target, tmp_path):
    before = state(target)
    ours = "FROM pg_stat_activity WHERE application_name = 'spoor'"
    with command(target, tmp_path / "q.log") as process:
        os.kill(process.pid, signal.SIGSTOP)
        run(target, f"SELECT pg_terminate_backend(pid, 5000) {ours} AND wait_event = 'advisory'")
    wait_until(lambda: not run(target, f"SELECT {ours}").fetchall())
    assert state(target) != before
    capture(target.conninfo(), tmp_path / "next.log", 0.1, 10**6)
    wait_until(lambda: state(target) == before, 2)


def test_a_second_capture_is_refused_from_any_database(target, tmp_path):
    before = state(target)
    with command(target, tmp_path / "first.log"):
        during = state(target)
        with pytest.raises(SpoorError, match="another capture is running"):
            capture(target.conninfo("template1"), tmp_path / "second.log", 0.1, 10**6)
        assert state(target) == during
    wait_until(lambda: state(target) == before, 5)


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        ("ALTER SYSTEM SET work_mem = '63MB'", "work_mem"),
        ("ALTER SYSTEM SET enable_seqscan = off", "enable_seqscan"),
        ("ALTER SYSTEM RESET temp_file_limit", "temp_file_limit"),
    ],
)
def test_somebody_elses_pending_edit_is_not_applied(target, tmp_path, edit, named):
    spellings = [
        "temp_file_limit = '1GB'",
        "enable_sort = yes",
        "random_page_cost = '1.10'",
        "DateStyle = 'iso,mdy'",
    ]
    run(target, *(f"ALTER SYSTEM SET {each}" for each in spellings))
    reload(target)
    run(target, edit)
    before = state(target)
    with pytest.raises(SpoorError, match=rf"not in effect, or errors: {named}\.\n"):
        capture(target.conninfo(), tmp_path / "q.log", 0.1, 10**6)
    assert state(target) == before and not any(tmp_path.iterdir())


def steps(error, number):
    step = str(error.value).split(f"\n{number}. ")[1].split(f"\n{number + 1}. ")[0]
    return [line.strip() for line in step.splitlines() if line.startswith("     ")]


def test_without_rights_the_printed_steps_work_and_undo_themselves(target, tmp_path):
    run(target, "CREATE ROLE developer LOGIN")
    developer, before = make_conninfo(target.conninfo(), user="developer"), state(target)
    with pytest.raises(SpoorError, match="A capture needs a superuser") as error:
        capture(developer, tmp_path / "q.log", 1, 10**6)
    assert state(target) == before
    run(target, *steps(error, 1))
    wait_until(lambda: run(target, "SHOW log_min_duration_statement").fetchone() == ("0",))
    assert not capture(target.conninfo(), tmp_path / "q.log", 0.1, 10**6).changed_settings
    run(target, *steps(error, 3))
    wait_until(lambda: state(target)[0] == before[0])

    run(target, "CREATE ROLE rds_superuser")
    with pytest.raises(SpoorError, match="Amazon RDS") as error:
        capture(developer, tmp_path / "q.log", 1, 10**6)
    assert (
        "ParameterValue=0," in steps(error, 1)[0] and "ParameterValue=2000," in steps(error, 3)[0]
    )


def test_without_a_collector_nothing_changes(server, tmp_path):
    before = state(server)
    with pytest.raises(SpoorError, match="logging_collector") as error:
        capture(server.conninfo(), tmp_path / "q.log", 1, 10**6)
    assert steps(error, 3) == [
        "ALTER SYSTEM RESET log_min_duration_statement;",
        "SELECT pg_reload_conf();",
    ]
    assert state(server) == before and not any(tmp_path.iterdir())
