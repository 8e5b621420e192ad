import numpy as np
import pytest
from support import column, create_table
from trace_support import EVENT_COLUMNS, sessionize, trace

from pg_spoor.base.queries import call
from spoor_kernels.arrays import concatenate
from spoor_kernels.sorting import sorted_chunks

MODELS = [
    {"method": "timeout"},
    {"rule": "mix_1", "smoothing": "linear", "end_words": ["g"]},
    {"rule": "forward_n", "ngram_order": 5, "threshold": 5},
    {"level": 1},
    {"level": 2, "ngram_order": 3},
    {"labels": "session", "method": "hidden"},
]


@pytest.mark.python
@pytest.mark.parametrize("options", MODELS, ids=str)
def test_either_engine_trains_and_applies_the_same_model(db, options):
    create_table(db, "training", EVENT_COLUMNS, trace(1))
    create_table(db, "events", EVENT_COLUMNS, trace(2))
    results = []
    for trainer in ("sql", "python"):
        call(db, "train_sessions", model="m", source="training", engine=trainer, **options)
        for applier in ("sql", "python"):
            sessions = sessionize(db, model="m", engine=applier)
            results.append((sessions, column(db, "SELECT confidence FROM found ORDER BY id")))
    for sessions, confidence in results[1:]:
        assert sessions == results[0][0]
        assert confidence == pytest.approx(results[0][1], abs=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("options", MODELS, ids=str)
def test_small_blocks_give_what_one_block_gives(db, engine, options):
    create_table(db, "events", EVENT_COLUMNS, trace(3, sessions=200, actors=2))
    call(db, "train_sessions", model="m", source="events", **options)
    expected = sessionize(db, model="m", engine=engine)
    db.execute(f"""
        DROP TABLE found;
        SELECT spoor._apply_to_stream(
            v, t.events, t.cuts, 'public.found', '{engine}', '_write_session_block',
            'NULL::bigint AS session, NULL::real AS confidence', 130, 100)
        FROM spoor._session_version('m') AS v, spoor._model_task(v, 'events') AS t
    """)
    assert column(db, "SELECT session FROM found ORDER BY id") == expected


@pytest.mark.parametrize("run_size", [7, 64, 10_000])
def test_sorting_through_a_scratch_file_equals_sorting_in_memory(run_size):
    rng = np.random.default_rng(run_size)
    rows = {
        "a": rng.choice([-(2**63), -1, 2**62, 2**62 + 1], 500),
        "t": rng.integers(9, size=500) / 2,
        "id": rng.permutation(500),
    }
    chunks = [
        {name: values[n : n + 23] for name, values in rows.items()} for n in range(0, 500, 23)
    ]
    found = concatenate(list(sorted_chunks(chunks, ["a", "t", "id"], lambda: None, None, run_size)))
    assert (
        found["id"].tolist() == rows["id"][np.lexsort((rows["id"], rows["t"], rows["a"]))].tolist()
    )
