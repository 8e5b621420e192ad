"""Outputs of sessionize that release 0.1.0 wrote, or that came back from a dump."""

import gzip
import subprocess
from pathlib import Path

import pytest
from psycopg import errors
from support import column

from pg_spoor.base.queries import call
from pg_spoor.installation import installer

DUMP = Path(__file__).parent.parent / "inputs/formats/0.1.0.sql.gz"


@pytest.mark.slow
@pytest.mark.superuser
def test_an_old_output_is_still_updated_and_only_from_its_source(bare_db, server):
    info = bare_db.info
    where = ["-h", info.host, "-p", str(info.port), "-U", info.user, "-d", info.dbname]
    psql = [server.programs / "psql", *where, "-q1", "-v", "ON_ERROR_STOP=1", "-f-"]
    subprocess.run(psql, input=gzip.decompress(DUMP.read_bytes()), check=True)
    installer.install(bare_db, warm=False)
    sessions = "SELECT session FROM hidden_out ORDER BY id"
    before = column(bare_db, sessions)
    given = {"output": "hidden_out", "model": "hidden", "engine": "sql"}
    # As after a restore, the record's oids are those of another database.
    bare_db.execute("UPDATE spoor._session_outputs SET registry = 1, output = 1")
    with pytest.raises(errors.DuplicateTable, match=r"sessions of public\.hidden"):
        call(bare_db, "update_sessions", source="entropy", **given)
    call(bare_db, "update_sessions", source="hidden", **given)
    assert column(bare_db, sessions) == before
