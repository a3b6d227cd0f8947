"""Hands small nodes' rows to one place each, to grow their subtrees there.

A forest whose table fits in a task is handed off at its roots, and each task gets the table once.
"""

import heapq
import itertools
import math
from functools import cached_property, partial

import numpy as np

from spark_cgdt.core import limits
from spark_cgdt.core.arrays import offsets
from spark_cgdt.core.data.bagging import Bags
from spark_cgdt.core.data.dataset import Dataset
from spark_cgdt.core.data.store import MemoryStore, OnGroup, ToGroups
from spark_cgdt.core.errors import UnstableInputError
from spark_cgdt.core.grow.finishing import Finisher, Pruner, compiled_kernel
from spark_cgdt.core.grow.frontier import Frontier
from spark_cgdt.core.grow.pieces import Scatter, gather, gather_table, to_every_group
from spark_cgdt.core.kernels.records import SearchSettings
from spark_cgdt.core.model.nodes import Graft, Nodes
from spark_cgdt.core.model.routing import lay_out
from spark_cgdt.core.params import TreeParams
from spark_cgdt.core.table.rows import Rows
from spark_cgdt.core.threads import in_threads

_ROWS_WORTH_SHARING = 20_000
_SHALLOW = 14  # a subtree of fewer levels has few nodes, whatever its rows
_PASSES_PER_SHUFFLE = 5
_SHARE_OF_A_CORE = 2 / 3  # nodes of this part of a core's rows can be dealt out evenly
_QUICK_SHARE = 1.3  # where subtrees grow quickly, a core that waits costs less than another pass
# A forest is handed off in waves, after each of which it reports and saves its progress. These are a core's
# rows in a wave: in this process, where a wave costs nothing; and in a task that first has to get them.
_WAVE_ROWS_AT_HAND, _WAVE_ROWS_OF_WHOLE_TREES, _WAVE_ROWS = 3_000_000, 65_000_000, 20_000_000


class HandOff:
    def __init__(self, dataset: Dataset, params: TreeParams, pruner: Pruner | None) -> None:
        self._dataset, self._pruner, store, binner = dataset, pruner, dataset.store, dataset.binner
        n_rows, self._at_hand = dataset.profile.n_rows, isinstance(store, MemoryStore)
        # A deep subtree has about a node for each row, with a count for each class. A forest's are bounded.
        is_small = (params.max_depth or _SHALLOW) < _SHALLOW or dataset.bagging
        counts_bytes = 0 if is_small else 8 * binner.n_classes
        fitting = max(1, limits.MAX_HANDOFF_BYTES // max(binner.row_bytes, counts_bytes))
        is_quick = is_small and params.lookahead == "none" and not self._at_hand
        share = _QUICK_SHARE if is_quick else _SHARE_OF_A_CORE
        even = max(_ROWS_WORTH_SHARING, int(share * n_rows / store.parallelism))
        self._node_rows = min(fitting, even) if params.handoff_rows is None else params.handoff_rows
        if (
            params.handoff_rows is None
            and not self._at_hand
            and _levels_cost_less(dataset, params, self._node_rows)
        ):
            self._node_rows = 0
        self._task_rows = min(fitting, even) if self._at_hand else fitting
        fits = self._at_hand or n_rows * binner.row_bytes <= limits.MAX_WHOLE_TABLE_BYTES
        is_allowed = params.handoff_rows is None or params.handoff_rows >= n_rows
        self._grows_whole_trees = dataset.bagging is not None and fits and is_allowed

    def takes(self, counts: np.ndarray) -> np.ndarray:
        """Mark the nodes that are small enough."""
        return (self._dataset.rows_in(counts) <= self._node_rows) | self._grows_whole_trees

    def next_wave(self, parked: Frontier) -> np.ndarray:
        """Mark the nodes of the trees that are to be finished next."""
        trees, n_rows = np.unique(parked.records["tree"]), self._dataset.profile.n_rows
        cores = self._dataset.store.parallelism
        if self._grows_whole_trees:
            n_trees = cores * max(
                1, (_WAVE_ROWS_AT_HAND if self._at_hand else _WAVE_ROWS_OF_WHOLE_TREES) // n_rows
            )
        else:
            n_trees = max(1, cores * (_WAVE_ROWS_AT_HAND if self._at_hand else _WAVE_ROWS) // n_rows)
        return np.isin(parked.records["tree"], trees[:n_trees])

    def finish(self, settings: SearchSettings, tree: Nodes, roots: Frontier) -> list[Graft]:
        # A fit that resumes may have begun with another hand-off.
        if self._grows_whole_trees and roots.depth == 0:
            return self._finish_trees(self._finisher(settings, tree, roots))
        store, binner, rows = self._dataset.store, self._dataset.binner, self._dataset.rows_in(roots.counts)
        n_rounds = -(-int(rows.sum()) // (self._task_rows * store.parallelism))
        n_groups = min(len(roots), n_rounds * store.parallelism)
        group = _deal(rows, n_groups)
        roots, first_root = roots[np.argsort(group, kind="stable")], offsets(np.bincount(group))
        scatter = Scatter(
            binner, self._dataset.bagging, lay_out(tree, binner.n_bins), roots.records, first_root
        )
        work = partial(gather, self._finisher(settings, tree, roots))
        return self._exchange(f"finish {len(roots):,} subtrees", n_groups, scatter, work)

    def _finish_trees(self, finisher: Finisher) -> list[Graft]:
        dataset, n_trees = self._dataset, len(finisher.roots)
        if self._at_hand:
            return in_threads(
                partial(finisher.finish_tree, self._bags), range(n_trees), dataset.store.parallelism
            )
        assert dataset.bagging is not None
        n_groups = min(n_trees, dataset.store.parallelism)
        work = partial(gather_table, finisher, dataset.binner, dataset.bagging, n_groups)
        return self._exchange(f"grow {n_trees:,} trees", n_groups, partial(to_every_group, n_groups), work)

    @cached_property
    def _bags(self) -> Bags:
        store, binner, bagging = self._dataset.store, self._dataset.binner, self._dataset.bagging
        assert isinstance(store, MemoryStore)
        assert bagging is not None
        return bagging.bags(Rows.joined(in_threads(binner.binned, store.blocks, store.parallelism)))

    def _finisher(self, settings: SearchSettings, tree: Nodes, roots: Frontier) -> Finisher:
        smoothed = self._pruner.smooth(tree)[roots.ids] if self._pruner else None
        machine_code = compiled_kernel(settings, roots.counts.shape[1])
        return Finisher(settings, roots, self._pruner, smoothed, machine_code, tree.is_sparse)

    def _exchange(
        self, label: str, n_groups: int, scatter: ToGroups, work: OnGroup[list[Graft]]
    ) -> list[Graft]:
        results = self._dataset.store.exchange(label, n_groups, scatter, work)
        if len(results) < n_groups:
            raise UnstableInputError
        return list(itertools.chain.from_iterable(results))


def _levels_cost_less(dataset: Dataset, params: TreeParams, node_rows: int) -> bool:
    """Whether so few levels would be left at the hand-off that passes finish them sooner than a shuffle."""
    if params.max_depth is None or params.splits != "binary" or params.lookahead != "none" or dataset.bagging:
        return False
    levels_left = params.max_depth - math.log2(dataset.profile.n_rows / node_rows)
    return (
        levels_left <= _PASSES_PER_SHUFFLE
        and dataset.root.nbytes << params.max_depth <= params.max_memory_in_mb << 20
    )


def _deal(sizes: np.ndarray, n_groups: int) -> np.ndarray:
    """Return a group for each item, giving the largest one left to the lightest group."""
    loads = [(0.0, group) for group in range(n_groups)]
    groups = np.zeros(len(sizes), np.int64)
    for item in np.argsort(-sizes).tolist():
        load, groups[item] = loads[0]
        heapq.heapreplace(loads, (load + sizes[item], loads[0][1]))
    return groups
