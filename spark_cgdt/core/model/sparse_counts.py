"""Class counts in compressed sparse row form. Most nodes of a tree hold few of many classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spark_cgdt.core.arrays import offsets, spans

# A forest with more classes than this stores its counts sparsely.
MAX_DENSE_CLASSES = 8


@dataclass(frozen=True, eq=False)
class SparseCounts:
    """A matrix with axes (node, class), as its nonzero entries in row-major order."""

    lengths: np.ndarray  # (node) of int32: the number of entries
    labels: np.ndarray  # (entry) of uint16: the class index
    weights: np.ndarray  # (entry) of float64
    class_count: int

    def __len__(self) -> int:
        return len(self.lengths)

    @classmethod
    def from_counts(cls, counts: "np.ndarray | SparseCounts") -> "SparseCounts":
        if isinstance(counts, SparseCounts):
            return counts
        nodes, labels = np.nonzero(counts)
        lengths = np.bincount(nodes, minlength=len(counts)).astype(np.int32)
        return cls(lengths, labels.astype(np.uint16), counts[nodes, labels], counts.shape[1])

    @classmethod
    def concatenate(cls, parts: Sequence["SparseCounts"]) -> "SparseCounts":
        return cls(
            np.concatenate([part.lengths for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.weights for part in parts]),
            parts[0].class_count,
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.class_count

    @property
    def size(self) -> int:
        """The number of stored entries."""
        return len(self.weights)

    @cached_property
    def starts(self) -> np.ndarray:
        return offsets(self.lengths)

    def take(self, indices: np.ndarray, axis: int = 0) -> "SparseCounts":
        """Return the rows at `indices`. `axis` exists to match `np.ndarray.take`."""
        assert axis == 0
        lengths = self.lengths[indices]
        entries = spans(self.starts[indices], lengths)
        return SparseCounts(lengths, self.labels[entries], self.weights[entries], self.class_count)

    def __mul__(self, class_factors: np.ndarray) -> "SparseCounts":
        return replace(self, weights=self.weights * class_factors[self.labels])

    def __truediv__(self, class_divisors: np.ndarray) -> "SparseCounts":
        return replace(self, weights=self.weights / class_divisors[self.labels])

    def __matmul__(self, class_factors: np.ndarray) -> np.ndarray:
        return self.sum_by_node(self.weights * class_factors[self.labels])

    def sum_by_node(self, entry_values: np.ndarray) -> np.ndarray:
        """Every node must have an entry, as a node with training rows does."""
        return np.add.reduceat(entry_values, self.starts[:-1])

    def to_dense(self) -> np.ndarray:
        dense = np.zeros(self.shape)
        dense[np.repeat(np.arange(len(self)), self.lengths), self.labels] = self.weights
        return dense


Counts = np.ndarray | SparseCounts
