"""A bounded sample of the table's distinct rows, which no order or partitioning of the rows can change.

Rows are taken in the order of their hashes, and each class gets the same room, so a rare one is there in
full. The copies of a row are merged. The hash leaves the label out, so that of the first rows all labels
are there, and a mixed cell does not pass for a pure one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pyarrow as pa

from spark_cgdt.core.arrays import offsets
from spark_cgdt.core.profile.hashing import LABEL_PLACE, MISSING_KEY, hashes_and_keys, numbers_of, places_of
from spark_cgdt.core.table.dictionaries import code_numbers, numbered
from spark_cgdt.core.table.features import MISSING_BIN, Feature
from spark_cgdt.core.table.rows import bin_type

# One entity of groupCol may fill no more than this share of the sample.
_GROUP_SHARE = 1 / 200
NO_CEILING = np.uint64(2**64 - 1)


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows are class by class, and within a class in the order of `groups` and `hashes`."""

    labels: np.ndarray  # the label's key
    groups: np.ndarray  # the hash of the row's entity; without groupCol, its own
    hashes: np.ndarray  # of its features
    weights: np.ndarray
    cells: np.ndarray  # (feature, row): the values' keys

    def __len__(self) -> int:
        return len(self.labels)

    def __reduce__(self) -> tuple[Callable[..., "Sample"], tuple[Any, ...]]:
        """Each partition sends a sample, so a column of few values travels as a byte for each row."""
        coded = [code_numbers(keys, 255) if len(self) > 2000 else None for keys in self.cells]
        narrow = {
            place: (one.values, (one.codes - 1).astype(np.uint8)) for place, one in enumerate(coded) if one
        }
        wide = self.cells[[one is None for one in coded]] if narrow else self.cells
        return _widened, (self.labels, self.groups, self.hashes, self.weights, wide, narrow)

    @property
    def entities(self) -> np.ndarray:
        """Each row's entity, as Rows have it."""
        return np.where(self.groups == self.hashes, 0, self.groups >> np.uint64(32)).astype(np.uint32)

    def first_rows(self, n_rows: int) -> np.ndarray:
        """Return the places of about so many rows: the same share of each class."""
        sizes = _run_sizes(self.labels)
        return np.flatnonzero(_places_in_runs(sizes) < np.repeat(sizes * (n_rows / len(self)), sizes))

    def classes(self, labels: Sequence[Any]) -> np.ndarray:
        """Return each row's place among the table's sorted labels."""
        values = pa.array(labels, pa.large_string()) if isinstance(labels[0], str) else np.array(labels)
        return places_of(self.labels, hashes_and_keys(values, LABEL_PLACE)[1]).astype(np.uint16)

    def bins(self, features: Sequence[Feature]) -> np.ndarray:
        """Return the rows' bins, with axes (feature, row)."""
        bins: np.ndarray = np.empty(self.cells.shape, bin_type(max(feature.n_bins for feature in features)))
        for place, (feature, keys) in enumerate(zip(features, self.cells, strict=True)):
            if feature.categorical:
                bins[place] = places_of(keys, hashes_and_keys(feature.lookup, place)[1]) + 1
            else:
                bins[place] = feature.bins_of_values(numbers_of(keys, feature.column.domain))
            bins[place, keys == MISSING_KEY] = MISSING_BIN
        return bins


def entity_hashes(hashes: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return a sample's `groups`. A row without a group is an entity of its own."""
    return hashes if groups is None else np.where(groups, groups.astype(np.uint64) << np.uint64(32), hashes)


def _widened(*parts: Any) -> Sample:
    labels, groups, hashes, weights, wide, narrow = parts
    cells = np.empty((len(wide) + len(narrow), wide.shape[1]), np.int64) if narrow else wide
    if narrow:
        cells[[place not in narrow for place in range(len(cells))]] = wide
    for place, (keys, codes) in narrow.items():
        keys.take(codes, out=cells[place])
    return Sample(labels, groups, hashes, weights, cells)


@dataclass(frozen=True)
class Sampler:
    size: int
    grouped: bool

    def ceilings(self, sample: Sample | None, labels: np.ndarray) -> np.ndarray:
        """Return, for each of some labels' keys, the largest hash of an entity that can still get in."""
        ceilings = np.full(len(labels), NO_CEILING)
        if sample:
            lasts = np.flatnonzero(np.append(sample.labels[1:] != sample.labels[:-1], True))
            sizes = np.diff(lasts, prepend=-1)
            full = lasts[sizes > compute_class_capacity(sizes, self.size)]
            ceiling_of = dict(zip(sample.labels[full].tolist(), sample.groups[full], strict=True))
            ceilings[:] = [ceiling_of.get(label, NO_CEILING) for label in labels.tolist()]
        return ceilings

    def merge(self, parts: Sequence[Sample]) -> Sample:
        if len(parts) == 1:
            return parts[0]
        arrays = ([getattr(part, spec.name) for part in parts] for spec in fields(Sample)[:-1])
        labels, groups, hashes, weights = map(np.concatenate, arrays)
        index, weights = self.choose(labels, groups, hashes, weights)
        cells = np.empty((len(parts[0].cells), len(index)), np.int64)
        for place, keys in enumerate(zip(*(part.cells for part in parts), strict=True)):
            np.concatenate(keys).take(index, out=cells[place])
        return Sample(labels[index], groups[index], hashes[index], weights, cells)

    def choose(
        self, labels: np.ndarray, groups: np.ndarray, hashes: np.ndarray, weights: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a place of each distinct row that belongs in the sample, and the weight of its copies."""
        identities = (hashes + groups * np.uint64(2)) * np.uint64(0x9E3779B97F4A7C15) + labels.view(np.uint64)
        copy_of = numbered(identities)
        totals = np.bincount(copy_of, weights).astype(np.float64)
        index = np.empty(len(totals), np.int64)
        index[copy_of] = np.arange(len(copy_of))
        index = index[np.lexsort((hashes[index], groups[index])) if self.grouped else groups[index].argsort()]
        classes = np.searchsorted(np.unique(labels[index]), labels[index]).astype(np.uint16)
        index = index[np.argsort(classes, kind="stable")]
        if self.grouped:
            entities = _run_sizes(groups[index] + labels[index].view(np.uint64))
            index = index[_places_in_runs(entities) <= self.size * _GROUP_SHARE]
        sizes = _run_sizes(labels[index])
        # The one row too many shows a later merge that the class is full.
        index = index[_places_in_runs(sizes) <= compute_class_capacity(sizes, self.size)]
        return index, totals[copy_of[index]]


def compute_class_capacity(class_sizes: np.ndarray, sample_size: int) -> int:
    """Return the maximum rows per class in a sample. Larger classes share what smaller ones do not use."""
    ascending = np.sort(class_sizes)
    capacities = (sample_size - offsets(ascending)[:-1]) // np.arange(len(class_sizes), 0, -1)
    is_full = ascending > capacities
    return int(capacities[is_full][0]) if is_full.any() else sample_size


def _run_sizes(values: np.ndarray) -> np.ndarray:
    return np.diff(np.flatnonzero(values[1:] != values[:-1]), prepend=-1, append=len(values) - 1)


def _places_in_runs(sizes: np.ndarray) -> np.ndarray:
    return np.arange(sizes.sum()) - np.repeat(offsets(sizes)[:-1], sizes)
