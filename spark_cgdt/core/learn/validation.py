"""Chooses the pruning strength and the smoothing by cross-validation on a sample."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from spark_cgdt.core.data.dataset import Dataset
from spark_cgdt.core.grow.settings import with_noise
from spark_cgdt.core.kernels.records import NO_LOOKAHEAD, SearchSettings
from spark_cgdt.core.learn.folds import FOLDS, Folds
from spark_cgdt.core.learn.losses import Loss, loss_for
from spark_cgdt.core.learn.pruning import splits_worth_keeping
from spark_cgdt.core.model.nodes import Nodes
from spark_cgdt.core.model.routing import lay_out, route
from spark_cgdt.core.model.smoothing import smooth
from spark_cgdt.core.params import TreeParams
from spark_cgdt.core.table.rows import Rows
from spark_cgdt.core.threads import in_threads

_STRENGTHS = 2.0 ** np.arange(-2, 12.5, 0.5)
_SMOOTHINGS = 2.0 ** np.arange(-1, 10)
# Small samples are dealt several times to steady the choice; of large ones, some folds are enough.
_FITS_BY_SAMPLE_ROWS = ((5000, 15), (50_000, 5), (math.inf, 2))
_ROWS_WORTH_THREADS = 10_000  # on smaller trees, threads only wait for the interpreter
# A tree twice the size must lose 0.35% less, and more where the held-out loss is too small to be sure of.
# The first few leaves cost next to nothing.
_SIZE_EXPONENT, _DOUBT, _FREE_LEAVES = 0.005, 1.0, 30
# Any tree must beat one leaf by so many nats of log loss, or on a tiny table by that share of the leaf's.
# Errors are no guide there: between even classes, chance saves them by the root of the rows.
_CLEAR_GAIN, _CLEAR_SHARE = 5.0, 0.05
# Growth may stop at nodes that promise so small a share of the strength, if that adds so little to the loss.
_LEAST_PROMISES, _HARMLESS = (1.0, 0.5, 0.25, 0.0), 1.001
# The tree that measures a regression's noise; and the least share of the variance that counts as noise.
_FIRST_SMOOTHING, _FIRST_STRENGTHS, _LEAST_NOISE = 4.0, 4.0 ** np.arange(-6, 7), 1e-6


@dataclass(frozen=True)
class Validated:
    strength: float
    smoothing: float
    # Most of a large table's time would go to nodes whose next two levels gain fewer nats than this.
    least_promise: float = -math.inf


class _HeldOut:
    """A tree that was grown without one fold, and that fold's rows."""

    def __init__(self, tree: Nodes, testing: Rows, n_bins: np.ndarray, unit: float, loss: Loss) -> None:
        stopped = testing.counts_by(route(lay_out(tree, n_bins), testing), *tree.counts.shape)
        self._loss, self._constant = loss, loss.beyond_counts(testing)
        self.weight = stopped.sum()
        self._tree, self._unit, self._reached = tree, unit, tree.with_descendants(stopped)
        self._uncovered = np.flatnonzero((tree.feature >= 0) & stopped.any(axis=1))
        self._stopped = stopped[self._uncovered]

    def test(self, smoothing: float, strengths: np.ndarray, least_promise: float = -math.inf) -> np.ndarray:
        """Return the held-out loss, its log loss alone, and the leaves, at each strength."""
        tree, shares = self._tree, smooth(self._tree, smoothing * self._unit)
        is_inner = splits_worth_keeping(
            tree,
            self._loss.of_nodes(tree.counts, shares),
            strengths,
            self._unit,
            tree.promise < least_promise,
        )
        is_leaf = np.vstack([np.ones(len(strengths), bool), is_inner[tree.parent[1:]]]) & ~is_inner
        ends = [
            (self._reached, shares, is_leaf),
            (self._stopped, shares[self._uncovered], is_inner[self._uncovered]),
        ]
        losses = (
            self._constant
            + sum(np.einsum("n,ns->s", loss.of_nodes(counts, given), there) for counts, given, there in ends)
            for loss in (self._loss, self._loss.without_errors)
        )
        return np.array([*(np.maximum(loss, 0) for loss in losses), is_leaf.sum(axis=0)])


def noise_variance(dataset: Dataset, folds: Folds, settings: SearchSettings, params: TreeParams) -> float:
    """Return the variance, on the scale of t, that a first tree leaves in held-out rows."""
    targets, weights = folds.rows.targets, folds.rows.weights
    assert targets is not None
    variance = _rounded(np.average((targets - np.average(targets, weights=weights)) ** 2, weights=weights))
    if variance <= settings.resolution**2:
        return settings.resolution**2
    first = with_noise(settings, params, dataset.binner, variance)._replace(lookahead=NO_LOOKAHEAD)
    dealt = itertools.islice(folds, FOLDS if len(folds) < _FITS_BY_SAMPLE_ROWS[0][0] else 1)
    trials = list(filter(None, (_grow(dataset, folds, first, fold) for fold in dealt)))
    if not trials:
        return variance
    nats = sum(trial.test(_FIRST_SMOOTHING, _FIRST_STRENGTHS)[0] for trial in trials).min()  # type: ignore[union-attr]
    left = nats / first.nats_per_square / sum(trial.weight for trial in trials)
    return _rounded(np.clip(left, variance * _LEAST_NOISE, variance))


def _rounded(variance: float) -> float:
    return float(f"{variance:.3g}")


def validate(
    dataset: Dataset, folds: Folds, settings: SearchSettings, params: TreeParams, n_threads: int
) -> Validated:
    strengths = _STRENGTHS if params.pruning_strength is None else np.array([params.pruning_strength])
    smoothings = _SMOOTHINGS if params.smoothing is None else np.array([params.smoothing])
    if params.smoothing is None and params.is_regression:
        # Smoothing would pass a far-off target on from the root to every leaf.
        smoothings = np.zeros(1) if folds.has_far_targets else np.append(0, smoothings[1:])
    least_entropy = loss_for(settings, dataset.totals).least_entropy(strengths[0])
    settings = settings._replace(min_node_loss=least_entropy)
    n_fits = next(fits for rows, fits in _FITS_BY_SAMPLE_ROWS if len(folds) < rows)
    dealt = itertools.islice(folds, n_fits)
    trials = list(
        filter(None, in_threads(lambda fold: _grow(dataset, folds, settings, fold), dealt, n_threads))
    )
    if not trials:
        return Validated(float(strengths[-1]), float(smoothings[0]))

    n_testers = n_threads if len(folds) >= _ROWS_WORTH_THREADS else 1

    def test(*tried: float | np.ndarray) -> np.ndarray:
        return np.mean(in_threads(lambda trial: trial.test(*tried), trials, n_testers), axis=0)

    # The loss is smooth in the smoothing, so every other one is tried first, and then the best's neighbours.
    tested = {place: test(smoothings[place], strengths) for place in range(0, len(smoothings), 2)}
    nats = FOLDS * min(losses.min() for losses, *_ in tested.values()) / settings.unit
    exponent = _SIZE_EXPONENT + _DOUBT / math.sqrt(nats + 1)

    def merits(place: int) -> np.ndarray:
        losses, log_losses, leaves = tested[place]
        clear = min(_CLEAR_GAIN * settings.unit / FOLDS, _CLEAR_SHARE * log_losses[-1])
        is_doubtful = (leaves > 1) & (leaves[-1] == 1) & (log_losses > log_losses[-1] - clear)
        return np.where(is_doubtful, np.inf, losses * (leaves + _FREE_LEAVES) ** exponent)

    best = min(tested, key=lambda place: merits(place).min())
    tested |= {
        at: test(smoothings[at], strengths) for at in (best - 1, best + 1) if 0 <= at < len(smoothings)
    }
    best = min(sorted(tested), key=lambda place: merits(place).min())
    ties = np.flatnonzero(merits(best) <= merits(best).min() * (1 + 1e-9))
    # A stronger one with the same trees is safer against noise, but a larger table may show more.
    is_larger = dataset.totals.sum() / settings.unit > 2 * len(folds)
    chosen = ties[ties <= ties[0] + 2][-1] if is_larger else ties[-1]
    strength, smoothing = float(strengths[chosen]), float(smoothings[best])
    on_table = smoothing * folds.enrichment if params.smoothing is None else smoothing
    if is_larger:  # there is time to save
        for least in np.multiply(_LEAST_PROMISES, strength).tolist():
            if test(smoothing, np.array([strength]), least)[0, 0] <= _HARMLESS * tested[best][0, chosen]:
                return Validated(strength, on_table, least)
    return Validated(strength, on_table)


def _grow(dataset: Dataset, folds: Folds, settings: SearchSettings, held_out: np.ndarray) -> _HeldOut | None:
    if (grown := folds.grow_without(held_out, settings)) is None:
        return None
    tree, testing = grown
    return _HeldOut(tree, testing, dataset.binner.n_bins, settings.unit, loss_for(settings, tree.counts[0]))
