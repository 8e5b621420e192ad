"""Finds sequential patterns depth first, by growing each at its end (PrefixSpan)."""

import random
import time
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from spoor_kernels.errors import LimitExceeded
from spoor_kernels.journeys import scans
from spoor_kernels.journeys.trails import Places, Trails
from spoor_kernels.threads import Tick, ahead

SECONDS_PER_TICK = 0.05
# A search that has grown this large estimates its whole size, from so many patterns of each length.
ESTIMATE_AFTER, ESTIMATE_WIDTH = 3000, 100
# The estimate is rough, so only one that is this many times the limit ends the search.
ESTIMATE_MARGIN = 4
# Patterns are grown a batch at a time, on several threads if they end in enough places.
THREADS, MOST_IN_BATCH, PLACES_WORTH_THREADS = 2, 32, 100_000


class Node(NamedTuple):
    events: tuple[int, ...]
    sessions: int
    ends: Places


class Pattern(NamedTuple):
    """`successes` counts its sessions with the outcome. `digest` is a hash of its sessions."""

    events: tuple[int, ...]
    sessions: int
    successes: int
    digest: int


class Search:
    """For the patterns in at least `least` sessions."""

    def __init__(
        self, trails: Trails, least: int, max_size: int | None, closed: bool, tick: Tick
    ) -> None:
        self._trails, self._least, self._max_size, self._tick = trails, least, max_size, tick
        # BIDE skips what cannot lead to a closed pattern, but holds only where nothing is limited.
        self._prunes = closed and max_size is None and not trails.has_gaps
        self._filters = closed and not self._prunes
        self._describes = self._filters or bool(trails.succeeded.any())
        # Scratch space for each thread.
        self._tallies = np.zeros((THREADS, int(trails.events.max()) + 1, 3), np.int64)
        self._found = np.empty((THREADS, len(trails.events)), np.int32)
        self._root = Node((), len(trails.starts), trails.starts)
        self._next_tick = 0.0

    def patterns(self, limit: int) -> list[Pattern]:
        found = []
        pending = self._children(self._root)
        for visited, (node, children) in enumerate(self._grown(pending), start=1):
            if visited > limit or (visited == ESTIMATE_AFTER and self._explodes(limit)):
                raise LimitExceeded(
                    f"there are more than {limit} frequent sequences",
                    "Raise min_support or max_patterns, set max_size or max_gap, or ask for closed"
                    " patterns.",
                )
            if not self._prunes or self._is_closed(node, children):
                found.append(self._described(node))
            pending += self._worth_growing(children)
        return _closed(found, self._tick) if self._filters else found

    def successes(self, patterns: list[tuple[int, ...]]) -> dict[tuple[int, ...], int]:
        """For each pattern, how many sessions hold it and have the outcome."""
        counts = {}
        # What can follow each prefix of the latest pattern. In sorted order, prefixes are shared.
        followers: dict[tuple[int, ...], dict[tuple[int, ...], Node]]
        followers = {(): {node.events: node for node in self._children(self._root)}}
        for pattern in sorted(patterns):
            self._tick_if_due()
            followers = {key: each for key, each in followers.items() if pattern[: len(key)] == key}
            for size in range(len(followers), len(pattern)):
                prefix = followers[pattern[: size - 1]][pattern[:size]]
                followers[prefix.events] = {node.events: node for node in self._children(prefix)}
            counts[pattern] = self._described(followers[pattern[:-1]][pattern]).successes
        return counts

    def _grown(self, pending: list[Node]) -> Iterator[tuple[Node, list[Node]]]:
        """Empties `pending` from its end, to which the caller may add meanwhile."""
        while pending:
            batch: list[Node] = []
            places = 0
            while pending and len(batch) < MOST_IN_BATCH:
                batch.append(pending.pop())
                places += len(batch[-1].ends)
                if places >= PLACES_WORTH_THREADS and len(batch) % THREADS == 0:
                    break
            if places < PLACES_WORTH_THREADS:
                grown = [(node, self._children(node)) for node in batch]
            else:
                shares = ahead(partial(self._share, batch), range(THREADS), self._tick, THREADS)
                grown = list(chain.from_iterable(shares))
            for each in grown:
                self._tick_if_due()
                yield each

    def _share(self, nodes: list[Node], thread: int) -> list[tuple[Node, list[Node]]]:
        return [(node, self._children(node, thread)) for node in nodes[thread::THREADS]]

    def _tick_if_due(self) -> None:
        if time.monotonic() > self._next_tick:
            self._tick()
            self._next_tick = time.monotonic() + SECONDS_PER_TICK

    def _children(self, node: Node, thread: int = 0) -> list[Node]:
        if len(node.events) == self._max_size:
            return []
        trails = self._trails
        children, ends = scans.extend(
            node.ends,
            trails.events,
            trails.sessions,
            trails.reach,
            trails.has_gaps,
            self._least,
            self._tallies[thread],
            self._found[thread],
        )
        return [
            Node((*node.events, event), count, ends[start:stop])
            for event, count, start, stop in children.tolist()
        ]

    def _worth_growing(self, nodes: list[Node]) -> list[Node]:
        if not self._prunes:
            return nodes
        return [node for node in nodes if not self._can_insert(node, node.ends)]

    def _is_closed(self, node: Node, children: list[Node]) -> bool:
        if any(child.sessions == node.sessions for child in children):
            return False
        return not self._can_insert(node, self._trails.reach[node.ends])

    def _can_insert(self, node: Node, stops: Places) -> bool:
        trails, pattern, tally = self._trails, np.array(node.events, np.int32), self._tallies[0]
        return scans.can_insert(
            pattern, node.ends, stops, trails.events, trails.sessions, trails.starts, tally
        )

    def _described(self, node: Node) -> Pattern:
        if not self._describes:
            return Pattern(node.events, node.sessions, 0, 0)
        trails = self._trails
        described = scans.describe_sessions(node.ends, trails.sessions, trails.succeeded)
        return Pattern(node.events, node.sessions, *described)

    def _explodes(self, limit: int) -> bool:
        """Estimate the number of patterns of each length from a sample of those one shorter."""
        chooser = random.Random(0)
        sample, width, total = [self._root], 1.0, 0.0
        while sample and total <= ESTIMATE_MARGIN * limit:
            chosen, count = _reservoir(self._next_level(sample), chooser)
            width *= count / len(sample)
            sample, total = chosen, total + width
        return total > ESTIMATE_MARGIN * limit

    def _next_level(self, nodes: list[Node]) -> Iterator[Node]:
        for node in nodes:
            self._tick_if_due()
            yield from self._worth_growing(self._children(node))


def _reservoir(nodes: Iterator[Node], chooser: random.Random) -> tuple[list[Node], int]:
    """A uniform sample, and the number of nodes. A copy lets go of its siblings' places."""
    sample: dict[int, Node] = {}
    count = 0
    for count, node in enumerate(nodes, start=1):
        slot = count - 1 if count <= ESTIMATE_WIDTH else chooser.randrange(count)
        if slot < ESTIMATE_WIDTH:
            sample[slot] = node._replace(ends=node.ends.copy())
    return list(sample.values()), count


def _closed(patterns: list[Pattern], tick: Tick) -> list[Pattern]:
    """Without those to which one more event can be added at no loss or gain of a session."""
    kept = {(pattern.events, pattern.digest): pattern for pattern in patterns}
    for number, (events, _, _, digest) in enumerate(patterns):
        if number % 10_000 == 0:
            tick()
        for n in range(len(events)):
            kept.pop((events[:n] + events[n + 1 :], digest), None)
    return list(kept.values())
