import inspect

import numpy as np
import pandas as pd
import psycopg
import pytest
import sqlalchemy
from kinds import KINDS, NGRAMS
from support import column, user_tables

from pg_spoor import Spoor, query


@pytest.fixture
def sqlalchemy_engine(db):
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(db.info.dsn)
    )
    yield engine
    engine.dispose()


def test_an_engine_takes_tables_and_data_frames_and_commits(db, sqlalchemy_engine):
    points = pd.DataFrame(
        {"id": range(40), "a%": [0.0, 5.0, 1.0, 6.0] * 10, "y": ["no", "yes"] * 20}
    )
    points.to_sql("My Points", sqlalchemy_engine, index=False)
    table = sqlalchemy.Table("My Points", sqlalchemy.MetaData(), schema="public")
    spoor = Spoor(sqlalchemy_engine)
    assert spoor.train_bkm("100%", table, "y", points.columns[1:2], k=np.int64(1))["rows"] == 40
    spoor.predict("100%", table, sqlalchemy.table("Guess"), probabilities=True)
    assert column(db, 'SELECT label FROM "Guess" ORDER BY id') == list(points.y)
    found = pd.read_sql(**query("accuracy", model="100%", source=table), con=sqlalchemy_engine)
    assert list(found.correct) == [40, 20, 20]
    spoor.drop_model("100%")
    assert spoor.models() == []


def test_a_connection_keeps_its_own_transaction(db, connect, sqlalchemy_engine):
    NGRAMS.create(db)
    with psycopg.connect(db.info.dsn) as plain, sqlalchemy_engine.connect() as wrapped:
        for conn in (plain, wrapped):
            spoor = Spoor(conn)
            spoor.train_sessions("m", "source", timeout=pd.Timedelta("2.5 s"))
            assert spoor.sessionize("source", "found", "m")["sessions"] == 200
            assert [model["name"] for model in spoor.models()] == ["m"]
            conn.rollback()
    assert Spoor(connect()).models() == []


def test_none_is_null_and_a_mapping_is_json(db):
    NGRAMS.create(db)
    spoor = Spoor(db)
    assert spoor.sessionize("source", "s", actor=None, timeout="1 day")["sessions"] == 1
    arguments = {"model": "m", "source": "source"}
    spoor.call("create_job", job="j", schedule="@daily", action="train_ngrams", arguments=arguments)
    assert column(db, "SELECT arguments ->> 'source' FROM spoor.jobs") == ["public.source"]


@pytest.mark.python
def test_bots_and_baskets_have_methods_too(db):
    for kind in KINDS[-2:]:
        kind.create(db, kind.name, rows=300)
    spoor = Spoor(db)
    spoor.train_bots("b", "bots")
    assert spoor.score_bots("b", "bots", "scores")["bot_visits"] == 30
    assert spoor.judge_visitors("bots", "visitors", model="b")["people"] == 30
    assert spoor.train_baskets("t", "baskets")["baskets"] == 60
    assert len(spoor.frequent_itemsets("baskets", 0.01, min_size=5)) == 6


@pytest.mark.python
def test_embeddings_come_back_as_lists_and_rows(db):
    NGRAMS.create(db)
    spoor = Spoor(db)
    spoor.train_embeddings("m", "source", dimensions=8, epochs=20)
    assert len(spoor.embedding("m", "task 0 step 0")) == 8
    assert spoor.embedding("m", "unseen") is None
    assert [row["event"][:6] for row in spoor.nearest("m", "task 0 step 0", 2)] == ["task 0"] * 2


def test_every_public_routine_is_a_method_with_its_arguments_and_comment(db):
    installed = """
        SELECT proname::text, obj_description(oid, 'pg_proc'), coalesce(proargnames[1:pronargs], '{}')
        FROM pg_proc WHERE pronamespace = 'spoor'::regnamespace AND proname !~ '^_'
        UNION ALL SELECT relname::text, obj_description(oid, 'pg_class'), '{}'
        FROM pg_class WHERE relnamespace = 'spoor'::regnamespace AND relkind = 'v' AND relname !~ '^_'
    """
    for name, comment, arguments in db.execute(installed):
        method = getattr(Spoor, name)
        assert comment in method.__doc__
        names = [each.removesuffix("_") for each in inspect.signature(method).parameters]
        assert names[1:][: len(arguments)] == arguments, name


def test_a_connection_string_and_the_servers_url_connect(db, server):
    url = sqlalchemy.make_url(server.sqlalchemy_url()).set(database=db.info.dbname, username=db.info.user)  # fmt: skip
    db.execute("CREATE TABLE points AS SELECT n AS id, n % 2 * 9.0 + n % 3 AS x, n % 5 AS y, n % 2 AS label FROM generate_series(1, 60) n")  # fmt: skip
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    for version, bind in enumerate([db.info.dsn, url.render_as_string(), engine], start=1):
        with Spoor(bind) as spoor:
            arguments = {"model": "m", "source": sqlalchemy.table("points"), "label": "label", "k": np.int64(1)}  # fmt: skip
            assert spoor.create_job("j", "@daily", "train_bkm", arguments, replace=True)["runner"]
            assert spoor.run_job("j") is None
            assert spoor.predict_row("m", {"x": np.float32(10), "y": 1}) == 1
            assert spoor.predict_row("m", [0.5, 1]) == 0
            assert spoor.import_model("copy", spoor.export_model("m")) == version
            assert spoor.job_runs()[-1]["status"] == "succeeded"
    with pytest.raises(TypeError, match=r"sessionize.*'output'"):
        spoor.sessionize("points")


def test_a_data_frame_is_a_source_and_a_row_is_read_by_its_names(db, sqlalchemy_engine):
    frame = pd.DataFrame(
        {
            "a": [0.0, 9, 1, 8, np.nan, 9] * 5,
            "b": pd.array([9, 0, 8, 1, 9, None] * 5, "Int64"),
            "word": pd.Categorical(["tab\t", "", "tab\t", None, "tab\t", ""] * 5),
            "at": pd.Timestamp("2026-01-01", tz="UTC"),
            "y": [False, True] * 15,
        },
        index=range(100, 130),
    )
    for bind in (db, sqlalchemy_engine):
        spoor = Spoor(bind)
        assert spoor.train_bkm("m", frame, "y", k=1)["features"] == 3
        assert spoor.predict("m", frame, "p", replace=True) == {"rows": 30, "unusable": 0}
        assert dict(db.execute("SELECT id, label FROM p").fetchall()) == frame.y.to_dict()
        backwards = frame[frame.columns[::-1]]
        assert [spoor.predict_row("m", backwards.iloc[n]) for n in range(6)] == [False, True] * 3
        assert spoor.predict_row("m", backwards.iloc[[1]]) is True
        assert spoor.predict_row("m", [np.nan, 9, "new"]) is False
        assert spoor.class_probabilities("m", frame.iloc[0], True)[0]["label"] is True
        assert [row["label"] for row in spoor.accuracy("m", frame)] == [None, False, True]
    assert user_tables(db) == {"p"}


def test_the_intervals_of_pandas_cut_are_labels(db):
    frame = pd.DataFrame({"x": [1.0, 2, 8, 9] * 5})
    frame["band"] = pd.cut(frame.x, [0, 5, 10])
    spoor = Spoor(db)
    spoor.train_bkm("m", frame, "band", k=1)
    assert [spoor.predict_row("m", [x]) for x in (1.5, 8.5)] == ["(0, 5]", "(5, 10]"]


def test_integers_are_events(db):
    spoor = Spoor(db)
    spoor.train_ngrams("m", pd.DataFrame({"actor": 1, "ts": range(30), "event": [7, 8, 9] * 10}))
    assert spoor.next_events("m", np.array([7]), n=1)[0]["event"] == "8"
    assert spoor.recommend("m", [7, 8]) == spoor.recommend("m", ["7", "8"]) != []
