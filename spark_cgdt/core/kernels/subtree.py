"""Takes the policy's steps depth first, for nodes whose rows are all at hand."""

from typing import NamedTuple

import numpy as np

from spark_cgdt.core.kernels.branches import spell_out
from spark_cgdt.core.kernels.draws import draw_columns, next_seed
from spark_cgdt.core.kernels.jit import helper, inlined, kernel
from spark_cgdt.core.kernels.machine import unsigned
from spark_cgdt.core.kernels.policy import assess_child, decide, inherit, is_open, nominate, redraw
from spark_cgdt.core.kernels.records import Record, RowView, Scratch, SearchSettings, TreeBuffer
from spark_cgdt.core.kernels.references import by_reference
from spark_cgdt.core.kernels.rows.count import add_rows
from spark_cgdt.core.kernels.rows.view import bin_at, prefetch_bin, row_ahead
from spark_cgdt.core.kernels.values import Node, list_classes, n_bins_of

# Histograms with a fixed use; those of waiting nodes follow.
_LISTED_ROWS, _SMALLER_CHILD, _LARGER_CHILD, FIRST_FREE_SLOT = range(4)
_CURRENT, _CHILD = range(2)


@by_reference
class Workspace(NamedTuple):
    index: np.ndarray  # rows, node by node
    by_branch: np.ndarray  # the same places, for one node's rows in the order of a split's branches
    bounds: np.ndarray  # where each branch's rows start in `by_branch`
    hists: np.ndarray
    # Of the current node and then of a child: the features, and where each one's bins start.
    columns: np.ndarray
    starts: np.ndarray
    shortlist: np.ndarray
    frontier: np.ndarray  # a stack
    current: np.ndarray  # one record: the node that was taken from it
    min_rows_to_count: int


@helper
def _partition(
    rows: RowView, index: np.ndarray, split: Record, branch_of: np.ndarray, work: Workspace
) -> None:
    feature, n_branches, by_branch, bounds = split.feature, split.n_branches, work.by_branch, work.bounds
    if n_branches == 2:
        # Each row is written at both ends, and one end keeps it: no branch to mispredict.
        low, high = 0, len(index) - 1
        for place in range(len(index)):
            row = index[place]
            prefetch_bin(rows, row_ahead(index, place), feature)
            branch = branch_of[unsigned(bin_at(rows, row, feature))]
            by_branch[unsigned(low)] = by_branch[unsigned(high)] = row
            low += 1 - branch
            high -= branch
        bounds[0], bounds[1], bounds[2] = 0, low, len(index)
        return
    for branch in range(n_branches + 2):
        bounds[branch] = 0
    for row in index:
        bounds[unsigned(branch_of[unsigned(bin_at(rows, row, feature))] + 2)] += 1
    for branch in range(2, n_branches + 2):
        bounds[branch] += bounds[branch - 1]
    for row in index:
        branch = unsigned(branch_of[unsigned(bin_at(rows, row, feature))] + 1)
        by_branch[unsigned(bounds[branch])] = row
        bounds[branch] += 1


@inlined
def _samples_columns(settings: SearchSettings) -> bool:
    return settings.n_columns < len(settings.ordered)


@helper
def _draw(settings: SearchSettings, scratch: Scratch, work: Workspace, whose: int, seed: np.uint64) -> None:
    if _samples_columns(settings):
        draw_columns(seed, scratch.is_drawn, work.columns[whose])
        for place, feature in enumerate(work.columns[whose]):
            work.starts[whose, place + 1] = work.starts[whose, place] + n_bins_of(settings, feature)


@helper
def _count(rows: RowView, index: np.ndarray, work: Workspace, whose: int, slot: int) -> None:
    cells = work.hists[slot]
    for bin_ in range(work.starts[whose, -1]):
        for label in range(cells.shape[1]):
            cells[bin_, label] = 0.0
    add_rows(rows, index, index[:0], work.columns[whose:], work.starts[whose:], work.hists[slot:])


@helper
def _subtract(whole: np.ndarray, part: np.ndarray, rest: np.ndarray) -> None:
    for bin_ in range(whole.shape[0]):
        for label in range(whole.shape[1]):
            rest[bin_, label] = whole[bin_, label] - part[bin_, label]


@inlined
def _node(
    work: Workspace, rows: RowView, totals: np.ndarray, index: np.ndarray, whose: int, slot: int
) -> Node:
    return Node(
        totals, work.columns[whose], work.hists[slot], rows, index[: len(index) * (slot == _LISTED_ROWS)]
    )


@inlined
def _can_subtract(settings: SearchSettings, parent: Node, n_branches: int) -> bool:
    return n_branches == 2 and len(parent.index) == 0 and not _samples_columns(settings)


@inlined
def _count_pair(work: Workspace, parent: Node, smaller_slot: int, larger_slot: int) -> int:
    """Count the smaller of two branches, get the larger by subtraction, and return which is the smaller."""
    smaller = np.int64(2 * work.bounds[1] > work.bounds[2])
    index = work.by_branch[work.bounds[smaller] : work.bounds[smaller + 1]]
    _count(parent.rows, index, work, np.int64(_CHILD), smaller_slot)
    _subtract(parent.hist, work.hists[smaller_slot], work.hists[larger_slot])
    return smaller


@inlined
def _assess(
    settings: SearchSettings, scratch: Scratch, work: Workspace, node: Node, split: Record, counts: np.ndarray
) -> None:
    smaller, child = -1, np.int64(_CHILD)
    if _can_subtract(settings, node, split.n_branches):
        smaller = _count_pair(work, node, np.int64(_SMALLER_CHILD), np.int64(_LARGER_CHILD))
    for branch in range(split.n_branches):
        totals = counts[branch : branch + 1]
        if len(list_classes(totals, scratch.classes)[0]) < 2:
            continue
        index = work.by_branch[work.bounds[branch] : work.bounds[branch + 1]]
        slot = _SMALLER_CHILD if branch == smaller else _LARGER_CHILD
        _draw(settings, scratch, work, child, next_seed(work.current[0].seed, branch))
        if smaller < 0 and len(index) >= work.min_rows_to_count:
            _count(node.rows, index, work, child, slot)
        elif smaller < 0:
            slot = _LISTED_ROWS
        outlook, branches = assess_child(
            settings, scratch, _node(work, node.rows, totals, index, child, slot)
        )
        split.outlook += outlook
        split.outlook_branches += branches


@inlined
def _open_children(
    settings: SearchSettings,
    scratch: Scratch,
    work: Workspace,
    tree: TreeBuffer,
    node: Node,
    winner: int,
    n_open: int,
) -> int:
    """Push the current node's open children on the frontier, and return its new size."""
    parent = work.current[0]
    link = tree.links[parent.node]
    pairs = _can_subtract(settings, node, link.n_children)
    # The smaller child is grown first, so that only a logarithmic number of histograms wait.
    smaller = _count_pair(work, node, parent.slot + 1, parent.slot) if pairs else 1
    for place in range(link.n_children):
        branch = place if smaller else 1 - place
        child = link.first_child + branch
        if is_open(settings, scratch, tree.counts[child : child + 1], parent.depth + 1):
            opened = work.frontier[n_open]
            inherit(settings, parent, winner, link.first_child, branch, opened)
            opened.start, opened.stop = (
                parent.start + work.bounds[branch],
                parent.start + work.bounds[branch + 1],
            )
            opened.slot = parent.slot + (pairs and branch == smaller)
            opened.is_counted = pairs and opened.stop - opened.start >= work.min_rows_to_count
            n_open += 1
    return n_open


@kernel
def split_nodes(
    settings: SearchSettings, scratch: Scratch, work: Workspace, rows: RowView, tree: TreeBuffer, n_open: int
) -> int:
    """Split open nodes until `tree` may lack room for the next one. Return how many are left."""
    filled, room = tree.filled[0], len(scratch.branch_of)
    while (
        n_open
        and filled.nodes + room <= len(tree.links)
        and filled.runs + room <= len(tree.run_start)
        and filled.whys < len(tree.why)
    ):
        n_open -= 1
        work.current[0] = work.frontier[n_open]
        at = work.current[0]
        index, totals = work.index[at.start : at.stop], tree.counts[at.node : at.node + 1]
        if len(index) == 1:
            continue
        slot, current = at.slot if len(index) >= work.min_rows_to_count else _LISTED_ROWS, np.int64(_CURRENT)
        while True:
            _draw(settings, scratch, work, current, at.seed)
            if slot != _LISTED_ROWS and not at.is_counted:
                _count(rows, index, work, current, slot)
            node = _node(work, rows, totals, index, current, slot)
            shortlist = work.shortlist[: nominate(settings, scratch, node, at, work.shortlist)]
            if len(shortlist) or not redraw(settings, scratch, node, at):
                break
        for split in shortlist:
            if split.is_assessed and split.n_pure < split.n_branches:
                spell_out(settings, scratch, node, split, tree)
                _partition(rows, index, split, scratch.branch_of, work)
                _assess(settings, scratch, work, node, split, tree.counts[filled.nodes :])
        winner = decide(settings, scratch, tree, at.node, shortlist)
        if winner < 0:
            continue

        split, link = shortlist[winner], tree.links[at.node]
        spell_out(settings, scratch, node, split, tree)
        link.first_child, link.first_run, link.n_runs = filled.nodes, filled.runs, split.n_runs
        filled.nodes += split.n_branches
        filled.runs += split.n_runs
        if at.depth + 1 < settings.max_depth:
            _partition(rows, index, split, scratch.branch_of, work)
            for place in range(len(index)):
                index[place] = work.by_branch[place]
            n_open = _open_children(settings, scratch, work, tree, node, winner, n_open)
    return n_open
