"""Draws each tree's rows and each node's columns, by hashes that no order of the rows can change.

Copies of one observation are drawn together, and so are the rows of a group. Identical rows that are separate
observations get the mean of that many draws. Drawing them together would bias the forest: a leaf would often
lose all of its many identical zeros, and never all of its distinct other values.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from spark_cgdt.core.arrays import read_only
from spark_cgdt.core.errors import ParamError
from spark_cgdt.core.kernels import draws
from spark_cgdt.core.params import TreeParams
from spark_cgdt.core.profile.hashing import places_of
from spark_cgdt.core.table.rows import Rows, mixed

_MOST_OBSERVATIONS = 255  # the mean of so many draws hardly varies
_CHANCES = 256
_MOST_EMPTY_BAGS = 1000


@dataclass(frozen=True, eq=False)
class Bagging:
    seeds: np.ndarray  # (tree)
    steps: np.ndarray  # these two are draw_rows's
    further: np.ndarray
    # The identity hashes of the rows that are several observations, and the number of observations of each.
    recurring: np.ndarray
    observations: np.ndarray

    @classmethod
    def of(
        cls, params: TreeParams, repeated_hashes: np.ndarray, observations: np.ndarray, sample: Rows
    ) -> "Bagging":
        """The rows with `repeated_hashes` are so many `observations`. Every tree draws some of `sample`."""
        assert params.num_trees is not None
        recurring = repeated_hashes.view(np.int64)
        totals = observations.clip(max=_MOST_OBSERVATIONS).astype(np.uint8)
        chances = _chances_up_to(params, 1, draws.MOST_COPIES)
        steps = np.minimum(chances * 2.0**32, 2**32 - 1).astype(np.uint32)
        further = np.zeros((int(totals.max(initial=0)) + 1, _CHANCES), np.uint16)
        for k in np.unique(totals).tolist():
            middles = (np.arange(_CHANCES) + 0.5) / _CHANCES
            further[k] = np.searchsorted(_chances_up_to(params, k - 1, 2 * k + draws.MOST_COPIES), middles)
        unseeded = cls(np.zeros(0, np.uint64), steps, further, recurring, totals)
        seeds = list(unseeded._seeds(params, sample))
        return replace(unseeded, seeds=np.array(seeds, np.uint64))

    def _seeds(self, params: TreeParams, sample: Rows) -> Iterator[np.uint64]:
        """Pass over a seed that would leave a tree of a tiny table without rows."""
        # `mixed` starts by adding its arguments, so unscrambled seeds 0 and 1 would share all trees but one.
        base = mixed(np.ones(1, np.uint64), np.array([params.seed]))
        tried = (mixed(base, np.array([index]))[0] for index in itertools.count())
        keys = self._keys(sample)
        for _ in range(params.num_trees or 0):
            for seed in itertools.islice(tried, _MOST_EMPTY_BAGS):
                if len(self._draw(sample, *keys, seed)[1]):
                    yield seed
                    break
            else:
                raise ParamError(
                    f"subsamplingRate={params.subsampling_rate:g} leaves a tree no rows. Raise it."
                )

    def _keys(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        keys = rows.compute_identity_hashes()
        observations = np.zeros(0, np.uint8)
        if len(self.recurring):
            indices = places_of(keys.view(np.int64), self.recurring)
            observations = np.append(self.observations, np.uint8(0))[indices]
        if rows.groups is not None:
            keys = np.where(rows.groups, mixed(np.ones(len(rows), np.uint64), rows.groups), keys)
            observations = observations * (rows.groups == 0) if len(observations) else observations
        return keys, observations

    def _draw(
        self, rows: Rows, keys: np.ndarray, observations: np.ndarray, seed: np.uint64
    ) -> tuple[Rows, np.ndarray]:
        copies, index = np.empty(len(rows), np.uint8), np.empty(len(rows), np.uint32)
        tables = read_only(self.steps), read_only(self.further)
        n_listed = draws.draw_rows(keys, observations, seed, *tables, copies, index)
        return replace(rows, copies=copies), index[:n_listed]

    def bags(self, rows: Rows) -> "Bags":
        return Bags(self, rows, *self._keys(rows))


@dataclass(frozen=True, eq=False)
class Bags:
    """Some rows, ready to be drawn from."""

    bagging: Bagging
    rows: Rows
    keys: np.ndarray
    observations: np.ndarray

    def of_tree(self, tree: int) -> tuple[Rows, np.ndarray]:
        """Return the rows with their copies in a tree, and a list of those that have any."""
        return self.bagging._draw(self.rows, self.keys, self.observations, self.bagging.seeds[tree])

    def left_out_of(self, tree: int) -> np.ndarray:
        """List the rows whose first observation a tree did not draw."""
        rows, _ = self.bagging._draw(self.rows, self.keys, self.observations[:0], self.bagging.seeds[tree])
        return np.flatnonzero(rows.copies == 0).astype(np.uint32)


def drawn(
    bagging: Bagging | None, parts: Iterable[Rows], trees: Iterable[int]
) -> Iterator[tuple[int, Rows, np.ndarray]]:
    """Yield (tree, rows, index) for each part and tree. A single tree has all the rows."""
    for rows in parts:
        if bagging is None:
            yield 0, rows, rows.index
        else:
            bags = bagging.bags(rows)
            yield from ((tree, *bags.of_tree(tree)) for tree in trees)


def _chances_up_to(params: TreeParams, n_observations: int, n_counts: int) -> np.ndarray:
    """Return the chances that so many observations are drawn at most 0, 1, 2... times in all."""
    rate, n = params.subsampling_rate, n_observations
    if params.bootstrap:
        each = [math.exp(i * math.log(n * rate) - n * rate - math.lgamma(i + 1)) for i in range(n_counts)]
    else:
        each = [math.comb(n, i) * rate**i * (1 - rate) ** max(n - i, 0) for i in range(n_counts)]
    return np.cumsum(each).round(12)


@dataclass(frozen=True, eq=False)
class ColumnSampler:
    n_bins: np.ndarray  # (feature)
    n_columns: int  # of a node

    @property
    def takes_all(self) -> bool:
        return self.n_columns == len(self.n_bins)

    @property
    def most_bins(self) -> int:
        """The room that a node's histogram needs."""
        return int(np.sort(self.n_bins)[-self.n_columns :].sum())

    def columns(self, seeds: np.ndarray) -> np.ndarray:
        """Return the features of the nodes with these seeds. If they have all, one row serves for all."""
        if self.takes_all:
            return np.arange(self.n_columns)[None]
        columns = np.empty((len(seeds), self.n_columns), np.int64)
        draws.draw_columns_of(read_only(seeds), np.zeros(len(self.n_bins), bool), columns)
        return columns

    def starts(self, columns: np.ndarray) -> np.ndarray:
        """Return where each column's bins start in a node's histogram, and where the last one's end."""
        return np.pad(self.n_bins[columns].cumsum(axis=1), [(0, 0), (1, 0)])
