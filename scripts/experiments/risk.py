"""How well the default tree ranks: on whole tables, on rare events, and on rows that repeat."""

import csv
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.metrics import roc_auc_score

from experiments.accuracy import SEEDS, Figures, cell, means, random_split
from experiments.datasets import LABEL
from experiments.output import Table
from spark_cgdt.cli.compare import Split
from spark_cgdt.core.errors import PathError
from spark_cgdt.core.learn.local import fit_table
from spark_cgdt.core.params import TreeParams
from spark_cgdt.model import for_users

PEERS = ("sklearn_tuned", "ydf_cart")
THINNED = ("real/adult", "risk/bank_marketing")
REPEATED = (*THINNED, "risk/telco_churn")
WEIGHT = "(weight)"
# As the peers of ranking.csv were measured.
_ONE_SPLIT_ABOVE, _FEWEST_TEST_ROWS, _SMALLEST_PROBABILITY = 15_000, 10, 1e-6
_RARE_SHARE = 0.005


def measure(split: Split, params: TreeParams) -> Figures:
    training, test = split
    weight = WEIGHT if WEIGHT in training.column_names else None
    tree = for_users(fit_table(training, replace(params, weight_col=weight)))
    truth = test[LABEL].to_numpy()[:, None] == np.array(tree.classes, object)
    shares = tree.predict_proba(test)
    tested = np.flatnonzero(truth.sum(axis=0) >= _FEWEST_TEST_ROWS)
    areas = [roc_auc_score(truth[:, place], shares[:, place]) for place in tested]
    log_loss = -np.log((shares * truth).sum(axis=1).clip(min=_SMALLEST_PROBABILITY)).mean()
    return 100 * tree.evaluate(test).accuracy, tree.n_nodes, log_loss, np.mean(areas)


def _read(folder: Path, name: str) -> pa.Table:
    if not (file := folder / f"{name}.parquet").is_file():
        raise PathError(f"{file} is absent. docs/accuracy.md describes the folder.")
    return pq.read_table(file)


def splits_of(folder: Path, name: str) -> Iterator[Split]:
    table = _read(folder, name)
    return (random_split(table, seed) for seed in (SEEDS[:1] if len(table) > _ONE_SPLIT_ABOVE else SEEDS))


def against_peers(folder: Path, params: TreeParams, names: tuple[str, ...] = PEERS) -> Table:
    by_set: dict[str, list[Figures]] = {}
    with (folder / "ranking.csv").open(encoding="utf-8", newline="") as file:
        for row in filter(lambda row: row["peer"] in names, csv.DictReader(file)):
            figures = 100 * float(row["accuracy"]), *(float(row[key]) for key in ("nodes", "log_loss", "auc"))
            by_set.setdefault(row["dataset"], []).append(figures)
    for name, peers in by_set.items():
        peers.insert(0, np.mean([measure(split, params) for split in splits_of(folder, name)], axis=0))
    by_set["mean"] = [means(column) for column in zip(*by_set.values(), strict=True)]
    rows = [[name, *map(cell, cells)] for name, cells in by_set.items()]
    return Table(
        "Accuracy / nodes / log loss / AUC.", ["set", "forest" if params.num_trees else "auto", *names], rows
    )


def _is_rarer(table: pa.Table) -> np.ndarray:
    labels = table[LABEL].to_numpy()
    values, counts = np.unique(labels, return_counts=True)
    return labels == values[counts.argmin()]


def rare_events(folder: Path, params: TreeParams) -> Table:
    rows = []
    for name in THINNED:
        training, test = random_split(_read(folder, name), 0)
        is_rare = _is_rarer(training)
        n_kept = round(np.count_nonzero(~is_rare) * _RARE_SHARE / (1 - _RARE_SHARE))
        found = []
        for seed in SEEDS:
            kept = np.random.default_rng(seed).permutation(np.flatnonzero(is_rare))[:n_kept]
            found.append(measure((training.take(np.append(np.flatnonzero(~is_rare), kept)), test), params))
        _, nodes, _, auc = np.mean(found, axis=0)
        rows.append([Path(name).name, f"{n_kept}", f"{nodes:.0f}", f"{auc:.3f}"])
    title = f"The rarer class thinned to {_RARE_SHARE:.1%} of the training rows; means of {len(SEEDS)} draws."
    return Table(title, ["set", "its rows", "nodes", "AUC"], rows)


def _repetitions(table: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    random, places, is_rare = np.random.default_rng(0), np.arange(len(table)), _is_rarer(table)
    yield "every row twice", table.take(np.repeat(places, 2))
    yield "1 to 5 copies", table.take(np.repeat(places, random.integers(1, 6, len(table))))
    yield "weights of 500 to 3,000", table.append_column(WEIGHT, [random.integers(500, 3001, len(table))])
    weighted = table.append_column(WEIGHT, [np.where(is_rare, 1, 5)])
    yield (
        "a fifth of the commoner class, weighted 5",
        weighted.filter(is_rare | (random.random(len(table)) < 0.2)),
    )
    drawn = random.choice(places[is_rare], np.count_nonzero(~is_rare))
    yield "the rarer class oversampled", table.take(np.append(places[~is_rare], drawn))


def repeated_rows(folder: Path, params: TreeParams) -> Table:
    cells: dict[str, list[str]] = {}
    for name in REPEATED:
        ratios: dict[str, list[np.ndarray]] = {}
        for seed in SEEDS:
            training, test = random_split(_read(folder, name), seed)
            clean = measure((training, test), params)
            balanced = measure((training, test), replace(params, class_weight="balanced"))
            for way, table in _repetitions(training):
                against = balanced if "oversampled" in way else clean
                ratios.setdefault(way, []).append([measure((table, test), params), against])
        for way, pairs in ratios.items():
            _, nodes, log_loss, _ = np.divide(*np.mean(pairs, axis=0))
            cells.setdefault(way, []).append(f"{log_loss - 1:+.1%} / {nodes:.2f}")
    title = f"Against the clean fit, over {len(SEEDS)} splits: the change in log loss / the ratio of nodes."
    header = ["training rows", *(Path(name).name for name in REPEATED)]
    return Table(title, header, [[way, *own] for way, own in cells.items()])
