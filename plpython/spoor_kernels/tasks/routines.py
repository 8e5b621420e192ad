"""What the SQL functions for user tasks ask of Python: read, compute, write."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from spoor_kernels.arrays import Columns, Floats, Ints, concatenate, take
from spoor_kernels.bridge import Database, entry
from spoor_kernels.errors import KernelError
from spoor_kernels.keys import find_all, number
from spoor_kernels.linking.reading import read_statements
from spoor_kernels.sessions.streams import blocks
from spoor_kernels.sorting import sorted_chunks
from spoor_kernels.tasks import training
from spoor_kernels.tasks.links import first_requests
from spoor_kernels.tasks.model import Model, parsed, predecessors, stored
from spoor_kernels.tasks.requests import Requests, requests_of
from spoor_kernels.threads import Tick, aside

# Training holds about 30 features for each of a request's 30 or so possible links.
MOST_REQUESTS = 6000


@entry
def train(
    db: Database, source: str, columns: dict[str, str], seed: int, only_if_labels_fit: bool
) -> dict[str, Any] | None:
    """The parameters and the facts for a summary; None if the labels are no groups of requests."""
    rows = concatenate(list(_read(db, source, columns)))
    return aside(partial(_trained, rows, seed, only_if_labels_fit), db.tick)


@entry
def apply(
    db: Database,
    parameters: dict[str, Any],
    source: str,
    columns: dict[str, str],
    target: str,
    block_size: int,
    margin: int,
) -> None:
    """Append (request, task, confidence) for each request, in the block of its first statement."""
    if not 0 < margin <= block_size:
        raise KernelError(f"a block of {block_size} events cannot have a margin of {margin}")
    model = parsed(parameters)
    done_requests = done_tasks = np.empty(0, np.int64)
    for block in blocks(_read(db, source, columns), block_size, margin):
        requests, before, sureness = aside(partial(_linked, block.events, model), db.tick)
        # A request of the block before keeps its task, and passes it on.
        places = find_all(number(done_requests)[2], requests.numbers)
        is_done = places >= 0
        numbers = requests.numbers.copy()
        numbers[is_done], before[is_done] = done_tasks[places[is_done]], -1
        tasks = numbers[first_requests(before)]
        is_new = ~is_done & (requests.first_rows < block.core.stop)
        rows = {
            "request": requests.numbers[is_new],
            "task": tasks[is_new],
            "sure": sureness[is_new],
        }
        db.write(target, rows, chances="sure")
        done_requests, done_tasks = requests.numbers[is_done | is_new], tasks[is_done | is_new]


def _linked(rows: Columns, model: Model, tick: Tick) -> tuple[Requests, Ints, Floats]:
    requests = requests_of(rows)
    tick()
    return requests, *predecessors(requests, model)


def _trained(
    rows: Columns, seed: int, only_if_labels_fit: bool, tick: Tick
) -> dict[str, Any] | None:
    rows = _sampled(rows)
    requests = requests_of(rows)
    if only_if_labels_fit and not _labels_group_requests(rows, requests):
        return None
    model = training.train(requests, seed, tick)
    before, sureness = predecessors(requests, model)
    whole = np.exp(np.bincount(number(first_requests(before))[0], np.log(sureness + 1e-9)))
    return {
        "parameters": stored(model),
        "requests": len(before),
        "sessions": len(whole),
        "expected_f": whole.mean(),
    }


def _sampled(rows: Columns) -> Columns:
    """A stretch of requests, from the first that has a label if that leaves enough."""
    owners = number(rows["request"])[0]
    first = min(owners[np.argmax(rows["label"] != 0)], max(owners.max() + 1 - MOST_REQUESTS, 0))
    return take(rows, (owners >= first) & (owners < first + MOST_REQUESTS))


def _labels_group_requests(rows: Columns, requests: Requests) -> bool:
    """Most labels have several requests, and hardly a request has several labels."""
    known = np.flatnonzero(rows["label"])
    labels, owners = number(rows["label"][known])[0], number(rows["request"])[0][known]
    sizes = np.bincount(requests.labels[requests.labels >= 0])
    is_joined = sizes[requests.labels[owners]] > 1
    return bool(is_joined.mean() > 0.3 and np.mean(labels == requests.labels[owners]) > 0.9)


def _read(db: Database, source: str, columns: Mapping[str, str]) -> Iterator[Columns]:
    """The statements in order of time and id, with hashes in place of their values."""
    others = {
        "request": (columns["actor"], "bigint"),
        "connection": (columns["connection"], "bigint"),
    }
    chunks = read_statements(db, source, columns, others)
    return sorted_chunks(chunks, ["seconds", "id"], db.tick, db.scratch_folder, 500_000)
