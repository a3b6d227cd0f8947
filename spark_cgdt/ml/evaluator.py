"""A pyspark.ml evaluator for labels of any type."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from pyspark.ml.evaluation import Evaluator
from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame, functions

from spark_cgdt.core.errors import DataError, LimitError, ParamError, SchemaError
from spark_cgdt.core.limits import MAX_CLASSES
from spark_cgdt.core.model.evaluating import NO_ROWS_TO_EVALUATE
from spark_cgdt.core.model.metrics import Hits
from spark_cgdt.core.model.scores import Scores, auc, log_loss, merge_scores
from spark_cgdt.core.table.columns import NUMBER_KINDS, ColumnFinder, kind_of
from spark_cgdt.ml.model import CLASSES_KEY
from spark_cgdt.ml.params import check_column, check_option
from spark_cgdt.ml.persistence import Persistent
from spark_cgdt.spark.read.crossing import quoted
from spark_cgdt.spark.read.tables import Table
from spark_cgdt.spark.run import jobs, tasks
from spark_cgdt.spark.score.groups import checked_weights, spelled_label, tally_groups

_MOST_LABEL_PAIRS = (2 * MAX_CLASSES) ** 2


# As in MLlib, a share of nothing counts as 0.
_OF_HITS: dict[str, Callable[[Hits], Any]] = {
    "accuracy": lambda hits: hits.accuracy,
    "balancedAccuracy": lambda hits: np.nanmean(hits.recall),
    "f1": lambda hits: np.average(np.nan_to_num(hits.f1), weights=hits.true),
    "macroF1": lambda hits: np.nan_to_num(hits.f1).mean(),
    "weightedPrecision": lambda hits: np.average(np.nan_to_num(hits.precision), weights=hits.true),
    "weightedRecall": lambda hits: hits.accuracy,
}
_BY_LABEL = {"precisionByLabel": "precision", "recallByLabel": "recall", "fMeasureByLabel": "f1"}
_OF_PROBABILITIES = ("logLoss", "areaUnderROC", "areaUnderPR")
METRICS = (*_OF_HITS, *_BY_LABEL, *_OF_PROBABILITIES)


class CGDTEvaluator(Evaluator, Persistent):
    """Measures the output of `transform`. Unlike MLlib's evaluators, it takes string and boolean labels."""

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def isLargerBetter(self) -> bool:
        return self.getOrDefault("metricName") != "logLoss"

    def _evaluate(self, dataset: DataFrame) -> float:
        metric, table = self.getOrDefault("metricName"), Table(dataset)
        with jobs.labelled(table.spark, metric):
            if metric in _OF_PROBABILITIES:
                return self._of_probabilities(table, metric)
            return self._of_predictions(table, metric)

    def _find(self, table: Table, param: str) -> int:
        return ColumnFinder(table.schema.names).find(self.getOrDefault(param), f"for {param}")

    def _grouped(self, table: Table, answer: Any) -> DataFrame:
        """Return the total weight of each pair of a true label and an answer."""
        label, weight = (
            functions.col(quoted(table.schema.names[self._find(table, param)]))
            if self.getOrDefault(param)
            else functions.lit(1)
            for param in ("labelCol", "weightCol")
        )
        rows = table.frame.select(
            label.alias("label"), answer.alias("answer"), weight.cast("double").alias("w")
        )
        return rows.groupBy("label", "answer").agg(
            functions.sum("w"), functions.expr("every(nvl(w >= 0, false))")
        )

    def _of_predictions(self, table: Table, metric: str) -> float:
        label, prediction = (
            table.schema[self._find(table, param)] for param in ("labelCol", "predictionCol")
        )
        kinds = {kind_of(label.type), kind_of(prediction.type)}
        if len(kinds) > 1 and not kinds <= set(NUMBER_KINDS):
            raise SchemaError(
                f"The labels have type {label.type}, the predictions {prediction.type}. Cast one to match."
            )
        groups = (
            self._grouped(table, functions.col(quoted(prediction.name))).limit(_MOST_LABEL_PAIRS).collect()
        )
        if len(groups) == _MOST_LABEL_PAIRS:
            raise LimitError(f"{label.name!r} has too many values for a label. Check labelCol.")
        labels, answers, sums, are_sound = zip(*groups, strict=True) if groups else [()] * 4
        weights = checked_weights([*labels, *answers], sums, are_sound)
        if not weights.any():
            raise DataError(NO_ROWS_TO_EVALUATE)
        place_of = {value: place for place, value in enumerate(dict.fromkeys([*labels, *answers]))}
        true, said = (np.array([place_of[value] for value in values]) for values in (labels, answers))
        hits = Hits.of(true, said, weights, len(place_of))
        if metric in _OF_HITS:
            return float(_OF_HITS[metric](hits))
        wanted = self.getOrDefault("metricLabel")
        if wanted is None or wanted not in place_of:
            raise ParamError(
                f"{metric} needs metricLabel to be a label, such as {labels[0]!r}, not {wanted!r}."
            )
        return float(np.nan_to_num(getattr(hits, _BY_LABEL[metric]))[place_of[wanted]])

    def _of_probabilities(self, table: Table, metric: str) -> float:
        column = table.frame.schema[self._find(table, "probabilityCol")]
        if CLASSES_KEY not in column.metadata:
            raise SchemaError(
                f"Column {column.name!r} does not say which class each probability is for. "
                "Evaluate the output of a spark_cgdt classifier's transform."
            )
        place_of = {text: place for place, text in enumerate(column.metadata[CLASSES_KEY])}
        # A tree's answers are few, but a forest may have one for each row: executors tally them.
        groups = self._grouped(table, vector_to_array(functions.col(quoted(column.name))))
        work = functools.partial(tasks.apply, iter, functools.partial(tally_groups, place_of))
        scores = jobs.reduced(groups, None, work, merge_scores, metric)
        if not scores:
            raise DataError(NO_ROWS_TO_EVALUATE)
        if not any(one.weights[1].any() for one in scores):
            raise DataError("No label in the table is a class of the model. Check labelCol.")
        if metric == "areaUnderPR":
            return self._average_precision(scores, place_of)
        if (value := log_loss(scores) if metric == "logLoss" else auc(scores)) is None:
            raise DataError("areaUnderROC needs rows of at least two classes. Evaluate on more rows.")
        return value

    def _average_precision(self, scores: list[Scores], place_of: dict[str, int]) -> float:
        """Of metricLabel; without one, of the last of two classes, or the mean over more."""
        if (label := self.getOrDefault("metricLabel")) is not None:
            if spelled_label(label) not in place_of:
                raise ParamError(f"metricLabel must be a class of the model, not {label!r}.")
            scores = [scores[place_of[spelled_label(label)]]]
        areas = [
            one.average_precision for one in scores[len(scores) == 2 :] if one.average_precision is not None
        ]
        if not areas:
            raise DataError("areaUnderPR needs rows of the class that it is about. Evaluate on more rows.")
        return float(np.mean(areas))


def _check_label(name: str, value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, str | int | float):
        raise ParamError(f"{name} must be a string, a boolean or a number, not {value!r}.")
    return value


_declare = CGDTEvaluator._declare
_declare("metricName", "accuracy", f"One of {', '.join(METRICS)}.", functools.partial(check_option, METRICS))
_declare(
    "metricLabel", None, "The label that areaUnderPR and the metrics named ByLabel are about.", _check_label
)
_declare("labelCol", "label", "The column of true labels.", check_column)
_declare("predictionCol", "prediction", "The column of predicted labels.", check_column)
_declare("probabilityCol", "probability", "The column for logLoss and the areas.", check_column)
_declare("weightCol", None, "Row weights.", check_column)
