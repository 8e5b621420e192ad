from statistics import mean

import pytest
from support import column, create_table
from trace_support import EVENT_COLUMNS, session_f, sessionize, spell, trace

from pg_spoor.base.queries import call, value


def surprisals(db, order):
    call(db, "train_ngrams", model="n", source="events", ngram_order=order)
    call(db, "surprisals", model="n", source="events", output="bits", replace=True)
    return column(db, "SELECT surprisal FROM bits ORDER BY id")


def by_definition(rule, threshold, trigram, bigram):
    """The rules as the talk words them, with every mean taken afresh."""
    start, sessions = 0, [1]
    for i in range(1, len(trigram)):

        def rise(bits, ahead=0, start=start, i=i):
            return mean(bits[start : i + 1 + ahead]) / mean(bits[start:i]) - 1

        jump = {
            "absolute": rise(trigram) * mean(trigram[start:i]),
            "relative": rise(trigram),
            "forward_1": min(rise(trigram, n) for n in range(2)),
            "forward_n": min(rise(trigram, n) for n in range(4)),
            "mix_1": min(rise(trigram), rise(bigram)),
            "mix_2": rise(trigram) + rise(bigram),
        }[rule]
        start = i if jump > threshold else start
        sessions.append(start + 1)
    return sessions


@pytest.mark.slow
def test_each_rule_cuts_where_its_definition_does(db, engine):
    create_table(db, "events", EVENT_COLUMNS, trace(1, sessions=50, actors=1))
    bits = surprisals(db, 3), surprisals(db, 2)
    results = set()
    for rule in ("absolute", "relative", "forward_1", "forward_n", "mix_1", "mix_2"):
        found = sessionize(db, rule=rule, threshold=0.03, engine=engine)
        assert found == by_definition(rule, 0.03, *bits), rule
        results.add(tuple(found))
    assert len(results) == 6


def test_the_threshold_is_found_from_an_expected_number_of_sessions(db, engine):
    create_table(db, "events", EVENT_COLUMNS, trace(2, sessions=300))
    for expected in (150, 300):
        found = sessionize(db, expected_sessions=expected, engine=engine)
        assert len(set(found)) == pytest.approx(expected, rel=0.1)


def test_a_development_set_tunes_order_smoothing_and_threshold(db, engine):
    create_table(db, "development", EVENT_COLUMNS, trace(3))
    create_table(db, "events", EVENT_COLUMNS, trace(4))
    db.execute("CREATE VIEW bare AS SELECT id, actor, ts, event FROM events")
    sessionize(db, method="entropy", engine=engine)
    untuned = session_f(db)
    call(
        db,
        "train_sessions",
        model="m",
        source="bare",
        development="development",
        labels="session",
        engine=engine,
    )
    assert value(db, "SELECT jsonb_array_length(summary -> 'considered') FROM spoor.models") == 15
    sessionize(db, model="m", engine=engine)
    assert session_f(db) > untuned


def test_boundary_words_act_in_splitting_in_training_or_both(db, engine):
    spell(db, "ab " * 30)
    options = {"start_words": ["a"], "engine": engine, "ngram_order": 2}
    for words_in, cuts_regardless, separates in [
        ("splitting", True, False),
        ("training", False, True),
        ("both", True, True),
    ]:
        call(
            db,
            "train_sessions",
            model="m",
            source="events",
            threshold=1e5,
            words_in=words_in,
            **options,
        )
        assert len(set(sessionize(db, model="m", engine=engine))) == (30 if cuts_regardless else 1)
        spanning = (
            "SELECT count(*) FROM spoor.ngram_counts('m') WHERE context = '{b}' AND event = 'a'"
        )
        assert value(db, spanning) == (not separates)
