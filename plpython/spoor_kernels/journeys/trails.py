"""Sessions laid end to end in arrays, as the search for patterns reads them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spoor_kernels.arrays import Bools, Floats, Ints

Places = NDArray[np.int32]
# Seconds since 1970 in a float8 are right to a quarter of a microsecond.
ROUNDING = 5e-7


@dataclass(frozen=True)
class Trails:
    """Each session has a place of its own before its events, at which the empty pattern ends.

    For each place, `reach` is the last place whose event may follow it in a pattern.
    `succeeded` says for each session whether it has the outcome.
    """

    events: Places
    sessions: Places
    reach: Places
    starts: Places
    succeeded: Bools
    has_gaps: bool

    @classmethod
    def of(
        cls,
        is_first: Bools,
        events: Ints,
        seconds: Floats,
        is_outcome: Bools,
        max_gap: int | None = None,
        max_pause: float | None = None,
        whole: bool = False,
    ) -> "Trails":
        """Rows come in order. Unless kept `whole`, a session is cut before its first outcome."""
        firsts = np.flatnonzero(is_first)
        sessions = np.cumsum(is_first, dtype=np.int32) - 1
        succeeded = np.zeros(len(firsts), bool)
        outcomes = is_outcome[events]
        succeeded[sessions[outcomes]] = True
        if succeeded.any() and not whole:
            so_far = np.cumsum(outcomes)
            kept: Bools = so_far == (so_far - outcomes)[firsts][sessions]
            sessions, events, seconds = sessions[kept], events[kept], seconds[kept]

        sizes = np.bincount(sessions, minlength=len(firsts)) + 1
        lasts = (np.cumsum(sizes) - 1).astype(np.int32)
        places = np.arange(len(events)) + sessions + 1
        laid_out = np.zeros(sizes.sum(), np.int32)
        laid_out[places] = events
        reach = np.repeat(lasts, sizes)
        if max_gap is not None:
            reach[places] = np.minimum(reach[places], places + max_gap + 1)
        if max_pause is not None:
            # Complex numbers sort by their real part first.
            times = sessions + 1j * seconds
            last_in_time = np.searchsorted(times, times + 1j * (max_pause + ROUNDING)) - 1
            reach[places] = np.minimum(reach[places], places[last_in_time])
        return cls(
            laid_out,
            np.repeat(np.arange(len(sizes), dtype=np.int32), sizes),
            reach,
            (lasts - sizes + 1).astype(np.int32),
            succeeded,
            max_gap is not None or max_pause is not None,
        )
