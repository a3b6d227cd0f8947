"""Walks rows down trees."""

import numpy as np

from spark_cgdt.core.kernels.jit import helper, inlined, kernel
from spark_cgdt.core.kernels.machine import flat, unsigned
from spark_cgdt.core.kernels.records import NOT_IN_BITS, Routes, RowView

_STEPS_AT_A_TIME = 5  # rows at a leaf idle until they are taken out, which costs about two steps


@inlined
def _search_runs(routes: Routes, node: int, bin_: int) -> int:
    low, high = routes.first_run[node], routes.first_run[node + 1]
    while high - low > 1:
        middle = (low + high) >> 1
        if routes.run_start[middle] <= bin_:
            low = middle
        else:
            high = middle
    if high == low or routes.run_branch[low] < 0:
        return node
    return routes.first_child[node] + routes.run_branch[low]


@inlined
def child_of(routes: Routes, node: int, bin_: int) -> int:
    """Return the node to which a bin leads, which is `node` itself if a row stops there."""
    step = routes.steps[unsigned(node)]
    if step.shift != NOT_IN_BITS:
        bit = min(max(bin_ - step.shift, np.int64(bin_ > 0)), 63)
        return np.int64(step.first_child + (step.branches >> unsigned(bit) & unsigned(1)))
    if routes.place[unsigned(node)] >= 0:
        return np.int64(routes.table[unsigned(routes.place[unsigned(node)] + bin_)])
    return _search_runs(routes, node, bin_)


@inlined
def _step(routes: Routes, codes: np.ndarray, places: np.ndarray, nodes: np.ndarray) -> None:
    """Move each row one node down. `places` are where the rows start in the flat `codes`."""
    for row in range(len(nodes)):
        bin_ = codes[places[row] + routes.steps[nodes[row]].feature]
        nodes[row] = child_of(routes, np.int64(nodes[row]), np.int64(bin_))


@helper
def _walk(
    routes: Routes, rows: RowView, root: int, room: np.ndarray, n_moving: int, stops: np.ndarray
) -> None:
    """Write the node at which each of the first rows in `room[0]` stops. `room` is used up.

    The rows take each step together, so that one row's memory loads overlap with the next's.
    """
    moving, places, nodes = room[0], room[1], room[2]
    for row in range(n_moving):
        places[row], nodes[row] = moving[row] * unsigned(rows.narrow.shape[1] + rows.wide.shape[1]), root
    steps_left = routes.depth
    while n_moving:
        for _ in range(min(steps_left, _STEPS_AT_A_TIME)):
            if len(rows.narrow):
                _step(routes, flat(rows.narrow), places, nodes[:n_moving])
            else:
                _step(routes, flat(rows.wide), places, nodes[:n_moving])
        steps_left, kept = steps_left - _STEPS_AT_A_TIME, unsigned(0)
        if steps_left <= 0:
            for row in range(n_moving):
                stops[moving[row]] = nodes[row]
            return
        for row in range(n_moving):
            node = stops[moving[row]] = nodes[row]
            moving[kept], places[kept], nodes[kept] = moving[row], places[row], node
            kept += unsigned(routes.steps[node].first_child != node)
        n_moving = np.int64(kept)


@kernel
def route_rows(
    routes: Routes, rows: RowView, root: int, index: np.ndarray, room: np.ndarray, stops: np.ndarray
) -> None:
    """Write the stop of each row that `index` lists. `room` is for a tile of them."""
    for start in range(0, len(index), room.shape[1]):
        tile = index[start : start + room.shape[1]]
        for place in range(len(tile)):
            room[0, place] = tile[place]
        _walk(routes, rows, root, room, len(tile), stops)


@kernel
def add_answers(
    routes: Routes, rows: RowView, answers: np.ndarray, room: np.ndarray, stops: np.ndarray, sums: np.ndarray
) -> None:
    """Add to each row's sums the answers of the nodes at which it stops, tree after tree."""
    for start in range(0, len(sums), room.shape[1]):
        n_rows = min(room.shape[1], len(sums) - start)
        for root in range(routes.first_child[0]):
            for place in range(n_rows):
                room[0, place] = start + place
            _walk(routes, rows, np.int64(root), room, n_rows, stops)
            own_stops = stops[start : start + n_rows]
            for place in range(sums.shape[1]):
                own_sums, own_answers = sums[start:, place], answers[:, place]
                for row in range(n_rows):
                    own_sums[row] += own_answers[own_stops[row]]


@kernel
def add_stops(index: np.ndarray, stops: np.ndarray, answers: np.ndarray, sums: np.ndarray) -> None:
    """Add the answer of node `stops[i]` to the sums of row `index[i]`."""
    for listed in range(len(index)):
        for place in range(unsigned(sums.shape[1])):
            sums[index[listed], place] += answers[stops[listed], place]


@kernel
def add_path_probabilities(
    row_indices: np.ndarray,
    node_ids: np.ndarray,
    parents: np.ndarray,
    step_sizes: np.ndarray,
    observations: np.ndarray,
    normalizers: np.ndarray,
    entry_starts: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add smoothed probabilities to `sums`, from the sparse counts on the path from each node to its root.

    A node on the path has the coefficient: its parent's step size, less its own.
    """
    for position in range(len(row_indices)):
        row_sums = sums[row_indices[position]]
        node = np.int64(node_ids[position])
        normalizer = normalizers[node]
        step_size = 0.0
        while node >= 0:
            parent = parents[node]
            parent_step_size = step_sizes[parent] if parent >= 0 else 1.0
            coefficient = (parent_step_size - step_size) / (observations[node] * normalizer)
            if coefficient > 0:
                for entry in range(unsigned(entry_starts[node]), unsigned(entry_starts[node + 1])):
                    row_sums[labels[entry]] += coefficient * weights[entry]
            node = parent
            step_size = parent_step_size
