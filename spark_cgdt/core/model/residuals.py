"""Evaluates a regression from sums that merge."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spark_cgdt.core.model.base import Answers, Model
from spark_cgdt.core.table.dictionaries import check_targets

_GRID = 64


@dataclass(frozen=True)
class RegressionEvaluation:
    rows: int
    weight: float  # of all rows
    rmse: float
    mae: float
    r2: float | None  # None if the target is constant
    size: int
    # Cells of a grid: (mean prediction, mean actual value, rows).
    points: list[list[float]] = field(repr=False)
    # Of a tree, by node: the weight of the rows that stop there, and the weighted sum of their actual values.
    by_node: np.ndarray | None = field(compare=False, repr=False)
    weight_col: str | None = None  # None if every row counts once
    node_row_counts: np.ndarray | None = field(default=None, compare=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("by_node", "node_row_counts")
        }


@dataclass(frozen=True, eq=False)
class Residuals:
    weight: float
    mean: float  # of the actual values, less the low end of `plot_range`
    squares: float  # about that mean
    squared_errors: float
    absolute_errors: float
    grid: np.ndarray  # (weight or sum of predictions or of actual values, cell)
    by_node: np.ndarray  # as in RegressionEvaluation; empty for a forest
    n_bad: int = 0  # rows without a finite label

    @classmethod
    def of(cls, model: Model, answers: Answers, actual: np.ndarray, weights: np.ndarray) -> "Residuals":
        (low, high), predicted, by_node = plot_range(model), answers.by_row(answers.values[:, 0]), np.zeros(0)
        if answers.places is not None:
            by_node = np.column_stack(
                [np.bincount(answers.places, own, model.n_nodes) for own in (weights, weights * actual)]
            )
        errors, predicted, actual = predicted - actual, predicted - low, actual - low
        mean = float(np.average(actual, weights=weights))
        across, up = (
            (own / (high - low) * _GRID).clip(0, _GRID - 1).astype(int) for own in (predicted, actual)
        )
        grid = [np.bincount(across * _GRID + up, weights * own, _GRID**2) for own in (1, predicted, actual)]
        sums = (float(weights @ own) for own in ((actual - mean) ** 2, errors**2, np.abs(errors)))
        return cls(float(weights.sum()), mean, *sums, np.array(grid), by_node)  # type: ignore[call-arg, arg-type]

    @classmethod
    def merged(cls, parts: Iterable["Residuals"]) -> "Residuals":
        parts = iter(parts)
        total = next(parts)
        for part in parts:
            weight, apart = total.weight + part.weight, part.mean - total.mean
            total = cls(
                weight,
                total.mean + apart * part.weight / weight,
                total.squares + part.squares + apart**2 * (total.weight * part.weight / weight),
                total.squared_errors + part.squared_errors,
                total.absolute_errors + part.absolute_errors,
                total.grid + part.grid,
                total.by_node + part.by_node,
                total.n_bad + part.n_bad,
            )
        return total

    def evaluation(self, model: Model) -> RegressionEvaluation:
        check_targets(model.label.name, self.n_bad)
        weights, *sums = self.grid[:, self.grid[0] > 0]
        # Rounding gives a constant a spread of its own.
        varies = self.squares > self.weight * (1e-15 * self.mean) ** 2
        return RegressionEvaluation(
            rows=round(self.weight),
            weight=self.weight,
            rmse=math.sqrt(self.squared_errors / self.weight),
            mae=self.absolute_errors / self.weight,
            r2=1 - self.squared_errors / self.squares if varies else None,
            size=model.n_nodes,
            points=np.column_stack(
                [*(plot_range(model)[0] + own / weights for own in sums), weights]
            ).tolist(),
            by_node=self.by_node if len(self.by_node) else None,
        )


def plot_range(model: Model) -> tuple[float, float]:
    """Return a range that holds nearly all predictions, and a margin for the actual values."""
    low, high = model.usual_values
    margin = (high - low) / 4 or model.span or 1.0
    return max(low - margin, model.label.values[0]), max(high + margin, np.nextafter(high, np.inf))
