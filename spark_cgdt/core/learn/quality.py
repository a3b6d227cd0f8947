"""Estimates a model's quality on the table's sample."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from spark_cgdt.core.data.dataset import Dataset
from spark_cgdt.core.kernels.records import SearchSettings
from spark_cgdt.core.learn.folds import FOLDS, Folds
from spark_cgdt.core.learn.monotone import held_shares
from spark_cgdt.core.learn.pruning import Regularisation, limit_leaves
from spark_cgdt.core.model.base import Answers, Model
from spark_cgdt.core.model.evaluating import HEADLINES
from spark_cgdt.core.model.metrics import Outcomes
from spark_cgdt.core.model.residuals import Residuals
from spark_cgdt.core.model.routing import lay_out, route
from spark_cgdt.core.table.dictionaries import Coded
from spark_cgdt.core.table.rows import Rows
from spark_cgdt.core.table.schema import directions_of
from spark_cgdt.core.threads import in_threads

_ROWS_FOR_EVERY_FOLD = 50_000


def class_factors(dataset: Dataset, rows: Rows, totals: np.ndarray) -> np.ndarray:
    """The sample favours rare classes. Return the factors that give its classes these totals."""
    if rows.targets is not None:
        return np.ones(2)
    sampled = np.bincount(rows.labels, rows.weights, dataset.binner.n_classes)
    return totals / np.where(sampled, sampled, 1)


def figures_of(model: Model, rows: Rows, values: np.ndarray, weights: np.ndarray) -> dict[str, Any] | None:
    if len(rows) == 0:
        return None
    answers = Answers(values, model.decide(values), np.ones(len(values), bool))
    found: Any
    if rows.targets is not None:
        found = Residuals.of(model, answers, model.label.values[0] + model.span * rows.targets, weights)
    else:
        found = Outcomes.of(
            model, answers, Coded(model.label.lookup, rows.labels.astype(np.uint32) + 1), weights
        )
    evaluation = found.evaluation(model)
    return {"rows": len(rows), **{name: getattr(evaluation, name) for name in HEADLINES[model.params.task]}}


def cross_validate(
    model: Model, dataset: Dataset, settings: SearchSettings, how: Regularisation, n_threads: int
) -> dict[str, Any] | None:
    """Grow and prune trees as the model was, each without one fold, and measure them on those folds."""
    params, binner = model.params, dataset.binner
    # Another seed gives other folds than those that chose the pruning.
    folds = Folds(dataset, dataset.representative_sample, params.group_col is not None, params.seed + 1)
    how = replace(how, smoothing=how.smoothing / folds.enrichment)
    factors = class_factors(dataset, folds.rows, dataset.fitted_totals)
    directions = np.pad(
        directions_of([one.column for one in binner.features], params), (0, len(binner.rankings))
    )

    def test(held_out: np.ndarray) -> tuple[Rows, np.ndarray] | None:
        if (grown := folds.grow_without(held_out, settings)) is None:
            return None
        tree, testing = grown
        tree = how.prune(tree) if params.pruning == "auto" else tree
        if params.max_leaves and np.count_nonzero(tree.feature < 0) > params.max_leaves:
            tree = limit_leaves(tree, params.max_leaves, how)
        shares = how.smooth(tree).clip(0, 1)
        if model.held_shares is not None:
            held = held_shares(tree, shares[:, 1], binner.n_bins, directions)
            shares = np.column_stack([1 - held, held])
        shares = shares[route(lay_out(tree, binner.n_bins), testing)] * factors
        return testing, model.as_values(shares / shares.sum(axis=1, keepdims=True))

    dealt = itertools.islice(folds, FOLDS if len(folds) < _ROWS_FOR_EVERY_FOLD else 2)
    if not (tested := list(filter(None, in_threads(test, dealt, n_threads)))):
        return None
    rows, values = Rows.joined([rows for rows, _ in tested]), np.vstack([values for _, values in tested])
    figures = figures_of(
        model, rows, values, rows.weights * class_factors(dataset, rows, dataset.given_totals)[rows.labels]
    )
    return figures and {**figures, "rows": min(len(rows), len(folds))}
