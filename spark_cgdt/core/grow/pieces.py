"""Carries rows to the tasks that finish their nodes."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spark_cgdt.core.arrays import offsets
from spark_cgdt.core.data.bagging import Bagging, drawn
from spark_cgdt.core.data.binner import COARSEST_TARGET, Binner
from spark_cgdt.core.data.bit_fields import CodeTables, Layout, Packed
from spark_cgdt.core.data.blocks import Block
from spark_cgdt.core.grow.finishing import Finisher
from spark_cgdt.core.kernels.records import Routes
from spark_cgdt.core.kernels.rows import count
from spark_cgdt.core.model.nodes import Graft
from spark_cgdt.core.model.routing import route
from spark_cgdt.core.table.rows import Rows, bin_type


@dataclass(frozen=True, eq=False)
class Piece:
    """Some rows of consecutive roots, root by root."""

    first_root: int
    sizes: np.ndarray
    bins: Packed
    rest: Rows  # without bins, and with labels and targets in the narrowest types


@dataclass(frozen=True, eq=False)
class Scatter:
    """Cuts blocks into pieces. Group g is made of the roots from `first_root[g]` up to the next group's."""

    binner: Binner
    bagging: Bagging | None
    routes: Routes
    roots: np.ndarray  # of OPEN_NODE
    first_root: np.ndarray

    def __call__(self, blocks: Iterator[Block | Rows]) -> Iterator[tuple[int, Piece]]:
        n_roots, trees = len(self.roots), np.unique(self.roots["tree"]).tolist()
        root_of_node = np.full(len(self.routes.steps), n_roots, np.uint32)
        root_of_node[self.roots["node"]] = np.arange(n_roots)
        fields = Layout(self.binner.n_bins.tolist()).fields
        for tree, rows, listed in drawn(self.bagging, self.binner.rows_of(blocks), trees):
            stops, starts = route(self.routes, rows, tree, listed), np.zeros(n_roots + 3, np.int64)
            order = np.empty(len(listed), np.uint32)
            count.order_by_root(listed, stops, root_of_node, starts, order)
            labels: np.ndarray = rows.labels.astype(bin_type(self.binner.n_classes))
            rest = replace(rows, bins=np.zeros((len(rows), 0), np.uint8), labels=labels, groups=None)
            if rows.targets is not None and rows.quantum >= COARSEST_TARGET:
                rest = replace(rest, targets=(rows.targets / COARSEST_TARGET).astype(np.uint32))
            for group, (first, stop) in enumerate(itertools.pairwise(self.first_root)):
                if len(index := order[starts[first] : starts[stop]]):
                    sizes, bins = np.diff(starts[first : stop + 1]), Packed.of_rows(rows.bins, index, fields)
                    yield group, Piece(first, sizes, bins, rest.take(index))


def gather(finisher: Finisher, pieces: list[Piece]) -> list[Graft]:
    sizes, first = np.stack([piece.sizes for piece in pieces]), pieces[0].first_root
    rows = _rows_of(pieces, np.diff(finisher.settings.first_bin).max())
    pieces.clear()
    index = np.empty(len(rows), np.uint32)
    count.list_by_root(offsets(sizes.ravel())[:-1].reshape(sizes.shape), sizes, index)
    return [finisher.finish(slice(first, first + sizes.shape[1]), rows, index, sizes.sum(axis=0))]


def _rows_of(pieces: list[Piece], most_bins: int) -> Rows:
    n_features, starts = len(pieces[0].bins.fields), offsets(np.array([len(one.rest) for one in pieces]))
    bins: np.ndarray = np.empty((starts[-1], n_features), bin_type(most_bins))
    tables = CodeTables.unchanged(n_features)
    for piece, start in zip(pieces, starts, strict=False):
        piece.bins.unpack(tables, bins[start : start + len(piece.rest)])
    rest = Rows.joined([piece.rest for piece in pieces])
    if rest.targets is not None and rest.targets.dtype == np.uint32:
        rest = replace(rest, targets=rest.targets * COARSEST_TARGET)
    return replace(rest, bins=bins, labels=rest.labels.astype(np.uint16))


def to_every_group(n_groups: int, blocks: Iterator[Block | Rows]) -> Iterator[tuple[int, Any]]:
    return ((group, (group, block)) for block in blocks for group in range(n_groups))


def gather_table(
    finisher: Finisher, binner: Binner, bagging: Bagging, n_groups: int, pieces: list[Any]
) -> list[Graft]:
    """Grow a group's share of whole trees from its copy of the table."""
    group, parts = pieces[0][0], []
    while pieces:
        parts.append(binner.binned(pieces.pop()[1]))
    rows = Rows.joined(parts)
    parts.clear()
    bags = bagging.bags(rows)
    return [finisher.finish_tree(bags, place) for place in range(group, len(finisher.roots), n_groups)]
