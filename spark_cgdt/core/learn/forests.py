"""Chooses how a forest's nodes search for splits: among how many features, and with what search penalty.

Sampling half of the features decorrelates the trees. But where few features carry the signal, a node often
samples none of them and splits on noise. Deeper interactions are then out of reach, as their rows are spread
over many nodes. All features with a high search penalty do better there, so pilot trees compare the two.
"""

import math
from dataclasses import replace

import numpy as np

from spark_cgdt.core.data.bagging import Bagging, Bags, ColumnSampler
from spark_cgdt.core.data.dataset import Dataset
from spark_cgdt.core.data.duplicates import RowSample
from spark_cgdt.core.grow.frontier import Frontier
from spark_cgdt.core.grow.subtrees import grow_subtrees
from spark_cgdt.core.kernels.records import SearchSettings
from spark_cgdt.core.learn.out_of_bag import find_out_of_bag_nodes
from spark_cgdt.core.model.nodes import Nodes
from spark_cgdt.core.model.routing import lay_out
from spark_cgdt.core.model.smoothing import smooth
from spark_cgdt.core.params import SUBSET_STRATEGIES, TreeParams
from spark_cgdt.core.threads import in_threads

_AUTO_FEATURE_FRACTION = "0.5"
_HIGH_SEARCH_PENALTY = 3.0
_MIN_FRACTION_TO_EXPLAIN = 1 / 50
# On fewer rows the comparison is too noisy to act on.
_MIN_PILOT_ROWS = 10_000
_MAX_PILOT_ROWS = 40_000
_PILOT_TREES = 6
_PILOT_SMOOTHINGS = (0.0, 4.0, 32.0, 256.0)
_MIN_STANDARD_ERRORS = 2.0


def configure_forest(
    dataset: Dataset, settings: SearchSettings, params: TreeParams
) -> tuple[ColumnSampler, SearchSettings]:
    bin_counts = dataset.binner.n_bins
    sampler = ColumnSampler(bin_counts, _count_sampled_features(params, len(bin_counts)))
    tree_weight = dataset.totals.sum() * params.subsampling_rate
    return sampler, settings._replace(
        n_columns=sampler.n_columns,
        penalty=params.initial_search_penalty * settings.unit,
        min_weight_to_explain=tree_weight * _MIN_FRACTION_TO_EXPLAIN,
    )


def _count_sampled_features(params: TreeParams, feature_count: int) -> int:
    strategy = params.feature_subset_strategy.replace("auto", _AUTO_FEATURE_FRACTION)
    if strategy in SUBSET_STRATEGIES:
        requested = SUBSET_STRATEGIES[strategy](feature_count)
    else:
        requested = int(strategy) if strategy.isdecimal() else float(strategy) * feature_count
    return min(max(1, math.ceil(round(requested, 9))), feature_count)


def tune_forest(
    dataset: Dataset, sample: RowSample, settings: SearchSettings, params: TreeParams, thread_count: int
) -> TreeParams:
    """Return `params` with featureSubsetStrategy and searchPenalty chosen."""
    half_features = replace(params, search_penalty=params.initial_search_penalty)
    all_features = replace(params, feature_subset_strategy="all", search_penalty=_HIGH_SEARCH_PENALTY)
    if len(sample.rows) < _MIN_PILOT_ROWS:
        return half_features
    sample = sample.subsample(_MAX_PILOT_ROWS, dataset.binner.weighting)
    is_repeated = sample.observations > 1
    pilot_params = replace(params, num_trees=_PILOT_TREES, subsampling_rate=1.0, bootstrap=True)
    repeated_hashes = sample.rows.compute_identity_hashes()[is_repeated]
    bagging = Bagging.of(pilot_params, repeated_hashes, sample.observations[is_repeated], sample.rows)
    bags = bagging.bags(sample.rows)

    half_losses, all_losses = (
        _estimate_row_losses(dataset, bags, configure_forest(dataset, settings, candidate)[1], thread_count)
        for candidate in (half_features, all_features)
    )
    improvements = half_losses - all_losses
    standard_error = math.sqrt(math.fsum(improvements**2 / sample.observations))
    is_better = math.fsum(improvements) > _MIN_STANDARD_ERRORS * standard_error
    return all_features if is_better else half_features


def _estimate_row_losses(
    dataset: Dataset, bags: Bags, settings: SearchSettings, thread_count: int
) -> np.ndarray:
    """Return each row's weighted out-of-bag squared error under an infinite forest, at the best smoothing."""
    rows, class_count = bags.rows, dataset.binner.n_classes
    settings = settings._replace(min_weight_to_explain=np.inf)

    def grow_tree(tree_index: int) -> Nodes:
        tree_rows, row_indices = bags.of_tree(tree_index)
        root = Frontier.roots(tree_rows.totals(class_count), bags.bagging.seeds[tree_index])
        return grow_subtrees(settings, tree_rows, row_indices, np.array([len(row_indices)]), root, {})

    nodes = Nodes.joined(in_threads(grow_tree, range(_PILOT_TREES), thread_count))
    out_of_bag = find_out_of_bag_nodes(bags, lay_out(nodes, dataset.binner.n_bins), thread_count)
    tree_counts = np.bincount(np.concatenate([indices for indices, _ in out_of_bag]), minlength=len(rows))
    pair_counts = tree_counts * (tree_counts - 1)
    outcomes = replace(rows, weights=None).counts_by(rows.index, len(rows), class_count)

    def estimate_losses(smoothing: float) -> np.ndarray:
        # The product of two different trees' errors has the infinite forest's squared error as its mean.
        # The squared error of the few pilot trees' mean would favour settings with little variance.
        probabilities = smooth(nodes, smoothing * settings.unit)
        error_sums = np.zeros(outcomes.shape)
        square_sums = np.zeros(len(rows))
        for row_indices, node_ids in out_of_bag:
            errors = probabilities.take(node_ids, axis=0) - outcomes.take(row_indices, axis=0)
            error_sums[row_indices] += errors
            square_sums[row_indices] += np.einsum("rc,rc->r", errors, errors)
        product_sums = np.einsum("rc,rc->r", error_sums, error_sums) - square_sums
        return rows.weights * product_sums / pair_counts.clip(min=1)

    return min(in_threads(estimate_losses, _PILOT_SMOOTHINGS, thread_count), key=np.sum)
