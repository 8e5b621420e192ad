"""The options of `spoor analyze` for an access log."""

import click


def _label(text: str) -> tuple[str, str]:
    kind, _, client = text.partition("=")
    if not (kind and client):
        raise ValueError(f"{text!r} is not like 'monitor=192.0.2.7' or 'partner=AcmeSync'")
    return kind, client


OPTIONS = [
    click.Option(
        ["--label", "labels"],
        type=_label,
        multiple=True,
        metavar="KIND=CLIENT",
        help="Call an address, or user agents that hold this text, human or a kind of bot.",
    )
]
