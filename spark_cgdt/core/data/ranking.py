"""Orders a column's bins by their class shares, once, over the whole table.

A node has too few rows to sort thousands of categories, and thresholds need many splits to gather a number's
scattered pockets. So such a column gets a twin whose bins are ranks. A row's rank comes from the other folds
of the table alone, or its own label would pass for a signal.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from spark_cgdt.core.arrays import spans
from spark_cgdt.core.data.binner import RANK_FOLDS, Binner, Ranking, folds_of
from spark_cgdt.core.data.store import BlockStore, add_arrays
from spark_cgdt.core.model.importance import entropy_totals
from spark_cgdt.core.model.nodes import Nodes
from spark_cgdt.core.model.routing import run_lengths
from spark_cgdt.core.table.features import Feature

MANY_CATEGORIES = 64
_RANKS = 64
# A bin's share is drawn toward the table's as if by this many observations.
_PRIOR_OBSERVATIONS = 5.0
# Nodes sort only a few common categories, and leave the others to their ranks. Those that
# lie in one fold, as where rows differ in little else, have no rank to speak of, and need fewer.
_MOST_SORTED, _OBSERVATIONS_TO_SORT, _OBSERVATIONS_UNRANKED = 255, 40, 4.5
# A number is jagged if its class share turns this often, each time by so many standard errors, and the
# turns explain this share of the label's entropy.
_FEWEST_TURNS, _CLEAR_STEP, _JAGGED_SHARE = 5, 3.5, 0.01
_MOST_COUNTED_BINS = 1_000_000
_CELLS_AT_ONCE = 1_000_000


def rank_columns(
    store: BlockStore, binner: Binner, hists: Sequence[np.ndarray], directions: np.ndarray
) -> tuple[Ranking, ...]:
    """Return the twins that a table needs, given its columns' counts by bin and class, and constraints."""
    chosen, n_bins = {}, 0
    for place, (feature, hist) in enumerate(zip(binner.features, hists, strict=True)):
        if not directions[place] and len(feature.values) > (
            2 * _FEWEST_TURNS if feature.ordered else MANY_CATEGORIES
        ):
            label = _most_telling_class(hist := hist / binner.weighting.unit)
            fits = n_bins + feature.n_bins <= _MOST_COUNTED_BINS
            if fits and (not feature.ordered or _is_jagged(hist[1:], label)):
                chosen[place], n_bins = label, n_bins + feature.n_bins
    if not chosen or binner.n_classes < 2:
        return ()
    counts = store.reduce(
        "rank the columns of many values", partial(_count_by_fold, binner, chosen), add_arrays
    )
    unit = binner.weighting.unit
    return tuple(
        _ranking(place, chosen[place], counts[place] / unit, binner.features[place].ordered)
        for place in chosen
    )


def _most_telling_class(hist: np.ndarray) -> int:
    """Return the class whose share differs most between the bins, by chi-squared."""
    if hist.shape[1] == 2:
        return 1
    expected = hist.sum(axis=1, keepdims=True) * (hist.sum(axis=0) / hist.sum())
    return int(np.argmax(((hist - expected) ** 2 / expected.clip(min=1)).sum(axis=0).round(6)))


def _is_jagged(hist: np.ndarray, label: int) -> bool:
    hist = hist[hist.any(axis=1)]
    rows, hits = hist.sum(axis=1), hist[:, label]
    both = (hits[1:] + hits[:-1] + 0.5) / (rows[1:] + rows[:-1] + 1)
    steps = np.diff(hits / rows) / np.sqrt(both * (1 - both) * (1 / rows[1:] + 1 / rows[:-1]))
    clear = steps[np.abs(steps) > _CLEAR_STEP]
    turns = clear[1:][np.diff(np.sign(clear)) != 0]
    # A step of z standard errors is worth about z^2 / 2 nats.
    entropy = entropy_totals(np.array([[hits.sum(), rows.sum() - hits.sum()]]))[0]
    return len(turns) >= _FEWEST_TURNS and (turns**2).sum() / 2 >= _JAGGED_SHARE * entropy


def _count_by_fold(binner: Binner, label_of: dict[int, int], blocks: Iterator[Any]) -> dict[int, np.ndarray]:
    """Return each column's weight with axes (fold, bin, whether the row has the column's class)."""
    totals = {place: np.zeros((RANK_FOLDS, binner.n_bins[place], 2)) for place in label_of}
    for rows in binner.rows_of(blocks):
        folds = folds_of(rows).astype(np.int32)
        for place, total in totals.items():
            two_classes = replace(rows, labels=rows.labels == label_of[place])
            cells = folds * total.shape[1] + rows.bins[:, place]
            total += two_classes.counts_by(cells, total.size // 2, 2).reshape(total.shape)
    return totals


def _ranking(place: int, label: int, by_fold: np.ndarray, ordered: bool) -> Ranking:
    whole = by_fold.sum(axis=0)
    prior, rows = whole[:, 1].sum() / whole.sum(), whole.sum(axis=1)

    def shares(counts: np.ndarray) -> np.ndarray:
        return (counts[..., 1] + _PRIOR_OBSERVATIONS * prior) / (counts.sum(axis=-1) + _PRIOR_OBSERVATIONS)

    # The ranks hold equal numbers of rows, and each holds a bin, so that every cut parts some.
    order = np.argsort(final := shares(whole), kind="stable")
    middles = (np.cumsum(rows[order]) - rows[order] / 2) / rows.sum()
    ascending = final[order]
    steps = np.maximum(np.diff(np.floor(middles * _RANKS / 2)), np.diff(np.floor(ascending * _RANKS / 2)))
    cuts = np.flatnonzero((steps > 0) & (np.diff(ascending) > 0))
    edges = (ascending[cuts] + ascending[cuts + 1]) / 2
    out_of_fold, elsewhere = shares(whole - by_fold), (whole - by_fold).any(axis=2)
    own_bins = np.arange(len(rows), dtype=np.uint16)
    if not ordered:
        # A category that the other folds lack is new to them, as one is in scoring.
        out_of_fold[:, 1:] = np.where(elsewhere[:, 1:], out_of_fold[:, 1:], out_of_fold[:, -1:])
        values, is_ranked = rows[1:-1], elsewhere.all(axis=0)[1:-1]
        is_common = values > max(
            _OBSERVATIONS_TO_SORT, np.sort(values)[-_MOST_SORTED:][0] * (len(values) >= _MOST_SORTED)
        )
        is_sorted = is_common | (~is_ranked & (values > _OBSERVATIONS_UNRANKED))
        own_bins[1:] = np.append(
            np.where(is_sorted, np.cumsum(is_sorted), is_sorted.sum() + 1), is_sorted.sum() + 1
        )
    return Ranking(
        place,
        label,
        by_fold=(np.searchsorted(edges, out_of_fold, side="right") + 1).astype(np.uint8),
        final=(np.searchsorted(edges, final, side="right") + 1).astype(np.uint8),
        n_bins=len(edges) + 2,
        pooled=own_bins,
    )


def without_twins(nodes: Nodes, binner: Binner) -> tuple[tuple[Feature, ...], Nodes]:
    """Spell the splits on twins as splits on their columns, whose categories are put in the order of rank."""
    features, n_features = list(binner.features), len(binner.features)
    # For each column that splits read, the bin that it had in training for each bin of the model.
    earlier_bins: dict[int, np.ndarray] = {}
    for twin, ranking in enumerate(binner.rankings, n_features):
        feature = features[ranking.source]
        order = np.arange(feature.n_bins)
        if not feature.ordered:
            order[1:-1] = 1 + np.argsort(ranking.final[1:-1], kind="stable")
            features[ranking.source] = replace(
                feature, values=tuple(feature.values[at - 1] for at in order[1:-1])
            )
            earlier_bins[ranking.source] = ranking.pooled[order]
        earlier_bins[twin] = ranking.final[order]
    source_of = np.array([*range(n_features), *(ranking.source for ranking in binner.rankings), -1], np.int32)
    why = nodes.why.copy()
    why["feature"] = source_of[why["feature"]]
    respelled = _respelled(nodes, earlier_bins, binner.n_bins)
    return tuple(features), replace(respelled, feature=source_of[nodes.feature], why=why)


def _respelled(nodes: Nodes, earlier_bins: dict[int, np.ndarray], n_bins: np.ndarray) -> Nodes:
    if not earlier_bins:
        return nodes
    owner = np.repeat(np.arange(len(nodes)), nodes.n_runs)
    is_kept = ~np.isin(nodes.feature, list(earlier_bins))[owner]
    parts = [(owner[is_kept], nodes.run_start[is_kept], nodes.run_branch[is_kept])]
    for feature, earlier in earlier_bins.items():
        starts, own = (
            np.flatnonzero(np.diff(earlier.astype(int), prepend=-1)),
            np.flatnonzero(nodes.feature == feature),
        )
        for some in filter(
            len, np.array_split(own, 1 + len(own) * max(len(starts), n_bins[feature]) // _CELLS_AT_ONCE)
        ):
            runs = spans(nodes.first_run[some], nodes.n_runs[some])
            lengths = run_lengths(nodes.run_start[runs], nodes.n_runs[some], n_bins[feature])
            branches = np.repeat(nodes.run_branch[runs].astype(np.int8), lengths).reshape(len(some), -1)
            branches = branches.take(earlier[starts], axis=1)
            node, run = np.nonzero(np.diff(branches, prepend=np.int8(-1)))
            parts.append((some[node], starts[run].astype(np.uint16), branches[node, run]))
    owner, run_start, run_branch = map(np.concatenate, zip(*parts, strict=True))
    order, n_runs = (
        np.argsort(owner, kind="stable"),
        np.bincount(owner, minlength=len(nodes)).astype(np.int32),
    )
    return replace(nodes, n_runs=n_runs, run_start=run_start[order], run_branch=run_branch[order])
