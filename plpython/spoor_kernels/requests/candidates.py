"""The requests that could have issued each unit: the compiled loops of `sharing`."""

from typing import NamedTuple

import numpy as np

from spoor_kernels.arrays import Array, Floats, Ints
from spoor_kernels.jit import kernel

PHASES = 8
# Beyond so many open requests, the oldest are passed over. They are long polls and downloads.
MOST_OPEN = 256


class Candidates(NamedTuple):
    """Unit i has the candidates from `offsets[i]` up to `offsets[i + 1]`.

    A slot is a request together with a label. A cell is a route, a label and a phase.
    """

    offsets: Ints
    slots: Array
    cells: Array
    slot_requests: Array
    slot_labels: Array


@kernel
def find_candidates(
    unit_starts: Floats,
    unit_ends: Floats,
    labels: Ints,
    label_count: int,
    starts: Floats,
    ends: Floats,
    routes: Ints,
    most: int,
) -> Candidates:
    """`most` bounds the number of candidates."""
    offsets = np.zeros(len(labels) + 1, np.int64)
    slots, cells = np.empty(most, np.int32), np.empty(most, np.int32)
    slot_requests, slot_labels = np.empty(most, np.int32), np.empty(most, np.int32)
    # Each open request has a seat, which remembers its slots.
    seated, seats_used = np.full(MOST_OPEN, -1), 0
    known_slots = np.full((label_count, MOST_OPEN), -1)
    arrived = found = slot_count = 0
    for unit, now in enumerate(unit_starts):
        while arrived < len(starts) and starts[arrived] <= now:
            seat = 0
            while seat < seats_used and ends[seated[seat]] >= now:
                seat += 1
            if seat == MOST_OPEN:
                seat = int(np.argmin(seated))
            seated[seat], seats_used = arrived, max(seats_used, seat + 1)
            arrived += 1
        label = labels[unit]
        for seat in range(seats_used):
            request = seated[seat]
            if ends[request] < unit_ends[unit]:
                continue
            slot = known_slots[label, seat]
            if slot < 0 or slot_requests[slot] != request:
                slot = known_slots[label, seat] = slot_count
                slot_requests[slot], slot_labels[slot] = request, label
                slot_count += 1
            passed = (now - starts[request]) / (ends[request] - starts[request])
            phase = min(int(passed * PHASES), PHASES - 1)
            slots[found] = slot
            cells[found] = (routes[request] * label_count + label) * PHASES + phase
            found += 1
        offsets[unit + 1] = found
    return Candidates(
        offsets,
        slots[:found],
        cells[:found],
        slot_requests[:slot_count].copy(),
        slot_labels[:slot_count].copy(),
    )


@kernel
def weigh(
    candidates: Candidates,
    slot_weights: Array,
    cell_weights: Array,
    outside: Floats,
    chances: Array,
    cell_counts: Floats,
) -> tuple[Array, Floats]:
    """The E step. It fills `chances`, one for each candidate, and adds them to `cell_counts`.

    `outside` is each unit's rate outside requests. Returns each slot's expected number of units,
    and each unit's total rate.
    """
    offsets, slots, cells = candidates.offsets, candidates.slots, candidates.cells
    slot_counts, totals = np.zeros(len(slot_weights), np.float32), outside.copy()
    for unit in range(len(totals)):
        total = totals[unit]
        for at in range(offsets[unit], offsets[unit + 1]):
            chances[at] = slot_weights[slots[at]] * cell_weights[cells[at]]
            total += chances[at]
        totals[unit], scale = total, 1 / total
        for at in range(offsets[unit], offsets[unit + 1]):
            chances[at] *= scale
            slot_counts[slots[at]] += chances[at]
            cell_counts[cells[at]] += chances[at]
    return slot_counts, totals
