"""The pyspark.ml estimators."""

import os
from dataclasses import replace
from typing import Any, TypeVar

from pyspark.ml import Estimator
from pyspark.sql import DataFrame, SparkSession

from spark_cgdt.core.learn.notes import log_warnings
from spark_cgdt.core.params import TreeParams
from spark_cgdt.core.table.columns import kind_of
from spark_cgdt.ml.model import (
    CGDTClassificationModel,
    CGDTForestClassificationModel,
    CGDTForestRegressionModel,
    CGDTRegressionModel,
    FittedStage,
)
from spark_cgdt.ml.params import (
    ClassifierParams,
    ForestClassifierParams,
    ForestRegressorParams,
    LearnerParams,
    RegressorParams,
)
from spark_cgdt.ml.persistence import Persistent
from spark_cgdt.spark import fitting
from spark_cgdt.spark.read.filtering import filtered
from spark_cgdt.spark.read.opening import open_parquet
from spark_cgdt.spark.read.plans import table_of
from spark_cgdt.spark.read.tables import Table

Fitted = TypeVar("Fitted", bound=FittedStage)


class _Learner(Estimator[Fitted], LearnerParams, Persistent):
    _model_type: type[Fitted]

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def fit_parquet(
        self, spark: SparkSession, path: str | os.PathLike[str], where: str | None = None
    ) -> Fitted:
        """Fit on Parquet files, which executors decode themselves. This is faster than `fit`."""
        return self._fit_table(filtered(open_parquet(spark, path), where))

    def _fit(self, dataset: DataFrame) -> Fitted:
        return self._fit_table(table_of(dataset))

    def _fit_table(self, table: Table) -> Fitted:
        fitted = fitting.fit(
            table,
            self._with_assembled_features(self._tree_params(), table),
            outputs=self._output_columns().wanted.values(),
            staging_dir=self.getOrDefault("stagingDir"),
            checkpoint_dir=self.getOrDefault("checkpointDir"),
        )
        log_warnings(fitted)
        # As in MLlib, the shared uid lets the estimator's Params address the model.
        model = self._model_type(fitted)._resetUid(self.uid)
        # A threshold is in the model's `thresholds` now.
        return model.setParams(
            **{one.name: value for one, value in self._paramMap.items() if one.name != "threshold"}
        )

    def _with_assembled_features(self, params: TreeParams, table: Table) -> TreeParams:
        """Beside an assembled vector lie its ingredients, and often the label before it was indexed."""
        name = self.getOrDefault("featuresCol")
        assembled = any(f.name.lower() == name.lower() and kind_of(f.type) == "vector" for f in table.schema)
        return replace(params, feature_cols=(name,)) if assembled and params.feature_cols is None else params


class CGDTClassifier(_Learner[CGDTClassificationModel], ClassifierParams):
    """Learns a decision tree from raw columns or ML vectors. `explainParams()` lists the keywords."""

    _model_type = CGDTClassificationModel


class CGDTForestClassifier(_Learner[CGDTForestClassificationModel], ForestClassifierParams):
    """Learns a random forest from raw columns or ML vectors. `explainParams()` lists the keywords."""

    _model_type = CGDTForestClassificationModel


class CGDTRegressor(_Learner[CGDTRegressionModel], RegressorParams):
    """Learns a tree that predicts a number. `explainParams()` lists the keywords."""

    _model_type = CGDTRegressionModel


class CGDTForestRegressor(_Learner[CGDTForestRegressionModel], ForestRegressorParams):
    """Learns a random forest that predicts a number. `explainParams()` lists the keywords."""

    _model_type = CGDTForestRegressionModel
