"""Measures any model on batches that have the true labels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from spark_cgdt.core.errors import DataError, ParamError, SchemaError
from spark_cgdt.core.model.base import Answers, Model
from spark_cgdt.core.model.metrics import Evaluation, Outcomes
from spark_cgdt.core.model.residuals import RegressionEvaluation, Residuals
from spark_cgdt.core.table.columns import NUMBER_KINDS, Column, ColumnFinder, check_readable, kind_of
from spark_cgdt.core.table.dictionaries import code_label, read_target
from spark_cgdt.core.table.weights import read_weights

AnyEvaluation = Evaluation | RegressionEvaluation
HEADLINES = {"classification": ("accuracy", "auc", "log_loss"), "regression": ("r2", "rmse", "mae")}
NO_ROWS_TO_EVALUATE = "The table has no rows to evaluate on. Check the input and any filter on it."


def locate_label(model: Model, schema: pa.Schema, name: str | None = None) -> int:
    """Return the place of the column of true labels, which by default has the training label's name."""
    place = ColumnFinder(schema.names).find(name or model.label.name, "with the true labels")
    check_readable(Column(schema.names[place], model.label.column.kind, True), schema.field(place).type)
    return place


def locate_weights(schema: pa.Schema, requested: str | None, default: str | None) -> int | None:
    """Return the weight column's index. None requests `default` if the table has it, and "" no weights."""
    finder = ColumnFinder(schema.names)
    if requested is None and default and default in finder:
        requested = default
    if not requested:
        return None
    index = finder.find(requested, "to use as weights")
    field = schema.field(index)
    if kind_of(field.type) not in NUMBER_KINDS:
        raise SchemaError(
            f"Column {field.name!r} has type {field.type}, and weights must be numbers. "
            "Cast it to double, or set weight_col (--weight-col) to '' to evaluate without weights."
        )
    return index


@dataclass(frozen=True, eq=False)
class Measurement:
    """The mergeable statistics of some evaluated rows."""

    statistics: Any  # Outcomes or Residuals
    row_count: int
    node_row_counts: np.ndarray  # the rows that stop at each node of a tree; empty for a forest


def measure(
    model: Model, answers: Answers, labels: pa.Array, weights: np.ndarray | None = None
) -> Measurement | None:
    """Return None if there is no row. As in training, a row of weight 0 is left out."""
    if weights is not None and not weights.all():
        row_indices = np.flatnonzero(weights)
        return measure(model, answers.take(row_indices), labels.take(row_indices), weights[row_indices])
    if len(labels) == 0:
        return None
    statistics: Outcomes | Residuals
    if model.is_regression:
        actual, n_bad = read_target(labels, model.label.column)
        residuals = Residuals.of(model, answers, actual, np.ones(len(actual)) if weights is None else weights)
        statistics = replace(residuals, n_bad=n_bad)
    else:
        column = Column(model.label.name, str(kind_of(labels.type)), categorical=False)
        statistics = Outcomes.of(model, answers, code_label(labels, column), weights)
    node_row_counts = (
        np.zeros(0) if answers.places is None else np.bincount(answers.places, None, model.n_nodes)
    )
    return Measurement(statistics, len(labels), node_row_counts)


def read_evaluation_weights(array: pa.Array, name: str) -> np.ndarray:
    return read_weights(array, Column(name, "float", categorical=False))


def merge_measurements(parts: Iterable[Measurement | None]) -> Measurement | None:
    total = None
    for part in filter(None, parts):
        if total is None:
            total = part
        else:
            total = Measurement(
                type(part.statistics).merged([total.statistics, part.statistics]),
                total.row_count + part.row_count,
                total.node_row_counts + part.node_row_counts,
            )
    return total


def evaluate(model: Model, measurement: Measurement | None, weight_col: str | None) -> AnyEvaluation:
    if measurement is None:
        raise DataError(NO_ROWS_TO_EVALUATE)
    return replace(
        measurement.statistics.evaluation(model),
        rows=measurement.row_count,
        weight_col=weight_col,
        node_row_counts=measurement.node_row_counts,
    )


def check_evaluation(model: Model, evaluation: Any) -> None:
    """Refuse anything but None or what evaluating this model gave."""
    kind = RegressionEvaluation if model.is_regression else Evaluation
    is_own = isinstance(evaluation, kind) and evaluation.size == model.n_nodes
    if evaluation is not None and not (
        is_own and getattr(evaluation, "labels", [])[: len(model.classes)] == model.classes
    ):
        raise ParamError("evaluation must be what this model's evaluate(table) returns. Call that first.")
