"""The twin of an events table, and its form in JSON."""

from dataclasses import dataclass
from typing import Any

from spoor_kernels.arrays import Array
from spoor_kernels.baskets.synthetic.stored import numbers, parsing, require
from spoor_kernels.baskets.synthetic.timetable import Timetable
from spoor_kernels.twins.amounts import Amounts, Bins
from spoor_kernels.twins.contexts import Compiled, Contexts
from spoor_kernels.twins.memory import LARGEST_WEIGHT, SHAPE
from spoor_kernels.twins.states import FEATURES, MOST_EVENTS

# The name of all events that too few actors have. Generated rows get one of many numbered ones.
RARE = "<rare>"
MOST_RARE_NAMES = 100_000
# Above what training can give: it reads at most a million rows of one actor.
LARGEST_COUNT, LONGEST_WAIT = 2e6, 1e18


@dataclass(frozen=True)
class Choice:
    """Of an amount. The contexts choose its bin."""

    contexts: Contexts
    amounts: Amounts

    @classmethod
    def load(cls, stored: dict[str, Any], most: float) -> "Choice":
        amounts = Amounts.load(stored["amounts"], most)
        return cls(Contexts.load(stored["contexts"], FEATURES, len(amounts)), amounts)

    def stored(self) -> dict[str, Any]:
        return {"contexts": self.contexts.stored(), "amounts": self.amounts.stored()}

    def compiled(self) -> tuple[Compiled, Bins]:
        return self.contexts.compiled(), self.amounts.compiled()


@dataclass(frozen=True)
class EventTwin:
    names: list[str]
    rare_names: int  # how many events RARE stands for
    has_times: bool
    arrivals: Timetable  # of actors' first sessions
    starts: Timetable  # of all sessions
    first_event: Contexts  # a place in names
    next_event: Contexts
    memory: Array  # the weights that correct next_event
    returns: Choice  # an actor's sessions after the first
    length: Choice  # a session's events after the first
    pause: Choice  # microseconds within a session
    absence: Choice  # microseconds between sessions

    @classmethod
    def load(cls, stored: Any) -> "EventTwin":
        with parsing():
            names = stored["names"]
            require(
                isinstance(names, list)
                and 0 < len(names) <= MOST_EVENTS
                and all(isinstance(name, str) for name in names),
                "its events are no list of names",
            )
            memory = numbers("a weight", stored["memory"], int, -LARGEST_WEIGHT, LARGEST_WEIGHT)
            return cls(
                names,
                numbers("a count", [stored["rare_names"]], int, 1, MOST_RARE_NAMES).item(),
                bool(stored["has_times"]),
                Timetable.load(stored["arrivals"]),
                Timetable.load(stored["starts"]),
                Contexts.load(stored["first_event"], FEATURES, len(names)),
                Contexts.load(stored["next_event"], FEATURES, len(names)),
                memory.astype("int16").reshape(SHAPE),
                Choice.load(stored["returns"], LARGEST_COUNT),
                Choice.load(stored["length"], LARGEST_COUNT),
                Choice.load(stored["pause"], LONGEST_WAIT),
                Choice.load(stored["absence"], LONGEST_WAIT),
            )

    def stored(self) -> dict[str, Any]:
        parts = (vars(self) | {"memory": self.memory.ravel()}).items()
        return {name: part.stored() if hasattr(part, "stored") else part for name, part in parts}
