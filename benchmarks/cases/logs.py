"""Generated logs of the size, and real ones cut to it: loading, reports, bots and workloads."""

from functools import partial
from itertools import islice

import sizes
from harness import SHARED_DATA
from xopen import xopen

from cases.bench import Bench, Case, Suite, UnavailableError, select


def first_lines(name: str, bench: Bench) -> None:
    """Makes the file `log`, and loads it."""
    path = SHARED_DATA / f"{name}.log.gz"
    if not path.exists():
        raise UnavailableError(f"{path} is absent")
    with xopen(path, "rb") as file:
        (bench.folder / "log").write_bytes(b"".join(islice(file, bench.size)))
    bench.run("$ spoor load log --table source --db ${db}")


def generated_access_log(bench: Bench) -> None:
    sizes.access_log(bench.size).write(bench.folder / "log")
    bench.run("$ spoor load log --table source --db ${db}")


def generated_query_log(bench: Bench) -> None:
    log = sizes.query_log(bench.size, at_once=3)
    log.write(bench.folder / "log")
    log.write_requests(bench.folder / "hits")
    bench.run("$ spoor load log --table source --db ${db}")


def shapes(folder: str, *names: str) -> dict:
    return {name: partial(first_lines, f"{folder}/{name}") for name in names}


def on_each_row(call: str) -> Case:
    return Case(f"SELECT count(spoor.{call}) FROM ${{source}}", shapes=())


LOAD = "$ spoor load log --table result --db ${db}"
ANALYZE = "$ spoor analyze log --out report --db ${db}"

ACCESS_LOGS = Suite(
    {"generated": generated_access_log}
    | shapes("weblogs", "wordpress_blog_2016", "small_site_2005_2018"),
    [
        Case(LOAD, "GoAccess", 0.5),
        Case(LOAD, "GoAccess", 0.3, "again", before=LOAD),
        Case(ANALYZE, "GoAccess", 2.5),
        select("loads('${source}')", shapes=()),
        on_each_row("path_template(path)"),
        on_each_row("event_template(event)"),
        on_each_row("resource_type(event)"),
        select("agent_kinds(ARRAY(SELECT DISTINCT user_agent FROM ${source}))"),
        select("judge_visitors('${source}', 'result')"),
        select("train_bots('new', '${source}')", shapes=()),
        select("score_bots('${bots}', '${source}', 'result')", shapes=()),
        select("bot_suspects('${visitors}')", shapes=()),
        select("bot_groups('${visitors}')", shapes=()),
        select("bot_blocklist('${visitors}')", shapes=()),
        select("page_views('${source}', '${visitors}', 'result')", shapes=()),
        select("update_blocklist('${source}', 'result', '100 years')", shapes=()),
        Case(
            "$ spoor blocklist --table source --out lists --recent '100 years' --db ${db}",
            shapes=(),
        ),
        Case(
            "SELECT spoor.allow_address('192.0.2.1'), spoor.drop_allowed_address('192.0.2.1')",
            shapes=(),
        ),
        Case(
            "SELECT spoor.set_bot_rule('trap', pattern => '^/trap', weight => 9),"
            " spoor.drop_bot_rule('trap')",
            shapes=(),
        ),
    ],
    {
        "visitors": "SELECT spoor.judge_visitors('${source}', 'visitors')",
        "bots": "SELECT spoor.train_bots('bots', '${source}')",
    },
    {"GoAccess": "$ goaccess log --log-format=COMBINED --no-progress -o goaccess.html"},
)

QUERY_LOGS = Suite(
    {"generated": generated_query_log}
    | shapes(
        "workloads", "wagtail_requests", "redmine", "redmine_pgbouncer", "mediawiki", "vendure"
    ),
    [
        Case(LOAD, "pgBadger", shapes=()),
        Case(ANALYZE, "pgBadger", 0.5),
        Case("$ spoor compare log log --out report --db ${db}", "pgBadger", shapes=()),
        on_each_row("sql_template(raw)"),
        on_each_row("sql_literals(raw)"),
        on_each_row("sql_tags(raw)"),
        select("sessionize('${source}', 'result')", note="default", shapes=()),
        select(
            "sessionize('${source}', 'result', requests => '${hits}')",
            note="with requests",
            shapes=(),
        ),
        select("endpoints('${source}', requests => '${hits}')", shapes=()),
        select("completeness('${source}')", shapes=()),
        select("statements('${source}', '${sessions}')", shapes=()),
        select("findings('${source}', '${sessions}')", shapes=()),
        select(
            "compare_kinds('${source}', '${sessions}',"
            " (SELECT min(ts) + (max(ts) - min(ts)) / 2 FROM source))",
            shapes=(),
        ),
        Case("$ spoor demo --out demo", "start-up", shapes=()),
    ],
    {
        "sessions": "SELECT spoor.sessionize('${source}', 'sessions')",
        "hits": "$ spoor load hits --table hits --db ${db}",
    },
    {"pgBadger": "$ pgbadger -q -f stderr -p '%m [%p] %q%u@%d ' -o pgbadger.html log"},
)
