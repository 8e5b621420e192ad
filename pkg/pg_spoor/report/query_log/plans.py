"""What --explain adds to the report: each costly statement's plan, and the indexes to build."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pg_spoor.advice import Advice, Statement, advise
from pg_spoor.base.errors import InputError
from pg_spoor.base.progress import say
from pg_spoor.base.queries import Row
from pg_spoor.report.parts import Study
from pg_spoor.report.query_log.examples import read_examples

MOST_PLANNED = 30


@dataclass(frozen=True)
class Index:
    """A proposed index, with the statements that it would serve, costliest first."""

    sql: str
    statements: list[Row]

    @property
    def share(self) -> float:
        return sum(row["share"] or 0 for row in self.statements)


def check_database(study: Study, dialect: str) -> None:
    """Fails before the analysis, not after it."""
    if dialect != "postgresql":
        raise InputError(f"--explain is for PostgreSQL's statements, and these are {dialect}'s")
    advise(study.choices["explain"], [])


def plan(study: Study, statements: Sequence[Row]) -> dict[str, Advice]:
    """Advice by template, for the costliest reads and writes."""
    say("Planning the costliest statements")
    chosen = [row for row in statements if row["role"] in ("read", "write")][:MOST_PLANNED]
    examples = read_examples(study, [row["example_id"] for row in chosen])
    return advise(
        study.choices["explain"],
        [
            Statement(row["template"], *examples[row["example_id"]])
            for row in chosen
            if row["example_id"] in examples
        ],
    )


def indexes(statements: Sequence[Row], plans: Mapping[str, Advice]) -> list[Index]:
    served = defaultdict(list)
    for row in statements:
        if (advice := plans.get(row["template"])) and advice.index:
            served[advice.index].append(row)
    return sorted((Index(*each) for each in served.items()), key=lambda index: -index.share)
