"""Generates the events of a shop's app, in which reading reviews makes people buy."""

import csv
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

NAME = "app_events.csv"
FUNNEL = ["view product", "add to cart", "checkout", "purchase"]
HELPS, HINDERS = "read reviews", "shipping costs"
START, WEEKS = datetime(2025, 1, 6, tzinfo=UTC), 10
# The weights of what follows each event. The empty name starts and ends a session.
NEXT = {
    "": {"home": 5, "view product": 2, "search": 2, "order status": 1},
    "home": {"search": 4, "view product": 3, "": 2},
    "search": {"view product": 6, "search": 2, "": 2},
    "view product": {"view product": 3, "add to cart": 2, HELPS: 2, "search": 1, "": 3},
    HELPS: {"add to cart": 4, "view product": 2, "": 1},
    "add to cart": {"checkout": 5, HINDERS: 2, "view product": 1, "": 2},
    HINDERS: {"checkout": 1, "": 25},
    "checkout": {"purchase": 3, "": 3},
    "purchase": {"": 1},
    "order status": {"contact support": 1, "": 2},
    "contact support": {"": 1},
}


def write(path: Path, users: int = 4000) -> None:
    rng = random.Random(0)
    events = sorted(event for user in range(users) for event in _user(f"user-{user}", rng))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["created_at", "user_id", "event_name"])
        writer.writerows(
            (time.isoformat(timespec="seconds"), user, event) for time, user, event in events
        )


def _user(user: str, rng: random.Random) -> Iterator[tuple[datetime, str, str]]:
    time = START + timedelta(weeks=rng.uniform(0, WEEKS))
    loyalty = rng.betavariate(2, 1.5)
    while time < START + timedelta(weeks=WEEKS):
        for event in _session(rng):
            time += timedelta(seconds=2 + rng.lognormvariate(3, 0.8))
            yield time, user, event
        if rng.random() > loyalty:
            return
        time += timedelta(days=0.2 + rng.expovariate(1 / 7))


def _session(rng: random.Random) -> Iterator[str]:
    event, is_convinced = "", False
    while True:
        weights = NEXT[event] | ({"purchase": 15} if event == "checkout" and is_convinced else {})
        (event,) = rng.choices(list(weights), list(weights.values()))
        if not event:
            return
        is_convinced |= event == HELPS
        yield event
