"""spoor experiment baskets"""

from pathlib import Path

import click

from pg_spoor.base.queries import Connection, Row, call, rows, value
from pg_spoor.commands import db_option
from pg_spoor.experiments._basket_tables import Likeness, load_baskets
from pg_spoor.experiments._miners import race
from pg_spoor.experiments._results import Results, out_option
from pg_spoor.server.connections import connect

# The temporary tables, by what they hold.
TABLES = {"given": "given", "Quest": "quest", "NBD": "nbd", "twin": "twin"}
MEASURES = {
    "length": "items in a basket",
    "item_frequency": "baskets with an item",
    "customer_baskets": "baskets of a customer",
    "repeats": "purchases of one item by one customer",
}

STAND_IN = """
CREATE TEMP TABLE given AS
SELECT session AS basket, event AS item, NULL::text AS customer, ts
FROM spoor.generate_sessions(10000, kinds => 500, steps => 5, vocabulary => 800, preamble => 0)
"""
SIZES = """
SELECT count(DISTINCT basket) AS baskets, count(DISTINCT item) AS items,
       count(DISTINCT customer) AS customers, count(DISTINCT (basket, item)) AS purchases
FROM {} WHERE basket IS NOT NULL AND item IS NOT NULL
"""
QUEST = """
CREATE TEMP TABLE quest AS
SELECT basket, item::text, NULL::text AS customer
FROM spoor.generate_quest(%(baskets)s, %(length)s, least(4, %(length)s), %(items)s::integer)
"""
NBD = """
CREATE TEMP TABLE nbd AS
SELECT basket, item::text, customer
FROM spoor.generate_nbd(%(buyers)s, %(items)s::integer, %(each)s, basket_size => %(length)s,
                        size_shape => %(length)s)
"""
TWIN = "CREATE TEMP TABLE twin AS SELECT * FROM spoor.generate_baskets(%(model)s, %(baskets)s)"


@click.command("baskets")
@click.argument("file", required=False, type=click.Path(True, dir_okay=False, path_type=Path))
@out_option
@db_option
def command(file: Path | None, out: Path | None, db: str | None) -> None:
    """Set your baskets beside Quest data, NBD data and their twin (Hahsler, 2003).

    FILE has one basket a line, with blanks between items. Or it is named *.csv and has the columns
    basket and item, and perhaps customer and ts. It may be compressed.
    """
    with connect(db) as conn, conn.transaction(force_rollback=True):
        if file:
            load_baskets(conn, file, "pg_temp.given")
        else:
            conn.execute(STAND_IN)
        _imitate(conn)
        results = Results("baskets", out)
        if not file:
            results.text(
                "With no file, the given data are generated sessions, and not real baskets."
            )
        sizes = {name: rows(conn, SIZES.format(table))[0] for name, table in TABLES.items()}
        results.table(
            "Data", ["data", *sizes["given"]], [(k, *v.values()) for k, v in sizes.items()]
        )
        for measure in MEASURES:
            needs_customers = measure in ("customer_baskets", "repeats")
            names = [name for name in TABLES if sizes[name]["customers"] or not needs_customers]
            _distributions(conn, results, measure, names)
        race(conn, results, TABLES)


def _imitate(conn: Connection) -> None:
    """Quest and NBD data of the given size, number of items and mean length; and the twin."""
    model = value(conn, "SELECT 'experiment ' || gen_random_uuid()")
    call(conn, "train_baskets", model=model, source="given", customer="customer", ts="ts")
    (size,) = rows(conn, SIZES.format("given"))
    buyers = size["customers"] or max(size["baskets"] // 20, 1)
    each, length = size["purchases"] / buyers, size["purchases"] / size["baskets"]
    arguments = size | {"model": model, "buyers": buyers, "each": each, "length": length}
    for query in (QUEST, NBD, TWIN):
        conn.execute(query, arguments)
    conn.execute("ANALYZE quest, nbd, twin")


def _distributions(conn: Connection, results: Results, measure: str, names: list[str]) -> None:
    histograms, fits = {}, {}
    for name in names:
        conn.execute(
            "CREATE TEMP TABLE histogram AS"
            " SELECT * FROM spoor.basket_histogram(%s, %s, customer => 'customer')",
            [TABLES[name], measure],
        )
        histograms[name] = rows(conn, "SELECT * FROM histogram ORDER BY value")
        fits[name] = call(
            conn, "fit_counts", source="histogram", counts="value", frequency="frequency"
        )
        conn.execute("DROP TABLE histogram")
    distances = {
        name: Likeness(conn, "given", TABLES[name]).ks_distance(measure)
        for name in names
        if "given" in names and name != "given"
    }
    results.table(
        MEASURES[measure].capitalize(),
        ["data", "best fit", "its KS", "second best", "KS to the given data"],
        [
            (k, v[0]["family"], v[0]["ks"], v[1]["family"], distances.get(k))
            for k, v in fits.items()
        ],
    )
    _draw(results, measure, histograms, fits[names[0]])
    if measure == "length":
        ranks = [fit["family"] for fit in fits["given"]]
        results.finding(
            "the given lengths are more inverse Gaussian than Poisson",
            ranks.index("inverse_gaussian") < min(map(ranks.index, ("poisson", "shifted_poisson"))),
            f"by AIC: {', '.join(ranks)}",
            "inverse Gaussian for the pages of a visit, Poisson for Quest data",
        )


def _draw(
    results: Results, measure: str, histograms: dict[str, list[Row]], fits: list[Row]
) -> None:
    """The tails of all data sets, and the first one's counts beside its best fits'."""
    with results.plot(measure.replace("_", "-"), panels=2) as (tails, counts):
        for name, histogram in histograms.items():
            left = total = sum(row["frequency"] for row in histogram)
            shares = []
            for row in histogram:
                shares.append(left / total)
                left -= row["frequency"]
            values, colour = [row["value"] for row in histogram], f"C{list(TABLES).index(name)}"
            width = 5 if name == "given" else 1  # Or the twin would hide it.
            tails.loglog(values, shares, color=colour, linewidth=width, label=name)
        tails.set(xlabel=MEASURES[measure], ylabel="share with at least so many")
        tails.legend()
        series = [("observed", "ko", fits[0], "observed")]
        series += [(fit["family"], "-", fit, "expected") for fit in fits[:3] if fit["bins"]]
        for label, style, fit, column in series:
            bins = [
                (b, n) for b, n in zip(fit["bins"], fit[column], strict=True) if b.upper and b.lower
            ]
            middles = [(b.lower + b.upper - 1) / 2 for b, _ in bins]
            counts.plot(
                middles, [n / (b.upper - b.lower) for b, n in bins], style, ms=3, label=label
            )
        counts.set(xlabel=MEASURES[measure], ylabel="frequency", xscale="log", yscale="log")
        counts.set_title(f"fits to the {next(iter(histograms))} data")
        counts.legend()
