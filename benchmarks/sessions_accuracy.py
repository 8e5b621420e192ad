"""Session F of the default on the recorded logs, beside a timeout tuned on the truth."""

import sys
from pathlib import Path

from harness import scratch_database

from pg_spoor.server.connections import open_connection

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from trace_support import RECORDED_LOGS, load_recorded, session_f, sessionize

with scratch_database() as conninfo, open_connection(conninfo) as db:
    for name, without_labels, with_labels in RECORDED_LOGS:
        with db.transaction(force_rollback=True):
            ts = load_recorded(db, name)
            figures = []
            if without_labels:
                for way, options in [
                    ("tuned timeout", {"method": "timeout", "labels": "session"}),
                    (f"no labels (target {without_labels})", {"engine": "python"}),
                    ("in SQL", {"engine": "sql"}),
                ]:
                    sessionize(db, **options)
                    figures.append(f"{way} {session_f(db):.3f}")
            sessionize(db, labels="known", ts=ts)
            labelled = session_f(db, "second_halves", ts=ts)
            figures.append(f"half labelled (target {with_labels}) {labelled:.3f}")
            print(f"{name}: {'; '.join(figures)}", flush=True)
