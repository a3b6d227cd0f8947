"""The peers at their best: native categories, vectors cached, a large budget for counts."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pyspark.ml import PipelineModel
from pyspark.ml.classification import DecisionTreeClassifier
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.sql import DataFrame, SparkSession


@dataclass(frozen=True)
class Prepared:
    """A table as cached vectors, with the stages that make them."""

    stages: list
    vectors: DataFrame
    max_bins: int


def prepare(frame: DataFrame) -> Prepared:
    text = [name for name, kind in frame.dtypes if kind == "string" and name != "label"]
    has_classes = dict(frame.dtypes)["label"] == "string"
    names, label = [*text, *["label"] * has_classes], "label_code" if has_classes else "label"
    indexer = StringIndexer(
        inputCols=names, outputCols=[f"{name}_code" for name in names], handleInvalid="keep"
    )
    indexer = indexer.fit(frame)
    inputs = [f"{name}_code" if name in text else name for name in frame.columns if name != "label"]
    stages = [indexer, VectorAssembler(inputCols=inputs, outputCol="features")]
    vectors = PipelineModel(stages).transform(frame).selectExpr("features", f"{label} AS label_code")
    # Without its metadata, the label has no empty class for unseen values to pay for.
    vectors = vectors.withMetadata("label_code", {}).cache()
    vectors.count()
    return Prepared(stages, vectors, max(32, *(len(values) + 1 for values in indexer.labelsArray)))


def fit_raw(frame: DataFrame, fit: Callable[[Prepared], Any]) -> Any:
    prepared = prepare(frame)
    model = fit(prepared)
    prepared.vectors.unpersist()
    return model


def fit_mllib(prepared: Prepared, depth: int = 10) -> PipelineModel:
    return fit_learner(prepared, DecisionTreeClassifier(impurity="entropy", maxDepth=depth))


def fit_learner(prepared: Prepared, learner) -> PipelineModel:
    caches = learner.getMaxDepth() > 10 or learner.hasParam("numTrees")  # else it gains nothing
    learner.setParams(
        labelCol="label_code", maxBins=prepared.max_bins, maxMemoryInMB=512, cacheNodeIds=caches
    )
    return PipelineModel([*prepared.stages, learner.fit(prepared.vectors)])


def fit_xgboost(prepared: Prepared) -> None:
    """Fit one tree, and so two classes: the first against the rest."""
    from xgboost.spark import SparkXGBClassifier

    n_features = len(prepared.stages[1].getInputCols())
    SparkXGBClassifier(
        n_estimators=1,
        max_depth=10,
        num_workers=prepared.vectors.sparkSession.sparkContext.defaultParallelism,
        feature_types=["c"] * n_features,
    ).fit(prepared.vectors.selectExpr("features", "double(label_code = 0) AS label"))


def quality(model: PipelineModel, frame: DataFrame) -> float:
    """Return the accuracy, or a regression's RMSE."""
    has_classes = dict(frame.dtypes)["label"] == "string"
    measure = (
        "avg(double(prediction = label_code))" if has_classes else "sqrt(avg(pow(prediction - label, 2)))"
    )
    return model.transform(frame).selectExpr(measure).first()[0]


if __name__ == "__main__":  # the whole job, for spark-submit: INPUT MODEL
    spark = SparkSession.builder.getOrCreate()
    fit_mllib(prepare(spark.read.parquet(sys.argv[1]))).write().overwrite().save(sys.argv[2])
