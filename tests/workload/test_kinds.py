import random
import re

import numpy as np
import psycopg
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score
from support import create_table, read_csv, shared, user_tables
from workload_support import START, loop, make_log, read

from pg_spoor.base.queries import call, value


def on_log(db, function, **arguments):
    return call(db, function, source="log", sessions="log", **arguments)


def test_linkage_is_scipys(db):
    for seed in range(10):
        distances = pdist(np.random.default_rng(seed).random((40, 2)))
        expected = fcluster(linkage(distances, "average"), 0.3, "distance")
        arguments = [(1 - squareform(distances)).ravel().tolist(), [1.0] * 40]
        found = value(db, "SELECT spoor._average_linkage(%s, %s, 0.7)", arguments)
        assert adjusted_rand_score(expected, found) == 1


@pytest.mark.public_data
@pytest.mark.parametrize(
    ("workload", "floor"),
    [
        ("wagtail_requests", 0.93),
        ("trac_requests", 0.84),
        ("redmine", 0.99),
        ("mediawiki", 0.78),
        ("vendure", 0.99),
        ("pgbench_mix", 0.99),
    ],
)
def test_kinds_are_the_routes_of_real_applications(db, workload, floor):
    truth = read_csv(shared(f"workloads/{workload}.csv.gz"))
    # Statements that differ only in a number have one template, which is made once.
    calls = {(row["session"], re.sub(r"(?<=[ (])\d+\b", "1", row["event"])) for row in truth}
    raws = {raw: n for n, raw in enumerate(sorted({raw for _, raw in calls}))}
    create_table(db, "raws", "raw text, n bigint", raws.items())
    create_table(db, "calls", "session bigint, n bigint", [(s, raws[raw]) for s, raw in calls])
    db.execute(
        "CREATE TABLE log AS SELECT row_number() OVER () AS id, session, event FROM calls"
        " JOIN (SELECT n, spoor.sql_template(raw) AS event FROM raws OFFSET 0) t USING (n)"
    )
    routes = {int(row["session"]): row.get("route", row["task"]) for row in truth}
    found = on_log(db, "session_summary", ts=None)
    kinds = [row["kind"] for row in found]
    assert adjusted_rand_score([routes[row["session"]] for row in found], kinds) >= floor
    assert len({row["kind_name"] for row in found}) == len(set(kinds))


@pytest.mark.slow
def test_thousands_of_variants_go_to_their_endpoints_in_any_row_order(db):
    chance, rows, truth = random.Random(1), [], []
    for session in range(4000):
        truth.append(endpoint := int(30 ** chance.random()))
        events = ["login", "menu"] + [f"{endpoint}.{n}" for n in range(10) if chance.random() < 0.8]
        events += [f"{chance.randrange(30)}.0"] * (chance.random() < 0.3)
        rows += [(len(rows) + n, session, event) for n, event in enumerate(events)]
    found = []
    for _ in range(2):
        create_table(db, "log", "id bigint, session bigint, event text", rows)
        found.append(on_log(db, "session_summary", ts=None))
        db.execute("DROP TABLE log")
        chance.shuffle(rows)
    assert found[0] == found[1]
    assert adjusted_rand_score(truth, [row["kind"] for row in found[0]]) >= 0.98


def test_sessions_that_are_like_no_other_are_still_counted(db):
    db.execute(
        "CREATE TABLE log AS SELECT n AS id, n AS session, 'page ' || n AS event"
        " FROM generate_series(1, 1000) AS n"
    )
    kinds = on_log(db, "session_kinds", ts=None)
    assert (kinds[0]["name"], kinds[0]["count"], kinds[0]["total_ms"]) == ("other", 600, None)
    assert sum(kind["count"] for kind in kinds) == 1000


def test_a_kind_is_named_by_its_tag_or_by_what_sets_it_apart(db):
    def tagged(**tags):
        return [{"raw": read("users"), "tags": tags | {"user": "ann"}}]

    make_log(
        db,
        [[read("users"), *loop("posts", 9)]] * 2
        + [[read("users"), "BEGIN", "INSERT INTO orders VALUES (1)", read("stock"), "COMMIT"]]
        + [tagged(route=f"/a/{n}?token=x") for n in range(4)]
        + [tagged(controller="posts", action="show")] * 3
        + [tagged(job="Mailer")] * 2,
    )
    kinds = on_log(db, "session_kinds")
    assert [(kind["name"], kind["count"], kind["total_ms"]) for kind in kinds] == [
        ("reads posts, users", 2, 20),
        ("inserts orders; reads stock", 1, 5),
        ("/a/{id}", 4, 4),
        ("posts#show", 3, 3),
        ("Mailer", 2, 2),
    ]
    assert kinds[0]["share"] == pytest.approx(20 / 34)


def test_names_tell_ways_of_writing_apart_and_omit_reads_of_what_is_written(db):
    writes = ["INSERT INTO posts VALUES (1)", "UPDATE posts SET a = 1", "DELETE FROM posts"]
    both = ["DELETE FROM tags", "INSERT INTO tags VALUES (1)", read("users")]
    make_log(db, [[read("posts"), write] for write in writes] + [both])
    names = {kind["name"] for kind in on_log(db, "session_kinds")}
    assert names == {"inserts posts", "updates posts", "deletes posts", "writes tags; reads users"}


def test_a_summary_of_sessions_that_span_actors(db):
    hopping = [
        {"raw": read("a"), "actor": "z", "at": 1, "confidence": 0.5},
        {"raw": read("b"), "actor": "b", "at": 3, "confidence": 0.5, "ms": 4},
        {"raw": read("c"), "actor": "c", "at": 2, "confidence": 1},
    ]
    make_log(db, [hopping, [{"raw": read("d"), "at": 9}], [{"raw": read("e"), "confidence": 0}]])
    first, second, third = on_log(db, "session_summary")
    assert [first[key] for key in ("actor", "events", "duration_ms", "kind")] == ["z", 3, 6, 1]
    assert (first["first_id"], first["last_id"], (first["ended"] - START).seconds) == (1, 2, 3)
    assert [row["confidence"] for row in (first, second, third)] == [pytest.approx(0.25), None, 0]
    assert user_tables(db) == {"log"}


def test_saved_kinds_are_used_as_they_are_and_must_be_whole(db):
    make_log(db, [loop("a", 5), loop("b", 6)])
    db.execute("CREATE TABLE saved AS SELECT * FROM spoor.session_summary('log', 'log')")
    for function in ("session_kinds", "statements", "findings"):
        assert on_log(db, function, summary="saved") == on_log(db, function)
    db.execute("UPDATE saved SET kind = 7, kind_name = 'mine'")
    (kind,) = on_log(db, "session_kinds", summary="saved")
    assert (kind["kind"], kind["name"], kind["count"]) == (7, "mine", 2)
    db.execute("DELETE FROM saved WHERE session = 1")
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="gives no kind"):
        on_log(db, "findings", summary="saved")


def test_no_events_give_no_rows(db):
    make_log(db, [])
    for function in ("session_kinds", "session_summary", "statements", "findings"):
        assert on_log(db, function) == []
    assert on_log(db, "compare_kinds", since=START) == []
