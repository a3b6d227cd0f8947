"""Allocates what the growing kernels work in."""

import functools

import numpy as np

from spark_cgdt.core.kernels.policy import WIDENED_CANDIDATES
from spark_cgdt.core.kernels.records import (
    EXPLAINED_SPLITS,
    FILLED,
    LINK,
    LISTED_ROW,
    SPLIT,
    Scratch,
    SearchSettings,
    TreeBuffer,
)
from spark_cgdt.core.kernels.search import fill_tables
from spark_cgdt.core.kernels.values import SORTED_RUN
from spark_cgdt.core.model.nodes import LinkedNodes, Nodes

_TABLED_LOGARITHMS = 1 << 16


def most_listed(settings: SearchSettings) -> int:
    """Return the most splits that one node can list."""
    by_lookahead = (1, settings.n_columns, max(settings.n_candidates, WIDENED_CANDIDATES))
    return max(by_lookahead[settings.lookahead], EXPLAINED_SPLITS)


def make_scratch(settings: SearchSettings, n_classes: int, most_listed_rows: int = 0) -> Scratch:
    n_bins = int(np.diff(settings.first_bin).max()) + 1
    gce_terms, x_log_x = _tables(tuple(settings.peaks), settings.tabled_gce_weights)
    return Scratch(
        listed=np.zeros(most_listed_rows, LISTED_ROW),
        present=np.zeros(n_bins, np.uint32),
        weight=np.zeros(n_bins),
        bin_weight=np.zeros(n_bins),
        order=np.zeros(n_bins, np.uint32),
        spare_order=np.zeros(n_bins, np.uint32),
        key=np.zeros(n_bins + SORTED_RUN),
        marks=np.zeros(n_bins // 64 + 1, np.uint64),
        classes=np.zeros(n_classes, np.uint32),
        sides=np.zeros((2, n_classes)),
        inverse_totals=np.zeros(n_classes),
        leaders=np.zeros(most_listed(settings)),
        branch_of=np.zeros(n_bins, np.int32),
        splits=np.zeros(settings.n_columns, SPLIT),
        is_drawn=np.zeros(len(settings.ordered), bool),
        gce_terms=gce_terms,
        x_log_x=x_log_x,
    )


@functools.lru_cache(maxsize=4)
def _tables(peaks: tuple[float, ...], gce_size: int) -> tuple[np.ndarray, np.ndarray]:
    gce_terms, x_log_x = np.zeros((len(peaks), gce_size, gce_size)), np.zeros(_TABLED_LOGARITHMS)
    fill_tables(np.array(peaks), gce_terms, x_log_x)
    return gce_terms, x_log_x


def leaves_buffer(counts: np.ndarray) -> TreeBuffer:
    """Return a buffer that holds a leaf for each row of counts, and has no room for more."""
    leaves, filled = Nodes.leaves(counts), np.array([(len(counts), 0, 0)], FILLED)
    links = np.zeros(len(counts), LINK)
    return TreeBuffer(filled, links, counts, leaves.run_start, leaves.run_branch, leaves.why_node, leaves.why)


def with_room(tree: TreeBuffer, n_nodes: int = 0, n_runs: int = 0, n_whys: int = 0) -> TreeBuffer:
    """Return a buffer that can take so much more. Its arrays grow by half, so that copies are few."""

    def widened(array: np.ndarray, needed: int) -> np.ndarray:
        if needed <= len(array):
            return array
        larger = np.zeros((max(needed, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
        larger[: len(array)] = array
        return larger

    nodes, runs, whys = np.add(tree.filled[0].tolist(), (n_nodes, n_runs, n_whys))
    return TreeBuffer(tree.filled, *map(widened, tree[1:], (nodes, nodes, runs, runs, whys, whys)))


def nodes_of(tree: TreeBuffer, n_roots: int) -> Nodes:
    n_nodes, _, n_whys = tree.filled[0].tolist()
    rest = tree.run_start, tree.run_branch, tree.why_node[:n_whys], tree.why
    return LinkedNodes(tree.links[:n_nodes], [tree.counts], *rest).in_level_order(np.arange(n_roots))
