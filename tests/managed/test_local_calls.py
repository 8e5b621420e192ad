"""A call gives the same with --local as on the server, and only the columns that it reads are copied."""

import json
import os
import re
import signal
import threading

import psycopg
import pytest
from click.testing import CliRunner
from generated import QueryLog
from kinds import EVENTS, KINDS, NGRAMS, POINTS, REQUESTS
from pooled_support import create_pooled
from psycopg import errors
from support import column, user_tables, wait_until

from pg_spoor.base.errors import SpoorError
from pg_spoor.base.queries import call, result, value
from pg_spoor.cli import spoor as cli
from pg_spoor.loader import load
from pg_spoor.local import calls
from pg_spoor.local.workspace import PREFIX, Workspace
from pg_spoor.readers.records import Options
from pg_spoor.server.connections import open_connection

APP = f"""
    CREATE SCHEMA "My App"; SET search_path = "My App"; SET timezone = 'Asia/Kathmandu';
    CREATE TABLE "Clicks 100%" AS
    SELECT md5(id::text)::uuid AS click, 'user ' || actor AS "userId", to_timestamp(ts * 100) AS created_at,
           event AS event_name, session AS visit, 'secret' AS email, actor % 2 AS plan, '{{}}'::jsonb AS tags
    FROM ({EVENTS.format(rows=300)}) AS events;
    ALTER TABLE "Clicks 100%" ADD PRIMARY KEY (click)
"""
CLICKS = {"source": '"Clicks 100%"'}
FOUND = CLICKS | {"sessions": "found"}
USUAL = "click userId created_at event_name"


@pytest.fixture
def same(db, workspace, capsys):
    """Makes a call both ways and compares. `copied` is the columns of the source that may leave."""

    def state(arguments):
        output = arguments.get("output")
        shape = "SELECT spoor._column_signature(%s), spoor._local_record(%s)"
        return output and (
            db.execute(f"SELECT * FROM {output} ORDER BY 1, 2", prepare=False).fetchall(),
            db.execute(shape, [output, output]).fetchall(),
        )

    def check(function, copied, **arguments):
        with db.transaction(force_rollback=True):
            expected = call(db, function, **arguments), state(arguments)
        capsys.readouterr()
        found = calls.run(db, workspace, function, arguments)
        said = capsys.readouterr().err
        assert (found, state(arguments)) == expected, function
        (columns,) = re.findall(rf"{re.escape(arguments['source'])} to this machine: (.*)", said)
        assert set(columns.split(", ")) == set(copied.split()), function
        return found

    return check


@pytest.mark.slow
def test_events_by_their_usual_names(db, same):
    db.execute(APP)
    same("sessionize", USUAL, **CLICKS, output="found", timeout="5 min")
    same("train_sessions", USUAL + " visit", model="s", **CLICKS, labels="visit", method="entropy")
    same("sessionize", USUAL, **CLICKS, output="again", model="s")
    same("evaluate_sessions", "click userId created_at visit", **FOUND, truth="visit")
    same("train_ngrams", USUAL, model="n", **FOUND)
    assert same("update_ngrams", USUAL, model="n", **FOUND)[0]["version"] == 2
    same("surprisals", USUAL, model="n", **FOUND, output="odd")
    same("funnel", USUAL + " plan", **FOUND, steps=["task 0 step 0", "task 0 step 1"], segment="plan")  # fmt: skip
    same("retention", USUAL, **CLICKS, period="1 day")
    assert user_tables(db) == {"Clicks 100%", "found", "again", "odd"}


@pytest.mark.python
def test_kernels_over_sessions(db, same):
    db.execute(APP)
    call(db, "sessionize", **CLICKS, output="found", timeout="5 min")
    same("frequent_sequences", USUAL, **FOUND, min_support=0.1)
    same("frequent_itemsets", USUAL, **FOUND, min_support=0.1)
    same("frequent_itemsets", "visit event_name", **CLICKS, min_support=0.1, basket="visit", item="event_name")  # fmt: skip
    same("train_baskets", "visit event_name", model="b", **CLICKS, basket="visit", item="event_name")  # fmt: skip
    same("train_embeddings", "click created_at event_name", model="e", **FOUND, dimensions=4, threads=1)  # fmt: skip
    same("embed_sessions", "click created_at event_name", model="e", **FOUND, output="vectors")


def test_a_classifier_keeps_an_enum_label_and_reads_no_label_to_predict(db, same):
    db.execute(f"""
        CREATE TYPE side AS ENUM ('class 1', 'class 0'); CREATE DOMAIN length AS float8;
        CREATE TABLE points AS SELECT id, label::side, x::length, y, 'secret' AS email, now() AS seen
        FROM ({POINTS.format(rows=100)}) AS points""")
    given = {"model": "m", "source": "points"}
    same("train_bkm", "id label x y", **given, label="label", features="{x,y}", k=1)
    same("predict", "id x y", **given, output="guesses")
    same("confusion_matrix", "id label x y", **given)


@pytest.mark.python
def test_a_pooled_query_log_is_linked_and_a_timeout_needs_no_statements(db, same):
    create_pooled(db, "log", requests=120)
    given = {"source": "log", "output": "found", "replace": True}
    (found,) = same("sessionize", "id actor ts event raw duration_ms tags", **given)
    assert found["method"] == "linked"
    same("sessionize", "id actor ts event duration_ms", **given, timeout="1 s")


@pytest.mark.python
def test_a_query_log_is_joined_with_its_requests(db, same, tmp_path):
    log = QueryLog(requests=100, planted="loop")
    load(db, [log.write(tmp_path / "queries")], "log", Options())
    load(db, [log.write_requests(tmp_path / "requests")], "hits", Options())
    links = "id actor ts event raw parameters tags duration_ms db_user database application failed"
    same("sessionize", links, source="log", output="found", requests="hits")
    statements = f"{links} plan_ms prepared error"
    assert same("endpoints", statements, source="log", requests="hits")
    assert same("findings", statements, source="log", sessions="found")
    same("completeness", statements, source="log")


@pytest.mark.slow
def test_a_classifier_chooses_among_the_same_columns(db, same):
    db.execute(f"""CREATE TABLE points AS SELECT id, label, x, date '2026-01-01' + id % 30 AS day
                   FROM ({POINTS.format(rows=100)}) AS points""")
    given = {"model": "m", "source": "points"}
    same("train_bkm", "id label x day", **given, label="label", engine="sql")
    same("drift", "id label x", **given)


def test_the_allow_list_goes_along(db, workspace):
    call(db, "allow_address", network="192.0.2.0/24", note="office")
    with workspace.borrowed_by(db) as local:
        assert column(local, "SELECT note FROM spoor.allowed_addresses") == ["office"]


def test_bots_are_judged_by_your_own_rules(db, same):
    db.execute(f"CREATE TABLE hits AS SELECT *, 'secret' AS cookie FROM ({REQUESTS.format(rows=100)}) AS hits")  # fmt: skip
    db.execute("ANALYZE hits")
    call(db, "set_bot_rule", name="styles", pattern="a[.]css", weight=20)
    logged = "id ts actor event ip method path status bytes referrer user_agent"
    assert same("judge_visitors", logged, source="hits", output="judged")[0]["suspects"] == 10
    same("sessionize", "id ts actor event", source="hits", output="visits")


def test_a_view_without_ids_counts_for_its_table(db, same):
    NGRAMS.create(db, rows=100)
    db.execute("CREATE VIEW plain AS SELECT actor, ts, event FROM source")
    same("sessionize", "actor ts event", source="plain", output="found", timeout="2.5 s")
    same("train_ngrams", "actor ts event", model="m", source="plain", sessions="found")
    learnt = value(db, "SELECT learnt FROM spoor._model_versions")
    assert learnt["public.source"] == learnt["public.plain"] != {}


def test_a_failed_call_changes_nothing_and_names_its_cause(db, workspace, capsys):
    NGRAMS.create(db, rows=100)
    db.execute("CREATE TABLE old AS SELECT 1 AS kept")
    given = {"source": "source", "output": "old", "timeout": "2.5 s"}
    refused_at_once = [
        ("sessionize", given, "already exists"),
        ("sessionize", given | {"output": "source", "replace": True}, "overwrite the source"),
        ("sessionize", given | {"output": "pg_temp.found"}, "would be lost"),
        ("sessionize", given | {"source": "lost"}, '"lost" does not exist'),
        ("predict", {"model": "lost", "source": "source", "output": "o"}, "no model 'lost'"),
        ("drop_model", {"model": "m"}, "own records"),
        ("update_sessions", {"source": "source", "output": "o", "model": "m"}, "own records"),
    ]
    for function, arguments, cause in refused_at_once:
        with pytest.raises(psycopg.Error, match=cause):
            calls.run(db, workspace, function, arguments)
    assert "Copied" not in capsys.readouterr().err
    with pytest.raises(SpoorError, match=r"no column who\nIts columns are id, actor, ts, event, session"):  # fmt: skip
        calls.run(db, workspace, "sessionize", given | {"replace": True, "actor": "who"})
    db.execute("CREATE VIEW needs_old AS TABLE old")
    with pytest.raises(errors.DependentObjectsStillExist):
        calls.run(db, workspace, "sessionize", given | {"replace": True})
    assert user_tables(db) == {"source", "old"}
    assert column(db, "TABLE old") == [1]


def test_ctrl_c_leaves_nothing_on_either_side(db, request):
    # A test run that was started in the background ignores the signal.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    db.execute(f"CREATE VIEW slow AS SELECT * FROM ({EVENTS.format(rows=100)}) AS e WHERE pg_sleep(id / 50) IS NOT NULL")  # fmt: skip
    databases = f"SELECT datname FROM pg_database WHERE starts_with(datname, '{PREFIX}')"
    before = column(db, databases)

    def interrupt():
        with psycopg.connect(db.info.dsn, autocommit=True) as watcher:
            asleep = (
                "SELECT count(*) FROM pg_stat_activity WHERE pid = %s AND wait_event = 'PgSleep'"
            )
            wait_until(lambda: value(watcher, asleep, [pid]))
        os.kill(os.getpid(), signal.SIGINT)

    remote = open_connection(db.info.dsn)
    pid = remote.info.backend_pid
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt), remote, Workspace() as own:
        calls.run(remote, own, "train_ngrams", {"model": "m", "source": "slow"})
    assert set(column(db, databases)) <= set(before)
    assert (user_tables(db), column(db, "SELECT name FROM spoor.models")) == (set(), [])


def test_a_killed_commands_database_goes_and_a_living_ones_stays(db, workspace, server):
    abandoned = PREFIX + "0" * 32
    with psycopg.connect(server.conninfo(), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {abandoned} TEMPLATE template0")
        with workspace.borrowed_by(db) as living, Workspace() as later, later.borrowed_by(db):
            databases = column(admin, "SELECT datname FROM pg_database")
            assert living.info.dbname in databases
            assert abandoned not in databases


@pytest.mark.slow
def test_the_command_reads_values_and_copies_only_with_the_flag(db, tmp_path):
    def run(*words, status=0):
        done = CliRunner().invoke(cli, ["run", *words, "--db", db.info.dsn], catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    NGRAMS.create(db, rows=100)
    done = run("sessionize", "source=source", "output=s", "actor=NULL", "timeout=1 day", "--json")
    assert '"sessions": 1,' in done.stdout
    assert "Copied" not in done.output
    run("train_ngrams", "model=m", "source=source")
    (tmp_path / "m.json").write_text(run("export_model", "model=m").stdout)
    assert (
        run("import_model", "model=copy", "--read", f"exported={tmp_path}/m.json").stdout == "1\n"
    )
    assert result(db, "export_model", model="copy") == result(db, "export_model", model="m")
    cut_short = run("import_model", "model=copy", 'exported={"kind": "ngr', status=2)
    assert "exported is not valid JSON" in cut_short.output

    steps = "steps=task 0 step 0, task 0 step 1"
    run("funnel", "source=source", steps, "--into", "here")
    assert "Copied 100 rows" in run("funnel", "source=source", steps, "--into", "there", "--local").stderr  # fmt: skip
    assert db.execute("TABLE here").fetchall() == db.execute("TABLE there").fetchall() != []

    assert "did you mean sessionize" in run("sessionise", status=2).output
    assert "sessionize needs output" in run("sessionize", "source=source", status=2).output
    assert "no argument 'table'" in run("sessionize", "table=source", status=2).output
    assert "as NAME=VALUE" in run("sessionize", "source=>source", status=2).output


def report_here_and_there(db, tmp_path, *options):
    """Writes a report without --local and one with it, and gives what the second run said."""
    for folder, flags in (("here", []), ("there", ["--local"])):
        given = ["analyze", *options, "--db", db.info.dsn, "--out", tmp_path / folder, *flags]
        done = CliRunner().invoke(cli, given, catch_exceptions=False)
        assert done.exit_code == 0, done.output
    return done.stderr


def test_a_breakdown_and_own_sessions_are_the_same_with_local(db, tmp_path):
    db.execute("""
        CREATE TABLE t AS SELECT n AS id, n % 3 AS actor, to_timestamp(n) AS ts, n / 12 AS "Visit",
            chr(97 + n % 4) AS event, n % 3 = 0 AS "Is Paid", 'secret' AS email
        FROM generate_series(0, 59) AS n
    """)
    options = ["--table", "t", "--funnel", "a,b", "--by", "Is Paid", "--session", "Visit"]
    options += ["--since", "1970-01-01 00:00:12"]
    said = report_here_and_there(db, tmp_path, *options)
    assert "Is Paid" in said and "email" not in said
    for name in ("sessions.csv", "dropouts.csv", "summary.json"):
        assert (tmp_path / "here" / name).read_text() == (tmp_path / "there" / name).read_text()
    summary = json.loads((tmp_path / "there/summary.json").read_text())
    assert (summary["sessions"], summary["outside"]) == (12, 12)
    assert [group["reached"] for group in summary["funnel_by"]] == [[2, 2], [1, 1]]


@pytest.mark.slow
def test_a_report_is_the_same_with_local(db, tmp_path):
    db.execute(APP)
    options = ["--table", '"My App"."Clicks 100%"', "--timeout", "5 min"]
    said = report_here_and_there(db, tmp_path, *options)
    assert "to this machine: userId, created_at, event_name\n" in said
    for name in ("sessions.csv", "summary.json"):
        assert (tmp_path / "here" / name).read_text() == (tmp_path / "there" / name).read_text()


def test_without_python_every_kernel_names_the_way_out(db):
    db.execute("""CREATE OR REPLACE FUNCTION spoor._has_python() RETURNS boolean LANGUAGE sql AS 'SELECT FALSE'""")  # fmt: skip
    for kind in (kind for kind in KINDS if kind.needs_python):
        kind.create(db, kind.name, rows=100)
        with pytest.raises(errors.FeatureNotSupported, match="spoor run --local"):
            kind.train(db, kind.name, kind.name)
