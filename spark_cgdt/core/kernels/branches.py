"""Spells a split out as runs of bins that take the same branch."""

import numpy as np

from spark_cgdt.core.kernels.jit import helper, inlined
from spark_cgdt.core.kernels.records import Record, Scratch, SearchSettings, TreeBuffer
from spark_cgdt.core.kernels.values import (
    MISSING_FIRST,
    Node,
    arrange_values,
    list_classes,
    list_rows,
    load_values,
    n_bins_of,
    unload_values,
)


@inlined
def _add_run(tree: TreeBuffer, split: Record, start: int, branch: int) -> None:
    place = tree.filled[0].runs + split.n_runs
    if split.n_runs == 0 or tree.run_branch[place - 1] != branch:
        tree.run_start[place], tree.run_branch[place] = start, branch
        split.n_runs += 1


@helper
def spell_out(
    settings: SearchSettings, scratch: Scratch, node: Node, split: Record, tree: TreeBuffer
) -> None:
    """Write a split's children's counts and its runs after what `tree` holds, and fill `scratch.branch_of`.

    Bins without rows here lead nowhere (-1) in a multiway split. In a two-way split they take the heavier
    branch, but for ordered values, which are cut halfway between the two sides.
    """
    feature, child_counts = split.feature, tree.counts[tree.filled[0].nodes :]
    first, n_bins = split.first, n_bins_of(settings, feature)
    classes, weight = list_classes(node.totals, scratch.classes)
    list_rows(scratch, node)
    n_values = load_values(settings, scratch, node, split, classes)
    arrange_values(
        settings, scratch, node, n_values, split.ordering if settings.binary else MISSING_FIRST, weight
    )
    for branch in range(split.n_branches):
        for label in range(child_counts.shape[1]):
            child_counts[branch, label] = 0.0
    left = 0.0
    for place in range(n_values):
        value = scratch.order[place]
        branch = np.int64(place >= split.cut) if settings.binary else place
        scratch.branch_of[scratch.present[value] - first] = branch
        left += scratch.weight[value] * (branch == 0)
        for label in classes:
            child_counts[branch, label] += node.hist[scratch.present[value], label]
    unload_values(scratch, node)

    elsewhere = np.int64(2 * left < weight) if settings.binary else -1
    is_threshold = settings.binary and settings.ordered[feature]
    split.n_runs, uncovered = 0, 0
    for value in range(n_values):
        start = bin_ = np.int64(scratch.present[value]) - first
        if is_threshold and bin_ > 0:
            if uncovered == 0:
                _add_run(tree, split, 0, elsewhere)
            start = 1 if uncovered <= 1 else (uncovered + bin_ + 1) // 2
        elif bin_ > uncovered:
            _add_run(tree, split, uncovered, elsewhere)
        _add_run(tree, split, start, scratch.branch_of[bin_])
        uncovered = bin_ + 1
    if uncovered < n_bins and (settings.categorical[feature] or not is_threshold):
        _add_run(tree, split, n_bins - 1 if is_threshold else uncovered, elsewhere)
