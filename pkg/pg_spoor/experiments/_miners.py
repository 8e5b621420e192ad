"""Races miners of frequent itemsets: pg_spoor's two and, if it is installed, four of pyfim's."""

import timeit
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import combinations
from statistics import median
from typing import NamedTuple

import psycopg

from pg_spoor.base.queries import Connection, call, value
from pg_spoor.experiments._results import Results, above, spread

SUPPORTS = (0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 0.0007, 0.0005)
MOST_ITEMSETS = 100_000
FEWEST_BASKETS = 5
# Smaller counts can differ by a factor of 1.4 by chance.
FEWEST_ITEMSETS = 100
REPEATS = 5
METHODS = ("eclat", "apriori")
# The function and its target: all frequent itemsets, or the closed ones. Charm is a closed miner
# in the manner of Eclat, and Closet one in the manner of FP-growth.
LIBRARY = {
    "pyfim Apriori": ("apriori", "s"),
    "pyfim FP-growth": ("fpgrowth", "s"),
    "pyfim closed Eclat": ("eclat", "c"),
    "pyfim closed FP-growth": ("fpgrowth", "c"),
}
# With integer keys for all, reading takes little of the time and the same for each.
NUMBERED = """
CREATE TEMP TABLE numbered AS
SELECT dense_rank() OVER (ORDER BY basket) AS basket, dense_rank() OVER (ORDER BY item) AS item
FROM {} WHERE basket IS NOT NULL AND item IS NOT NULL
"""
BASKETS = "SELECT array_agg(DISTINCT item) FROM numbered GROUP BY basket"
# Mined first, so that no timing includes loading a kernel.
WARM_UP = "CREATE TEMP VIEW warm_up (basket, item) AS VALUES (1, 1), (1, 2), (1, 3)"
MINE = """
SELECT count(*) FROM spoor.frequent_itemsets('numbered', %s, method => %s, max_itemsets => %s)
"""


class Mined(NamedTuple):
    support: float
    itemsets: int
    seconds: dict[str, list[float]]  # of each run, by miner

    def is_faster(self, one: str, other: str) -> bool | None:
        """None where their three best times overlap. Other work on the machine only adds time."""
        ones, others = (sorted(self.seconds[miner])[:3] for miner in (one, other))
        return above(min(others) / max(ones), max(others) / min(ones), 1)

    def ranking(self) -> str:
        return " < ".join(sorted(self.seconds, key=lambda miner: median(self.seconds[miner])))


def race(conn: Connection, results: Results, tables: dict[str, str]) -> None:
    """`tables` maps a name to a table of baskets. The others are compared with the first."""
    results.text(
        "pg_spoor's times include reading the table. pyfim starts from lists in memory."
        if find_spec("fim")
        else "FP-growth and the closed miners need pyfim: pip install 'pg-spoor[experiments]'."
    )
    conn.execute(WARM_UP)
    for method in METHODS:
        call(conn, "frequent_itemsets", source="warm_up", min_support=1, method=method)
    mined = {name: _mine(conn, table) for name, table in tables.items()}
    _show(results, {name: [row for row in rows if row.itemsets] for name, rows in mined.items()})
    given, *others = mined
    for name in others:
        if shared := list(zip(mined[given], mined[name], strict=False)):
            _compare_counts(results, name, shared)
            _compare_ranks(results, name, *shared[-1])


def _mine(conn: Connection, table: str) -> list[Mined]:
    """At ever lower supports, until there are too many itemsets."""
    conn.execute(NUMBERED.format(table))
    baskets, found = [items for (items,) in conn.execute(BASKETS)], []
    for support in (each for each in SUPPORTS if each * len(baskets) >= FEWEST_BASKETS):
        ours = {x: partial(value, conn, MINE, [support, x, MOST_ITEMSETS]) for x in METHODS}
        try:
            with conn.transaction():
                itemsets = ours[METHODS[0]]()
        except psycopg.errors.ProgramLimitExceeded:
            break
        miners = ours | _library_miners(baskets, support)
        seconds: dict[str, list[float]] = {miner: [] for miner in miners}
        for miner in [*miners] * REPEATS:
            seconds[miner].append(timeit.timeit(miners[miner], number=1))
        found.append(Mined(support, itemsets, seconds))
    conn.execute("DROP TABLE numbered")
    return found


def _library_miners(baskets: list[list[int]], support: float) -> dict[str, Callable[[], object]]:
    if not find_spec("fim"):
        return {}
    import fim

    return {
        miner: partial(getattr(fim, function), baskets, target=target, supp=100 * support)
        for miner, (function, target) in LIBRARY.items()
    }


def _show(results: Results, mined: dict[str, list[Mined]]) -> None:
    listed = [(name, row) for name, rows in mined.items() for row in rows]
    results.table(
        f"Frequent itemsets, and seconds to find them in {REPEATS} runs",
        ["data", "support", "itemsets", *(listed[0][1].seconds if listed else ())],
        [(name, *row[:2], *map(spread, row.seconds.values())) for name, row in listed],
    )
    with results.plot("mining", panels=1 + len(mined)) as (counts, *timings):
        for axes, (name, rows) in zip(timings, mined.items(), strict=True):
            supports = [row.support for row in rows]
            counts.loglog(supports, [row.itemsets for row in rows], "o-", label=name)
            for miner in rows[0].seconds if rows else ():
                times = [row.seconds[miner] for row in rows]
                axes.loglog(supports, list(map(median, times)), "o-", label=miner)
                axes.fill_between(supports, list(map(min, times)), list(map(max, times)), alpha=0.2)
            axes.set(xlabel="support", ylabel="seconds", title=name)
        counts.set(xlabel="support", ylabel="itemsets")
        counts.legend()
        timings[0].legend()


def _compare_counts(results: Results, name: str, shared: list[tuple[Mined, Mined]]) -> None:
    def factor(pair: tuple[Mined, Mined]) -> float:
        fewer, more = sorted(each.itemsets for each in pair)
        return more / max(fewer, 1)

    judged = [pair for pair in shared if max(each.itemsets for each in pair) >= FEWEST_ITEMSETS]
    given, made = worst = max(judged or shared, key=factor)
    results.finding(
        f"{name} data gives the given number of itemsets, to a factor of 1.4,"
        f" at every support with {FEWEST_ITEMSETS} or more",
        factor(worst) <= 1.4 if judged else None,
        f"at worst {made.itemsets} against {given.itemsets}, at support {given.support}",
    )


def _compare_ranks(results: Results, name: str, given: Mined, made: Mined) -> None:
    """It holds if no pair of miners clearly swaps places, and most pairs clearly do not."""
    pairs = list(combinations(given.seconds, 2))
    orders = [{given.is_faster(*pair), made.is_faster(*pair)} for pair in pairs]
    swapped = orders.count({True, False})
    same = orders.count({True}) + orders.count({False})
    results.finding(
        f"{name} data ranks the miners as the given data does",
        False if swapped else True if same > len(pairs) / 2 else None,
        f"at support {given.support}, of {len(pairs)} pairs {same} keep their order and {swapped}"
        f" swap; given: {given.ranking()}; {name}: {made.ranking()}",
    )
