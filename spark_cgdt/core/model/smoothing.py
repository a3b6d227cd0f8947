"""Hierarchical shrinkage: moves each node's class probabilities toward those of its ancestors.

A child's probabilities are its parent's, plus a step size times the change in the observed class fractions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from spark_cgdt.core.arrays import read_only
from spark_cgdt.core.kernels.rows import walk
from spark_cgdt.core.model.nodes import Nodes
from spark_cgdt.core.model.sparse_counts import SparseCounts

# In a tie between the gains of two groups of classes, rounding noise must not choose the smoothing.
_GAIN_TOLERANCE = 1e-9


def smooth(nodes: Nodes, smoothing: float, roots: np.ndarray | None = None) -> np.ndarray:
    """Return each node's probabilities. A split of weight w has the step size w / (w + smoothing).

    `roots` are the probabilities that subtrees' roots have in the whole tree.
    """
    fractions = nodes.counts / nodes.weights[:, None]
    if smoothing == 0:
        return fractions
    return shrink_values(nodes, fractions, compute_step_sizes(nodes, smoothing), roots)


def shrink_values(
    nodes: Nodes, values: np.ndarray, step_sizes: np.ndarray, roots: np.ndarray | None = None
) -> np.ndarray:
    """Shrink observed `values`, with axes (node, class), in place. A level at a time saves memory."""
    observed_above = values[nodes.levels[0]].copy()
    if roots is not None:
        values[nodes.levels[0]] = roots
    for upper_level, level in pairwise(nodes.levels):
        parents = nodes.parent[level]
        observed = values[level].copy()
        changes = observed - observed_above[parents - upper_level.start]
        values[level] = values[parents] + step_sizes[parents, None] * changes
        observed_above = observed
    return values


def compute_step_sizes(nodes: Nodes, smoothing: float | Sequence[float]) -> np.ndarray:
    """Return each split's step size. `smoothing` is one value, or one for each class."""
    if not isinstance(smoothing, Sequence):
        return nodes.weights / (nodes.weights + smoothing)
    step_sizes = nodes.weights / (nodes.weights + _select_split_smoothing(nodes, np.array(smoothing)))
    step_sizes[nodes.feature < 0] = 0
    # If no split has a larger step than its ancestors, probabilities are convex combinations along a path.
    for inner, children, starts in nodes.upward():
        step_sizes[inner] = np.maximum(step_sizes[inner], np.maximum.reduceat(step_sizes[children], starts))
    return step_sizes


def _select_split_smoothing(nodes: Nodes, class_smoothing: np.ndarray) -> np.ndarray:
    """Give each split the smoothing of the classes that contribute most to its information gain."""
    counts = SparseCounts.from_counts(nodes.stored_counts)
    log_likelihoods = counts.weights * np.log(counts.weights / np.repeat(nodes.weights, counts.lengths))
    children = slice(nodes.n_roots, None)
    selected = np.zeros(len(nodes))
    best_gains = np.full(len(nodes), -np.inf)
    for smoothing in np.unique(class_smoothing):
        totals = counts.sum_by_node(log_likelihoods * (class_smoothing == smoothing)[counts.labels])
        gains = np.bincount(nodes.parent[children], totals[children], len(nodes)) - totals
        is_better = gains > best_gains + _GAIN_TOLERANCE * nodes.weights
        selected[is_better] = smoothing
        best_gains[is_better] = gains[is_better]
    return selected


@dataclass(frozen=True, eq=False)
class SparseProbabilities:
    """Smoothed probabilities that are summed from the counts on a node's path, and never stored."""

    counts: SparseCounts
    parents: np.ndarray
    step_sizes: np.ndarray
    observations: np.ndarray  # (node)
    normalizers: np.ndarray  # (node): the total of the sum on its path

    @classmethod
    def from_nodes(
        cls, nodes: Nodes, observations: np.ndarray, step_sizes: np.ndarray
    ) -> "SparseProbabilities":
        weight_per_observation = nodes.weights / observations
        normalizers = shrink_values(nodes, weight_per_observation[:, None], step_sizes)[:, 0]
        counts = SparseCounts.from_counts(nodes.stored_counts)
        return cls(counts, nodes.parent, step_sizes, observations, normalizers)

    def add_to(self, sums: np.ndarray, row_indices: np.ndarray, node_ids: np.ndarray) -> None:
        """Add the probabilities of node `node_ids[i]` to `sums[row_indices[i]]`."""
        by_node = self.parents, self.step_sizes, self.observations, self.normalizers
        entries = self.counts.starts, self.counts.labels, self.counts.weights
        walk.add_path_probabilities(row_indices, node_ids, *map(read_only, (*by_node, *entries)), sums)
