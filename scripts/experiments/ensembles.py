"""The default forest beside other libraries' forests, and the default regressors beside theirs."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np

from experiments.accuracy import means
from experiments.output import Table
from experiments.risk import against_peers, splits_of
from spark_cgdt.cli.compare import run_trial
from spark_cgdt.core.params import DEFAULT_TREES, TreeParams

FORESTS = ("sklearn_forest", "ydf_forest")


def forests(folder: Path, params: TreeParams) -> Table:
    return against_peers(folder, replace(params, num_trees=DEFAULT_TREES), FORESTS)


def regression(folder: Path, params: TreeParams) -> Table:
    with (folder / "peers.csv").open(encoding="utf-8", newline="") as file:
        peers = {(row["dataset"], row["peer"]): row for row in csv.DictReader(file)}
    tree = replace(params, task="regression", label_col="target")
    ours = {"tree": tree, "forest": replace(tree, num_trees=DEFAULT_TREES)}
    columns = ["tree", "sklearn_tuned", "ydf_cart", "forest", *FORESTS]

    def figures(name: str, column: str) -> list[float]:
        if column not in ours:
            return [float(peers[name, column][key]) for key in ("r2", "nodes")]
        found = [run_trial(split, ours[column]).evaluation for split in splits_of(folder, name)]
        return np.mean([(one.r2, one.size) for one in found], axis=0).tolist()

    by_set = {
        name: [figures(name, column) for column in columns]
        for name in dict.fromkeys(name for name, _ in peers)
    }
    by_set["mean"] = [means(column) for column in zip(*by_set.values(), strict=True)]
    rows = [[name, *(f"{r2:.3f} / {nodes:,.0f}" for r2, nodes in cells)] for name, cells in by_set.items()]
    return Table("R² / nodes.", ["set", *columns], rows)
