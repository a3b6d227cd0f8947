"""What runs where a hand-off's rows arrive."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from spark_cgdt.core.data.bagging import Bags
from spark_cgdt.core.errors import UnstableInputError
from spark_cgdt.core.grow.frontier import Frontier
from spark_cgdt.core.grow.subtrees import grow_subtrees
from spark_cgdt.core.kernels import cache, subtree
from spark_cgdt.core.kernels.records import SearchSettings
from spark_cgdt.core.model.nodes import Graft, Nodes
from spark_cgdt.core.table.rows import Rows


class Pruner(Protocol):
    def smooth(self, nodes: Nodes) -> np.ndarray: ...

    def prune(self, nodes: Nodes, roots: np.ndarray | None) -> Nodes: ...


@dataclass(frozen=True, eq=False)
class Finisher:
    """Grows and prunes the subtrees of some of `roots`."""

    settings: SearchSettings
    roots: Frontier
    pruner: Pruner | None
    smoothed: np.ndarray | None  # the roots' shares
    machine_code: dict[str, bytes]
    stores_sparsely: bool
    grown: dict[int, int] = field(default_factory=dict)

    def finish(self, some: slice, rows: Rows, index: np.ndarray, sizes: np.ndarray) -> Graft:
        """`index` lists `sizes[i]` rows for each root."""
        cache.receive(self.machine_code)
        roots = self.roots[some]
        for counts, own in zip(roots.counts, np.split(index, np.cumsum(sizes)), strict=False):
            if not np.array_equal(rows.totals(len(counts), own), counts):
                raise UnstableInputError
        subtrees = grow_subtrees(self.settings, rows, index, sizes, roots, self.grown)
        # Here, or the driver would have to hold them all unpruned.
        if self.pruner and self.smoothed is not None:
            subtrees = self.pruner.prune(subtrees, self.smoothed[some])
            self.grown[int(roots.ids[0])] = len(subtrees)
        if self.stores_sparsely:
            subtrees = subtrees.to_sparse()
            self.grown.pop(int(roots.ids[0]))  # it limits the dense counts in this process
        return roots.ids, subtrees

    def finish_tree(self, bags: Bags, place: int) -> Graft:
        """Grow a whole tree from the whole table."""
        rows, index = bags.of_tree(self.roots.records["tree"][place])
        return self.finish(slice(place, place + 1), rows, index, np.array([len(index)]))


def compiled_kernel(settings: SearchSettings, n_classes: int) -> dict[str, bytes]:
    """Return the largest kernel, or each new executor would spend many seconds compiling it."""
    row = Rows(np.zeros((1, len(settings.ordered)), np.uint8), np.zeros(1, np.uint16))
    grow_subtrees(settings, row, row.index, np.ones(1, np.int64), Frontier.roots(np.eye(1, n_classes)), {})
    return cache.machine_code(subtree.split_nodes)
