"""Sets the presets side by side on one table, by cross-validation in this process."""

import contextlib
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from spark_cgdt.core.errors import CGDTError
from spark_cgdt.core.learn.local import fit_table
from spark_cgdt.core.learn.table_folds import split_into_folds
from spark_cgdt.core.model.evaluating import HEADLINES
from spark_cgdt.core.params import DEFAULT_TREES, PRESETS, TreeParams
from spark_cgdt.model import for_users

Split = tuple[pa.Table, pa.Table]  # training rows and test rows
_WARM_UP_ROWS = 500


@dataclass(frozen=True)
class Trial:
    """One fit, measured on rows that it did not see."""

    evaluation: Any
    leaves: int
    seconds: float


@dataclass(frozen=True)
class Comparison:
    """One preset's means over the trials."""

    algorithm: str
    figures: dict[str, float | None]  # accuracy, AUC and log loss; or R², RMSE and MAE
    deviation: float | None  # the standard deviation of the first between trials
    size: float  # inner nodes and leaves
    leaves: float
    seconds: float  # for one fit

    @property
    def accuracy(self) -> Any:
        return self.figures["accuracy"]

    @classmethod
    def of(cls, algorithm: str, trials: Sequence[Trial]) -> "Comparison":
        names = HEADLINES["classification" if hasattr(trials[0].evaluation, "auc") else "regression"]
        found = [[getattr(trial.evaluation, name) for trial in trials] for name in names]
        known = [[value for value in own if value is not None] for own in found]
        return cls(
            algorithm=algorithm,
            figures={
                name: float(np.mean(own)) if own else None for name, own in zip(names, known, strict=True)
            },
            deviation=float(np.std(known[0], ddof=1)) if len(known[0]) > 1 else None,
            size=float(np.mean([trial.evaluation.size for trial in trials])),
            leaves=float(np.mean([trial.leaves for trial in trials])),
            seconds=float(np.mean([trial.seconds for trial in trials])),
        )


def compare(
    table: pa.Table,
    params: TreeParams,
    algorithms: Iterable[str] = tuple(PRESETS),
    folds: int = 5,
    seed: int = 0,
) -> list[Comparison]:
    """Cross-validate each preset on the same folds. Whatever `params` sets overrides every preset."""
    settings = {name: _setting(params, name) for name in map(str.lower, algorithms)}
    comparisons = []
    for name, setting in settings.items():
        splits = split_into_folds(table, setting, folds, seed)
        _warm_up(table, setting)
        trials = [run_trial((split.training, split.test), split.params) for split in splits]
        comparisons.append(Comparison.of(name, trials))
    return comparisons


def _setting(params: TreeParams, name: str) -> TreeParams:
    if name == "forest":
        return replace(params, algorithm="auto", num_trees=params.num_trees or DEFAULT_TREES)
    return replace(params.of_one_tree(), algorithm=name)


def run_trial(split: Split, params: TreeParams) -> Trial:
    training, test = split
    start = time.perf_counter()
    tree = for_users(fit_table(training, params))
    seconds = time.perf_counter() - start
    return Trial(tree.evaluate(test), tree.n_leaves, seconds)


def _warm_up(table: pa.Table, params: TreeParams) -> None:
    """Load the kernels before the clock starts, or the first preset would pay for them."""
    # A sample may lack what the whole table has, such as a class that has a weight.
    with contextlib.suppress(CGDTError):
        fit_table(table.take(np.arange(0, len(table), len(table) // _WARM_UP_ROWS + 1)), params)
