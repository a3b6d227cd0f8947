"""How the rows of each class and the others are spread over that class's probability."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

_SMALLEST_PROBABILITY = 1e-15  # as in MLlib
_CALIBRATION_BINS = 10
# Past so many distinct probabilities, neighbours are joined: for one class, and for all of them.
_MOST_SCORES, _MOST_IN_ALL = 250_000, 4_000_000
_HALF = np.array(0.5).view(np.int64)


def _keys(probabilities: np.ndarray) -> np.ndarray:
    """Return numbers in the same order, whose last bits matter as little near 1 as they do near 0."""
    low = probabilities.clip(0, 1) + 0.0
    return np.where(low > 0.5, 2 * _HALF - (1 - low).view(np.int64), low.view(np.int64))


def _probabilities(keys: np.ndarray) -> np.ndarray:
    return np.where(keys > _HALF, 1 - (2 * _HALF - keys).view(np.float64), keys.view(np.float64))


@dataclass(frozen=True, eq=False)
class Scores:
    """One class's tally. It merges to the same result in any order."""

    keys: np.ndarray  # ascending, less their last `n_dropped` bits
    weights: np.ndarray  # (whether the rows have the class, key)
    n_dropped: int = 0

    @classmethod
    def of(cls, probabilities: np.ndarray, has_class: np.ndarray, weights: np.ndarray | float) -> "Scores":
        return cls._added(_keys(probabilities), np.stack([~has_class, has_class]) * weights, 0)

    @classmethod
    def _added(
        cls, keys: np.ndarray, weights: np.ndarray, n_dropped: int, kind: Any = "quicksort"
    ) -> "Scores":
        order = keys.argsort(kind=kind)
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        return cls(
            keys[order[firsts]], np.add.reduceat(weights.take(order, axis=1), firsts, axis=1), n_dropped
        )

    @classmethod
    def merged(cls, parts: Iterable["Scores"], n_classes: int) -> "Scores":
        parts, most = list(parts), min(_MOST_SCORES, _MOST_IN_ALL // n_classes)
        n_dropped = max(part.n_dropped for part in parts)
        keys = np.concatenate([part.keys >> (n_dropped - part.n_dropped) for part in parts])
        total = cls._added(keys, np.hstack([part.weights for part in parts]), n_dropped, "stable")
        more = next(bits for bits in range(64) if np.count_nonzero(np.diff(total.keys >> bits)) < most)
        return cls._added(total.keys >> more, total.weights, n_dropped + more, "stable") if more else total

    @cached_property
    def probabilities(self) -> np.ndarray:
        return _probabilities(
            np.minimum((self.keys << self.n_dropped) + (1 << self.n_dropped >> 1), 2 * _HALF)
        )

    @cached_property
    def roc(self) -> np.ndarray:
        """Points (false positive rate, true positive rate); none unless there are rows on both sides."""
        totals = np.pad(self.weights[:, ::-1].cumsum(axis=1), [(0, 0), (1, 0)])
        return totals.T / totals[:, -1] if totals[:, -1].all() else np.zeros((0, 2))

    @cached_property
    def selections(self) -> np.ndarray:
        """The highest first: (threshold, the rows that reach it, those of them in the class)."""
        lowest = _probabilities(self.keys << self.n_dropped)
        return np.column_stack(
            [lowest[::-1], self.weights.sum(axis=0)[::-1].cumsum(), self.weights[1, ::-1].cumsum()]
        )

    @property
    def average_precision(self) -> float | None:
        _, rows, hits = self.selections.T
        # A dot product's rounding would depend on the array's alignment in memory.
        return float((self.weights[1, ::-1] * hits / rows).sum() / hits[-1]) if hits[-1] else None

    @property
    def ks(self) -> float | None:
        return float(np.abs(np.diff(self.roc, axis=1)).max()) if len(self.roc) else None

    @property
    def brier(self) -> float:
        errors = self.weights[0] @ self.probabilities**2 + self.weights[1] @ (1 - self.probabilities) ** 2
        return float(errors / self.weights.sum())

    @property
    def calibration(self) -> list[list[float]]:
        given, rows = self.probabilities, self.weights.sum(axis=0)
        group = np.minimum(given * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
        sums = (np.bincount(group, part).tolist() for part in (given * rows, self.weights[1], rows))
        return [[score / n, hits / n, n] for score, hits, n in zip(*sums, strict=True) if n]


def scores_of(probabilities: np.ndarray, truth: np.ndarray, weights: np.ndarray | float) -> list[Scores]:
    """Return each class's tally. `truth` are the rows' classes; any other number is a label of none."""
    return [Scores.of(own, truth == label, weights) for label, own in enumerate(probabilities.T)]


def merge_scores(parts: Iterable[list[Scores]]) -> list[Scores]:
    total: list[Scores] = []
    for part in filter(None, parts):
        total = [Scores.merged(own, len(part)) for own in zip(*filter(None, (total, part)), strict=True)]
    return total


def log_loss(scores: list[Scores]) -> float:
    """A row whose label is no class counts as if its probability were the smallest."""
    total = scores[0].weights.sum()
    nats = sum(one.weights[1] @ -np.log(one.probabilities.clip(min=_SMALLEST_PROBABILITY)) for one in scores)
    strangers = max(0.0, total - sum(one.weights[1].sum() for one in scores))
    return float((nats - strangers * np.log(_SMALLEST_PROBABILITY)) / total) + 0.0


def auc(scores: list[Scores]) -> float | None:
    """Return the mean of each class's area against the rest."""
    areas = [
        np.diff(one.roc[:, 0]) @ (one.roc[1:, 1] + one.roc[:-1, 1]) / 2 for one in scores if len(one.roc)
    ]
    return float(np.mean(areas)) if areas else None
