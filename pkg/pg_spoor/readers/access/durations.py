"""How long a request took, and when it started."""

import re
from datetime import datetime, timedelta

UNIT_MS = {"ns": 1e-6, "us": 1e-3, "µs": 1e-3, "ms": 1.0, "s": 1e3, "m": 6e4, "h": 3.6e6}
AMOUNT = re.compile(r"(\d{1,15}(?:\.\d+)?(?:e-\d\d?)?)(ns|us|µs|ms|s|m|h)?", re.ASCII)
DURATION = re.compile(rf"(?:{AMOUNT.pattern})++", re.ASCII)
LONGEST_MS = 365 * 24 * 3.6e6


def milliseconds(text: str, unit: str) -> float | None:
    """Reads "0.25" in `unit`, and Go's "1m2.5s". Servers write "-" or -1 for no duration."""
    if not DURATION.fullmatch(text):
        return None
    total = sum(float(amount) * UNIT_MS[own or unit] for amount, own in AMOUNT.findall(text))
    return round(total, 6) if total < LONGEST_MS else None


def start_of(ts: datetime, duration_ms: float | None, logs_start: bool) -> datetime | None:
    if duration_ms is None:
        return None
    return ts if logs_start else ts - timedelta(milliseconds=duration_ms)
