import math
import random

import pytest
from psycopg import errors
from support import column
from trace_support import spell

from pg_spoor.base.queries import call, value

SMOOTHINGS = ["witten_bell", "absolute", "linear", "good_turing", "interpolation"]


def following(db, context, **options):
    options = {"n": None, "allow_unknown": True} | options
    found = call(db, "next_events", model="m", context=list(context), **options)
    return {row["event"]: row["probability"] for row in found}


def random_streams(seed, letters="abcdefghijklmnopqrst", size=150):
    rng = random.Random(seed)
    weights = [1 / n for n in range(1, len(letters) + 1)]
    return ["".join(rng.choices(letters, weights, k=size)) for _ in range(3)]


# <s> a b a b a c </s> has the unigrams a 3, b 2, c 1, </s> 1 (N = 7, n1 = 2, n2 = 1), and the
# bigrams ab 2, ba 2, <s>a 1, ac 1, c</s> 1 (n1 = 3, n2 = 2). Unseen after a: a, </s> and <unk>.
@pytest.mark.parametrize(
    ("smoothing", "b_after_a", "a_after_a"),
    [
        ("witten_bell", 2 / 5, 2 / 5 * (3 / 11) / (1 - 3 / 11)),
        ("linear", 4 / 7 * 2 / 3, 3 / 7 * (15 / 49) / (1 - 15 / 49)),
        ("absolute", (2 - 3 / 7) / 3, 2 / 7 * (2.5 / 7) / (1 - 2 / 7)),
        ("interpolation", 0.8 * 2 / 3 + 0.2 * (0.8 * 2 / 7 + 0.04), 0.2 * (0.8 * 3 / 7 + 0.04)),
    ],
)
def test_bigram_probabilities_match_a_hand_calculation(db, engine, smoothing, b_after_a, a_after_a):
    spell(db, "ababac")
    call(
        db,
        "train_ngrams",
        model="m",
        source="events",
        ngram_order=2,
        smoothing=smoothing,
        engine=engine,
    )
    found = following(db, "a")
    assert (found["b"], found["a"]) == pytest.approx((b_after_a, a_after_a))


def test_good_turing_matches_a_hand_calculation(db):
    # With </s>, n1 = 8, n2 = 3 and n3 = 1, so K = 2, A = 3/8, d1 = 3/5, d2 = 1/5, and N = 17.
    spell(db, "abcdefg" + "hhiijj" + "kkk")
    call(db, "train_ngrams", model="m", source="events", ngram_order=1, smoothing="good_turing")
    found = following(db, "")
    assert [found[event] for event in ("a", "h", "k", "<unk>")] == pytest.approx(
        [0.6 / 17, 0.4 / 17, 3 / 17, 8 / 17]
    )


@pytest.mark.slow
@pytest.mark.parametrize("smoothing", SMOOTHINGS)
@pytest.mark.parametrize(
    "streams", [random_streams(1), ["ab" * 40] * 9, ["a"], random_streams(2, "ab")],
    ids=["varied", "no n-gram is rare", "one event", "every event follows"],
)  # fmt: skip
def test_every_row_is_positive_and_sums_to_one(db, smoothing, streams):
    spell(db, *streams)
    for order in (1, 3, 8):
        call(db, "train_ngrams", model="m", source="events", ngram_order=order, smoothing=smoothing)
        for context in ("", "a", "?b", "ab?", streams[0][:7]):
            row = following(db, context, at_start=len(context) != 1).values()
            assert min(row) > 0
            assert sum(row) == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("smoothing", SMOOTHINGS)
def test_surprisals_equal_kenlms_from_the_arpa_file(db, engine, smoothing, tmp_path):
    kenlm = pytest.importorskip("kenlm")
    spell(db, *random_streams(3))
    spell(db, *random_streams(4, "abcxyz", 40), name="fresh")
    db.execute("UPDATE events SET event = 'a <b> 100%' WHERE event = 'a'")
    db.execute("UPDATE fresh SET event = 'a <b> 100%' WHERE event = 'a'")
    call(
        db,
        "train_ngrams",
        model="m",
        source="events",
        ngram_order=4,
        smoothing=smoothing,
        engine=engine,
    )
    (tmp_path / "m.arpa").write_text("\n".join(column(db, "SELECT spoor.export_arpa('m')")) + "\n")
    peer = kenlm.Model(str(tmp_path / "m.arpa"))
    sentences = "SELECT string_agg(spoor.arpa_word(event), ' ' ORDER BY id) FROM fresh GROUP BY actor ORDER BY actor"
    expected = [
        -log10 * math.log2(10)
        for sentence in column(db, sentences)
        for log10, _, _ in peer.full_scores(sentence, eos=False)
    ]
    (summary,) = call(db, "surprisals", model="m", source="fresh", output="bits", engine=engine)
    assert column(db, "SELECT surprisal FROM bits ORDER BY id") == pytest.approx(expected, abs=1e-4)
    assert value(db, "SELECT entropy FROM bits WHERE id = 45") == pytest.approx(
        sum(expected[40:45]) / 5
    )
    assert summary["perplexity"] == pytest.approx(2 ** (sum(expected) / len(expected)), rel=1e-4)
    assert call(db, "cross_entropy", model="m", source="fresh", engine=engine)[0] == pytest.approx(
        summary
    )


def counts(db, model="m"):
    found = call(db, "ngram_counts", model=model)
    return {"".join([*row["context"], row["event"]]): row["count"] for row in found}


@pytest.mark.parametrize(
    "split", [{"labels": "session"}, {"start_words": ["a"]}, {"end_words": ["b"]}]
)
def test_no_ngram_spans_a_known_boundary(db, engine, split):
    spell(db, "ab ab")
    call(db, "train_ngrams", model="m", source="events", engine=engine, **split)
    grams = ["a", "b", "</s>", "<s>a", "ab", "b</s>", "<s>ab", "ab</s>"]
    assert counts(db) == dict.fromkeys(grams, 2)


def test_adding_counts_equals_training_on_everything(db, engine):
    spell(db, *random_streams(5, "abc"), *random_streams(6, "cde"))
    db.execute("CREATE VIEW early AS SELECT * FROM events WHERE actor < '3'")
    db.execute("CREATE VIEW late AS SELECT * FROM events WHERE actor >= '3'")
    call(db, "train_ngrams", model="whole", source="events", engine="sql")
    call(db, "train_ngrams", model="m", source="early", engine=engine)
    assert call(db, "update_ngrams", model="m", source="late", engine=engine)[0]["events"] == 900
    assert counts(db) == counts(db, "whole")
    whole = {
        row["event"]: row["probability"]
        for row in call(db, "next_events", model="whole", context=["c"])
    }
    assert following(db, "c") == pytest.approx(whole)


@pytest.mark.parametrize("option", [{"ngram_order": 9}, {"smoothing": "kneser"}, {"weight": 1}])
def test_a_bad_option_is_named(db, option):
    spell(db, "ab")
    with pytest.raises(errors.InvalidParameterValue, match=next(iter(option))):
        call(db, "train_ngrams", model="m", source="events", **option)


def test_next_events_counts_ends_of_sessions_and_refuses_a_misspelt_event(db):
    spell(db, "ab ab ac b")
    db.execute("CREATE VIEW visits AS SELECT id, session FROM events")
    call(db, "train_ngrams", model="m", source="events", sessions="visits", ngram_order=2)
    after = "SELECT event, count FROM spoor.next_events('m', %s, %s)"
    assert db.execute(after, [["a"], 3]).fetchall() == [("b", 2), ("c", 1), ("</s>", 0)]
    assert db.execute(after, [["b"], 1]).fetchall() == [("</s>", 3)]
    with pytest.raises(errors.NoDataFound, match="never seen the event 'A'"):
        db.execute(after, [["A"], 1])
    with pytest.raises(errors.InvalidParameterValue, match="trained on sessions"):
        call(db, "update_ngrams", model="m", source="events")


@pytest.mark.python
def test_a_model_newer_than_the_statistics_is_not_read_again_for_each_range_of_pages(db):
    """The planner expects one row of such a model, so an index on its version looks cheapest."""
    db.execute("""
        CREATE TABLE wide AS
        SELECT n AS id, n % 7 AS actor, n AS ts, (hashint4(n) % 500)::text AS event
        FROM generate_series(1, 4000) AS n;
        SELECT spoor.train_ngrams('analysed', 'wide');
        ANALYZE spoor._ngrams;
        SELECT spoor.train_ngrams('newer', 'wide')
    """)
    through_indexes = """
        SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid))
        FROM pg_index WHERE indrelid = 'spoor._ngrams'::regclass
    """
    with db.transaction():
        before = value(db, through_indexes)
        db.execute("SELECT spoor.surprisals('newer', 'wide', 'result', engine => 'python')")
        assert value(db, through_indexes) - before < 4000
