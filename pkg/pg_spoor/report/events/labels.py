"""Short labels for long event names, which keep the words that tell the names apart."""

import re
from collections import Counter
from collections.abc import Iterable

WIDTH = 36
LONGEST_READ = 2000
# A word with the separators after it. A very long word is read in pieces.
WORD = re.compile(r"[\W_]*[^\W_]{1,16}[\W_]*|[\W_]+")


class Labels:
    """Different names get different labels. `vocabulary` shows which words are common."""

    def __init__(self, vocabulary: Iterable[str]) -> None:
        long_names = [name for name in vocabulary if len(name) > WIDTH]
        self._uses = Counter(word for name in long_names for word in set(map(_bare, _words(name))))
        self._everywhere = len(long_names) if len(long_names) > 1 else None
        self._labels: dict[str, str] = {}
        self._given: Counter[str] = Counter()

    def __call__(self, name: str) -> str:
        if name not in self._labels:
            label = name if len(name) <= WIDTH else self._shortened(name)
            self._given[label] += 1
            number = self._given[label]
            self._labels[name] = label if number == 1 else f"{label} ({number})"
        return self._labels[name]

    def _shortened(self, name: str) -> str:
        words = _words(name)
        uses = [self._uses[_bare(word)] for word in words]
        kept: set[int] = set()
        room = WIDTH
        for place in sorted(range(len(words)), key=uses.__getitem__):
            if len(words[place]) <= room and uses[place] != self._everywhere:
                kept.add(place)
                room -= len(words[place])
        if not kept:
            return name[:WIDTH] + "…"
        pieces = [word if place in kept else "\0" for place, word in enumerate(words)]
        return re.sub(r"[^\w\0]*\0+", " … ", "".join(pieces)).strip()


def _words(name: str) -> list[str]:
    """Of an extremely long name, those at both ends."""
    if len(name) > LONGEST_READ:
        name = name[: LONGEST_READ // 2] + name[-LONGEST_READ // 2 :]
    return WORD.findall(name)


def _bare(word: str) -> str:
    return re.sub(r"[\W_]", "", word)
