"""Takes the policy's steps for a whole level, whose histograms come from passes over the table."""

from typing import NamedTuple

import numpy as np

from spark_cgdt.core.kernels.branches import spell_out
from spark_cgdt.core.kernels.draws import next_seed
from spark_cgdt.core.kernels.jit import inlined, kernel
from spark_cgdt.core.kernels.policy import assess_child, decide, inherit, is_open, nominate, redraw
from spark_cgdt.core.kernels.records import RowView, Scratch, SearchSettings, TreeBuffer
from spark_cgdt.core.kernels.references import by_reference
from spark_cgdt.core.kernels.values import Node


@by_reference
class CountedNodes(NamedTuple):
    """Node i has the class counts `totals[i]`, and the histogram `cells[slots[i]]` of `columns[i]`."""

    totals: np.ndarray
    columns: np.ndarray  # or one row for all
    cells: np.ndarray
    slots: np.ndarray
    no_rows: RowView


@kernel
def mark_open(
    settings: SearchSettings, scratch: Scratch, counts: np.ndarray, depth: int, marks: np.ndarray
) -> None:
    for node in range(len(counts)):
        marks[node] = is_open(settings, scratch, counts[node : node + 1], depth)


@inlined
def _node(scratch: Scratch, counted: CountedNodes, place: int) -> Node:
    hist, columns = counted.cells[counted.slots[place]], counted.columns[place % len(counted.columns)]
    return Node(counted.totals[place : place + 1], columns, hist, counted.no_rows, scratch.present[:0])


@kernel
def redraw_nodes(
    settings: SearchSettings, scratch: Scratch, counted: CountedNodes, frontier: np.ndarray, marks: np.ndarray
) -> None:
    for place in range(len(frontier)):
        marks[place] = redraw(settings, scratch, _node(scratch, counted, place), frontier[place])


@kernel
def nominate_nodes(
    settings: SearchSettings,
    scratch: Scratch,
    counted: CountedNodes,
    frontier: np.ndarray,
    splits: np.ndarray,
    n_listed: np.ndarray,
) -> None:
    """Write the nodes' shortlists one after another."""
    first = 0
    for place in range(len(frontier)):
        n_listed[place] = nominate(
            settings, scratch, _node(scratch, counted, place), frontier[place], splits[first:]
        )
        first += n_listed[place]


@kernel
def spell_out_candidates(
    settings: SearchSettings,
    scratch: Scratch,
    counted: CountedNodes,
    frontier: np.ndarray,
    owners: np.ndarray,
    splits: np.ndarray,
    children: TreeBuffer,
    seeds: np.ndarray,
) -> None:
    filled = children.filled[0]
    for place, split in enumerate(splits):
        if split.n_branches:
            spell_out(settings, scratch, _node(scratch, counted, owners[place]), split, children)
            for branch in range(split.n_branches):
                seeds[filled.nodes + branch] = next_seed(frontier[owners[place]].seed, branch)
            filled.nodes += split.n_branches
            filled.runs += split.n_runs


@kernel
def assess_children(
    settings: SearchSettings,
    scratch: Scratch,
    counted: CountedNodes,
    outlooks: np.ndarray,
    branches: np.ndarray,
) -> None:
    for place in range(len(outlooks)):
        outlooks[place], branches[place] = assess_child(settings, scratch, _node(scratch, counted, place))


@kernel
def decide_nodes(
    settings: SearchSettings,
    scratch: Scratch,
    frontier: np.ndarray,
    first_split: np.ndarray,
    splits: np.ndarray,
    tree: TreeBuffer,
    children: np.ndarray,
) -> int:
    """`tree` holds the frontier, then every candidate's children. List the winners', and count them."""
    first_child, first_run, n_children = len(frontier), 0, 0
    for node in range(len(frontier)):
        shortlist, link = splits[first_split[node] : first_split[node + 1]], tree.links[node]
        winner = decide(settings, scratch, tree, np.int64(node), shortlist)
        for place, split in enumerate(shortlist):
            if place == winner:
                link.first_child, link.first_run, link.n_runs = first_child, first_run, split.n_runs
            first_child += split.n_branches
            first_run += split.n_runs
        for branch in range(link.n_children):
            inherit(settings, frontier[node], winner, link.first_child, branch, children[n_children + branch])
        n_children += link.n_children
    return n_children
