"""Settles a table's features, classes and weights from its profile."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_cgdt.core.data.binner import Binner
from spark_cgdt.core.data.blocks import Block
from spark_cgdt.core.data.store import BlockStore, add_arrays
from spark_cgdt.core.errors import DataError, LimitError, ParamError
from spark_cgdt.core.limits import MAX_CATEGORIES, MAX_HISTOGRAM_CELLS
from spark_cgdt.core.model.base import thresholds_for
from spark_cgdt.core.params import TreeParams
from spark_cgdt.core.profile.binning import numeric_features
from spark_cgdt.core.profile.evidence import DistinctRows, Evidence, weigh_evidence
from spark_cgdt.core.profile.hashing import LABEL_PLACE, hashes_and_keys
from spark_cgdt.core.profile.profiler import Profile, Profiler
from spark_cgdt.core.profile.sampling import Sample
from spark_cgdt.core.profile.tally import Tally
from spark_cgdt.core.table.columns import Column
from spark_cgdt.core.table.dictionaries import check_targets, numbered
from spark_cgdt.core.table.features import Feature
from spark_cgdt.core.table.weights import Weighting, plan_weights, row_scale, shortened

# Nothing is pooled in a column of so few categories.
FEW_CATEGORIES = 32


def prepare(store: BlockStore, profile: Profile, profiler: Profiler) -> tuple[Binner, Evidence]:
    spec = profiler.spec
    if profile.n_rows == 0:
        counted = " with a weight above 0" if spec.weight else ""
        raise DataError(
            f"The table has no rows{counted} to learn from. Check the input and any filter on it."
        )
    check_targets(spec.label.name, profile.n_bad_targets)
    label_kind = spec.label.kind if spec.label.kind in ("string", "boolean") else "integer"
    label = Feature(replace(spec.label, kind=label_kind, categorical=True), tuple(sorted(profile.class_rows)))
    _check_classes(label, profiler.params)
    scale, evidence = _row_scale(profile), Evidence(np.ones(len(label.values)), np.zeros(0), np.zeros(0))
    if profile.sample and profiler.needs_evidence:
        evidence = _evidence(profile.sample, profiler, spec.features, label, scale)
    weighting = _weighting(profile, profiler.params, label, evidence)
    ordered = [place for place, one in enumerate(spec.features) if not one.categorical]
    by_place = numeric_features(profiler, profile, [one for one in ordered if one not in profile.settled])
    per_weight = weighting.factors / weighting.unit if profiler.params.weighs_evidence else np.array([scale])
    by_place |= profile.settled | _categorical_features(store, profile, profiler, label, per_weight)
    features = tuple(by_place[place] for place in range(len(spec.features)))
    weighted = spec.weight is not None or bool((weighting.factors != 1).any())
    if profiler.params.is_regression:
        label = Feature(spec.label, tuple(sorted({end + 0.0 for end in profile.target_range})))
    binner = Binner(features, label, weighting, weighted)
    _check_histogram(features, binner.n_classes)
    return binner, evidence


def weigh_targets(
    sample: Sample, binner: Binner, profile: Profile, profiler: Profiler
) -> tuple[Binner, Evidence]:
    """Weigh a regression's evidence again, on a sample in which copies must agree on the target too."""
    one_class = Feature(Column(binner.label.name, "integer", categorical=True), (0,))
    evidence = _evidence(sample, profiler, (*profiler.spec.features, profiler.spec.label), one_class, 1.0)
    return replace(binner, weighting=_weighting(profile, profiler.params, one_class, evidence)), evidence


def _check_classes(label: Feature, params: TreeParams) -> None:
    """Refuse now what would otherwise be refused after the whole fit."""
    if params.threshold:
        thresholds_for(list(map(label.column.to_python, label.values)), params.threshold)
    if params.monotone_constraints and len(label.values) > 2:
        raise ParamError(
            f"monotoneConstraints needs two classes or a number, and the label has {len(label.values):,} "
            "classes. "
            "Group them into two, or leave it out."
        )


def _row_scale(profile: Profile) -> float:
    return float(row_scale(list(map(Fraction, profile.class_weights.values())), profile.n_rows))


def _weighting(profile: Profile, params: TreeParams, label: Feature, evidence: Evidence) -> Weighting:
    weighting = plan_weights(
        classes=[label.column.to_python(value) for value in label.values],
        class_sums=[Fraction(profile.class_weights[value]) for value in label.values],
        n_rows=profile.n_rows,
        units=evidence.units / _row_scale(profile) if params.weighs_evidence else None,
        whole=profile.whole_weights and not params.is_regression,
        class_weight=params.class_weight,
        is_bagged=params.num_trees is not None,
    )
    return replace(weighting, lifts=weighting.lifts.repeat(2)) if params.is_regression else weighting


def _evidence(
    sample: Sample, profiler: Profiler, columns: Sequence[Column], label: Feature, scale: float
) -> Evidence:
    assert profiler.sampler is not None
    ceilings = profiler.sampler.ceilings(sample, hashes_and_keys(label.lookup, LABEL_PLACE)[1])
    return weigh_evidence(
        DistinctRows(
            columns=columns,
            keys=sample.cells,
            cells=numbered(sample.hashes + np.uint64(2) * sample.groups),
            labels=sample.classes(label.values),
            weights=sample.weights * scale,
            coverage=ceilings / 2.0**64,
            is_complete=sample.groups <= ceilings.min(),
            has_targets=len(columns) > len(profiler.spec.features),
        )
    )


def _categorical_features(
    store: BlockStore, profile: Profile, profiler: Profiler, label: Feature, per_weight: np.ndarray
) -> dict[int, Feature]:
    """`per_weight` are the observations in a row weight of 1: by class, or one for all."""
    columns, least = profiler.spec.features, profiler.params.min_category_rows or 0
    tallies = {place: profile.tallies[place][0] for place, one in enumerate(columns) if one.categorical}
    pooled = {
        place: tally
        for place, tally in tallies.items()
        if profiler.params.pools_rare_values and (tally.partial or len(tally) > FEW_CATEGORIES)
    }
    is_uneven = per_weight.max() > per_weight.min()
    tracked = {place: one.values for place, one in pooled.items() if len(one) and (one.partial or is_uneven)}
    recount = partial(_recount, tracked, label, np.broadcast_to(per_weight, len(label.values)))
    recounted = store.reduce("count frequent categories", recount, add_arrays) if tracked else {}
    features = {}
    for place, tally in tallies.items():
        kept = tally
        if place in pooled:
            weights, observations = recounted.get(place, (tally.counts, tally.counts * per_weight[0]))
            # Which rarer values were tracked depends on the order of the rows.
            sure = weights > tally.partial * profile.tallied_bytes[place] / profiler.tally_bytes
            kept = _commonest(Tally(tally.values, observations).where(sure & (observations > least - 0.5)))
        features[place] = _categorical_feature(columns[place], kept, tally.partial or len(kept) < len(tally))
    return features


def _commonest(tally: Tally) -> Tally:
    if len(tally) <= MAX_CATEGORIES:
        return tally
    return tally.where(tally.counts > np.partition(tally.counts, -MAX_CATEGORIES - 1)[-MAX_CATEGORIES - 1])


def _categorical_feature(column: Column, kept: Tally, pooled: bool) -> Feature:
    if column.levels:
        return Feature(column, column.levels)
    return Feature(column, tuple(sorted(kept.values.tolist())), pooled)


def _recount(
    tracked: Mapping[int, Any], label: Feature, by_class: np.ndarray, blocks: Iterator[Block]
) -> dict[int, np.ndarray]:
    """Count some values exactly, with axes (weight or observations, value)."""
    totals = {place: np.zeros((2, len(values))) for place, values in tracked.items()}
    for block in blocks:
        labels, weights = block.column(-1), shortened(block.weights)
        classes = np.zeros(1, int) if labels.is_raw else label.bins_of_values(labels.values) - 1
        per_weight = np.append(by_class, 0)[classes]
        observations = shortened(per_weight[labels.codes - 1] * (1 if weights is None else weights))
        for place, values in tracked.items():
            coded = block.column(place)
            found = pc.index_in(pa.array(coded.values), value_set=pa.array(values)).fill_null(len(values))
            for total, own in zip(totals[place], (weights, observations), strict=True):
                total += np.bincount(found.to_numpy(), coded.counts(own)[1:], len(values) + 1)[:-1]
    return totals


def _check_histogram(features: Sequence[Feature], n_classes: int) -> None:
    n_bins = sum(feature.n_bins for feature in features)
    if n_bins * n_classes > MAX_HISTOGRAM_CELLS:
        widest = max(features, key=lambda feature: feature.n_bins)
        raise LimitError(
            f"The features' {n_bins:,} bins times {n_classes:,} classes pass the limit of "
            f"{MAX_HISTOGRAM_CELLS:,}. Lower maxBins, or leave out columns with many values, "
            f"such as {widest.name!r}."
        )
