"""Deals the table's sample into folds, so that no observation is on both sides."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from spark_cgdt.core.data.dataset import Dataset
from spark_cgdt.core.data.duplicates import RowSample
from spark_cgdt.core.grow.frontier import Frontier
from spark_cgdt.core.grow.subtrees import grow_subtrees
from spark_cgdt.core.kernels.records import SearchSettings
from spark_cgdt.core.model.nodes import Nodes
from spark_cgdt.core.profile.sampling import entity_hashes
from spark_cgdt.core.table.dictionaries import numbered
from spark_cgdt.core.table.rows import Rows

FOLDS = 5
# However large the table, the sample's first levels must look as widely as the table's do.
_MOST_SHARE_TO_WIDEN = 1 / 30
# Without this share of the targets at each end, a far-off one lies beyond so many times the others' range.
_TRIMMED, _FAR, _FEWEST_TO_TRIM = 0.005, 50, 4


def assign_folds(
    labels: np.ndarray,
    observations: np.ndarray,
    groups: np.ndarray | None,
    fold_count: int,
    random: np.random.RandomState,
) -> Iterator[np.ndarray]:
    """Yield, for each fold, the fraction of each distinct row that is held out.

    `groups` are codes from 0. A group stays in one fold, and so do the copies of one observation.
    """
    if groups is not None:
        row_folds = (random.permutation(groups.max() + 1) % fold_count)[groups]
        yield from ((row_folds == fold).astype(float) for fold in range(fold_count))
        return
    # Assigning class after class stratifies the folds.
    ranks = np.empty(len(labels), np.int64)
    shuffled = random.permutation(len(labels))
    ranks[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels))
    # Each further observation of a row gets a random fold.
    observation_counts = np.minimum(observations, 2.0**62).astype(np.int64)
    unassigned = observation_counts - 1
    for fold in range(fold_count):
        assigned = random.binomial(unassigned, 1 / (fold_count - fold))
        unassigned = unassigned - assigned
        yield (assigned + (ranks % fold_count == fold)) / observation_counts


class Folds:
    def __init__(self, dataset: Dataset, sample: RowSample, grouped: bool, seed: int) -> None:
        rows, kept = sample.rows, sample.rows.index
        low, high = _fences(rows)
        self.has_far_targets = has_far_targets(rows)
        if rows.targets is not None:
            kept = kept[(rows.targets >= low) & (rows.targets <= high)]
        self.rows, self._weighting, self._seed = rows.take(kept), dataset.binner.weighting, seed
        self._observations = sample.observations[kept]
        self._groups = numbered(entity_hashes(self.rows.hashes(), self.rows.groups)) if grouped else None
        # The sample favours rare classes, so each of its rows tells so many times what one of the table does.
        ratio = _impurity(np.bincount(rows.labels, rows.weights)) / (_impurity(dataset.totals) or 1)
        self.enrichment = max(1.0, float(f"{ratio:.2g}"))

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[np.ndarray]:
        """Yield the fraction of each row that is held out, with a new assignment after every FOLDS folds."""
        random = np.random.RandomState(self._seed % 2**32)  # its stream, unlike a Generator's, is frozen
        while True:
            yield from assign_folds(self.rows.labels, self._observations, self._groups, FOLDS, random)

    def grow_without(self, held_out: np.ndarray, settings: SearchSettings) -> tuple[Nodes, Rows] | None:
        """Return a tree that is grown on all but a fold, and the fold's rows. None if either is empty."""
        training, testing = self.part(1 - held_out), self.part(held_out)
        if len(training) == 0 or len(testing) == 0:
            return None
        root, sizes = Frontier.roots(training.totals(len(settings.lifts))), np.array([len(training)])
        to_widen = min(settings.min_weight_to_widen, root.counts.sum() * _MOST_SHARE_TO_WIDEN)
        own = settings._replace(min_weight_to_explain=np.inf, min_weight_to_widen=to_widen)
        return grow_subtrees(own, training, training.index, sizes, root, {}), testing

    def part(self, shares: np.ndarray) -> Rows:
        """Return so much of each row."""
        rows = replace(self.rows, weights=self._weighting.rounded(self.rows.weights * shares))
        return rows.take(np.flatnonzero(shares > 0))


def has_far_targets(rows: Rows) -> bool:
    low, high = _fences(rows)
    return low > 0 or high < 1


def _fences(rows: Rows) -> tuple[float, float]:
    """Return the bounds past which a target is far off: one such would decide any comparison of errors."""
    values = np.unique(np.zeros(0) if rows.targets is None else rows.targets)
    if len(values) < _FEWEST_TO_TRIM:
        return 0.0, 1.0
    n_trimmed = max(1, round(len(values) * _TRIMMED))
    low, high = values[n_trimmed], values[-1 - n_trimmed]
    return low - _FAR * (high - low), high + _FAR * (high - low)


def _impurity(totals: np.ndarray) -> float:
    return float(1 - ((totals / totals.sum()) ** 2).sum())
