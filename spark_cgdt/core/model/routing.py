"""Finds the node at which each row stops."""

import numpy as np

from spark_cgdt.core.arrays import offsets, read_only, spans
from spark_cgdt.core.kernels.records import NOT_IN_BITS, STEP, Routes
from spark_cgdt.core.kernels.rows import walk
from spark_cgdt.core.model.nodes import Nodes
from spark_cgdt.core.table.rows import Rows

# Splits that fit in no step are spelled out bin by bin, up to this many entries; the rest are searched.
_MOST_TABLE_ENTRIES = 2_000_000
# A tile of rows stays in the processor's cache. A forest is fetched again for each, so it takes more.
_TILE_ROWS, _FOREST_TILE_ROWS = 512, (4096, 65_536)


def run_lengths(run_start: np.ndarray, n_runs: np.ndarray, n_bins: np.ndarray) -> np.ndarray:
    """Return how many bins each run covers, for consecutive splits of `n_runs` runs over `n_bins` bins."""
    ends = np.empty(len(run_start), np.int64)
    ends[:-1] = run_start[1:]
    ends[offsets(n_runs)[1:] - 1] = n_bins
    return ends - run_start


def lay_out(nodes: Nodes, n_bins: np.ndarray, column_of: np.ndarray | None = None) -> Routes:
    """Prepare trees for walking. `column_of` maps features to the rows' columns, if those are fewer."""
    inner, steps = np.flatnonzero(nodes.feature >= 0), np.zeros(len(nodes), STEP)
    steps["first_child"] = np.where(nodes.feature < 0, np.arange(len(nodes)), nodes.first_child[:-1])
    if len(inner):
        steps["feature"][inner] = (
            nodes.feature[inner] if column_of is None else column_of[nodes.feature[inner]]
        )
        steps["branches"][inner], steps["shift"][inner] = _in_bits(nodes, inner)
    others = inner[steps["shift"][inner] == NOT_IN_BITS]
    places = offsets(n_bins[nodes.feature[others]])
    tabled = others[places[1:] <= _MOST_TABLE_ENTRIES]
    runs = spans(nodes.first_run[tabled], nodes.n_runs[tabled])
    owner, branch = np.repeat(tabled, nodes.n_runs[tabled]), nodes.run_branch[runs]
    target = np.where(branch < 0, owner, nodes.first_child[owner] + branch).astype(np.uint32)
    lengths = run_lengths(nodes.run_start[runs], nodes.n_runs[tabled], n_bins[nodes.feature[tabled]])
    place = np.full(len(nodes), -1, np.int32)
    place[tabled] = places[: len(tabled)]
    return Routes(
        steps=steps,
        place=place,
        table=np.repeat(target, lengths),
        first_child=nodes.first_child.astype(np.int32),
        first_run=nodes.first_run,
        run_start=nodes.run_start,
        run_branch=nodes.run_branch,
        depth=len(nodes.levels) - 1,
    )


def _in_bits(nodes: Nodes, inner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each split's `branches` and `shift`, as STEP describes them."""
    firsts, lasts = nodes.first_run[inner], nodes.first_run[inner + 1] - 1
    starts, branches = nodes.run_start.astype(np.int32), nodes.run_branch
    first_change = starts[np.minimum(firsts + 1 + (starts[firsts + 1] == 1), lasts)]
    shift = (first_change - 2).clip(min=0)
    fits = (starts[lasts] - shift < 64) & (nodes.n_children[inner] == 2)
    fits &= np.minimum.reduceat(branches, firsts) >= 0
    bits = np.where(starts > 1, starts - np.repeat(shift, nodes.n_runs[inner]), starts).clip(max=63)
    flips = np.diff(branches, prepend=0) != 0
    flips[firsts] = branches[firsts] != 0
    from_there_on = np.uint64(2**64 - 1) * flips << bits.astype(np.uint64)
    return np.bitwise_xor.reduceat(from_there_on, firsts), np.where(fits, shift, NOT_IN_BITS)


def for_kernels(routes: Routes) -> Routes:
    return Routes(*map(read_only, routes[:-1]), routes.depth)  # type: ignore[call-arg, arg-type]


def route(routes: Routes, rows: Rows, tree: int = 0, index: np.ndarray | None = None) -> np.ndarray:
    """Return the node, as uint32, at which each row stops in a tree. With an `index`, only those rows do."""
    stops, room = np.empty(len(rows), np.uint32), np.empty((3, _TILE_ROWS), np.uint64)
    walk.route_rows(
        for_kernels(routes), rows.view(), tree, rows.index if index is None else index, room, stops
    )
    return stops


def mean_answers(routes: Routes, rows: Rows, answers: np.ndarray) -> np.ndarray:
    """Return, for each row, the mean over the trees of the `answers` of the nodes at which it stops."""
    sums, stops = np.zeros((len(rows), answers.shape[1])), np.empty(len(rows), np.uint32)
    n_rows = np.clip(2 * len(routes.steps) // routes.first_child[0], *_FOREST_TILE_ROWS)
    room = np.empty((3, min(n_rows, len(rows) + 1)), np.uint64)
    walk.add_answers(for_kernels(routes), rows.view(), read_only(answers), room, stops, sums)
    return np.divide(sums, routes.first_child[0], out=sums)
