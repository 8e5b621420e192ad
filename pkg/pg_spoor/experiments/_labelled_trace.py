"""A labelled trace, split for training and testing, and the scores of session models on it."""

from typing import Any

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection, call, rows, value
from pg_spoor.experiments._results import beats

# `share` is how far through its actor's events a row is. The later halves are for testing.
SPLIT = """
CREATE TEMP TABLE trace AS
SELECT *, cume_dist() OVER (PARTITION BY actor ORDER BY ts, id) AS share FROM ({events}) AS events;
ANALYZE trace;
CREATE TEMP VIEW test AS SELECT * FROM trace WHERE share > 0.5;
CREATE TEMP VIEW labelled AS SELECT * FROM trace WHERE share <= 0.5
"""
START_WORDS = """
SELECT event
FROM (SELECT event, session <> lag(session) OVER (PARTITION BY actor ORDER BY ts, id) AS starts
      FROM labelled) AS events
GROUP BY event HAVING avg(starts::integer) > 0.9 ORDER BY count(*) DESC, event LIMIT 3
"""


def generated_trace(sessions: int, seed: int, has_fixed_steps: bool = False) -> str:
    """As in the talk's application: no shared preamble, and pauses that a timeout half solves."""
    return f"""
        SELECT * FROM spoor.generate_sessions(
            {sessions}, preamble => 0, vocabulary => 200, gap => '0.5 s', think => '6 s',
            seed => {seed} {", optional => 0, loops => 0, noise => 0" if has_fixed_steps else ""})
    """


class LabelledTrace:
    """Use it inside a transaction that is rolled back: it makes tables, and a model."""

    def __init__(self, conn: Connection, events: str) -> None:
        """`events` is a query for id, actor, ts, event and session."""
        self.conn = conn
        self.model = str(value(conn, "SELECT 'experiment ' || gen_random_uuid()"))
        conn.execute(SPLIT.format(events=events).encode())
        self.test_sessions = value(conn, "SELECT count(DISTINCT (actor, session)) FROM test")
        if self.test_sessions < 5:
            raise InputError("the experiment needs at least ten labelled sessions")
        self.ts = "ts" if value(conn, "SELECT count(ts) FROM trace") else None
        self.train_on(1)

    def train_on(self, share: float) -> int:
        """Make `training` this share of the first halves, without labels, and count its events."""
        self.conn.execute(
            "CREATE OR REPLACE TEMP VIEW training AS"
            f" SELECT id, actor, ts, event FROM trace WHERE share <= {share / 2}"
        )
        return int(value(self.conn, "SELECT count(*) FROM training"))

    def beats(self, first: float, second: float) -> bool | None:
        """Whether one F is above another; None if they are within two standard errors."""
        return beats(first, second, self.test_sessions)

    def start_words(self) -> list[str]:
        """Stands in for the talk's domain expert."""
        return [row["event"] for row in rows(self.conn, START_WORDS)]

    def f(self, source: str = "training", **options: object) -> float:
        """Session F on the test halves, of a model trained with these options."""
        self._train(source, options)
        found = {"source": "test", "output": "pg_temp.found", "model": self.model}
        call(self.conn, "sessionize", **found)
        (scores,) = call(
            self.conn, "evaluate_sessions", source="test", sessions="found", ts=self.ts
        )
        self.conn.execute("DROP TABLE found")
        return float(scores["session_f"])

    def best(self, source: str = "training", **options: object) -> dict[str, Any]:
        """An entropy model's summary, tuned on the test halves as the talk's "best" figures are."""
        self._train(source, {"development": "test", "labels": "session"} | options)
        query = "SELECT summary FROM spoor.models WHERE name = %s"
        return dict(value(self.conn, query, [self.model]))

    def _train(self, source: str, options: dict[str, object]) -> None:
        call(self.conn, "train_sessions", model=self.model, source=source, ts=self.ts, **options)
