"""Baskets: mining, fits, twins and generators."""

from harness import SHARED_DATA

from cases.bench import Bench, Case, Suite, UnavailableError, filling, select
from pg_spoor.experiments._basket_tables import load_baskets

QUEST = "SELECT basket, item FROM spoor.generate_quest(${size} / 10, 10, 4)"
SUPPORT = "greatest(0.0025, 100.0 / ${size})"


def t10i4d100k(bench: Bench) -> None:
    """The published file, or as much of it as the size allows."""
    path = SHARED_DATA / "baskets/T10I4D100K.dat.gz"
    if not path.exists():
        raise UnavailableError(f"{path} is absent")
    load_baskets(bench.conn, path, "loaded")
    bench.run(
        "CREATE TABLE source AS SELECT basket::integer, item::integer FROM loaded"
        " WHERE basket::integer <= ${size} / 10"
    )


def pyfim(bench: Bench) -> None:
    try:
        import fim
    except ImportError as error:
        raise UnavailableError("pyfim is not installed") from error
    rows = bench.conn.execute("SELECT array_agg(item) FROM source GROUP BY basket", binary=True)
    fim.fpgrowth([items for (items,) in rows], supp=100 * max(0.0025, 100 / bench.size))


SHAPES = {
    "Quest": f"CREATE TABLE source AS {QUEST}",
    "T10I4D100K": t10i4d100k,
    "text keys": "CREATE TABLE source AS SELECT md5(basket::text) AS basket,"
    f" 'item ' || item AS item FROM ({QUEST}) AS quest",
    "a basket with every item": f"CREATE TABLE source AS {QUEST}"
    " UNION ALL SELECT 0, generate_series(1, ${size} / 10)",
    # A million rows hold some 309,000 items.
    "a long tail of items": "SELECT setseed(0); CREATE TABLE source AS SELECT n / 10 AS basket,"
    " floor(0.385 * ${size} * random() ^ 2)::integer AS item FROM generate_series(1, ${size}) AS n",
}
INPUTS = {
    "twin": "SELECT spoor.train_baskets('twin', '${source}')",
    "detailed": "SELECT spoor.train_baskets('detailed', '${source}', details => '{item}')",
    "lengths": "CREATE TABLE lengths AS SELECT count(*) AS n FROM ${source} GROUP BY basket",
}
CASES = [
    select(f"frequent_itemsets('${{source}}', {SUPPORT})", "export and pyfim", 0.6),
    select(
        f"frequent_itemsets('${{source}}', {SUPPORT}, method => 'apriori')",
        "export and pyfim",
        None,
        "apriori",
    ),
    select(
        f"association_rules('${{source}}', {SUPPORT}, max_consequent => 1)",
        "export and pyfim",
        shapes=(),
    ),
    select("basket_histogram('${source}')"),
    select("describe_baskets('${source}')"),
    select("fit_counts('${lengths}', 'n')", shapes=()),
    select("train_baskets('new', '${source}')"),
    select("twin_items('${twin}')", shapes=()),
    filling("generate_baskets('${twin}', ${size} / 10)", "copy", 4),
    filling("generate_basket_details('${detailed}', ${size} / 10)", "copy", shapes=()),
    filling("generate_quest(${size} / 10)", "copy", 4, shapes=()),
    filling("generate_nbd(${size}) LIMIT ${size}", "copy", 4, shapes=()),
    select("quest_patterns()", shapes=()),
    select("nbd_items()", shapes=()),
    Case("$ spoor experiment baskets --out experiment --db ${db}", "start-up", shapes=()),
]

SUITE = Suite(SHAPES, CASES, INPUTS, {"export and pyfim": pyfim})
