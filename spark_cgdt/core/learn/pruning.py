"""Cost-complexity pruning, and the limit on leaves."""

import heapq
from dataclasses import dataclass

import numpy as np

from spark_cgdt.core.kernels.records import TIE
from spark_cgdt.core.learn.losses import Loss
from spark_cgdt.core.model.nodes import Nodes
from spark_cgdt.core.model.smoothing import smooth

# A split pays this share of its search penalty again, on top of the strength.
_PENALTY_SHARE = 0.5
# The search for a strength strides down until it has a lower bound. Spare leaves make up for its coarse end.
_FIRST_STRIDE, _CLOSE_STRENGTHS, _NO_STRENGTH = 1024, 1.001, 1e-9


@dataclass(frozen=True, eq=False)
class Regularisation:
    strength: float  # the nats that each further leaf must save
    smoothing: float
    unit: float  # what one observation counts
    loss: Loss

    def smooth(self, nodes: Nodes, roots: np.ndarray | None = None) -> np.ndarray:
        return smooth(nodes, self.smoothing * self.unit, roots)

    def prune(self, nodes: Nodes, roots: np.ndarray | None = None) -> Nodes:
        """A split is judged by the probabilities that it will give, so one that smoothing mutes must go."""
        losses = self.loss.of_nodes(nodes.counts, self.smooth(nodes, roots))
        return nodes.keeping(splits_worth_keeping(nodes, losses, np.array([self.strength]), self.unit)[:, 0])


def splits_worth_keeping(
    nodes: Nodes,
    losses: np.ndarray,
    strengths: np.ndarray,
    unit: float,
    barred: np.ndarray | bool = False,
) -> np.ndarray:
    """Mark, with axes (node, strength), the splits of the subtree with the least loss + strength * leaves."""
    best = np.repeat(losses[:, None], len(strengths), axis=1)
    keeps = np.zeros(best.shape, bool)
    added_leaves = (nodes.n_children - 1) * unit
    fees = np.where(barred, np.inf, _PENALTY_SHARE * nodes.penalty)
    for inner, children, starts in nodes.upward():
        price = added_leaves[inner, None] * strengths + fees[inner, None]
        as_split, as_leaf = np.add.reduceat(best[children], starts) + price, best[inner]
        keeps[inner] = as_split < as_leaf * (1 - np.copysign(TIE, as_leaf))
        best[inner] = np.where(keeps[inner], as_split, as_leaf)
    for level in nodes.levels[1:]:
        keeps[level] &= keeps[nodes.parent[level]]
    return keeps


def limit_leaves(nodes: Nodes, max_leaves: int, how: Regularisation) -> Nodes:
    """Prune just hard enough to fit, then spend the leaves left over on the best splits that were cut."""
    added_leaves = np.maximum(nodes.n_children - 1, 0)
    losses = how.loss.of_nodes(nodes.counts, how.smooth(nodes))

    def kept_at(strength: float) -> np.ndarray:
        return splits_worth_keeping(nodes, losses, np.array([strength]), how.unit)[:, 0]

    low, high = 0.0, float((losses[0] - min(0, losses[nodes.feature < 0].sum())) / how.unit) + 1
    while high >= max(low * _CLOSE_STRENGTHS, _NO_STRENGTH):
        middle = np.sqrt(low * high) if low else high / _FIRST_STRIDE
        low, high = (low, middle) if 1 + added_leaves[kept_at(middle)].sum() <= max_leaves else (middle, high)
    keeps = kept_at(high)
    spare = max_leaves - 1 - added_leaves[keeps].sum()
    gains = losses - np.bincount(nodes.parent[1:], losses[1:], len(nodes))
    priority = -gains / np.maximum(added_leaves, 1)
    reached = np.append(True, keeps[nodes.parent[1:]])
    waiting = sorted((priority[node], node) for node in np.flatnonzero(reached & ~keeps).tolist())
    while waiting and spare:
        _, node = heapq.heappop(waiting)
        if 0 < added_leaves[node] <= spare:
            keeps[node], spare = True, spare - added_leaves[node]
            for child in range(nodes.first_child[node], nodes.first_child[node + 1]):
                heapq.heappush(waiting, (priority[child], child))
    return nodes.keeping(keeps)
