"""Splits a table in memory into cross-validation folds, by the rules of training's own validation."""

import numbers
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from spark_cgdt.core.errors import DataError, ParamError
from spark_cgdt.core.learn.folds import assign_folds
from spark_cgdt.core.params import TreeParams
from spark_cgdt.core.profile.evidence import DistinctRows, weigh_evidence
from spark_cgdt.core.table.columns import Column, ColumnFinder
from spark_cgdt.core.table.dictionaries import code_column, code_label, numbered
from spark_cgdt.core.table.frames import schema_with_levels
from spark_cgdt.core.table.schema import TableSpec, choose_columns
from spark_cgdt.core.table.weights import read_weights


@dataclass(frozen=True, eq=False)
class FoldSplit:
    training: pa.Table
    test: pa.Table
    params: TreeParams  # their weightCol is the tables' weights, if they have any


def split_into_folds(table: pa.Table, params: TreeParams, fold_count: int, seed: int) -> Iterator[FoldSplit]:
    """Check the arguments, and return an iterator over the folds.

    Identical rows are merged into one weighted row. Its weight is divided among folds only if its copies
    are separate observations.
    """
    if not isinstance(fold_count, numbers.Integral) or fold_count < 2:
        raise ParamError(f"folds must be a whole number of at least 2, not {fold_count!r}.")
    spec = choose_columns(schema_with_levels(table), params)
    weights = np.ones(len(table))
    if spec.weight:
        weights = read_weights(table.column(spec.weight.name).combine_chunks(), spec.weight)
        table = table.filter(weights > 0)
        weights = weights[weights > 0]
    _check_fold_count(len(table), "rows", fold_count)
    first_indices, distinct, groups = _find_distinct_rows(table, spec, weights, params.is_regression)
    observations = weigh_evidence(distinct).observations
    if groups is None:
        _check_fold_count(int(min(observations.sum(), fold_count)), "distinct observations", fold_count)
    else:
        _check_fold_count(groups.max() + 1, "groups in groupCol", fold_count)
    is_weighted = spec.weight is not None or len(first_indices) < len(table)
    table = table.take(first_indices)
    if is_weighted:
        table = table.drop_columns([spec.weight.name] if spec.weight else [])
        params = replace(params, weight_col=_find_unused_name(table))

    def select_rows(fractions: np.ndarray) -> pa.Table:
        rows = (
            table.append_column(params.weight_col, [distinct.weights * fractions]) if is_weighted else table
        )
        return rows.filter(fractions > 0)

    random = np.random.RandomState(seed % 2**32)
    held_out = assign_folds(distinct.labels, observations, groups, fold_count, random)
    return (
        FoldSplit(select_rows(1 - fractions), select_rows(fractions), params)
        for fractions in held_out
        if 0 < fractions.mean() < 1
    )


def _check_fold_count(available_count: int, unit: str, fold_count: int) -> None:
    if available_count < fold_count:
        raise DataError(
            f"The table has {available_count:,} {unit}, too few for {fold_count} folds. "
            "Use fewer folds or more rows."
        )


def _find_distinct_rows(
    table: pa.Table, spec: TableSpec, weights: np.ndarray, is_regression: bool
) -> tuple[np.ndarray, DistinctRows, np.ndarray | None]:
    """Return the index of each distinct row's first copy, those rows, and their group codes."""

    def encode_column(column: Column) -> np.ndarray:
        return code_column(table.column(column.name).combine_chunks(), column).codes.astype(np.int64)

    columns = [*spec.features, spec.label] if is_regression else list(spec.features)
    keys = np.array(list(map(encode_column, columns)))
    labels = np.zeros(len(table), np.int64)
    if not is_regression:
        coded_labels = code_label(table.column(spec.label.name).combine_chunks(), spec.label)
        labels = numbered(coded_labels.codes.astype(np.int64))
    group_codes = encode_column(spec.group) if spec.group else np.zeros(len(table), np.int64)
    cells = group_codes
    for codes in keys:
        cells = _combine_codes(cells, codes)
    row_codes = _combine_codes(cells, labels)
    first_indices = np.unique(row_codes, return_index=True)[1]
    distinct = DistinctRows(
        columns=columns,
        keys=keys[:, first_indices],
        cells=cells[first_indices],
        labels=labels[first_indices],
        # As in training, weights that average less than 1 are scaled up.
        weights=np.bincount(row_codes, weights) / min(1.0, weights.mean()),
        coverage=np.ones(labels.max() + 1),
        is_complete=np.ones(len(first_indices), bool),
        has_targets=is_regression,
    )
    # A row without a group is a group of its own.
    groups = numbered(np.where(group_codes, group_codes, -1 - cells)[first_indices]) if spec.group else None
    return first_indices, distinct, groups


def _combine_codes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return numbered(first * (second.max() + 1) + second)


def _find_unused_name(table: pa.Table) -> str:
    name = "weight"
    while name in ColumnFinder(table.column_names):
        name += "_"
    return name
