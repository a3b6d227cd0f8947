"""Tests a forest on a sample of the table, where each row is scored by the trees that did not draw it."""

import functools
from dataclasses import replace

import numpy as np

from spark_cgdt.core.arrays import read_only
from spark_cgdt.core.data.bagging import Bags
from spark_cgdt.core.data.dataset import Dataset
from spark_cgdt.core.data.duplicates import RowSample
from spark_cgdt.core.kernels.records import Routes
from spark_cgdt.core.kernels.rows import walk
from spark_cgdt.core.learn.baselines import Weighted, baseline_of
from spark_cgdt.core.learn.folds import has_far_targets
from spark_cgdt.core.learn.quality import class_factors, figures_of
from spark_cgdt.core.model.base import Model
from spark_cgdt.core.model.nodes import Nodes
from spark_cgdt.core.model.routing import lay_out, route
from spark_cgdt.core.table.rows import Rows
from spark_cgdt.core.threads import in_threads

_MAX_ROWS_TIMES_TREES = 10_000_000
_SMOOTHINGS = np.append(0, 2.0 ** np.arange(-1, 16))
# A row is out of bag in a third of the trees. The mean of all trees varies less, and needs less smoothing.
_FULL_FOREST_FACTOR = 0.7
_INITIAL_SMOOTHING_INDEX = 3
_ROWS_FOR_SCORES = 10_000  # enough for their deciles
# New rows average three times as many trees as out-of-bag rows, so their noise is down to about 1 / sqrt(3).
_MIN_SPREAD_OF_NEW_ROWS = 0.6
# Added to probabilities, so that a class that no tree predicts has a finite loss.
_MIN_PROBABILITY = 1e-4
# A class with less than this fraction of the weight has too little effect on the loss to choose `smoothing`.
_RARE_CLASS_FRACTION = 0.05
_RARE_CLASS_SMOOTHINGS = (0.0, 8.0, 128.0)
# Its own smoothing must lower its loss by this many nats, and by this fraction.
_MIN_CLASS_GAIN = 10.0
_MIN_CLASS_GAIN_FRACTION = 0.1
# Importances come from at most this many trees and dense node values, a batch of values at a time.
_MAX_IMPORTANCE_TREES = 200
_MAX_IMPORTANCE_VALUES = 100_000_000
_VALUES_PER_BATCH = 1_000_000


def find_out_of_bag_nodes(
    bags: Bags, routes: Routes, thread_count: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return, for each tree, the indices of the rows that it did not draw, and the node that each reaches."""

    def find_nodes(tree_index: int) -> tuple[np.ndarray, np.ndarray]:
        row_indices = bags.left_out_of(tree_index)
        return row_indices, route(routes, bags.rows, tree_index, row_indices)[row_indices]

    return in_threads(find_nodes, range(len(bags.bagging.seeds)), thread_count)


class OutOfBag:
    def __init__(self, dataset: Dataset, sample: RowSample, nodes: Nodes, thread_count: int) -> None:
        """`nodes` are as they were grown, with splits on target-encoded features."""
        assert dataset.bagging is not None
        self._dataset = dataset
        self._thread_count = thread_count
        self._sample = sample.subsample(_MAX_ROWS_TIMES_TREES // nodes.n_roots, dataset.binner.weighting)
        self._rows = self._sample.rows
        self._routes = lay_out(nodes, dataset.binner.n_bins)
        self._by_tree = find_out_of_bag_nodes(dataset.bagging.bags(self._rows), self._routes, thread_count)
        row_indices = np.concatenate([indices for indices, _ in self._by_tree])
        self._tree_counts = np.bincount(row_indices, minlength=len(self._rows))
        self._tested = np.flatnonzero(self._tree_counts)

    def _scale_weights(self, class_totals: np.ndarray) -> np.ndarray:
        return self._scale_row_weights(self._rows, class_totals)

    def _scale_row_weights(self, rows: Rows, class_totals: np.ndarray) -> np.ndarray:
        return rows.weights * class_factors(self._dataset, rows, class_totals)[rows.labels]

    def _predict_probabilities(self, model: Model) -> np.ndarray:
        sums = np.zeros((len(self._rows), self._dataset.binner.n_classes))
        for row_indices, node_ids in self._by_tree:
            if model.nodes.is_sparse:
                model.sparse_probabilities.add_to(sums, row_indices, node_ids)
            else:
                walk.add_stops(row_indices, node_ids, read_only(model.node_probabilities), sums)
        return sums[self._tested] / self._tree_counts[self._tested, None]

    def _compute_loss(self, model: Model) -> float:
        probabilities = self._predict_probabilities(model)
        weights = self._scale_weights(self._dataset.fitted_totals)[self._tested]
        if self._rows.targets is not None:
            losses = (probabilities[:, 1] - self._rows.targets[self._tested]) ** 2
        else:
            true_probabilities = probabilities[np.arange(len(weights)), self._rows.labels[self._tested]]
            losses = -np.log(true_probabilities + _MIN_PROBABILITY)
        return float(f"{weights @ losses:.7g}")  # rounded, as logarithms differ between processors

    def _compute_class_losses(self, model: Model) -> np.ndarray:
        """Return each class's one-against-the-rest log loss, in nats over the table's observations."""
        probabilities = self._predict_probabilities(model)
        has_class = self._rows.labels[self._tested, None] == np.arange(len(model.classes))
        likelihoods = np.where(has_class, probabilities, 1 - probabilities)
        fitted_totals = self._dataset.fitted_totals
        observations = self._dataset.totals.sum() / self._dataset.binner.weighting.unit
        weights = self._scale_weights(fitted_totals * (observations / fitted_totals.sum()))[self._tested]
        losses = weights @ -np.log((likelihoods + _MIN_PROBABILITY) / (1 + _MIN_PROBABILITY))
        return losses.astype(np.float32)

    def tune_smoothing(self, model: Model) -> Model:
        """Return the forest with the smoothing of the lowest loss. The loss has one minimum."""

        @functools.cache
        def compute_loss(index: int) -> float:
            if not 0 <= index < len(_SMOOTHINGS):
                return np.inf
            return self._compute_loss(_set_smoothing(model, _SMOOTHINGS[index]))

        if has_far_targets(self._rows) or len(self._tested) == 0:
            return model
        best_index = _INITIAL_SMOOTHING_INDEX
        for step in (2, -2, 1, -1):
            while compute_loss(best_index + step) < compute_loss(best_index):
                best_index += step
        smoothing = _SMOOTHINGS[best_index] * _FULL_FOREST_FACTOR
        return self._tune_rare_class_smoothing(_set_smoothing(model, smoothing))

    def _tune_rare_class_smoothing(self, model: Model) -> Model:
        """Noisy common classes need much smoothing, which would erase a rare class that is easy to find."""
        totals = self._dataset.totals
        is_rare = totals < _RARE_CLASS_FRACTION * totals.sum()
        shared = model.params.smoothing or 0.0
        candidates = [smoothing for smoothing in _RARE_CLASS_SMOOTHINGS if smoothing < shared / 2]
        if len(model.classes) <= 2 or not is_rare.any() or not candidates:
            return model
        shared_losses, *candidate_losses = (
            self._compute_class_losses(_set_smoothing(model, smoothing))
            for smoothing in (shared, *candidates)
        )
        gains = shared_losses - np.min(candidate_losses, axis=0)
        is_improved = is_rare & (
            gains > np.maximum(_MIN_CLASS_GAIN, _MIN_CLASS_GAIN_FRACTION * shared_losses)
        )
        if not is_improved.any():
            return model
        class_smoothing = np.where(
            is_improved, np.take(candidates, np.argmin(candidate_losses, axis=0)), shared
        )
        tuned = replace(model, class_smoothing=tuple(class_smoothing.tolist()))
        return min(model, tuned, key=self._compute_loss)

    def add_importances(self, model: Model) -> Model:
        """Return the forest with each feature's out-of-bag gain, if any row was out of bag.

        A split gains the covariance, over its out-of-bag rows, of the outcome with the change that the split
        makes to the prediction. For a split on noise that is 0 in expectation.
        """
        if len(self._tested) == 0:
            return model
        values_per_tree = model.n_nodes * self._dataset.binner.n_classes // model.n_trees
        tree_count = min(model.n_trees, _MAX_IMPORTANCE_TREES, 1 + _MAX_IMPORTANCE_VALUES // values_per_tree)
        batch_size = 1 + _VALUES_PER_BATCH // values_per_tree
        batches = [
            range(tree_count)[start : start + batch_size] for start in range(0, tree_count, batch_size)
        ]
        sum_gains = functools.partial(self._sum_gains, model, model.nodes.by_tree())
        gains = np.sum(in_threads(sum_gains, batches, self._thread_count), axis=0).clip(min=0)
        fractions = (gains / (gains.sum() or 1.0)).round(9)
        return replace(model, importances=tuple(fractions.tolist()))

    def _sum_gains(self, forest: Model, tree_node_ids: list[np.ndarray], tree_indices: range) -> np.ndarray:
        node_ids = np.sort(np.concatenate([tree_node_ids[index] for index in tree_indices]))
        nodes = forest.nodes.select_trees(node_ids)
        row_indices = np.concatenate([self._by_tree[index][0] for index in tree_indices])
        reached_ids = np.concatenate([self._by_tree[index][1] for index in tree_indices])
        weights = self._scale_weights(self._dataset.fitted_totals)
        outcomes = replace(self._rows, bins=self._rows.bins[:, :0], weights=weights, quantum=0.0)
        reached = np.searchsorted(node_ids, reached_ids)
        counts = outcomes.take(row_indices).counts_by(reached, *nodes.stored_counts.shape)
        counts = nodes.with_descendants(counts)
        totals = counts.sum(axis=1)

        children = nodes.n_roots + np.flatnonzero(totals[nodes.n_roots :] > 0)
        parents = nodes.parent[children]
        residuals = counts[children] - counts[parents] * (totals[children] / totals[parents])[:, None]
        probabilities = replace(forest, nodes=nodes).node_probabilities
        gains = np.einsum("nc,nc->n", residuals, probabilities[children] - probabilities[parents])
        return np.bincount(nodes.feature[parents], gains, len(forest.features))

    def add_metrics(self, model: Model) -> Model:
        """Return the forest with its out-of-bag metrics and its drift baseline."""
        values = model.as_values(self._predict_probabilities(model))
        weights = self._scale_weights(self._dataset.given_totals)[self._tested]
        metrics = figures_of(model, self._rows.take(self._tested), values, weights)
        baseline = baseline_of(model, self._dataset, self._list_predictions(model, values))
        return replace(model, out_of_bag=metrics, baseline=baseline)

    def _list_predictions(self, model: Model, out_of_bag_values: np.ndarray) -> list[Weighted]:
        """Return the sample's predictions with their weights: out of bag, and by all the trees."""
        tested_rows = self._rows.take(self._tested)
        scored_rows = self._sample.subsample(_ROWS_FOR_SCORES, self._dataset.binner.weighting).rows
        in_bag_values = model.average_trees(
            self._routes, self._dataset.binner.with_final_ranks(scored_rows)
        ).values
        if len(tested_rows) == 0:
            tested_rows, out_of_bag_values = scored_rows, in_bag_values
        weights = self._scale_row_weights(tested_rows, self._dataset.fitted_totals)
        mean_value = np.average(out_of_bag_values, 0, weights)
        shrunk_values = mean_value + _MIN_SPREAD_OF_NEW_ROWS * (out_of_bag_values - mean_value)
        predictions = (
            (out_of_bag_values, tested_rows),
            (in_bag_values, scored_rows),
            (shrunk_values, tested_rows),
        )
        class_totals = [self._dataset.class_rows]
        if model.params.weight_col:
            class_totals.append(self._dataset.given_totals)
        return [
            (values, self._scale_row_weights(rows, totals))
            for totals in class_totals
            for values, rows in predictions
        ]


def _set_smoothing(model: Model, smoothing: float) -> Model:
    return replace(model, params=replace(model.params, smoothing=float(smoothing)))
