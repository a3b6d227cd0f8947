"""Turns blocks into rows of bins, once the whole table's bins are known."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spark_cgdt.core.data.bit_fields import CodeTables
from spark_cgdt.core.data.blocks import Block
from spark_cgdt.core.errors import UnstableInputError
from spark_cgdt.core.table.features import MISSING_BIN, Feature
from spark_cgdt.core.table.rows import Rows, bin_type
from spark_cgdt.core.table.weights import Weighting

RANK_FOLDS = 5
COARSEST_TARGET = 2.0**-31  # the step of a large table's scaled targets, which so fit in 32 bits


@dataclass(frozen=True, eq=False)
class Ranking:
    """A twin of the feature at `source`, whose bins are the ranks of that feature's bins."""

    source: int
    label: int  # the class whose share rises with the rank
    by_fold: np.ndarray  # (fold, bin): for training, by the other folds' rows
    final: np.ndarray  # (bin): for scoring, by all rows
    n_bins: int
    pooled: np.ndarray  # (bin): the feature's own bin in training, where rare categories are one


def folds_of(rows: Rows) -> np.ndarray:
    """Deal rows without twins into folds. Copies share one, and so do the rows of an entity."""
    hashes = (rows.hashes() >> np.uint64(32)).astype(np.uint32)
    return (hashes if rows.groups is None else np.where(rows.groups, rows.groups, hashes)) % np.uint32(
        RANK_FOLDS
    )


@dataclass(frozen=True, eq=False)
class Binner:
    """A row has a bin for each feature, and then one for each ranking."""

    features: tuple[Feature, ...]
    label: Feature  # its values are the classes, or the ends of the target's range
    weighting: Weighting
    weighted: bool
    rankings: tuple[Ranking, ...] = ()

    @cached_property
    def n_bins(self) -> np.ndarray:
        n_bins = np.array([one.n_bins for part in (self.features, self.rankings) for one in part])
        for ranking in self.rankings:
            n_bins[ranking.source] = ranking.pooled[-1] + 1
        return n_bins

    @property
    def n_classes(self) -> int:
        return len(self.label.values) if self.label.categorical else 2

    @property
    def row_bytes(self) -> int:
        """The size of an encoded row: its bins, its label, its weight and its target."""
        bins = len(self.n_bins) * np.dtype(bin_type(self.n_bins.max())).itemsize
        return bins + 2 + 8 * self.weighted + 8 * (not self.label.categorical)

    def binned(self, block: Block | Rows) -> Rows:
        return next(self.rows_of([block]))

    def rows_of(self, blocks: Iterable[Block | Rows], most_rows: int | None = None) -> Iterator[Rows]:
        """Yield each block's rows, whole or `most_rows` at a time."""
        for block in blocks:
            parts = [block] if isinstance(block, Rows) else self._binned(block, most_rows or len(block.codes))
            yield from map(self.with_twins, parts)

    def with_twins(self, rows: Rows) -> Rows:
        if rows.bins.shape[1] == len(self.n_bins):
            return rows
        bins: np.ndarray = np.empty((len(rows), len(self.n_bins)), bin_type(self.n_bins.max()))
        folds = folds_of(rows)
        bins[:, : len(self.features)] = rows.bins
        for twin, ranking in enumerate(self.rankings, len(self.features)):
            bins[:, twin] = ranking.by_fold[folds, rows.bins[:, ranking.source]]
            bins[:, ranking.source] = ranking.pooled[rows.bins[:, ranking.source]]
        return replace(rows, bins=bins)

    def as_scored(self, rows: Rows) -> Rows:
        """Return rows that lack twins with the ranks that scoring gives them."""
        bins = self.with_twins(rows).bins
        for twin, ranking in enumerate(self.rankings, len(self.features)):
            bins[:, twin] = ranking.final[rows.bins[:, ranking.source]]
        return replace(rows, bins=bins)

    def with_final_ranks(self, rows: Rows) -> Rows:
        """Replace out-of-fold ranks by those of scoring, except for rare categories, which share a bin."""
        bins = rows.bins.copy()
        for index, ranking in enumerate(self.rankings, len(self.features)):
            _, first_bins, bin_counts = np.unique(ranking.pooled, return_index=True, return_counts=True)
            pooled_bins = bins[:, ranking.source]
            final_ranks = ranking.final[first_bins[pooled_bins]]
            bins[:, index] = np.where(bin_counts[pooled_bins] == 1, final_ranks, bins[:, index])
        return replace(rows, bins=bins)

    def _binned(self, block: Block, most_rows: int) -> Iterator[Rows]:
        columns = zip((*self.features, self.label), block.values, block.is_raw, strict=True)
        *tables, class_table = (
            np.append(np.uint16(MISSING_BIN), np.uint16(1) if is_raw else feature.bins_of_values(values))
            for feature, values, is_raw in columns
        )
        bin_tables, classes = CodeTables.joined(tables), CodeTables.joined([class_table - np.uint16(1)])
        features, label = block.codes.columns(slice(-1)), block.codes.columns(slice(-1, None))
        dtype = bin_type(max(feature.n_bins for feature in self.features))
        for start in range(0, len(block.codes), most_rows):
            n_rows = min(most_rows, len(block.codes) - start)
            some = slice(start, start + n_rows)
            bins: np.ndarray = np.empty((n_rows, len(tables)), dtype)
            labels = np.empty(n_rows, np.uint16)
            features.unpack(bin_tables, bins, start)
            for place in np.flatnonzero(block.is_raw[:-1]):
                bins[:, place] *= self.features[place].bins_of_values(block.values[place][some])
            label.unpack(classes, labels[:, None], start)
            if labels.max() >= self.n_classes:
                raise UnstableInputError
            weights, groups = (None if one is None else one[some] for one in (block.weights, block.groups))
            targets = None if self.label.categorical else self._scaled(block.values[-1][some])
            weights = self.weighting.apply(weights, labels)
            yield Rows(bins, labels, weights, groups, targets, quantum=self.weighting.finest)

    def _scaled(self, targets: np.ndarray) -> np.ndarray:
        low, high = self.label.values[0], self.label.values[-1]
        quantum = min(self.weighting.finest, COARSEST_TARGET)
        if targets.min() < low or targets.max() > high:
            raise UnstableInputError
        steps = targets - low
        steps /= high - low or 1.0
        steps /= quantum
        return np.multiply(np.rint(steps, out=steps), quantum, out=steps)
