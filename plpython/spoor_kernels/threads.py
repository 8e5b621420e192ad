"""Runs array work on other threads, while the server's own thread watches for a cancel."""

import signal
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import TypeVar

R = TypeVar("R")
Tick = Callable[[], None]


def submit(pool: ThreadPoolExecutor, work: Callable[[], R]) -> Future[R]:
    """A new thread inherits the mask, and the server's handlers must run on its own thread."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        return pool.submit(work)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def aside(work: Callable[[Tick], R], tick: Tick) -> R:
    """For work with steps too long to wait for, such as a large sort. It must not use plpy.

    After a cancel the work is abandoned, and ends when it next calls the tick that it was given.
    """
    abandoned = False

    def own_tick() -> None:
        if abandoned:
            raise CancelledError

    pool = ThreadPoolExecutor(1)
    try:
        future = submit(pool, lambda: work(own_tick))
        while wait([future], timeout=0.05).not_done:
            tick()
        return future.result()
    finally:
        abandoned = True
        pool.shutdown(wait=False)
