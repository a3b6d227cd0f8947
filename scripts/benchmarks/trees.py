"""The workloads of one classification tree on a local disk. A fit goes from raw Parquet to a model."""

import sys
from functools import partial
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks import peers, tables
from benchmarks.bench import BASE, CORES, Bench, Row
from benchmarks.measuring import report_growth
from spark_cgdt import CGDTClassifier, sklearn


def base(bench: Bench) -> None:
    table, plain = bench.table(), CGDTClassifier(**BASE)
    frame = bench.read(table)
    kinds = bench.spark.createDataFrame([(f"v{value}",) for value in range(32)], "c19 string")
    joined = frame.join(kinds.hint("broadcast"), "c19").select(frame.columns)
    rows = [
        Row("the default tree, from files", bench.fit(table), 8),
        Row("the plain tree, from files", bench.fit(table, **BASE), 30),
        Row("the same, `handoffRows=0`", bench.fit(table, **BASE, handoffRows=0), 22),
        Row("`fit` on a DataFrame of filtered files", partial(plain.fit, frame.where("c0 IS NOT NULL")), 10),
        Row("`fit` after a join", partial(plain.fit, joined), 10),
    ]
    bench.compare_fits(table, rows, peer_runs=2)


def presets(bench: Bench) -> None:
    table = bench.table()
    rows = [
        Row("`auto`, `maxDepth=10`", bench.fit(table, maxDepth=10), 5),
        Row(
            "`cgdt`, depth 4, `handoffRows=0`",
            bench.fit(table, algorithm="cgdt", maxDepth=4, handoffRows=0),
            6,
        ),
        Row("`cgdidt`, no limits", bench.fit(table, algorithm="cgdidt"), 2),
    ]
    bench.compare_fits(table, rows)


def skew(bench: Bench) -> None:
    frame = bench.read(bench.table())
    skewed = frame.where("hash(*) % 20 != 0").coalesce(1).union(frame.where("hash(*) % 20 = 0"))
    row = Row("`fit`, 95% of the rows in one partition", partial(CGDTClassifier(**BASE).fit, skewed), 4)
    bench.compare_fits(bench.table(), [row], partial(peers.fit_raw, skewed, peers.fit_mllib))


def score(bench: Bench) -> None:
    paths = str(bench.table() / "train"), str(bench.folder / "scored")
    bench.compare_scoring("score, Parquet to Parquet", *bench.small_trees(), *paths)


def transform(bench: Bench) -> None:
    for depth, target_if_kept in ((5, 2.5), (10, 1.5)):
        ours = bench.fit(bench.table(0.1), **{**BASE, "maxDepth": depth})()
        peer = bench.peer_fit(bench.table(0.1), partial(peers.fit_mllib, depth=depth))()
        name, sizes = f"`transform`, depth {depth}", f"{ours.numNodes:,} / {peer.stages[-1].numNodes:,} nodes"
        compare = partial(bench.compare_transform, ours=ours, peer=peer, table=bench.table(), notes=sizes)
        compare(f"{name}, outputs only", keeps=False, target=2)
        compare(f"{name}, every column kept", keeps=True, target=target_if_kept)


def scale(bench: Bench) -> None:
    large = tables.linked(bench.folder / "large", bench.table(), 10)
    fits = (bench.fit(table, **BASE, handoffRows=0) for table in (bench.table(), large))
    report_growth("`handoffRows=0`, against ten times the rows", *fits)


def _shape(bench: Bench, name: str, table: Path, target: float | None, peer_runs: int = 1) -> None:
    bench.compare_fits(table, [Row(name, bench.fit(table, **BASE), target)], peer_runs=peer_runs)


def numeric(bench: Bench) -> None:
    table = tables.generated(bench.folder / "numeric", tables.doubles(20), [bench.rows // 4] * 4)
    _shape(bench, "20 columns of doubles", table, 8)


def wide(bench: Bench) -> None:
    for kind, make, test_rows in (("doubles", tables.doubles, 50_000), ("strings", tables.strings, 20_000)):
        table = tables.generated(
            bench.folder / f"wide-{kind}", make(1000), [bench.rows // 100] * 4, test_rows
        )
        _shape(bench, f"1,000 columns of {kind}", table, 8)


def deep(bench: Bench) -> None:
    table = bench.table()
    row = Row("depth 18", bench.fit(table, **{**BASE, "maxDepth": 18}), 20)
    bench.compare_fits(table, [row], bench.peer_fit(table, partial(peers.fit_mllib, depth=18)))


def real(bench: Bench) -> None:
    if bench.data is None:
        print("flights and mushroom are skipped: they need --data", file=sys.stderr)
        return
    mushroom = pyarrow.csv.read_csv(bench.data / "papers" / "mushroom.csv")
    _shape(bench, "mushroom", tables.repeated(bench.folder / "mushroom", mushroom), 2, peer_runs=3)
    flights = pq.read_table(bench.data / "real" / "flights.parquet")
    _shape(bench, "flights, once", tables.repeated(bench.folder / "flights-once", flights), None)
    _shape(
        bench, "flights, repeated", tables.repeated(bench.folder / "flights", flights, bench.rows * 3 // 5), 8
    )


def xgboost(bench: Bench) -> None:
    bench.peer_fit(bench.table(0.1), peers.fit_xgboost)()
    row = Row("the plain tree, against xgboost.spark", bench.fit(bench.table(), **BASE))
    bench.compare([row], bench.peer_fit(bench.table(), peers.fit_xgboost))


def lightgbm(bench: Bench) -> None:
    from lightgbm import Dataset, train

    frame = pq.read_table(bench.table() / "train").to_pandas(strings_to_categorical=True)
    labels = frame.pop("label") == "a"  # one tree of LightGBM's has two classes
    plain = {name: value for name, value in BASE.items() if name != "maxDepth"}
    ours = partial(sklearn.CGDTClassifier(**plain, max_depth=10, n_jobs=CORES).fit, frame, labels)
    settings = {
        "objective": "binary",
        "max_depth": 10,
        "num_leaves": 1024,
        "num_threads": CORES,
        "verbose": -1,
    }
    row = Row("scikit-learn estimator, against LightGBM", ours, 2)
    bench.compare([row], lambda: train(settings, Dataset(frame, labels), 1), peer_runs=3)
