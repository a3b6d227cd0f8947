"""A table that is ready to be learned from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from spark_cgdt.core import limits
from spark_cgdt.core.arrays import offsets
from spark_cgdt.core.data import resampling
from spark_cgdt.core.data.bagging import Bagging, ColumnSampler, drawn
from spark_cgdt.core.data.binner import Binner
from spark_cgdt.core.data.counting import CountTask, Probes, add_histograms, part_rows
from spark_cgdt.core.data.duplicates import Duplicates, RowSample, count_duplicates
from spark_cgdt.core.data.preparation import prepare, weigh_targets
from spark_cgdt.core.data.ranking import rank_columns
from spark_cgdt.core.data.store import BlockStore, MemoryStore, add_arrays
from spark_cgdt.core.errors import UnstableInputError
from spark_cgdt.core.kernels.records import OPEN_NODE, Routes
from spark_cgdt.core.model.importance import squares_between
from spark_cgdt.core.model.nodes import Nodes
from spark_cgdt.core.model.routing import lay_out, route
from spark_cgdt.core.model.sparse_counts import SparseCounts
from spark_cgdt.core.params import TreeParams
from spark_cgdt.core.profile.evidence import Evidence
from spark_cgdt.core.profile.profiler import Profile, Profiler
from spark_cgdt.core.profile.sampling import Sample
from spark_cgdt.core.table.rows import Rows
from spark_cgdt.core.table.schema import directions_of

_RECURRING = 2  # observations for each distinct row
_ROWS_WORTH_EXECUTORS = 5_000_000  # in all the trees of a forest
# Repeated rows matter to a sample if they are this fraction of its weight, or if it misses as much.
_SAMPLE_TOLERANCE = 0.02
# A tree that is grown on a sample has about a node for each row, and every node has a count for each class.
_MAX_ROWS_TIMES_CLASSES = 4_000_000


@dataclass(frozen=True, eq=False)
class Dataset:
    """Prepared once, it answers requests for counts at the nodes of any tree."""

    store: BlockStore
    binner: Binner
    profile: Profile
    evidence: Evidence
    root: np.ndarray  # the histogram of all rows
    # Without twins: the rows as scoring would bin them, and each feature's counts by bin and class.
    plain_store: BlockStore
    column_hists: Sequence[np.ndarray]
    sample: Sample | None
    sampler: ColumnSampler
    bagging: Bagging | None = None

    @classmethod
    def of(cls, store: BlockStore, profile: Profile, profiler: Profiler, n_threads: int) -> "Dataset":
        params, (binner, evidence), sample = (
            profiler.params,
            prepare(store, profile, profiler),
            profile.sample,
        )
        store = _cheapest_store(store, profile, binner, params, n_threads)
        if params.is_regression and profiler.needs_evidence and profiler.sampler:
            sample = resampling.resample(store, binner, profiler.sampler)
            binner, evidence = weigh_targets(sample, binner, profile, profiler)
        root = _count_root(store, binner, profile)
        column_hists = np.split(root, offsets(binner.n_bins)[1:-1])
        plain = cls(store, binner, profile, evidence, root, store, column_hists, sample, _all_columns(binner))
        # Where cells recur, a tree learns them one by one, and must find each in scoring where it left it.
        cells_recur = evidence.observations.sum() >= _RECURRING * len(evidence.observations)
        if params.splits == "binary" and params.initial_search_penalty and not cells_recur:
            directions = directions_of(profiler.spec.features, params)
            binner = replace(binner, rankings=rank_columns(store, binner, column_hists, directions))
        if not binner.rankings:
            return plain
        store = store.mapped(binner.binned)
        root = _count_root(store, binner, profile)
        return replace(plain, store=store, binner=binner, root=root, sampler=_all_columns(binner))

    @cached_property
    def totals(self) -> np.ndarray:
        """The weight of each class."""
        return self.root[: self.binner.n_bins[0]].sum(axis=0)

    @property
    def given_totals(self) -> np.ndarray:
        """The same by the rows' own weights, without class weights."""
        return self.totals / self.binner.weighting.factors

    @property
    def fitted_totals(self) -> np.ndarray:
        """The same as the model's probabilities have it."""
        return self.totals * self.binner.weighting.lifts

    @cached_property
    def class_rows(self) -> np.ndarray:
        if self.binner.label.categorical:
            return _class_rows(self.profile, self.binner)
        return self.totals * (self.profile.n_rows / self.totals.sum())

    @cached_property
    def sample_rows(self) -> Rows:
        """The sample as training sees rows, each with the weight of all its copies."""
        binner, sample = self.binner, self.sample
        assert sample is not None
        if binner.label.categorical:
            labels = sample.classes(binner.label.values)
            weights = sample.weights * binner.weighting.factors[labels]
            rows = Rows.from_columns(sample.bins(binner.features), labels, weights)
        else:
            rows = resampling.rows_of(sample, binner)
        return binner.with_twins(replace(rows, groups=sample.entities if sample.entities.any() else None))

    @property
    def max_sample_rows(self) -> int:
        return min(len(self.sample_rows), _MAX_ROWS_TIMES_CLASSES // self.binner.n_classes)

    @property
    def profile_sample(self) -> RowSample:
        """Distinct rows, drawn with equal probability within each class. It needs no pass over the table."""
        assert self.sample is not None
        indices = self.sample.first_rows(_MAX_ROWS_TIMES_CLASSES // self.binner.n_classes)
        return RowSample(self.sample_rows.take(indices), self.evidence.observations[indices])

    @property
    def representative_sample(self) -> RowSample:
        """A sample to measure quality on: the profile's, unless that may misrepresent repeated rows."""
        coverage = self.evidence.coverage
        rows = self.sample_rows
        estimated_weight = np.sum(rows.weights / coverage[rows.labels])
        relative_error = abs(estimated_weight / self.totals.sum() - 1)
        is_uniform = (
            self.evidence.observations.mean() < 1 + _SAMPLE_TOLERANCE and relative_error < _SAMPLE_TOLERANCE
        )
        return self.profile_sample if coverage.min() == 1 or is_uniform else self.duplicates.sample

    @cached_property
    def duplicates(self) -> Duplicates:
        """The table's identical rows. Counting them takes two passes."""
        relative_weight = self.evidence.estimate_observation_weight(self.sample_rows.hashes())
        observation_weight = self.binner.weighting.unit * relative_weight
        return count_duplicates(
            self.store, self.binner, self.profile.n_rows, observation_weight, self.max_sample_rows
        )

    def rows_in(self, counts: np.ndarray) -> np.ndarray:
        """Return about how many rows have each set of class counts."""
        return np.rint(counts @ (self.class_rows / self.totals.clip(min=1e-300))).clip(min=1)

    def count_bags(self) -> np.ndarray:
        """Return the class counts of each tree's rows."""
        if self.bagging is None:
            return self.totals[None]
        return self.store.reduce(
            "draw each tree's rows", partial(_count_bags, self.binner, self.bagging), add_arrays
        )

    def count(self, tree: Nodes, probes: Probes, expected: np.ndarray, depth: int) -> np.ndarray:
        """Return the histograms that `probes` ask for, in one pass. Their class counts are `expected`."""
        n_bins, label = self.binner.n_bins, f"count {len(expected):,} nodes at depth {depth}"
        task = CountTask(self.binner, self.bagging, self.sampler, lay_out(tree, n_bins), probes)
        hists = self.store.reduce(label, task, add_histograms).cells
        widths = n_bins[self.sampler.columns(probes.seeds)[:, :1]]
        of_first_column = np.arange(widths.max()) < widths
        if not np.array_equal(
            hists[:, : widths.max()].sum(axis=1, where=of_first_column[..., None]), expected
        ):
            raise UnstableInputError
        return hists

    def count_scored_rows(self, tree: Nodes) -> tuple[np.ndarray, np.ndarray]:
        """Route the rows as scoring would. Return each node's rows, and the class counts that stop there."""
        task = partial(_count_stops, self.binner, lay_out(tree, self.binner.n_bins))
        row_counts, counts = self.plain_store.reduce("count each leaf's rows", task, _add_stop_counts)
        return tree.with_descendants(row_counts), counts.to_dense()

    def unweighted_hists(self) -> list[np.ndarray]:
        """Return each feature's rows by bin, whatever their weights."""
        task = partial(_count_bins, replace(self.binner, rankings=()))
        return list(self.plain_store.reduce("count each bin's rows", task, add_arrays).values())

    def variances(self, tree: Nodes) -> np.ndarray:
        """Return the variance of the scaled target at each node."""
        weights = tree.counts.sum(axis=1)
        means, finer = tree.counts[:, 1] / weights, min(self.binner.weighting.finest, 2.0**-20)
        task = partial(_add_squares, self.binner, lay_out(tree, self.binner.n_bins), means, finer)
        within = self.store.reduce("measure each leaf's spread", task, add_arrays).sum(axis=0)
        return tree.with_descendants(within + squares_between(tree)) / weights


def _all_columns(binner: Binner) -> ColumnSampler:
    return ColumnSampler(binner.n_bins, len(binner.n_bins))


def _class_rows(profile: Profile, binner: Binner) -> np.ndarray:
    return np.array([profile.class_rows[label] for label in binner.label.values])


def _count_root(store: BlockStore, binner: Binner, profile: Profile) -> np.ndarray:
    leaf, n_bins = Nodes.leaves(np.ones((1, binner.n_classes))), binner.n_bins
    probes = Probes.of_leaves(np.zeros(1, OPEN_NODE), n_bins)
    task = CountTask(binner, None, _all_columns(binner), lay_out(leaf, n_bins), probes)
    root = store.reduce("count the root", task, add_histograms).cells[0]
    totals = root[: n_bins[0]].sum(axis=0)
    found, rows = (
        (totals, _class_rows(profile, binner)) if binner.label.categorical else (totals.sum(), profile.n_rows)
    )
    if not (found.all() if binner.weighted else np.array_equal(found, rows)):
        raise UnstableInputError
    return root


def _count_bins(binner: Binner, blocks: Iterator[Any]) -> dict[int, np.ndarray]:
    totals = {place: np.zeros(n_bins) for place, n_bins in enumerate(binner.n_bins)}
    for rows in binner.rows_of(blocks, part_rows(len(totals), 1)):
        for place, total in totals.items():
            total += np.bincount(rows.bins[:, place], minlength=len(total))
    return totals


def _count_bags(binner: Binner, bagging: Bagging, blocks: Iterator[Any]) -> np.ndarray:
    totals = np.zeros((len(bagging.seeds), binner.n_classes))
    parts = binner.rows_of(blocks, part_rows(len(binner.n_bins), len(totals)))
    for tree, rows, index in drawn(bagging, parts, range(len(totals))):
        totals[tree] += rows.totals(binner.n_classes, index)
    return totals


def _add_squares(
    binner: Binner, routes: Routes, means: np.ndarray, finer: float, blocks: Iterator[Any]
) -> np.ndarray:
    """Add up squared distances from the leaves' means in a coarse part and a fine one, both exactly."""
    totals, rounder = np.zeros((2, len(means))), binner.weighting.finest * 1.5 * 2.0**52
    for rows in binner.rows_of(blocks, max(len(means), part_rows(len(binner.n_bins), 1))):
        stops = route(routes, rows).astype(np.int64)
        # With few digits, a whole weight multiplies exactly, and so equals as many copies.
        left = ((rows.targets - means.take(stops)) ** 2).astype(np.float32).astype(np.float64)
        left *= 1.0 if rows.weights is None else rows.weights
        for total, own in zip(totals, (rounder, rounder * finer), strict=True):
            total += np.bincount(stops, part := (left + own) - own, len(means))
            left -= part
    return totals


def _count_stops(binner: Binner, routes: Routes, blocks: Iterator[Any]) -> tuple[np.ndarray, SparseCounts]:
    row_counts = np.zeros(len(routes.steps), np.int64)
    counts = np.zeros((len(row_counts), binner.n_classes))
    for rows in replace(binner, rankings=()).rows_of(blocks):
        node_ids = route(routes, binner.as_scored(rows))
        row_counts += np.bincount(node_ids, minlength=len(row_counts))
        counts += rows.counts_by(node_ids, *counts.shape)
    return row_counts, SparseCounts.from_counts(counts)


def _add_stop_counts(parts: Iterable[tuple[np.ndarray, SparseCounts]]) -> tuple[np.ndarray, SparseCounts]:
    row_counts, counts = zip(*parts, strict=True)
    return add_arrays(row_counts), SparseCounts.from_counts(add_arrays(part.to_dense() for part in counts))


def _collect(binner: Binner, blocks: Iterator[Any]) -> list[Rows]:
    return list(binner.rows_of(blocks))


def _chained(parts: Iterable[list[Rows]]) -> list[Rows]:
    return list(chain.from_iterable(parts))


def _cheapest_store(
    store: BlockStore, profile: Profile, binner: Binner, params: TreeParams, n_threads: int
) -> BlockStore:
    """Bring a small table into this process. Keep a large one as bins if that is worth a second copy."""
    n_bytes = profile.n_rows * binner.row_bytes
    needs_executors = profile.n_rows * (params.num_trees or 0) > _ROWS_WORTH_EXECUTORS
    if (
        not isinstance(store, MemoryStore)
        and not (needs_executors and store.parallelism > n_threads)
        and n_bytes <= limits.MAX_DRIVER_BYTES
        and (params.handoff_rows is None or profile.n_rows <= params.handoff_rows)
    ):
        return MemoryStore(
            store.reduce("collect a small table", partial(_collect, binner), _chained), n_threads
        )
    return store.mapped(binner.binned) if profile.n_bytes > 2 * n_bytes else store
