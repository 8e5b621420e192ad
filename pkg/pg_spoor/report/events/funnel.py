"""The funnel that the user asked for, and what helps and hinders each step."""

from dataclasses import dataclass, field

from psycopg import errors, sql

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Row, call
from pg_spoor.report.events import influences
from pg_spoor.report.events.influences import Influences
from pg_spoor.report.parts import Study
from pg_spoor.report.spreadsheet import write_csv

DROPOUTS = """
SELECT actor, step, event, missed, started, stopped
FROM spoor.funnel_dropouts({source}, {steps}, {within}, ties => {ties}, ts => {ts})
"""


@dataclass
class Funnel:
    steps: list[Row]
    within: str | None
    influences: list[Influences] = field(default_factory=list)
    why_no_patterns: str | None = None

    def lines(self) -> list[str]:
        width = max(len(step["event"]) for step in self.steps)
        return [
            f"Actors in the funnel{f', within {self.within}' if self.within else ''}:",
            *(
                f"  {step['event']:<{width}} {step['reached']:>10,} {step['share'] or 0:>7.1%}"
                for step in self.steps
            ),
        ]


def gather(study: Study) -> Funnel:
    arguments = {
        "source": study.events,
        "steps": study.choices["funnel"],
        "within": study.choices.get("within"),
        "ties": "id" if study.given.has_own_order else "step",
        "ts": "ts" if study.has_times else None,
    }
    try:
        funnel = Funnel(call(study.conn, "funnel", **arguments), study.choices.get("within"))
    except errors.DataError as error:
        why = str(error.diag.message_primary).replace("analyzed_events", "the input")
        raise InputError(f"no funnel: {why}. {error.diag.message_hint or ''}".strip()) from None
    for step in funnel.steps:
        time = step["median_time"]
        step["median_seconds"] = None if time is None else time.total_seconds()
    dropouts = sql.SQL(DROPOUTS).format(**arguments).as_string(study.conn)
    write_csv(study.conn, dropouts, study.folder / "dropouts.csv")
    try:
        with study.conn.transaction():
            funnel.influences = influences.gather(study, [step["event"] for step in funnel.steps])
    except errors.FeatureNotSupported:
        funnel.why_no_patterns = "this server lacks PL/Python, so use --table with --local"
    except errors.ProgramLimitExceeded:
        funnel.why_no_patterns = "too many sequences are common; see spoor.frequent_sequences"
    return funnel
