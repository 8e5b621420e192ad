"""Runs jobs on the embedded server, and notes the runs in their own database."""

import psycopg

from pg_spoor.base.errors import SpoorError, described
from pg_spoor.base.queries import Connection, Row, call, result, rows, value
from pg_spoor.local.calls import carry_out, waiting_transaction, with_version
from pg_spoor.local.workspace import Workspace

# It follows triggers on its source, so it runs where that is.
STAYS = "action = 'update_sessions'"
DUE = f"""
SELECT name FROM spoor.jobs
WHERE owner = current_user AND next_run <= clock_timestamp() AND NOT {STAYS} ORDER BY next_run, name
"""


def run_due_jobs(remote: Connection, workspace: Workspace) -> None:
    for job in rows(remote, DUE):
        _run(remote, workspace, job["name"], only_if_due=True)
    staying = f"""SELECT EXISTS (SELECT FROM spoor.jobs
        WHERE owner = current_user AND next_run <= clock_timestamp() AND {STAYS})"""
    if value(remote, staying):
        remote.execute("CALL spoor.run_due_jobs()")


def run_job(remote: Connection, workspace: Workspace, job: str) -> None:
    if value(remote, f"SELECT EXISTS (SELECT FROM spoor.jobs WHERE name = %s AND {STAYS})", [job]):
        remote.execute("CALL spoor.run_job(%s)", [job])
    else:
        _run(remote, workspace, job, only_if_due=False)


def _run(remote: Connection, workspace: Workspace, job: str, only_if_due: bool) -> None:
    run = result(remote, "_local_start_run", job=job, only_if_due=only_if_due)
    if run is None:
        return
    with waiting_transaction(remote):
        call(remote, "_hold_run", run=run)
        try:
            with remote.transaction():
                outcome = _outcome(remote, workspace, run)
        except (psycopg.Error, SpoorError, OSError) as error:
            if remote.closed:
                raise
            outcome = {"status": "failed", "error": described(error).replace("\n", ". ")}
        call(remote, "_local_finish_run", run=run, outcome=outcome)


def _outcome(remote: Connection, workspace: Workspace, run: int) -> Row:
    plan = result(remote, "_local_plan_run", run=run)
    outcome, version = carry_out(
        remote, workspace, plan, lambda local: result(local, "_local_do_job", job=plan["job"])
    )
    summary = outcome["result"]
    return {**outcome, "result": summary and with_version(summary, version)}
