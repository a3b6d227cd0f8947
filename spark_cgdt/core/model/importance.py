"""How much each column matters to a model."""

import numpy as np

from spark_cgdt.core.model.base import Model
from spark_cgdt.core.model.nodes import Nodes
from spark_cgdt.core.model.sparse_counts import SparseCounts


def entropy_totals(counts: np.ndarray) -> np.ndarray:
    """Return weight * entropy, in nats, for each row of class counts."""
    row, label = np.nonzero(counts)
    present = counts[row, label]
    return np.bincount(row, -present * np.log(present / counts.sum(axis=1)[row]), len(counts))


def squares_between(nodes: Nodes) -> np.ndarray:
    """Return the squared error, on the scale of t, that each split of a regression removes."""
    weights, below = nodes.counts.sum(axis=1), slice(nodes.n_roots, None)
    means, parent = nodes.counts[:, 1] / weights, nodes.parent[below]
    return np.bincount(parent, weights[below] * (means[below] - means[parent]) ** 2, len(nodes))


def importances_of(model: Model) -> dict[str, float]:
    """Return each feature's fraction of the gain: out of bag if the model has that, else on training rows."""
    gains = np.array(model.importances or _sum_training_gains(model))
    fractions = gains / (gains.sum() or 1.0)
    return {feature.name: value for feature, value in zip(model.features, fractions.tolist(), strict=True)}


def _sum_training_gains(model: Model) -> list[float]:
    nodes, children = model.nodes, slice(model.n_trees, None)
    if model.is_regression:
        gains = squares_between(nodes)
    else:
        counts = SparseCounts.from_counts(nodes.stored_counts)
        fractions = counts.weights / np.repeat(nodes.weights, counts.lengths)
        entropies = counts.sum_by_node(-counts.weights * np.log(fractions))
        gains = entropies - np.bincount(nodes.parent[children], entropies[children], len(nodes))
    is_inner = nodes.feature >= 0
    return np.bincount(nodes.feature[is_inner], gains[is_inner].clip(min=0), len(model.features)).tolist()
