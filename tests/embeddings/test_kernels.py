import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spoor_kernels.embeddings import corpus, literals, skipgram, steps

SESSIONS = st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=5), min_size=1, max_size=8)
quick = settings(derandomize=True, deadline=None, max_examples=60)


def packed(sessions, chunk_size=100):
    keys = np.repeat(np.arange(len(sessions)), [len(each) for each in sessions])
    tokens = np.concatenate(sessions)
    chunks = [
        {"session": keys[n : n + chunk_size], "token": tokens[n : n + chunk_size]}
        for n in range(0, len(keys), chunk_size)
    ]
    return corpus.pack(chunks, 10)


@quick
@given(SESSIONS, st.integers(1, 7))
def test_packing_keeps_every_session_of_two_events_whatever_the_chunks(sessions, chunk_size):
    codes, paired, count = packed(sessions, chunk_size)
    expected = [each for each in sessions if len(each) > 1]
    assert [
        each.tolist() for each in np.split(codes // 2, np.flatnonzero(codes % 2))[1:]
    ] == expected
    assert set(np.flatnonzero(paired)) == {token for each in expected for token in each}
    assert count == len(expected)


@pytest.mark.parametrize(
    ("centre", "expected"), [(2, [5, 6]), (5, [2, 5, 7]), (6, [5, 6]), (1, [0])]
)
def test_a_window_skips_dropped_events_and_stops_at_the_session(centre, expected):
    codes, *_ = packed([[0, 1], [2, 9, 5, 6, 7], [3, 4]])
    keep = np.array([2**32] * 9 + [0])
    found = np.zeros(10, np.uint32)
    assert sorted(found[: steps.gather_window(codes, keep, 0, centre, 2, found)]) == expected


def test_a_block_follows_the_gradient_of_the_objective():
    random = np.random.default_rng(0)
    vectors, contexts = random.normal(0, 0.3, (2, 9, 16)).astype(np.float32)
    vectors[8] = contexts[8] = 0
    inputs, outputs = np.uint32([0, 1, 2, 8, 8, 8]), np.uint32([3, 4, 5, 6, 8, 8])

    def objective(v, c):
        dots = v[:3] @ c[3:7].T * [1, -1, -1, -1]
        return -np.logaddexp(0, -dots).sum()

    before = np.stack([vectors, contexts]).astype(float)
    nudges = np.eye(before.size).reshape(-1, *before.shape) * 1e-6
    slopes = [(objective(*(before + each)) - objective(*before)) / 1e-6 for each in nudges]
    steps.update_block(vectors, contexts, inputs, outputs, 3, 1e-3, np.zeros((6, 6), np.float32))
    moved = (np.stack([vectors, contexts]) - before).ravel() / 1e-3
    assert moved == pytest.approx(slopes, abs=0.005)


def test_subsampling_and_noise_follow_word2vec():
    counts = np.array([81, 16, 1, 1, 1])
    # Counts of 81 and 16 against a threshold of 4: sqrt(4/c) + 4/c.
    kept = skipgram.keep_thresholds(counts, 0.04) / 2**32
    assert kept == pytest.approx([22 / 81, 0.75, 1, 1, 1])
    table = skipgram.noise_table(counts)
    assert np.bincount(table) / len(table) == pytest.approx(
        np.array([27, 8, 1, 1, 1]) / 38, abs=1e-3
    )


@quick
@given(st.lists(st.floats(-9999, 9999, width=32), min_size=1, max_size=6))
def test_spelt_vectors_read_back(values):
    lines = literals.array_lines(np.float32([values, values[::-1]])).tobytes().decode().split("\n")
    found = [[float(each) for each in line.strip("{}").split(",")] for line in lines]
    assert np.allclose(found, [values, values[::-1]], rtol=0, atol=1e-8)
