"""The splits that a level's nodes have nominated, and their children."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spark_cgdt.core.arrays import offsets, spans
from spark_cgdt.core.data.counting import Probes
from spark_cgdt.core.grow.frontier import Frontier
from spark_cgdt.core.model.routing import run_lengths


@dataclass(frozen=True, eq=False)
class Candidates:
    splits: np.ndarray  # the nodes' shortlists, one after another
    n_listed: np.ndarray  # (node)
    # Split by split:
    run_start: np.ndarray
    run_branch: np.ndarray
    child_counts: np.ndarray
    child_seeds: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Candidates"]) -> "Candidates":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @cached_property
    def owner(self) -> np.ndarray:
        """The node of each split."""
        return np.repeat(np.arange(len(self.n_listed)), self.n_listed)

    @cached_property
    def split_of_child(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.splits)), self.splits["n_branches"])

    def children_to_assess(self) -> np.ndarray:
        is_impure = np.count_nonzero(self.child_counts, axis=1) > 1
        return is_impure & (self.splits["is_assessed"][self.split_of_child] > 0)

    def probes(self, children: np.ndarray, frontier: Frontier, n_bins: np.ndarray) -> Probes:
        """Return the probes that count the given children (ascending) into a histogram each."""
        chosen = np.unique(self.split_of_child[children])
        feature, n_runs = self.splits["feature"][chosen], self.splits["n_runs"][chosen]
        slot_of_child = np.full(len(self.child_counts), -1, np.int32)
        slot_of_child[children] = np.arange(len(children))
        runs = spans(offsets(self.splits["n_runs"])[chosen], n_runs)
        first_child, branch = offsets(self.splits["n_branches"])[chosen], self.run_branch[runs]
        slots = np.where(branch < 0, -1, slot_of_child[np.repeat(first_child, n_runs) + branch])
        lengths = run_lengths(self.run_start[runs], n_runs, n_bins[feature])
        owners, seeds = frontier.records[self.owner[chosen]], self.child_seeds[children]
        return Probes(owners["node"], feature, np.repeat(slots, lengths), seeds, np.unique(owners["tree"]))
