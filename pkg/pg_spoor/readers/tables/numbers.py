"""Reads a column of numbers with either decimal mark."""

import re
import unicodedata
from collections.abc import Callable, Iterable

PLAIN = re.compile(r"(?:\d{1,15}\.?|\.\d)\d{0,20}(?:[eE][-+]?\d\d?)?")
GROUPED_OR_NOT = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
GROUP_MARKS = {".": re.compile(r"[, '\u202f](?=\d{3})"), ",": re.compile(r"[. '\u202f](?=\d{3})")}


def number_reader(sample: Iterable[str]) -> Callable[[str], float | None]:
    """1,5 and 1,200.5 have one meaning each, and the sample's settle that of 1,200 and 1.200."""
    shown = set(map(_decimal_mark, sample)) - {""}

    def read(text: str) -> float | None:
        text = unicodedata.normalize("NFKC", text).removesuffix("ms").strip()
        if not (mark := _decimal_mark(text)):
            if "," in text and len(shown) != 1:
                return None
            mark = "," if shown == {","} else "."
        text = GROUP_MARKS[mark].sub("", text)
        return float(plain) if PLAIN.fullmatch(plain := text.replace(",", ".")) else None

    return read


def _decimal_mark(text: str) -> str:
    marks = re.findall("[.,]", text)
    if not marks or GROUPED_OR_NOT.fullmatch(text):
        return ""
    last: str = marks[-1]
    return last if marks.count(last) == 1 else {".": ",", ",": "."}[last]
