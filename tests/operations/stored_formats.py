"""Writes this release's stored format to tests/inputs/formats/, with what its models predict.

Run `python tests/operations/stored_formats.py` for a release that adds a migration, and never
again for that release: the files stand for the databases that users have.
"""

import gzip
import re
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parent.parent
sys.path += [str(TESTS), str(TESTS.parent / "benchmarks")]

from harness import scratch_database  # noqa: E402
from kinds import NGRAMS, apply_all, train_all  # noqa: E402
from log_samples import load_hits  # noqa: E402

from pg_spoor.installation import sources  # noqa: E402
from pg_spoor.server import EmbeddedServer, default_home  # noqa: E402
from pg_spoor.server.connections import open_connection  # noqa: E402

# Left out: what only recent servers and clients know, and what only a superuser may restore.
UNPORTABLE = r"(?m)^(\\(un)?restrict |SET transaction_timeout).*\n"
ONLY_SQL = """
DO $$ BEGIN
    EXECUTE (SELECT 'DROP ROUTINE ' || string_agg(p.oid::regprocedure::text, ', ')
             FROM pg_proc p JOIN pg_language l ON l.oid = prolang
             WHERE lanname = 'plpython3u');
    DROP EXTENSION plpython3u;
END $$
"""


def main():
    folder = TESTS / "inputs/formats"
    folder.mkdir(exist_ok=True)
    with scratch_database() as conninfo, open_connection(conninfo) as db:
        kinds = train_all(db)
        NGRAMS.schedule(db, "ngrams", "ngrams")
        db.execute("CALL spoor.run_job('ngrams')")
        db.execute("CREATE VIEW likeliest AS SELECT * FROM spoor.next_events('ngrams', '{}')")
        apply_all(db, kinds)
        load_hits(db, 50)
        db.execute(ONLY_SQL)
        pg_dump = EmbeddedServer(default_home()).programs / "pg_dump"
        dump = subprocess.check_output([pg_dump, "--no-owner", conninfo], text=True)
    path = folder / f"{sources.VERSION}.sql.gz"
    path.write_bytes(gzip.compress(re.sub(UNPORTABLE, "", dump).encode(), mtime=0))
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
