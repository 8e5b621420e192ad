"""spoor blocklist"""

from pathlib import Path

import click

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import call, rows, table_name
from pg_spoor.base.wording import counted
from pg_spoor.commands import db_option
from pg_spoor.report.access_log import blocklist, options, verification
from pg_spoor.server.connections import connect

RANGES = "pg_temp.blocklist_ranges"


@click.command("blocklist", params=[options.RANGES])
@click.option("--table", required=True, metavar="NAME", help="An access log that spoor load fills.")
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for block.txt, block.nginx and block.ipset.",
)
@click.option(
    "--list",
    "output",
    default="blocklist",
    show_default=True,
    metavar="NAME",
    help="The table that keeps the list between runs.",
)
@click.option(
    "--recent",
    default="7 days",
    show_default=True,
    metavar="INTERVAL",
    help="How long a request counts, and an entry lasts.",
)
@click.option("--as-of", metavar="TIME", help="Instead of now, to try it on an old log.")
@click.option(
    "--allow",
    multiple=True,
    metavar="ADDRESS",
    help="Keep an address or a network off the list, now and in later runs.",
)
@db_option
def command(
    table: str,
    out: Path,
    output: str,
    recent: str,
    as_of: str | None,
    allow: tuple[str, ...],
    ranges: tuple[tuple[str, Path], ...],
    db: str | None,
) -> None:
    """Bring a block list up to date, and say what was added and removed."""
    out.mkdir(parents=True, exist_ok=True)
    with connect(db) as conn, conn.transaction():
        conn.execute("SET LOCAL client_min_messages = warning")
        for network in allow:
            call(conn, "allow_address", network=network)
        verification.make_ranges(conn, table, RANGES, {"ranges": ranges})
        when = {"recent": recent, "as_of": as_of}
        (change,) = call(
            conn, "update_blocklist", source=table, output=output, ranges=RANGES, **when
        )
        conn.execute(f"DROP TABLE {RANGES}")
        entries = rows(
            conn,
            b"SELECT address, reasons FROM %b ORDER BY 1" % table_name(conn, output).as_bytes(conn),
        )
        blocklist.write(out, [str(entry["address"]) for entry in entries])
    reasons = {entry["address"]: entry["reasons"][0] for entry in entries}
    for address in change["added"]:
        click.echo(f"+ {address} {reasons[address]!r}")
    for address in change["removed"]:
        click.echo(f"- {address}")
    click.echo(
        f"Addresses in {out / 'block.txt'}: {change['listed']:,} ({len(change['added']):,} added,"
        f" {len(change['removed']):,} removed), from {counted(change['requests'], 'request')}."
    )
    if not change["requests"]:
        raise InputError(f"{table} has no request in the last {recent}; load newer logs")
