"""False alarms of spoor.drift on 20 held-out samples of real data, and the changes it finds."""

import random

import click
import pandas as pd
from harness import SHARED_DATA, scratch_database

from pg_spoor import Spoor

TABLES = {
    "classify/spambase.csv": "class",
    "classify/magic.csv.gz": "class",
    "events/online_shoppers.csv.gz": "Revenue",
}
STREAMS = [
    "hdfs_blocks.csv.gz",
    "process_sepsis.csv",
    "process_helpdesk.csv",
    "unix_commands.csv.gz",
]
SHARES = [0.01, 0.05, 0.3, 1] * 5


def drifted(spoor: Spoor, model: str, table: pd.DataFrame) -> list[str]:
    return [row["feature"] for row in spoor.drift(model, table) if row["drifted"]]


def tables(spoor: Spoor) -> None:
    for name, label in TABLES.items():
        table = pd.read_csv(SHARED_DATA / name)
        label = label if label in table else table.columns[-1]
        table = table.sample(min(len(table), 6000), random_state=0)
        known, rest = table.iloc[::2], table.iloc[1::2]
        spoor.train_bkm(name, known, label, k=1)
        samples = (rest.sample(frac=share, random_state=n) for n, share in enumerate(SHARES))
        alarms = sum(bool(drifted(spoor, name, sample)) for sample in samples)
        numbers = rest.drop(columns=label).select_dtypes("number")
        found = drifted(spoor, name, rest.assign(**dict((numbers * 60).items())))
        print(f"{name}: {alarms} false alarms; {len(found)} of {numbers.shape[1]} new units found")


def streams(spoor: Spoor) -> None:
    for name in STREAMS:
        table = pd.read_csv(SHARED_DATA / "sessions" / name, nrows=30_000)
        table = table[["session", "event"]].rename(columns={"session": "actor"})
        rng = random.Random(0)
        visits = rng.sample(sorted(set(table["actor"])), table["actor"].nunique())
        known, rest = visits[::2], visits[1::2]
        spoor.train_ngrams(name, table[table["actor"].isin(known)], ts=None)
        samples = (rng.sample(rest, max(1, int(share * len(rest)))) for share in SHARES)
        alarms = sum(bool(drifted(spoor, name, table[table["actor"].isin(s)])) for s in samples)
        shuffled = table.sample(frac=1, random_state=0).reset_index(drop=True)
        print(f"{name}: {alarms} false alarms; shuffled: {drifted(spoor, name, shuffled)}")


@click.command(help=__doc__)
def main() -> None:
    with scratch_database() as conninfo, Spoor(conninfo) as spoor:
        streams(spoor)
        tables(spoor)


if __name__ == "__main__":
    main()
