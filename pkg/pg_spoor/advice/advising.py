"""Chooses a statement's index, checks it, and says what was found without any of its values."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import psycopg

from pg_spoor.advice.planner import Plan, Planner, can_explain, with_values
from pg_spoor.advice.proposals import Proposal, TableScan
from pg_spoor.advice.scans import SCANS, scans, steps
from pg_spoor.base.wording import counted
from pg_spoor.server.connections import open_connection

# A row that is fetched through an index takes as long as so many that are read in order.
FETCH_COST = 8
# An index must promise this gain, and there is none to be had on fewer rows than these.
LEAST_GAIN, FEWEST_ROWS = 4, 2000
# Each further key must halve the rows that are read, or save this many of them.
KEY_FACTOR, KEY_ROWS = 2, 20
MOST_SCANS, MOST_CHECKS = 20, 8
FINAL_LIMIT = re.compile(r"(?i)\sLIMIT\s+'?\d+'?(?=\s*(?:/\*[^*]*\*/)?\s*;?\s*$)")


class Statement(NamedTuple):
    """One logged call of a template."""

    template: str
    raw: str
    parameters: Sequence[str | None] | None = None


@dataclass(frozen=True)
class Advice:
    """`step` is the plan's costly step. `note` says how sure the index is, or why there is none."""

    note: str
    step: str | None = None
    index: str | None = None
    checked: bool = False
    cost_before: float | None = None
    cost_after: float | None = None


class Option(NamedTuple):
    proposal: Proposal
    scan: TableScan
    rows_left: float  # What the whole plan would still read, as rows read in order.
    partners: tuple[Proposal, ...] = ()  # Indexes that the tables it is joined to need as well.


def advise(conninfo: str, statements: Iterable[Statement]) -> dict[str, Advice]:
    """Advice for each template, from the database that the statements were sent to."""
    with open_connection(conninfo) as conn:
        planner = Planner(conn)
        return {each.template: _guarded_advice(planner, each) for each in statements}


def _guarded_advice(planner: Planner, statement: Statement) -> Advice:
    if not can_explain(statement.template):
        return Advice("It was not planned, since it is not a single query or change of rows.")
    try:
        return _advice(planner, with_values(statement.raw, statement.parameters))
    except psycopg.Error as error:
        # The server's message may quote a value, so only the kind of error is given.
        kind = re.sub(r"(?<!^)(?=[A-Z])", " ", type(error).__name__).lower()
        if isinstance(error, psycopg.errors.UndefinedTable | psycopg.errors.UndefinedColumn):
            kind += ". Is this the application's database, with its search_path?"
        return Advice(f"It could not be planned: {kind}{'' if kind.endswith('?') else '.'}")


def _advice(planner: Planner, statement: str) -> Advice:
    plan = planner.plan(statement)
    read = [
        TableScan(scan, table, planner)
        for scan in sorted(scans(plan), key=lambda scan: -scan.cost)[:MOST_SCANS]
        if (table := planner.table(scan.node["Schema"], scan.node["Relation Name"]))
    ]
    rows_read = sum(scan.rows_read for scan in read)
    step, cost = _costly_step(plan, read), plan["Total Cost"]
    if rows_read < FEWEST_ROWS:
        return Advice("It reads too few rows for an index to help.", step, cost_before=cost)

    options = [
        _option(proposal, scan, read, with_partners)
        for scan in read
        for proposal in scan.proposals()
        for with_partners in (False, True)
    ]
    options = [each for each in options if each.rows_left * LEAST_GAIN <= rows_read]
    for option in sorted(dict.fromkeys(options), key=_preference)[:MOST_CHECKS]:
        if advice := _checked(planner, statement, plan, option):
            return advice
    if options:
        note = "HypoPG shows that the planner would not use a new index."
        return Advice(note, step, checked=True, cost_before=cost)
    return Advice("No new index would spare it most of those rows.", step, cost_before=cost)


def _option(
    proposal: Proposal, scan: TableScan, read: list[TableScan], with_partners: bool
) -> Option:
    """Once one table gives few rows, those joined to it can be looked up instead of read."""
    rows_left, partners = FETCH_COST * proposal.rows, []
    for other in (each for each in read if each is not scan):
        rows = other.rows_read
        lookup, exists = other.looked_up(proposal.rows) or (None, False)
        if lookup and FETCH_COST * lookup.rows < rows:
            is_partner = with_partners and not exists and rows >= FEWEST_ROWS
            partners += [lookup] if is_partner else []
            rows = FETCH_COST * lookup.rows if exists or is_partner else rows
        rows_left += rows
    return Option(proposal, scan, rows_left, tuple(partners))


def _preference(option: Option) -> tuple[int, float]:
    """Few indexes, then few rows and few keys."""
    cost = (option.rows_left + FETCH_COST * KEY_ROWS) * KEY_FACTOR ** len(option.proposal.keys)
    return len(option.partners), cost


def _checked(planner: Planner, statement: str, plan: Plan, option: Option) -> Advice | None:
    """None if HypoPG shows that the planner would not use the index."""
    proposal, step = option.proposal, _scan_step(option.scan)
    index = f"CREATE INDEX CONCURRENTLY {proposal.definition};"
    then = f" Run ANALYZE {proposal.table} once it is built." if proposal.has_expression else ""
    for each in option.partners:
        then += f" For the join it also needs: CREATE INDEX CONCURRENTLY {each.definition};"
    if not planner.can_check or proposal.method != "btree":
        why = "HypoPG is not installed in the database"
        why = "HypoPG cannot try a GIN index" if planner.can_check else why
        return Advice(f"Unchecked: {why}.{then}", step, index, cost_before=plan["Total Cost"])
    # Until it is built and analysed, an expression seems to match many rows, and so to fill a LIMIT
    # within the first pages of the table.
    if proposal.has_expression and option.scan.scan.demand.wanted < 1:
        plan = planner.plan(statement := FINAL_LIMIT.sub("", statement))
    indexes = [f"CREATE INDEX {each.definition}" for each in (proposal, *option.partners)]
    supposed = planner.plan(statement, indexes)
    used = {each.get("Index Name", "") for each in steps(supposed)}
    is_used = sum(bool(re.match(r"<\d+>", name)) for name in used) == len(indexes)
    before, after = plan["Total Cost"], supposed["Total Cost"]
    if not is_used or after >= before:
        return None
    note = f"Checked with HypoPG: the plan's cost falls from {before:,.0f} to {after:,.0f}.{then}"
    return Advice(note, step, index, True, before, after)


def _costly_step(plan: Plan, read: list[TableScan]) -> str:
    def own_cost(node: Plan) -> float:
        return float(node["Total Cost"] - sum(each["Total Cost"] for each in node.get("Plans", [])))

    node = max(steps(plan), key=own_cost)
    if read and (node["Node Type"] in SCANS or read[0].scan.cost >= own_cost(node)):
        return _scan_step(read[0])
    rows = max(each["Plan Rows"] for each in [node, *node.get("Plans", [])])
    return f"The costliest step of its plan is {node['Node Type']}, on about {_rows(rows)}."


def _scan_step(read: TableScan) -> str:
    scan, node = read.scan, read.scan.node
    table, loops = node["Relation Name"], round(scan.demand.loops)
    rows = read.rows_read / scan.demand.loops
    if rows >= read.table.rows and node["Node Type"] == "Seq Scan":
        words = f"It reads all of {table}, about {_rows(rows)}"
    else:
        how = "in order" if node["Node Type"] == "Seq Scan" else "through an index"
        words = f"It reads about {_rows(rows)} of {table} {how}"
    words += f", {loops:,} times" if loops > 1 else ""
    for purpose, conditions in [
        ("filter on", scan.filters),
        ("join on", [condition for condition, _ in scan.demand.joins]),
        ("find the first by", scan.demand.order),
    ]:
        names = [name for each in conditions for name in scan.columns_in(each)]
        if names:
            return f"{words}, to {purpose} {', '.join(dict.fromkeys(names))}."
    return f"{words}."


def _rows(amount: float) -> str:
    return counted(round(float(f"{amount:.2g}")), "row")
