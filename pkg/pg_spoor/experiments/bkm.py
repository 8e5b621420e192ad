"""spoor experiment bkm"""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from sklearn import datasets
from sklearn.metrics import recall_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from pg_spoor.base.queries import Connection
from pg_spoor.commands import db_option
from pg_spoor.experiments._classes import FOLDS, DataSet, cross_validate, read_data_sets
from pg_spoor.experiments._results import Results, above, beats, out_option
from pg_spoor.server.connections import connect

# Accuracy in per cent by class, and under None for all rows.
Scores = dict[str | None, float]
# Global accuracy in the talk's table: naive Bayes, BKM and the tree.
PUBLISHED = {
    "pima": (76, 76, 68),
    "spam": (70, 73, 80),
    "bscale": (50, 59, 89),
    "wbcancer": (93, 93, 95),
}


@click.command("bkm")
@click.argument(
    "folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("-k", type=click.IntRange(1), help="Clusters in a class.  [default: by validation]")
@click.option("--engine", type=click.Choice(["auto", "sql", "python"]), default="auto")
@out_option
@db_option
def command(
    folder: Path | None, k: int | None, engine: str, out: Path | None, db: str | None
) -> None:
    """Compare naive Bayes, BKM and a decision tree.

    Each CSV file in FOLDER has a header, numeric columns, and the class last. Without a folder,
    three data sets that come with scikit-learn are used.
    """
    data_sets = read_data_sets(folder) if folder else list(_bundled_data_sets())
    results = Results("bkm", out)
    with connect(db) as conn:
        scores = [
            {
                "NB": _in_database(conn, data, 1, engine),
                "BKM": _in_database(conn, data, k, engine),
                "DT": _tree(data),
            }
            for data in data_sets
        ]
    results.table(
        f"Accuracy in per cent, {FOLDS} folds by row number",
        ["Data set", "Algorithm", "Global", "By class"],
        (
            [data.name, algorithm, f"{found[None]:.1f}", _by_class(found)]
            for data, algorithms in zip(data_sets, scores, strict=True)
            for algorithm, found in algorithms.items()
        ),
    )
    results.table(
        "Published accuracy in per cent, on four UCI data sets",
        ["Data set", "NB", "BKM", "DT"],
        ([name, *figures] for name, figures in PUBLISHED.items()),
    )
    for claim, better, worse in (
        ("BKM is more accurate than naive Bayes on most data sets", "BKM", "NB"),
        ("the tree is more accurate than BKM on most data sets", "DT", "BKM"),
    ):
        verdicts = [
            beats(each[better][None] / 100, each[worse][None] / 100, len(data.labels))
            for data, each in zip(data_sets, scores, strict=True)
        ]
        wins, losses, close = map(verdicts.count, (True, False, None))
        results.finding(
            claim,
            above(wins, wins + close, len(verdicts) / 2),
            f"better on {wins}, worse on {losses}, and within two standard errors on {close}",
        )


def _bundled_data_sets() -> Iterator[DataSet]:
    for name in ("iris", "wine", "breast_cancer"):
        loaded = getattr(datasets, f"load_{name}")()
        yield DataSet(name, loaded.data, loaded.target_names[loaded.target])


def _in_database(conn: Connection, data: DataSet, k: int | None, engine: str) -> Scores:
    found = cross_validate(conn, data, engine, k=k, classic=True)
    return {row["label"]: 100 * (row["correct"] / row["rows"]) for row in found}


def _tree(data: DataSet) -> Scores:
    tree = DecisionTreeClassifier(min_samples_leaf=3, random_state=0)
    folds = PredefinedSplit(np.arange(len(data.labels)) % FOLDS)
    predicted = cross_val_predict(tree, data.features, data.labels, cv=folds)
    recalls = 100 * recall_score(data.labels, predicted, average=None)
    by_class: Scores = dict(zip(np.unique(data.labels).tolist(), recalls, strict=True))
    return by_class | {None: 100 * np.mean(predicted == data.labels)}


def _by_class(scores: Scores) -> str:
    return ", ".join(f"{label}: {scores[label]:.0f}" for label in sorted(filter(None, scores)))
