"""Times every public function and command beside a peer or a scan, on usual and unusual shapes."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click
import psycopg
from cases import baskets, events, logs, points
from cases.bench import Bench, Case, Suite, UnavailableError, Work
from harness import backend_peak_mb, cpu_clock, scratch_database, timings
from psycopg.conninfo import make_conninfo
from tabulate import tabulate

from pg_spoor.cli import spoor as spoor_command
from pg_spoor.server.connections import open_connection

SUITES = {
    "events": events.SUITE,
    "baskets": baskets.SUITE,
    "points": points.SUITE,
    "access logs": logs.ACCESS_LOGS,
    "query logs": logs.QUERY_LOGS,
}
COMMON_PEERS = {
    "scan": "SELECT sum(hash_record(source)) FROM source",
    "copy": "CREATE TABLE result AS TABLE source",
    "start-up": "$ spoor --version",
}
# It takes as long as it is told to.
UNTIMED = {"spoor capture"}
PLAIN_ROLE = (
    "pg_read_all_stats"  # Any will do that every server has, and that may not read its files.
)
PUBLIC_FUNCTIONS = """
SELECT proname FROM pg_proc WHERE pronamespace = 'spoor'::regnamespace AND proname !~ '^_'
"""


@dataclass(frozen=True)
class Options:
    only: str
    budget: float
    limit: int
    cpu: bool
    memory: bool
    plain_role: bool


@dataclass(frozen=True)
class Result:
    name: str
    size: int
    case: Case
    ours: list[float]
    theirs: list[float]
    megabytes: float | None

    @property
    def ratio(self) -> float:
        return min(self.ours) / max(min(self.theirs), 1e-3)

    def __str__(self) -> str:
        ours, theirs = (
            f"{min(times):.3f}" + (f" to {max(times):.3f} s" if times[1:] else " s")
            for times in (self.ours, self.theirs)
        )
        target = f" (target {self.case.target})" if self.case.target else ""
        memory = f", {self.megabytes:.0f} MB" if self.megabytes else ""
        ratio = f"{self.ratio:.2f} times{target}"
        return f"{self.name}: {ratio}; {ours} beside {theirs}{memory}"


def without_a_case() -> list[str]:
    with scratch_database() as conninfo, open_connection(conninfo) as conn:
        public = {name for (name,) in conn.execute(PUBLIC_FUNCTIONS)}
    context = click.Context(spoor_command)
    public |= {f"spoor {name}" for name in spoor_command.list_commands(context)}
    timed = {name for suite in SUITES.values() for case in suite.cases for name in case.subjects}
    return sorted(public - timed - UNTIMED)


def measure(bench: Bench, work: Work, before: str, options: Options) -> list[float]:
    def reset() -> None:
        bench.run("DROP TABLE IF EXISTS result")
        if before:
            bench.run(before)

    bench.prepare(work)
    clock = {"clock": cpu_clock(bench.conn)} if options.cpu else {}
    return timings(lambda: bench.run(work), reset, options.budget, **clock)


def peak_memory(bench: Bench, case: Case) -> float:
    """In a new connection, since a backend's peak never falls."""
    bench.run(f"DROP TABLE IF EXISTS result; {case.before}")
    with open_connection(bench.conninfo) as conn:
        Bench(conn, bench.conninfo, bench.folder, bench.size, {}).run(case.work)
        return backend_peak_mb(conn)


def as_plain_role(conninfo: str) -> str:
    with open_connection(conninfo) as conn:
        conn.execute(f"GRANT ALL ON SCHEMA public TO {PLAIN_ROLE}")
        conn.execute("SELECT spoor.grant_usage(%s)", [PLAIN_ROLE])
    return make_conninfo(conninfo, options=f"-c role={PLAIN_ROLE} -c client_min_messages=warning")


def run_shape(
    suite: Suite, shape: str, cases: dict[str, Case], size: int, options: Options
) -> Iterator[Result | str]:
    """Yields a result for each case, or the reason for a failure."""
    with (
        scratch_database() as database,
        open_connection(
            conninfo := as_plain_role(database) if options.plain_role else database
        ) as conn,
        tempfile.TemporaryDirectory() as folder,
    ):
        inputs = {"source": suite.shapes[shape], **suite.inputs}
        bench = Bench(conn, conninfo, Path(folder), size, inputs)
        conn.execute("SELECT spoor.compile_kernels()")  # So that no case pays for the imports.
        peers, theirs = {**COMMON_PEERS, **suite.peers}, {}
        for name, case in cases.items():
            try:
                bench.prepare("${source}")
                conn.execute(f"SET statement_timeout = '{options.limit} s'")
                if case.peer not in theirs:
                    theirs[case.peer] = measure(bench, peers[case.peer], "", options)
                ours = measure(bench, case.work, case.before, options)
                has_backend = options.memory and not case.work.startswith("$ ")
                megabytes = peak_memory(bench, case) if has_backend else None
                yield Result(name, size, case, ours, theirs[case.peer], megabytes)
            except (UnavailableError, psycopg.errors.InsufficientPrivilege) as error:
                click.echo(f"{name}: skipped, since {error}")
            except psycopg.Error as error:
                yield f"{name}: FAILED: {error.diag.message_primary}"
            except subprocess.CalledProcessError as error:
                yield f"{name}: FAILED: {error.stderr.decode().strip()[-300:]}"


def run_size(size: int, options: Options) -> Iterator[Result | str]:
    for title, suite in SUITES.items():
        for place, shape in enumerate(suite.shapes):
            cases = {
                name: case
                for case in suite.cases
                if place == 0 or case.shapes is None or shape in case.shapes
                if re.search(options.only, name := f"{title} ({shape}): {case.name} [{case.peer}]")
            }
            if cases:
                yield from run_shape(suite, shape, cases, size, options)


def summarise(results: list[Result]) -> None:
    missed = [each for each in results if each.case.target and each.ratio > each.case.target]
    missed.sort(key=lambda each: -each.ratio / each.case.target)
    slowest = sorted(results, key=lambda each: -min(each.ours))
    for title, chosen in (("Furthest from a target", missed), ("Slowest", slowest)):
        table = [(x.name, x.size, min(x.ours), x.ratio, x.case.target) for x in chosen[:15]]
        headers = [title, "rows", "seconds", "ratio", "target"]
        click.echo("\n" + tabulate(table, headers, floatfmt=".2f"))

    smaller: dict[str, Result] = {}
    growth = []
    for each in results:
        if (small := smaller.get(each.name)) and min(small.ours):
            times = min(each.ours) / min(small.ours)
            growth.append((each.name, each.size / small.size, times))
        smaller[each.name] = each
    if faster_than_rows := [row for row in growth if row[2] > 1.3 * row[1]]:
        headers = ["Growing faster than its input", "rows, times", "seconds, times"]
        click.echo("\n" + tabulate(faster_than_rows, headers, floatfmt=".1f"))


@click.command(help=__doc__)
@click.option(
    "--size",
    "sizes",
    multiple=True,
    default=[10_000],
    help="Rows or lines. Repeat it to see growth.",
)
@click.option("--only", default="", metavar="REGEX", help="The cases whose line matches.")
@click.option("--budget", default=0.3, help="Seconds after which a case is not repeated.")
@click.option("--limit", default=300, help="Seconds after which a statement fails.")
@click.option("--cpu", is_flag=True, help="Count CPU time, with the server's, on a busy machine.")
@click.option("--memory", is_flag=True, help="Also measure each backend's peak.")
@click.option("--plain-role", is_flag=True, help="Work as a role that is no superuser.")
def main(sizes: tuple[int, ...], **given: object) -> None:
    options = Options(**given)
    failures = [f"{name}: FAILED: it has no case" for name in without_a_case()]
    results = []
    for size in sorted(sizes):
        click.echo(f"\n{size:,} rows")
        for outcome in run_size(size, options):
            click.echo(outcome)
            (failures if isinstance(outcome, str) else results).append(outcome)
    summarise(results)
    if failures:
        raise SystemExit("\n" + "\n".join(failures))


if __name__ == "__main__":
    main()
