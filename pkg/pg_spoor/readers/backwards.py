"""Turns around a log that was exported newest first."""

import itertools
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC
from typing import TypeVar

from pg_spoor.base.errors import InputError
from pg_spoor.readers.times import server_time

Item = TypeVar("Item")
ITEMS_IN_MEMORY = 200


def is_newest_first(times: Iterable[str | None]) -> bool:
    """Processes write a little out of order, so nearly all steps must go back."""
    moments = []
    for text, _ in itertools.groupby(filter(None, times)):
        with suppress(ValueError, InputError):
            moments.append(server_time(text, UTC))
    steps = [after < before for before, after in itertools.pairwise(moments) if after != before]
    if len(steps) == 1:  # One step back is also what two processes or a change of the clocks give.
        return False
    return sum(steps) > 0.8 * len(steps)


def backwards(items: Iterable[Item]) -> Iterator[Item]:
    """By way of a private temporary file, so that memory does not grow with the log."""
    remaining, starts = iter(items), []
    with tempfile.TemporaryFile(prefix="spoor-") as file:
        while chunk := list(itertools.islice(remaining, ITEMS_IN_MEMORY)):
            starts.append(file.tell())
            pickle.dump(chunk, file)
        for start in reversed(starts):
            file.seek(start)
            yield from reversed(pickle.load(file))
