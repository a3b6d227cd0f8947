"""Splits each row's answer into a base and one contribution per feature."""

import functools

import numpy as np

from spark_cgdt.core.arrays import read_only
from spark_cgdt.core.kernels.rows.shap import Walk, add_contributions
from spark_cgdt.core.model.base import Model
from spark_cgdt.core.model.routing import for_kernels

TILE_ROWS, _MOST_TILE_CELLS = 256, 4_000_000


def contributions_of(model: Model, bins: np.ndarray) -> np.ndarray:
    """Return exact path-dependent SHAP values with axes (row, used feature and then the base, class).

    `bins` come from `model.bin_batch`. Summed over the middle axis, the result is each row's answer.
    """
    if model.is_forest and not model.has_dense_values:
        return _average_over_trees(model, bins)
    weights, answers = model.nodes.weights, model.node_values
    # Far from zero, a regression's contributions would drown in the rounding of its level.
    level = answers[0] * model.is_regression
    values = np.zeros((bins.shape[1], len(model.used) + 1, answers.shape[1]))
    roots, routes = np.flatnonzero(model.nodes.feature[: model.n_trees] >= 0), for_kernels(model.routes)
    answers, bins = read_only(answers - level), bins.astype(np.uint16)
    n_rows = max(1, min(TILE_ROWS, _MOST_TILE_CELLS // ((model.depth + 1) ** 2 * answers.shape[1])))
    for start in range(0, len(values) * bool(len(roots)), n_rows):
        tile = read_only(bins[:, start : start + n_rows])
        walk = _start_walk(model, tile.shape[1])
        add_contributions(routes, roots, weights, answers, tile, walk)
        values[start : start + n_rows, :-1] = walk.values.transpose(2, 0, 1)
    values /= model.n_trees
    values[:, -1] = model.expected_values
    return values


def _average_over_trees(forest: Model, bins: np.ndarray) -> np.ndarray:
    sums = np.zeros((bins.shape[1], len(forest.used) + 1, forest.value_count))
    for tree in forest.iterate_members():
        feature_indices = np.searchsorted(forest.used, tree.used)
        sums[:, np.append(feature_indices, -1)] += contributions_of(tree, bins[feature_indices])
    return sums / forest.n_trees


def contribution_names(model: Model) -> list[str]:
    """Name the parts of a row's contributions: one for each used feature, then the base value."""
    names, base = [feature.name for feature in model.used_features], "(base)"
    while base in names:
        base = f"({base})"
    return [*names, base]


@functools.cache
def _quadrature(degree: int) -> tuple[np.ndarray, np.ndarray]:
    """Return points from 0 to 1 and their weights. n of them integrate degree 2n - 1 exactly."""
    points, weights = np.polynomial.legendre.leggauss(degree // 2 + 1)
    return (points + 1) / 2, weights / 2


def _start_walk(model: Model, n_rows: int) -> Walk:
    n_features, n_levels, n_classes = len(model.used), model.depth + 1, model.node_values.shape[1]
    points, point_weights = _quadrature(min(n_features, model.depth) - 1)  # the other features of a path
    return Walk(
        points=points,
        point_weights=point_weights,
        share=np.ones(n_features),
        follows=np.ones((n_features, n_rows)),
        node=np.zeros(n_levels, np.int64),
        next_child=np.zeros(n_levels, np.int64),
        taken=np.zeros((n_levels, n_rows), np.int64),
        share_above=np.ones(n_levels),
        follows_above=np.ones((n_levels, n_rows)),
        product=np.ones((n_levels, len(points), n_rows)),
        below=np.empty((n_levels, len(points), n_classes, n_rows)),
        values=np.zeros((n_features, n_classes, n_rows)),
    )
