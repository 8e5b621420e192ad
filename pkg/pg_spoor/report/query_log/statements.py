"""Statements as the page shows them: shortened, and safe to print."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

QUOTED = r"\"[^\"]*\"|`[^`]*`"
LONG_LIST = 40
LONGEST_READ = 50_000
DEEPEST = 50


@dataclass
class Brackets:
    """A stretch of a statement: text, and the stretches in brackets inside it."""

    parts: list["str | Brackets"] = field(default_factory=list)

    def inside(self) -> str:
        return "".join(map(str, self.parts))

    def __str__(self) -> str:
        return f"({self.inside()})"


def shorten(template: str, main_table: str | None = None, width: int = 170) -> str:
    """About `width` characters of a template, which name its main table and close its brackets."""
    if not template:
        return "(empty, or only a comment)"
    table = re.compile(rf"\b(?:from|into|update) (?:only )?{re.escape(main_table or '')}(?![\w.])")
    plain = re.sub(QUOTED, lambda name: re.sub(r"[\"`()]", "", name[0]), template[:LONGEST_READ])
    whole = _parse(plain)
    if len(plain) > width:
        _fold_lists(whole)
        _fold_brackets(whole, table, width)
    text = whole.inside()
    if len(text) <= width + 10:
        return text
    if (found := table.search(text)) and found.end() > width:
        before = text[: found.start()]
        head = _cut(before, width // 3) if len(before) > width // 2 else before
        # What was cut out may have opened brackets that the rest closes.
        text = _parse(f"{head} {text[found.start() :]}" if head != before else text).inside()
        width = max(width, len(head) + len(found[0]) + 2)
    elif main_table and not found:
        return f"{_cut(text, width)} [{main_table}]"
    return _cut(text, width)


def _parse(text: str) -> Brackets:
    """Brackets that close nothing are dropped, and so are those nested too deep to show."""
    unclosed = [Brackets()]
    depth = 0
    for piece in re.split(r"([()])", text):
        if piece == "(":
            depth += 1
            if depth < DEEPEST:
                unclosed.append(Brackets())
                unclosed[-2].parts.append(unclosed[-1])
        elif piece == ")":
            depth = max(depth - 1, 0)
            del unclosed[depth + 1 :]
        elif piece:
            unclosed[-1].parts.append(piece)
    return unclosed[0]


def _fold_lists(stretch: Brackets) -> None:
    """Long lists of columns hide what a statement does."""
    inner = iter([part for part in stretch.parts if isinstance(part, Brackets)])
    outline = "".join(part if isinstance(part, str) else "(" for part in stretch.parts)
    stretch.parts = []
    for n, piece in enumerate(re.split(r"(?<=\bselect )(.*?)(?= from |$)", outline)):
        first, *others = piece.split("(")
        parts = Brackets([first, *(each for text in others for each in (next(inner), text))])
        is_long_list = n % 2 and len(parts.inside()) > LONG_LIST
        stretch.parts += ["…"] if is_long_list else parts.parts
    for part in stretch.parts:
        if isinstance(part, Brackets):
            _fold_lists(part)


def _fold_brackets(whole: Brackets, table: re.Pattern[str], width: int) -> None:
    """Empties brackets that the main table is not in, longest first, until the text fits."""
    asides, stretch = [], whole
    while True:
        inner = [part for part in stretch.parts if isinstance(part, Brackets)]
        is_here = any(isinstance(part, str) and table.search(part) for part in stretch.parts)
        holder = None if is_here else next((b for b in inner if table.search(str(b))), None)
        # The condition says most about a statement, so it is cut short rather than hidden.
        asides += [
            part
            for before, part in pairwise(["", *stretch.parts])
            if isinstance(part, Brackets) and part is not holder and not _ends_in_where(before)
        ]
        if holder is None:
            break
        stretch = holder
    excess = len(whole.inside()) - width
    for aside in sorted(asides, key=lambda each: -len(str(each))):
        size = len(aside.inside())
        if excess <= 0 or size < LONG_LIST:
            break
        aside.parts = ["…"]
        excess -= size - 1


def _ends_in_where(part: str | Brackets) -> bool:
    return isinstance(part, str) and part.endswith(" where ")


def _cut(text: str, width: int) -> str:
    if len(text) <= width:
        return text
    kept = (
        text[: width + 1].rsplit(" ", 1)[0] if " " in text[width // 2 : width + 1] else text[:width]
    )
    return _parse(kept.rstrip(" …") + " …").inside()


def printable(text: str) -> str:
    """A log's text without the control characters that a terminal would obey."""
    return "".join(each if each.isprintable() else " " for each in text)
