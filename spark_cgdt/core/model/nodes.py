"""Trees as flat arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from spark_cgdt.core.arrays import narrowest, offsets, spans
from spark_cgdt.core.errors import LimitError
from spark_cgdt.core.kernels.records import EXPLAINED_SPLITS, LINK, RIVAL
from spark_cgdt.core.limits import MAX_NODES, MAX_TREE_COUNTS
from spark_cgdt.core.model.sparse_counts import Counts, SparseCounts

_NODE_FIELDS = ("feature", "n_children", "n_runs", "penalty", "promise")
Graft = tuple[np.ndarray, "Nodes"]  # leaves, and the trees that are to replace them


def check_size(node_count: int, entry_count: int) -> None:
    """`entry_count` is the number of class counts that the nodes store."""
    if node_count > MAX_NODES or entry_count > MAX_TREE_COUNTS:
        limit = min(MAX_NODES, MAX_TREE_COUNTS * node_count // entry_count)
        raise LimitError(
            f"The model would pass the limit of {limit:,} nodes for its number of classes. "
            "Set maxDepth or minInstancesPerNode, prune with algorithm='auto', or grow fewer trees."
        )


@dataclass(frozen=True, eq=False)
class Nodes:
    """A tree, or several whose roots come first, in level order: a node's children are consecutive.

    A split is a table from bin to branch, kept as runs: bins from `run_start[i]` up to the next run's
    start take `run_branch[i]`. Branch -1 means that the row stops at the node, uncovered.
    """

    feature: np.ndarray  # -1 at leaves
    n_children: np.ndarray
    n_runs: np.ndarray
    stored_counts: Counts  # (node, class): training weight
    penalty: np.ndarray  # what the search for the node's split cost, in nats
    promise: np.ndarray  # what the lookahead expected of the split in two levels, in nats
    run_start: np.ndarray
    run_branch: np.ndarray
    why_node: np.ndarray  # the nodes that have a record in `why`, ascending
    why: np.ndarray  # (record, split) of RIVAL

    @classmethod
    def leaves(cls, counts: np.ndarray) -> "Nodes":
        n = len(counts)
        return cls(
            feature=np.full(n, -1, np.int32),
            n_children=np.zeros(n, np.int32),
            n_runs=np.zeros(n, np.int32),
            stored_counts=counts,
            penalty=np.zeros(n, np.float32),
            promise=np.zeros(n, np.float32),
            run_start=np.zeros(0, np.uint16),
            run_branch=np.zeros(0, np.int32),
            why_node=np.zeros(0, np.int64),
            why=np.zeros((0, EXPLAINED_SPLITS), RIVAL),
        )

    @classmethod
    def joined(cls, parts: Sequence["Nodes"]) -> "Nodes":
        """Return the parts' trees together, in their order."""
        linked, starts = _linked(parts)
        return linked.in_level_order(spans(starts[:-1], np.array([part.n_roots for part in parts])))

    def __len__(self) -> int:
        return len(self.feature)

    def __reduce__(self) -> tuple[Any, ...]:
        """Arrays travel in the narrowest types that hold them."""
        arrays = self.to_arrays().items()
        return _widened, ({name: (narrowest(array), array.dtype) for name, array in arrays},)

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {spec.name: getattr(self, spec.name) for spec in fields(self)}
        if self.is_sparse:
            counts = arrays.pop("stored_counts")
            arrays |= {spec.name: np.asarray(getattr(counts, spec.name)) for spec in fields(counts)}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> "Nodes":
        if "stored_counts" not in arrays:
            class_count = int(arrays["class_count"])
            counts = SparseCounts(arrays["lengths"], arrays["labels"], arrays["weights"], class_count)
            arrays = {**arrays, "stored_counts": counts}
        return cls(*(arrays[spec.name] for spec in fields(cls)))

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.stored_counts, SparseCounts)

    def to_sparse(self) -> "Nodes":
        return replace(self, stored_counts=SparseCounts.from_counts(self.stored_counts))

    @cached_property
    def counts(self) -> np.ndarray:
        """The dense counts. Those of a whole sparse forest may not fit in memory."""
        return _to_dense(self.stored_counts)

    def get_counts(self, node_ids: np.ndarray) -> np.ndarray:
        """Return the dense counts of some nodes."""
        return _to_dense(self.stored_counts.take(node_ids, axis=0))

    @cached_property
    def weights(self) -> np.ndarray:
        """The total training weight of each node."""
        counts = self.stored_counts
        return counts.sum_by_node(counts.weights) if isinstance(counts, SparseCounts) else counts.sum(axis=1)

    def count_classes(self) -> np.ndarray:
        """Return the number of classes that each node has training rows of."""
        counts = self.stored_counts
        return counts.lengths if isinstance(counts, SparseCounts) else np.count_nonzero(counts, axis=1)

    @property
    def n_roots(self) -> int:
        return int(self.first_child[0])

    def by_tree(self) -> list[np.ndarray]:
        """List the nodes under each root, in level order."""
        tree_of = np.arange(len(self))
        for level in self.levels[1:]:
            tree_of[level] = tree_of[self.parent[level]]
        order = np.argsort(tree_of.astype(np.uint16), kind="stable")
        return np.split(order, np.cumsum(np.bincount(tree_of))[:-1])

    def trees(self) -> Iterator["Nodes"]:
        """Yield each root's tree by itself."""
        return map(self.select_trees, self.by_tree())

    def select_trees(self, node_ids: np.ndarray) -> "Nodes":
        """Return the trees that consist of `node_ids`, which ascend."""
        runs = spans(self.first_run[node_ids], self.n_runs[node_ids])
        records = self._why_records[node_ids]
        explained = np.flatnonzero(records >= 0)
        return Nodes(
            **{name: getattr(self, name)[node_ids] for name in _NODE_FIELDS},
            stored_counts=self.stored_counts.take(node_ids, axis=0),
            run_start=self.run_start[runs],
            run_branch=self.run_branch[runs],
            why_node=explained,
            why=self.why[records[explained]],
        )

    @cached_property
    def _why_records(self) -> np.ndarray:
        """Each node's index in `why`, or -1."""
        records = np.full(len(self), -1, np.int32)
        records[self.why_node] = np.arange(len(self.why_node))
        return records

    @cached_property
    def first_child(self) -> np.ndarray:
        """Node i's children are `first_child[i]` up to `first_child[i + 1]`."""
        places = offsets(self.n_children)
        return places + (len(self) - places[-1])

    @cached_property
    def first_run(self) -> np.ndarray:
        return offsets(self.n_runs)

    @cached_property
    def parent(self) -> np.ndarray:
        """Each node's parent; -1 for a root."""
        return np.append(np.full(self.first_child[0], -1), np.repeat(np.arange(len(self)), self.n_children))

    @cached_property
    def levels(self) -> list[slice]:
        """The nodes at each depth."""
        levels = [slice(0, int(self.first_child[0]))]
        while levels[-1].stop < len(self):
            levels.append(slice(levels[-1].stop, int(self.first_child[levels[-1].stop])))
        return levels

    @cached_property
    def n_descendants(self) -> np.ndarray:
        return self.with_descendants(np.ones(len(self), np.int64)) - 1

    def with_descendants(self, values: np.ndarray) -> np.ndarray:
        """Return, for each node, the sum of the values at it and below it."""
        sums = values.copy()
        for inner, children, starts in self.upward():
            sums[inner] += np.add.reduceat(sums[children], starts)
        return sums

    def upward(self) -> Iterator[tuple[np.ndarray, slice, np.ndarray]]:
        """From the deepest level up, yield the inner nodes, their children and where each one's start."""
        for level, below in zip(self.levels[-2::-1], self.levels[:0:-1], strict=True):
            inner = level.start + np.flatnonzero(self.n_children[level])
            yield inner, below, self.first_child[inner] - below.start

    def runs_of(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        runs = slice(self.first_run[node], self.first_run[node + 1])
        return self.run_start[runs], self.run_branch[runs]

    def _links(self, first_node: int = 0, first_run: int = 0) -> np.ndarray:
        links = np.empty(len(self), LINK)
        for name in _NODE_FIELDS:
            links[name] = getattr(self, name)
        links["first_child"] = self.first_child[:-1] + first_node
        links["first_run"] = self.first_run[:-1] + first_run
        return links

    def keeping(self, splits: np.ndarray) -> "Nodes":
        """Return the tree in which the nodes not marked in `splits` are leaves."""
        links = self._links()
        for name in ("n_children", "n_runs", "penalty"):
            links[name] *= splits
        cut = LinkedNodes(
            links, [self.stored_counts], self.run_start, self.run_branch, self.why_node, self.why
        )
        return cut.in_level_order(np.arange(self.n_roots))

    def grafted(self, grafts: Sequence[Graft]) -> "Nodes":
        """Return the tree with each list of leaves replaced by the trees that come with it."""
        check_size(
            len(self) + sum(len(trees) - len(leaves) for leaves, trees in grafts),
            self.stored_counts.size + sum(trees.stored_counts.size for _, trees in grafts),
        )
        linked, starts = _linked([self, *(trees for _, trees in grafts)])
        links, place = linked.links, np.arange(starts[-1])
        for (leaves, _), start in zip(grafts, starts[1:], strict=False):
            links[leaves], place[start : start + len(leaves)] = links[start : start + len(leaves)], leaves
        return replace(linked, why_node=place[linked.why_node]).in_level_order(np.arange(self.n_roots))


def _to_dense(counts: Counts) -> np.ndarray:
    return counts.to_dense() if isinstance(counts, SparseCounts) else counts


def _widened(arrays: dict[str, tuple[np.ndarray, np.dtype]]) -> Nodes:
    return Nodes.from_arrays(
        {name: array.astype(dtype, copy=False) for name, (array, dtype) in arrays.items()}
    )


def _linked(parts: Sequence[Nodes]) -> tuple["LinkedNodes", np.ndarray]:
    """Return the parts one after another, and where each one's nodes start."""
    starts, run_starts = (
        offsets(np.array([len(getattr(part, name)) for part in parts])) for name in ("feature", "run_start")
    )
    linked = LinkedNodes(
        np.concatenate(list(map(Nodes._links, parts, starts, run_starts))),
        counts=[part.stored_counts for part in parts],
        why_node=np.concatenate([part.why_node + start for part, start in zip(parts, starts, strict=False)]),
        **{
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("run_start", "run_branch", "why")
        },
    )
    return linked, starts


@dataclass(frozen=True, eq=False)
class LinkedNodes:
    """Nodes in any order, each with the places of its children and its runs."""

    links: np.ndarray
    counts: Sequence[Counts]  # in parts: with many classes they are too large to be joined first
    run_start: np.ndarray
    run_branch: np.ndarray
    why_node: np.ndarray
    why: np.ndarray

    def in_level_order(self, roots: np.ndarray) -> Nodes:
        """Return what can be reached from `roots`."""
        levels = [roots]
        while len(levels[-1]):
            levels.append(spans(self.links["first_child"][levels[-1]], self.links["n_children"][levels[-1]]))
        order = np.concatenate(levels)
        arrays = {name: self.links[name][order] for name in _NODE_FIELDS}
        arrays["feature"][arrays["n_children"] == 0] = -1
        runs = spans(self.links["first_run"][order], arrays["n_runs"])
        new_place = np.full(len(self.links), -1)
        new_place[order] = np.arange(len(order))
        why_node = new_place[self.why_node]
        explained = np.flatnonzero((why_node >= 0) & (self.links["n_children"][self.why_node] > 0))
        explained = explained[np.argsort(why_node[explained])]
        return Nodes(
            **arrays,
            stored_counts=self._counts(order, new_place),
            run_start=self.run_start[runs],
            run_branch=self.run_branch[runs],
            why_node=why_node[explained],
            why=self.why[explained],
        )

    def _counts(self, order: np.ndarray, new_place: np.ndarray) -> Counts:
        dense_parts = [part for part in self.counts if isinstance(part, np.ndarray)]
        if len(dense_parts) < len(self.counts):
            return SparseCounts.concatenate(list(map(SparseCounts.from_counts, self.counts))).take(order)
        counts = dense_parts[0].take(order, axis=0, mode="clip")
        parts_places = np.split(new_place, np.cumsum(list(map(len, dense_parts))))
        for part, places in zip(dense_parts[1:], parts_places[1:], strict=False):
            counts[places[places >= 0]] = part[places >= 0]
        return counts
