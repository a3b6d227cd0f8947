"""Reads one row of a RowView."""

import numpy as np

from spark_cgdt.core.kernels.jit import inlined
from spark_cgdt.core.kernels.machine import prefetch, unsigned
from spark_cgdt.core.kernels.records import ONE_COPY, RowView

# A node's rows lie scattered, so each is asked for this many rows before its turn.
_ROWS_AHEAD = 24


@inlined
def bin_at(rows: RowView, row: int, feature: int) -> int:
    if len(rows.narrow):
        return np.int64(rows.narrow[unsigned(row), unsigned(feature)])
    return np.int64(rows.wide[unsigned(row), unsigned(feature)])


@inlined
def weight_at(rows: RowView, row: int) -> float:
    copies = rows.copies[unsigned(row)] * (1 / ONE_COPY) if len(rows.copies) else 1.0
    return rows.weights[unsigned(row)] * copies if len(rows.weights) else copies


@inlined
def target_at(rows: RowView, row: int, weight: float) -> float:
    return (rows.targets[unsigned(row)] * weight + rows.rounder) - rows.rounder


@inlined
def row_ahead(index: np.ndarray, place: int) -> int:
    return np.int64(index[unsigned(min(place + _ROWS_AHEAD, len(index) - 1))])


@inlined
def prefetch_bin(rows: RowView, row: int, feature: int) -> None:
    if len(rows.narrow):
        prefetch(rows.narrow, row * rows.narrow.shape[1] + feature)
    else:
        prefetch(rows.wide, row * rows.wide.shape[1] + feature)
