"""The leaves that are still to be split."""

from dataclasses import dataclass

import numpy as np

from spark_cgdt.core.kernels.records import OPEN_NODE


@dataclass(frozen=True, eq=False)
class Frontier:
    records: np.ndarray  # of OPEN_NODE
    counts: np.ndarray  # (node, class)

    @classmethod
    def roots(cls, counts: np.ndarray, seeds: np.ndarray | np.uint64 | None = None) -> "Frontier":
        """`counts` are those of one root, or have a row for each."""
        counts = np.atleast_2d(counts)
        records = np.zeros(len(counts), OPEN_NODE)
        records["node"] = records["tree"] = np.arange(len(counts))
        records["seed"], records["looks_ahead"] = 0 if seeds is None else seeds, True
        return cls(records, counts)

    @property
    def ids(self) -> np.ndarray:
        """The nodes' places in the tree."""
        return self.records["node"]

    @property
    def depth(self) -> int:
        return int(self.records["depth"].max(initial=0))

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Frontier":
        return Frontier(self.records[chosen], self.counts[chosen])

    def __add__(self, other: "Frontier") -> "Frontier":
        return Frontier(np.append(self.records, other.records), np.vstack([self.counts, other.counts]))
