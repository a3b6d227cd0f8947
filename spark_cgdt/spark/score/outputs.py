"""What scoring computes in executors, as Arrow arrays."""

import decimal
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from spark_cgdt.core.errors import ParamError, SchemaError
from spark_cgdt.core.model.base import Answers, Model
from spark_cgdt.core.model.drift import Drift, DriftMeter
from spark_cgdt.core.model.evaluating import Measurement, measure, merge_measurements, read_evaluation_weights
from spark_cgdt.core.model.shap import contribution_names, contributions_of
from spark_cgdt.core.table.vectors import dense_vectors


@dataclass(frozen=True)
class OutputColumns:
    """The names of the columns to add. An empty name leaves the column out."""

    prediction: str = "prediction"
    probability: str = "probability"
    leaf: str = ""
    covered: str = ""
    reason: str = ""
    contributions: str = ""
    variance: str = ""
    raw_prediction: str = ""
    summary: str = ""  # null, but for a pickled ScoreSummary in the last row of each task

    @property
    def wanted(self) -> dict[str, str]:
        return {role: name for role, name in vars(self).items() if name}

    def for_model(self, model: Model) -> "OutputColumns":
        """Drop the default columns that the model lacks, and refuse any other that it lacks."""
        if self.reason and model.is_forest:
            raise ParamError(
                "A forest has no one path to give as a reason. Ask for the contributions column."
            )
        if self.variance and model.node_variances is None:
            raise ParamError("Only a single regression tree gives a variance. Leave that column out.")
        if self.probability not in ("", OutputColumns.probability):
            model.require_classes("The probability column")
        return replace(self, probability="") if model.is_regression else self

    def check_free(self, inputs: Iterable[str]) -> None:
        names = [name.lower() for name in self.wanted.values()]
        if len(set(names)) < len(names):
            raise ParamError(f"Two output columns have one name: {list(self.wanted.values())}. Rename one.")
        for taken in inputs:
            if taken.lower() in names:
                raise SchemaError(
                    f"The table already has a column {taken!r}, which scoring would add. "
                    "Drop or rename it, or give the output column another name."
                )


@dataclass
class ScoreSummary:
    rows: int = 0
    class_rows: Counter[Any] = field(default_factory=Counter)
    # By column, the rows with a category that training never saw. Columns that pool rare ones are left out.
    unseen_rows: Counter[str] = field(default_factory=Counter)
    total: float = 0.0  # of a regression's predictions
    drift: list[Drift] = field(default_factory=list)  # the worst first; none from a model of format 1
    tally: Any = field(default=0, compare=False, repr=False)  # a DriftMeter's

    @classmethod
    def merged(cls, parts: Iterable["ScoreSummary"]) -> "ScoreSummary":
        total = cls()
        for part in parts:
            total.rows += part.rows
            total.total += part.total
            total.tally = total.tally + part.tally
            total.class_rows.update(part.class_rows)
            total.unseen_rows.update(part.unseen_rows)
        return total


def own_label_type(model: Model) -> pa.DataType:
    """Return the Arrow type that the labels had in training, as far as Spark has it."""
    if model.is_regression:
        return pa.float64()
    if match := re.fullmatch(r"decimal\d+\((\d+), (\d+)\)", model.label_type):
        return pa.decimal128(int(match[1]), int(match[2]))
    if model.label_type in ("int8", "int16", "int32", "float", "double"):
        return pa.type_for_alias(model.label_type)
    return {"string": pa.string(), "boolean": pa.bool_()}.get(model.label.column.kind, pa.int64())


def ml_label_type(model: Model) -> pa.DataType:
    """Return double where that holds every label exactly, as MLlib's evaluators need it."""
    exact = model.label.column.kind == "integer" and all(float(label) == label for label in model.classes)
    return pa.float64() if exact else own_label_type(model)


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores batches that hold the used features' columns at `places`."""

    model: Model
    places: tuple[int, ...]
    label_type: pa.DataType

    def __post_init__(self) -> None:
        # Users' models are pickled as their files, which take longer to read.
        object.__setattr__(self, "model", self.model.as_a(Model))

    @cached_property
    def _labels(self) -> pa.Array:
        convert = (
            float
            if pa.types.is_floating(self.label_type)
            else decimal.Decimal
            if pa.types.is_decimal(self.label_type)
            else None
        )
        return pa.array(
            [convert(label) if convert else label for label in self.model.classes], self.label_type
        )

    @cached_property
    def _meter(self) -> DriftMeter | None:
        return DriftMeter(self.model, self.model.baseline) if self.model.baseline else None

    def walk(self, batch: pa.RecordBatch) -> tuple[np.ndarray, Answers]:
        bins = self.model.bin_batch(batch, self.places)
        return bins, self.model.answer(bins)

    def output(self, role: str, bins: np.ndarray, answers: Answers) -> pa.Array:
        """Return the output column that `role`, a field of OutputColumns or "vector", stands for."""
        model, by_row = self.model, answers.by_row
        if role == "prediction":
            return (
                self._labels.take(by_row(answers.classes))
                if model.classes
                else pa.array(by_row(answers.values[:, 0]))
            )
        if role == "summary":
            return pa.nulls(bins.shape[1], pa.binary())
        if role == "leaf":
            nodes = model.nodes_of_bins(bins) if answers.places is None else answers.places
            return (_lists if model.is_forest else pa.array)(nodes.astype(np.int32))
        if role == "covered":
            return pa.array(by_row(answers.covered))
        if role == "variance" and model.node_variances is not None:
            return pa.array(by_row(model.node_variances))
        if role == "reason" and answers.places is not None:
            from spark_cgdt.export.reasons import reasons_of

            return reasons_of(model, bins, answers.places).cast(pa.string())
        if role == "contributions":
            by_feature = contributions_of(model, bins).transpose(1, 0, 2)
            arrays = [_lists(own) if model.classes else pa.array(own[:, 0]) for own in by_feature]
            return pa.StructArray.from_arrays(arrays, contribution_names(model))
        shares = _lists(by_row(answers.values))
        return dense_vectors(shares) if role == "vector" else shares

    def encode_output(self, role: str, bins: np.ndarray, answers: Answers) -> pa.Array:
        """Like `output`, with string predictions dictionary-encoded, which Parquet stores without hashing."""
        if role == "prediction" and self.model.classes and pa.types.is_string(self.label_type):
            return pa.DictionaryArray.from_arrays(
                answers.by_row(answers.classes.astype(np.int32)), self._labels
            )
        return self.output(role, bins, answers)

    def summary(self, bins: np.ndarray, answers: Answers) -> ScoreSummary:
        model = self.model
        bin_rows = [
            np.bincount(own, minlength=one.n_bins) for one, own in zip(model.used_features, bins, strict=True)
        ]
        unseen = {
            feature.name: int(rows[feature.other_bin])
            for feature, rows in zip(model.used_features, bin_rows, strict=True)
            if feature.categorical and not feature.pooled
        }
        tally = self._meter.tally(bin_rows, answers) if self._meter else 0
        summary = ScoreSummary(bins.shape[1], unseen_rows=Counter(unseen), tally=tally)
        if model.is_regression:
            return replace(summary, total=float(answers.by_row(answers.values).sum()))
        class_rows = np.bincount(answers.by_row(answers.classes), minlength=len(model.classes)).tolist()
        return replace(summary, class_rows=Counter(dict(zip(model.classes, class_rows, strict=True))))

    def measure(
        self, label_index: int, weight_column: tuple[int, str] | None, batches: Iterator[pa.RecordBatch]
    ) -> Measurement | None:
        """`weight_column` is the index and the name of the weights."""

        def measure_batch(batch: pa.RecordBatch) -> Measurement | None:
            weights = None
            if weight_column is not None:
                weight_index, weight_name = weight_column
                weights = read_evaluation_weights(batch.column(weight_index), weight_name)
            return measure(self.model, self.walk(batch)[1], batch.column(label_index), weights)

        return merge_measurements(map(measure_batch, batches))


def _lists(values: np.ndarray) -> pa.ListArray:
    starts = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
    return pa.ListArray.from_arrays(starts, values.ravel())
