"""Encodes batches of raw rows into compact blocks, before the table's bins are known.

Each column of a block is a list of its own distinct values and a small code per row. Once the whole
table has been seen, binning those few values gives every row's bin, so raw rows need be read only once.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from spark_cgdt.core.data.bit_fields import Packed
from spark_cgdt.core.table.dictionaries import Coded

_MOST_BLOCK_ROWS = 1 << 19
_MOST_BLOCK_CELLS = 1 << 25


def block_rows(n_columns: int) -> int:
    """Return the best number of rows for a block: enough to outweigh the Python work on each column."""
    return min(_MOST_BLOCK_ROWS, _MOST_BLOCK_CELLS // n_columns)


@dataclass(frozen=True, eq=False)
class Block:
    """The features' coded columns, and after them the label's, which in regression is raw."""

    values: list[Any]
    is_raw: list[bool]
    codes: Packed
    weights: np.ndarray | None
    groups: np.ndarray | None  # as in Rows

    @classmethod
    def of(cls, columns: Iterable[Coded], weights: np.ndarray | None, groups: np.ndarray | None) -> "Block":
        values, is_raw = [], []

        def noted(coded: Coded) -> tuple[np.ndarray, int]:
            values.append(coded.values)
            is_raw.append(coded.is_raw)
            return coded.codes, 2 if coded.is_raw else len(coded.values) + 1

        return cls(values, is_raw, Packed.of_columns(map(noted, columns)), weights, groups)

    def column(self, place: int) -> Coded:
        return Coded(self.values[place], self.codes.column(place), self.is_raw[place])

    @property
    def nbytes(self) -> int:
        return self.codes.words.nbytes + sum(values.nbytes for values in self.values)
