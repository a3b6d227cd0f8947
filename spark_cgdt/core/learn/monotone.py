"""Holds a tree's answers to monotone constraints, whatever its splits.

Growth refuses a split that goes the wrong way, but leaves further down may still cross. Two leaves are
neighbours if a row can pass from one to the other by a step in a constrained column. Only neighbours that
are out of order are changed, so a constraint that the data obeys costs next to nothing.
"""

import numpy as np

from spark_cgdt.core.model.nodes import Nodes
from spark_cgdt.core.model.routing import run_lengths

# The bins of one feature that can reach a node, or a few more: its first and its last bin but for the missing
# one, a bit for each of those modulo 64, and whether the missing one is among them.
_REACH = np.dtype([("low", "i4"), ("high", "i4"), ("bits", "u8"), ("missing", "?")])
_ALL_BITS = np.uint64(2**64 - 1)
_AVERAGING_ROUNDS = 40


def held_shares(nodes: Nodes, shares: np.ndarray, n_bins: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return each node's share of the last class, in order between all neighbours of each tree."""
    held = shares.copy()
    for own, tree in zip(nodes.by_tree(), nodes.trees(), strict=True):
        if directions[tree.feature[tree.feature >= 0]].any():
            held[own] = _in_order(
                shares[own], tree.counts.sum(axis=1), *_neighbours(tree, n_bins, directions)
            )
    return held


def _in_order(values: np.ndarray, weights: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Move crossing pairs toward their weighted means, and then settle what is left exactly."""
    for _ in range(_AVERAGING_ROUNDS):
        crossed = values[lower] > values[upper]
        ends, others = np.append(lower[crossed], upper[crossed]), np.append(upper[crossed], lower[crossed])
        pulls = (values[others] - values[ends]) * weights[others] / (weights[ends] + weights[others])
        n_pulls = np.bincount(ends, minlength=len(values))
        values = values + np.bincount(ends, pulls / np.maximum(n_pulls[ends], n_pulls[others]), len(values))
    # Raising the upper ends gives an order, and so does lowering the lower ones. So does their mean.
    return (_raised(values, lower, upper) - _raised(-values, upper, lower)) / 2


def _raised(values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    values = values.copy()
    while (crossed := values[lower] > values[upper]).any():
        np.maximum.at(values, upper[crossed], values[lower[crossed]])
    return values


def _neighbours(tree: Nodes, n_bins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return pairs of leaves, of which the first must not be higher."""
    used, column_of = np.unique(tree.feature, return_inverse=True)
    reach, is_inner = _reach(tree, n_bins, column_of, len(used)), tree.feature >= 0
    splits = np.flatnonzero(is_inner & (directions[tree.feature] != 0))
    left, right, across = tree.first_child[splits], tree.first_child[splits] + 1, column_of[splits]
    column, found = across, []
    while len(left):
        one, other, is_step = reach[left, column], reach[right, column], column == across
        low, high = (
            np.maximum(one["low"] + is_step, other["low"]),
            np.minimum(one["high"] + is_step, other["high"]),
        )
        share_a_bin = (low <= high) & (one["bits"] & other["bits"] > 0) | one["missing"] & other["missing"]
        meet = np.where(is_step, low <= high, share_a_bin)
        are_leaves = ~is_inner[left] & ~is_inner[right]
        found.append(np.stack([left, right, across])[:, meet & are_leaves])
        left, right, across = (own[meet & ~are_leaves].repeat(2) for own in (left, right, across))
        opens_left = is_inner[left] & (~is_inner[right] | (left < right))
        opened = np.where(opens_left, left, right)
        children, column = tree.first_child[opened] + np.arange(len(opened)) % 2, column_of[opened]
        left, right = np.where(opens_left, children, left), np.where(opens_left, right, children)
    left, right, across = np.hstack(found)
    rises = directions[used[across]] > 0
    return np.where(rises, left, right), np.where(rises, right, left)


def _reach(tree: Nodes, n_bins: np.ndarray, column_of: np.ndarray, n_columns: int) -> np.ndarray:
    """Return a _REACH for each node and column."""
    inner = np.flatnonzero(tree.feature >= 0)
    child = np.repeat(tree.first_child[inner], tree.n_runs[inner]) + tree.run_branch
    stops = tree.run_start + run_lengths(tree.run_start, tree.n_runs[inner], n_bins[tree.feature[inner]])
    starts = np.maximum(tree.run_start, 1).astype(np.int64)
    branch, has_bins = np.zeros(len(tree), _REACH), starts < stops
    branch["low"], branch["missing"][child[tree.run_start == 0]] = n_bins.max(), True
    child, starts, stops = child[has_bins], starts[has_bins], stops[has_bins]
    bits, turn = (
        _ALL_BITS >> (64 - (stops - starts).clip(max=64)).astype(np.uint64),
        starts.astype(np.uint64) % 64,
    )
    np.minimum.at(branch["low"], child, starts)
    np.maximum.at(branch["high"], child, stops - 1)
    np.bitwise_or.at(branch["bits"], child, bits << turn | bits >> (64 - turn) % 64)

    reach = np.empty((len(tree), n_columns), _REACH)
    reach[0] = 1, n_bins.max(), _ALL_BITS, True
    for level in tree.levels[1:]:
        reach[level], at = (
            reach[tree.parent[level]],
            (np.arange(level.start, level.stop), column_of[tree.parent[level]]),
        )
        for name, both in zip(
            _REACH.names or (), (np.maximum, np.minimum, np.bitwise_and, np.logical_and), strict=True
        ):
            reach[name][at] = both(reach[name][at], branch[name][level])
    return reach
