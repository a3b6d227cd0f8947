"""Counts identical rows over the whole table, and draws a sample that represents them by weight.

The profile's sample takes distinct rows with equal probability, so it can miss a row that occurs a million
times. Here row hashes are shuffled and their weights summed exactly. That gives the observation counts that
bootstrap sampling needs, and a priority sample (Duffield, Lund and Thorup, 2007) for quality estimates.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from spark_cgdt.core.arrays import offsets
from spark_cgdt.core.data.binner import Binner
from spark_cgdt.core.data.store import BlockStore
from spark_cgdt.core.errors import UnstableInputError
from spark_cgdt.core.profile.hashing import places_of
from spark_cgdt.core.profile.sampling import compute_class_capacity
from spark_cgdt.core.table.dictionaries import numbered
from spark_cgdt.core.table.rows import Rows, mixed
from spark_cgdt.core.table.weights import Weighting

# Hashes are summed in shards of about this many rows. The shard count must not depend on the cluster.
_SHARD_ROWS = 2_000_000
# With more repeated rows than this, a leaf outweighs each of the others at least 50 times.
_MAX_REPEATED_ROWS = 1_000_000
_MIN_CLASS_CAPACITY = 2


@dataclass(frozen=True, eq=False)
class RowSample:
    """Distinct rows whose weights are, within each class, proportional to the weight that they represent."""

    rows: Rows
    observations: np.ndarray  # (row): the number of independent observations, at least 1

    def subsample(self, size: int, weighting: Weighting) -> "RowSample":
        """Return a priority sample of about `size` of these rows."""
        rows = self.rows
        assert rows.weights is not None
        if len(rows) <= size:
            return self
        # The hashes of sampled rows are no longer uniform, so they are mixed again.
        counts = RowCounts(mixed(rows.compute_identity_hashes(), rows.labels), rows.labels, rows.weights)
        indices, thresholds = _sample_by_priority(counts, int(rows.labels.max()) + 1, size)
        rows = rows.take(indices)
        row_thresholds = thresholds[rows.labels]
        return _reweight(RowSample(rows, self.observations[indices]), row_thresholds, thresholds, weighting)


@dataclass(frozen=True, eq=False)
class RowCounts:
    """The total weight of the rows that have each identity hash."""

    hashes: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.hashes)

    @classmethod
    def concatenate(cls, parts: Sequence["RowCounts"]) -> "RowCounts":
        return cls(
            np.concatenate([part.hashes for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.weights for part in parts]),
        )

    def take(self, indices: np.ndarray) -> "RowCounts":
        return RowCounts(self.hashes[indices], self.labels[indices], self.weights[indices])

    def sum_duplicates(self) -> "RowCounts":
        codes = numbered(self.hashes)
        weights = np.bincount(codes, self.weights)
        if len(weights) == len(self):
            return self
        representatives = np.empty(len(weights), np.int64)
        representatives[codes] = np.arange(len(codes))
        return replace(self.take(representatives), weights=weights)


@dataclass(frozen=True, eq=False)
class _ShardSummary:
    repeated: RowCounts
    sampled: RowCounts  # with their true weights
    thresholds: np.ndarray  # (class): the highest priority that was not sampled, or 0


@dataclass(frozen=True, eq=False)
class Duplicates:
    """The rows that are several observations, and a sample of all rows."""

    hashes: np.ndarray
    observations: np.ndarray  # (hash): at least 2
    sample: RowSample


def count_duplicates(
    store: BlockStore, binner: Binner, row_count: int, observation_weight: float, sample_size: int
) -> Duplicates:
    """Identical rows are one observation for each `observation_weight` of their total weight."""
    shard_count = math.ceil(row_count / _SHARD_ROWS)
    summarize = partial(
        _summarize_shard,
        class_count=binner.n_classes,
        min_repeated_weight=1.5 * observation_weight,
        max_repeated_rows=_MAX_REPEATED_ROWS // shard_count,
        sample_size=math.ceil(sample_size / shard_count),
    )
    shard_rows = partial(_shard_rows, binner, shard_count)
    summaries = store.exchange("count identical rows", shard_count, shard_rows, summarize)
    repeated = RowCounts.concatenate([summary.repeated for summary in summaries])
    observations = np.rint(repeated.weights / observation_weight)
    return Duplicates(
        repeated.hashes, observations, _build_sample(store, binner, summaries, observation_weight)
    )


def _shard_rows(binner: Binner, shard_count: int, blocks: Iterator[Any]) -> Iterator[tuple[int, RowCounts]]:
    for rows in binner.rows_of(blocks):
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        counts = RowCounts(rows.compute_identity_hashes(), rows.labels, weights).sum_duplicates()
        shards = (counts.hashes % np.uint64(shard_count)).astype(np.min_scalar_type(shard_count))
        order = np.argsort(shards, kind="stable")
        for shard, indices in enumerate(np.split(order, np.cumsum(np.bincount(shards))[:-1])):
            if len(indices):
                yield shard, counts.take(indices)


def _summarize_shard(
    parts: list[RowCounts],
    class_count: int,
    min_repeated_weight: float,
    max_repeated_rows: int,
    sample_size: int,
) -> _ShardSummary:
    counts = RowCounts.concatenate(parts).sum_duplicates()
    repeated = counts.take(np.flatnonzero(counts.weights >= min_repeated_weight))
    if len(repeated) > max_repeated_rows:
        heaviest_first = np.lexsort((repeated.hashes, -repeated.weights))
        repeated = repeated.take(heaviest_first[:max_repeated_rows])
    indices, thresholds = _sample_by_priority(counts, class_count, sample_size)
    return _ShardSummary(repeated, counts.take(indices), thresholds)


def _sample_by_priority(counts: RowCounts, class_count: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """List each class's rows with the highest weight / uniform(0, 1), and each class's threshold."""
    priorities = counts.weights * 2.0**64 / (counts.hashes + 1.0)
    class_sizes = np.bincount(counts.labels, minlength=class_count)
    capacity = max(compute_class_capacity(class_sizes, size), _MIN_CLASS_CAPACITY)
    priorities_by_class = priorities[np.argsort(counts.labels, kind="stable")]
    starts = offsets(class_sizes)
    thresholds = np.zeros(class_count)
    for label in np.flatnonzero(class_sizes > capacity):
        class_priorities = priorities_by_class[starts[label] : starts[label + 1]]
        thresholds[label] = np.partition(class_priorities, -capacity - 1)[-capacity - 1]
    return np.flatnonzero(priorities > thresholds[counts.labels]), thresholds


def _build_sample(
    store: BlockStore, binner: Binner, summaries: Sequence[_ShardSummary], observation_weight: float
) -> RowSample:
    sampled = RowCounts.concatenate([summary.sampled for summary in summaries])
    row_thresholds = np.concatenate([summary.thresholds[summary.sampled.labels] for summary in summaries])
    class_thresholds = np.max([summary.thresholds for summary in summaries], axis=0)
    order = np.argsort(sampled.hashes)
    sampled = sampled.take(order)
    select = partial(_select_rows, binner, sampled.hashes)
    rows = store.reduce("collect the sampled rows", select, _merge_distinct_rows)
    if rows is None or len(rows) != len(sampled):
        raise UnstableInputError
    sample = RowSample(replace(rows, weights=sampled.weights), sampled.weights / observation_weight)
    return _reweight(sample, row_thresholds[order], class_thresholds, binner.weighting)


def _reweight(
    sample: RowSample, row_thresholds: np.ndarray, class_thresholds: np.ndarray, weighting: Weighting
) -> RowSample:
    """Give a priority sample the weights and observations of a uniformly downsampled table.

    max(weight, threshold) is an unbiased estimate of the weight that a sampled row represents. Without the
    scaling, a tree that is grown on the sample would take a single row for many observations.
    """
    rows = sample.rows
    assert rows.weights is not None
    sampling_rates = (weighting.unit / np.maximum(class_thresholds, weighting.unit))[rows.labels]
    weights = weighting.rounded(np.maximum(rows.weights, row_thresholds) * sampling_rates)
    observations = np.rint(sample.observations * sampling_rates).clip(min=1)
    return RowSample(replace(rows, weights=weights), observations)


def _select_rows(binner: Binner, hashes: np.ndarray, blocks: Iterator[Any]) -> Rows | None:
    def select(rows: Rows) -> Rows:
        indices = places_of(rows.compute_identity_hashes().view(np.int64), hashes.view(np.int64))
        return rows.take(np.flatnonzero(indices < len(hashes)))

    return _merge_distinct_rows(map(select, binner.rows_of(blocks)))


def _merge_distinct_rows(parts: Iterable[Rows | None]) -> Rows | None:
    """Return one row per identity hash, in hash order. Among nearly equal targets, the smallest is kept."""
    merged = None
    for part in filter(None, parts):
        rows = part if merged is None else Rows.joined([merged, part])
        if rows.targets is not None:
            rows = rows.take(np.argsort(rows.targets))
        _, first_indices = np.unique(rows.compute_identity_hashes(), return_index=True)
        merged = rows.take(first_indices)
    return merged
