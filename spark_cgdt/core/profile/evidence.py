"""Tells how much evidence a row's copies are. A weight of w is w copies, whole or not.

Copies are separate observations where rows can coincide by chance, as grouped rows with their counts do.
Where they cannot, copies come from a join, from oversampling or from a survey's weights, and are one
observation. So the weight of one observation is measured on the rows that chance could not have repeated.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spark_cgdt.core.table.columns import Column
from spark_cgdt.core.table.dictionaries import numbered
from spark_cgdt.core.table.rows import mixed

# Tables of up to the first number of distinct rows are lists of cells. From the second, size says nothing.
_FEW_CELLS = (50, 100)
# A number with more values than this is a measurement, which two rows share only if they are seen to.
_MEASUREMENT_VALUES = 255
# With fewer rows that chance could not have repeated, there is nothing to measure on.
_FEWEST_RARE_ROWS, _LEAST_RARE_SHARE = 10, 0.02
# How often copies disagree on the label, as a share of how often strangers would: at the first they are
# one observation, and at the second separate ones.
_DISAGREEMENT = (0.1, 0.5)
# The heaviest rows are more likely coincidences than the rule.
_USUAL_WEIGHTS = 0.95
_FEWEST_CELLS_OF_A_KIND = 30
_ROUNDS = 30
# Copies count as separate observations, from not at all to entirely, as chance repeats this fraction of rows.
_COINCIDENT_FRACTIONS = (0.05, 0.3)
# This fraction of the heaviest rows, and at least one, is ignored as the weight of an observation is bounded.
_OUTLIER_FRACTION = 0.001


@dataclass(frozen=True, eq=False)
class Evidence:
    units: np.ndarray  # (class): the weight of one observation
    observations: np.ndarray  # (row of the sample): how many it is, at least 1
    coverage: np.ndarray  # (class): the share of its distinct rows that the sample has
    max_relative_weight: float = 1.0  # the heaviest single observation, in units

    def estimate_observation_weight(self, cell_hashes: np.ndarray) -> float:
        """Return the weight, in units, of one observation among rows that have identical bins.

        `cell_hashes` are the hashes of the sampled rows' bins. Where different rows often have the same bins,
        extra weight is more observations. Elsewhere it may be more copies of one observation.
        """
        cells = numbered(cell_hashes)
        sampled_fraction = np.mean(np.bincount(cells)[cells] > 1)
        coincident_fraction = 1 - (1 - sampled_fraction) ** (1 / self.coverage.min())
        return _discount_weight(self.max_relative_weight, coincident_fraction)


@dataclass(frozen=True, eq=False)
class DistinctRows:
    """A sample of a table's distinct rows. A cell is the rows that differ in the label alone."""

    columns: Sequence[Column]
    keys: np.ndarray  # (feature, row)
    cells: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    coverage: np.ndarray  # (class): the share of its distinct rows that are here
    is_complete: np.ndarray  # whether all of the row's cell is here
    has_targets: bool = False  # whether the last of `columns` is a regression's target


def weigh_evidence(rows: DistinctRows) -> Evidence:
    if (rows.weights == 1).all():
        return Evidence(np.ones(len(rows.coverage)), rows.weights, rows.coverage)
    is_mixed = np.bincount(rows.cells)[rows.cells] > 1
    as_separate = _lightest_weights(rows, is_mixed)
    as_one, rarity = _weights_of_rare_rows(rows)
    if as_one is None:
        units, separateness = as_separate, np.ones(len(rarity))
        max_relative_weight = 1.0
    else:
        few = np.interp(rows.cells.max() + 1, _FEW_CELLS, (1, 0))
        share = max(few, np.interp(_disagreement(rows, is_mixed, rarity), _DISAGREEMENT, (0, 1)))
        units, separateness = as_separate**share * as_one ** (1 - share), np.maximum(share, 1 - rarity)
        heaviest = _estimate_max_weight(rows.weights / units[rows.labels], rarity)
        max_relative_weight = _discount_weight(heaviest ** (1 - share), 1 - rarity.mean())
    observations = np.rint((rows.weights / units[rows.labels]) ** separateness).clip(min=1)
    return Evidence(units, observations, rows.coverage, max_relative_weight)


def _estimate_max_weight(weights: np.ndarray, rarity: np.ndarray) -> float:
    """Return the largest weight, outliers aside, of a row that chance is unlikely to have repeated."""
    descending = np.argsort(-weights, kind="stable")
    outlier_count = max(1.0, _OUTLIER_FRACTION * rarity.sum())
    first_inlier = np.searchsorted(np.cumsum(rarity[descending]), outlier_count, side="right")
    return max(1.0, float(weights[descending[first_inlier]]))


def _discount_weight(relative_weight: float, coincident_fraction: float) -> float:
    """Move a weight in units toward 1, the more so the larger the fraction of rows that chance repeats."""
    exponent = np.interp(coincident_fraction, _COINCIDENT_FRACTIONS, (1, 0))
    return float(f"{relative_weight**exponent:.3g}")  # rounded, as `**` differs between processors


def _chances(rows: DistinctRows) -> np.ndarray:
    """Return the probability that a new row falls in each row's cell."""
    if not rows.has_targets:
        return _multiply_marginals(rows.columns, rows.keys, rows.cells)
    feature_keys = rows.keys[:-1]
    # Correlated features coincide far more often than their marginals suggest.
    feature_probabilities = np.maximum(
        _multiply_marginals(rows.columns[:-1], feature_keys, rows.cells),
        _compute_collision_rate(feature_keys),
    )
    # A frequent target, such as zero, has few distinct rows and much weight.
    targets = numbered(rows.keys[-1])
    other_weights = np.bincount(targets, rows.weights)[targets] - rows.weights
    return feature_probabilities * other_weights / rows.weights.sum()


def _compute_collision_rate(column_keys: np.ndarray) -> float:
    """Return the probability that two different rows have the same keys, which have axes (feature, row)."""
    hashes = np.ones(column_keys.shape[1], np.uint64)
    for keys in column_keys:
        hashes = mixed(hashes, keys)
    sizes = np.bincount(numbered(hashes))
    return float(sizes @ (sizes - 1)) / len(hashes) ** 2


def _multiply_marginals(columns: Sequence[Column], column_keys: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return the probability of each row's cell if the columns were independent."""
    n_cells = cells.max() + 1
    one_of_each = np.empty(n_cells, np.int64)
    one_of_each[cells] = np.arange(len(cells))
    chances = np.ones(n_cells)
    for column, keys in zip(columns, column_keys, strict=True):
        values = numbered(keys[one_of_each])
        counts = np.bincount(values)
        if column.categorical and len(counts) == n_cells:
            continue  # it names the cells, and the other columns follow from it
        is_measurement = not column.categorical and len(counts) > _MEASUREMENT_VALUES
        chances *= (counts[values] - is_measurement) / n_cells
        if chances.max() < 1e-30:
            break
    return chances[cells]


def _weights_of_rare_rows(rows: DistinctRows) -> tuple[np.ndarray | None, np.ndarray]:
    """Return each class's unit, or None if chance may explain every copy; and how unlikely a row is to recur.

    The more observations the table has, the fewer rows are rare, so the two are found in turns.
    """
    chances, scale = _chances(rows), 1 / rows.coverage[rows.labels]
    n_observations = scale.sum()
    for _ in range(_ROUNDS):
        expected = (n_observations * chances).clip(min=1e-300)
        rarity = np.exp(-expected)
        if rarity.sum() < max(_FEWEST_RARE_ROWS, _LEAST_RARE_SHARE * len(rarity)):
            return None, rarity
        each = rows.weights * (
            -np.expm1(-expected) / expected
        )  # over the observations in a cell that has any
        earlier, n_observations = (
            n_observations,
            (scale @ rows.weights) * (rarity @ scale) / (rarity @ (scale * each)),
        )
        if n_observations < 1.001 * earlier:
            break
    overall = _usual_weight(each, rarity)
    own = (rows.labels == label for label in range(len(rows.coverage)))
    return np.array([_usual_weight(each[one], rarity[one]) or overall for one in own]), rarity


def _usual_weight(weights: np.ndarray, rarity: np.ndarray) -> float:
    """Return the weight by which equal rows would give sums as noisy as these do (Kish's), or 0 for none."""
    if rarity.sum() < 0.5:
        return 0.0
    order = np.argsort(weights)
    usual = np.minimum(
        weights, weights[order][np.searchsorted(np.cumsum(rarity[order]), _USUAL_WEIGHTS * rarity.sum())]
    )
    return float(f"{rarity @ usual**2 / (rarity @ usual):.4g}")  # so that a 1 or a 2 is exact


def _disagreement(rows: DistinctRows, is_mixed: np.ndarray, rarity: np.ndarray) -> float:
    """Return how many rare cells have several labels, over how many would if each copy drew its own."""
    class_weights = np.bincount(rows.labels, rows.weights) / rows.coverage
    commonest = np.sort(class_weights)[-3:] / class_weights.sum()
    copies = np.bincount(rows.cells, rows.weights)[rows.cells].clip(min=1)
    by_chance = np.where(copies > 1, 1 - (commonest[:, None] ** copies).sum(axis=0), 0)
    counted = rarity * rows.is_complete / np.bincount(rows.cells)[rows.cells]
    return float(counted @ is_mixed / max(counted @ by_chance, 1))


def _lightest_weights(rows: DistinctRows, is_mixed: np.ndarray) -> np.ndarray:
    """Return the units of a table in which rows coincide.

    Where chance leaves many cells pure and mixes many others, the lightest rows are single observations.
    """
    units = np.ones(len(rows.coverage))
    if (
        min(np.count_nonzero(rows.is_complete & side) for side in (is_mixed, ~is_mixed))
        >= _FEWEST_CELLS_OF_A_KIND
    ):
        for label in range(len(units)):
            own = rows.weights[rows.labels == label]
            has_its_own = np.count_nonzero(own < 1.001 * own.min()) >= max(3, len(own) / 20)
            units[label] = own.min() if has_its_own else max(1, rows.weights.min())
    return units
