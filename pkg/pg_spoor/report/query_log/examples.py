"""Reads single statements of the log, with their values."""

from collections.abc import Iterable
from typing import NamedTuple

from pg_spoor.base.queries import rows
from pg_spoor.report.parts import Study

# A table of statements may have no column of parameters, or one of its own by that name.
EXAMPLES = """
SELECT id, raw,
       jsonb_path_query_array(to_jsonb(e), 'strict $.parameters[*]', silent => true) AS bound
FROM {events} AS e WHERE id = ANY(%s)
"""


class Example(NamedTuple):
    raw: str
    parameters: list[str | None] | None


def read_examples(study: Study, ids: Iterable[int]) -> dict[int, Example]:
    found = rows(study.conn, EXAMPLES.format(events=study.events), [list(ids)])
    return {row["id"]: Example(row["raw"], row["bound"] or None) for row in found if row["raw"]}
