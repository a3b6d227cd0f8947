"""Adds rows to histograms."""

import numpy as np

from spark_cgdt.core.kernels.jit import helper, inlined, kernel
from spark_cgdt.core.kernels.machine import add_pair, flat, prefetch, unsigned
from spark_cgdt.core.kernels.records import RowView
from spark_cgdt.core.kernels.rows.view import bin_at, row_ahead, target_at, weight_at

TILE_ROWS = 2048
# The part of a histogram that is filled at a time stays in the processor's cache.
_TILE_CELLS, _FEWEST_TILE_FEATURES = 32_768, 32
_LINE_CODES = 64  # about so many of a row's bins come from memory together


@inlined
def _add_tile(
    codes: np.ndarray,
    rows: RowView,
    index: np.ndarray,
    slots: np.ndarray,
    starts: np.ndarray,
    first: int,
    hists: np.ndarray,
) -> None:
    """Count consecutive features from `first`, whose bins begin at `starts`."""
    n_features, stop = codes.shape[1], first + len(starts)
    for place in range(len(index)):
        row, ahead = index[place], row_ahead(index, place)
        prefetch(codes, ahead * n_features + first)
        prefetch(codes, ahead * n_features + stop - 1)
        weight, own_codes = weight_at(rows, row), codes[row, first:stop]
        hist = hists[unsigned(slots[place] if len(slots) else 0)]
        if len(rows.targets):
            prefetch(rows.targets, ahead)
            target = target_at(rows, row, weight)
            for feature in range(len(starts)):
                add_pair(hist, 2 * (starts[feature] + own_codes[feature]), weight - target, target)
        else:
            prefetch(rows.labels, ahead)
            cells = hist[:, rows.labels[row]]
            for feature in range(len(starts)):
                cells[unsigned(starts[feature] + own_codes[feature])] += weight


@inlined
def _add_sampled(
    codes: np.ndarray,
    rows: RowView,
    index: np.ndarray,
    slots: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    hists: np.ndarray,
) -> None:
    """Flat arrays and unsigned places spare as much work for each row as its few columns take."""
    n_features, n_columns, n_classes = codes.shape[1], unsigned(columns.shape[1]), unsigned(hists.shape[2])
    all_codes, features, firsts, cells = flat(codes), flat(columns), flat(starts), flat(hists)
    for place in range(len(index)):
        row, ahead, slot = index[place], row_ahead(index, place), unsigned(slots[place] if len(slots) else 0)
        own, at_row = slot * n_columns, unsigned(row * n_features)
        first_cell, weight = slot * unsigned(hists.shape[1]) * n_classes, weight_at(rows, row)
        prefetch(rows.copies, ahead)
        if n_features <= _LINE_CODES:
            prefetch(codes, ahead * n_features)
            prefetch(codes, (ahead + 1) * n_features - 1)
        else:
            for at in range(own, own + n_columns):
                prefetch(codes, ahead * n_features + features[at])
        if len(rows.targets):
            prefetch(rows.targets, ahead)
            target = target_at(rows, row, weight)
            for at in range(own, own + n_columns):
                bin_ = firsts[at + slot] + all_codes[at_row + unsigned(features[at])]
                add_pair(hists, np.int64(first_cell) + 2 * bin_, weight - target, target)
        else:
            prefetch(rows.labels, ahead)
            first_cell += rows.labels[row]
            for at in range(own, own + n_columns):
                bin_ = firsts[at + slot] + all_codes[at_row + unsigned(features[at])]
                cells[first_cell + unsigned(bin_) * n_classes] += weight


@inlined
def _add_codes(
    codes: np.ndarray,
    rows: RowView,
    index: np.ndarray,
    slots: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    hists: np.ndarray,
) -> None:
    n_features, n_classes = codes.shape[1], hists.shape[2]
    if columns.shape[1] < n_features:
        _add_sampled(codes, rows, index, slots, columns, starts, hists)
        return
    first, first_bin = 0, starts[0]
    while first < n_features:
        stop = first + 1
        while stop < n_features and (first_bin[stop + 1] - first_bin[first]) * n_classes <= _TILE_CELLS:
            stop += 1
        stop = min(n_features, max(stop, first + _FEWEST_TILE_FEATURES))
        _add_tile(codes, rows, index, slots, first_bin[first:stop], first, hists)
        first = stop


@helper
def add_rows(
    rows: RowView,
    index: np.ndarray,
    slots: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    hists: np.ndarray,
) -> None:
    """Add row `index[i]` to histogram `slots[i]`, or to the first histogram if `slots` is empty.

    A histogram holds `columns[slot]`, whose bins begin at `starts[slot]`. Of all features, one row serves
    all.
    """
    if len(rows.narrow):
        _add_codes(rows.narrow, rows, index, slots, columns, starts, hists)
    else:
        _add_codes(rows.wide, rows, index, slots, columns, starts, hists)


@kernel
def count_rows(
    rows: RowView,
    listed: np.ndarray,
    stops: np.ndarray,
    first_probe: np.ndarray,
    probe_feature: np.ndarray,
    probe_place: np.ndarray,
    slot_table: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    index: np.ndarray,
    slots: np.ndarray,
    hists: np.ndarray,
) -> None:
    """Add each listed row to the histograms that its node's probes name.

    A probe reads one feature's bin, and finds a histogram's slot for it in `slot_table`, or -1 for none.
    `index` and `slots` are room for a queue.
    """
    queued = 0
    for row in listed:
        node = unsigned(stops[row])
        for probe in range(unsigned(first_probe[node]), unsigned(first_probe[node + unsigned(1)])):
            slot = slot_table[unsigned(probe_place[probe] + bin_at(rows, row, probe_feature[probe]))]
            index[unsigned(queued)] = row
            slots[unsigned(queued)] = slot
            queued += slot >= 0
            if queued == len(index):
                add_rows(rows, index, slots, columns, starts, hists)
                queued = 0
    add_rows(rows, index[:queued], slots[:queued], columns, starts, hists)


@kernel
def add_totals(rows: RowView, index: np.ndarray, totals: np.ndarray) -> None:
    """Add the listed rows to one set of class counts."""
    for row in index:
        weight = weight_at(rows, row)
        if len(rows.targets):
            totals[0] += weight - target_at(rows, row, weight)
            totals[1] += target_at(rows, row, weight)
        else:
            totals[rows.labels[row]] += weight


@kernel
def order_by_root(
    listed: np.ndarray, stops: np.ndarray, root_of_node: np.ndarray, starts: np.ndarray, order: np.ndarray
) -> None:
    """List rows root by root, and write where each root's start. `starts` is zeros, two more than roots."""
    for row in listed:
        starts[unsigned(root_of_node[stops[row]] + 2)] += 1
    for root in range(2, len(starts)):
        starts[root] += starts[root - 1]
    for row in listed:
        following = unsigned(root_of_node[stops[row]] + 1)
        order[unsigned(starts[following])] = row
        starts[following] += 1


@kernel
def list_by_root(starts: np.ndarray, sizes: np.ndarray, index: np.ndarray) -> None:
    """List rows root by root, from stretches with axes (piece, root)."""
    listed = 0
    for root in range(sizes.shape[1]):
        for piece in range(len(sizes)):
            for row in range(starts[piece, root], starts[piece, root] + sizes[piece, root]):
                index[unsigned(listed)] = row
                listed += 1
