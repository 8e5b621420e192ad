"""The compiled steps of skip-gram with negative sampling.

A corpus is an int32 array of twice each event's token, plus 1 where it starts a session.
A window shares its negatives (Ji et al., 2016), so its vectors are updated in blocks of six by six
that stay in the processor's nearest cache. Both matrices end in a row of zeros that pads a block.
"""

import numpy as np

from spoor_kernels.arrays import Array
from spoor_kernels.jit import vector_kernel

BLOCK = 6
LONGEST_STEP = 1.0
# The logistic function from -8 to 8, in steps of 1/64.
LOGISTIC = (1 / (1 + np.exp(-(np.arange(1024) - 511.5) / 64))).astype(np.float32)


@vector_kernel
def _draw(seed: int, counter: int) -> int:
    """32 random bits by SplitMix64. With no state, any thread can start at any position."""
    z = np.uint64(seed) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z >> np.uint64(32))  # type: ignore[return-value]


@vector_kernel
def gather_window(
    corpus: Array, keep: Array, seed: int, centre: int, reach: int, found: Array
) -> int:
    """Put up to `reach` kept tokens from each side of `centre` in `found`, and count them."""
    size, at = 0, centre
    while size < reach and not corpus[at] & 1:
        at -= 1
        if _draw(seed, at) < keep[corpus[at] >> 1]:
            found[size] = corpus[at] >> 1
            size += 1
    most, at = size + reach, centre + 1
    while size < most and at < len(corpus) and not corpus[at] & 1:
        if _draw(seed, at) < keep[corpus[at] >> 1]:
            found[size] = corpus[at] >> 1
            size += 1
        at += 1
    return size


@vector_kernel
def _dot_six(vector: Array, matrix: Array, rows: Array, dots: Array) -> float:
    """Fill `dots`, and return the vector's squared length."""
    a, b, c = matrix[rows[0]], matrix[rows[1]], matrix[rows[2]]
    d, e, f = matrix[rows[3]], matrix[rows[4]], matrix[rows[5]]
    sa = sb = sc = sd = se = sf = square = np.float32(0)
    for i in range(len(vector)):
        x = vector[i]
        square += x * x
        sa += x * a[i]
        sb += x * b[i]
        sc += x * c[i]
        sd += x * d[i]
        se += x * e[i]
        sf += x * f[i]
    dots[0], dots[1], dots[2], dots[3], dots[4], dots[5] = sa, sb, sc, sd, se, sf
    return float(square)


@vector_kernel
def _add_six(vector: Array, matrix: Array, rows: Array, weights: Array) -> None:
    a, b, c = matrix[rows[0]], matrix[rows[1]], matrix[rows[2]]
    d, e, f = matrix[rows[3]], matrix[rows[4]], matrix[rows[5]]
    wa, wb, wc, wd, we, wf = weights[0], weights[1], weights[2], weights[3], weights[4], weights[5]
    for i in range(len(vector)):
        vector[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i] + we * e[i] + wf * f[i]


@vector_kernel
def update_block(
    vectors: Array, contexts: Array, inputs: Array, outputs: Array, true: int, rate: float, g: Array
) -> None:
    """One gradient step on every pair of six inputs and six outputs, of which `true` is real."""
    padding = len(vectors) - 1
    g[:] = 0
    squares = 1e-9
    for i in range(BLOCK):
        if inputs[i] != padding:
            squares += _dot_six(vectors[inputs[i]], contexts, outputs, g[i])
    # Six steps taken at once can overshoot and grow without bound where events repeat.
    rate = min(rate, LONGEST_STEP / squares)
    for i in range(BLOCK):
        if inputs[i] != padding:
            for j in range(BLOCK):
                # The mask keeps the index in bounds even for a dot product that is not a number.
                step = int(min(max(g[i, j] * 64 + 512, 0), 1023)) & 1023
                g[i, j] = rate * ((outputs[j] == true) - LOGISTIC[step])
    # The outputs move first: that order gives better neighbours on real logs.
    for j in range(BLOCK):
        if outputs[j] != padding:
            _add_six(contexts[outputs[j]], vectors, inputs, g[:, j])
    for i in range(BLOCK):
        if inputs[i] != padding:
            _add_six(vectors[inputs[i]], contexts, outputs, g[i])


@vector_kernel
def train_span(
    corpus: Array,
    span: tuple[int, int],
    matrices: tuple[Array, Array],
    keep: Array,
    noise: Array,
    shape: tuple[int, int],
    rate: float,
    seed: int,
    scratch: tuple[Array, Array, Array],
) -> None:
    """Train on the windows centred in `span`, which may reach beyond it."""
    vectors, contexts = matrices
    window, negatives = shape
    inputs, outputs, gradients = scratch
    padding = len(vectors) - 1
    for centre in range(span[0], span[1]):
        if _draw(seed, centre) >= keep[corpus[centre] >> 1]:
            continue
        token, draws = corpus[centre] >> 1, len(corpus) + centre * (negatives + 1)
        size = gather_window(corpus, keep, seed, centre, 1 + _draw(seed, draws) % window, inputs)
        inputs[size : size + BLOCK] = padding
        outputs[:] = padding
        outputs[0] = token
        for n in range(1, negatives + 1):
            drawn = noise[_draw(seed, draws + n) * len(noise) >> 32]
            if drawn != token:
                outputs[n] = drawn
        for i in range(0, size, BLOCK):
            for j in range(0, negatives + 1, BLOCK):
                update_block(vectors, contexts, inputs[i:], outputs[j:], token, rate, gradients)
