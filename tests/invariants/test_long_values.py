"""Any width, in SQL: a value that PostgreSQL stores out of line comes back whole from every function."""

import random

import pytest
from generated.words import word
from support import create_table

from pg_spoor.base.queries import rows

RNG = random.Random(0)
NAMES = [" ".join(word(RNG.randrange(125_000)) for _ in range(1500)) for _ in range(4)]
FIRST, STEPS = (
    "(SELECT event FROM e WHERE id = 0)",
    "ARRAY(SELECT event FROM e WHERE id < 2 ORDER BY id)",
)
NGRAMS = "train_ngrams('m', 'e', sessions => 's')"
EMBEDDINGS = "train_embeddings('m', 'e', sessions => 's', min_count => 1)"
CLASSIFIER = "train_bkm('m', 'e', label => 'event', features => '{place,actor}', k => 1)"
BASKETS = "train_baskets('m', 'e', sessions => 's')"
# Each call, and the training that it needs.
IN_SQL = [
    ("session_summary('e', 's')", None),
    ("session_kinds('e', 's')", None),
    ("statements('e', 's')", None),
    ("paths('e', 's')", None),
    (f"funnel('e', {STEPS}, segment => 'actor')", None),
    (f"funnel_dropouts('e', {STEPS} || 'last'::text)", None),
    (f"next_events('m', ARRAY[{FIRST}])", NGRAMS),
    ("ngram_counts('m')", NGRAMS),
    ("accuracy('m', 'e')", CLASSIFIER),
    ("confusion_matrix('m', 'e')", CLASSIFIER),
    ("cross_validate('m', 'e', folds => 2)", CLASSIFIER),
]
IN_PYTHON = [
    ("frequent_itemsets('e', 0.1, sessions => 's')", None),
    ("association_rules('e', 0.1, sessions => 's')", None),
    ("frequent_sequences('e', 0.1, sessions => 's')", None),
    (f"nearest('m', {FIRST})", EMBEDDINGS),
    ("embeddings('m')", EMBEDDINGS),
    ("twin_items('m')", BASKETS),
    ("generate_baskets('m', 5)", BASKETS),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "training"),
    [
        pytest.param(*each, id=each[0].split("(")[0], marks=marks)
        for calls, marks in [(IN_SQL, ()), (IN_PYTHON, pytest.mark.python)]
        for each in calls
    ],
)
def test_long_values_come_back_whole(db, call, training):
    events = [(n, f"{NAMES[0]} {n // 8}", n, NAMES[n % 4], n % 4, 1.0) for n in range(64)]
    events.append((64, "another", 64, "last", 0, 1.0))
    create_table(
        db, "e", "id int, actor text, ts int, event text, place int, duration_ms float8", events
    )
    db.execute("CREATE TABLE s AS SELECT id, id / 4 AS session FROM e")
    if training:
        db.execute(f"SELECT spoor.{training}")
    found = str(rows(db, f"SELECT * FROM spoor.{call}"))
    assert any(name in found for name in NAMES)
