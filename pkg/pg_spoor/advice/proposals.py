"""The indexes that could serve a scan, each with the number of rows that it would leave to read."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import psycopg

from pg_spoor.advice import expressions
from pg_spoor.advice.expressions import NAME, Comparison
from pg_spoor.advice.planner import Planner, Table
from pg_spoor.advice.scans import Scan

MOST_KEYS, MOST_CONDITIONS = 3, 12
RANGES, CONTAINS = ("<", "<=", ">", ">="), ("@>", "&&", "?", "?|", "?&", "@@")
# The types on which functions and casts depend on no setting, such as the time zone.
PLAIN_TYPES = ("text", "character varying", "integer", "bigint", "numeric", "uuid", "json", "jsonb")
# These leave different values different, or nearly. length(), say, does not.
KEEP_APART = {"lower", "upper", "btrim", "md5"}
DIRECTION = re.compile(r"(?: DESC)?(?: NULLS (?:FIRST|LAST))?$")


class Key(NamedTuple):
    """A column or expression as CREATE INDEX takes it, and the share of rows that it lets pass."""

    text: str
    use: str  # equal, in, range or gin
    share: float


class Proposal(NamedTuple):
    table: str
    keys: tuple[str, ...]
    rows: float
    method: str = "btree"

    @property
    def definition(self) -> str:
        using = "" if self.method == "btree" else f" USING {self.method}"
        return f"ON {self.table}{using} ({', '.join(self.keys)})"

    @property
    def has_expression(self) -> bool:
        return any("(" in key for key in self.keys)


class TableScan:
    """A scan, with the planner's estimates for each of its conditions."""

    def __init__(self, scan: Scan, table: Table, planner: Planner) -> None:
        self.scan, self.table, self._planner = scan, table, planner
        self._planned_share = cache(self._ask_share)

    @cached_property
    def rows_read(self) -> float:
        indexed = math.prod(map(self._share, self.scan.indexed[:MOST_CONDITIONS]))
        return max(self.table.rows * indexed * self._wanted, 1) * self.scan.demand.loops

    def proposals(self) -> list[Proposal]:
        found = {
            each.definition: each for each in sorted(self._candidates(), key=lambda p: -p.rows)
        }
        return [each for each in found.values() if not self._exists(each.keys)]

    def looked_up(self, rows: float) -> tuple[Proposal, bool] | None:
        """The index through which a join with so many rows would read, and whether it exists."""
        found = []
        for condition, _ in self.scan.demand.joins:
            if (key := self._key(condition)) and key[1] == "equal":
                matches = max(self._share(condition) * self.table.rows, 1)
                proposal = Proposal(self.table.name, (key[0],), rows * matches)
                found.append((proposal, self._exists(proposal.keys)))
        return min(found, key=lambda each: (not each[1], each[0].rows), default=None)

    @cached_property
    def _keys(self) -> list[Key]:
        """The keys that the scan's own conditions offer, the most selective first."""
        keys: dict[tuple[str, str], list[str]] = {}
        for condition in (self.scan.indexed + self.scan.filters)[:MOST_CONDITIONS]:
            if key := self._key(condition):
                keys.setdefault(key, []).append(condition)
        found = [Key(*key, self._share(" AND ".join(each))) for key, each in keys.items()]
        return sorted(found, key=lambda key: key.share)

    @cached_property
    def _wanted(self) -> float:
        """A LIMIT ends the scan later than planned, if fewer rows match than the planner thinks."""
        matching = self.table.rows * math.prod(key.share for key in self._keys)
        too_many = max(self.scan.node["Plan Rows"] / max(matching, 1), 1)
        return float(min(self.scan.demand.wanted * too_many, 1))

    def _candidates(self) -> Iterator[Proposal]:
        equal = [key for key in self._keys if key.use in ("equal", "in")][:MOST_KEYS]
        ranges = [key for key in self._keys if key.use == "range"][:1]
        for size in range(len(equal) + 1):
            for last in ([], ranges):
                if keys := equal[:size] + last:
                    yield self._proposal(keys)
        yield from self._for_order()
        for condition, other_rows in self.scan.demand.joins:
            if (key := self._key(condition)) and key[1] == "equal":
                joined = Key(*key, min(self._share(condition) * other_rows, 1))
                yield self._proposal([joined])
                yield self._proposal([joined, *(equal + ranges)[:1]])
        for each in self._keys:
            if each.use == "gin":
                yield self._proposal([each])._replace(method="gin")
        yield from self._for_alternatives()

    def _for_order(self) -> Iterator[Proposal]:
        """An index in the order that is wanted stops at the LIMIT."""
        demand, order = self.scan.demand, []
        for sort_key in demand.order[:MOST_KEYS]:
            expression = DIRECTION.sub("", sort_key)
            if not (text := self._key_text(expression)):
                return
            order.append((text, sort_key.removeprefix(expression)))
        if not order:
            return
        # An index is read backwards as well as forwards.
        is_plain = {direction for _, direction in order} in ({""}, {" DESC"})
        texts = [text if is_plain else text + direction for text, direction in order]
        equal = [key for key in self._keys if key.use == "equal"][: MOST_KEYS - 1]
        for size in range(len(equal) + 1):
            passing = self.table.rows * math.prod(key.share for key in equal[:size])
            rows = passing * demand.first
            keys = tuple(dict.fromkeys([key.text for key in equal[:size]] + texts))
            yield Proposal(self.table.name, keys, max(rows, 1) * demand.loops)

    def _for_alternatives(self) -> Iterator[Proposal]:
        """Indexes serve an OR only if each of its sides has one."""
        for condition in self.scan.filters[:MOST_CONDITIONS]:
            sides = expressions.parts(condition, "OR")
            keys = [self._key(side) for side in sides[:MOST_CONDITIONS]]
            lacking = {key for key in keys if not key or not self._exists([key[0]])}
            if len(sides) > 1 and len(lacking) == 1 and (key := lacking.pop()) and key[1] != "gin":
                yield self._proposal([Key(*key, self._share(condition))])

    def _proposal(self, keys: Sequence[Key]) -> Proposal:
        rows = self.table.rows * math.prod(key.share for key in keys) * self._wanted
        texts = tuple(dict.fromkeys(key.text for key in keys))
        return Proposal(self.table.name, texts, max(rows, 1) * self.scan.demand.loops)

    def _comparison(self, condition: str) -> Comparison | None:
        """The condition as something of this table against something that is not."""
        for each in expressions.comparisons(condition):
            if self.scan.owns(each.left) and not (
                expressions.aliases(each.left) & expressions.aliases(each.right)
            ):
                return each
        return None

    def _key(self, condition: str) -> tuple[str, str] | None:
        """The key that serves a condition, and its use."""
        comparison = self._comparison(condition)
        if not comparison or not (text := self._key_text(comparison.left)):
            return None
        operator, pattern = comparison.operator, comparison.right
        if operator in ("=", "in", *RANGES):
            return text, {"=": "equal", "in": "in"}.get(operator, "range")
        if operator == "~~" and re.match(r"'[^%_']", pattern):
            return f"{text} text_pattern_ops", "range"
        if operator in ("~~", "~~*") and re.search(r"^'.*[^\W_]{3}.*'", pattern):
            return (
                (f"{text} gin_trgm_ops", "gin") if self._planner.has_extension("pg_trgm") else None
            )
        is_container = self.table.types.get(text, "").endswith(("jsonb", "[]", "tsvector"))
        if operator in CONTAINS and (is_container or text.startswith("to_tsvector(")):
            return text, "gin"
        return None

    def _key_text(self, expression: str) -> str | None:
        """None for an expression that cannot be indexed, or that would show a value."""
        if not self.scan.owns(expression) or expressions.has_values(expression):
            return None
        text = expressions.unwrapped(expressions.without_aliases(expression))
        types = {name: self.table.types.get(name, "") for name in self.scan.columns_in(expression)}
        for name in (name for name, kind in types.items() if kind == "character varying"):
            text = text.replace(f"({name})::text", name)
        if text in types:
            return text
        casts = set(re.findall(r"::([a-z]+)", expressions.HARMLESS.sub("", text))) - {"boolean"}
        is_day = casts <= {"date"} and set(types.values()) == {"timestamp without time zone"}
        is_plain = is_day or (casts | set(types.values())) <= set(PLAIN_TYPES)
        if not is_plain or not self._planner.are_immutable(expressions.functions(text)):
            return None
        return text if re.fullmatch(rf"{NAME}\([^()]*\)", text) else f"({text})"

    def _share(self, condition: str) -> float:
        """The share of the table's rows that meet a condition."""
        comparison = self._comparison(condition)
        is_constant = self.scan.owns(condition) and not re.search(r"\$\d|Plan ", condition)
        if comparison and comparison.operator == "=":
            # The planner has no statistics for upper(email), nor a value for a join's other side.
            # Both match as many rows as one value of the column does.
            column, *others = self.scan.columns_in(comparison.left)
            is_opaque = others or self.table.types.get(column, "").startswith(("json", "timestamp"))
            functions = set() if is_opaque else expressions.functions(comparison.left)
            if not functions <= KEEP_APART:
                return 1
            if functions or not is_constant:
                key = expressions.without_aliases(comparison.left) if is_opaque else column
                return self._planned_share(f"{key} = (SELECT {key} FROM {self.table.name} LIMIT 1)")
        if is_constant:
            return self._planned_share(expressions.without_aliases(condition))
        return 1 / 3  # The planner's own guess for a range with unknown ends.

    def _ask_share(self, condition: str) -> float:
        try:
            plan = self._planner.plan(f"SELECT FROM {self.table.name} WHERE {condition}")
        except psycopg.ProgrammingError:  # A plan's text is not always valid SQL.
            return 1
        return float(min(plan["Plan Rows"] / max(self.table.rows, 1), 1))

    def _exists(self, keys: Sequence[str]) -> bool:
        def plain(texts: Sequence[str]) -> list[str]:
            spelling = r"::text| DESC| NULLS \w+|(?<= )(?:text|varchar)(?=_pattern)|[() ]"
            return [re.sub(spelling, "", text) for text in texts]

        return any(plain(index[: len(keys)]) == plain(keys) for index in self.table.indexes)
