import gzip
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from log_samples import QUERY_LOGS, hit, logged
from support import INPUTS, column

from pg_spoor.base.errors import InputError
from pg_spoor.loader import load
from pg_spoor.readers.records import Options


def hits(start, stop, path="/a"):
    return "".join(hit(second, path) for second in range(start, stop))


@pytest.fixture
def put(db, tmp_path):
    """Loads each text as a file, and returns the number of new events."""

    def run(*texts, table="t", conn=db):
        paths = [tmp_path / f"{id(conn)}.log.{number}" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(conn, paths, table, Options()).events

    return run


def test_a_line_is_loaded_once_and_identical_lines_are_separate_events(db, put):
    assert put(hit(0) * 3) == 3
    assert put(hit(0) * 3) == 0
    assert put(gzip.compress(hit(0).encode() * 5), hit(0) * 5) == 2
    assert put(hit(0) * 4) == 0
    assert column(db, "SELECT id FROM t ORDER BY id") == [1, 2, 3, 4, 5]
    assert column(db, "SELECT events FROM spoor.loads('t')") == [5]


def test_rotated_files_are_numbered_by_time_in_any_order(db, put):
    assert put(hits(4, 6), "", hits(0, 2), hits(2, 4)) == 6
    assert put(hits(7, 9), hits(4, 7), hits(2, 4)) == 3
    assert column(db, "SELECT id FROM t ORDER BY ts") == list(range(1, 10))


def test_files_that_only_begin_alike_are_both_loaded(put):
    assert put(hits(0, 3), hits(0, 2) + hits(2, 4, "/b")) == 7
    assert put("actor,event\nann,a\n", "actor,event\nann,ab\n", table="u") == 2
    assert put(hits(10, 200), hits(10, 150) + hits(150, 160, "/b")) == 340


def test_a_table_without_times_grows(put):
    rows = "actor,event\n\n\nann,a\n"
    assert (put(rows), put(rows + "ann,b\n"), put(rows + "ann,b\n"), put(rows)) == (1, 1, 0, 0)


def test_an_older_copy_that_ends_within_a_line_adds_nothing(put):
    assert (put(hits(0, 9)), put(hits(0, 5)[:-45])) == (9, 0)


def test_the_last_second_of_a_log_and_the_first_of_the_next_may_have_the_same_statements(put):
    def run(*seconds):
        texts = ["BEGIN", "SELECT $1", "COMMIT"]
        return "".join(logged(n, 41, f"statement: {text}") for n in seconds for text in texts)

    assert (put(run(0, 1)), put(run(1, 2)), put(run(0, 1, 1, 2))) == (6, 6, 0)


GROWING = {
    "access": hits(0, 3, "/café") + '10.0.0.1 - - [03/Mar/2026:10:00:09 +0000] "GET /" 200 1234\n',
    "postgres": (INPUTS / "odd_postgres.log").read_text(),
    "syslog": QUERY_LOGS["syslog"] * 3,
    "csvlog": QUERY_LOGS["csvlog"] * 3,
    "mysql": QUERY_LOGS["mysql-slow"] * 3,
    "table": "actor,event\r\n" + "ann,view\r\n" * 4,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", GROWING)
def test_a_log_loaded_as_it_grows_ends_as_if_loaded_once(db, put, name):
    data = GROWING[name].encode()
    put(data, table="whole")
    cuts = random.Random(name).sample(range(len(data) * 2 // 5, len(data)), 25)
    for cut in [*sorted(cuts), len(data)]:
        put(data[:cut])
    grown, whole = (db.execute(f"TABLE {each} ORDER BY id").fetchall() for each in ("t", "whole"))
    assert grown == whole


def test_a_connection_keeps_its_actor_across_files_and_loads(db, put):
    def run(second):
        return logged(second, 41, "statement: SELECT 1")

    def connect(second):
        return logged(second, 41, "connection authorized: user=app")

    put(run(2) + connect(3) + run(4), run(0))
    put(run(5))
    put(connect(6) + run(7))
    put(connect(6) + run(7) + run(8))
    actors = ["41", "41", "41.2", "41.2", "41.3", "41.3"]
    assert column(db, "SELECT actor FROM t ORDER BY id") == actors


@pytest.mark.parametrize("clear", ["DROP TABLE t", "TRUNCATE t"])
def test_history_goes_with_the_rows(db, put, clear):
    put(hits(0, 3))
    db.execute(clear)
    assert (put(hits(5, 9)), put(hits(0, 3))) == (4, 3)
    assert column(db, "SELECT sum(length(digests)) / 16 FROM spoor._load_digests") == [7]


def test_history_outlasts_a_rename_and_a_pruning(db, put):
    put(hits(0, 50))
    db.execute("ALTER TABLE t RENAME TO u; DELETE FROM u WHERE id <> 3; UPDATE u SET raw = NULL")
    assert put(hits(0, 50), table="u") == 0
    assert put(hits(0, 50), table="t") == 50


def test_a_failed_load_leaves_the_table_and_its_history_as_they_were(db, put):
    put(hits(0, 2))
    cut_short = gzip.compress(hits(10, 9000).encode())[:-9]
    with pytest.raises(InputError, match="cut short"):
        put(hits(0, 4), cut_short)
    assert column(db, "SELECT count(*) FROM t") == [2]
    assert put(hits(0, 4)) == 2


def test_a_table_takes_one_kind_of_input(put):
    put(hits(0, 2))
    with pytest.raises(InputError, match="another kind"):
        put("actor,event\nann,a\n")
    with pytest.raises(InputError, match="different kinds"):
        put(hits(0, 2), QUERY_LOGS["stderr"], table="u")


def test_loads_at_the_same_time_add_a_file_once(db, put):
    def run(_):
        with psycopg.connect(db.info.dsn, autocommit=True) as conn:
            return put(hits(0, 500), conn=conn)

    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(run, range(3))) == [0, 0, 500]


@pytest.mark.superuser
def test_a_role_sees_the_history_of_the_tables_that_it_may_add_to(db, put):
    put(hits(0, 2))
    db.execute("GRANT USAGE ON SCHEMA spoor TO plain_owner")
    db.execute("GRANT CREATE ON SCHEMA public TO plain_owner; SET ROLE plain_owner")
    assert (put(hits(0, 3), table="own"), put(hits(0, 3), table="own")) == (3, 0)
    assert column(db, "SELECT target_name::text FROM spoor._loads") == ["own"]
    assert column(db, "SELECT count(*) FROM spoor._load_digests") == [1]
    db.execute("RESET ROLE; ALTER TABLE t DROP started_at; GRANT ALL ON t TO plain_owner")
    db.execute("SET ROLE plain_owner")
    assert (put(hits(0, 2)), put(hits(0, 5))) == (0, 3)
    db.execute("RESET ROLE")
    assert (put(hits(0, 5)), put(hits(0, 3), table="own")) == (0, 0)


@pytest.mark.slow
@pytest.mark.superuser
def test_history_survives_a_dump_and_restore(db, bare_db, server, put):
    put(hits(0, 3))
    where = [f"--host={db.info.host}", f"--username={db.info.user}"]
    pg_dump = [server.programs / "pg_dump", *where, db.info.dbname]
    dump = subprocess.run(pg_dump, capture_output=True, check=True)
    psql = [server.programs / "psql", "-X", "-v", "ON_ERROR_STOP=1", *where, bare_db.info.dbname]
    subprocess.run(psql, input=dump.stdout, capture_output=True, check=True)
    # In another cluster, the old oid may be that of any table.
    bare_db.execute("CREATE TABLE other (); UPDATE spoor._loads SET target_oid = 'other'::regclass")
    assert put(hits(0, 5), conn=bare_db) == 2
