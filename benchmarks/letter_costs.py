"""Writes sql/templates/letter_costs.txt, by which paths' random tokens are told from words.

    python benchmarks/letter_costs.py WORD_LIST ...

The lists are those of Debian's wamerican, wdanish, wdutch, wfrench, witalian, wngerman, wpolish,
wportuguese, wspanish and wswedish. The words of Python's standard library add programmers' English.
"""

import math
import random
import re
import sys
import sysconfig
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from string import ascii_lowercase as LETTERS

WORDS_OF_EACH_LIST = 40_000
WORDS_OF_PROGRAMS = 250_000
PRIOR_COUNT = 30
MOST_BITS = 12
OUTPUT = Path(__file__).parents[1] / "sql" / "templates" / "letter_costs.txt"


def words_in(path: Path) -> list[str]:
    plain = unicodedata.normalize("NFKD", path.read_text(errors="ignore")).encode("ascii", "ignore")
    return [word.lower() for word in re.findall("[A-Z]?[a-z]{2,}", plain.decode())]


def runs(lists: list[Path]) -> Iterator[str]:
    """Names often have several words without a mark between them."""
    chance = random.Random(0)
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    uses = Counter(word for module in modules for word in words_in(module))
    samples = [chance.choices(words_in(path), k=WORDS_OF_EACH_LIST) for path in lists]
    samples.append(chance.choices([*uses], [*map(math.sqrt, uses.values())], k=WORDS_OF_PROGRAMS))
    for words in samples:
        yield from ("".join(words[start : start + 2]) for start in range(0, len(words), 2))


def costs(lists: list[Path]) -> Iterator[str]:
    """Counts of triples, smoothed towards those of pairs."""
    triples = Counter(f" {run}"[n : n + 3] for run in runs(lists) for n in range(len(run) - 1))
    pairs: Counter[str] = Counter()
    for triple, count in triples.items():
        pairs[triple[1:]] += count
    for first, second in product(" " + LETTERS, LETTERS):
        after_one = [pairs[second + third] + 1 for third in LETTERS]
        counts = [
            triples[first + second + third] + PRIOR_COUNT * count / sum(after_one)
            for third, count in zip(LETTERS, after_one, strict=True)
        ]
        yield "".join(f"{min(round(math.log2(sum(counts) / n)), MOST_BITS):x}" for n in counts)


if __name__ == "__main__":
    groups = " ".join(costs(sorted(map(Path, sys.argv[1:]))))
    OUTPUT.write_text(textwrap.fill(groups, 108) + "\n")
