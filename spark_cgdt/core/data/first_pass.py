"""The pass over raw rows: encodes them into blocks, and profiles them on the way."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from spark_cgdt.core.arrays import read_only
from spark_cgdt.core.data.bit_fields import Packed
from spark_cgdt.core.data.blocks import Block
from spark_cgdt.core.kernels.rows import survey
from spark_cgdt.core.profile.binning import numeric_features
from spark_cgdt.core.profile.hashing import (
    GROUP_PLACE,
    LABEL_PLACE,
    LARGEST_FINITE_KEY,
    LARGEST_KEY,
    MISSING_KEY,
    hashes_and_keys,
)
from spark_cgdt.core.profile.profiler import Profile, Profiler
from spark_cgdt.core.profile.sampling import Sample, Sampler, entity_hashes
from spark_cgdt.core.table.columns import Batch, arrays_of
from spark_cgdt.core.table.dictionaries import Coded, code_by_bins, code_column, code_label, read_target
from spark_cgdt.core.table.features import Feature
from spark_cgdt.core.table.weights import read_weights, shortened

# A block lists a column's numbers if they are so few, and repeat so often, that codes take less room.
_MOST_LISTED_NUMBERS, _FEWEST_REPEATS = 8191, 4
_HEAD_SAMPLES = 6


@dataclass(frozen=True, eq=False)
class _Filtered:
    batch: Batch
    keep: np.ndarray

    @property
    def num_rows(self) -> int:
        return int(np.count_nonzero(self.keep))

    def column(self, place: int) -> pa.Array:
        return self.batch.column(place).filter(pa.array(self.keep))


@dataclass(frozen=True, eq=False)
class _Parts:
    """The rows of a batch that count."""

    features: Iterator[pa.Array]
    label: Coded
    weights: np.ndarray | None
    groups: np.ndarray | None
    targets: np.ndarray | None  # with them, all rows have one label
    n_bad_targets: int

    def block(self, features: Iterable[Coded]) -> Block:
        last = self.label if self.targets is None else Coded(self.targets, self.label.codes, is_raw=True)
        return Block.of(chain(features, [last]), self.weights, self.groups)


@dataclass(frozen=True)
class Encoder:
    """A table is read once, by `encode`, or twice, by `survey` and `encode_surveyed`."""

    profiler: Profiler

    def encode(self, batch: Batch, profile: Profile) -> Block | None:
        """Encode a batch and add it to `profile`. Return None if it has no row that counts."""
        if (parts := self._taken_apart(batch)) is None:
            return None
        self.profiler.add_rows(profile, parts.label, parts.weights)
        if parts.targets is not None:
            ends = float(parts.targets.min()), float(parts.targets.max())
            self.profiler.add_targets(profile, *ends, parts.n_bad_targets)
        hashes = np.zeros(len(parts.label.codes), np.uint64)
        block = parts.block(self._profiled(parts, profile, hashes))
        if sampler := self.profiler.sampler:
            # Once a few rows have filled the sample, most of the others need not be sorted.
            head = len(hashes) if profile.sample else _HEAD_SAMPLES * sampler.size
            for some in (slice(0, head), slice(head, None)):
                self.profiler.add_sample(
                    profile, _sample(sampler, block, parts, hashes, some, profile.sample)
                )
        profile.n_bytes += block.nbytes
        return block

    @property
    def gains_from_survey(self) -> bool:
        """Whether many features are floats, which take an eighth of the room once their bins are known."""
        return 4 * len(self._float_places) >= len(self.profiler.spec.features)

    def survey(self, batches: Iterable[Batch]) -> Profile:
        """Return the profile of some batches, and keep nothing of their rows."""
        profile = self.profiler.start()
        for batch in batches:
            self.encode(batch, profile)
        profile.n_bytes = profile.n_rows * len(self.profiler.spec.features)  # about
        return self.profiler.merge([profile])

    def settle(self, profile: Profile) -> None:
        """Fix the bins of floats by a survey."""
        if profile.n_rows:
            profile.settled = numeric_features(self.profiler, profile, self._float_places)

    def encode_surveyed(self, settled: Mapping[int, Feature], batch: Batch) -> Block | None:
        if (parts := self._taken_apart(batch)) is None:
            return None
        return parts.block(
            code_by_bins(array, settled[place]) if place in settled else self._code(place, array)
            for place, array in enumerate(parts.features)
        )

    @property
    def _float_places(self) -> list[int]:
        features = enumerate(self.profiler.spec.features)
        return [place for place, one in features if one.kind == "float" and not one.categorical]

    def _taken_apart(self, batch: Batch) -> _Parts | None:
        spec = self.profiler.spec
        place_of = {name: place for place, name in enumerate(spec.sources)}
        weights = None
        if spec.weight and batch.num_rows:
            weights = read_weights(batch.column(place_of[spec.weight.name]), spec.weight)
            if not weights.all():
                batch, weights = _Filtered(batch, weights > 0), weights[weights > 0]
        if batch.num_rows == 0:
            return None
        labels, targets, n_bad = batch.column(place_of[spec.label.name]), None, 0
        if self.profiler.params.is_regression:
            targets, n_bad = read_target(labels, spec.label)
            label = Coded(np.zeros(1, np.int64), np.ones(len(targets), np.uint32))
        else:
            label = code_label(labels, spec.label)
        return _Parts(
            arrays_of(batch, spec.features, [place_of[column.source] for column in spec.features]),
            label,
            weights,
            _group_hashes(code_column(batch.column(place_of[spec.group.name]), spec.group))
            if spec.group
            else None,
            targets,
            n_bad,
        )

    def _code(self, place: int, array: pa.Array) -> Coded:
        column = self.profiler.spec.features[place]
        listed = min(_MOST_LISTED_NUMBERS, len(array) // _FEWEST_REPEATS)
        most = max(listed, self.profiler.params.max_bins or 0)
        return code_column(array, column, None if column.categorical else most)

    def _profiled(self, parts: _Parts, profile: Profile, row_hashes: np.ndarray) -> Iterator[Coded]:
        """Yield the coded features, adding each to `profile` and to its rows' hashes."""
        columns, weights, labels = self.profiler.spec.features, shortened(parts.weights), parts.label
        has_numbers = not all(column.categorical for column in columns)
        ranges = np.empty((len(columns) * has_numbers, len(labels.values) + 1, 2), np.int64)
        ranges[:] = LARGEST_KEY, -LARGEST_KEY - 1
        for place, (column, array) in enumerate(zip(columns, parts.features, strict=True)):
            coded = self._code(place, array)
            self.profiler.add_feature(profile, place, coded, weights)
            hashes, keys = hashes_and_keys(coded.values, place)
            if self.profiler.sampler:
                _add_hashes(coded, hashes, row_hashes)
            if not column.categorical:
                bound = LARGEST_FINITE_KEY if column.domain is float else LARGEST_KEY
                given = read_only(keys), read_only(coded.codes), coded.is_raw, bound
                survey.widen_ranges(*given, read_only(labels.codes), ranges[place])
            yield coded
        if has_numbers:
            met = np.flatnonzero(labels.counts(None))
            by_class = zip(labels.values.take(met - 1).tolist(), met, strict=True)
            self.profiler.add_ranges(profile, {value: ranges[:, code] for value, code in by_class})


def _sample(
    sampler: Sampler, block: Block, parts: _Parts, hashes: np.ndarray, some: slice, known: Sample | None
) -> Sample | None:
    """Return those of some of the block's rows that may belong in the sample with the `known` ones."""
    groups = entity_hashes(hashes, parts.groups)
    label_keys = np.append(0, hashes_and_keys(parts.label.values, LABEL_PLACE)[1])
    ceilings = sampler.ceilings(known, label_keys)
    rows = some.start + np.flatnonzero(groups[some] <= ceilings[1:].max())
    rows = rows[groups[rows] <= ceilings[parts.label.codes[rows]]]
    if len(rows) == 0:
        return None
    labels, weights = label_keys[parts.label.codes[rows]], shortened(block.weights)
    chosen, weights = sampler.choose(
        labels, groups[rows], hashes[rows], None if weights is None else weights[rows]
    )
    rows = rows[chosen]
    codes = Packed(block.codes.words.take(rows, axis=1), block.codes.fields)
    cells = np.empty((len(block.values) - 1, len(rows)), np.int64)
    for place, own in enumerate(cells):
        values, own_codes = block.values[place], codes.column(place)
        if block.is_raw[place]:
            own[:] = np.where(own_codes, hashes_and_keys(values[rows], place)[1], MISSING_KEY)
        else:
            np.append(MISSING_KEY, hashes_and_keys(values, place)[1]).take(own_codes, out=own)
    return Sample(labels[chosen], groups[rows], hashes[rows], weights, cells)


def _group_hashes(coded: Coded) -> np.ndarray:
    hashes = (hashes_and_keys(coded.values, GROUP_PLACE)[0] >> np.uint64(32)).astype(np.uint32)
    return np.append(np.uint32(0), hashes).take(coded.codes)


def _add_hashes(coded: Coded, of_values: np.ndarray, of_rows: np.ndarray) -> None:
    if coded.is_raw:
        of_rows += of_values if coded.codes.all() else of_values * coded.codes
    else:
        survey.add_hashes(read_only(coded.codes), np.append(np.uint64(0), of_values), of_rows)
