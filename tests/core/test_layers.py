"""A folder of SQL, and its kernels, use only its own functions and tables and those before it in LAYERS."""

import ast
import re

from support import column

from pg_spoor.installation.sources import KERNELS, LAYERS, SQL, function_files, layer, script

DEFINITION = r"CREATE (?:OR REPLACE )?(?:FUNCTION|PROCEDURE|AGGREGATE|TYPE|VIEW) spoor\.(\w+)"
# Comments and hints may name a later function; they do not call it.
PROSE = r"(?m)--.*|^COMMENT ON [^']*'(?:[^']|'')*'"
USE = r"spoor\.(_\w+|\w+(?=\())"
# The migrations make the tables, so no folder of functions shows whose they are.
TABLES = {
    "core": ["_models", "_model_versions"],
    "loads": ["_loads", "_load_digests", "_load_marks"],
    "stream": ["_vocabulary", "_ngrams", "_ngram_totals", "_session_outputs"],
    "ngrams": ["_ngram_hubs"],
    "embeddings": ["_embeddings"],
    "baskets": ["_basket_blocks", "_basket_details", "_basket_groups", "_basket_items"],
    "bots": ["_allowed_addresses", "_bot_rules"],
    "jobs": ["_jobs", "_job_runs", "_learnt_rows"],
}
# Any other package of kernels belongs to the folder of its name, and a module beside them to core.
FOLDER_OF_KERNELS = {"linking": "sessions", "tasks": "sessions"}


def upward_uses(scripts):
    """`scripts` maps (layer, name) to SQL."""
    defined = {table: LAYERS.index(owner) for owner, tables in TABLES.items() for table in tables}
    for (place, _), text in sorted(scripts.items()):
        for name in re.findall(DEFINITION, text):
            defined.setdefault(name, place)
    return sorted(
        f"{path} uses {name}"
        for (place, path), text in scripts.items()
        for name in set(re.findall(USE, re.sub(PROSE, "", text)))
        if defined.get(name, place) > place
    )


def strings_in(python):
    """Those that are not docstrings, and so may be queries."""
    nodes = list(ast.walk(ast.parse(python)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = [node for node in nodes if isinstance(node, ast.Constant)]
    return "\n".join(str(node.value) for node in constants if node not in docstrings)


def sql_of_the_kernels():
    for path in KERNELS.glob("spoor_kernels/**/*.py"):
        _, package, *within = path.relative_to(KERNELS).parts
        folder = FOLDER_OF_KERNELS.get(package, package) if within else "core"
        name = str(path.relative_to(KERNELS))
        yield (LAYERS.index(folder), name), strings_in(path.read_text(encoding="utf-8"))


def test_nothing_uses_a_folder_after_its_own():
    scripts = {
        (layer(path), str(path.relative_to(SQL))): path.read_text(encoding="utf-8")
        for path in function_files(python=True)
    }
    assert upward_uses(scripts | dict(sql_of_the_kernels())) == []


def test_every_table_belongs_to_a_folder(db):
    installed = "SELECT tablename::text FROM pg_tables WHERE schemaname = 'spoor'"
    assert set(column(db, installed)) == {table for tables in TABLES.values() for table in tables}


def test_every_private_function_that_is_called_exists(db):
    installed = "SELECT proname::text FROM pg_proc WHERE pronamespace = 'spoor'::regnamespace"
    text = re.sub(PROSE, "", "".join(map(script, function_files(python=True))))
    text += "\n".join(queries for _, queries in sql_of_the_kernels())
    called = set(re.findall(r"spoor\.(_\w+)\(", text))
    assert called - {*column(db, installed), *re.findall(DEFINITION, text)} == set()


def test_upward_uses_are_found():
    kernel = '"""As spoor._described."""\ndb.value(f"SELECT spoor._high({n})")'
    scripts = {
        (0, "low"): "SELECT spoor._high() FROM spoor._jobs",
        (0, "kernel"): strings_in(kernel),
        (1, "high"): "CREATE FUNCTION spoor._high(); CREATE FUNCTION spoor._described()",
    }
    assert upward_uses(scripts) == ["kernel uses _high", "low uses _high", "low uses _jobs"]
