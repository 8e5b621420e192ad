"""Reads the conditions in a plan. EXPLAIN puts each operation in brackets, so little is needed."""

import re
from typing import NamedTuple

NAME = r'(?:"(?:[^"]|"")*"|[a-z_][a-z0-9_$]*)'
STRING = r"'(?:[^']|'')*'"
# A string comes first, to be skipped. What a bracket follows is a function with its schema.
COLUMN = re.compile(rf"{STRING}|(?<![\w:\"])(?P<alias>{NAME})\.(?P<column>{NAME})(?![\w(])")
PIECE = re.compile(rf'{STRING}|"(?:[^"]|"")*"|[][()]|[^][()\'"]+')
OPERATOR = re.compile(r" ([-<>=~*@&?|!]+)(?: ANY)? ")
# The only constants that an index may show: a plain key of a JSON column, a text search's
# configuration and a unit of time. Any other could be somebody's value.
HARMLESS = re.compile(
    r"->>? '[A-Za-z_]{1,30}'::text|'[a-z_]+'::regconfig|(?<=date_trunc\()'[a-z]+'::text"
)


class Comparison(NamedTuple):
    left: str
    operator: str
    right: str


def parts(condition: str, word: str) -> list[str]:
    """The conditions that AND, or OR, joins; or else the one that it is."""
    inside = unwrapped(condition)
    cuts = [found.span() for found in re.finditer(f" {word} ", _outline(inside))]
    if not cuts:
        return [condition]
    edges = [0, *(edge for cut in cuts for edge in cut), len(inside)]
    pieces = [inside[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)]
    return [part for piece in pieces for part in parts(piece, word)]


def comparisons(condition: str) -> list[Comparison]:
    """The condition with each of its sides on the left. A test for NULL or truth is an equality."""
    inside = unwrapped(condition)
    if found := OPERATOR.search(_outline(inside)):
        left, operator, right = inside[: found.start()], found[1], inside[found.end() :]
        is_symmetric = operator in ("=", "<", "<=", ">", ">=", "&&") and "ANY" not in found[0]
        mirrored = [Comparison(right, operator, left)] if is_symmetric else []
        return [Comparison(left, "in" if "ANY" in found[0] else operator, right), *mirrored]
    tested = inside.removesuffix(" IS NULL").removeprefix("NOT ")
    return [Comparison(tested, "=", "")] if COLUMN.fullmatch(tested) else []


def aliases(expression: str) -> set[str]:
    return {_unquoted(each["alias"]) for each in COLUMN.finditer(expression) if each["alias"]}


def columns(expression: str, alias: str) -> list[str]:
    found = (each for each in COLUMN.finditer(expression) if each["alias"])
    return list(dict.fromkeys(c["column"] for c in found if _unquoted(c["alias"]) == alias))


def without_aliases(expression: str) -> str:
    return COLUMN.sub(lambda found: found["column"] or found[0], expression)


def functions(expression: str) -> set[str]:
    return set(re.findall(r"([a-z_][a-z0-9_]*)\(", re.sub(STRING, "", expression)))


def has_values(expression: str) -> bool:
    """Whether it has a constant, a parameter or a subquery."""
    rest = COLUMN.sub(
        lambda found: "" if found["alias"] else found[0], HARMLESS.sub("", expression)
    )
    return bool(re.search(r"'|\$|\b\d|Plan", rest))


def unwrapped(expression: str) -> str:
    """Without the brackets around the whole of it."""
    while re.fullmatch(r"\(#*\)", _outline(expression)):
        expression = expression[1:-1]
    return expression


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name


def _outline(expression: str) -> str:
    """The same length of text, with # for all that is inside brackets or quotes."""
    depth, outline = 0, []
    for piece in PIECE.findall(expression):
        depth -= piece in (")", "]")
        outline.append("#" * len(piece) if depth or piece[0] in "'\"" else piece)
        depth += piece in ("(", "[")
    return "".join(outline)
