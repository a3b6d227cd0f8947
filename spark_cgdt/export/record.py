"""Scores one record in plain Python, where the set-up of a batch would outweigh the work."""

import datetime
import decimal
import sys
from bisect import bisect_right
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from spark_cgdt.core.errors import DataError, SchemaError
from spark_cgdt.core.model.base import Model
from spark_cgdt.core.table.columns import NUMBER_KINDS, ColumnFinder, check_readable
from spark_cgdt.core.table.features import MISSING_BIN, Feature
from spark_cgdt.core.table.frames import column_to_arrow

_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)
_NUMBER_TYPES: dict[type, Callable[[Any], Any]] = {
    **dict.fromkeys((float, np.float64, np.float32), float),
    **dict.fromkeys((int, np.int64, np.int32), int),
}


class RecordScorer:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._sources = {feature.column.source for feature in model.used_features}
        self._binners = {int(place): _Binner(model.features[place]) for place in model.used}
        nodes = model.nodes
        # A memoryview yields Python numbers several times faster than an array does, and copies nothing.
        arrays = (nodes.feature, nodes.first_child, nodes.first_run, nodes.run_start, nodes.run_branch)
        self._arrays = [np.ascontiguousarray(array).data for array in arrays]

    def answer(self, record: Mapping[str, Any]) -> tuple[np.ndarray, int]:
        """Return the record's probabilities or number, and the place of its class."""
        if not isinstance(record, dict) or not record.keys() >= self._sources:
            record = self._with_model_names(record)
        if self._model.is_forest:
            bins = np.array([binner.bin_of(record) for binner in self._binners.values()], np.uint16)
            answers = self._model.answer(bins[:, None])
            return answers.values[0], answers.classes[0]
        node = self._node_of(record)
        return self._model.node_values[node], self._model.node_classes[node]

    def _node_of(self, record: Mapping[str, Any]) -> int:
        """Only the values on the record's path are read."""
        feature, first_child, first_run, run_start, run_branch = self._arrays
        node = 0
        while (place := feature[node]) >= 0:
            bin_ = self._binners[place].bin_of(record)
            branch = run_branch[bisect_right(run_start, bin_, first_run[node], first_run[node + 1]) - 1]
            if branch < 0:
                break
            node = first_child[node] + branch
        return node

    def _with_model_names(self, record: Any) -> dict[str, Any]:
        if not hasattr(record, "items"):
            raise SchemaError(f"Expected a dict from column name to value, not {type(record).__name__}.")
        items = list(record.items())
        finder = ColumnFinder([str(name) for name, _ in items])
        return {name: items[finder.find(name, "that the model needs")][1] for name in sorted(self._sources)}


class _Binner:
    """Bins values of the usual Python types directly. All others go the way of a batch."""

    def __init__(self, feature: Feature) -> None:
        self._feature, self._column = feature, feature.column
        self._source, self._other_bin = feature.column.source, feature.other_bin
        self._bin_of_category = {value: bin_ for bin_, value in enumerate(feature.values, 1)}
        self._converters = _converters(feature)

    def bin_of(self, record: Mapping[str, Any]) -> int:
        value = record[self._source]
        if value is not None and self._column.vector is not None:
            value = self._slot(value)
        if value is None:
            return MISSING_BIN
        try:
            held = self._converters[type(value)](value)
        except (KeyError, TypeError, OverflowError):
            return self._bin_through_arrow(value)
        if held != held:
            return MISSING_BIN
        if self._column.categorical:
            return self._bin_of_category.get(held, self._other_bin)
        return bisect_right(self._feature.values, held) + 1

    def _slot(self, vector: Any) -> float:
        try:
            return float(vector[self._column.slot])
        except (IndexError, KeyError, TypeError, ValueError):
            raise DataError(
                f"{self._source!r} must be a vector or a list of numbers that has slot {self._column.slot}. "
                "Assemble it as in training."
            ) from None

    def _bin_through_arrow(self, value: Any) -> int:
        pandas = sys.modules.get("pandas")
        is_of_pandas = pandas and isinstance(value, pandas.Interval | pandas.Period)
        array = column_to_arrow(pandas.Series([value]) if pandas and is_of_pandas else [value], self._source)
        check_readable(self._column, pa.null() if array.null_count else array.type)
        return int(self._feature.bins(array)[0])


def _microseconds(epoch: datetime.datetime, moment: datetime.datetime) -> int:
    """Raises TypeError if only one of the two has a time zone."""
    return (moment - epoch) // _MICROSECOND


def _converters(feature: Feature) -> dict[type, Callable[[Any], Any]]:
    """Return, by Python type, how a value enters the feature's domain."""
    column = feature.column
    if column.kind in NUMBER_KINDS and column.domain is not str:
        return (
            _NUMBER_TYPES if column.domain is int else dict.fromkeys([*_NUMBER_TYPES, decimal.Decimal], float)
        )
    by_kind: dict[str, dict[type, Callable[[Any], Any]]] = {
        "string": {str: str},
        "boolean": {bool: int, np.bool_: int},
        "date": {datetime.date: lambda day: day.toordinal() - _EPOCH.toordinal()},
        "timestamp": {
            datetime.datetime: partial(_microseconds, _EPOCH.replace(tzinfo=datetime.timezone.utc))
        },
        "duration": {datetime.timedelta: lambda span: span // _MICROSECOND},
        "timestamp_ntz": {datetime.datetime: partial(_microseconds, _EPOCH)},
    }
    return by_kind.get(column.kind, {})
