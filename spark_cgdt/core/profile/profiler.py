"""Tallies what is in a table, in a way that no order or division of its rows can change."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from spark_cgdt.core.errors import LimitError
from spark_cgdt.core.limits import MAX_CATEGORIES, MAX_CATEGORY_BYTES, MAX_CLASSES
from spark_cgdt.core.params import TreeParams
from spark_cgdt.core.profile.sampling import Sample, Sampler
from spark_cgdt.core.profile.tally import TOO_MANY, Tally, merge_categories, merge_numbers
from spark_cgdt.core.table.columns import NUMBER_KINDS, Column
from spark_cgdt.core.table.dictionaries import USE_REGRESSION, Coded
from spark_cgdt.core.table.features import Feature
from spark_cgdt.core.table.schema import TableSpec, directions_of
from spark_cgdt.core.table.weights import exact_sums

# Tallies wait to be merged until there are this many, or they outgrow their column's room.
_MERGE_AT_TALLIES = 8
# Under pooling, the categorical columns share so many bytes for their tallies, each within the bounds.
_TALLY_BYTES, _COLUMN_TALLY_BYTES = 128 << 20, (8 << 10, 8 << 20)
# Validation's time goes by the sample's cells, but it needs some rows however wide they are.
_SAMPLE_ROWS, _SAMPLE_CELLS, _FEWEST_SAMPLE_ROWS = 100_000, 2_000_000, 5000
# At eight bytes each, in every task's result.
_MOST_SAMPLE_CELLS = 6_000_000
# Enough to tell how rows repeat, where nothing else needs a sample.
_SMALL_SAMPLE_ROWS = 5000


@dataclass
class Profile:
    """What is known of some rows. Profiles merge to the same result in any order."""

    tallies: list[list[Tally]]
    # By feature, the sum over rows of weight times the bytes of the row's value in a tally.
    tallied_bytes: np.ndarray
    n_rows: int = 0
    n_bytes: int = 0
    whole_weights: bool = True
    class_rows: Counter[Any] = field(default_factory=Counter)
    class_weights: Counter[Any] = field(default_factory=Counter)
    # By class, with axes (feature, end): the keys of the least and the greatest finite number.
    ranges: dict[Any, np.ndarray] = field(default_factory=dict)
    sample: Sample | None = None
    # In regression, where all rows are of one class: the least and the greatest target.
    target_range: tuple[float, float] = (math.inf, -math.inf)
    n_bad_targets: int = 0
    # The features whose bins were fixed before the rows were encoded, by their places.
    settled: dict[int, Feature] = field(default_factory=dict)


@dataclass(frozen=True)
class Profiler:
    spec: TableSpec
    params: TreeParams
    cross_validates: bool = False  # whether the fit is to end with an estimate of a tree's quality

    def __post_init__(self) -> None:
        directions_of(self.spec.features, self.params)  # for its checks

    @property
    def needs_evidence(self) -> bool:
        return self.params.weighs_evidence or self.cross_validates

    def start(self) -> Profile:
        return Profile([[] for _ in self.spec.features], np.zeros(len(self.spec.features)))

    @cached_property
    def sampler(self) -> Sampler | None:
        """None for the papers' algorithms, which weigh no evidence."""
        params, n_features = self.params, len(self.spec.features)
        has_quantiles = params.splits == "binary" and not all(one.categorical for one in self.spec.features)
        if not has_quantiles and not self.needs_evidence:
            return None
        if params.pruning == "auto" or has_quantiles or params.num_trees or not params.weighs_evidence:
            size = max(_FEWEST_SAMPLE_ROWS, min(_SAMPLE_ROWS, _SAMPLE_CELLS // n_features))
            size = max(size, 4 * (params.max_bins or 0))
        else:
            size = _SMALL_SAMPLE_ROWS
        return Sampler(min(size, _MOST_SAMPLE_CELLS // n_features), self.spec.group is not None)

    @cached_property
    def tally_bytes(self) -> int:
        """The room for one column's categories."""
        if not self.params.pools_rare_values:
            return MAX_CATEGORY_BYTES
        n_columns = sum(column.categorical for column in self.spec.features)
        return int(np.clip(_TALLY_BYTES // max(n_columns, 1), *_COLUMN_TALLY_BYTES))

    def add_rows(self, profile: Profile, label: Coded, weights: np.ndarray | None) -> None:
        rows = label.counts(None)[1:]
        used = np.flatnonzero(rows)
        self._check_classes(len(used))
        sums = (
            rows.astype(int).tolist()
            if weights is None
            else exact_sums(weights, label.codes, len(rows) + 1)[1:]
        )
        for place, value in zip(used.tolist(), label.values.take(used).tolist(), strict=True):
            profile.class_rows[value] += int(rows[place])
            profile.class_weights[value] += sums[place]  # type: ignore[assignment]
        self._check_classes(len(profile.class_rows))
        profile.n_rows += len(label.codes)
        profile.whole_weights &= weights is None or bool((weights % 1 == 0).all())

    def add_targets(self, profile: Profile, low: float, high: float, n_bad: int) -> None:
        profile.target_range = min(low, profile.target_range[0]), max(high, profile.target_range[1])
        profile.n_bad_targets += n_bad

    def add_feature(self, profile: Profile, place: int, coded: Coded, weights: np.ndarray | None) -> None:
        column, tallies = self.spec.features[place], profile.tallies[place]
        if not column.categorical and (coded.is_raw or (tallies and tallies[0].partial)):
            tallies[:] = [TOO_MANY]
            return
        tally = Tally(coded.values, coded.counts(weights)[1:])
        tally = tally if tally.counts.all() else tally.where(tally.counts > 0)
        if column.categorical:
            profile.tallied_bytes[place] += tally.counts @ tally.sizes
        self._add_tallies(column, tallies, [tally])

    def add_ranges(self, profile: Profile, ranges: dict[Any, np.ndarray]) -> None:
        for label, ends in ranges.items():
            known = profile.ranges.get(label, ends)
            lows, highs = np.minimum(known[:, 0], ends[:, 0]), np.maximum(known[:, 1], ends[:, 1])
            profile.ranges[label] = np.stack([lows, highs], axis=1)

    def add_sample(self, profile: Profile, sample: Sample | None) -> None:
        if self.sampler and sample:
            profile.sample = self.sampler.merge([*filter(None, [profile.sample]), sample])

    def merge(self, profiles: Iterable[Profile]) -> Profile:
        """Return the profile of all the rows, with at most one tally per column."""
        merged = self.start()
        for profile in profiles:
            for column, tallies, more in zip(
                self.spec.features, merged.tallies, profile.tallies, strict=True
            ):
                self._add_tallies(column, tallies, more)
            merged.tallied_bytes += profile.tallied_bytes
            merged.n_rows += profile.n_rows
            merged.n_bytes += profile.n_bytes
            merged.whole_weights &= profile.whole_weights
            merged.class_rows.update(profile.class_rows)
            merged.class_weights.update(profile.class_weights)
            self._check_classes(len(merged.class_rows))
            self.add_ranges(merged, profile.ranges)
            self.add_targets(merged, *profile.target_range, profile.n_bad_targets)
            self.add_sample(merged, profile.sample)
        for column, tallies in zip(self.spec.features, merged.tallies, strict=True):
            tallies[:] = [self._merge_tallies(column, tallies)] if tallies else []
        return merged

    def _check_classes(self, n_classes: int) -> None:
        if n_classes > MAX_CLASSES:
            raise LimitError(
                f"The label {self.spec.label.name!r} has more than {MAX_CLASSES:,} classes, "
                "which is the limit. Check that it is the right column, or group its values."
                + f" {USE_REGRESSION}"
                * (self.spec.label.kind in NUMBER_KINDS)
            )

    def _add_tallies(self, column: Column, tallies: list[Tally], more: Sequence[Tally]) -> None:
        tallies += more
        if column.categorical:
            is_large = sum(tally.nbytes for tally in tallies) > self.tally_bytes
        else:
            is_large = sum(map(len, tallies)) > 2 * (self.params.max_bins or 0)
        if len(tallies) > _MERGE_AT_TALLIES or is_large:
            tallies[:] = [self._merge_tallies(column, tallies)]

    def _merge_tallies(self, column: Column, tallies: Sequence[Tally]) -> Tally:
        if not column.categorical:
            return merge_numbers(tallies, self.params.max_bins or 0)
        tally = merge_categories(tallies, self.tally_bytes)
        if not self.params.pools_rare_values and (tally.partial or len(tally) > MAX_CATEGORIES):
            raise LimitError(
                f"Column {column.name!r} has more than {MAX_CATEGORIES:,} categories, or "
                f"{MAX_CATEGORY_BYTES:,} bytes of them, which is the limit where none is pooled. "
                "Leave it out, or set minCategoryRows to pool the rare ones."
            )
        return tally
