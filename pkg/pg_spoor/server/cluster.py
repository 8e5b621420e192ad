"""Creates, starts and stops the embedded server's cluster."""

import hashlib
import os
import shlex
import shutil
import time
from pathlib import Path
from urllib.parse import quote

import platformdirs
import psutil
from filelock import FileLock
from psycopg.conninfo import make_conninfo

from pg_spoor.base.errors import ServerError
from pg_spoor.server.account import server_account
from pg_spoor.server.runtime import POSTGRES_MAJOR, ensure_runtime

SUPERUSER = "postgres"
PORT = 5432
# A socket's path has about 100 bytes, of which its file name takes 19.
LONGEST_SOCKET_FOLDER = 80
START_SECONDS = 120
SETTINGS = """
listen_addresses = ''
shared_buffers = 256MB
work_mem = 64MB
maintenance_work_mem = 256MB
temp_buffers = 128MB
max_wal_size = 4GB
wal_level = minimal
max_wal_senders = 0
timezone = 'UTC'
log_timezone = 'UTC'
"""


def default_home() -> Path:
    if home := os.environ.get("SPOOR_HOME"):
        return Path(home).expanduser()
    # Root's own home is closed to the account that the server runs as.
    if os.geteuid() == 0:
        return Path("/var/lib/pg_spoor")
    return platformdirs.user_data_path("pg_spoor")


class EmbeddedServer:
    """A cluster under `home`. `programs` names another PostgreSQL's bin folder to run it with."""

    def __init__(self, home: Path, programs: Path | None = None) -> None:
        self.home = home.resolve()
        self.runtime = self.home / f"postgresql-{POSTGRES_MAJOR}"
        self.programs = programs or self.runtime / "bin"
        self.data = self.home / "cluster/data"
        self.log = self.home / "cluster/server.log"
        self._account = server_account()
        self._lock = FileLock(self.home / "server.lock")

    @property
    def socket_folder(self) -> Path:
        folder = os.fsencode(self.data.parent)
        if len(folder) <= LONGEST_SOCKET_FOLDER and b"," not in folder:
            return self.data.parent
        return Path(f"/tmp/pg_spoor-{hashlib.sha256(folder).hexdigest()[:16]}")

    def conninfo(self, dbname: str = "postgres") -> str:
        """The empty hostaddr keeps PGHOSTADDR and PGSERVICE from leading a client elsewhere."""
        return make_conninfo(
            host=str(self.socket_folder), hostaddr="", port=PORT, user=SUPERUSER, dbname=dbname
        )

    def sqlalchemy_url(self) -> str:
        host = quote(str(self.socket_folder))
        return f"postgresql+psycopg://{SUPERUSER}@/postgres?host={host}&port={PORT}"

    def start(self) -> None:
        """Do whatever is still needed for the server to accept connections."""
        self.home.mkdir(parents=True, exist_ok=True)
        with self._lock:
            if not self.is_running():
                self._account.admit(self.home)
                if self.programs.parent == self.runtime:
                    ensure_runtime(self.runtime)
                self._account.claim(self.data.parent)
                self._account.claim(self.socket_folder)
                if not self.data.exists():
                    self._create_cluster()
                self._launch()
            self._await_ready()

    def stop(self) -> bool:
        """Stop the server, and say whether it was running."""
        if not self.data.exists():
            return False
        with self._lock:
            running = self.is_running()
            if running:
                self._run("pg_ctl", "stop", "--pgdata", self.data, "--mode", "fast")
            return running

    def is_running(self) -> bool:
        """After a crash or a reboot, the pid file may name some other program."""
        try:
            process = psutil.Process(int(self._pid_file()[0]))
            return process.name() == "postgres" and Path(process.cwd()) == self.data
        except (IndexError, ValueError, psutil.Error):
            return False

    def _pid_file(self) -> list[str]:
        try:
            return (self.data / "postmaster.pid").read_text(errors="replace").splitlines()
        except FileNotFoundError:
            return []

    def _create_cluster(self) -> None:
        draft = self.data.with_name("data.new")
        shutil.rmtree(draft, ignore_errors=True)
        # Trust is safe here: the only way in is a socket in a folder of mode 0700.
        options = ["--auth=trust", "--encoding=UTF8", "--locale=C", f"--username={SUPERUSER}"]
        self._run("initdb", "--pgdata", draft, *options)
        with (draft / "postgresql.conf").open("a") as settings:
            settings.write(SETTINGS)
        draft.rename(self.data)

    def _launch(self) -> None:
        (self.data / "postmaster.pid").unlink(missing_ok=True)
        (self.socket_folder / f".s.PGSQL.{PORT}.lock").unlink(missing_ok=True)
        options = shlex.join(["-k", str(self.socket_folder), "-p", str(PORT)])
        self._run("pg_ctl", "start", "--pgdata", self.data, "--log", self.log, "-o", options)

    def _await_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while [line.strip() for line in self._pid_file()[7:8]] != ["ready"]:
            if time.monotonic() > deadline or not self.is_running():
                raise ServerError(f"the embedded server did not become ready; see {self.log}")
            time.sleep(0.05)

    def _run(self, program: str, *arguments: str | Path) -> None:
        result = self._account.run([self.programs / program, *arguments], self.programs)
        if result.returncode:
            raise ServerError(f"{program} failed: {result.stderr.strip()}\nSee also {self.log}")
