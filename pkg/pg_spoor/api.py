"""The SQL functions, called from Python on the caller's own connection."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, TypeAlias

import psycopg

from pg_spoor.base.queries import Connection, Query, Row, query, rows

if TYPE_CHECKING:
    import sqlalchemy

# A name as it is written in SQL, or a SQLAlchemy table.
Table: TypeAlias = "str | sqlalchemy.TableClause"


class Spoor:
    """Each method calls the SQL function of its name; `options` are its other arguments.

    On a connection, calls join the caller's transaction. On an engine, each call commits.
    """

    def __init__(self, bind: "Connection | sqlalchemy.Engine | sqlalchemy.Connection") -> None:
        self._bind = bind

    def call(self, function: str, /, **arguments: object) -> list[Row]:
        """Call any function of the schema, and return its rows."""
        return self._rows(query(function, **arguments))

    def models(self) -> list[Row]:
        return self._rows(Query(sql="SELECT * FROM spoor.models ORDER BY name", params={}))

    def drop_model(self, model: str) -> None:
        self.call("drop_model", model=model)

    def train_sessions(self, model: str, source: Table, **options: object) -> Row:
        return self.call("train_sessions", model=model, source=source, **options)[0]

    def sessionize(
        self, source: Table, output: Table, model: str | None = None, **options: object
    ) -> Row:
        return self.call("sessionize", source=source, output=output, model=model, **options)[0]

    def train_bkm(
        self,
        model: str,
        source: Table,
        label: str,
        features: Sequence[str] | None = None,
        **options: object,
    ) -> Row:
        columns = {"label": label, "features": features}
        return self.call("train_bkm", model=model, source=source, **columns, **options)[0]

    def predict(self, model: str, source: Table, output: Table, **options: object) -> Row:
        return self.call("predict", model=model, source=source, output=output, **options)[0]

    def train_embeddings(self, model: str, source: Table, **options: object) -> Row:
        return self.call("train_embeddings", model=model, source=source, **options)[0]

    def embedding(self, model: str, event: str) -> list[float] | None:
        vector: list[float] | None = self.call("embedding", model=model, event=event)[0][
            "embedding"
        ]
        return vector

    def nearest(self, model: str, event: str, n: int = 10) -> list[Row]:
        return self.call("nearest", model=model, event=event, n=n)

    def train_bots(self, model: str, source: Table, **options: object) -> Row:
        return self.call("train_bots", model=model, source=source, **options)[0]

    def score_bots(self, model: str, source: Table, output: Table, **options: object) -> Row:
        return self.call("score_bots", model=model, source=source, output=output, **options)[0]

    def judge_visitors(self, source: Table, output: Table, **options: object) -> Row:
        return self.call("judge_visitors", source=source, output=output, **options)[0]

    def train_baskets(self, model: str, source: Table, **options: object) -> Row:
        return self.call("train_baskets", model=model, source=source, **options)[0]

    def frequent_itemsets(self, source: Table, min_support: float, **options: object) -> list[Row]:
        return self.call("frequent_itemsets", source=source, min_support=min_support, **options)

    def _rows(self, call: Query) -> list[Row]:
        if isinstance(self._bind, psycopg.Connection):
            return rows(self._bind, call["sql"].encode(), call["params"])
        import sqlalchemy

        bind = self._bind
        with bind.begin() if isinstance(bind, sqlalchemy.Engine) else nullcontext(bind) as conn:
            result = conn.exec_driver_sql(call["sql"], call["params"])
            return [dict(row) for row in result.mappings()]
