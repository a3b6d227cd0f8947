"""Lists the values that one feature has at one node, and puts them in order for a two-way cut."""

from typing import NamedTuple

import numpy as np

from spark_cgdt.core.kernels.jit import helper, inlined
from spark_cgdt.core.kernels.machine import (
    LANES,
    add_pair,
    compare_lanes,
    count_ones,
    flat,
    trailing_zeros,
    unsigned,
)
from spark_cgdt.core.kernels.records import Record, RowView, Scratch, SearchSettings
from spark_cgdt.core.kernels.rows.view import bin_at, target_at, weight_at

# An ordering of a feature's values is a class, by whose share they are sorted, or one of these.
MISSING_FIRST, MISSING_LAST = -1, -2
# The sort reads this many keys at once, so the array of keys needs that much room to spare.
SORTED_RUN = 2 * LANES


class Node(NamedTuple):
    """A node's rows: counted in `hist`, or listed in `index` if there are too few for that to pay.

    Listed rows are counted a feature at a time into the start of `hist`, which is left all zero again.
    """

    totals: np.ndarray  # (1, class)
    columns: np.ndarray  # the features that it may split on
    hist: np.ndarray
    rows: RowView
    index: np.ndarray


@inlined
def list_classes(totals: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the classes that have rows, and their total weight."""
    n_classes, weight = 0, 0.0
    for label in range(totals.shape[1]):
        if totals[0, label] > 0:
            classes[n_classes] = label
            n_classes += 1
            weight += totals[0, label]
    return classes[:n_classes], weight


@inlined
def users_weight(settings: SearchSettings, counts: np.ndarray, row: int, classes: np.ndarray) -> float:
    weight = 0.0
    for label in classes:
        weight += counts[unsigned(row), label] * settings.lifts[label]
    return weight


@inlined
def n_bins_of(settings: SearchSettings, feature: int) -> int:
    return settings.first_bin[feature + 1] - settings.first_bin[feature]


@inlined
def list_rows(scratch: Scratch, node: Node) -> None:
    """Note once what `load_values` needs of the node's listed rows for every feature."""
    rows = node.rows
    for place, row in enumerate(node.index):
        own = scratch.listed[unsigned(place)]
        own.start = row * (rows.narrow.shape[1] + rows.wide.shape[1])
        own.label, own.weight = rows.labels[row], weight_at(rows, row)
        if len(rows.targets):
            own.target = target_at(rows, row, own.weight)


@inlined
def _add_listed(scratch: Scratch, node: Node, codes: np.ndarray, n_bins: int) -> None:
    cells, n_classes, low_marks = flat(node.hist), unsigned(node.hist.shape[1]), unsigned(0)
    listed, bin_weight, marks = scratch.listed, scratch.bin_weight, scratch.marks
    has_targets = len(node.rows.targets) > 0
    for place in range(unsigned(len(node.index))):
        row = listed[place]
        bin_, weight = unsigned(codes[row.start]), row.weight
        cell = row.cell = bin_ * n_classes + row.label
        if has_targets:
            add_pair(cells, np.int64(cell), weight - row.target, row.target)
        else:
            cells[cell] += weight
        bin_weight[bin_] += weight
        if n_bins <= 64:
            low_marks |= unsigned(1) << bin_
        else:
            marks[bin_ >> unsigned(6)] |= unsigned(1) << (bin_ & unsigned(63))
    marks[0] |= low_marks


@inlined
def load_values(
    settings: SearchSettings, scratch: Scratch, node: Node, split: Record, classes: np.ndarray
) -> int:
    """List the bins of the split's feature that have rows, in order, and return their number."""
    feature, first = split.feature, split.first
    stop = first + n_bins_of(settings, feature)
    n_values = 0
    if len(node.index) == 0:
        for bin_ in range(first, stop):
            weight = 0.0
            for label in classes:
                weight += node.hist[unsigned(bin_), label]
            scratch.present[unsigned(n_values)] = bin_
            scratch.weight[unsigned(n_values)] = weight
            n_values += weight > 0
        return n_values
    if len(node.rows.narrow):
        _add_listed(scratch, node, flat(node.rows.narrow)[feature:], stop - first)
    else:
        _add_listed(scratch, node, flat(node.rows.wide)[feature:], stop - first)
    for word in range((stop - first + 63) >> 6):
        marks = scratch.marks[word]
        scratch.marks[word] = 0
        while marks:
            bin_ = word * 64 + np.int64(trailing_zeros(marks))
            marks &= marks - unsigned(1)
            scratch.present[unsigned(n_values)] = bin_
            scratch.weight[unsigned(n_values)] = scratch.bin_weight[unsigned(bin_)]
            scratch.bin_weight[unsigned(bin_)] = 0.0
            n_values += 1
    return n_values


@inlined
def unload_values(scratch: Scratch, node: Node) -> None:
    cells, listed, second = flat(node.hist), scratch.listed, unsigned(len(node.rows.targets) > 0)
    for place in range(unsigned(len(node.index))):
        cell = unsigned(listed[place].cell)
        cells[cell] = cells[cell + second] = 0.0


@inlined
def any_varies(settings: SearchSettings, scratch: Scratch, node: Node) -> bool:
    """Tell whether any of the node's columns has two values there."""
    first = 0
    for feature in node.columns:
        for row in node.index:
            if bin_at(node.rows, row, feature) != bin_at(node.rows, node.index[0], feature):
                return True
        n_values, stop = 0, first + (0 if len(node.index) else n_bins_of(settings, feature))
        for bin_ in range(first, stop):
            n_values += list_classes(node.hist[bin_ : bin_ + 1], scratch.classes)[1] > 0
        if n_values > 1:
            return True
        first = stop
    return False


@helper
def _sort(key: np.ndarray, order: np.ndarray, spare: np.ndarray, n: int) -> None:
    """Fill `order` with the stable sorting permutation of `key[:n]`: ranks in short runs, then merges."""
    run = SORTED_RUN
    for start in range(0, n, run):
        size = min(run, n - start)
        in_run = (unsigned(1) << unsigned(size)) - unsigned(1)
        for item in range(size):
            own = key[unsigned(start + item)]
            below, equal = compare_lanes(key, start, own)
            if size > LANES:
                more_below, more_equal = compare_lanes(key, start + LANES, own)
                below, equal = below | more_below << unsigned(LANES), equal | more_equal << unsigned(LANES)
            earlier = (unsigned(1) << unsigned(item)) - unsigned(1)
            order[unsigned(start + count_ones(below & in_run | equal & earlier))] = start + item
    while run < n:
        for start in range(0, n, 2 * run):
            middle, stop = min(start + run, n), min(start + 2 * run, n)
            left, right = start, middle
            for place in range(start, stop):
                if right == stop or (left < middle and key[order[left]] <= key[order[right]]):
                    spare[place] = order[left]
                    left += 1
                else:
                    spare[place] = order[right]
                    right += 1
        for place in range(n):
            order[place] = spare[place]
        run *= 2


@inlined
def arrange_values(
    settings: SearchSettings, scratch: Scratch, node: Node, n_values: int, ordering: int, weight: float
) -> None:
    order = scratch.order
    if ordering < 0:
        for value in range(n_values):
            order[value] = value + (ordering == MISSING_LAST)
        if ordering == MISSING_LAST:
            order[n_values - 1] = 0
        return
    # A value with few rows is drawn toward the node's share, so that chance does not put it at an end.
    prior_rows = settings.unit if settings.penalty > 0 else 0.0
    prior = prior_rows * node.totals[0, ordering] / weight
    for value in range(n_values):
        count = node.hist[scratch.present[value], unsigned(ordering)]
        scratch.key[value] = (count + prior) / (scratch.weight[value] + prior_rows)
    _sort(scratch.key, order, scratch.spare_order, n_values)
