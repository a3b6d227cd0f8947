"""The pyspark.ml models. Members in camelCase are those of MLlib's trees and forests."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyspark.ml import Model as Stage
from pyspark.ml.linalg import DenseVector, Vector, Vectors
from pyspark.sql import DataFrame, SparkSession
from typing_extensions import Self

from spark_cgdt.core.errors import ModelFileError, ParamError, SchemaError
from spark_cgdt.core.model.base import Model, thresholds_for
from spark_cgdt.core.params import camel_case, specs_for
from spark_cgdt.core.table.vectors import dense_vectors
from spark_cgdt.ml.params import (
    ClassifierParams,
    ForestClassifierParams,
    ForestRegressorParams,
    LearnerParams,
    RegressorParams,
)
from spark_cgdt.ml.persistence import Persistent
from spark_cgdt.model import ForestModel, TreeModel, for_users
from spark_cgdt.spark.read.filtering import filtered
from spark_cgdt.spark.read.opening import open_parquet
from spark_cgdt.spark.read.plans import table_of
from spark_cgdt.spark.score import evaluation, files, transform
from spark_cgdt.spark.score.outputs import ScoreSummary
from spark_cgdt.spark.score.watching import DriftCheck
from spark_cgdt.storage.models import load_stage, stage_name

# The probability column's metadata lists the classes under this key.
CLASSES_KEY = "spark_cgdt.classes"


class FittedStage(Stage, LearnerParams, Persistent):
    """Scores DataFrames and streams."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model = for_users(model)
        specs = specs_for(self._task, self._is_forest)
        self._setDefault(**{camel_case(name): getattr(model.params, name) for name in specs})
        if model.classes:
            self.setParams(thresholds=model.thresholds)

    @property
    def _fitted(self) -> Any:
        """The Spark-free model, which decides by the Params `threshold` and `thresholds` too."""
        thresholds = self.getOrDefault("thresholds") if self._model.classes else None
        if self._model.classes and (threshold := self.getOrDefault("threshold")):
            thresholds = thresholds_for(self._model.classes, threshold)
        if self._model.thresholds != (None if thresholds is None else tuple(thresholds)):
            self._model = self._model.with_thresholds(thresholds)
        return self._model

    def _resolve_scoring_model(self) -> Model:
        """Return the model that reads its feature vector from `featuresCol`, if that is set."""
        model = self._fitted
        name = self.getOrDefault("featuresCol") if self.isSet("featuresCol") else ""
        columns = [feature.column for feature in model.features]
        if not name or all(column.source.lower() == name.lower() for column in columns):
            return model
        if len({column.source for column in columns}) > 1 or columns[0].vector is None:
            raise ParamError(
                f"featuresCol={name!r} has no effect on a model that learned from named columns. "
                "Clear it, and rename the table's columns instead."
            )
        features = [
            replace(feature, column=replace(feature.column, vector=name)) for feature in model.features
        ]
        return replace(model, features=tuple(features))

    def __repr__(self) -> str:
        model = self._fitted
        size = (
            f"numTrees={model.n_trees}"
            if model.is_forest
            else f"depth={model.depth}, numNodes={model.n_nodes}"
        )
        classes = f"numClasses={len(model.classes)}, " * bool(model.classes)
        return f"{type(self).__name__}: uid={self.uid}, {size}, {classes}numFeatures={self.numFeatures}"

    def _transform(self, dataset: DataFrame) -> DataFrame:
        model = self._resolve_scoring_model()
        metadata = {
            "ml_attr": {"num_attrs": len(model.classes)},
            CLASSES_KEY: [str(label) for label in model.label.values],
        }
        return transform.transform(model, dataset, self._output_columns(), True, metadata)

    def evaluate(self, dataset: DataFrame, weight_col: str | None = None) -> Any:
        """Measure the model on a table that has the true labels in `labelCol`.

        Rows are weighted by `weight_col`: by default `weightCol`, if the table has it. "" means none.
        """
        label_col = self.getOrDefault("labelCol")
        default_weight_col = self.getOrDefault("weightCol")
        return evaluation.evaluate(
            self._resolve_scoring_model(), table_of(dataset), label_col, weight_col, default_weight_col
        )

    def score_parquet(
        self,
        spark: SparkSession,
        input: str | os.PathLike[str],
        output: str | os.PathLike[str],
        overwrite: bool = False,
        *,
        where: str | None = None,
        keep_cols: Sequence[str] | None = None,
        partition_by: Sequence[str] = (),
        overwrite_mode: str | None = None,
        max_drift: float | None = None,
        drift_exclude_cols: Sequence[str] | None = None,
    ) -> ScoreSummary:
        """Score Parquet files into a directory, with probabilities as arrays and no rawPrediction."""
        model = self._resolve_scoring_model()
        options = files.Writing(overwrite, overwrite_mode, keep_cols, partition_by)
        drift_check = DriftCheck.from_options(model, max_drift, drift_exclude_cols)
        table = filtered(open_parquet(spark, input, model), where)
        columns = replace(self._output_columns(), raw_prediction="")
        return files.score_to_parquet(
            model, table, os.fspath(output), columns, options, drift_check, [os.fspath(input)]
        )

    def _saved_tree(self) -> Model:
        return self._fitted

    @classmethod
    def _open(cls, path: str, spark: Any) -> tuple[Self, dict[str, Any]]:
        model, metadata = load_stage(path, spark)
        if (model.params.task, model.is_forest) != (cls._task, cls._is_forest):
            found = stage_name(model)
            raise ModelFileError(f"{path} holds a {found}, not a {cls.__name__}. Use {found}.load.")
        metadata.get("paramMap", {}).pop("thresholds", None)  # the model's file has the last word
        return cls(model), metadata

    @property
    def numFeatures(self) -> int:
        return len(self._fitted.features)

    @property
    def featureImportances(self) -> Vector:
        shares = enumerate(self._fitted.feature_importances.values())
        return Vectors.sparse(self.numFeatures, {place: share for place, share in shares if share})

    @property
    def toDebugString(self) -> str:
        return f"{self!r}\n{self._fitted.to_text()}"

    def predict(self, value: Vector) -> Any:
        """Return the prediction for one feature vector."""
        return self._fitted.predict(self._as_table(value)).tolist()[0]

    def predictLeaf(self, value: Vector) -> Any:
        """Return the id of the node at which one feature vector stops, or for a forest a list of them."""
        return self._fitted.predict_leaf(self._as_table(value)).tolist()[0]

    def _as_table(self, value: Vector) -> pa.Table:
        vector, *others = {feature.column.vector for feature in self._fitted.features}
        if others or vector is None:
            own = "forest" if self._is_forest else "tree"
            raise SchemaError(
                f"This model learned from named columns, not from one vector. Use model.{own}.predict_record."
            )
        return pa.table({vector: dense_vectors(pa.array([value.toArray()]))})


class _OfClasses(FittedStage):
    @property
    def numClasses(self) -> int:
        return len(self._fitted.classes)

    def predictProbability(self, value: Vector) -> Vector:
        return DenseVector(self._fitted.predict_proba(self._as_table(value))[0])

    predictRaw = predictProbability


class _OfTree(FittedStage):
    @property
    def tree(self) -> TreeModel:
        """The Spark-free model."""
        return self._fitted

    @property
    def depth(self) -> int:
        return self.tree.depth

    @property
    def numNodes(self) -> int:
        return self.tree.n_nodes


class _OfForest(FittedStage):
    @property
    def forest(self) -> ForestModel:
        """The Spark-free model."""
        return self._fitted

    @property
    def trees(self) -> list[_OfTree]:
        kind = CGDTClassificationModel if self.forest.classes else CGDTRegressionModel
        return [kind(tree) for tree in self.forest.trees]

    @property
    def treeWeights(self) -> list[float]:
        return [1.0] * self.forest.n_trees

    @property
    def getNumTrees(self) -> int:
        """A property, as in MLlib."""
        return self.forest.n_trees

    @property
    def totalNumNodes(self) -> int:
        return self.forest.n_nodes


class CGDTClassificationModel(_OfTree, _OfClasses, ClassifierParams):
    """A fitted classification tree."""


class CGDTForestClassificationModel(_OfForest, _OfClasses, ForestClassifierParams):
    """A fitted classification forest."""


class CGDTRegressionModel(_OfTree, RegressorParams):
    """A fitted regression tree."""


class CGDTForestRegressionModel(_OfForest, ForestRegressorParams):
    """A fitted regression forest."""
