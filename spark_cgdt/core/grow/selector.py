"""Takes the policy's steps on a level's histograms, on all of the driver's cores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spark_cgdt.core.arrays import offsets
from spark_cgdt.core.data.bagging import ColumnSampler
from spark_cgdt.core.grow.buffers import leaves_buffer, make_scratch, most_listed, nodes_of, with_room
from spark_cgdt.core.grow.candidates import Candidates
from spark_cgdt.core.grow.frontier import Frontier
from spark_cgdt.core.kernels import level
from spark_cgdt.core.kernels.records import OPEN_NODE, SPLIT, Scratch, SearchSettings
from spark_cgdt.core.model.nodes import Nodes
from spark_cgdt.core.table.rows import NO_ROWS
from spark_cgdt.core.threads import Result, in_threads

_CELLS_WORTH_A_THREAD = 100_000
_SHARES_PER_THREAD = 4  # nodes differ in their work


@dataclass(frozen=True, eq=False)
class Selector:
    settings: SearchSettings
    sampler: ColumnSampler
    n_classes: int
    n_threads: int

    def _search(self) -> tuple[SearchSettings, Scratch]:
        return self.settings, make_scratch(self.settings, self.n_classes)

    def _in_shares(self, work: Callable[[slice], Result], n_hists: int) -> list[Result]:
        cells = n_hists * self.sampler.most_bins * self.n_classes
        n_shares = max(1, min(n_hists, _SHARES_PER_THREAD * self.n_threads, cells // _CELLS_WORTH_A_THREAD))
        ends = np.linspace(0, n_hists, n_shares + 1).astype(int)
        return in_threads(work, map(slice, ends[:-1], ends[1:]), self.n_threads)

    def are_open(self, counts: np.ndarray, depth: int) -> np.ndarray:
        marks = np.zeros(len(counts), bool)
        level.mark_open(*self._search(), counts, depth, marks)
        return marks

    def _counted(self, frontier: Frontier, hists: np.ndarray) -> level.CountedNodes:
        columns = self.sampler.columns(frontier.records["seed"])
        return level.CountedNodes(frontier.counts, columns, hists, np.arange(len(frontier)), NO_ROWS)

    def redraw(self, frontier: Frontier, hists: np.ndarray) -> np.ndarray:
        """Give new seeds to the nodes that need other columns, and list them."""
        marks = np.zeros(len(frontier), bool)
        if not self.sampler.takes_all:
            level.redraw_nodes(*self._search(), self._counted(frontier, hists), frontier.records, marks)
        return np.flatnonzero(marks)

    def nominate(self, frontier: Frontier, hists: np.ndarray) -> Candidates:
        parts = self._in_shares(lambda share: self._nominate(frontier[share], hists[share]), len(frontier))
        return Candidates.joined(parts)

    def _nominate(self, frontier: Frontier, hists: np.ndarray) -> Candidates:
        nodes = np.arange(len(frontier))
        given = *self._search(), self._counted(frontier, hists), frontier.records
        splits, n_listed = np.zeros(len(nodes) * most_listed(self.settings), SPLIT), np.zeros_like(nodes)
        level.nominate_nodes(*given, splits, n_listed)
        splits = splits[: n_listed.sum()].copy()
        # A run for each value, and one for each gap beside it.
        most_runs = (2 * splits["n_values"] + 1) @ (splits["n_branches"] > 0)
        children = with_room(leaves_buffer(frontier.counts[:0]), splits["n_branches"].sum(), most_runs)
        seeds = np.zeros(len(children.counts), np.uint64)
        level.spell_out_candidates(*given, np.repeat(nodes, n_listed), splits, children, seeds)
        runs = slice(splits["n_runs"].sum())
        return Candidates(
            splits, n_listed, children.run_start[runs], children.run_branch[runs], children.counts, seeds
        )

    def assess(
        self, candidates: Candidates, children: np.ndarray, hists: np.ndarray, slots: np.ndarray
    ) -> None:
        """Add the children, whose histograms are `hists[slots]`, to their splits' outlooks."""
        counts, (outlooks, branches) = candidates.child_counts[children], np.zeros((2, len(children)))

        def assess_share(share: slice) -> None:
            columns = self.sampler.columns(candidates.child_seeds[children[share]])
            counted = level.CountedNodes(counts[share], columns, hists, slots[share], NO_ROWS)
            level.assess_children(*self._search(), counted, outlooks[share], branches[share])

        self._in_shares(assess_share, len(children))
        # One at a time and in order, as in a subtree, so that the rounding is the same.
        for name, added in (("outlook", outlooks), ("outlook_branches", branches)):
            np.add.at(candidates.splits[name], candidates.split_of_child[children], added)

    def decide(self, frontier: Frontier, candidates: Candidates) -> tuple[Nodes, Frontier]:
        """Return a stump or a leaf for each node, and the children, numbered as the candidates' are."""
        tree = with_room(
            leaves_buffer(np.vstack([frontier.counts, candidates.child_counts])), n_whys=len(frontier)
        )
        tree = tree._replace(run_start=candidates.run_start, run_branch=candidates.run_branch)
        children = np.zeros(len(candidates.child_counts), OPEN_NODE)
        shortlists = offsets(candidates.n_listed), candidates.splits
        children = children[
            : level.decide_nodes(*self._search(), frontier.records, *shortlists, tree, children)
        ]
        children["node"] -= len(frontier)
        return nodes_of(tree, len(frontier)), Frontier(children, candidates.child_counts[children["node"]])
