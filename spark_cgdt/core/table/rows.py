"""Rows whose values have been turned into bins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spark_cgdt.core.arrays import read_only
from spark_cgdt.core.kernels.records import ONE_COPY, RowView
from spark_cgdt.core.kernels.rows import count, encode

_DROPPED_BITS, _HALF_OF_LAST_DIGIT = np.uint64(40), np.uint64(1 << 39)


def bin_type(n_bins: int) -> type:
    return np.uint8 if n_bins <= 256 else np.uint16


@dataclass(frozen=True, eq=False)
class Rows:
    bins: np.ndarray  # (row, feature) of uint8 or uint16
    labels: np.ndarray  # uint16
    weights: np.ndarray | None = None  # None means 1 each
    groups: np.ndarray | None = None  # a uint32 hash of the row's entity, or 0 if it has none
    targets: np.ndarray | None = None  # in regression, from 0 to 1; the labels are then all 0
    copies: np.ndarray | None = None  # uint8: in one tree's bag
    quantum: float = 0.0  # weight * target is counted as a multiple of this

    @classmethod
    def from_columns(
        cls, by_column: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
    ) -> "Rows":
        by_row = np.empty(by_column.shape[::-1], by_column.dtype)
        encode.transpose(by_column, by_row)
        return cls(by_row, labels, weights)

    def __len__(self) -> int:
        return len(self.bins)

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._arrays
        }
        return replace(parts[0], **arrays)

    @property
    def _arrays(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def take(self, index: np.ndarray) -> "Rows":
        return replace(self, **{name: array.take(index, axis=0) for name, array in self._arrays.items()})

    @property
    def index(self) -> np.ndarray:
        """A list of all the rows."""
        return np.arange(len(self), dtype=np.uint32)

    @property
    def counted_weights(self) -> np.ndarray | None:
        if self.copies is None:
            return self.weights
        return self.copies * (1 / ONE_COPY if self.weights is None else self.weights / ONE_COPY)

    def totals(self, n_classes: int, index: np.ndarray | None = None) -> np.ndarray:
        """Return the class counts of all the rows, or of those listed."""
        totals = np.zeros(n_classes)
        count.add_totals(self.view(), self.index if index is None else index, totals)
        return totals

    def counts_by(self, group: np.ndarray, n_groups: int, n_classes: int) -> np.ndarray:
        """Return class counts with axes (group, class)."""
        weights = self.counted_weights
        if self.targets is None:
            cells = group.astype(np.int64) * n_classes + self.labels
            return np.bincount(cells, weights, n_groups * n_classes).reshape(n_groups, -1).astype(float)
        products = (self.targets * (1.0 if weights is None else weights) + self._rounder) - self._rounder
        whole, second = (np.bincount(group, own, n_groups) for own in (weights, products))
        return np.stack([whole - second, second], axis=1)

    @property
    def _rounder(self) -> float:
        return self.quantum * 2.0**52

    def view(self) -> RowView:
        is_narrow = self.bins.dtype == np.uint8
        return RowView(
            narrow=read_only(self.bins if is_narrow else np.zeros((0, 0), np.uint8)),
            wide=read_only(np.zeros((0, 0), np.uint16) if is_narrow else self.bins),
            labels=read_only(self.labels),
            weights=read_only(np.zeros(0) if self.weights is None else self.weights),
            targets=read_only(np.zeros(0) if self.targets is None else self.targets),
            copies=read_only(np.zeros(0, np.uint8) if self.copies is None else self.copies),
            rounder=self._rounder,
        )

    def hashes(self) -> np.ndarray:
        """Return a 64-bit hash of each row's bins."""
        hashes = np.ones(len(self), np.uint64)
        encode.hash_rows(read_only(self.bins), hashes)
        return hashes

    def observation_hashes(self) -> np.ndarray:
        """Return `hashes`, with a target's first digits: those survive a change of its unit."""
        if self.targets is None:
            return self.hashes()
        from_an_end = np.minimum(self.targets, 1 - self.targets).view(np.uint64)
        return mixed(self.hashes(), (from_an_end + _HALF_OF_LAST_DIGIT) >> _DROPPED_BITS)

    def compute_identity_hashes(self) -> np.ndarray:
        """Return a hash that is equal for rows with the same bins, label or target, and group."""
        # observation_hashes gives the targets t and 1 - t the same hash.
        outcomes = self.labels if self.targets is None else self.targets > 0.5
        keys = outcomes.astype(np.uint64)
        if self.groups is not None:
            keys |= self.groups.astype(np.uint64) << np.uint64(32)
        return mixed(self.observation_hashes(), keys)


def mixed(hashes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Fold a whole number of up to 64 bits into each hash."""
    hashes, parts = hashes.copy(), numbers.astype(np.uint64).view(np.uint16).reshape(-1, 4)
    encode.hash_rows(read_only(parts), hashes)
    return hashes


NO_ROWS = Rows(np.zeros((0, 0), np.uint8), np.zeros(0, np.uint16)).view()
