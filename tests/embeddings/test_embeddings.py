import threading

import numpy as np
import psycopg
import pytest
from gensim.models import KeyedVectors, Word2Vec
from psycopg import errors
from support import column, create_table, user_tables

from pg_spoor.base.queries import call, value


def topics(db, name="visits", sessions=400, first=0):
    """Ten topics of eight pages. A fifth of the requests stray."""
    random = np.random.default_rng(first)
    rows = [
        (
            10 * n + k,
            n,
            f"/{first + (n if random.random() > 0.2 else random.integers(10)) % 10}/{random.integers(8)}",
        )
        for n in range(sessions)
        for k in range(10)
    ]
    create_table(db, name, "id integer, session integer, event text", rows)
    return rows


def train(db, source="visits", **settings):
    return call(db, "train_embeddings", model="m", source=source, **settings)[0]


def vectors(db):
    return dict(db.execute("SELECT event, vector FROM spoor.embeddings('m')"))


def purity(found):
    known = KeyedVectors(len(next(iter(found.values()))))
    known.add_vectors(list(found), list(found.values()))
    pairs = [(one, other) for one in found for other, _ in known.most_similar(one, topn=7)]
    return np.mean([one.split("/")[1] == other.split("/")[1] for one, other in pairs])


@pytest.fixture
def stored(db):
    """A model written by hand, so that look-ups are tested without PL/Python."""
    draft = value(
        db,
        """SELECT spoor._draft_version('embeddings', 'pg_class', '{"session": "session", "event": "event"}', '{"dimensions": 2}')""",
    )
    db.execute(
        """INSERT INTO spoor._embeddings VALUES (%(v)s, 0, 'east', 9, 2, '{2,0}', ''), (%(v)s, 1, 'a b', 8, 5, '{3,4}', ''),
           (%(v)s, 2, 'north', 7, 1, '{0,1}', ''), (%(v)s, 3, 'west', 6, 1, '{-1,0}', '')""",
        {"v": draft},
    )
    db.execute("SELECT spoor._publish_version(%s, 'm', '{}')", [draft])


def test_nearest_ranks_the_others_by_cosine(db, stored):
    found = db.execute("SELECT * FROM spoor.nearest('m', 'east')").fetchall()
    assert found == [("a b", 0.6), ("north", 0), ("west", -1)]
    assert column(db, "SELECT event FROM spoor.nearest('m', event => 'north', n => 1)") == ["a b"]


def test_an_unknown_event_has_no_vector_and_no_neighbours(db, stored):
    assert value(db, "SELECT spoor.embedding('m', 'east')") == [2, 0]
    assert value(db, "SELECT spoor.embedding('m', 'south')") is None
    with pytest.raises(errors.NoDataFound, match="no vector for 'south'"):
        call(db, "nearest", model="m", event="south")


def test_a_session_gets_the_mean_of_its_known_events(db, stored):
    rows = [("x", "east"), ("x", "north"), ("x", "?"), ("y", "?"), (None, "east")]
    create_table(db, "t", "session text, event text", rows)
    summary = call(db, "embed_sessions", model="m", source="t", output="o")
    assert summary == [{"sessions": 2, "without_vector": 1, "unusable": 1}]
    assert db.execute("TABLE o ORDER BY 1").fetchall() == [
        ("x", 3, 2, [1, 0.5]),
        ("y", 1, 0, None),
        (None, 1, 1, None),
    ]


def test_gensim_loads_the_export(db, stored, tmp_path):
    lines = column(db, "SELECT spoor.export_word2vec('m')")
    (tmp_path / "m.txt").write_text("\n".join(lines) + "\n")
    loaded = KeyedVectors.load_word2vec_format(tmp_path / "m.txt")
    assert loaded.index_to_key == ["east", "a%20b", "north", "west"]
    assert loaded["a%20b"].tolist() == [3, 4]


def test_without_python_training_says_how_to_get_it(db):
    db.execute("DROP FUNCTION IF EXISTS spoor._load_kernels()")
    topics(db, sessions=2)
    with pytest.raises(errors.FeatureNotSupported, match="skip-gram training needs PL/Python"):
        train(db)


@pytest.mark.python
class TestTraining:
    @pytest.mark.parametrize("settings", [{}, {"threads": 2, "negatives": 13, "window_size": 9}])
    def test_planted_topics_are_found_as_well_as_by_gensim(self, db, settings):
        sessions = np.reshape([event for *_, event in topics(db)], (-1, 10)).tolist()
        peer = Word2Vec(sessions, sg=1, vector_size=32, epochs=10, sample=0, workers=1).wv
        assert train(db, **settings)["vocabulary"] == 80
        floor = purity({event: peer[event] for event in peer.index_to_key}) - 0.02
        assert purity(vectors(db)) >= max(floor, 0.9)
        assert user_tables(db) == {"visits"}

    def test_vectors_depend_on_the_seed_and_not_on_row_order_or_id_type(self, db):
        topics(db)
        db.execute(
            "CREATE VIEW mixed AS SELECT lpad(id::text, 9, '0') AS id, session, event FROM visits ORDER BY md5(id::text)"
        )
        found = []
        for source, seed in (("visits", 1), ("mixed", 1), ("visits", -1)):
            train(db, source, seed=seed, epochs=2)
            found.append(vectors(db))
        assert found[0] == found[1] != found[2]

    def test_the_end_of_a_very_long_session_is_learnt(self, db):
        db.execute(
            """CREATE TABLE visits AS SELECT id, 1 AS session, format('/%s/%s', id / 10000, abs(hashint4(id)) % 8) AS event
               FROM generate_series(0, 49999) AS id"""
        )
        assert train(db, epochs=3)["used"] == 50_000
        assert purity(vectors(db)) > 0.95

    def test_an_update_adds_new_events_and_keeps_the_old(self, db):
        topics(db)
        topics(db, "later", first=10)
        train(db)
        before = vectors(db)
        (summary,) = call(db, "update_embeddings", model="m", source="later")
        after = vectors(db)
        assert (summary["version"], len(after)) == (2, 160)
        assert np.allclose([after[event] for event in before], list(before.values()), atol=1e-7)
        assert purity(after) > 0.9
        db.execute("TRUNCATE later")
        assert call(db, "update_embeddings", model="m", source="later")[0]["vocabulary"] == 160

    def test_rows_that_teach_nothing_are_counted_and_get_no_vector(self, db):
        long = "".join(map(str, range(5000)))
        rows = [(1, 1, "a"), (2, 1, long), (3, 2, "alone"), (4, None, "a"), (5, 1, None)]
        create_table(db, "visits", "id integer, session integer, event text", rows)
        summary = train(db, dimensions=1000)
        assert [summary[key] for key in ("events", "unusable", "used", "sessions")] == [5, 2, 2, 1]
        assert column(db, "SELECT event FROM spoor.nearest('m', 'a')") == [long]

    @pytest.mark.parametrize(
        ("settings", "message"),
        [
            ({"min_count": 999}, "min_count 999 removes every event"),
            ({"session": "id"}, "no session has two events"),
            ({"dimensions": 0}, "dimensions must be between 1 and 1000, not 0"),
            ({"window_size": None}, "window_size must not be NULL"),
            ({"event": "page"}, "has no column page"),
        ],
    )
    def test_bad_input_names_its_cause(self, db, settings, message):
        topics(db, sessions=20)
        with pytest.raises(psycopg.Error, match=message):
            train(db, **settings)
        assert column(db, "SELECT name FROM spoor.models") == []

    def test_too_many_distinct_events_are_refused(self, db):
        db.execute(
            "CREATE VIEW visits AS SELECT id, id / 9 AS session, id AS event FROM generate_series(1, 250001) AS id"
        )
        with pytest.raises(errors.ProgramLimitExceeded, match="250001 distinct events"):
            train(db, min_count=1, dimensions=1000)

    def test_a_damaged_model_is_not_trained_further(self, db):
        topics(db, sessions=20)
        train(db)
        for damage in ("vector = '{1}'", "context = ''", "vector[1] = 'NaN'", "count = -999"):
            with pytest.raises(errors.DataCorrupted), db.transaction():
                db.execute(f"UPDATE spoor._embeddings SET {damage} WHERE token = 3")
                call(db, "update_embeddings", model="m", source="visits")

    def test_a_cancel_stops_training_and_leaves_nothing(self, db):
        topics(db)
        train(db, epochs=1)
        timer = threading.Timer(0.5, db.cancel)
        timer.start()
        with pytest.raises(errors.QueryCanceled):
            train(db, dimensions=1000, negatives=100, epochs=1000, threads=2)
        assert column(db, "SELECT version FROM spoor.models") == [1]
        assert user_tables(db) == {"visits"}

    def test_an_indexed_pgvector_search_agrees_with_nearest(self, db):
        if not column(db, "SELECT name FROM pg_available_extensions WHERE name = 'vector'"):
            pytest.skip("this server has no pgvector")
        topics(db)
        train(db, dimensions=16)
        db.execute(
            """CREATE EXTENSION vector; SET enable_seqscan = off;
               CREATE TABLE pages AS SELECT event, vector::vector(16) FROM spoor.embeddings('m');
               CREATE INDEX by_cosine ON pages USING hnsw (vector vector_cosine_ops)"""
        )
        search = "SELECT event FROM pages ORDER BY vector <=> spoor.embedding('m', '/1/1')::vector LIMIT 6"
        assert "by_cosine" in "".join(column(db, f"EXPLAIN {search}"))
        assert column(db, search)[1:] == column(
            db, "SELECT event FROM spoor.nearest('m', '/1/1', 5)"
        )


@pytest.mark.python
def test_an_update_reads_each_vector_a_few_times_whatever_the_statistics(db):
    db.execute("""
        CREATE TABLE wide AS SELECT n AS id, n / 4 AS session, 'e' || n AS event FROM generate_series(0, 2999) n;
        CREATE VIEW few AS SELECT * FROM wide WHERE id < 8
    """)
    read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = '_embeddings'"
    with db.transaction():
        call(
            db, "train_embeddings", model="m", source="wide", dimensions=1000, min_count=1, epochs=1
        )
        before = value(db, read)
        call(db, "update_embeddings", model="m", source="few")
        assert 3000 <= value(db, read) - before < 4 * 3000
