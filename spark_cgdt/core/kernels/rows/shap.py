"""Path-dependent tree SHAP, in one walk of a tree for a whole tile of rows.

Along the path to a leaf, let `follows` be 1 if the row meets all of a feature's conditions, else 0, and
`share` the part of the training weight that does. The feature's Shapley value for that leaf is

    probability * integral over t in (0, 1) of (follows - share) * product of the other features' factors,

where a factor is share * (1 - t) + follows * t. The integrand is a polynomial, so Gauss-Legendre
quadrature is exact. Each branch changes one factor, and is credited with that change for all leaves below.
"""

from typing import NamedTuple

import numpy as np

from spark_cgdt.core.kernels.jit import inlined, kernel
from spark_cgdt.core.kernels.machine import flat
from spark_cgdt.core.kernels.records import Routes
from spark_cgdt.core.kernels.references import by_reference
from spark_cgdt.core.kernels.rows.walk import child_of


@by_reference
class Walk(NamedTuple):
    """The quadrature, and the state of a depth-first walk. Rows are the last axis, so loops use vectors."""

    points: np.ndarray
    point_weights: np.ndarray
    share: np.ndarray  # (feature), on the current path
    follows: np.ndarray  # (feature, row)
    node: np.ndarray  # (depth)
    next_child: np.ndarray  # (depth)
    taken: np.ndarray  # (depth, row): the row's own child, or the node itself if the row stops there
    share_above: np.ndarray  # (depth): of the node's feature, before its split
    follows_above: np.ndarray  # (depth, row)
    product: np.ndarray  # (depth, point, row): of all factors
    below: np.ndarray  # (depth, point, class, row): product * probability, summed over the leaves met so far
    values: np.ndarray  # (feature, class, row): the result


@inlined
def _descend(walk: Walk, depth: int, feature: int, share: float, child: int) -> None:
    """Take the branch to `child`, which keeps `share` of the weight of the node at `depth`."""
    above, follows_above, follows = walk.share_above[depth], walk.follows_above[depth], walk.follows[feature]
    walk.share[feature], taken = above * share, walk.taken[depth]
    for row in range(len(follows)):
        follows[row] = follows_above[row] * (taken[row] == child)
    for point, t in enumerate(walk.points):
        product, earlier, inverse = (
            walk.product[depth + 1, point],
            walk.product[depth, point],
            1 / (above * (1 - t) + t),
        )
        if_leaving = above * share * (1 - t) * inverse
        for row in range(len(follows)):
            product[row] = earlier[row] * (
                (if_leaving if follows_above[row] else share) + follows[row] * t * inverse
            )


@inlined
def _end_path(walk: Walk, depth: int, probabilities: np.ndarray) -> None:
    for point in range(len(walk.points)):
        for label, probability in enumerate(probabilities):
            below, product = walk.below[depth, point, label], walk.product[depth, point]
            for row in range(len(below)):
                below[row] = product[row] * probability


@inlined
def _ascend(walk: Walk, depth: int, feature: int) -> None:
    """Return to the node at `depth`, crediting its feature for the subtree just walked."""
    share, above = walk.share[feature], walk.share_above[depth]
    follows, follows_above = walk.follows[feature], walk.follows_above[depth]
    for point, t in enumerate(walk.points):
        # (follows - share) / factor, less what it is for a row that does not follow.
        now = walk.point_weights[point] / ((share * (1 - t) + t) * (1 - t))
        before = walk.point_weights[point] / ((above * (1 - t) + t) * (1 - t))
        for label in range(walk.values.shape[1]):
            values, total = walk.values[feature, label], walk.below[depth, point, label]
            below = walk.below[depth + 1, point, label]
            for row in range(len(values)):
                values[row] += (follows[row] * now - follows_above[row] * before) * below[row]
                total[row] += below[row]
    walk.share[feature] = above
    for row in range(len(follows)):
        follows[row] = follows_above[row]


@inlined
def _open(walk: Walk, depth: int, routes: Routes, node: int, bins: np.ndarray) -> None:
    feature, stops_rows = routes.steps[node].feature, False
    walk.share_above[depth], follows_above, taken = (
        walk.share[feature],
        walk.follows_above[depth],
        walk.taken[depth],
    )
    for row in range(len(taken)):
        taken[row], follows_above[row] = (
            child_of(routes, node, np.int64(bins[feature, row])),
            walk.follows[feature, row],
        )
        stops_rows |= taken[row] == node
    # Stopping here is one more leaf, the first, with this node's probabilities and no training weight.
    walk.node[depth], walk.next_child[depth] = node, routes.first_child[node] - stops_rows
    below = flat(walk.below[depth])
    for cell in range(len(below)):
        below[cell] = 0.0


@kernel
def add_contributions(
    routes: Routes,
    roots: np.ndarray,
    weights: np.ndarray,
    probabilities: np.ndarray,
    bins: np.ndarray,
    walk: Walk,
) -> None:
    """Add to `walk.values`, for `bins` with axes (feature, row). The roots must split."""
    for root in roots:
        depth, opened = -1, root
        while opened >= 0 or depth >= 0:
            if opened >= 0:
                depth += 1
                _open(walk, depth, routes, opened, bins)
            node, child, opened = walk.node[depth], walk.next_child[depth], -1
            walk.next_child[depth] += 1
            if child == routes.first_child[node + 1]:
                depth -= 1
            else:
                is_stop = child < routes.first_child[node]
                share, child = (0.0, node) if is_stop else (weights[child] / weights[node], child)
                _descend(walk, depth, routes.steps[node].feature, share, child)
                if not is_stop and routes.steps[child].first_child != child:
                    opened = child
                    continue
                _end_path(walk, depth + 1, probabilities[child])
            if depth >= 0:
                _ascend(walk, depth, routes.steps[walk.node[depth]].feature)
