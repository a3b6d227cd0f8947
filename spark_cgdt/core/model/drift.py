"""Compares scored rows with training's, by the population stability index (PSI) and a significance test."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spark_cgdt.core.model.base import Answers, Model
from spark_cgdt.core.model.baseline import Baseline, mean_of, score_of
from spark_cgdt.core.table.features import MISSING_BIN, Feature

LARGE_PSI = 0.25
# Bins are merged into groups of about this fraction of training.
_NUMERIC_GROUP_FRACTION = 0.1
_CATEGORY_GROUP_FRACTION = 0.05
# Below this many training rows, a category's frequency is mostly chance.
_MIN_CATEGORY_ROWS = 20
_MIN_FRACTION = 1e-4
# The probability that chance alone makes any of a batch's tests significant is at most about this.
_FALSE_ALARM_RATE = 0.005
# Bins with at least this fraction of training each, such as zero or missing, hide changes among the others.
_DOMINANT_FRACTION = 0.3
# If a batch should have this many rows outside those bins and has none, the column has become constant.
_MIN_EXPECTED_ROWS = 20


@dataclass(frozen=True)
class Drift:
    """One used column, or with no `column` the scores."""

    column: str | None
    psi: float
    is_large: bool  # whether it exceeds LARGE_PSI
    # Here and in training: a column's fraction of missing values, or the scores' mean.
    found: float
    in_training: float
    is_significant: bool  # whether the difference is more than chance explains
    is_exempt: bool = False  # whether it is only reported

    def exceeds(self, limit: float) -> bool:
        return self.is_significant and self.psi > limit


class _Comparison(NamedTuple):
    is_significant: bool
    psi: float


@dataclass(frozen=True, eq=False)
class DriftMeter:
    """A tally is one additive array: each used feature's rows by bin, the scores' by range, and their sum."""

    model: Model
    baseline: Baseline

    @cached_property
    def _by_node(self) -> tuple[np.ndarray, np.ndarray]:
        return self._find_score_ranges(self.model.node_values), mean_of(self.model.node_values)

    def _find_score_ranges(self, values: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.baseline.score_edges, score_of(values), "right")

    def tally(self, bin_rows: list[np.ndarray], answers: Answers) -> np.ndarray:
        row_counts: np.ndarray
        if answers.places is None:
            ranges = self._find_score_ranges(answers.values)
            means = mean_of(answers.values)
            row_counts = np.ones(len(answers.values))
        else:
            ranges, means = self._by_node
            row_counts = np.bincount(answers.places, minlength=self.model.n_nodes)
        range_rows = np.bincount(ranges, row_counts, self.baseline.score_shares.shape[1])
        return np.concatenate([*bin_rows, range_rows, [means @ row_counts]])

    def drifts(self, tally: np.ndarray) -> list[Drift]:
        """Return the columns and the scores, the worst first."""
        return sorted(self._compute_drifts(tally), key=lambda drift: (not drift.is_large, -drift.psi))

    @cached_property
    def _rows_per_observation(self) -> float:
        """Copies of a row, as a join makes them, are no further evidence, in training or in a batch."""
        params = self.model.params
        if self.model.units is None or params.weight_col or params.class_weight:
            return 1.0
        return max(1.0, min(self.model.units))

    def _compute_drifts(self, tally: np.ndarray) -> Iterator[Drift]:
        features = self.model.used_features
        *bin_rows, score_rows = np.split(
            tally[:-1], np.cumsum([feature.n_bins for feature in features], dtype=int)
        )
        for feature, references, rows in zip(features, self.baseline.bin_shares, bin_rows, strict=True):
            comparison = self._compare_column(feature, references, rows)
            missing_fractions = rows[MISSING_BIN] / rows.sum(), references[0, MISSING_BIN]
            yield _build_drift(feature.name, comparison, *missing_fractions)
        comparison = self._compare(self.baseline.score_shares, score_rows, self.model.n_rows)
        yield _build_drift(None, comparison, tally[-1] / score_rows.sum(), self.baseline.score_mean)

    def _compare_column(self, feature: Feature, references: np.ndarray, rows: np.ndarray) -> _Comparison:
        """Compare all rows, and also those outside the dominant bins. A significant result wins."""
        if not feature.ordered:
            references = np.vstack([references, self._expect_new_categories(references[0])])
        overall = self._compare_bins(feature, references, rows, self.model.n_rows)
        is_minor = references[0] < _DOMINANT_FRACTION
        minor_fractions = references[:, is_minor].sum(axis=1)
        if minor_fractions[0] > 0.5 or minor_fractions.min() == 0:
            return overall
        training_rows = self.model.n_rows * minor_fractions[0]
        if not rows[is_minor].any():
            expected_rows = (
                min(rows.sum(), self.model.n_rows) * minor_fractions.min() / self._rows_per_observation
            )
            return (
                _Comparison(True, -math.log(_MIN_FRACTION))
                if expected_rows >= _MIN_EXPECTED_ROWS
                else overall
            )
        minor_references = references * is_minor / minor_fractions[:, None]
        among_minor = self._compare_bins(feature, minor_references, rows * is_minor, training_rows)
        return max(overall, among_minor) if among_minor.is_significant else overall

    def _expect_new_categories(self, fractions: np.ndarray) -> np.ndarray:
        """The Good-Turing estimate: new rows have unknown categories as often as training had its rarest."""
        max_rows = ((self.model.params.min_category_rows or 1) + 0.5) * self._rows_per_observation
        is_rarest = fractions * self.model.n_rows < max_rows
        is_rarest[[MISSING_BIN, -1]] = False
        expected = fractions * ~is_rarest
        expected[-1] += fractions @ is_rarest
        return expected

    def _compare_bins(
        self, feature: Feature, references: np.ndarray, rows: np.ndarray, training_rows: float
    ) -> _Comparison:
        rare_fraction = _MIN_CATEGORY_ROWS * self._rows_per_observation / training_rows
        groups = _group_bins(feature, references[0], rare_fraction)
        grouped_references = np.array([np.bincount(groups, reference) for reference in references])
        return self._compare(grouped_references, np.bincount(groups, rows), training_rows)

    def _compare(self, references: np.ndarray, rows: np.ndarray, training_rows: float) -> _Comparison:
        """Any fraction between the lowest and the highest of a group's `references` is as expected."""
        observations = rows.sum() / self._rows_per_observation
        training_observations = training_rows / self._rows_per_observation
        actual = rows / rows.sum()
        expected = actual.clip(references.min(axis=0), references.max(axis=0))

        # An empty group counts as half a row.
        min_fraction = min(0.5, max(_MIN_FRACTION, 0.5 / min(rows.sum(), training_rows)))
        actual_floored, expected_floored = actual.clip(min=min_fraction), expected.clip(min=min_fraction)
        psi = (actual_floored - expected_floored) @ np.log(actual_floored / expected_floored)

        # The likelihood-ratio statistic of two samples, against Laurent and Massart's bound on chi-squared.
        counts = np.array([actual * observations, expected * training_observations])
        pooled = np.outer([observations, training_observations], counts.sum(axis=0))
        pooled /= observations + training_observations
        is_occupied = counts > 0
        statistic = 2 * counts[is_occupied] @ np.log(counts[is_occupied] / pooled[is_occupied])
        degrees = max(1, int(is_occupied.any(axis=0).sum()) - 1)
        exponent = math.log((2 * len(self.model.used) + 1) / _FALSE_ALARM_RATE)
        critical_value = degrees + 2 * math.sqrt(degrees * exponent) + 2 * exponent
        return _Comparison(bool(statistic > critical_value), float(psi))


def _build_drift(column: str | None, comparison: _Comparison, found: float, in_training: float) -> Drift:
    is_large = comparison.is_significant and comparison.psi > LARGE_PSI
    return Drift(
        column, comparison.psi, is_large, float(found), float(in_training), comparison.is_significant
    )


def _group_bins(feature: Feature, fractions: np.ndarray, rare_fraction: float) -> np.ndarray:
    """Return each bin's group. Missing values have their own, and so have unknown and rare categories."""
    inner = fractions[1:-1] if feature.categorical else fractions[1:]
    order = np.arange(len(inner)) if feature.ordered else np.argsort(-inner, kind="stable")
    midpoints = (np.cumsum(inner[order]) - inner[order] / 2) / (inner.sum() or 1)
    group_fraction = _CATEGORY_GROUP_FRACTION if feature.categorical else _NUMERIC_GROUP_FRACTION
    groups = np.full(len(fractions), len(fractions))
    groups[MISSING_BIN] = 0
    groups[1 + order] = 1 + np.unique(midpoints // group_fraction, return_inverse=True)[1]
    if not feature.ordered:
        groups[1:-1][inner < rare_fraction] = len(fractions) + 1
    return np.unique(groups, return_inverse=True)[1]
