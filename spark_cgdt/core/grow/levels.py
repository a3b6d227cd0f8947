"""Grows trees level by level from counts, wherever the store keeps its rows."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from spark_cgdt.core.data.counting import Probes
from spark_cgdt.core.data.dataset import Dataset
from spark_cgdt.core.errors import UnstableInputError
from spark_cgdt.core.grow.candidates import Candidates
from spark_cgdt.core.grow.frontier import Frontier
from spark_cgdt.core.grow.handoff import HandOff
from spark_cgdt.core.grow.observer import Growth, Observer, Step
from spark_cgdt.core.grow.selector import Selector
from spark_cgdt.core.model.nodes import Nodes, check_size
from spark_cgdt.core.model.sparse_counts import MAX_DENSE_CLASSES

_USUAL_DEPTH = 20  # to guess the time left


@dataclass(frozen=True, eq=False)
class Grower:
    dataset: Dataset
    selector: Selector
    handoff: HandOff
    budget_bytes: int
    observer: Observer

    def grow(self, resumed: Growth | None = None) -> Nodes:
        bagging, hists = self.dataset.bagging, None
        if resumed is None and bagging is None:
            hists = self.dataset.root[None]
        growth = resumed or Growth.start(
            Frontier.roots(self.dataset.count_bags(), bagging.seeds if bagging else None)
        )
        if resumed is None:
            searchable = self.selector.are_open(growth.open.counts, 0)
            stores_sparsely = bagging is not None and self.selector.n_classes > MAX_DENSE_CLASSES
            roots = growth.tree.to_sparse() if stores_sparsely else growth.tree
            growth = self._parking(roots, growth.open[searchable], growth.parked)
        while len(growth.open):
            started, level = time.monotonic(), growth.open
            growth, hists = self._grow_level(growth, hists)
            self.observer.on_level(growth)
            levels_left = min(self.selector.settings.max_depth, _USUAL_DEPTH) - level.depth - 1
            self._report(f"level {level.depth}", level, growth, started, max(levels_left, 1))
        while len(growth.parked):
            started, in_wave = time.monotonic(), self.handoff.next_wave(growth.parked)
            wave, rest = growth.parked[in_wave], growth.parked[~in_wave]
            grafts = self.handoff.finish(self.selector.settings, growth.tree, wave)
            growth = Growth(growth.tree, growth.open, rest, (*growth.grafts, *grafts))
            check_size(
                sum(len(nodes) for _, nodes in growth.grafts),
                sum(nodes.stored_counts.size for _, nodes in growth.grafts),
            )
            if len(rest):
                self.observer.on_level(growth)
            self._report("subtrees", wave, growth, started, rest.counts.sum() / wave.counts.sum())
        return growth.tree.grafted(growth.grafts) if growth.grafts else growth.tree

    def _grow_level(self, growth: Growth, hists: np.ndarray | None) -> tuple[Growth, np.ndarray | None]:
        """`hists` are the open nodes' histograms, if they are at hand. Return the next level's likewise."""
        tree, frontier = growth.tree, growth.open
        candidates = self._nominate(tree, frontier, hists)
        is_open = self.selector.are_open(candidates.child_counts, frontier.depth + 1)
        goes_on = is_open & ~self.handoff.takes(candidates.child_counts)
        to_assess = candidates.children_to_assess()

        # The winner's children are the next level, so one pass serves both if all its counts can be kept.
        keeps = np.count_nonzero(to_assess | goes_on) <= self._hists_per_pass
        wanted, child_hists = np.flatnonzero(to_assess | (goes_on & keeps)), None
        for share in self._passes(len(wanted)):
            child_hists = self._count_children(tree, frontier, candidates, wanted[share], hists)
            slots = np.flatnonzero(to_assess[wanted[share]])
            self.selector.assess(candidates, wanted[share][slots], child_hists, slots)
            child_hists = child_hists if keeps else None

        stumps, children = self.selector.decide(frontier, candidates)
        chosen = children.ids.copy()
        children.records["node"] = len(tree) + np.arange(len(children))
        grown = self._parking(
            tree.grafted([(frontier.ids, stumps)]), children[is_open[chosen]], growth.parked
        )
        return grown, None if child_hists is None else child_hists[
            np.searchsorted(wanted, chosen[goes_on[chosen]])
        ]

    def _parking(self, tree: Nodes, frontier: Frontier, parked: Frontier) -> Growth:
        small = self.handoff.takes(frontier.counts)
        return Growth(tree, frontier[~small], parked + frontier[small])

    def _report(self, name: str, done: Frontier, growth: Growth, started: float, steps_left: float) -> None:
        rows, seconds = int(self.dataset.rows_in(done.counts).sum()), time.monotonic() - started
        step = Step(name, len(done), rows, seconds)
        if self.dataset.bagging:
            n_trees, growing = growth.tree.n_roots, np.unique((growth.open + growth.parked).records["tree"])
            step = replace(
                step, n_trees=n_trees, trees_done=n_trees - len(growing), seconds_left=seconds * steps_left
            )
        self.observer.on_step(step)

    @property
    def _hists_per_pass(self) -> int:
        return max(
            1, self.budget_bytes // (8 * self.dataset.sampler.most_bins * self.dataset.binner.n_classes)
        )

    def _passes(self, n_hists: int) -> Iterator[slice]:
        step = self._hists_per_pass
        return (slice(start, start + step) for start in range(0, n_hists, step))

    def _nominate(self, tree: Nodes, frontier: Frontier, hists: np.ndarray | None) -> Candidates:
        if hists is None:
            shares = (frontier[share] for share in self._passes(len(frontier)))
            return Candidates.joined([self._nominate(tree, some, self._count(tree, some)) for some in shares])
        while len(redrawn := self.selector.redraw(frontier, hists)):
            hists[redrawn] = self._count(tree, frontier[redrawn])
        return self.selector.nominate(frontier, hists)

    def _count(self, tree: Nodes, leaves: Frontier) -> np.ndarray:
        probes = Probes.of_leaves(leaves.records, self.dataset.binner.n_bins)
        return self.dataset.count(tree, probes, leaves.counts, leaves.depth)

    def _count_children(
        self,
        tree: Nodes,
        frontier: Frontier,
        candidates: Candidates,
        children: np.ndarray,
        parents: np.ndarray | None,
    ) -> np.ndarray:
        """Return the children's histograms. The heavier of two siblings is its parent less the lighter."""
        split, counts = candidates.split_of_child[children], candidates.child_counts[children]
        is_pair = (split[:-1] == split[1:]) & (candidates.splits["n_branches"][split[1:]] == 2)
        pairs = np.flatnonzero(is_pair & (parents is not None and self.dataset.sampler.takes_all))
        second_is_heavier = counts[pairs + 1].sum(axis=1) > counts[pairs].sum(axis=1)
        heavier, lighter = pairs + second_is_heavier, pairs + ~second_is_heavier
        direct = np.delete(np.arange(len(children)), heavier)
        probes = candidates.probes(children[direct], frontier, self.dataset.binner.n_bins)
        counted = self.dataset.count(tree, probes, counts[direct], frontier.depth + 1)
        if parents is None or len(pairs) == 0:
            return counted
        hists = np.empty((len(children), *counted.shape[1:]))
        hists[direct] = counted
        hists[heavier] = parents[candidates.owner[split[heavier]]] - hists[lighter]
        if hists.min() < 0:
            raise UnstableInputError
        return hists
