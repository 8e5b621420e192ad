"""Names without digits, since a template masks numbers and would make them all one."""

SYLLABLES = [first + second for first in "bdklmnprst" for second in ("a", "e", "i", "o", "u")]


def word(number):
    """A different word for each number, of two syllables or more."""
    syllables = []
    while number or len(syllables) < 2:
        number, digit = divmod(number, len(SYLLABLES))
        syllables.append(SYLLABLES[digit])
    return "".join(syllables)


def popular(rng, count):
    """A number below `count`. Small ones are common, and there is a long tail."""
    return int((count + 1) ** rng.random()) - 1
