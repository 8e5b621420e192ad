"""spoor jobs"""

import click
from tabulate import tabulate

from pg_spoor.base.progress import say
from pg_spoor.base.queries import Row, rows, value
from pg_spoor.commands import db_option, local_option
from pg_spoor.local import jobs as local_jobs
from pg_spoor.local.workspace import Workspace
from pg_spoor.server.connections import connect

RUNS = """
SELECT job, started_at::timestamptz(0), duration::interval(1), status, rows, measure,
       quality, previous_quality AS previous, error
FROM spoor.job_runs
"""
OUT_OF_REACH = """
SELECT name, CASE owner WHEN current_user THEN 'with --local'
                        ELSE 'on a connection of ' || quote_literal(owner) END
FROM spoor.jobs
WHERE next_run < now() - interval '1 hour' AND last_status IS DISTINCT FROM 'running'
  AND (owner <> current_user OR runner = 'spoor jobs run --local' AND NOT %s)
"""


@click.group("jobs")
def command() -> None:
    """Run and inspect the jobs that spoor.create_job defines."""


@command.command()
@click.argument("job", required=False)
@local_option
@db_option
def run(job: str | None, local: bool, db: str | None) -> None:
    """Run your jobs that are due, or JOB now. Exits with 1 if one fails."""
    with connect(db) as conn, Workspace() as workspace:
        last = value(conn, "SELECT coalesce(max(run), 0) FROM spoor.job_runs")
        if job is None:
            if local:
                local_jobs.run_due_jobs(conn, workspace)
            else:
                conn.execute("CALL spoor.run_due_jobs()")
            for name, runs in conn.execute(OUT_OF_REACH, [local]):
                say(f"Job {name!r} is overdue. It runs only {runs}.")
        elif local:
            local_jobs.run_job(conn, workspace, job)
        else:
            conn.execute("CALL spoor.run_job(%s)", [job])
        ours = """WHERE run > %s AND started_by = %s AND status <> 'running'
            AND job IN (SELECT name FROM spoor.jobs WHERE owner = current_user) ORDER BY run"""
        done = rows(conn, RUNS + ours, [last, "run_due_jobs" if job is None else "run_job"])
    _show(done)
    if any(each["status"] == "failed" for each in done):
        raise SystemExit(1)


@command.command("list")
@db_option
def list_jobs(db: str | None) -> None:
    """List your jobs."""
    query = """SELECT name, owner, action, schedule, runner, last_status, next_run
        FROM spoor.jobs ORDER BY name"""
    with connect(db) as conn:
        _show(rows(conn, query))


@command.command()
@click.argument("job", required=False)
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True)
@db_option
def history(job: str | None, limit: int, db: str | None) -> None:
    """Show the latest runs of your jobs, or of JOB."""
    with connect(db) as conn:
        latest = "WHERE job = coalesce(%s, job) ORDER BY run DESC LIMIT %s"
        _show(rows(conn, RUNS + latest, [job, limit]))


def _show(found: list[Row]) -> None:
    """Nothing for no rows, so that cron sends no mail when nothing was due."""
    if found:
        click.echo(tabulate(found, headers="keys", floatfmt=".3f"))
