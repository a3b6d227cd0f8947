"""Decides the bins of ordered columns."""

import functools
import heapq
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from spark_cgdt.core.kernels.rows import survey
from spark_cgdt.core.profile.hashing import MISSING_KEY, numbers_of
from spark_cgdt.core.profile.profiler import Profile, Profiler
from spark_cgdt.core.profile.roundness import roundest_between, separate_from_values
from spark_cgdt.core.table.columns import Column
from spark_cgdt.core.table.features import Feature
from spark_cgdt.core.table.weights import shortened
from spark_cgdt.core.threads import available_cores, in_threads

# Up to this share of a column's edges go where its class shares change.
_TELLING_SHARE = 1 / 4
# Such a cut must gain this many nats more than the search for it costs, so that noise seldom places one.
_TELLING_GAIN = 5.0
# An edge may move by this share of a bin, to a number of fewer digits.
_SLACK = 1 / 4
_CELLS_WORTH_A_THREAD = 200_000


def numeric_features(profiler: Profiler, profile: Profile, places: Sequence[int]) -> dict[int, Feature]:
    """Return the features of the columns at `places`."""
    binner = _Binner(profiler, profile)
    n_threads = available_cores() if len(places) * len(profile.sample or ()) > _CELLS_WORTH_A_THREAD else 1
    return dict(zip(places, in_threads(binner.feature, places, n_threads), strict=True))


class _Binner:
    def __init__(self, profiler: Profiler, profile: Profile) -> None:
        self._columns, self._params, self._profile = profiler.spec.features, profiler.params, profile
        self._classes = sorted(profile.class_rows)
        if profile.sample and self._params.splits == "binary":
            self._labels, weights = profile.sample.classes(self._classes), profile.sample.weights
            # Weights count within a class alone, so that weighing or oversampling one moves no edge.
            means = np.bincount(self._labels, weights) / np.bincount(self._labels)
            n_entities = len(np.unique(profile.sample.groups)) if profiler.spec.group else len(weights)
            self._rows_per_entity = len(weights) / n_entities
            self._weights = shortened(weights / means[self._labels])

    def feature(self, place: int) -> Feature:
        column, n_bins, (tally,) = self._columns[place], self._params.max_bins, self._profile.tallies[place]
        assert n_bins is not None
        ends = np.array([self._profile.ranges[label][place] for label in self._classes])
        has_values = ends[:, 0] <= ends[:, 1]
        if self._params.splits != "binary":
            edges = _equal_width_edges(column, numbers_of(ends[has_values], column.domain), n_bins)
        elif not tally.partial:
            values = np.sort(tally.values)
            edges = _choose_edges(values[:-1], values[1:], values, column)
        else:
            edges = self._sampled_edges(place, n_bins, ends[has_values], np.flatnonzero(has_values))
        return Feature(column, tuple(sorted(set(edges))))

    def _sampled_edges(self, place: int, n_bins: int, ends: np.ndarray, classes: np.ndarray) -> list[float]:
        """Each class's least and greatest value join the sample, so a cut that parts classes is exact."""
        assert self._profile.sample is not None
        column, cells = self._columns[place], self._profile.sample.cells[place]
        present = cells != MISSING_KEY
        keys = np.append(cells[present], ends)
        order = np.argsort(keys)
        labels = np.append(self._labels[present], np.repeat(classes.astype(np.uint16), 2))[order]
        keys, weights = keys[order], np.append(self._weights[present], np.zeros(ends.size))[order]
        values = numbers_of(keys, column.domain)
        most = math.ceil(n_bins * _TELLING_SHARE)
        telling = _telling_cuts(keys, labels, len(self._classes), most, self._rows_per_entity)
        firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        lows, highs = _even_cuts(np.add.reduceat(weights, firsts), n_bins - len(telling))
        below, above = np.append(telling, firsts[lows]) - 1, np.append(telling, firsts[highs])
        return _choose_edges(values[below], values[above], values, column)


def _choose_edges(lows: np.ndarray, highs: np.ndarray, values: np.ndarray, column: Column) -> list[float]:
    """Return an edge above each low and at most its high. `values` are the column's, sorted."""
    are_integers = values.dtype.kind != "f" or bool((values == np.floor(values)).all())
    edges = roundest_between(lows, highs, column, are_integers)
    return edges if are_integers else separate_from_values(edges, lows, values, column)


def _equal_width_edges(column: Column, ends: np.ndarray, n_bins: int) -> list[float]:
    if ends.size == 0 or ends.min() == ends.max():
        return []
    # The ends are read as the decimals that they print as, so that 0.1 to 1.1 is cut at 0.2, 0.3 and so on.
    low, high = Fraction(repr(ends.min().item())), Fraction(repr(ends.max().item()))
    points = (low + (high - low) * step / n_bins for step in range(1, n_bins))
    return [float(point) if column.domain is float else math.ceil(point) for point in points]


@functools.lru_cache(maxsize=1)
def _x_log_x(size: int) -> np.ndarray:
    x = np.arange(size, dtype=np.float64)
    return x * np.log(x.clip(min=1))


def _telling_cuts(keys: np.ndarray, labels: np.ndarray, n_classes: int, most: int, unit: float) -> np.ndarray:
    """Return the places in sorted rows at which the class shares plainly change, the plainest first."""
    x_log_x = _x_log_x(1 << len(keys).bit_length())
    waiting: list[tuple[float, int, int, int]] = []

    def search(start: int, stop: int) -> None:
        sides = np.zeros((2, n_classes), np.int64)
        cut, gain = survey.best_cut(keys[start:stop], labels[start:stop], x_log_x, sides)
        # Each further class gains up to a bit by chance.
        by_chance = math.log(stop - start) + np.count_nonzero(sides.any(axis=0)) - 2
        if cut and gain > unit * (by_chance + _TELLING_GAIN):
            heapq.heappush(waiting, (-round(gain, 4), start + cut, start, stop))

    cuts: list[int] = []
    search(0, len(keys))
    while waiting and len(cuts) < most:
        _, cut, start, stop = heapq.heappop(waiting)
        cuts.append(cut)
        search(start, cut)
        search(cut, stop)
    return np.array(cuts, np.int64)


def _even_cuts(weights: np.ndarray, n_bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut sorted values into bins of about equal weights.

    Return, for each bin but the first, the earliest and the latest value with which it may start.
    """
    if len(weights) <= n_bins:
        return np.arange(1, len(weights)), np.arange(1, len(weights))
    if n_bins < 2 or not weights.any():
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    # A value that outweighs a bin counts as one bin's worth, or a column of mostly zeros would get few.
    descending = np.sort(np.partition(weights, -n_bins)[-n_bins:])[:0:-1]
    shares = (weights.sum() - np.cumsum(descending) + descending) / (n_bins - np.arange(len(descending)))
    light = np.flatnonzero(descending <= shares)
    capped = np.minimum(weights, shares[light[0] if len(light) else -1] or np.inf)
    middles = (np.cumsum(capped) - capped / 2) * (n_bins / capped.sum())
    lows, highs = (np.searchsorted(middles, np.arange(1, n_bins) + side) for side in (-_SLACK, _SLACK))
    return lows.clip(1, len(weights) - 1), highs.clip(1, len(weights) - 1)
