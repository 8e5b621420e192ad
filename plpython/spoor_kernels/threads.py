"""Runs array work on other threads, while the server's own thread watches for a cancel."""

import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import TypeVar

T = TypeVar("T")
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
        return _result(submit(pool, lambda: work(own_tick)), tick)
    finally:
        abandoned = True
        pool.shutdown(wait=False)


def ahead(work: Callable[[T], R], items: Iterable[T], tick: Tick, threads: int = 1) -> Iterator[R]:
    """Like map, but the next items are worked on while the caller reads or writes.

    `work` must not use plpy. With one thread it sees the items in order, so it may keep state.
    """
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(submit(pool, partial(work, item)))
            if len(pending) > threads:
                yield _result(pending.popleft(), tick)
        while pending:
            yield _result(pending.popleft(), tick)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _result(future: Future[R], tick: Tick) -> R:
    while wait([future], timeout=0.05).not_done:
        tick()
    return future.result()
