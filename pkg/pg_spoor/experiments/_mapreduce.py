"""The statistics of naive Bayes by map and reduce, on a local Spark."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pg_spoor.base.errors import SpoorError

Context = Any


@contextmanager
def local_spark() -> Iterator[Context]:
    """On all cores, listening on the loopback address only, with its workers started."""
    from pyspark import SparkConf, SparkContext
    from pyspark.errors import PySparkRuntimeError

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    quiet = [("spark.ui.enabled", "false"), ("spark.ui.showConsoleProgress", "false")]
    try:
        context = SparkContext("local[*]", "pg_spoor", conf=SparkConf().setAll(quiet))
    except PySparkRuntimeError as error:
        raise SpoorError(f"Spark did not start; is Java installed? {error}") from error
    with context:
        context.setLogLevel("ERROR")
        context.range(100).map(lambda n: (n % 2, np.ones(1))).reduceByKey(add).collect()
        yield context


def class_moments(context: Context, file: Path) -> NDArray[np.float64]:
    """The mean and deviation of each feature of each class, from lines of class and features."""

    # Nested, so that it travels to the workers by value.
    def combine(lines: Iterable[str]) -> Iterator[tuple[float, NDArray[np.float64]]]:
        table = np.loadtxt(lines, delimiter=",", ndmin=2)
        for label in np.unique(table[:, 0]):
            x = table[table[:, 0] == label, 1:]
            yield float(label), np.array([np.ones_like(x), x, x * x]).sum(axis=1)

    sums = context.textFile(str(file)).mapPartitions(combine).reduceByKey(add).collectAsMap()
    n, linear, square = np.concatenate([sums[label] for label in sorted(sums)], axis=1)
    return np.column_stack([linear / n, np.sqrt(square / n - (linear / n) ** 2)])
