"""The sample of a regression, which is drawn once the target's range is known.

Rows that differ in the target alone must be told apart by its scaled value, or a change of its unit would
draw another sample.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from spark_cgdt.core.data.binner import Binner
from spark_cgdt.core.data.store import BlockStore
from spark_cgdt.core.profile.sampling import Sample, Sampler, entity_hashes
from spark_cgdt.core.table.rows import Rows, bin_type, mixed

_LOW_HALF = np.uint64(2**32 - 1)


def resample(store: BlockStore, binner: Binner, sampler: Sampler) -> Sample:
    """Return a sample whose cells are a row's bins, and last the bits of its target."""
    sample = store.reduce("sample the rows", partial(_sample, binner, sampler), partial(_merged, sampler))
    assert sample is not None
    return sample


def rows_of(sample: Sample, binner: Binner) -> Rows:
    bins: np.ndarray = np.ascontiguousarray(
        sample.cells[:-1].T, bin_type(max(one.n_bins for one in binner.features))
    )
    labels, targets = np.zeros(len(sample), np.uint16), sample.cells[-1].view(np.float64)
    return Rows(bins, labels, sample.weights, targets=targets, quantum=binner.weighting.finest)


def _merged(sampler: Sampler, parts: Iterable[Sample | None]) -> Sample | None:
    samples = list(filter(None, parts))
    return sampler.merge(samples) if samples else None


def _sample(binner: Binner, sampler: Sampler, blocks: Iterator[Any]) -> Sample | None:
    sample = None
    for rows in binner.rows_of(blocks, 4 * sampler.size):
        assert rows.targets is not None
        coarse, bits = rows.observation_hashes(), rows.targets.view(np.int64)
        ceiling = sampler.ceilings(sample, np.zeros(1, np.int64))[0]
        some = np.flatnonzero(entity_hashes(coarse & ~_LOW_HALF, rows.groups) <= ceiling)
        if len(some) == 0:
            continue
        hashes = coarse[some] & ~_LOW_HALF | mixed(coarse[some], bits[some]) & _LOW_HALF
        rows, labels = rows.take(some), np.zeros(len(some), np.int64)
        groups = entity_hashes(hashes, rows.groups)
        chosen, weights = sampler.choose(labels, groups, hashes, rows.weights)
        cells = np.vstack([rows.bins[chosen].T, bits[some[chosen]]])
        sample = _merged(
            sampler, [sample, Sample(labels[chosen], groups[chosen], hashes[chosen], weights, cells)]
        )
    return sample
