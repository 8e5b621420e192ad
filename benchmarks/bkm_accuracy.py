"""The classifier's accuracy with defaults, over five folds by row number, beside its targets."""

import time

import click
from harness import SHARED_DATA, scratch_database

from pg_spoor.experiments._classes import cross_validate, read_data_sets
from pg_spoor.server.connections import open_connection

TARGETS = {
    "balance_scale": "88",
    "banana": "89.5",
    "breast_cancer_wisconsin": "95.5",
    "magic": "83.5",
    "pendigits": "98.5",
    "pima": "74.5",
    "spambase": "89; a tree has 91.3",
}


@click.command(help=__doc__)
@click.option("--engine", type=click.Choice(["auto", "sql", "python"]), default="auto")
def main(engine: str) -> None:
    with scratch_database() as conninfo, open_connection(conninfo) as conn:
        for data in read_data_sets(SHARED_DATA / "classify"):
            started = time.perf_counter()
            accuracy = 100 * cross_validate(conn, data, None, engine)[0]["accuracy"]
            each = (time.perf_counter() - started) / 6
            print(f"{data.name}: {accuracy:.1f}% (target {TARGETS[data.name]}); {each:.1f} s a fit")


if __name__ == "__main__":
    main()
