"""Codes one column of a batch as a list of its distinct values, and a small number for each row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from spark_cgdt.core.arrays import read_only
from spark_cgdt.core.errors import DataError
from spark_cgdt.core.kernels.rows import encode
from spark_cgdt.core.table.columns import Column, floor_to_int64, to_numbers, to_text
from spark_cgdt.core.table.features import Feature

_NO_WEIGHTS = np.zeros(0)
_LARGEST_TARGET = 1e150  # its square is still a double
USE_REGRESSION = "To predict a number, use CGDTRegressor, or --task regression."


@dataclass(frozen=True, eq=False)
class Coded:
    """Code 0 is a missing value, and code i + 1 is `values[i]`: Arrow text, or NumPy numbers.

    Numbers that seldom repeat stay raw: `values` then has one for each row, and its code is 0 or 1.
    """

    values: Any
    codes: np.ndarray  # uint32
    is_raw: bool = False

    def counts(self, weights: np.ndarray | None) -> np.ndarray:
        """Return the total weight of each code."""
        counts = np.zeros(len(self.values) + 1)
        given = read_only(_NO_WEIGHTS if weights is None else weights)
        encode.count_codes(read_only(self.codes), given, counts)
        return counts


def code_column(array: pa.Array, column: Column, most_numbers: int | None = None) -> Coded:
    """Code one column. If it has more than `most_numbers` distinct numbers, they stay raw."""
    if pa.types.is_dictionary(array.type):
        if column.domain is str and not array.dictionary.null_count:
            return _code_texts(array, column)
        array = array.dictionary_decode()  # NaN among the entries is a missing value
    if column.domain is str:
        return _code_texts(to_text(array).dictionary_encode(), column)
    values, missing = to_numbers(array, column)
    values = values.astype(np.float64, copy=False) if column.domain is float else values
    coded = code_numbers(values if missing is None else values[~missing], most_numbers)
    if coded is None:
        narrow = {pa.float32(): np.float32, pa.int32(): np.int32}.get(array.type, values.dtype)
        codes = np.ones(len(values), np.uint32) if missing is None else (~missing).astype(np.uint32)
        return Coded(values.astype(narrow, copy=False), codes, is_raw=True)
    if missing is None:
        return coded
    codes = np.zeros(len(values), np.uint32)
    codes[~missing] = coded.codes
    return Coded(coded.values, codes)


def _code_texts(array: pa.DictionaryArray, column: Column) -> Coded:
    missing = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
    indices = (array.indices.fill_null(0) if array.null_count else array.indices).to_numpy()
    if len(array.dictionary) > max(len(array), 256):
        used, indices = np.unique(indices, return_inverse=True)
        values = to_text(array.dictionary.take(used))
    else:
        values = to_text(array.dictionary)
    try:
        values.validate(full=True)  # neither Spark nor the Parquet reader has checked
    except pa.ArrowInvalid:
        raise DataError(
            f"Column {column.name!r} is not all UTF-8. Decode it with its real encoding first."
        ) from None
    codes = np.add(indices, 1, dtype=np.uint32, casting="unsafe")
    if missing is not None:
        codes[missing] = 0
    return Coded(values, codes)


def code_numbers(values: np.ndarray, most: int | None = None) -> Coded | None:
    """Code 64-bit numbers in order of appearance, or return None as soon as more than `most` are met."""
    most = len(values) if most is None else min(most, len(values))
    table = np.zeros(4 << most.bit_length(), np.uint32)
    distinct = np.empty(most + 1, np.int64)
    codes = np.empty(len(values), np.uint32)
    found, start, stop = 0, 0, 10_000
    while start < len(values):
        some = values[start:stop] + 0.0 if values.dtype.kind == "f" else values[start:stop]  # -0.0 is 0.0
        found = encode.code_keys(read_only(some.view(np.int64)), table, distinct, found, codes[start:stop])
        if found < 0:
            return None
        start, stop = stop, stop + 32_768
    return Coded(distinct[1 : found + 1].view(values.dtype).copy(), codes)


def numbered(values: np.ndarray) -> np.ndarray:
    """Number equal 64-bit values alike, from 0 in order of appearance."""
    coded = code_numbers(values)
    assert coded is not None
    return coded.codes.astype(np.int64) - 1


def code_by_bins(array: pa.Array, feature: Feature) -> Coded:
    """Code floats whose bins are known: each bin's lowest value stands for all of it."""
    return Coded(np.array([-np.inf, *feature.values]), feature.bins(array).astype(np.uint32))


def code_label(array: pa.Array, column: Column) -> Coded:
    """Code the label as text or as int64, refusing nulls and fractions."""
    if array.null_count == 0:
        exact = Column(column.name, "integer", categorical=True) if column.kind == "decimal" else column
        coded = code_column(array, exact)
    if array.null_count or not coded.codes.all():
        raise DataError(
            f"The label {column.name!r} is null or NaN in some rows. Drop those rows or fill them in."
        )
    if column.domain is str:
        return coded
    whole = floor_to_int64(coded.values)
    if (odd := (whole != coded.values) | (coded.values >= 2.0**63) & (coded.values.dtype.kind == "f")).any():
        raise DataError(
            f"The label {column.name!r} has the value {coded.values[odd][0]}, which is not a 64-bit "
            f"whole number. {USE_REGRESSION} For classes, cast it to string."
        )
    return Coded(whole, coded.codes)


def read_target(array: pa.Array, column: Column) -> tuple[np.ndarray, int]:
    """Return the numbers to predict, and how many of them are null, NaN or infinite. Those become 0."""
    plain = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
    values, missing = to_numbers(plain, column)
    values = values.astype(np.float64, copy=False)
    is_bad = ~(np.abs(values) <= _LARGEST_TARGET) | (missing is not None and missing)
    n_bad = int(np.count_nonzero(is_bad))
    return np.where(is_bad, 0.0, values) if n_bad else values, n_bad


def check_targets(name: str, n_bad: int) -> None:
    if n_bad:
        raise DataError(
            f"The label {name!r} is null, NaN or infinite (or beyond 10^150) in {n_bad:,} "
            f"row{'s' * (n_bad > 1)}. Drop those rows or fill them in."
        )
