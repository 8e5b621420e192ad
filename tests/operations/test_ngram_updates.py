"""An update stores only what it changes, and the versions that share rows stay whole."""

import json
import math
import random

import pytest
from kinds import NGRAMS
from support import INPUTS, column
from trace_support import spell

from pg_spoor.base.queries import call, result, value

SMOOTHINGS = ["witten_bell", "absolute", "linear", "good_turing", "interpolation"]
# More than 50, so that the commonest contexts are hubs.
LETTERS = [chr(0x100 + n) for n in range(120)]
TOUCHED = """
    SELECT sum(seq_tup_read + idx_tup_fetch + n_tup_ins + n_tup_upd + n_tup_del)
    FROM pg_stat_xact_user_tables WHERE relname IN ('_ngrams', '_vocabulary')
"""


def sequences(rng, count):
    weights = [1 / n for n in range(1, len(LETTERS) + 1)]
    return ["".join(rng.choices(LETTERS, weights, k=rng.randint(1, 40))) for _ in range(count)]


def teach(db, function, model, streams, **options):
    db.execute("DROP TABLE IF EXISTS batch")
    spell(db, *streams, name="batch")
    (summary,) = call(db, function, model=model, source="batch", **options)
    return [summary[name] for name in ("events", "vocabulary", "ngrams")]


def answers(db, model, engine):
    """All that a model says, as numbers by name."""
    found = {}
    for row in call(db, "ngram_counts", model=model):
        for name in ("count", "probability"):
            found[name, *row["context"], row["event"]] = row[name]
    for line in column(db, "SELECT spoor.export_arpa(%s)", [model]):
        if "\t" in line:
            probability, words, *backoff = line.split("\t")
            found["arpa", words] = float(probability)
            found["backoff", words] = float(*backoff)
    for context in ([], LETTERS[:1], LETTERS[1::-1], ["?", LETTERS[2]]):
        asked = {"model": model, "context": context, "allow_unknown": True}
        every = call(db, "next_events", **asked, n=None)
        found |= {("next", *context, row["event"]): row["probability"] for row in every}
        likeliest = [row["probability"] for row in call(db, "next_events", **asked, n=7)]
        assert likeliest == [row["probability"] for row in every[:7]]
    call(db, "surprisals", model=model, source="asked", output="bits", replace=True, engine=engine)
    return found | dict(db.execute("SELECT id, surprisal FROM bits").fetchall())


@pytest.mark.slow
@pytest.mark.parametrize("smoothing", SMOOTHINGS)
def test_any_chain_of_updates_equals_one_training(db, engine, smoothing):
    rng = random.Random(smoothing + engine)
    options = {"smoothing": smoothing, "ngram_order": rng.randint(2, 4)}
    spell(db, *sequences(rng, 8), "?" + LETTERS[0], name="asked")
    learnt = {1: sequences(rng, 3)}

    def check(version):
        teach(db, "train_ngrams", "whole", learnt[version], engine="sql", **options)
        assert answers(db, "m", engine) == pytest.approx(answers(db, "whole", "sql"), rel=1e-9)

    def update(version, times):
        for _ in range(times):
            batch = sequences(rng, rng.choice([1, 2, 12]))
            summary = teach(db, "update_ngrams", "m", batch, engine=engine)
            learnt[len(learnt) + 1] = learnt[version] + batch
            version = len(learnt)
        assert summary == teach(db, "train_ngrams", "whole", learnt[version], **options)

    teach(db, "train_ngrams", "m", learnt[1], engine=engine, **options)
    update(1, times=7)
    check(8)
    call(db, "restore_model", model="m", version=5)
    check(5)
    update(5, times=2)
    call(db, "restore_model", model="m", version=8)
    update(8, times=1)
    call(db, "restore_model", model="m", version=10)
    call(db, "keep_versions", model="m", versions=2)
    check(10)
    call(db, "import_model", model="m", exported=result(db, "export_model", model="m"))
    learnt[12] = learnt[10]
    update(12, times=2)
    check(14)


@pytest.mark.slow
@pytest.mark.parametrize("smoothing", SMOOTHINGS)
def test_much_of_a_model_is_scored_as_a_little_is(db, smoothing):
    spell(db, *sequences(random.Random(0), 30))
    db.execute("CREATE VIEW few AS SELECT * FROM events WHERE actor = '3'")
    call(db, "train_ngrams", model="m", source="events", smoothing=smoothing)
    for source in ("events", "few"):
        call(db, "surprisals", model="m", source=source, output=f"{source}_bits", engine="sql")
    among_all = "SELECT e.surprisal FROM events_bits e JOIN few USING (id) ORDER BY id"
    alone = column(db, "SELECT surprisal FROM few_bits ORDER BY id")
    assert column(db, among_all) == pytest.approx(alone)


@pytest.mark.slow
@pytest.mark.parametrize("analysed", ["never", "before", "after"])
def test_updates_and_questions_touch_few_rows_even_under_row_security(db, new_user, analysed):
    user = new_user()
    user.execute("""
        CREATE TABLE source AS SELECT n AS id, n / 5 AS actor, n AS ts, 'e' || abs(hashint4(n)) % 3000 AS event
        FROM generate_series(1, 9000) n;
        CREATE TABLE few AS SELECT id, actor, ts, event || repeat('!', id % 2) AS event FROM source WHERE id < 10;
        ANALYZE few
    """)
    call(user, "train_ngrams", model="other", source="few")
    if analysed == "before":
        db.execute("ANALYZE spoor._ngrams, spoor._vocabulary")
    (trained,) = call(user, "train_ngrams", model="m", source="source", engine="sql")
    if analysed == "after":
        db.execute("ANALYZE spoor._ngrams, spoor._vocabulary")
    assert trained["ngrams"] > 20_000
    for statement in [
        "SELECT spoor.cross_entropy('m', 'few')",
        *["SELECT spoor.update_ngrams('m', 'few')"] * 7,
        "SELECT spoor.next_events('m', ARRAY(SELECT event FROM few WHERE id < 3))",
    ]:
        with user.transaction():
            before = value(user, TOUCHED)
            user.execute(statement)
            assert 0 < value(user, TOUCHED) - before < 1000, statement


def test_rows_that_no_kept_version_has_are_deleted(db):
    NGRAMS.create(db, rows=50)
    (trained,) = call(db, "train_ngrams", model="m", source="source")
    for _ in range(8):
        call(db, "update_ngrams", model="m", source="source")
    assert column(db, "SELECT version FROM spoor.model_versions ORDER BY 1") == [5, 6, 7, 8, 9]
    assert value(db, "SELECT count(*) FROM spoor._ngrams") == 5 * trained["ngrams"]
    call(db, "keep_versions", model="m", versions=2)
    for _ in range(2):
        call(db, "train_ngrams", model="m", source="source")
    assert value(db, "SELECT count(*) FROM spoor._model_versions") == 2
    assert value(db, "SELECT count(*) FROM spoor._ngrams") == 2 * trained["ngrams"]


def test_a_reader_and_an_heir_keep_a_model_whose_first_version_is_gone(db, new_user):
    owner, reader, heir = new_user(), new_user(), new_user()
    for user in (db, owner, heir):
        NGRAMS.create(user, rows=50)
    NGRAMS.train(owner)
    call(owner, "keep_versions", model="m", versions=2)
    call(owner, "share_model", model="m", role=reader.info.user)
    for _ in range(3):
        call(owner, "update_ngrams", model="m", source="source")
    with reader.transaction():
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        before = call(reader, "ngram_counts", model="m")
        assert before == call(owner, "ngram_counts", model="m") != []
        for _ in range(3):
            call(db, "update_ngrams", model="m", source="source")
        assert call(reader, "ngram_counts", model="m") == before
    call(db, "set_model_owner", model="m", role=heir.info.user)
    assert call(heir, "update_ngrams", model="m", source="source")[0]["events"] == 8 * 50
    assert value(owner, "SELECT count(*) FROM spoor._ngrams") == 0
    call(heir, "drop_model", model="m")
    assert value(db, "SELECT count(*) FROM spoor._ngrams") == 0


def test_an_updated_session_model_knows_new_events_until_it_is_restored(db, engine):
    spell(db, "abc" * 20)
    spell(db, "abxy" * 5, name="later")
    call(db, "train_sessions", model="m", source="events", method="entropy")
    asked = {"source": "later", "output": "found", "model": "m", "replace": True, "engine": engine}
    before = call(db, "sessionize", **asked)
    assert before[0]["unknown_events"] == 10
    call(db, "update_ngrams", model="m", source="later", engine=engine)
    assert call(db, "sessionize", **asked)[0]["unknown_events"] == 0
    call(db, "restore_model", model="m", version=1)
    assert call(db, "sessionize", **asked) == before


def test_an_export_of_release_0_2_0_keeps_its_probabilities_and_can_be_updated(db):
    exported = json.loads((INPUTS / "formats/0.2.0-ngrams.json").read_text())
    call(db, "import_model", model="m", exported=exported)
    stored = exported["versions"][0]["tables"]["_ngrams"]
    lines = [line.split("\t") for line in column(db, "SELECT spoor.export_arpa('m')")]
    then = [math.log10(float(each) or 1e-99) for each in stored["probability"]]
    assert sorted(float(line[0]) for line in lines if line[1:]) == pytest.approx(sorted(then))
    assert teach(db, "update_ngrams", "m", ["abz"])[0] == 150 + 3
