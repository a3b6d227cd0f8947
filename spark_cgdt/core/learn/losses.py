"""What pruning and validation minimise, in nats."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from spark_cgdt.core.kernels.records import SearchSettings
from spark_cgdt.core.table.rows import Rows

_SMALLEST_SHARE = 1e-6


class Loss(Protocol):
    def of_nodes(self, counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Return, for each node, the loss of rows with `counts` that are given the answer `shares`."""

    def beyond_counts(self, rows: Rows) -> float:
        """Return the part of the rows' loss that `of_nodes` leaves out, as no answer changes it."""

    def least_entropy(self, strength: float) -> float:
        """Return the nats below which a node cannot pay for a split."""

    @property
    def without_errors(self) -> "Loss": ...


@dataclass(frozen=True)
class LogLoss:
    """The log loss, which sees rare classes, plus so many nats for each error."""

    error_cost: float = 0.5

    def of_nodes(self, counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
        node, label = np.nonzero(counts)
        nats = -np.log(shares[node, label].clip(min=_SMALLEST_SHARE))
        is_error = label != shares.argmax(axis=1)[node]
        return np.bincount(node, counts[node, label] * (nats + self.error_cost * is_error), len(counts))

    def beyond_counts(self, rows: Rows) -> float:
        return 0.0

    def least_entropy(self, strength: float) -> float:
        return strength / (1 + self.error_cost / math.log(4))  # its errors are at most half of its bits

    @property
    def without_errors(self) -> "LogLoss":
        return LogLoss(0.0)


@dataclass(frozen=True)
class SquaredLoss:
    """The squared error over twice the noise's variance. `of_nodes` leaves out that of `centre`."""

    centre: float
    nats_per_square: float

    def of_nodes(self, counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
        weights, moved = counts.sum(axis=1), shares[:, 1] - self.centre
        return self.nats_per_square * moved * (weights * moved - 2 * (counts[:, 1] - weights * self.centre))

    def beyond_counts(self, rows: Rows) -> float:
        assert rows.targets is not None
        return self.nats_per_square * math.fsum((rows.targets - self.centre) ** 2 * rows.weights)

    def least_entropy(self, strength: float) -> float:
        return -math.inf  # two rows can be far apart

    @property
    def without_errors(self) -> "SquaredLoss":
        return self


def loss_for(settings: SearchSettings, totals: np.ndarray) -> Loss:
    return (
        SquaredLoss(totals[1] / totals.sum(), settings.nats_per_square)
        if settings.nats_per_square
        else LogLoss()
    )
