"""The scans of tables in a plan, each with what the steps above it want of its rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pg_spoor.advice import expressions
from pg_spoor.advice.expressions import NAME
from pg_spoor.advice.planner import Plan

SCANS = ("Seq Scan", "Index Scan", "Index Only Scan", "Bitmap Heap Scan")
# These read all their input before they give a row, so a LIMIT above them saves nothing.
BLOCKING = ("Sort", "Aggregate", "SetOp", "WindowAgg", "ModifyTable")
EXTREME = re.compile(rf"(?:min|max)\((?:{NAME}\.)?({NAME})\)")


@dataclass(frozen=True)
class Demand:
    loops: float = 1
    wanted: float = 1  # The share of the rows that is read before a LIMIT is reached.
    limit: float | None = None
    order: tuple[str, ...] = ()  # Only the first rows in this order are wanted,
    first: float = 1  # which are this share of them.
    joins: tuple[tuple[str, float], ...] = ()  # A condition, and the rows on its other side.


@dataclass(frozen=True)
class Scan:
    node: Plan
    demand: Demand

    @property
    def cost(self) -> float:
        return float(self.node["Total Cost"] * self.demand.loops * self.demand.wanted)

    @property
    def indexed(self) -> list[str]:
        """The conditions that an index already serves."""
        return _conditions(self.node, "Index Cond", "Recheck Cond")

    @property
    def filters(self) -> list[str]:
        return _conditions(self.node, "Filter")

    def owns(self, expression: str) -> bool:
        """Whether all the expression's columns are of this table, and it has some."""
        return expressions.aliases(expression) == {self.node["Alias"]}

    def columns_in(self, expression: str) -> list[str]:
        return expressions.columns(expression, self.node["Alias"])


def scans(node: Plan, demand: Demand | None = None) -> Iterator[Scan]:
    demand = demand or Demand()
    if node["Node Type"] in SCANS:
        yield Scan(node, demand)
    for child in node.get("Plans", []):
        yield from scans(child, _demand_on(child, node, demand))


def steps(node: Plan) -> Iterator[Plan]:
    yield node
    for child in node.get("Plans", []):
        yield from steps(child)


def _demand_on(child: Plan, node: Plan, demand: Demand) -> Demand:
    kind, role = node["Node Type"], child["Parent Relationship"]
    rows_below = max(child["Plan Rows"], 1)
    if role in ("InitPlan", "SubPlan"):
        is_hashed = f"hashed {child.get('Subplan Name')}" in str(node.get("Filter"))
        runs_once = role == "InitPlan" or is_hashed
        return Demand(1 if runs_once else demand.loops * demand.wanted * node["Plan Rows"])
    if kind == "Limit":
        # An OFFSET shows only in the cost, as rows that are read and not given.
        running = child["Total Cost"] - child["Startup Cost"]
        wanted = (node["Total Cost"] - child["Startup Cost"]) / running if running > 0 else 1
        rows = max(node["Plan Rows"], wanted * child["Plan Rows"])
        return Demand(demand.loops, min(rows / rows_below, 1), rows)
    if kind in ("Sort", "Incremental Sort") and demand.limit:
        return replace(
            demand, wanted=1, order=tuple(node["Sort Key"]), first=min(demand.limit / rows_below, 1)
        )
    if kind == "Aggregate":
        extreme = EXTREME.fullmatch(", ".join(node.get("Output", [])))
        if extreme and node["Strategy"] == "Plain" and "Alias" in child:
            alias = child["Alias"].replace('"', '""')
            return Demand(demand.loops, order=(f'"{alias}".{extreme[1]}',), first=1 / rows_below)
    if kind == "Hash":
        return replace(demand, wanted=1)
    if kind in BLOCKING:
        return Demand(demand.loops, joins=demand.joins)
    sides = [each for each in node["Plans"] if each["Parent Relationship"] in ("Outer", "Inner")]
    if kind in ("Hash Join", "Merge Join", "Nested Loop"):
        other = sides[role == "Outer"]
        conditions = _conditions(node, "Hash Cond", "Merge Cond", "Join Filter")
        # An outer join gives all the rows of one side, whatever the other has.
        kept = {"Left": "Outer", "Anti": "Outer", "Right": "Inner", "Right Anti": "Inner"}
        if node["Join Type"] != "Full" and kept.get(node["Join Type"]) != role:
            joins = tuple((each, other["Plan Rows"]) for each in conditions)
            demand = replace(demand, joins=demand.joins + joins)
        if kind == "Nested Loop" and role == "Inner" and child["Node Type"] != "Materialize":
            loops = demand.loops * max(demand.wanted * other["Plan Rows"], 1)
            return Demand(loops, joins=tuple((each, 1) for each, _ in demand.joins))
    return demand


def _conditions(node: Plan, *names: str) -> list[str]:
    return [part for name in names if name in node for part in expressions.parts(node[name], "AND")]
