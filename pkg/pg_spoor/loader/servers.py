"""Names a query log's connections, so that they last across files and differ between servers."""

import itertools
from pathlib import Path

from pg_spoor.loader.history import History, Load
from pg_spoor.loader.released import ReleasedLoads
from pg_spoor.loader.staging import Stage
from pg_spoor.loader.target import Target
from pg_spoor.readers.arrays import Flags, Integers
from pg_spoor.readers.connections import actor_named, parts_of
from pg_spoor.readers.records import QUERY_LOG

# One server's files may overlap by this much, since its processes write at their own pace.
ROTATION_MICROSECONDS = 2_000_000


class Servers:
    def __init__(self, target: Target, history: History, released: ReleasedLoads) -> None:
        self._target, self._history, self._released = target, history, released
        # For each server, how many connections have had each id.
        self._uses: dict[str, dict[str, int]] = {}

    def names(
        self, stage: Stage, repeated: list[Load], is_new: Flags
    ) -> tuple[str, dict[str, str]]:
        """The file's server, and the table's name for each of the file's own actors.

        A reader calls the connections with process id 41 "41", "41.2" and so on, anew in each file.
        In the table the count runs on from the server's earlier files.
        """
        if stage.file.reader.layout.name != QUERY_LOG.name:
            return "", {}
        server = repeated[0].server if repeated else self._server_of(stage)
        if not is_new.any():
            return server, {}
        repeats = bool(stage.base) or not is_new.all()
        if repeats or server not in self._uses:
            # Counting from the file's start gives its known connections the names that they have.
            self._uses[server] = self._uses_before(stage.file.start if repeats else None, server)
        uses, actors = self._uses[server], {}
        for pid, count in stage.scan.connections.uses.items():
            began_in_earlier_file = pid in uses and pid not in stage.scan.connections.fresh
            before = uses.get(pid, 0) - began_in_earlier_file
            for use in range(1, count + 1):
                actors[actor_named(pid, use)] = actor_named(pid, before + use, server)
            uses[pid] = before + count
        return server, actors

    def _uses_before(self, time: float | None, server: str) -> dict[str, int]:
        """For each process id, how many of the server's connections had it before that time."""
        named = sorted(map(parts_of, self._target.actors(time)))
        return {pid: use for pid, use, of_server in named if of_server == server}

    def _server_of(self, stage: Stage) -> str:
        """A server writes one log at a time, so two from the same time are of two servers."""
        if (server := self._released.server_of(stage)) is not None:
            return server
        times, loads = stage.events.times, self._history.loads
        busy = {load.server for load in loads if times.any() and _is_during(load, times)}
        folder = stage.file.path.parent
        # The likeliest server is that of the latest file from the same folder.
        neighbours = (load.server for load in reversed(loads) if Path(load.file).parent == folder)
        first = self._history.source or ""
        further = (f"{first}/{number}".lstrip("/") for number in itertools.count(2))
        candidates = itertools.chain(neighbours, [first], further)
        return next(server for server in candidates if server not in busy)


def _is_during(load: Load, times: Integers) -> bool:
    """Whether they overlap by more than a rotation explains, or by half of a short load."""
    enough = min(ROTATION_MICROSECONDS, (load.latest - load.earliest) / 2)
    return bool(min(load.latest - times.min(), times.max() - load.earliest) >= enough)
