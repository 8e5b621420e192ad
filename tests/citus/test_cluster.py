"""Where the work runs and the outputs lie on a Citus cluster."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest
from citus_support import COORDINATOR, distribute, rows_to_coordinator, sum_over_workers
from spread_support import (
    SESSIONS,
    assert_same_output,
    create_events,
    create_points,
    on_both,
    table,
)
from support import column, wait_until

from pg_spoor.base.queries import call, value
from pg_spoor.installation import installer

DISTRIBUTION = """
    SELECT colocationid, column_to_column_name(logicalrelid, partkey) FROM pg_dist_partition
    WHERE logicalrelid = %s::regclass
"""
LEFTOVERS = """
    SELECT (SELECT count(*) FROM pg_class WHERE relname ~ '^spoor_[0-9a-f]{32}')
         + (SELECT count(*) FROM spoor._model_versions WHERE model IS NULL AND part_of IS NULL)
"""
PAUSE = timedelta(seconds=0.05)


@pytest.fixture
def db(cluster):
    """`events`, the same as `spread`, and its sessions at a timeout in `expected`."""
    create_events(cluster)
    distribute(cluster, "events", "spread")
    call(cluster, "sessionize", source="events", output="expected", timeout=PAUSE)
    yield cluster
    cluster.execute("RESET ROLE")
    assert value(cluster, LEFTOVERS) == sum_over_workers(cluster, LEFTOVERS) == 0


@pytest.fixture
def role(db):
    name = f"analyst_{uuid.uuid4().hex[:8]}"
    db.execute(f"CREATE ROLE {name} LOGIN")
    call(db, "grant_usage", role=name)
    db.execute(f"GRANT USAGE ON SCHEMA {value(db, 'SELECT current_schema()')} TO {name}")
    db.execute(f"GRANT SELECT ON spread TO {name}")
    yield name
    db.execute("RESET ROLE")
    call(db, "revoke_usage", role=name)
    db.execute(f"DROP OWNED BY {name}")
    db.execute(f"DROP ROLE {name}")


def distribution(db, name):
    return db.execute(DISTRIBUTION, [name]).fetchone()


def sessionize(db, source="spread", output="found", **options):
    call(db, "sessionize", source=source, output=output, timeout=PAUSE, **options)
    return table(db, output, SESSIONS)


def test_outputs_lie_beside_their_source(db):
    create_points(db)
    distribute(db, "points", "spread_points")
    call(db, "train_bkm", model="bkm", source="spread_points", label="kind", k=1)
    call(db, "predict", model="bkm", source="spread_points", output="predicted")
    sessionize(db)
    assert distribution(db, "found") == distribution(db, "spread")
    assert distribution(db, "predicted") == distribution(db, "spread_points")
    joined = "SELECT count(*) FROM {} JOIN {} USING (actor, id)"
    assert value(db, joined.format("predicted", "spread_points")) == 400
    assert value(db, joined.format("found", "spread")) == len(table(db, "events")) - 2


@pytest.mark.parametrize(("key", "name"), [("id", "id"), ("label", "source_label")])
def test_the_distribution_column_is_in_an_output_once(db, key, name):
    create_points(db)
    db.execute("ALTER TABLE points RENAME actor TO label")
    distribute(db, "points", "spread_points", key)
    call(db, "train_bkm", model="bkm", source="spread_points", label="kind", k=1)
    call(db, "predict", model="bkm", source="spread_points", output="predicted")
    assert distribution(db, "predicted") == (distribution(db, "spread_points")[0], name)
    assert column(db, "SELECT DISTINCT label FROM predicted ORDER BY 1") == ["a", "b"]


def test_replacing_keeps_an_outputs_views_and_distributes_one_that_was_not(db):
    db.execute("CREATE TABLE found AS SELECT *, ''::text AS actor FROM expected")
    sessionize(db, replace=True)
    assert distribution(db, "found") == distribution(db, "spread")
    db.execute("CREATE VIEW seen AS TABLE found")
    sessionize(db, replace=True)
    assert table(db, "seen", SESSIONS) == table(db, "expected")


def test_a_temporary_output_and_a_view_as_source(db):
    db.execute("CREATE VIEW seen AS TABLE spread")
    assert sessionize(db, output="pg_temp.found") == table(db, "expected")
    assert sessionize(db, source="seen", output="of_view") == table(db, "expected")


def test_a_view_after_an_explain_in_the_callers_transaction(db):
    db.execute("CREATE VIEW seen AS TABLE spread")
    given = {"method": "entropy", "engine": "sql", "replace": True}
    call(db, "sessionize", source="events", output="expected", **given)
    with db.transaction():
        db.execute("EXPLAIN SELECT 1")
        call(db, "sessionize", source="seen", output="found", **given)
    assert table(db, "found") == table(db, "expected")


def test_rows_from_before_the_table_was_distributed_are_not_read(db):
    db.execute("CREATE TABLE late AS SELECT * FROM events LIMIT 10")
    db.execute("SELECT create_distributed_table('late', 'session')")
    db.execute("DELETE FROM late")
    db.execute("INSERT INTO late SELECT * FROM events WHERE id > 0")
    expected = [row for row in table(db, "expected") if row[1] is not None]
    assert sessionize(db, source="late", engine="python") == expected


def test_a_partitioned_table_with_long_names_full_of_quotes(db):
    name = '"it\'s a ""table"". ' + "x" * 44 + '"'
    db.execute(f"CREATE TABLE {name} (LIKE events) PARTITION BY RANGE (id)")
    db.execute(f'ALTER TABLE {name} RENAME actor TO "who\'s ""it"""')
    db.execute(f"CREATE TABLE early PARTITION OF {name} FOR VALUES FROM (0) TO (300)")
    db.execute(f"CREATE TABLE rest PARTITION OF {name} DEFAULT")
    db.execute("SELECT create_distributed_table(%s, %s)", [name, 'who\'s "it"'])
    db.execute(f"INSERT INTO {name} TABLE events")
    assert sessionize(db, source=name, actor='who\'s "it"') == table(db, "expected")
    assert distribution(db, "found") == distribution(db, name)


def test_an_empty_table_gives_an_empty_output(db):
    db.execute("TRUNCATE spread")
    assert sessionize(db) == []


def test_a_call_is_part_of_the_callers_transaction(db):
    with db.transaction(force_rollback=True):
        db.execute("INSERT INTO spread VALUES (9999, 'new', 1, 'p')")
        call(db, "sessionize", source="spread", output="found", method="entropy", engine="python")
        assert value(db, "SELECT session FROM found WHERE actor = 'new'") == 9999
    assert value(db, "SELECT to_regclass('found')") is None
    with db.transaction():
        db.execute("DELETE FROM spread WHERE id = 1")
        call(db, "train_ngrams", model="ngrams", source="spread", engine="python")


def test_a_cancel_stops_the_workers_and_keeps_the_old_output(db):
    old = sessionize(db)
    call(db, "train_sessions", model="slow", source="spread", method="hidden")
    db.execute("""
        INSERT INTO spread SELECT id + 1000 * n, actor, ts + 1000 * n, event
        FROM spread, generate_series(1, 1000) AS n WHERE id > 0
    """)
    busy = "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query ~ '_on[_]shard'"
    again = {"source": "spread", "output": "found", "model": "slow", "engine": "sql"}
    with ThreadPoolExecutor(1) as pool, psycopg.connect(COORDINATOR, autocommit=True) as watcher:
        work = pool.submit(call, db, "sessionize", **again, replace=True)
        wait_until(lambda: sum_over_workers(watcher, busy))
        db.cancel_safe()
        with pytest.raises(psycopg.errors.QueryCanceled) as raised:
            work.result()
    assert "_on_shards" in raised.value.diag.context
    time.sleep(1)
    assert sum_over_workers(db, busy) == 0
    assert table(db, "found", SESSIONS) == old


def test_an_ordinary_role_sees_only_its_rows(db, role):
    db.execute(f"GRANT CREATE ON SCHEMA {value(db, 'SELECT current_schema()')} TO {role}")
    db.execute("ALTER TABLE spread ENABLE ROW LEVEL SECURITY")
    db.execute("CREATE POLICY early ON spread USING (id BETWEEN 1 AND 300)")
    expected = [row for row in table(db, "expected") if row[0] in range(1, 301)]
    db.execute(f"SET ROLE {role}")
    assert sessionize(db, engine="python") == expected


def test_a_role_that_may_create_no_table_can_train(db, role):
    db.execute(f"SET ROLE {role}")
    call(db, "train_sessions", model="sessions", source="spread", method="entropy")
    assert call(db, "cross_entropy", model="sessions", source="spread")[0]["unusable"] == 4


def test_tracking_is_refused(db):
    call(db, "train_sessions", model="sessions", source="spread", timeout=PAUSE)
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="is distributed"):
        call(db, "track_sessions", source="spread", output="found", model="sessions")


def test_a_new_worker_is_asked_for_and_gets_an_install_with_its_grants(db, role):
    drop = "DO 'BEGIN SET LOCAL citus.enable_ddl_propagation = off; DROP SCHEMA spoor CASCADE; END'"
    db.execute("SELECT run_command_on_workers(%s)", [drop])
    db.execute(f"SET ROLE {role}")
    try:
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="lacks this release"):
            call(db, "train_ngrams", model="ngrams", source="spread")
    finally:
        db.execute("RESET ROLE")
        installer.install(db)
    db.execute(f"SET ROLE {role}")
    assert call(db, "train_ngrams", model="ngrams", source="spread")[0]["events"] == 588


def test_markers_that_stay_on_the_shards_give_the_same_slices(cluster):
    create_events(cluster, sessions=4000)
    distribute(cluster, "events", "spread")
    query = """
        SELECT slice FROM spoor._slice_expression(format(
            'SELECT *, id AS tie FROM (%%s) AS e',
            spoor._sequences_query(spoor._find_events(%s, event => NULL), NULL)
        ), 4096, 0, FALSE, %s, most => 20)
    """
    found = value(cluster, query, ["spread", True])
    assert found.count("WHEN") == 8
    assert found == value(cluster, query, ["events", False])


def test_only_counts_and_samples_reach_the_coordinator(cluster):
    if "pg_stat_statements" not in value(cluster, "SHOW shared_preload_libraries"):
        pytest.skip("the cluster does not load pg_stat_statements")
    size = 200_000
    cluster.execute("CREATE TABLE spread (id text, actor int, ts int, event text, x int)")
    cluster.execute("SELECT create_distributed_table('spread', 'actor')")
    cluster.execute(f"""
        INSERT INTO spread SELECT n, n % 17, n + n / 170 * 900, n % 3, n
        FROM generate_series(1, {size}) AS n
    """)
    cluster.execute("CREATE VIEW seen AS SELECT id, actor, ts, event FROM spread")
    assert rows_to_coordinator(cluster, "CREATE TABLE copied AS TABLE spread") >= size
    for most, query in [
        (1000, "train_ngrams('ngrams', 'spread')"),
        (1000, "train_ngrams('of_view', 'seen')"),
        (1000, "cross_entropy('ngrams', 'spread')"),
        (50_000, "train_sessions('sessions', 'spread', timeout => '10 min')"),
        (1000, "sessionize('spread', 'found', 'sessions')"),
        (20_000, "train_bkm('bkm', 'spread', 'event', '{x}', k => 2, max_iterations => 2)"),
        (1000, "predict('bkm', 'spread', 'predicted', probabilities => true)"),
        (1000, "confusion_matrix('bkm', 'spread')"),
        (100_000, "accuracy('bkm', 'spread')"),
        (1000, "update_bkm('bkm', 'spread')"),
    ]:
        assert rows_to_coordinator(cluster, f"SELECT spoor.{query}") < most, query
    cluster.execute("ALTER TABLE spread DROP id CASCADE")
    query = "SELECT spoor.train_bkm('bkm', 'spread', 'event', '{x}', k => 2, max_iterations => 2)"
    assert rows_to_coordinator(cluster, query) < 20_000


def test_a_generator_fills_a_distributed_table(cluster):
    cluster.execute("CREATE TABLE events AS SELECT * FROM spoor.generate_sessions(70000)")
    cluster.execute("CREATE TABLE spread (LIKE events)")
    cluster.execute("SELECT create_distributed_table('spread', 'actor')")
    filled = cluster.execute("INSERT INTO spread SELECT * FROM spoor.generate_sessions(70000)")
    assert filled.rowcount == value(cluster, "SELECT count(*) FROM events")
    with pytest.raises(psycopg.errors.ConnectionFailure, match="already in progress"):
        cluster.execute("""
            INSERT INTO spread SELECT * FROM spoor.generate_sessions(20000)
            UNION ALL SELECT * FROM spoor.generate_sessions(20000, seed => 1)
        """)
    assert value(cluster, "SELECT max(session) > 0 FROM spoor.generate_sessions(5)")


def test_a_coordinator_that_holds_shards_itself(cluster):
    holds_shards = """
        SELECT citus_set_node_property(nodename, nodeport, 'shouldhaveshards', %s)
        FROM pg_dist_node WHERE groupid = 0 AND shouldhaveshards <> %s
    """
    create_events(cluster)
    if not cluster.execute(holds_shards, [True, True]).rowcount:
        pytest.skip("the coordinator is no node of the cluster, or has shards in every test")
    try:
        cluster.execute("CREATE TABLE spread (LIKE events)")
        cluster.execute("SELECT create_distributed_table('spread', 'actor', shard_count => 3)")
        cluster.execute("INSERT INTO spread TABLE events")
        on_both(cluster, "events", "sessionize", output="{}_out", method="entropy")
    finally:
        cluster.execute(holds_shards, [False, False])
    assert_same_output(cluster, "events", SESSIONS)


def test_uninstalling_clears_the_workers(db):
    db.execute("CREATE VIEW seen AS SELECT spoor.sql_template(event) FROM spread; DROP VIEW seen")
    installer.uninstall(db)
    try:
        installed = "SELECT count(*) FROM pg_namespace WHERE nspname = 'spoor'"
        assert value(db, installed) == sum_over_workers(db, installed) == 0
    finally:
        installer.install(db)


def test_clients_at_once_leave_one_whole_output(db):
    schema = value(db, "SELECT current_schema()")

    def client(n):
        with psycopg.connect(db.info.dsn, password=db.info.password, autocommit=True) as conn:
            call(conn, "train_ngrams", model="ngrams", source=f"{schema}.spread")
            for output in (f"own_{n}", "found"):
                sessionize(conn, f"{schema}.spread", f"{schema}.{output}", replace=True)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(client, range(8)))
    assert table(db, "found", SESSIONS) == table(db, "expected")
