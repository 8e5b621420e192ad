import os
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from psycopg import errors
from support import column, user_tables, wait_until

from pg_spoor.base.queries import call, value


@pytest.fixture(autouse=True)
def events(db):
    db.execute("CREATE TABLE e AS SELECT n AS id, 1 AS actor, n AS ts FROM generate_series(1, 3) n")


def sessionize(db, **options):
    return call(db, "sessionize", **{"source": "e", "output": "s", "timeout": "5 s"} | options)


def test_output_goes_where_create_table_would_put_it(db):
    db.execute('CREATE SCHEMA "My Schema"; SET search_path = "My Schema", public')
    sessionize(db, output='"a""b"')
    sessionize(db, output="Public.Folded")
    assert value(db, 'SELECT count(*) FROM "My Schema"."a""b", public.folded') == 9


def test_an_existing_output_needs_replace_and_then_keeps_its_views(db):
    sessionize(db)
    db.execute("CREATE VIEW v AS SELECT DISTINCT session FROM s")
    with pytest.raises(errors.DuplicateTable, match="replace => true"):
        sessionize(db)
    sessionize(db, timeout="0.5 s", replace=True)
    assert sorted(column(db, "TABLE v")) == [1, 2, 3]
    assert user_tables(db) == {"e", "s"}


@pytest.mark.parametrize("source", ["e", "over_e"])
def test_output_cannot_overwrite_the_source(db, source):
    db.execute("CREATE VIEW over_e AS TABLE e")
    with pytest.raises(errors.InvalidParameterValue, match="overwrite the source"):
        sessionize(db, source=source, output="e", replace=True)


def test_a_failed_call_leaves_the_old_output_whole(db):
    sessionize(db)
    db.execute("INSERT INTO e VALUES (1, 1, 9)")
    with pytest.raises(errors.UniqueViolation):
        sessionize(db, replace=True)
    assert column(db, "SELECT session FROM s") == [1, 1, 1]
    assert user_tables(db) == {"e", "s"}


def test_a_missing_column_is_named_along_with_those_that_exist(db):
    with pytest.raises(errors.UndefinedColumn, match=r"(?s)no column who.*id, actor, ts"):
        sessionize(db, actor="who")


def test_training_again_makes_a_new_current_version(db):
    for timeout in ("1 s", "2 s"):
        call(db, "train_sessions", model="it's", source="e", timeout=timeout)
    models = db.execute("SELECT name, version, summary -> 'timeout' FROM spoor.models").fetchall()
    assert models == [("it's", 2, 2)]
    call(db, "drop_model", model="it's")
    assert value(db, "SELECT count(*) FROM spoor._model_versions") == 0
    with pytest.raises(errors.UndefinedObject, match="no model"):
        call(db, "drop_model", model="it's")


def test_a_name_belongs_to_one_kind_of_model(db):
    call(db, "train_sessions", model="m", source="e", timeout="1 s")
    with pytest.raises(errors.WrongObjectType, match="sessions model"):
        call(db, "train_ngrams", model="m", source="e", event="ts")


def test_replace_never_deletes_rows_that_refer_to_the_output(db):
    sessionize(db)
    db.execute("""
        ALTER TABLE s ADD PRIMARY KEY (id);
        CREATE TABLE notes (id int REFERENCES s ON DELETE CASCADE); INSERT INTO notes VALUES (1)
    """)
    with pytest.raises(errors.DependentObjectsStillExist, match="refer to it"):
        sessionize(db, replace=True)
    assert column(db, "TABLE notes") == [1]


@pytest.mark.python
def test_a_new_release_clears_only_kernel_folders_that_lie_unused(db, server):
    db.execute("SELECT spoor._load_kernels()")
    stale, recent = (server.data / "pgsql_tmp_spoor" / name for name in ("stale", "recent"))
    for folder in (stale, recent):
        folder.mkdir()
        shutil.chown(folder, server.data.owner())
    os.utime(stale, (0, 0))
    loader = value(db, "SELECT pg_get_functiondef('spoor._load_kernels'::regproc)")
    db.execute(loader.replace('"pgsql_tmp_spoor" / "', '"pgsql_tmp_spoor" / "next-', 1))
    db.execute("SELECT spoor._load_kernels()")
    assert (stale.exists(), recent.exists()) == (False, True)


def test_replace_refuses_every_table_that_the_call_reads(db):
    sessionize(db)
    db.execute("""
        CREATE TABLE tuning AS SELECT *, id AS truth FROM e;
        CREATE VIEW over_s AS TABLE s;
        CREATE FUNCTION rows_of_e() RETURNS SETOF e LANGUAGE plpgsql
        AS 'BEGIN RETURN QUERY TABLE public.e; END';
        CREATE VIEW hidden AS SELECT * FROM rows_of_e();
        SELECT spoor.train_ngrams('m', 'e', event => 'ts')
    """)
    for query in [
        "sessionize('e', 'tuning', replace => true, labels => 'truth', development => 'tuning')",
        "surprisals('m', 'e', 's', replace => true, sessions => 'over_s')",
        "sessionize('hidden', 'e', replace => true, timeout => '5 s')",
    ]:
        with pytest.raises(errors.InvalidParameterValue, match="would overwrite"):
            db.execute(f"SELECT spoor.{query}")


@pytest.mark.parametrize("read", ["one", "other"])
def test_each_of_a_calls_outputs_is_guarded_against_a_read_that_the_catalog_hides(db, read):
    db.execute("CREATE TABLE one AS TABLE e; CREATE TABLE other AS TABLE e")
    with pytest.raises(errors.InvalidParameterValue, match=f"{read} would overwrite"):
        db.execute(f"""
            SELECT spoor._output_table(name, 'public', TRUE, 'e') FROM unnest('{{one, other}}'::text[]) AS name;
            TABLE {read};
            SELECT spoor._write_output('public.one', 'TABLE public.e', TRUE);
            SELECT spoor._write_output('public.other', 'TABLE public.e', TRUE)
        """)


def test_relations_are_followed_only_along_the_links_asked_for(db):
    db.execute("""
        CREATE TABLE child () INHERITS (e); CREATE TABLE grandchild () INHERITS (child);
        CREATE TABLE sibling () INHERITS (e);
        CREATE VIEW inner_view AS TABLE child; CREATE MATERIALIZED VIEW outer_view AS TABLE inner_view
    """)
    query = "SELECT spoor._linked_relations(%s, VARIADIC %s::text[])::text"
    viewed = {"outer_view", "inner_view", "child"}
    for links, expected in [
        (["child"], {"outer_view"}),
        (["view"], viewed),
        (["view", "child"], viewed | {"grandchild"}),
        (["view", "parent"], viewed | {"e"}),
    ]:
        assert set(column(db, query, ["outer_view", links])) == expected


def test_replace_never_truncates_so_an_earlier_snapshot_sees_the_old_rows(db):
    db.execute("INSERT INTO e SELECT n, 1, n FROM generate_series(4, 4000) AS n")
    sessionize(db, engine="sql")
    file = value(db, "SELECT pg_relation_filenode('s')")
    with db.transaction(), psycopg.connect(db.info.dsn, autocommit=True) as reader:
        for _ in range(4):
            sessionize(db, replace=True, engine="sql", timeout="0.5 s")
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
        assert value(db, "SELECT pg_relation_filenode('s')") == file
        db.execute("COMMIT; BEGIN")
        assert reader.execute("SELECT count(*), max(session) FROM s").fetchone() == (4000, 1)


FORCE_ROW_SECURITY = """
CREATE FUNCTION secure() RETURNS event_trigger LANGUAGE plpgsql AS $$
DECLARE made text;
BEGIN
    FOR made IN SELECT object_identity FROM pg_event_trigger_ddl_commands() LOOP
        EXECUTE format('ALTER TABLE %1$s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
                        CREATE POLICY anyone ON %1$s USING (true)', made);
    END LOOP;
END $$;
CREATE EVENT TRIGGER secure ON ddl_command_end WHEN TAG IN ('CREATE TABLE AS') EXECUTE FUNCTION secure()
"""


@pytest.mark.python
def test_a_role_that_may_copy_can_write_under_forced_row_security(db):
    role = f"copier_{uuid.uuid4().hex}"
    db.execute(f"""
        CREATE ROLE {role} IN ROLE pg_read_server_files; SELECT spoor.grant_usage('{role}');
        GRANT ALL ON SCHEMA public TO {role}; GRANT SELECT ON e TO {role};
        {FORCE_ROW_SECURITY}; SET ROLE {role}
    """)
    sessionize(db, engine="python")
    assert column(db, "SELECT session FROM s") == [1, 1, 1]


PAUSE_EVERY_NEW_TABLE = """
CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN IF EXISTS (SELECT FROM pg_stat_progress_copy WHERE pid = pg_backend_pid()) THEN PERFORM pg_sleep(60); END IF;
         RETURN NULL; END $$;
CREATE FUNCTION add_pause() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
    EXECUTE (SELECT format('CREATE TRIGGER pause BEFORE INSERT ON %s EXECUTE FUNCTION public.pause()', object_identity)
             FROM pg_event_trigger_ddl_commands());
END $$;
CREATE EVENT TRIGGER add_pause ON ddl_command_end WHEN TAG IN ('CREATE TABLE AS') EXECUTE FUNCTION add_pause()
"""


@pytest.mark.python
def test_a_backend_that_is_terminated_while_it_copies_leaves_no_file(db, server):
    db.execute(PAUSE_EVERY_NEW_TABLE)
    with psycopg.connect(db.info.dsn, autocommit=True) as doomed, ThreadPoolExecutor() as pool:
        pid = doomed.info.backend_pid
        running = pool.submit(sessionize, doomed, engine="python")
        is_paused = f"SELECT wait_event = 'PgSleep' FROM pg_stat_activity WHERE pid = {pid}"
        wait_until(lambda: value(db, is_paused))
        opened = [file.readlink() for file in Path(f"/proc/{pid}/fd").iterdir()]
        copied = [file for file in opened if "pgsql_tmp_spoor" in file.parts]
        db.execute(f"SELECT pg_terminate_backend({pid}, 10000)")
        assert isinstance(running.exception(), psycopg.Error)
    assert copied
    assert not any(file.exists() for file in copied)
