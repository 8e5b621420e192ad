"""Numbers and statements as reports and messages word them."""

import re

TIME_UNITS = (("days", 86_400), ("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3))
LONGEST_TEXT = 2000


def number(amount: float | None) -> str:
    return "" if amount is None else f"{amount:,.0f}"


def counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def percent(share: float) -> str:
    return f"{share:.1%}"


def seconds(amount: float | None) -> str:
    if amount is None:
        return ""
    unit, size = next((each for each in TIME_UNITS if amount >= each[1]), TIME_UNITS[-1])
    text = f"{float(f'{amount / size:.3g}'):g} {unit}"
    return "1 day" if text == "1 days" else text


def milliseconds(amount: float | None) -> str:
    return seconds(None if amount is None else amount / 1000)


def brief(template: str, width: int = 160) -> str:
    """A statement without its long lists of columns, which hide what it does."""
    if not template:
        return "(empty, or only a comment)"
    short = re.sub(r"\bselect (.{30,}?) from\b", "select … from", template[: 10 * LONGEST_TEXT])
    short = short.replace('"', "") if short != template else short
    return short if len(short) <= width else short[: width - 1] + "…"
