"""Servers that a test starts beside the run's own, to change their settings or use their extensions."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from pg_spoor.server import EmbeddedServer

DEBIAN = Path("/usr/lib/postgresql/15/bin")
HYPOPG = Path("/usr/share/postgresql/15/extension/hypopg.control")


@contextmanager
def second_server(programs, settings=""):
    server = EmbeddedServer(Path(tempfile.mkdtemp(prefix="spoor-test-", dir="/tmp")), programs)
    try:
        server.start()
        if settings:
            with (server.data / "postgresql.conf").open("a") as file:
                file.write(settings)
            server.stop()
            server.start()
        yield server
    finally:
        server.stop()
        shutil.rmtree(server.home)
