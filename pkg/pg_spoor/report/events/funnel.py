"""The funnel that the user asked for, and what helps and hinders each step."""

from dataclasses import dataclass
from itertools import groupby

from psycopg import sql

from pg_spoor.base.queries import Row, call
from pg_spoor.base.wording import counted
from pg_spoor.report.events.options import BREAKDOWN
from pg_spoor.report.parts import Study
from pg_spoor.report.spreadsheet import write_csv

GROUPS_SHOWN, INFLUENCES_SHOWN = 12, 5
ATTEMPTS = "pg_temp.report_attempts"
SAVED_ATTEMPTS = f"TABLE {ATTEMPTS}"
DROPOUTS = sql.SQL("""
SELECT actor, step, event, missed, started, stopped FROM spoor._dropouts({}, {}::text[], FALSE)
""")
STEP_FIGURES = ("step", "event", "reached", "share", "median_seconds")
INFLUENCE_FIGURES = ("step", "events", "raises", "rate_with", "rate_without", "attempts")


@dataclass(frozen=True)
class Funnel:
    """`groups` are the same steps for each value of the column `by`, largest first.

    `influences` has a row without events for each step that has none.
    """

    steps: list[Row]
    within: str | None
    by: str | None
    groups: list[list[Row]]
    influences: list[Row]

    @property
    def worst_step(self) -> int | None:
        """The step that loses the largest share of those who took the one before."""
        losing = [step for step in self.steps if step["dropped"]]
        return min(losing, key=lambda step: step["step_share"])["step"] if losing else None

    @property
    def claims(self) -> list[Row]:
        return [row for row in self.influences if row["events"]]

    def summary(self) -> Row:
        figures: Row = {
            "funnel": [{key: step[key] for key in STEP_FIGURES} for step in self.steps],
            "influences": [{key: row[key] for key in INFLUENCE_FIGURES} for row in self.claims],
        }
        if self.by:
            figures["funnel_by"] = [
                {"value": group[0]["segment"], "reached": [step["reached"] for step in group]}
                for group in self.groups
            ]
        return figures

    def lines(self) -> list[str]:
        names = [_printable(step["event"]) for step in self.steps]
        lines = [f"Actors in the funnel{f', within {self.within}' if self.within else ''}:"]
        for name, step in zip(names, self.steps, strict=True):
            note = "  loses most" if step["step"] == self.worst_step else ""
            figures = f"{step['reached']:>10,} {step['share'] or 0:>7.1%}"
            lines.append(f"  {name:<{max(map(len, names))}} {figures}{note}")
        lines += [
            f"{_printable(' with '.join(row['events']))} {'raises' if row['raises'] else 'lowers'}"
            f" the chance of {names[row['step'] - 1]} from {row['rate_without']:.0%}"
            f" to {row['rate_with']:.0%}, among {counted(row['attempts'], 'attempt')}."
            for row in self.claims[:INFLUENCES_SHOWN]
        ]
        if unknown := [
            names[row["step"] - 1]
            for row in self.influences
            if not row["events"] and row["visible_effect"] is None
        ]:
            lines.append(f"There is too little data to tell what helps {', '.join(unknown)}.")
        return lines


def gather(study: Study, funnel: str) -> Funnel:
    conn, steps, by = study.conn, study.choices["funnel"], study.choices.get("by")
    segment = BREAKDOWN if by else None
    (attempts,) = call(conn, "_attempts_query", funnel=funnel, segment=segment, with_actors=True)
    conn.execute(f"CREATE TABLE {ATTEMPTS} AS {attempts['query']}".encode())

    def totals(by_segment: bool) -> list[Row]:
        found = call(
            conn, "_funnel_totals", attempts=SAVED_ATTEMPTS, steps=steps, by_segment=by_segment
        )
        for step in found:
            time = step["median_time"]
            step["median_seconds"] = None if time is None else time.total_seconds()
        return found

    dropouts = DROPOUTS.format(SAVED_ATTEMPTS, steps).as_string(conn)
    write_csv(conn, dropouts, study.folder / "dropouts.csv")
    groups = groupby(totals(by_segment=True) if by else [], lambda step: step["segment"])
    return Funnel(
        totals(by_segment=False),
        study.choices.get("within"),
        by,
        [list(group) for _, group in groups],
        call(conn, "_influences", funnel=funnel, best=SAVED_ATTEMPTS) if steps[1:] else [],
    )


def _printable(name: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in name[:120])
