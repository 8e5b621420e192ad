"""How often spoor.funnel_influences claims what is not there, and finds what is."""

from collections.abc import Callable

import click
from generated import Shop
from generated.events import FUNNEL, PLANTED, Trials
from harness import scratch_database

from pg_spoor.base.queries import Connection, Row, call
from pg_spoor.server.connections import open_connection

Events = Shop | Trials
NOTHING: dict[str, Callable[[int], Events]] = {
    "shops": lambda seed: Shop(seed, users=1000),
    "shops whose users differ widely": lambda seed: Shop(seed, users=1000, activity_spread=1.5),
    "shops whose busy users buy more": lambda seed: Shop(
        seed, users=1000, activity_spread=1, busy_users_buy=True
    ),
    "trials that busy users upgrade from": Trials,
}


def influences(conn: Connection, events: Events) -> list[Row]:
    with conn.transaction(force_rollback=True):
        conn.execute("CREATE TABLE events (id bigint, actor text, ts timestamptz, event text)")
        with conn.cursor().copy("COPY events FROM STDIN") as copy:
            for row in events.rows():
                copy.write_row(row)
        steps = FUNNEL if isinstance(events, Shop) else Trials.FUNNEL
        return call(conn, "funnel_influences", source="events", steps=steps)


@click.command(help=__doc__)
@click.option("--runs", default=100, show_default=True)
@click.option("--first-seed", default=1000, show_default=True)
def main(runs: int, first_seed: int) -> None:
    seeds = range(first_seed, first_seed + runs)
    with scratch_database() as db, open_connection(db) as conn:
        for name, make in NOTHING.items():
            claimed = sum(bool(influences(conn, make(seed))) for seed in seeds)
            print(f"{name}: {claimed} of {runs} get a claim (target 5%)", flush=True)
        for spread in (0, 1.5):
            shops = (Shop(seed, users=1920, effect=0.15, activity_spread=spread) for seed in seeds)
            leading = [row for shop in shops for row in influences(conn, shop)[:1]]
            right = [row for row in leading if row["events"] == [PLANTED] and row["raises"]]
            attempts = sum(row["attempts"] for row in right) / len(right)
            print(
                f"15 points among {attempts:.0f} attempts, activity spread {spread}:"
                f" first in {len(right)} of {runs} (target 90%)",
                flush=True,
            )


if __name__ == "__main__":
    main()
