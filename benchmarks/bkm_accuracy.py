"""The classifier with defaults beside histogram boosting, over five folds by row number."""

import click
import numpy as np
import pandas as pd
from harness import SHARED_DATA, scratch_database
from psycopg import sql
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from pg_spoor.base.queries import Connection, call
from pg_spoor.experiments._classes import FOLDS, cross_validate, read_data_sets
from pg_spoor.server.connections import open_connection

TARGETS = {
    "balance_scale": 90.5,
    "banana": 89.3,
    "breast_cancer_wisconsin": 96.7,
    "magic": 86.5,
    "pendigits": 99.3,
    "pima": 75.3,
    "spambase": 93.0,
}
BOOSTING = HistGradientBoostingClassifier(random_state=0)


def by_row_number(rows: int) -> PredefinedSplit:
    return PredefinedSplit(np.arange(rows) % FOLDS)


def numeric_sets(conn: Connection, engine: str) -> None:
    scores = []
    for data in read_data_sets(SHARED_DATA / "classify"):
        ours = 100 * cross_validate(conn, data, engine)[0]["accuracy"]
        folds = by_row_number(len(data.labels))
        guesses = cross_val_predict(BOOSTING, data.features, data.labels, cv=folds)
        theirs = 100 * np.mean(guesses == data.labels)
        scores.append((ours, theirs))
        print(f"{data.name}: {ours:.1f}% (target {TARGETS[data.name]}); boosting {theirs:.1f}%")
    print("mean: {:.1f}%; boosting {:.1f}%".format(*np.mean(scores, axis=0)))


def shoppers(conn: Connection, engine: str) -> None:
    table = pd.read_csv(SHARED_DATA / "events/online_shoppers.csv.gz")
    types = {"b": "boolean", "i": "integer", "f": "float8"}
    columns = sql.SQL(", ").join(
        sql.SQL("{} {}").format(sql.Identifier(str(name)), sql.SQL(types.get(dtype.kind, "text")))
        for name, dtype in table.dtypes.items()
    )
    conn.execute(sql.SQL("CREATE TABLE visits (id integer, {})").format(columns))
    with conn.cursor().copy("COPY visits FROM STDIN (FORMAT csv)") as copy:
        copy.write(table.to_csv(header=False))
    conn.execute(f"CREATE VIEW folded AS SELECT *, id % {FOLDS} AS fold FROM visits")
    call(conn, "train_bkm", model="m", source="visits", label="Revenue", engine=engine)
    ours = call(conn, "cross_validate", model="m", source="folded", fold="fold", engine=engine)[0]
    bought = table.pop("Revenue")
    folds = by_row_number(len(table))
    p = cross_val_predict(BOOSTING, pd.get_dummies(table), bought, cv=folds, method="predict_proba")
    print(
        f"online_shoppers: AUC {ours['auc']:.3f} (target 0.915),"
        f" log loss {ours['log_loss']:.3f} (target 0.27);"
        f" boosting {roc_auc_score(bought, p[:, 1]):.3f} and {log_loss(bought, p):.3f}"
    )


@click.command(help=__doc__)
@click.option("--engine", type=click.Choice(["auto", "sql", "python"]), default="auto")
def main(engine: str) -> None:
    with scratch_database() as conninfo, open_connection(conninfo) as conn:
        shoppers(conn, engine)
        numeric_sets(conn, engine)


if __name__ == "__main__":
    main()
