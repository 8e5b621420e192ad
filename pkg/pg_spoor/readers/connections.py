"""Gives each database connection an actor of its own, though servers use their ids again."""


class Connections:
    """A file's first connection with the id 41 is the actor 41, the next is 41.2, and so on."""

    def __init__(self) -> None:
        self.uses: dict[str, int] = {}
        # The ids whose first connection began within the file. Others go on from an earlier file.
        self.fresh: set[str] = set()
        self._open: dict[tuple[str, str], tuple[str, str | None]] = {}

    def actor(self, pid: str, session: str | None = None, server: str = "") -> str:
        """`session` is the server's own unique name for the connection, if the log has it."""
        known = self._open.get((server, pid))
        if known and known[1] == session:
            return known[0]
        self.uses[pid] = self.uses.get(pid, 0) + 1
        actor = actor_named(pid, self.uses[pid])
        self._open[server, pid] = actor, session
        return actor

    def close(self, pid: str, keep: str | None = None, server: str = "") -> None:
        """The id's next event is of a new connection, unless the open one is the session `keep`."""
        if pid not in self.uses:
            self.fresh.add(pid)
        known = self._open.get((server, pid))
        if known and (keep is None or known[1] != keep):
            del self._open[server, pid]


def actor_named(pid: str, use: int, server: str = "") -> str:
    return (server and f"{server}/") + (pid if use == 1 else f"{pid}.{use}")


def parts_of(actor: str) -> tuple[str, int, str]:
    """The reverse of `actor_named`."""
    server, _, name = actor.rpartition("/")
    pid, _, use = name.rpartition(".")
    return (pid, int(use), server) if pid and use.isdecimal() else (name, 1, server)
