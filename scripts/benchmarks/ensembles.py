"""The workloads of forests and of regression. Both sides get the same trees, depth and share of columns."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from pyspark.ml.classification import RandomForestClassifier
from pyspark.ml.regression import DecisionTreeRegressor, RandomForestRegressor

from benchmarks import peers
from benchmarks.bench import CORES, Bench, Row
from benchmarks.measuring import Work, alternated, report, report_growth
from spark_cgdt import CGDTForestClassifier, CGDTForestRegressor, CGDTRegressor, sklearn

FOREST = {"numTrees": 50, "maxDepth": 10, "featureSubsetStrategy": "sqrt"}
PLAIN = {"lookahead": "none", "pruning": "none", "searchPenalty": 0, "maxDepth": 10}


def _mllibs(bench: Bench, table: Path, learner: Any) -> Work:
    fit = partial(peers.fit_learner, learner=learner)
    bench.peer_fit(bench.table(0.004, "Regress" in type(learner).__name__), fit)()  # to warm it up
    return bench.peer_fit(table, fit)


def forest(bench: Bench) -> None:
    table = bench.table(0.2)
    fit = partial(bench.fit, table, CGDTForestClassifier, **FOREST)
    rows = [Row("50 trees", fit(), 15), Row("the same, `handoffRows=0`", fit(handoffRows=0), 5)]
    bench.compare_fits(
        table, rows, _mllibs(bench, table, RandomForestClassifier(**FOREST, impurity="entropy"))
    )


def forest_scale(bench: Bench) -> None:
    fits = (bench.fit(bench.table(share), CGDTForestClassifier, **FOREST) for share in (0.2, 2))
    report_growth("50 trees, against ten times the rows", *fits)


def forest_score(bench: Bench) -> None:
    """Only scoring is timed, so the forests are fitted on a small table."""
    small, table, settings = bench.table(0.02), bench.table(0.2), {**FOREST, "numTrees": 100}
    ours = bench.fit(small, CGDTForestClassifier, **settings)()
    peer = bench.peer_fit(small, partial(peers.fit_learner, learner=RandomForestClassifier(**settings)))()
    paths = str(table / "train"), str(bench.folder / "scored")
    bench.compare_scoring("100 trees, Parquet to Parquet", ours, peer, *paths)
    sizes = f"{ours.totalNumNodes:,} / {peer.stages[-1].totalNumNodes:,} nodes"
    bench.compare_transform("100 trees, `transform`", ours, peer, table, False, 3, sizes, peer_runs=1)


def forest_in_process(bench: Bench) -> None:
    from sklearn import ensemble
    from ydf import RandomForestLearner

    train, test = (
        pq.read_table(bench.table(0.2) / part).to_pandas(strings_to_categorical=True)
        for part in ("train", "test")
    )
    columns, truth = list(train.columns[:-1]), test.label.to_numpy(str)
    own = sklearn.CGDTForestClassifier(
        num_trees=50, max_depth=10, feature_subset_strategy="sqrt", n_jobs=CORES
    )

    def compare(name: str, target: float, fit: Work, accuracy_of: Any) -> None:
        ours, peer = alternated([partial(own.fit, train[columns], train.label)], fit, 2, 1)
        accuracies = np.mean(own.predict(test) == truth), accuracy_of(peer.result)
        report(name, ours.seconds, peer.seconds, target, accuracies)

    def codes(frame: Any) -> np.ndarray:
        return np.column_stack(
            [frame[name].cat.set_categories(train[name].cat.categories).cat.codes for name in columns]
        )

    learner = ensemble.RandomForestClassifier(
        50, criterion="entropy", max_depth=10, max_features=5, n_jobs=CORES
    )
    compare(
        "50 trees in process, against scikit-learn",
        3,
        lambda: learner.fit(codes(train), train.label),
        lambda model: model.score(codes(test), truth),
    )
    ydf = RandomForestLearner(
        "label",
        num_trees=50,
        max_depth=11,  # it counts the root as a level
        num_candidate_attributes=5,
        min_examples=1,
        num_threads=CORES,
        winner_take_all=False,
        compute_oob_performances=False,
    )
    fit = partial(ydf.train, train.astype(str), verbose=0)
    compare("the same, against YDF", 2, fit, lambda model: model.evaluate(test.astype(str)).accuracy)


def regression(bench: Bench) -> None:
    table = bench.table(is_regression=True)
    rows = [
        Row("the default regression tree", bench.fit(table, CGDTRegressor)),
        Row("the plain regression tree", bench.fit(table, CGDTRegressor, **PLAIN), 15),
    ]
    bench.compare_fits(table, rows, _mllibs(bench, table, DecisionTreeRegressor(maxDepth=10)), peer_runs=2)


def regression_forest(bench: Bench) -> None:
    table, settings = bench.table(0.2, is_regression=True), {**FOREST, "featureSubsetStrategy": "onethird"}
    row = Row("50 regression trees", bench.fit(table, CGDTForestRegressor, **settings), 15)
    bench.compare_fits(table, [row], _mllibs(bench, table, RandomForestRegressor(**settings)))
