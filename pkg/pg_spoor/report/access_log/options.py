"""The options of `spoor analyze` for an access log."""

from pathlib import Path

import click


def _label(text: str) -> tuple[str, str]:
    kind, _, client = (part.strip() for part in text.partition("="))
    if not (kind and client):
        raise ValueError(f"{text!r} is not like 'monitor=192.0.2.0/24' or 'partner=AcmeSync'")
    return kind, client


def _ranges(text: str) -> tuple[str, Path]:
    name, _, file = text.partition("=")
    if not file or Path(text).is_file():
        name, file = Path(text).stem, text
    if not (name and Path(file).expanduser().is_file()):
        raise ValueError(f"{text!r} names no file; give one like 'googlebot=googlebot.json'")
    return name, Path(file).expanduser()


RANGES = click.Option(
    ["--ranges"],
    type=_ranges,
    multiple=True,
    metavar="[CRAWLER=]FILE",
    help="Verify a crawler against the address ranges that it publishes, as JSON, CSV or one a"
    " line. The name 'proxy' gives those of your own proxy or CDN.",
)
OPTIONS = [
    click.Option(
        ["--label", "labels"],
        type=_label,
        multiple=True,
        metavar="KIND=CLIENT",
        help="Call an address, a range of them, or user agents that hold this text, a person"
        " or a kind of bot. They are then never blocked.",
    ),
    RANGES,
    click.Option(
        ["--verify-dns"],
        is_flag=True,
        help="Verify search engines by forward-confirmed reverse DNS. This uses the network.",
    ),
    click.Option(
        ["--resolver"],
        metavar="ADDRESS[:PORT]",
        help="The DNS server for --verify-dns, instead of the system's.",
    ),
]
