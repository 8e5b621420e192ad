"""What a Citus worker runs, here on parts of a table and in a database that lacks the model."""

import psycopg
import pytest
from psycopg.types.json import Jsonb
from spread_support import create_events, create_points, nearly, table
from support import column, user_tables

from pg_spoor.base.queries import call, value

ON_SHARD = """
    SELECT spoor._on_shard(spoor._installation() ->> 'fingerprint', %s, %s, 'public.found', %s)
"""
PACKED = """
    SELECT spoor._packed_version(id, settings, parameters) FROM spoor._model_versions
    WHERE model = 'm'
"""


def on_partitions(db, source, routine, job):
    """As on a worker: the model is gone, and work tables cannot be temporary."""
    db.execute(f"CREATE TABLE parts (LIKE {source}) PARTITION BY HASH (actor)")
    for n in range(3):
        db.execute(
            f"CREATE TABLE part{n} PARTITION OF parts FOR VALUES WITH (MODULUS 3, REMAINDER {n})"
        )
    db.execute(f"INSERT INTO parts TABLE {source}")
    db.execute("CREATE TABLE IF NOT EXISTS found ()")
    call(db, "drop_model", model="m")
    tables = user_tables(db)
    with psycopg.connect(db.info.dsn, application_name="citus_internal gpid=1") as worker:
        results = [
            column(worker, ON_SHARD, [routine, f"public.part{n}", Jsonb(job)]) for n in range(3)
        ]
        assert value(worker, "SELECT pg_my_temp_schema()") == 0
    assert user_tables(db) == tables
    assert value(db, "SELECT count(*) FROM spoor._model_versions") == 0
    assert all(found.pop() is None for found in results)
    return [row for found in results for row in found]


@pytest.mark.parametrize("id_type", ["bigint", "uuid"])
def test_sessions_of_the_parts_are_those_of_the_whole(db, engine, id_type):
    create_events(db, id_type=id_type)
    call(db, "train_sessions", model="m", source="events", method="entropy")
    call(db, "sessionize", source="events", output="whole", model="m")
    db.execute("CREATE TABLE found (LIKE whole, actor text)")
    job = value(db, PACKED) | {
        "engine": engine,
        "key": ", actor",
        "writer": "_write_session_block",
        "results": "NULL::bigint AS session, NULL::real AS confidence",
    }

    on_partitions(db, "events", "_apply_on_shard", job)

    assert table(db, "found", "id, session, confidence") == nearly(table(db, "whole"))
    assert value(db, "SELECT bool_and(e.actor = f.actor) FROM events e JOIN found f USING (id)")


def test_counts_of_the_parts_add_up_to_each_events_count(db, engine):
    create_events(db)
    call(db, "train_ngrams", model="m", source="events")
    job = value(db, PACKED) | {"engine": engine, "size": 1}
    names = dict(job["vocabulary"])

    counted = dict.fromkeys(names.values(), 0)
    for run, _, count in on_partitions(db, "events", "_count_runs_on_shard", job):
        counted[names[int(run.strip("{}")) // 2]] += count

    assert counted == dict(db.execute("SELECT event, count(*) FROM events WHERE id > 0 GROUP BY 1"))


def test_sums_of_the_parts_add_up_to_each_class_size(db):
    create_points(db)
    call(db, "train_bkm", model="m", source="points", label="kind", k=2, engine="sql")
    bkm = value(db, "SELECT to_jsonb(spoor._bkm_current('m'))")

    members = dict.fromkeys(["a", "b", None], 0)
    job = {"bkm": bkm, "form": {"distance": "vertical"}}
    for sums in on_partitions(db, "points", "_bkm_expect_on_shard", job):
        members[sums["label"]] += sums["members"]

    assert members == dict(db.execute("SELECT kind, count(*) FROM points GROUP BY 1"))


def test_a_worker_with_another_release_refuses(db):
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="lacks this release"):
        db.execute("SELECT spoor._on_shard('other', '_apply_on_shard', NULL, NULL, '{}')")
