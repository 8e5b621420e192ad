"""Gives each database connection an actor of its own, though servers use their ids again."""

from collections.abc import Iterable


class Connections:
    """The first connection with the id 41 is the actor 41, the next is 41.2, and so on.

    `earlier` are the actors of a table so far. The last of each id counts as still open, since a
    connection lasts across the rotation of its log. A `server` names its actors, as in db2/41.
    """

    def __init__(self, earlier: Iterable[str] = (), server: str = "") -> None:
        self._prefix = server and f"{server}/"
        self._uses: dict[str, int] = {}
        self._inherited: dict[str, str] = {}
        self._open: dict[tuple[str, str], tuple[str, str | None]] = {}
        for actor in earlier:
            of_server, _, name = actor.rpartition("/")
            if of_server != server:
                continue
            pid, _, use = name.partition(".")
            count = int(use) if use.isdecimal() else 1
            if count > self._uses.get(pid, 0):
                self._uses[pid], self._inherited[pid] = count, actor

    def actor(self, pid: str, session: str | None = None, server: str = "") -> str:
        """`session` is the server's own unique name for the connection, if the log has it."""
        known = self._open.get((server, pid))
        if known and known[1] == session:
            return known[0]
        if not (actor := self._inherited.pop(pid, None)):
            use = self._uses[pid] = self._uses.get(pid, 0) + 1
            actor = self._prefix + (pid if use == 1 else f"{pid}.{use}")
        self._open[server, pid] = actor, session
        return actor

    def close(self, pid: str, keep: str | None = None, server: str = "") -> None:
        """The id's next event is of a new connection, unless the open one is the session `keep`."""
        self._inherited.pop(pid, None)
        known = self._open.get((server, pid))
        if known and (keep is None or known[1] != keep):
            del self._open[server, pid]
