"""One pass over the table that counts class by bin for chosen nodes, or for branches of their splits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from spark_cgdt.core.arrays import offsets
from spark_cgdt.core.data.bagging import Bagging, ColumnSampler, drawn
from spark_cgdt.core.data.binner import Binner
from spark_cgdt.core.data.blocks import Block
from spark_cgdt.core.kernels.records import Routes
from spark_cgdt.core.kernels.rows import count
from spark_cgdt.core.model.routing import route
from spark_cgdt.core.table.rows import Rows

# Rows are decoded so few at a time that they are still in the processor's cache when they are counted.
_CACHED_CELLS, _FEWEST_ROWS = 1 << 19, 4096


@dataclass(frozen=True, eq=False)
class Probes:
    """Which rows go into which histogram.

    Probe i reads `feature[i]` of the rows at `node[i]` (ascending). `slots` holds each probe's table from
    bin to histogram, with -1 for bins that are not wanted, one table after another.
    """

    node: np.ndarray
    feature: np.ndarray
    slots: np.ndarray
    seeds: np.ndarray  # (histogram)
    trees: np.ndarray  # those that the nodes are in

    @classmethod
    def of_leaves(cls, leaves: np.ndarray, n_bins: np.ndarray) -> "Probes":
        """Count each OPEN_NODE whole: every bin of the first feature leads to its histogram."""
        feature, slots = np.zeros(len(leaves), np.int64), np.repeat(np.arange(len(leaves)), n_bins[0])
        return cls(leaves["node"], feature, slots, leaves["seed"], np.unique(leaves["tree"]))


@dataclass(frozen=True, eq=False)
class CountTask:
    binner: Binner
    bagging: Bagging | None
    sampler: ColumnSampler
    routes: Routes
    probes: Probes

    def __call__(self, blocks: Iterator[Block | Rows]) -> "Histograms":
        probes, n_bins, columns = self.probes, self.binner.n_bins, self.sampler.columns(self.probes.seeds)
        hists = np.zeros((len(probes.seeds), self.sampler.most_bins, self.binner.n_classes))
        first_probe = np.searchsorted(probes.node, np.arange(len(self.routes.steps) + 1))
        feature, slots = probes.feature.astype(np.int64), probes.slots.astype(np.int32)
        plan = first_probe, feature, offsets(n_bins[feature]), slots, columns, self.sampler.starts(columns)
        queue = np.empty((2, count.TILE_ROWS), np.uint32)
        parts = self.binner.rows_of(blocks, part_rows(len(n_bins), len(probes.trees)))
        for tree, rows, index in drawn(self.bagging, parts, probes.trees.tolist()):
            count.count_rows(rows.view(), index, route(self.routes, rows, tree, index), *plan, *queue, hists)
        whole = self.binner.weighting.whole and not (self.bagging and len(self.bagging.recurring))
        return Histograms(hists, whole)


def part_rows(n_features: int, n_trees: int) -> int:
    """Each tree has histograms of its own to bring into the cache, which takes more rows to pay."""
    return max(_FEWEST_ROWS, _CACHED_CELLS * min(n_trees, 8) // n_features)


@dataclass(frozen=True, eq=False)
class Histograms:
    """Counts with axes (histogram, bin, class). Whole ones travel in the narrowest type that holds them."""

    cells: np.ndarray
    whole: bool

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, bool]]:
        largest = int(self.cells.max(initial=0))
        narrow = np.min_scalar_type(largest) if self.whole and largest < 2**32 else self.cells.dtype
        return Histograms, (self.cells.astype(narrow, copy=False), self.whole)


def add_histograms(parts: Iterable[Histograms]) -> Histograms:
    parts = iter(parts)
    first = next(parts)
    total = np.require(first.cells, np.float64, "W")
    for part in parts:
        total += part.cells
    return Histograms(total, first.whole)
