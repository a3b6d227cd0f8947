"""Bounds a forest's size. A tree's bound does not depend on numTrees, so more trees are never worse."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from spark_cgdt.core import limits
from spark_cgdt.core.data.dataset import Dataset
from spark_cgdt.core.grow.selector import Selector
from spark_cgdt.core.kernels.records import SearchSettings
from spark_cgdt.core.model.nodes import Nodes
from spark_cgdt.core.model.sparse_counts import MAX_DENSE_CLASSES
from spark_cgdt.core.params import TreeParams

# The bounds as `stopped_by` names them.
TREE_SIZE_BOUND = "the default maxLeaves"
FOREST_SIZE_BOUND = "the model size limit"

_TREE_NODES = 30_000
_TREE_COUNTS = 1_500_000
# Where growth stops at nodes with the fraction f of the root's size, a tree has about this / f nodes.
_NODES_PER_FRACTION = 3.5
# Together, rare classes may add this fraction of a tree's nodes.
_RARE_CLASS_FRACTION = 0.25
# Trees vary in size, so their estimated total stays below the limits by this factor.
_LIMIT_MARGIN = 0.9
_PILOT_TREES = 2
_COUNTS_PER_CHUNK = 1_000_000

GrowTrees = Callable[[Dataset, SearchSettings], Nodes]


def bound_forest_size(
    dataset: Dataset, settings: SearchSettings, params: TreeParams, grow_trees: GrowTrees
) -> tuple[Dataset, SearchSettings]:
    """Return the dataset with as many trees as fit in a model, and settings that bound each tree."""
    assert dataset.bagging is not None
    tree_count = len(dataset.bagging.seeds)
    # With maxLeaves, trees grow past it and are then pruned.
    node_budget = 4.0 * max(params.max_leaves, 1000) if params.max_leaves else _TREE_NODES
    sampled_rows = _count_sampled_observations(dataset, params)
    if 2 * sampled_rows > node_budget:
        settings = _bound_node_count(dataset, settings, params, node_budget)

    # Pilot trees are grown only if these upper estimates do not settle it.
    node_count = 2.0 * min(sampled_rows, node_budget)
    if settings.binary:
        node_count = min(node_count, 2.0 ** (min(settings.max_depth, 62) + 1))
    class_count = dataset.binner.n_classes
    entry_count = node_count * class_count
    if class_count > MAX_DENSE_CLASSES:
        entry_count = min(entry_count, sampled_rows * 2 * math.log2(class_count))
    max_entries = math.inf if params.max_leaves else _TREE_COUNTS
    if entry_count <= max_entries and tree_count <= _count_fitting_trees(node_count, entry_count):
        return dataset, settings

    pilot_dataset = _keep_first_trees(dataset, _PILOT_TREES)
    while True:
        pilot = grow_trees(pilot_dataset, settings)
        node_count = len(pilot) / pilot.n_roots
        entry_count = pilot.stored_counts.size / pilot.n_roots
        if entry_count <= max_entries:
            return _keep_first_trees(dataset, _count_fitting_trees(node_count, entry_count)), settings
        # Stored counts fall more slowly than nodes do.
        node_budget /= min(max((entry_count / max_entries) ** 2, 1.5), 8)
        settings = _bound_node_count(dataset, settings, params, node_budget)


def reached_tree_size_bound(nodes: Nodes, selector: Selector) -> bool:
    """Return whether any leaf would have been searched for a split but for `settings.min_node_size`."""
    if selector.settings.min_node_size == 0:
        return False
    unbounded = replace(selector, settings=selector.settings._replace(min_node_size=0.0))
    chunk_size = _COUNTS_PER_CHUNK // selector.n_classes
    for depth, level in enumerate(nodes.levels):
        leaves = level.start + np.flatnonzero(nodes.feature[level] < 0)
        for start in range(0, len(leaves), chunk_size):
            counts = nodes.get_counts(leaves[start : start + chunk_size])
            if (unbounded.are_open(counts, depth) != selector.are_open(counts, depth)).any():
                return True
    return False


def describe_tree_count_limit(nodes: Nodes, requested_count: int) -> str:
    return (
        f"The forest has {nodes.n_roots:,} of numTrees={requested_count:,} trees, as more would pass the "
        "size limit of a model. For more trees, make each smaller with maxLeaves or maxDepth."
    )


def _count_sampled_observations(dataset: Dataset, params: TreeParams) -> float:
    """Return the expected number of distinct observations that a tree is grown on."""
    rate = params.subsampling_rate
    sampled_fraction = round(1 - math.exp(-rate), 9) if params.bootstrap else rate
    return dataset.totals.sum() / dataset.binner.weighting.unit * sampled_fraction


def _bound_node_count(
    dataset: Dataset, settings: SearchSettings, params: TreeParams, node_budget: float
) -> SearchSettings:
    """Return settings under which a tree has about `node_budget` nodes. policy.py defines a node's size."""
    if not settings.binary:
        # A multiway split of a small node still makes a leaf for each value.
        value_counts = [np.count_nonzero(histogram.any(axis=1)) for histogram in dataset.column_hists]
        node_budget /= max(1, float(np.median(value_counts)) / 2)
    totals = dataset.totals * params.subsampling_rate
    root_size = totals.sum()
    if not params.is_regression and len(totals) > 1:
        class_entropies = totals * np.log(totals.sum() / totals)
        root_size = min(class_entropies.sum(), totals.sum() * math.log(2))
        min_class_size = _RARE_CLASS_FRACTION * root_size / len(totals)
        rare_class_factors = (min_class_size / class_entropies - 1).clip(min=0)
        settings = settings._replace(rare_class_factors=np.array(list(map(_round, rare_class_factors))))
    min_node_size = root_size / settings.unit * _NODES_PER_FRACTION / node_budget
    return settings._replace(min_node_size=_round(min_node_size))


def _round(value: float) -> float:
    """Drop the digits in which the logarithms of two processors may differ."""
    return float(f"{value:.3g}")


def _count_fitting_trees(node_count: float, entry_count: float) -> int:
    tree_count = min(limits.MAX_NODES / node_count, limits.MAX_TREE_COUNTS / entry_count)
    return max(1, int(_LIMIT_MARGIN * tree_count))


def _keep_first_trees(dataset: Dataset, tree_count: int) -> Dataset:
    assert dataset.bagging is not None
    return replace(dataset, bagging=replace(dataset.bagging, seeds=dataset.bagging.seeds[:tree_count]))
