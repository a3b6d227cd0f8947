"""What a fit tells its user: what it did to the columns, and what in the tree looks wrong."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from spark_cgdt.core.data.dataset import Dataset
from spark_cgdt.core.data.ranking import MANY_CATEGORIES
from spark_cgdt.core.model.base import Model
from spark_cgdt.core.model.importance import entropy_totals, importances_of
from spark_cgdt.core.model.nodes import Nodes
from spark_cgdt.core.profile.hashing import MISSING_KEY, numbers_of
from spark_cgdt.core.table.dictionaries import USE_REGRESSION
from spark_cgdt.core.table.features import MISSING_BIN, Feature
from spark_cgdt.core.table.schema import directions_of

# The tree leans on a column that has the first share of the importance, and rests on one with the second.
_LEANS, _RESTS = 0.1, 0.5
# The share of the label's entropy that a column leaves: if it gives the label away, and if it is a code.
_OUTRIGHT, _LEFT_BY_A_CODE = 0.005, 0.25
_FEWEST_ROWS_TO_TELL = 100
_MANY_NUMBERS = 30
_CROWDED_BIN = 0.95
# A row number may have gaps, as after a split into training and test rows, and its rows may repeat.
_MOST_NUMBERS_PER_ROW = 5
# A column is compared with a regression's target in bins of at least this many sampled rows, on average.
_MIN_ROWS_PER_BIN = 4
# A trend against a monotone constraint is reported from this many standard errors.
_MIN_TREND_Z_SCORE = 4.0


def log_warnings(tree: Model) -> None:
    if tree.out_of_bag:
        logging.getLogger("spark_cgdt").info("Out of bag: %s", tree.out_of_bag)
    stopped = f"Growth was stopped by {' and '.join(tree.stopped_by)}."
    for message in [stopped] * bool(tree.stopped_by) + list(tree.notes):
        logging.getLogger("spark_cgdt").warning("%s", message)


def notes_on(tree: Model, dataset: Dataset) -> Iterator[str]:
    yield from _on_spellings(tree.label, shows_values=True)
    yield from _check_monotone_constraints(tree, dataset)
    used = set(tree.used.tolist())
    importances = list(importances_of(tree).values())
    for place, (feature, hist) in enumerate(zip(tree.features, dataset.column_hists, strict=True)):
        yield from _on_pooling(feature, hist)
        yield from _on_spellings(feature, shows_values=place in used)
        if tree.params.splits == "multiway" and dataset.profile.tallies[place][0].partial:
            yield from _on_crowding(feature, hist)
        if importances[place] >= _LEANS and tree.n_rows >= _FEWEST_ROWS_TO_TELL:
            yield from _on_leaks(tree, dataset, place, importances[place])
    if tree.n_nodes == tree.n_trees:
        yield f"{'Every' if tree.is_forest else 'The'} tree is one leaf: {_why_one_leaf(tree, dataset)}"
    if tree.label.column.kind == "integer" and len(tree.classes) > max(_MANY_NUMBERS, tree.n_rows**0.5):
        yield f"The label {tree.label.name!r} has {len(tree.classes):,} numbers as classes. {USE_REGRESSION}"


def _on_leaks(tree: Model, dataset: Dataset, place: int, importance: float) -> Iterator[str]:
    feature, hist = dataset.binner.features[place], dataset.column_hists[place]
    occupied = hist[hist.any(axis=1)]
    left = _share_left(tree, occupied)
    # With a bin for nearly every row, any number explains the label. It must also sort the classes.
    has_tiny_bins = feature.ordered and len(occupied) * _MIN_ROWS_PER_BIN > tree.n_rows
    if has_tiny_bins and np.count_nonzero(np.diff(occupied.argmax(axis=1))) >= len(tree.classes):
        left = 1.0
    if tree.is_regression and tree.params.weighs_evidence:
        left = min(left, _compute_unexplained_rank_variance(dataset, place))
    is_ranked = any(ranking.source == place for ranking in dataset.binner.rankings)
    is_code = len(feature.values) > MANY_CATEGORIES and (not feature.ordered or is_ranked)
    if is_code and (left < _LEFT_BY_A_CODE or importance >= _RESTS):
        yield (
            f"The tree leans on column {feature.name!r}, which looks like an entity's code. "
            "If new rows will have new codes, name it in groupCol or excludeCols."
        )
    elif _is_row_number(dataset, place):
        yield (
            f"The tree leans on column {feature.name!r}, which looks like a row number. "
            "Unless the order of the rows holds for new ones, name it in excludeCols."
        )
    elif left < _OUTRIGHT and len(dataset.binner.features) > 1:
        yield (
            f"Column {feature.name!r} gives the label outright. "
            "If it is known only once the label is, name it in excludeCols."
        )


def _share_left(tree: Model, hist: np.ndarray) -> float:
    """Return the share of the label's entropy, or squared error, that a column's bins leave."""
    totals, weights = hist.sum(axis=0), hist.sum(axis=1)
    if not tree.is_regression:
        return entropy_totals(hist).sum() / entropy_totals(totals[None])[0]
    if tree.node_variances is None:
        return 1.0  # counts alone do not tell
    between = np.average((hist[:, 1] / weights - totals[1] / totals.sum()) ** 2, weights=weights)
    return 1 - between * tree.span**2 / tree.node_variances[0]


def _compute_unexplained_rank_variance(dataset: Dataset, feature_index: int) -> float:
    """Return the fraction of the variance of the sampled targets' ranks that a column's bins leave.

    Ranks keep a long tail, which lies in a single bin, from hiding a column that determines the target.
    """
    rows = dataset.sample_rows
    bins = np.unique(rows.bins[:, feature_index], return_inverse=True)[1]
    if dataset.binner.features[feature_index].ordered:
        bins //= 1 + bins.max() * _MIN_ROWS_PER_BIN // len(rows)
    degrees_of_freedom = len(rows) - (bins.max() + 1)
    ranks = _compute_ranks(rows.targets, rows.weights)
    total_squares = rows.weights @ ranks**2
    if 2 * degrees_of_freedom < len(rows) or total_squares == 0:
        return 1.0
    bin_means = np.bincount(bins, rows.weights * ranks) / np.bincount(bins, rows.weights)
    return rows.weights @ (ranks - bin_means[bins]) ** 2 / total_squares * len(rows) / degrees_of_freedom


def _compute_ranks(values: Any, weights: Any) -> np.ndarray:
    """Return each value's weighted midrank, from -0.5 to 0.5."""
    codes = np.unique(values, return_inverse=True)[1]
    totals = np.bincount(codes, weights)
    return ((totals.cumsum() - totals / 2) / totals.sum() - 0.5)[codes]


def _check_monotone_constraints(model: Model, dataset: Dataset) -> Iterator[str]:
    signs = directions_of([feature.column for feature in model.features], model.params)
    outcome = "the label" if model.is_regression else f"the probability of {model.classes[-1]!r}"
    for index in np.flatnonzero(signs).tolist():
        sign = signs[index]
        if sign * _compute_trend_z_score(dataset, index) < -_MIN_TREND_Z_SCORE:
            name = model.features[index].name
            yield (
                f"monotoneConstraints has {name}={sign}, but in the training data {outcome} "
                f"{'falls' if sign > 0 else 'rises'} as {name!r} rises, so the constraint may keep the model "
                f"from using that column. If the sign is wrong, set {name}={-sign}."
            )


def _compute_trend_z_score(dataset: Dataset, feature_index: int) -> float:
    """Return the Cochran-Armitage statistic for a trend in the outcome along a column's ranks."""
    counts = dataset.column_hists[feature_index][MISSING_BIN + 1 :] / dataset.binner.weighting.unit
    counts = counts[counts.any(axis=1)]
    if len(counts) < 2 or counts.shape[1] < 2:
        return 0.0
    weights = counts.sum(axis=1)
    mean = counts[:, 1].sum() / weights.sum()
    variance = mean * (1 - mean)
    if not dataset.binner.label.categorical:
        variance = dataset.variances(Nodes.leaves(dataset.totals[None]))[0]
    ranks = _compute_ranks(np.arange(len(counts)), weights)
    covariance = ranks @ (counts[:, 1] - mean * weights)
    return covariance / np.sqrt(variance * (weights @ ranks**2)) if variance else 0.0


def _on_pooling(feature: Feature, hist: np.ndarray) -> Iterator[str]:
    if feature.pooled and not feature.values:
        yield f"Ignored the values of column {feature.name!r}: all are rare, as in an identifier."
    elif feature.pooled:
        yield (
            f"Pooled the rare values of column {feature.name!r}, with {hist[-1].sum() / hist.sum():.1%} "
            f"of the rows, and kept {len(feature.values):,} others."
        )


def _on_spellings(feature: Feature, shows_values: bool) -> Iterator[str]:
    """Notes are saved, and a saved model must hold no value of a column that it does not use."""
    spellings: dict[str, str] = {}
    for value in sorted(feature.values) if feature.column.kind == "string" else ():
        if (first := spellings.setdefault(value.strip().casefold(), value)) != value:
            example = f", such as {first[:60]!r} and {value[:60]!r}" if shows_values else ""
            yield (
                f"Column {feature.name!r} has values that differ only in letter case or "
                f"surrounding spaces{example}. They count as different; tidy them if they are one."
            )
            return


def _on_crowding(feature: Feature, hist: np.ndarray) -> Iterator[str]:
    weights = hist[1:].sum(axis=1)
    if not feature.categorical and weights.max() > _CROWDED_BIN * weights.sum():
        yield (
            f"One bin of column {feature.name!r} holds {weights.max() / weights.sum():.1%} of the rows, "
            "as bins of equal width do beside a far-off value. Make a stand-in such as 999999 null, "
            "or use splits='binary'."
        )


def _is_row_number(dataset: Dataset, place: int) -> bool:
    """Whether the column has whole numbers that fill their range, about one for each row."""
    column, profile = dataset.binner.features[place].column, dataset.profile
    if column.kind not in ("integer", "float") or column.categorical:
        return False
    keys = np.array([ranges[place] for ranges in profile.ranges.values()])
    low, high = numbers_of(np.array([keys[:, 0].min(), keys[:, 1].max()]), column.domain).tolist()
    if not 1 / _MOST_NUMBERS_PER_ROW <= (high - low) / profile.n_rows <= _MOST_NUMBERS_PER_ROW:
        return False
    if profile.sample is None:
        return column.kind == "integer" and abs(high - low - profile.n_rows) <= profile.n_rows / 100
    cells = profile.sample.cells[place]
    values = numbers_of(cells[cells != MISSING_KEY], column.domain)
    return len(np.unique(values)) >= 0.99 * len(cells) and bool((values % 1 == 0).all())


def _why_one_leaf(tree: Model, dataset: Dataset) -> str:
    params = tree.params
    if len(tree.label.values) == 1:
        only = tree.label.column.to_python(tree.label.values[0])
        return f"every row has the label {only!r}. Check the input and any filter on it."
    if all(np.count_nonzero(hist.any(axis=1)) < 2 for hist in dataset.column_hists):
        return "no feature varies. Check featureCols and the notes on columns."
    if tree.stopped_by:
        return f"{' and '.join(tree.stopped_by)} allowed no split."
    limits = "minInfoGain" * (params.min_info_gain > 0) or "minInstancesPerNode" * (
        params.min_instances_per_node > 1
    )
    if params.pruning == "none":
        return f"no split satisfied {limits or 'the limits'}."
    if tree.is_regression:
        return (
            f"no split saved pruningStrength={params.pruning_strength:g} nats, so the features predict the "
            "label no better than its mean does. "
            f"Add rows or features, or relax {limits or 'pruningStrength'}."
        )
    rarest = int(dataset.class_rows.argmin())
    return (
        f"no split saved pruningStrength={params.pruning_strength:g} nats, so the features tell the classes "
        f"apart no better than chance would. The rarest class, {tree.classes[rarest]!r}, has "
        f"{dataset.class_rows[rarest]:,} rows. Add rows or features, or relax {limits or 'pruningStrength'}."
    )
