"""Grows subtrees from rows that are all at hand."""

import numpy as np

from spark_cgdt.core.arrays import offsets
from spark_cgdt.core.data.bagging import ColumnSampler
from spark_cgdt.core.grow.buffers import leaves_buffer, make_scratch, most_listed, nodes_of, with_room
from spark_cgdt.core.grow.frontier import Frontier
from spark_cgdt.core.kernels import subtree
from spark_cgdt.core.kernels.records import OPEN_NODE, SPLIT, SearchSettings
from spark_cgdt.core.model.nodes import Nodes, check_size
from spark_cgdt.core.table.rows import Rows

_SPARE_NODES = 1024  # so that a small tree is grown in one call


def grow_subtrees(
    settings: SearchSettings,
    rows: Rows,
    index: np.ndarray,
    sizes: np.ndarray,
    roots: Frontier,
    grown: dict[int, int],
) -> Nodes:
    """Grow a subtree from each root. `index` lists `sizes[i]` rows for root i, and is reordered.

    The calls for one tree note their nodes in `grown`, so that they stop at the limit together.
    """
    n_open, n_classes = roots.counts.shape
    work = _make_workspace(settings, index, sizes, roots)
    scratch = make_scratch(settings, n_classes, min(work.min_rows_to_count, len(work.by_branch)))
    tree, room = leaves_buffer(roots.counts), len(scratch.branch_of) + _SPARE_NODES
    while n_open:
        tree = with_room(tree, room, room, _SPARE_NODES)
        n_open = subtree.split_nodes(settings, scratch, work, rows.view(), tree, n_open)
        grown[int(roots.ids[0])] = tree.filled[0]["nodes"]
        node_count = sum(grown.copy().values())
        check_size(node_count, node_count * n_classes)
    return nodes_of(tree, len(roots))


def _make_workspace(
    settings: SearchSettings, index: np.ndarray, sizes: np.ndarray, roots: Frontier
) -> subtree.Workspace:
    sampler = ColumnSampler(np.diff(settings.first_bin), settings.n_columns)
    n_bins, n_classes, most_rows = sampler.most_bins, roots.counts.shape[1], int(sizes.max())
    # With fewer cells of rows than of histogram, clearing and scanning a histogram would be most of the work.
    min_rows_to_count = max(2, int(settings.first_bin[-1]) * n_classes // len(settings.ordered))
    columns = sampler.columns(np.zeros(1, np.uint64)).repeat(2, axis=0)
    n_waiting = (most_rows // min_rows_to_count).bit_length()
    frontier, bounds = np.zeros(len(roots) + most_rows, OPEN_NODE), offsets(sizes)
    first = frontier[: len(roots)]
    first[:] = roots.records
    first["node"], first["start"], first["stop"] = np.arange(len(roots)), bounds[:-1], bounds[1:]
    first["slot"] = subtree.FIRST_FREE_SLOT
    return subtree.Workspace(
        index=index,
        by_branch=np.empty(most_rows, np.uint32),
        bounds=np.zeros(np.diff(settings.first_bin).max() + 2, np.int64),
        hists=np.zeros((subtree.FIRST_FREE_SLOT + n_waiting + 1 if n_waiting else 1, n_bins, n_classes)),
        columns=columns,
        starts=sampler.starts(columns),
        shortlist=np.zeros(most_listed(settings), SPLIT),
        frontier=frontier,
        current=np.zeros(1, OPEN_NODE),
        min_rows_to_count=min_rows_to_count,
    )
