"""Progress goes to standard error, so that standard output holds only results."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

LONGEST_SILENCE = 5.0
_last_said = 0.0


def say(message: str) -> None:
    global _last_said
    _last_said = time.monotonic()
    print(f"{message}\n", end="", file=sys.stderr, flush=True)


@contextmanager
def never_silent(seconds: float = LONGEST_SILENCE) -> Iterator[None]:
    """Says how long the work has taken whenever a step, such as one large query, says nothing."""
    started, done = time.monotonic(), threading.Event()

    def until_due() -> float:
        return max(started, _last_said) + seconds - time.monotonic()

    def watch() -> None:
        while not done.wait(until_due()):
            if until_due() <= 0:
                say(f"Still working, after {time.monotonic() - started:.0f} s")

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
