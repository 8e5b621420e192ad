"""The events of a shop's app, with a funnel of four steps."""

import csv
import random
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import ClassVar, NamedTuple

from generated.words import popular, word

START = datetime(2026, 1, 5, tzinfo=UTC).timestamp()
FUNNEL = ["view", "cart", "checkout", "purchase"]
GOES_ON = [0.8, 0.6, 0.6, 0.4]  # The chance of each step, given the one before.
PLANTED = "size guide"


class Event(NamedTuple):
    seconds: float
    actor: str
    event: str
    session: int


@dataclass(frozen=True)
class Shop:
    """A user has about ten events. Each user's are the same whoever else is in the table.

    Half of those who check out open the size guide first, which adds `effect` to their chance of
    a purchase. Every other event is noise, and tells nothing about the next step.
    """

    seed: int = 0
    users: int = 500
    names: int = 12
    effect: float = 0
    activity_spread: float = 0  # The sigma of the log of how busy a user is.
    busy_users_buy: bool = False  # They also come more often, and take each step more often.
    heavy_user_visits: int = 0  # One more user, with this many visits.
    days: float = 56
    pace: float = 1
    padding: int = 0  # Letters added to each name of a noise event.
    newest_first: bool = False

    @cached_property
    def events(self):
        """In the order of time."""
        found = []
        for user in range(self.users):
            found += self._user(user)
        if self.heavy_user_visits:
            found += self._user(-1, self.heavy_user_visits)
        return sorted(found)

    def funnel_counts(self):
        """How many users took each step after the ones before it, at any time."""
        reached = {}
        for _, actor, event, _ in self.events:
            step = reached.get(actor, 0)
            reached[actor] = step + (step < len(FUNNEL) and event == FUNNEL[step])
        return [sum(steps > n for steps in reached.values()) for n in range(len(FUNNEL))]

    def rows(self):
        """(id, actor, ts, event), where ids rise with time."""
        numbered = list(enumerate(self.events, start=1))
        for number, each in numbered[:: -1 if self.newest_first else 1]:
            when = datetime.fromtimestamp(round(START + each.seconds * self.pace, 3), UTC)
            yield number, each.actor, when, each.event

    def write(self, path):
        with path.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["user_id", "created_at", "event_name"])
            writer.writerows(row[1:] for row in self.rows())
        return path

    def _user(self, user, visits=None):
        rng = random.Random(f"{self.seed} {user}")
        activity = rng.lognormvariate(0, self.activity_spread)
        seconds = rng.uniform(0, self.days * 86400)
        days_apart = self.days / visits if visits else 6
        keenness = activity if self.busy_users_buy else 1
        for visit in range(visits or 1 + int(rng.expovariate(0.8) * keenness)):
            for event in self._visit(rng, activity):
                seconds += 2 + rng.lognormvariate(3, 0.7)
                yield Event(seconds, f"user-{user}", event, user * 1_000_000 + visit)
            seconds += 7200 + rng.expovariate(1 / (days_apart * 86400))

    def _visit(self, rng, activity):
        yield "open"
        for step, chance in zip(FUNNEL, GOES_ON, strict=True):
            for _ in range(int(rng.expovariate(1) * activity * 1.2)):
                yield self._names[popular(rng, self.names)]
            if self.busy_users_buy:
                chance = chance * activity / (chance * activity + 1 - chance)
            if step == "purchase" and rng.random() < 0.5:
                yield PLANTED
                chance += self.effect
            if rng.random() > chance:
                return
            yield step

    @cached_property
    def _names(self):
        rng = random.Random(0)
        padding = "".join(f" {word(rng.randrange(125_000))}" for _ in range(self.padding))
        return [f"tap {word(n)}{padding[: self.padding].rstrip()}" for n in range(self.names)]


@dataclass(frozen=True)
class Trials:
    """Users of a service sign up, and may upgrade in any later visit. No event has a part in it.

    They differ widely in how often they come, so those who upgrade have done more of everything.
    """

    FUNNEL: ClassVar = ["signup", "upgrade"]
    seed: int = 0
    users: int = 1000
    names: int = 8

    def rows(self):
        rng = random.Random(self.seed)
        events = []
        for user in range(self.users):
            seconds = rng.uniform(0, 30 * 86400)
            for visit in range(1 + int(rng.lognormvariate(0.7, 1.2))):
                trail = ["login" if visit else "signup"]
                trail += [f"use {popular(rng, self.names)}" for _ in range(rng.randrange(4))]
                trail += ["upgrade"] * (visit > 0 and rng.random() < 0.08)
                for event in trail:
                    seconds += rng.uniform(5, 90)
                    events.append((seconds, f"user-{user}", event))
                seconds += 7200 + rng.expovariate(1 / 86400)
        for number, (seconds, actor, event) in enumerate(sorted(events), start=1):
            yield number, actor, datetime.fromtimestamp(round(START + seconds), UTC), event
