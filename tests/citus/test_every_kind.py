"""Every kind of model, by hand and by a job, on a Citus cluster."""

import psycopg
import pytest
from citus_support import distribute
from kinds import NGRAMS, every_kind
from spread_support import nearly
from support import column

from pg_spoor.base.queries import value


def create(db, kind):
    kind.create(db, "plain")
    names = value(db, "SELECT spoor._column_names('plain')")
    distribute(db, "plain", "spread", "actor" if "actor" in names else names[0])


@every_kind
def test_results_equal_those_of_a_plain_table(cluster, kind):
    create(cluster, kind)
    found = {}
    for source in ("plain", "spread"):
        kind.train(cluster, source, source)
        found[source] = kind.apply(cluster, source, source, f"{source}_out")
    width = len(found["plain"][0])
    assert [row[:width] for row in found["spread"]] == nearly(found["plain"])


@every_kind
def test_a_job_retrains_as_on_a_plain_table(cluster, kind):
    create(cluster, kind)
    newest = f"SELECT * FROM ({kind.query.format(rows=1500)}) AS grown EXCEPT ALL TABLE plain"
    cluster.execute(f"CREATE TABLE newest AS {newest}")
    runs = {}
    for source in ("plain", "spread"):
        kind.schedule(cluster, source, source)
        cluster.execute("CALL spoor.run_job(%s)", [source])
        cluster.execute(f"INSERT INTO {source} TABLE newest")
        cluster.execute("CALL spoor.run_job(%s)", [source])
        query = "SELECT status, rows, quality, error FROM spoor.job_runs WHERE job = %s ORDER BY 2"
        runs[source] = cluster.execute(query, [source]).fetchall()
    assert [run[3] for run in runs["spread"]] == [None, None]
    assert runs["spread"] == nearly(runs["plain"])


def test_a_function_of_one_row_says_how_to_call_it(cluster):
    create(cluster, NGRAMS)
    NGRAMS.train(cluster, "m", "spread")
    query = "SELECT (spoor.next_events('m', ARRAY[event], 1)).event FROM {} ORDER BY id"
    with pytest.raises(psycopg.errors.UndefinedObject, match="MATERIALIZED CTE"):
        cluster.execute(query.format("spread"))
    gathered = "WITH rows AS MATERIALIZED (TABLE spread) " + query.format("rows")
    assert column(cluster, gathered) == column(cluster, query.format("plain"))
