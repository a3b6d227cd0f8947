"""Records what the training table looked like."""

import numpy as np

from spark_cgdt.core.data.dataset import Dataset
from spark_cgdt.core.model.base import Model
from spark_cgdt.core.model.baseline import Baseline, mean_of, score_of

_DECILES = np.arange(1, 10) / 10
Weighted = tuple[np.ndarray, np.ndarray]  # answers, and the weight of each


def leaf_answers(tree: Model) -> list[Weighted]:
    """Return the leaves' values with their row counts, and with their weights if those differ.

    With target encoding the weights are out of fold, so they are spread over the leaves as new rows are.
    """
    is_leaf = tree.nodes.feature < 0
    values = tree.node_values[is_leaf]
    predictions = [(values, tree.rows_at[is_leaf])]
    if tree.shows_weights or tree.scored_counts is not None:
        counts = tree.nodes.counts[is_leaf] / np.array(tree.class_weights or 1.0)
        predictions.append((values, counts.sum(axis=1)))
    if tree.params.splits == "multiway" and tree.n_nodes > 1:
        # The Good-Turing estimate: a row that is alone in its leaf would, as a new row, find no branch.
        leaf_ids = np.flatnonzero(is_leaf)
        row_counts = tree.rows_at[leaf_ids]
        terminal_ids = np.where(row_counts == 1, tree.nodes.parent[leaf_ids], leaf_ids)
        predictions.append((tree.node_values[terminal_ids], row_counts))
    return predictions


def baseline_of(model: Model, dataset: Dataset, answers: list[Weighted]) -> Baseline:
    unweighted = dataset.unweighted_hists() if dataset.binner.weighted else None
    bin_shares = tuple(_bin_shares(model, dataset, place, unweighted) for place in model.used)
    answers = [(values, weights) for values, weights in answers if weights.sum()]
    values, weights = answers[0]
    edges = (
        _score_edges(score_of(values), weights)
        if len(model.classes) <= 2
        else np.arange(1.0, len(model.classes))
    )
    tallies = [
        np.bincount(np.searchsorted(edges, score_of(own), "right"), each, len(edges) + 1)
        for own, each in answers
    ]
    return Baseline(
        bin_shares, edges, _as_shares(tallies), float(np.average(mean_of(values), weights=weights))
    )


def _score_edges(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Put edges on both sides of each decile's score, as one leaf may hold most of the rows."""
    distinct, group = np.unique(scores, return_inverse=True)
    reached = np.bincount(group, weights).cumsum()
    at = np.searchsorted(reached, _DECILES * reached[-1])
    is_heavy = np.diff(reached, prepend=0)[at] > _DECILES[0] * reached[-1]
    after = np.unique(np.append(at, at[is_heavy] - 1))
    after = after[(after >= 0) & (after < len(distinct) - 1)]
    return np.unique(distinct[after] / 2 + distinct[after + 1] / 2)


def _bin_shares(
    model: Model, dataset: Dataset, place: int, unweighted: list[np.ndarray] | None
) -> np.ndarray:
    feature, trained, weighting = (
        model.features[place],
        dataset.binner.features[place],
        dataset.binner.weighting,
    )
    hist = dataset.column_hists[place]
    ways = [*(unweighted[place : place + 1] if unweighted else ()), (hist / weighting.factors).sum(axis=1)]
    order = np.arange(feature.n_bins)
    if feature.values != trained.values:  # they were put in the order of their ranks
        order[1:-1] = trained.bins_of_values(feature.lookup)
    return _as_shares([way[order] for way in ways])


def _as_shares(counts: list[np.ndarray]) -> np.ndarray:
    return (np.array(counts) / np.sum(counts, axis=1, keepdims=True)).astype(np.float32).astype(np.float64)
